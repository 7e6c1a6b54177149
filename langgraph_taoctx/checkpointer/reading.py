"""Reading a thread's rows back into what LangGraph asks for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory
from langgraph.checkpoint.serde.base import SerializerProtocol

from langchain_taoctx import UsageError
from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.errors import describe
from langgraph_taoctx.checkpointer.rows import (
    PAGE,
    Record,
    ThreadRows,
    checkpoint_id_of,
    checkpoint_key,
)
from langgraph_taoctx.checkpointer.values import Reference, ValueReader


class WrongSerializerError(UsageError):
    """A thread was written with another serializer, or another key."""


class Reader:
    def __init__(
        self, rows: ThreadRows, serde: SerializerProtocol, cache: Cache[str, Record]
    ) -> None:
        self._rows, self._serde = rows, serde
        self._values = ValueReader(rows, cache)

    def tuples(
        self, keys: Sequence[str], filter: Mapping[str, Any] | None = None
    ) -> Iterator[CheckpointTuple]:
        """The checkpoints among `keys` that exist and whose metadata matches `filter`."""
        for page in self._rows.pages(keys):
            metadata = {key: self._metadata(record) for key, record in page.items()}
            chosen = [
                k for k in page if all(metadata[k].get(n) == v for n, v in (filter or {}).items())
            ]
            for key, writes in self._rows.writes(chosen).items():
                record = page[key]
                self._values.fetch(
                    [*record["values"].values(), *(write["value"] for write in writes)]
                )
                checkpoint = self._serde.loads_typed(tuple(record["checkpoint"]))
                checkpoint["channel_versions"] = record["versions"]
                checkpoint["channel_values"] = {
                    c: self._load(ref) for c, ref in record["values"].items()
                }
                yield CheckpointTuple(
                    _config(record, checkpoint_id_of(key)),
                    checkpoint,
                    metadata[key],
                    _config(record, record["parent"]) if record["parent"] else None,
                    [
                        (write["task"], write["channel"], self._load(write["value"]))
                        for write in writes
                    ],
                )

    def delta_history(
        self, namespace: str, checkpoint_id: str | None, channels: Sequence[str]
    ) -> dict[str, DeltaChannelHistory]:
        """For each channel, its nearest stored value among the ancestors and the writes since."""
        seeds: dict[str, Reference] = {}
        written: dict[str, list[Record]] = {channel: [] for channel in channels}  # newest first
        for page in self._ancestors(namespace, checkpoint_id):
            for key, writes in self._rows.writes(page).items():
                for channel in written.keys() - seeds.keys():
                    written[channel] += (w for w in reversed(writes) if w["channel"] == channel)
                    if channel in page[key]["values"]:
                        seeds[channel] = page[key]["values"][channel]
            if len(seeds) == len(written):
                break
        self._values.fetch([*seeds.values(), *(w["value"] for ws in written.values() for w in ws)])
        history: dict[str, DeltaChannelHistory] = {}
        for channel, writes in written.items():
            history[channel] = {
                "writes": [(w["task"], channel, self._load(w["value"])) for w in writes[::-1]]
            }
            if channel in seeds:
                history[channel]["seed"] = self._load(seeds[channel])
        return history

    def _ancestors(self, namespace: str, checkpoint_id: str | None) -> Iterator[dict[str, Record]]:
        """Pages of the chain of parents. They are read by the page, as a parent is usually next."""
        keys = self._rows.checkpoints(namespace)
        places = {key: n for n, key in enumerate(keys)}
        target = checkpoint_key(namespace, checkpoint_id) if checkpoint_id else next(iter(keys), "")
        key = target
        while key in places:
            records, chain = self._rows.get(keys[places[key] : places[key] + PAGE]), {}
            while key in records:
                chain[key] = records.pop(key)
                key = checkpoint_key(namespace, chain[key]["parent"] or "")
            if not chain:
                return
            places = {other: n for other, n in places.items() if other not in chain}
            yield {ancestor: record for ancestor, record in chain.items() if ancestor != target}

    def _metadata(self, record: Record) -> Any:
        """Plain data, and read first: if this fails, the serializer is at fault and not a value."""
        try:
            return self._serde.loads_typed(tuple(record["metadata"]))
        except Exception as error:  # each cipher has its own
            raise WrongSerializerError(
                f"The thread {record['thread']!r} was written as {record['metadata'][0]!r}, which "
                f"this saver cannot read ({describe(error)}). Give it the `serde=`, and the key, "
                "that wrote the thread."
            ) from error

    def _load(self, reference: Reference) -> Any:
        return self._values.load(reference, self._serde)


def _config(record: Record, checkpoint_id: str) -> RunnableConfig:
    place = {"thread_id": record["thread"], "checkpoint_ns": record["namespace"]}
    return {"configurable": {**place, "checkpoint_id": checkpoint_id}}
