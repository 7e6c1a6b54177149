"""`ChromaStore`: LangGraph's `BaseStore`, written once for sync and async."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Literal

from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
)

from langchain_taoctx import Memory, UsageError
from langchain_taoctx.core.closing import Closing
from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.core.storage.connection import Location
from langchain_taoctx.core.threads import async_twin
from langgraph_taoctx.store.bridge import off_loop
from langgraph_taoctx.store.checks import check_keys, check_minutes, checked
from langgraph_taoctx.store.filters import compile_filter, fixed_prefix, select_namespaces
from langgraph_taoctx.store.index import Index
from langgraph_taoctx.store.rows import Entry, Rows, item_id, pages
from langgraph_taoctx.store.times import expiry, now, to_datetime
from langgraph_taoctx.store.turns import Turns, is_reserved, turns_namespace

_SWEEP_MINUTES = 5


class ChromaStore(BaseStore, Closing):
    """A graph's long-term store, with the memory in it.

        with ChromaStore("./memory") as store:
            store.put(("users", "ada"), "drink", {"text": "She takes her tea black."})
            store.search(("users", "ada"), query="What does she drink?")
            store.search(ChromaStore.turns_namespace("ada"), query="Which database?")

    Args:
        memory_or_location: A `Memory`, which stays open, or where to open one.
        index: LangGraph's `dims`, `embed` and `fields`. Without `embed`, the memory's embedder
            is used. `False` turns semantic search of items off.
        ttl: LangGraph's `default_ttl`, `refresh_on_read` and `sweep_interval_minutes`.
        **memory_settings: Keywords for the `Memory` that it opens.
    """

    supports_ttl = True
    turns_namespace = staticmethod(turns_namespace)

    def __init__(
        self,
        memory_or_location: Memory | Location | None = None,
        *,
        index: IndexConfig | Literal[False] | None = None,
        ttl: TTLConfig | None = None,
        **memory_settings: Any,
    ) -> None:
        check_keys("ttl", ttl or {}, tuple(TTLConfig.__annotations__))
        self.ttl_config = ttl
        interval = (ttl or {}).get("sweep_interval_minutes")
        check_minutes("sweep_interval_minutes", interval)
        check_minutes("default_ttl", (ttl or {}).get("default_ttl"))
        self._sweep_seconds = 60 * (_SWEEP_MINUTES if interval is None else interval)
        self._next_sweep = time.monotonic()

        self._owns_memory = not isinstance(memory_or_location, Memory)
        if not isinstance(memory_or_location, Memory):
            memory_or_location = Memory(memory_or_location, **memory_settings)
        elif memory_settings:
            raise UsageError(f"Give `{min(memory_settings)}` to the `Memory`, not to its store.")
        self.memory = memory_or_location
        archive = archive_of(self.memory)
        self._rows, self._turns = Rows(archive.database), Turns(self.memory)
        try:
            self._index = None if index is False else Index(index or {}, archive.space)
        except BaseException:
            self.close()
            raise

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, a batch's reads do not see its writes."""
        ops = [checked(op) for op in ops]
        self._sweep_if_due()
        gets = (op for op in ops if isinstance(op, GetOp) and not is_reserved(op.namespace))
        found = self._rows.get({item_id(op.namespace, op.key) for op in gets})
        touched: list[Entry] = []
        results = [self._read(op, found, touched) for op in ops]
        self._rows.refresh(touched)
        self._write([op for op in ops if isinstance(op, PutOp)])
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await off_loop(partial(self.batch, list(ops)))

    def sweep_ttl(self) -> int:
        """Delete the expired items, and say how many. A store in use does so by itself."""
        return self._rows.sweep()

    def reindex(self) -> None:
        """Embed all items again, after a change of embedder or of `fields`."""
        if self._index is None:
            raise UsageError("This store was opened with `index=False`.")
        for page in pages(self._rows.under(())):
            self._rows.rewrite(self._index.embed(page))

    async def areindex(self) -> None:
        await off_loop(self.reindex)

    def close(self) -> None:
        """Close the memory, if this store opened it."""
        if self._owns_memory:
            self.memory.close()

    asweep_ttl = async_twin(sweep_ttl)

    def __repr__(self) -> str:
        return f"ChromaStore({self.memory!r})"

    def _read(self, op: Op, found: dict[str, Entry], touched: list[Entry]) -> Result:
        """The result of `op`. The entries whose TTL it renews are added to `touched`."""
        match op:
            case GetOp() if is_reserved(op.namespace):
                return self._turns.get(op.namespace, op.key)
            case GetOp() if entry := found.get(item_id(op.namespace, op.key)):
                touched += [entry] if op.refresh_ttl else []
                return Item(**_fields(entry))
            case SearchOp() if is_reserved(op.namespace_prefix):
                return self._turns.search(op)
            case SearchOp():
                hits = self._search(op)
                touched += [entry for entry, _ in hits if op.refresh_ttl]
                return [SearchItem(**_fields(entry), score=score) for entry, score in hits]
            case ListNamespacesOp():
                prefix = fixed_prefix(op)
                namespaces = self._rows.namespaces(prefix) | self._turns.namespaces(prefix)
                return select_namespaces(namespaces, op)
        return None

    def _search(self, op: SearchOp) -> Sequence[tuple[Entry, float | None]]:
        passes, end = compile_filter(op.filter), op.offset + op.limit
        entries = (entry for entry in self._rows.under(op.namespace_prefix) if passes(entry.value))
        if op.query and self._index:
            return self._index.best(op.query, entries, end)[op.offset :]
        return [(entry, None) for entry in islice(entries, op.offset, end)]

    def _write(self, ops: Sequence[PutOp]) -> None:
        last, start = {(op.namespace, op.key): op for op in ops}.values(), now()
        entries = [  # a microsecond apart, so that they keep their order
            Entry(op.namespace, op.key, dict(op.value), op.index, op.ttl, at, at, None)
            for at, op in enumerate(last, start)
            if op.value is not None
        ]
        entries = self._embedded(entries)
        start = now()  # embedding may have had to load a model, which is no part of a TTL
        self._rows.put([replace(entry, expires=expiry(start, entry.ttl)) for entry in entries])
        doomed = [(op.namespace, op.key) for op in last if op.value is None]
        self._rows.delete(item_id(*place) for place in doomed if not is_reserved(place[0]))
        for namespace, key in doomed:
            self._turns.delete(namespace, key)

    def _embedded(self, entries: list[Entry]) -> list[Entry]:
        return self._index.embed(entries) if self._index else entries

    def _sweep_if_due(self) -> None:
        """Sweeping rides on use, so there is no thread to start, stop or lose in a fork."""
        if time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + self._sweep_seconds
            self.sweep_ttl()


def _fields(entry: Entry) -> dict[str, Any]:
    return {
        "namespace": entry.namespace,
        "key": entry.key,
        "value": entry.value,
        "created_at": to_datetime(entry.created),
        "updated_at": to_datetime(entry.updated),
    }
