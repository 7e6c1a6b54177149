"""Unit vectors from any embedder, and the signature that tells one embedder from another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from langchain_core.embeddings import Embeddings

from langchain_taoctx.core.errors import ModelError, TaoctxError, describe
from langchain_taoctx.core.models.encoder import load_encoder
from langchain_taoctx.core.models.files import encodable
from langchain_taoctx.core.text.bm25 import Floats

# Unrelated on purpose. The vector of the first is stored with the data: never change that one.
_PROBES = (
    "The ferry to the island leaves at seven on weekdays.",
    "Could you rename that variable before merging?",
    "My grandmother salts her tomatoes an hour before dinner.",
    "What is the interest rate on a ten-year bond?",
    "这部电影的配乐让我印象很深。",
    "Glaciers carve valleys over thousands of years.",
)
_BATCH = 512


@dataclass(frozen=True)
class Signature:
    """An embedder is known by what it computes, so a moved folder or a mirror is the same one."""

    name: str
    loadable: bool  # whether `name` is a hub name or a folder, and not only a description
    probe: tuple[float, ...]
    floor: float  # its usual cosine between unrelated texts

    def matches(self, other: "Signature") -> bool:
        same_size = len(self.probe) == len(other.probe)
        return same_size and float(np.dot(self.probe, other.probe)) > 0.995


class Embedder:
    """A hub name, a folder or a LangChain `Embeddings`. A local model loads on first use."""

    def __init__(self, source: str | Embeddings, device: str = "auto") -> None:
        self.source = source
        self._device = device

    @property
    def name(self) -> str:
        if isinstance(self.source, str):
            return self.source
        model = getattr(self.source, "model", None) or getattr(self.source, "model_name", None)
        return type(self.source).__name__ + (f"({model})" if isinstance(model, str) else "")

    @cached_property
    def signature(self) -> Signature:
        vectors = self.documents(_PROBES)
        unrelated = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
        probe = tuple(round(x, 5) for x in vectors[0].tolist())
        floor = float(np.clip(unrelated.mean(), 0, 0.95))
        return Signature(self.name, isinstance(self.source, str), probe, floor)

    def query(self, text: str) -> Floats:
        vector: Floats = self._embed([text], as_query=True)[0]
        return vector

    def documents(self, texts: Sequence[str]) -> Floats:
        """One row for each of `texts`, of which there is at least one."""
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        return np.concatenate([self._embed(batch, as_query=False) for batch in batches])

    def _embed(self, texts: Sequence[str], *, as_query: bool) -> Floats:
        source, clean = self.source, [encodable(text) for text in texts]
        try:
            model = load_encoder(source, self._device) if isinstance(source, str) else source
            rows = [model.embed_query(clean[0])] if as_query else model.embed_documents(clean)
            vectors = np.array(rows, np.float32)
        except TaoctxError:
            raise
        except Exception as error:
            raise ModelError(f"The embedder {self.name} failed: {describe(error)}") from error
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise ModelError(f"The embedder {self.name} did not return one finite vector a text.")
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors
