"""Semantic search over items: exact, and never across the vectors of two models."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings
from langgraph.store.base import IndexConfig, ensure_embeddings, get_text_at_path

from langchain_taoctx import EmbedderMismatchError, UsageError
from langchain_taoctx.core.history.embedding import VectorSpace
from langchain_taoctx.core.history.passages import split_passages
from langchain_taoctx.core.models.embedder import Embedder
from langgraph_taoctx.store.bridge import on_loop
from langgraph_taoctx.store.checks import check_fields, check_keys
from langgraph_taoctx.store.rows import Entry

_MARK_SIZE = 16
_SAME_MODEL = 0.1  # the distance between marks that a cosine of 0.995 amounts to
_PASSAGES = 64  # for each field


class Index:
    """With no `embed` in its config, it uses the memory's embedder."""

    def __init__(self, config: IndexConfig, space: VectorSpace) -> None:
        check_keys("index", config, ("dims", "embed", "fields"))
        self._fields = config.get("fields") or ["$"]
        check_fields("fields", self._fields)
        self._dims = config.get("dims")
        self._own = None if config.get("embed") is None else Embedder(_blocking(config["embed"]))
        self._space = space

    def embed(self, entries: Sequence[Entry]) -> list[Entry]:
        """`entries` with this index's vectors."""
        rows: dict[str, int] = {}  # equal texts are embedded once
        places = [[rows.setdefault(text, len(rows)) for text in self._texts(e)] for e in entries]
        mark = self._mark if rows else []
        vectors = self._embedder.documents([*rows]) if rows else np.empty((0, 0), np.float32)
        return [
            replace(entry, vectors=vectors[own], embedder=mark if own else [])
            for entry, own in zip(entries, places, strict=True)
        ]

    def best(
        self, query: str, entries: Iterable[Entry], k: int
    ) -> list[tuple[Entry, float | None]]:
        """The `k` best entries, each scored by its best vector. Those with none come last."""
        vector = None

        def score(entry: Entry) -> float | None:
            nonlocal vector
            if not len(entry.vectors):
                return None
            if not self._is_ours(entry):
                raise EmbedderMismatchError(
                    f"Items in {entry.namespace} hold vectors of another embedder than "
                    f"{self._embedder.name}. Use that one, or call `store.reindex()`."
                )
            if vector is None:
                vector = self._embedder.query(query)
            return float((entry.vectors @ vector).max())

        scored = ((entry, score(entry)) for entry in entries)
        return heapq.nsmallest(k, scored, key=lambda pair: (pair[1] is None, -(pair[1] or 0)))

    @property
    def _embedder(self) -> Embedder:
        return self._own or self._space.embedder

    @cached_property
    def _mark(self) -> list[float]:
        """The model's vector of a fixed sentence, folded small enough to go with every item."""
        probe = self._embedder.signature.probe
        if self._dims not in (None, len(probe)):
            raise UsageError(f"`dims` is {self._dims}, but the embedder gives {len(probe)}.")
        return [round(sum(probe[n::_MARK_SIZE]), 3) for n in range(_MARK_SIZE)]

    def _is_ours(self, entry: Entry) -> bool:
        distance = float(np.linalg.norm(np.subtract(entry.embedder, self._mark)))
        same_size = entry.vectors.shape[1] == len(self._embedder.signature.probe)
        return same_size and distance < _SAME_MODEL

    def _texts(self, entry: Entry) -> list[str]:
        paths = self._fields if entry.index is None else entry.index or []
        texts = [text for path in paths for text in get_text_at_path(entry.value, path)]
        if self._own:
            return texts
        # The memory's model reads only a passage's worth of a text.
        return [text[a:b] for text in texts for a, b in split_passages(text)[:_PASSAGES]]


def _blocking(embed: Any) -> Embeddings:
    """`embed`, in any form that LangGraph takes, as embeddings that a worker thread can call."""
    if not (isinstance(embed, str | Embeddings) or callable(embed)):
        raise UsageError("`embed` must be an `Embeddings`, a function or a `provider:model` name.")
    embeddings = ensure_embeddings(embed)
    if not hasattr(embeddings, "afunc"):
        return embeddings
    return ensure_embeddings(lambda texts: on_loop(embeddings.aembed_documents(list(texts))))
