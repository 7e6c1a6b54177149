"""BEAVER (arXiv:2603.19635): relevance from a model's embedding table, with no transformer layer.

A page is a sentence or a line. Unlike the paper we centre the embeddings, pool by the weighted
mean alone and use BM25 as the lexical score: with small models each does better.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langchain_taoctx.core.compression.words import Words
from langchain_taoctx.core.models.cores import on_one_core
from langchain_taoctx.core.models.table import EmbeddingTable, Ints, load_table
from langchain_taoctx.core.text import bm25
from langchain_taoctx.core.text.bm25 import Floats

QUERY_TOKENS = 32
UNRELATED = 0.2  # the cosine that two tokens reach by chance
_UNITS_AT_ONCE = 1_024


@dataclass(frozen=True)
class Meaning:
    """How units relate to a query in the embedding table."""

    cosine: Floats  # [units], with the query
    likeness: Floats  # [query tokens, units], of the unit's closest token to each
    rarity: Floats  # [query tokens]


@dataclass(frozen=True)
class Beaver:
    model: str | None  # without one, only words count
    device: str = "auto"

    def relevance(self, units: Sequence[str], query: str) -> Floats:
        """How much each of `units` bears on `query`, in 0..1."""
        words = Words(units)
        lexical = unit_range(_bm25(units, words, query))
        meaning = self.meaning(words, query)
        return lexical if meaning is None else (lexical + unit_range(meaning.cosine)) / 2

    def meaning(self, words: Words, query: str, promise: Floats | None = None) -> Meaning | None:
        """`None` without a model, or with nothing to compare. `promise` is as in `Words`."""
        if self.model is None or not query.strip() or not words:
            return None
        table = load_table(self.model, self.device)
        (ids, lengths), (asked, _) = words.tokenize(table, promise), Words([query]).tokenize(table)
        if not (len(ids) and len(asked)):
            return None
        return on_one_core(lambda: _compare(table, ids, lengths, asked))


def unit_range(scores: Floats) -> Floats:
    spread = np.ptp(scores) if len(scores) else 0
    return (scores - scores.min()) / spread if spread > 1e-6 else np.zeros_like(scores)


def _bm25(units: Sequence[str], words: Words, query: str) -> Floats:
    lengths = np.array([len(unit) + 1 for unit in units], np.float32)
    scores = np.zeros_like(lengths)
    for places in words.find(query):
        rows, repeats = np.unique(places, return_counts=True)
        worth = bm25.saturation(repeats.astype(np.float32), lengths[rows] / lengths.mean())
        scores[rows] += bm25.rarity(len(units), len(rows)) * worth
    return scores


def _compare(table: EmbeddingTable, ids: Ints, lengths: Ints, asked: Ints) -> Meaning:
    import torch
    from torch.nn.functional import embedding_bag, normalize

    def tensor(array: object) -> torch.Tensor:
        return torch.as_tensor(array, device=table.weights.device)

    # Only the rows that this input uses.
    used = np.zeros(len(table.weights), bool)
    used[ids] = used[asked] = True
    vocabulary = np.flatnonzero(used)
    rows = np.empty(len(used), np.int64)
    rows[vocabulary] = np.arange(len(vocabulary))
    tokens, asked = rows[ids], np.unique(rows[asked])
    counts = np.bincount(tokens, minlength=len(vocabulary)).astype(np.float32)
    rarity = np.log1p(len(tokens) / (1 + counts))  # [vocabulary]
    asked = asked[np.argsort(-rarity[asked], kind="stable")[:QUERY_TOKENS]]

    vectors = table.weights.index_select(0, tensor(vocabulary)).float()  # [vocabulary, d]
    vectors -= tensor(counts / len(tokens)) @ vectors
    wanted = vectors[tensor(asked)]  # [asked, d]
    direction = normalize(tensor(rarity[asked]) @ wanted, dim=0)
    alike = vectors @ normalize(wanted).T / vectors.norm(dim=1, keepdim=True).clamp(min=1e-9)
    alike = (alike - UNRELATED).relu()  # [vocabulary, asked]
    cosines, likeness = [], []
    bounds = np.concatenate([[0], np.cumsum(lengths)])
    for first in range(0, len(lengths), _UNITS_AT_ONCE):
        edges = bounds[first : first + _UNITS_AT_ONCE + 1]
        part = tokens[edges[0] : edges[-1]]
        bags, starts, shares = map(tensor, (part, edges[:-1] - edges[0], rarity[part]))
        # `embedding_bag` pools without building a [tokens, d] tensor.
        pages = embedding_bag(bags, vectors, starts, mode="sum", per_sample_weights=shares)
        cosines.append(pages @ direction / pages.norm(dim=1).clamp(min=1e-9))
        likeness.append(embedding_bag(bags, alike, starts, mode="max").T)
    cosine, closest = (torch.cat(parts, -1).cpu().numpy() for parts in (cosines, likeness))
    return Meaning(cosine, closest, rarity[asked])
