"""Export to and import from JSON Lines. docs/storage.md describes the records."""

from __future__ import annotations

import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from langchain_taoctx import UsageError
from langchain_taoctx.core.arguments import Name, wrong
from langchain_taoctx.core.errors import describe
from langchain_taoctx.core.history.archive import Archive
from langchain_taoctx.core.history.transfer import (
    FactsLine,
    Line,
    TombstoneLine,
    TurnLine,
    export_turns,
    import_turns,
)
from langchain_taoctx.core.memory import archive_of, pipeline_of
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.storage.format import FORMAT, check_format
from langchain_taoctx.core.storage.turn_log import all_owners
from langchain_taoctx.core.text.decoding import read_text
from langgraph_taoctx.checkpointer.listing import open_table
from langgraph_taoctx.checkpointer.transfer import (
    RowLine,
    check_references,
    export_rows,
    import_rows,
)
from langgraph_taoctx.maintenance.opening import Target, existing, opened
from langgraph_taoctx.store import ChromaStore
from langgraph_taoctx.store.items import check_item, export_items, import_items

File = str | os.PathLike[str]
_TURN_LINES: dict[str, type[Line]] = {
    "turn": TurnLine,
    "tombstone": TombstoneLine,
    "facts": FactsLine,
}


def export_jsonl(location: Target, path: File, *, user_id: Name | None = None) -> dict[str, int]:
    """Write turns, store items and checkpoints to `path`, and say how many of each.

    With `user_id`, only that user's turns. The file appears whole or not at all.
    """
    counts = dict.fromkeys(("turns", "items", "checkpoints"), 0)
    owner = None if user_id is None else Scope.of(user_id).owner
    with existing(location) as memory, _replacing(_path(path)) as write:
        write(json.dumps({"type": "taoctx", "format": FORMAT}) + "\n")
        written = 0
        for record in _records(archive_of(memory), owner):
            written += 1
            write(json.dumps(record, ensure_ascii=False, default=lambda at: at.isoformat()) + "\n")
            kind = (
                "checkpoints"
                if record["type"] == "checkpoint_row" and record["key"][0] == "c"
                else f"{record['type']}s"
            )
            if kind in counts:
                counts[kind] += 1
        write(json.dumps({"type": "end", "records": written}) + "\n")
    return counts


def import_jsonl(location: Target, path: File) -> dict[str, int]:
    """Add what `path` holds and the database lacks, and say how much that was.

    The whole file is checked first. Importing it again, also after a crash, duplicates nothing.
    Given a `ChromaStore`, it embeds the items as that store's `index` says.
    """
    turns, items, rows = _read(_path(path))
    with opened(location) as memory:
        archive = archive_of(memory)
        store = location if isinstance(location, ChromaStore) else ChromaStore(memory)
        added = sum(import_turns(archive, owner, lines) for owner, lines in turns.items())
        for owner in turns:  # turns written by hand come without facts
            pipeline_of(memory).extraction.run(owner)
        return {
            "turns": added,
            "items": import_items(store, items),
            "checkpoints": import_rows(open_table(archive.database), rows),
        }


def _records(archive: Archive, only: str | None) -> Iterator[dict[str, Any]]:
    for owner in [only] if only else all_owners(archive.database):
        yield from (line.model_dump() for line in export_turns(archive, owner))
    if only is None:
        yield from ({"type": "item", **item} for item in export_items(archive.database))
        yield from (line.model_dump() for line in export_rows(open_table(archive.database)))


def _read(path: Path) -> tuple[dict[str, list[Line]], list[dict[str, Any]], list[RowLine]]:
    turns: defaultdict[str, list[Line]] = defaultdict(list)
    items, rows = [], []
    lines = [(n, text) for n, text in enumerate(read_text(path).split("\n"), 1) if text.strip()]
    header = None  # its place in `lines`, until the export that it began has ended
    for place, (number, text) in enumerate(lines):
        with _refusing(f"{path}, line {number}"):
            record = json.loads(text)
            kind = record.get("type") if isinstance(record, dict) else None
            if kind == "taoctx":
                check_format(int(record["format"]), str(path))
                if header is not None:
                    raise ValueError("the export before this one is cut short")
                header = place
            elif kind == "end":
                if header is None:
                    raise ValueError("it ends an export whose first line is missing")
                if (found := place - header - 1) != record["records"]:
                    raise ValueError(f"{record['records']!r} records were exported, not {found}")
                header = None
            elif kind in _TURN_LINES:
                line = _TURN_LINES[kind].model_validate(record)
                turns[line.owner].append(line)
            elif kind == "item":
                check_item(record)
                items.append(record)
            elif kind == "checkpoint_row":
                rows.append(RowLine.model_validate(record))
            else:
                raise ValueError(
                    "it is not a turn, a tombstone, facts, an item or a checkpoint row"
                )
    with _refusing(str(path)):
        if not lines:
            raise ValueError("it is empty")
        if header is not None:
            raise ValueError("it is cut short, as it has no `end` line")
        check_references(rows)
    return turns, items, rows


@contextmanager
def _refusing(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise UsageError(f"{place}: {_cause(error)}. Nothing was imported.") from None


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return f"{'.'.join(map(str, problem['loc'])) or 'the record'}: {problem['msg']}"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not one whole JSON object ({error.msg}, column {error.colno})"
    return describe(error) if isinstance(error, KeyError) else str(error).rstrip(".")


def _path(path: File) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise wrong("path", "a file's path", path)
    return Path(path).expanduser()


@contextmanager
def _replacing(path: Path) -> Iterator[Any]:
    if path.is_dir() or not path.parent.is_dir():
        raise wrong("path", "a file in a folder that exists", str(path))
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        # A lone surrogate becomes `\ud800`, which is its JSON escape.
        with os.fdopen(
            descriptor, "w", encoding="utf-8", errors="backslashreplace", newline="\n"
        ) as file:
            yield file.write
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
