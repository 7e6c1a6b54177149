"""The `checkpoints` table of a folder, which answers most reads without asking Chroma.

A step would ask a dozen times which rows there are. Under the folder's lock no other process
writes, so a thread's ids are listed once and then kept in step with our own writes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.storage.database import Database
from langchain_taoctx.core.storage.table import Row, Table, Where
from langgraph_taoctx.checkpointer.rows import TABLE, group_of

_CACHE_BYTES = 32 * 2**20
_BYTES_PER_ID = 300
_FRESH_ROWS = 16  # about what one run writes, and the next reads
_FRESH_BYTES = 16_000


def open_table(database: Database) -> Table:
    return ListedTable(database) if database.is_exclusive else database.table(TABLE)


class Listing:
    """All ids of one thread, and the rows that were written last."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids: set[str] = set()
        self.groups: defaultdict[str | None, list[str]] = defaultdict(list)
        self.fresh: dict[str, Row] = {}
        for row_id in ids:
            self._add(row_id)

    def insert(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row.id not in self.ids:
                self._add(row.id)
                if len(row.data) <= _FRESH_BYTES:
                    self.fresh[row.id] = row
        self.fresh = dict([*self.fresh.items()][-_FRESH_ROWS:])

    def weigh(self) -> int:
        return _BYTES_PER_ID * (1 + len(self.ids)) + sum(len(r.data) for r in self.fresh.values())

    def _add(self, row_id: str) -> None:
        self.ids.add(row_id)
        self.groups[group_of(row_id)].append(row_id)


class ListedTable(Table):
    def __init__(self, database: Database) -> None:
        super().__init__(TABLE, database.call)
        self._database = database

    def get(self, ids: Iterable[str]) -> dict[str, Row]:
        found: dict[str, Row] = {}
        stored: list[str] = []
        for listing, wanted in self._listed(ids):
            found |= {key: listing.fresh[key] for key in wanted if key in listing.fresh}
            stored += (key for key in wanted if key in listing.ids and key not in found)
        return found | super().get(stored)

    def present(self, ids: Iterable[str]) -> set[str]:
        return {key for listing, wanted in self._listed(ids) for key in listing.ids & set(wanted)}

    def ids(self, where: Where | None = None) -> list[str]:
        if not where or [*where] != ["in"]:
            return super().ids(where)
        groups = [where["in"]] if isinstance(where["in"], str) else where["in"]["$in"]
        return [
            row_id
            for listing, wanted in self._listed(groups)
            for group in wanted
            for row_id in listing.groups.get(group, ())
        ]

    def insert(self, rows: Iterable[Row]) -> None:
        by_id = {row.id: row for row in rows}
        for thread, ids in _by_thread(by_id).items():
            with self._changing(thread) as listing:
                super().insert(new := [by_id[row_id] for row_id in ids])
                if listing:
                    listing.insert(new)
                    self._listings.put(thread, listing)

    def upsert(self, rows: Sequence[Row]) -> None:
        by_id = {row.id: row for row in rows}
        for thread, ids in _by_thread(by_id).items():
            with self._changing(thread):
                super().upsert([by_id[row_id] for row_id in ids])

    def delete(self, ids: Iterable[str]) -> None:
        for thread, doomed in _by_thread(ids).items():
            with self._changing(thread):
                super().delete(doomed)

    @property
    def _listings(self) -> Cache[str, Listing]:
        return self._database.shared(TABLE, lambda: Cache(_CACHE_BYTES, Listing.weigh))

    def _listed(self, ids: Iterable[str]) -> Iterator[tuple[Listing, list[str]]]:
        for thread, wanted in _by_thread(ids).items():
            with self._database.lock(thread):
                if (listing := self._listings.get(thread)) is None:
                    listing = self._listings.put(thread, Listing(super().ids({"thread": thread})))
                yield listing, wanted

    @contextmanager
    def _changing(self, thread: str) -> Iterator[Listing | None]:
        """The listing is taken out first, so a write that fails halfway leaves no stale one."""
        with self._database.lock(thread):
            yield self._listings.pop(thread)


def _by_thread(ids: Iterable[str]) -> dict[str, list[str]]:
    threads = defaultdict(list)
    for row_id in ids:
        threads[row_id.partition("/")[0]].append(row_id)
    return threads
