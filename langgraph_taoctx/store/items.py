"""Items as JSON-ready records, for export and import. Vectors stay behind."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from langgraph.store.base import PutOp

from langchain_taoctx import UsageError
from langchain_taoctx.core.arguments import check_time
from langchain_taoctx.core.errors import describe
from langchain_taoctx.core.storage.database import Database
from langgraph_taoctx.store.checks import checked
from langgraph_taoctx.store.rows import Entry, Rows, pages
from langgraph_taoctx.store.store import ChromaStore
from langgraph_taoctx.store.times import from_datetime, to_datetime


def export_items(database: Database) -> Iterator[dict[str, Any]]:
    """Every item that has not expired, oldest first."""
    for entry in Rows(database).under(()):
        yield {
            "namespace": list(entry.namespace),
            "key": entry.key,
            "value": entry.value,
            "index": entry.index,
            "ttl": entry.ttl,
            "created_at": to_datetime(entry.created).isoformat(),
            "updated_at": to_datetime(entry.updated).isoformat(),
            "expires_at": entry.expires and to_datetime(entry.expires).isoformat(),
        }


def import_items(store: ChromaStore, records: Iterable[Mapping[str, Any]]) -> int:
    """Write exported items with their times, embedded by `store`, and say how many.

    An item is skipped if it has expired, or if the store has it from that time or later.
    """
    count = 0
    for page in pages(map(check_item, records)):
        entries = {e.version.item: e for e in sorted(page, key=lambda e: e.updated) if e.is_live}
        present = store._rows.get(entries)
        new = [e for k, e in entries.items() if k not in present or present[k].updated < e.updated]
        store._rows.put(store._embedded(new), keep_times=True)
        count += len(new)
    return count


def check_item(record: Mapping[str, Any]) -> Entry:
    try:
        place = (record["namespace"], record["key"])
        op = checked(PutOp(*place, {**record["value"]}, record.get("index"), record.get("ttl")))
        created, updated = _moment(record["created_at"]), _moment(record["updated_at"])
        expires = _moment(record["expires_at"]) if record.get("expires_at") else None
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"A store item cannot be imported ({describe(error)}).") from None
    assert isinstance(op, PutOp) and isinstance(op.value, dict)
    return Entry(op.namespace, op.key, op.value, op.index, op.ttl, created, updated, expires)


def _moment(text: str) -> int:
    return from_datetime(check_time("time", datetime.fromisoformat(text)))
