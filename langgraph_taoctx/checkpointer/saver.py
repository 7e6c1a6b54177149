"""`ChromaSaver`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from langchain_taoctx import Memory, UsageError
from langchain_taoctx.core.arguments import wrong
from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.closing import Closing
from langchain_taoctx.core.errors import warn
from langchain_taoctx.core.memory import archive_of
from langchain_taoctx.core.storage.connection import Location
from langchain_taoctx.core.threads import async_twin
from langgraph_taoctx.checkpointer import deletion, transfer
from langgraph_taoctx.checkpointer.commits import Commits
from langgraph_taoctx.checkpointer.listing import open_table
from langgraph_taoctx.checkpointer.reading import Reader, WrongSerializerError
from langgraph_taoctx.checkpointer.rows import (
    Record,
    ThreadRows,
    by_thread,
    check_unicode,
    checkpoint_id_of,
    checkpoint_key,
    run_key,
    write_key,
)
from langgraph_taoctx.checkpointer.values import ValueWriter, weigh

_CACHE_BYTES = 64 * 2**20


class ChromaSaver(BaseCheckpointSaver[Any], Closing):
    """Keeps a graph's checkpoints in Chroma, for sync and async runs alike.

        graph = builder.compile(checkpointer=ChromaSaver(memory))

    Args:
        location: A `Memory`, whose database it then uses, or a folder, a server's URL or a client.
        serde: A serializer, such as LangGraph's `EncryptedSerializer`.
    """

    def __init__(
        self, location: Memory | Location | None = None, *, serde: SerializerProtocol | None = None
    ) -> None:
        super().__init__(serde=serde)
        self._memory = location if isinstance(location, Memory) else Memory(location)
        self._owns_memory = self._memory is not location
        self._database = archive_of(self._memory).database
        self._table = open_table(self._database)
        self._cache: Cache[str, Record] = Cache(_CACHE_BYTES, weigh)
        self._commits = Commits(self._database)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        rows, namespace = self._place(config)
        with self._database.lock(rows.prefix):
            wanted = get_checkpoint_id(config)
            keys = (
                [checkpoint_key(namespace, wanted)] if wanted else rows.checkpoints(namespace)[:1]
            )
            return next(self._reader(rows).tuples(keys), None)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Newest first within each thread."""
        asked = (config or {}).get("configurable", {})
        wanted, end = asked.get("checkpoint_id"), get_checkpoint_id(before) if before else None
        line = (
            "c/"
            if asked.get("checkpoint_ns") is None
            else checkpoint_key(asked["checkpoint_ns"], "")
        )

        def tuples() -> Iterator[CheckpointTuple]:
            thread = asked.get("thread_id")
            where = (
                None if thread is None else {"thread": ThreadRows.of(self._table, thread).prefix}
            )
            for rows, keys in by_thread(self._table, self._table.ids(where)):
                ids = {key: checkpoint_id_of(key) for key in keys if key.startswith(line)}
                chosen = [
                    k
                    for k, i in ids.items()
                    if (not wanted or i == wanted) and (not end or i < end)
                ]
                chosen.sort(key=ids.__getitem__, reverse=True)
                try:
                    yield from self._reader(rows).tuples(chosen, filter)
                except WrongSerializerError as error:
                    if thread is not None:
                        raise
                    warn(f"A thread is left out of the list. {error}")

        return islice(tuples(), None if limit is None else max(limit, 0))

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        rows, namespace = self._place(config)
        with self._database.lock(rows.prefix):
            return self._reader(rows).delta_history(namespace, get_checkpoint_id(config), channels)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        rows, namespace = self._place(config)
        thread_id, parent_id = config["configurable"]["thread_id"], get_checkpoint_id(config)
        key, parent_key = (
            checkpoint_key(namespace, i or "") for i in (checkpoint["id"], parent_id)
        )
        metadata, versions = (
            get_checkpoint_metadata(config, metadata),
            checkpoint["channel_versions"],
        )

        def write(rows: ThreadRows) -> None:
            writer = ValueWriter(rows, self.serde)
            stored = rows.get([key, parent_key])
            parent = stored.get(parent_key, {"values": {}})
            values = {
                channel: reference
                for channel, reference in parent["values"].items()
                if channel in versions
                and channel not in new_versions
                and versions[channel] == parent["versions"].get(channel)
            }
            for channel, value in checkpoint["channel_values"].items():
                values[channel] = values.get(channel) or writer.reference(value)
            rest = {
                k: v
                for k, v in checkpoint.items()
                if k not in ("channel_values", "channel_versions")
            }
            record = {
                "thread": str(thread_id),
                "namespace": namespace,
                "parent": parent_id,
                "run": run_key(metadata.get("run_id")),
                "deltas": [*metadata.get("counters_since_delta_snapshot", ())],
                "versions": versions,
                "values": values,
                "checkpoint": self.serde.dumps_typed(rest),
                "metadata": self.serde.dumps_typed(metadata),
            }
            rows.put({**writer.missing(), key: record}, replace=key in stored)

        self._commits.run(rows, write)
        place = {
            "thread_id": thread_id,
            "checkpoint_ns": namespace,
            "checkpoint_id": checkpoint["id"],
        }
        return {"configurable": place}

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        """The first write at an index stands, but an error, interrupt or resume is replaced."""
        rows, namespace = self._place(config)
        checkpoint = checkpoint_key(namespace, config["configurable"]["checkpoint_id"])
        task = {
            "task": task_id,
            "path": task_path,
            "run": run_key(get_checkpoint_metadata(config, {}).get("run_id")),
        }
        indexed = {WRITES_IDX_MAP.get(pair[0], n): pair for n, pair in enumerate(writes)}
        keys = {index: write_key(checkpoint, task_id, index) for index in indexed}

        def write(rows: ThreadRows) -> None:
            writer = ValueWriter(rows, self.serde)
            taken = rows.present(keys.values())
            records = {
                keys[index]: {
                    **task,
                    "index": index,
                    "channel": channel,
                    "value": writer.reference(value),
                }
                for index, (channel, value) in indexed.items()
                if index < 0 or keys[index] not in taken
            }
            rows.put({**writer.missing(), **records}, replace=not taken.isdisjoint(records))

        self._commits.run(rows, write)

    def delete_thread(self, thread_id: str) -> None:
        rows = ThreadRows.of(self._table, thread_id)
        with self._database.lock(rows.prefix):
            rows.delete(rows.all_keys())

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """In every thread, copies too. What a later checkpoint's `DeltaChannel` replays stays."""
        for run_id in _listed("run_ids", run_ids):
            for rows, keys in by_thread(
                self._table, self._table.ids({"run": run_key(str(run_id))})
            ):
                with self._database.lock(rows.prefix):
                    deletion.delete(rows, keys)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """The target must not exist."""
        threads = (ThreadRows.of(self._table, t) for t in (source_thread_id, target_thread_id))
        # In one order, or two copies could each hold the lock that the other waits for.
        first, second = sorted((self._database.lock(rows.prefix) for rows in threads), key=id)
        with first, second:
            transfer.copy_thread(self._table, source_thread_id, target_thread_id)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """`keep_latest` also keeps the ancestors that a `DeltaChannel` replays."""
        if strategy not in ("keep_latest", "delete", "delete_all"):
            raise wrong("strategy", "'keep_latest' or 'delete'", strategy)
        for thread_id in _listed("thread_ids", thread_ids):
            rows = ThreadRows.of(self._table, thread_id)
            with self._database.lock(rows.prefix):
                if strategy == "keep_latest":
                    deletion.keep_latest(rows)
                else:
                    rows.delete(rows.all_keys())

    def get_next_version(self, current: Any, channel: None) -> Any:
        """A counter. A thread copied from a stock saver goes on in that saver's strings."""
        if isinstance(current, str):
            return f"{int(current.partition('.')[0]) + 1:032}.0"
        return (current or 0) + 1

    def close(self) -> None:
        """Let go of the database, unless it is that of a `Memory` that was passed in."""
        self._cache.clear()
        if self._owns_memory:
            self._memory.close()

    aget_tuple: Any = async_twin(get_tuple)
    aget_delta_channel_history: Any = async_twin(get_delta_channel_history)
    aput: Any = async_twin(put)
    aput_writes: Any = async_twin(put_writes)
    adelete_thread: Any = async_twin(delete_thread)
    adelete_for_runs: Any = async_twin(delete_for_runs)
    acopy_thread: Any = async_twin(copy_thread)
    aprune: Any = async_twin(prune)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        tuples = self.list(config, filter=filter, before=before, limit=limit)
        while found := await asyncio.to_thread(next, tuples, None):
            yield found

    def _place(self, config: RunnableConfig) -> tuple[ThreadRows, str]:
        configurable = config.get("configurable", {})
        if configurable.get("thread_id") is None:
            raise UsageError("A checkpointer needs a `thread_id` in the config's `configurable`.")
        rows = ThreadRows.of(self._table, configurable["thread_id"])
        return rows, check_unicode("checkpoint_ns", configurable.get("checkpoint_ns") or "")

    def _reader(self, rows: ThreadRows) -> Reader:
        return Reader(rows, self.serde, self._cache)


def _listed(argument: str, ids: Sequence[str]) -> Sequence[str]:
    if isinstance(ids, str):  # each of its letters would be taken for an id
        raise wrong(argument, "a list of ids", ids)
    return ids
