"""BEAVER (arXiv:2603.19635): relevance from a model's embedding table, with no transformer layer.

A page is a sentence or a line, or 64 tokens of a longer one. Unlike the paper we centre the
embeddings and use BM25 as the lexical score: with small models both do far better.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from langchain_taoctx.core.models.table import EmbeddingTable, Ints, load_table
from langchain_taoctx.core.text import bm25
from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.terms import search_terms

if TYPE_CHECKING:
    from torch import Tensor

PAGE_TOKENS = 64
MEAN_SHARE = 0.7  # of a page's vector; the rest is the maximum
QUERY_TOKENS = 32
SHORT_QUERY_TOKENS = 4
SEMANTIC_SHARE = 0.5
_PAGES_AT_ONCE = 4_096


@dataclass(frozen=True)
class Beaver:
    model: str | None  # without one, only words count
    device: str = "auto"

    def relevance(self, units: Sequence[str], query: str) -> Floats:
        """How much each of `units` bears on `query`, in 0..1."""
        lexical = _unit_range(lexical_scores(units, query))
        if self.model is None or not units or not query.strip():
            return lexical
        semantic = _unit_range(semantic_scores(load_table(self.model, self.device), units, query))
        return np.float32(SEMANTIC_SHARE) * semantic + np.float32(1 - SEMANTIC_SHARE) * lexical


def lexical_scores(units: Sequence[str], query: str) -> Floats:
    columns = {term: n for n, term in enumerate(dict.fromkeys(search_terms(query)))}
    lengths, hits = np.ones(len(units), np.float32), []
    for row, unit in enumerate(units):
        terms = search_terms(unit)
        lengths[row] += len(terms)
        hits += [row * len(columns) + columns[term] for term in terms if term in columns]
    if not hits:
        return np.zeros(len(units), np.float32)
    cells, repeats = np.unique(hits, return_counts=True)
    rows, terms_hit = np.divmod(cells, len(columns))
    rarity = np.array([bm25.rarity(len(units), n) for n in np.bincount(terms_hit)])
    worth = bm25.saturation(repeats.astype(np.float32), lengths[rows] / lengths.mean())
    return np.bincount(rows, rarity[terms_hit] * worth, len(units)).astype(np.float32)


def semantic_scores(table: EmbeddingTable, units: Sequence[str], query: str) -> Floats:
    """For each unit, the best weighted mean cosine between one of its pages and the query."""
    import torch

    ids, lengths = table.tokenize([*units, query])
    vocabulary, tokens = np.unique(ids, return_inverse=True)  # only the rows that this input uses
    tokens, asked = np.split(tokens, [len(ids) - lengths[-1]])
    scores = np.full(len(units), -1, np.float32)
    if not len(tokens) or not len(asked):
        return scores
    counts = np.bincount(tokens, minlength=len(vocabulary))
    rarity = np.log1p(len(tokens) / (1 + counts))
    weights = (rarity / rarity.max()).astype(np.float32)  # [vocabulary]
    owners, starts = _paginate(lengths[:-1])  # [pages]

    with torch.inference_mode():
        device = table.weights.device
        vectors = table.weights[torch.from_numpy(vocabulary).to(device)].float()  # [vocabulary, d]
        vectors -= torch.from_numpy((counts / len(tokens)).astype(np.float32)).to(device) @ vectors
        direction = _query_direction(vectors, weights, asked)  # [d]
        for first in range(0, len(starts), _PAGES_AT_ONCE):
            last = first + _PAGES_AT_ONCE
            begin, end = starts[first], starts[last] if last < len(starts) else len(tokens)
            pages = _pool(vectors, weights, tokens[begin:end], starts[first:last] - begin)
            np.maximum.at(scores, owners[first:last], (pages @ direction).cpu().numpy())
    scores[lengths[:-1] == 0] = scores[owners].min()
    return scores


def _paginate(lengths: Ints) -> tuple[Ints, Ints]:
    """For each page, its unit and its first token."""
    pages = -(-lengths // PAGE_TOKENS)
    owners = np.repeat(np.arange(len(lengths)), pages)
    nth = np.arange(len(owners)) - (np.cumsum(pages) - pages)[owners]
    return owners, (np.cumsum(lengths) - lengths)[owners] + nth * PAGE_TOKENS


def _pool(vectors: Tensor, weights: Floats, tokens: Ints, starts: Ints) -> Tensor:
    """Unit page vectors [pages, d]. `embedding_bag` never builds a [tokens, d] tensor."""
    import torch
    from torch.nn.functional import embedding_bag, normalize

    totals = np.repeat(
        np.add.reduceat(weights[tokens], starts), np.diff(starts, append=len(tokens))
    )
    ids, offsets, shares = (
        torch.from_numpy(array).to(vectors.device)
        for array in (tokens, starts, weights[tokens] / totals)
    )
    mean = embedding_bag(ids, vectors, offsets, mode="sum", per_sample_weights=shares)
    peak = embedding_bag(ids, vectors, offsets, mode="max")
    return normalize(MEAN_SHARE * mean + (1 - MEAN_SHARE) * peak, dim=1)


def _query_direction(vectors: Tensor, weights: Floats, asked: Ints) -> Tensor:
    """A weighted mean of cosines is one dot product with the weighted mean of unit vectors."""
    import torch
    from torch.nn.functional import normalize

    if len(asked) < SHORT_QUERY_TOKENS:
        return _pool(vectors, weights, asked, np.zeros(1, np.int64))[0]
    distinct = np.unique(asked)
    rarest = distinct[np.argsort(-weights[distinct], kind="stable")[:QUERY_TOKENS]]
    shares = torch.from_numpy(weights[rarest] / weights[rarest].sum()).to(vectors.device)
    return shares @ normalize(vectors[torch.from_numpy(rarest).to(vectors.device)], dim=1)


def _unit_range(scores: Floats) -> Floats:
    spread = np.ptp(scores) if len(scores) else 0
    return (scores - scores.min()) / spread if spread > 1e-9 else np.zeros_like(scores)
