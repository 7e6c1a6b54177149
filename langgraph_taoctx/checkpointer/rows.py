"""How a thread lies in the `checkpoints` table. One table, so that one write is one transaction.

    <thread>/c/<namespace>/<checkpoint id>                    a checkpoint
    <thread>/w/<namespace>/<checkpoint id>/<task and index>   a pending write
    <thread>/v/<level><hash>                                  a value; see `values`
    <thread>/s                                                the salt of those hashes

Payloads are MessagePack. Thread ids, namespaces and task ids are hashed.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import ormsgpack

from langchain_taoctx.core.arguments import wrong
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.storage.table import Row, Table

TABLE = "checkpoints"
PAGE = 100
Record = Any


def check_unicode(argument: str, name: str) -> str:
    """MessagePack holds only what UTF-8 can."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise wrong(argument, "text without a lone surrogate", name) from None
    return name


def checkpoint_key(namespace: str, checkpoint_id: str) -> str:
    return f"c/{fingerprint(namespace, size=8)}/{checkpoint_id}"


def write_key(checkpoint: str, task_id: str, index: int) -> str:
    return f"w{checkpoint[1:]}/{fingerprint(task_id, index, size=8)}"


def checkpoint_of(write: str) -> str:
    return f"c{write[1:].rpartition('/')[0]}"


def checkpoint_id_of(checkpoint: str) -> str:
    return checkpoint.split("/", 2)[2]


def line_of(checkpoint: str) -> str:
    """What all checkpoint keys of one namespace start with."""
    return checkpoint.removesuffix(checkpoint_id_of(checkpoint))


def group_of(row_id: str) -> str | None:
    """What a row is listed under: a checkpoint in its namespace, and a write in its checkpoint."""
    thread, _, key = row_id.partition("/")
    if key[0] not in "cw":
        return None
    return f"{thread}/{line_of(key) if key[0] == 'c' else checkpoint_of(key)}"


class ThreadRows:
    """The rows of one thread, by their keys: the ids less the thread's prefix."""

    def __init__(self, table: Table, prefix: str) -> None:
        self._table, self.prefix = table, prefix

    @classmethod
    def of(cls, table: Table, thread_id: object) -> "ThreadRows":
        return cls(table, fingerprint(check_unicode("thread_id", str(thread_id))))

    def get(self, keys: Iterable[str]) -> dict[str, Record]:
        rows = self._table.get(map(self._id, keys))
        return {_key(row_id): ormsgpack.unpackb(row.data) for row_id, row in rows.items()}

    def pages(self, keys: Sequence[str]) -> Iterator[dict[str, Record]]:
        """The rows that exist among `keys`, in their order, a page at a time."""
        for start in range(0, len(keys), PAGE):
            records = self.get(page := keys[start : start + PAGE])
            yield {key: records[key] for key in page if key in records}

    def present(self, keys: Iterable[str]) -> set[str]:
        return set(map(_key, self._table.present(map(self._id, keys))))

    def all_keys(self) -> list[str]:
        return [*map(_key, self._table.ids({"thread": self.prefix}))]

    def checkpoints(self, namespace: str) -> list[str]:
        """The keys of a namespace's checkpoints, newest first."""
        ids = self._table.ids({"in": self._id(checkpoint_key(namespace, ""))})
        return sorted(map(_key, ids), reverse=True)

    def writes(self, checkpoints: Iterable[str]) -> dict[str, list[Record]]:
        """The pending writes of each checkpoint, in the order that LangGraph applies them."""
        found: dict[str, list[Record]] = {key: [] for key in checkpoints}
        ids = self._table.ids({"in": {"$in": [*map(self._id, found)]}}) if found else []
        for key, write in self.get(map(_key, ids)).items():
            found[checkpoint_of(key)].append(write)
        for writes in found.values():
            writes.sort(key=lambda write: (write["path"], write["task"], write["index"]))
        return found

    def put(self, records: Mapping[str, Record], *, replace: bool = False) -> None:
        """Write rows, each after those that it refers to."""
        rows = [self._row(key, records[key]) for key in sorted(records, key=dependency_order)]
        (self._table.upsert if replace else self._table.insert)(rows)

    def delete(self, keys: Iterable[str]) -> None:
        """Delete rows, each before those that it refers to, so a crash leaves none dangling."""
        self._table.delete(map(self._id, sorted(keys, key=dependency_order, reverse=True)))

    def staged(self) -> "StagedRows":
        return StagedRows(self._table, self.prefix)

    def _id(self, key: str) -> str:
        return f"{self.prefix}/{key}"

    def _row(self, key: str, record: Record) -> Row:
        fields = {"thread": self.prefix}
        if group := group_of(self._id(key)):
            fields |= {"in": group, "run": record["run"]}
        return Row(self._id(key), ormsgpack.packb(record), fields)


class StagedRows(ThreadRows):
    """Holds new rows back until `commit`. Only `get` and `present` see them before that."""

    def __init__(self, table: Table, prefix: str) -> None:
        super().__init__(table, prefix)
        self._new: dict[str, Row] = {}

    def get(self, keys: Iterable[str]) -> dict[str, Record]:
        wanted = set(keys)
        new = {key: ormsgpack.unpackb(self._new[key].data) for key in wanted & self._new.keys()}
        return new | super().get(wanted - new.keys())

    def present(self, keys: Iterable[str]) -> set[str]:
        wanted = set(keys)
        return (wanted & self._new.keys()) | super().present(wanted - self._new.keys())

    def put(self, records: Mapping[str, Record], *, replace: bool = False) -> None:
        if replace:
            self.commit()
            super().put(records, replace=True)
        else:
            self._new |= {key: self._row(key, record) for key, record in records.items()}

    def commit(self) -> None:
        self._table.insert(self._new[key] for key in sorted(self._new, key=dependency_order))
        self._new = {}


def by_thread(table: Table, ids: Iterable[str]) -> list[tuple[ThreadRows, list[str]]]:
    """Row ids, as keys grouped by their thread."""
    keys: dict[str, list[str]] = {}
    for row_id in ids:
        keys.setdefault(row_id.partition("/")[0], []).append(_key(row_id))
    return [(ThreadRows(table, prefix), found) for prefix, found in keys.items()]


def run_key(run_id: object) -> str:
    return "" if run_id is None else fingerprint(str(run_id), size=12)


def dependency_order(key: str) -> tuple[int, str]:
    return "svwc".index(key[0]), key


def _key(row_id: str) -> str:
    return row_id.partition("/")[2]
