"""How items lie in the database: a row for each write, of which an item's latest counts.

Chroma has no compare-and-swap. So a write adds a row under a new id and then deletes the older
ones, and a refresh or a sweep names the very row that it read: neither can undo a later write.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.storage.database import Database
from langchain_taoctx.core.storage.table import Row, Scalar, Where, from_json, to_json
from langchain_taoctx.core.text.bm25 import Floats
from langgraph_taoctx.store.times import MINUTE, expiry, now

Namespace = tuple[str, ...]
T = TypeVar("T")

ITEMS = "items"
_PREFIXES = 8  # how many leading labels the database can filter on
_PAGE = 200
_LEAST_REFRESH = 0.01  # of the TTL, so that a hot item is not written again at every read


def item_id(namespace: Namespace, key: str) -> str:
    return f"{fingerprint(*namespace)}.{fingerprint(key)}"


def pages(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while page := list(islice(remaining, _PAGE)):
        yield page


class Version(NamedTuple):
    """A row's id. It holds enough to sort and page items without reading them."""

    item: str
    updated: int
    created: int

    @classmethod
    def parse(cls, row_id: str) -> "Version":
        item, updated, created = row_id.rsplit(".", 2)
        return cls(item, int(updated), int(created))

    def __str__(self) -> str:
        return f"{self.item}.{self.updated}.{self.created}"


@dataclass(frozen=True)
class Entry:
    """An item as it is stored."""

    namespace: Namespace
    key: str
    value: dict[str, Any]
    index: Literal[False] | list[str] | None
    ttl: float | None  # in minutes
    created: int
    updated: int
    expires: int | None
    embedder: list[float] = field(default_factory=list)  # the mark of what made `vectors`
    vectors: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32), repr=False)

    @property
    def version(self) -> Version:
        return Version(item_id(self.namespace, self.key), self.updated, self.created)

    @property
    def is_live(self) -> bool:
        return self.expires is None or self.expires > now()

    def row(self) -> Row:
        names = ("namespace", "key", "value", "index", "ttl", "embedder")
        header = {name: getattr(self, name) for name in names} | {"shape": self.vectors.shape}
        fields: dict[str, Scalar] = {"item": self.version.item}
        for depth in range(len(self.namespace[:_PREFIXES])):
            fields |= _under(self.namespace[: depth + 1])
        if self.expires is not None:
            fields["expires"] = self.expires
        data = to_json(header) + b"\0" + self.vectors.astype("<f4").tobytes()
        return Row(str(self.version), data, fields)

    @classmethod
    def of(cls, row: Row) -> "Entry":
        text, _, packed = row.data.partition(b"\0")  # JSON escapes NUL, so the first one is ours
        header, version = from_json(text), Version.parse(row.id)
        return cls(
            namespace=tuple(header.pop("namespace")),
            vectors=np.frombuffer(packed, "<f4").reshape(header.pop("shape")),
            created=version.created,
            updated=version.updated,
            expires=int(row.fields["expires"]) if "expires" in row.fields else None,
            **header,
        )


class Rows:
    """The items of a database. Nothing is cached, and no read returns an expired item."""

    def __init__(self, database: Database) -> None:
        self._table = database.table(ITEMS)

    def get(self, items: Iterable[str]) -> dict[str, Entry]:
        return {entry.version.item: entry for entry in self._read(_latest(self._versions(items)))}

    def under(self, prefix: Namespace) -> Iterator[Entry]:
        """The items under `prefix`, oldest first, read only as far as they are consumed."""
        versions = sorted(_latest(self._find(_under(prefix))), key=lambda v: (v.created, v.item))
        return (e for e in self._read(versions) if e.namespace[: len(prefix)] == prefix)

    def namespaces(self, prefix: Namespace) -> set[Namespace]:
        """The namespaces in use, at least those under `prefix`. One item tells each one's name."""
        versions = _latest(self._find(_under(prefix)))
        samples = {_namespace_id(version): version for version in versions}
        found = {_namespace_id(e.version): e.namespace for e in self._read(samples.values())}
        rest = (version for version in versions if _namespace_id(version) not in found)
        return {*found.values(), *(entry.namespace for entry in self._read(rest))}

    def put(self, entries: Sequence[Entry], *, keep_times: bool = False) -> None:
        """Write distinct items. One that replaces a live item takes over its creation time."""
        items = [entry.version.item for entry in entries]
        earlier = {version.item: version for version in _latest(self._versions(items))}
        live = {} if keep_times else {e.version.item: e for e in self._read(earlier.values())}
        rows = []
        for item, entry in zip(items, entries, strict=True):
            if item in live:
                entry = replace(entry, created=live[item].created)
            if item in earlier:  # it must win, even if another machine's clock runs ahead
                entry = replace(entry, updated=max(entry.updated, earlier[item].updated + 1))
            rows.append(entry.row())
        self._table.insert(rows)
        versions = self._versions(items)  # asked again: of two racing writers, one sees both rows
        self._drop(set(versions).difference(_latest(versions)))

    def delete(self, items: Iterable[str]) -> None:
        self._drop(self._versions(items))

    def rewrite(self, entries: Iterable[Entry]) -> None:
        """Change the rows that `entries` were read from, if they are still there."""
        if rows := [entry.row() for entry in entries]:
            self._table.update(rows)

    def refresh(self, entries: Iterable[Entry]) -> None:
        start = now()
        self.rewrite(
            replace(entry, expires=expires)
            for entry in {entry.version: entry for entry in entries}.values()
            if entry.ttl and entry.expires and (expires := expiry(start, entry.ttl))
            if expires - entry.expires > _LEAST_REFRESH * entry.ttl * MINUTE
        )

    def sweep(self) -> int:
        """Delete the expired items, with any older row that a killed writer left behind."""
        expired = {v.item: v for v in _latest(self._find({"expires": {"$lte": now()}}))}
        self._drop(v for v in self._versions(expired) if v <= expired[v.item])
        return len(expired)

    def drop_superseded(self) -> None:
        """Delete the older rows that killed writers left behind."""
        versions = self._find({})
        self._drop(set(versions).difference(_latest(versions)))

    def _read(self, versions: Iterable[Version]) -> Iterator[Entry]:
        for page in pages(versions):
            rows = self._table.get(map(str, page))
            replaced = self.get(version.item for version in page if str(version) not in rows)
            for version in page:
                row = rows.get(str(version))
                entry = Entry.of(row) if row else replaced.get(version.item)
                if entry and entry.is_live:
                    yield entry

    def _versions(self, items: Iterable[str]) -> list[Version]:
        return [v for page in pages(items) for v in self._find({"item": {"$in": page}})]

    def _find(self, where: Where) -> list[Version]:
        return [Version.parse(row_id) for row_id in self._table.ids(where)]

    def _drop(self, versions: Iterable[Version]) -> None:
        """Oldest first, so that an interruption uncovers no earlier value."""
        if doomed := sorted(versions):
            self._table.delete(map(str, doomed))


def _latest(versions: Iterable[Version]) -> list[Version]:
    return list({version.item: version for version in sorted(versions)}.values())


def _namespace_id(version: Version) -> str:
    return version.item.partition(".")[0]


def _under(prefix: Namespace) -> dict[str, Scalar]:
    labels = prefix[:_PREFIXES]
    return {f"prefix{len(labels)}": fingerprint(*labels)} if labels else {}
