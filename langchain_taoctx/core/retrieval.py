"""The retrieve stage: hybrid search, by words and by meaning, over the passages in view."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from langchain_taoctx.core.evidence import Match, Query
from langchain_taoctx.core.history.view import View
from langchain_taoctx.core.text import bm25
from langchain_taoctx.core.text.bm25 import Floats

WORDS, MEANING = 0.45, 0.55  # their shares of a match
IN_PERIOD = 0.35  # what falling on the days that the question names adds
# Each kind of match is relative to the best of its kind, but never to less than this, so that
# one chance word does not outweigh a match in meaning.
CONVINCING = 0.5
# The strength (meaning, and 0.7 of the words) that the best of `n` unrelated passages reaches by
# chance is about `CHANCE + CHANCE_GROWTH * log(n)`. `CERTAIN` above that leaves no doubt.
CHANCE, CHANCE_GROWTH, CERTAIN = 0.2, 0.025, 0.35
_SORTED_FIRST = 300


def retrieve(view: View, query: Query, vector: Floats, floor: float, limit: int) -> list[Match]:
    """Up to `limit` passages, best first. The best one's score is the confidence, in 0..1, that
    memory holds anything about the question."""
    if not view.rows.any():
        return []
    search = Search(view, query, vector, floor)
    matches = list(islice(search.ranked(), limit))
    scale = search.confidence() / max(matches[0].score, 1e-6)
    scaled = (match._replace(score=round(match.score * scale, 4)) for match in matches)
    return [match for match in scaled if match.score > 0]


class Search:
    """How the passages in view, of which there is at least one, match a query.

    `vector` is the query's, and `floor` the embedder's usual cosine between unrelated texts.
    """

    def __init__(self, view: View, query: Query, vector: Floats, floor: float) -> None:
        self._index = view.index
        self._rows = rows = np.flatnonzero(view.rows)
        self._words = _word_match(view, query)[rows]
        self._meaning = _meaning_match(view, vector, floor)[rows]
        is_unembedded = ~view.index.is_bulk.values
        is_unembedded[view.index.vector_rows.values] = False
        self._is_unembedded = is_unembedded[rows]
        self._dated = IN_PERIOD * view.on_named_days(query.text, query.now.date())[rows]

    def confidence(self) -> float:
        strength = float((self._meaning + 0.7 * self._words + self._dated).max())
        chance = CHANCE + CHANCE_GROWTH * math.log(len(self._rows))
        return min(max((strength - chance) / CERTAIN, 0), 1)

    def ranked(self) -> Iterator[Match]:
        """Every passage, best first, with a score in 0..1."""
        count = len(self._rows)
        # What most of a memory has in common with the question tells nothing apart.
        usual = min(float(np.median(self._meaning)) * count / (count + 10), 0.3)
        words, meaning = self._words, self._meaning - usual
        words, meaning = (match / max(match.max(), CONVINCING) for match in (words, meaning))
        scores = WORDS * words + MEANING * meaning + self._dated
        # Words stand in for the meaning of what has no vector, and is no long reply.
        meaning = np.where(self._is_unembedded, words, meaning)
        scores /= max(scores.max(), 1)
        bar = np.partition(scores, -_SORTED_FIRST)[-_SORTED_FIRST] if count > _SORTED_FIRST else 0
        for part in map(np.flatnonzero, (scores >= bar, scores < bar)):  # the rest is seldom needed
            order = part[np.lexsort((-part, -scores[part]))]  # of equals, the newer
            values = np.stack([scores[order], meaning[order]], 1, dtype=float).clip(0).round(4)
            for row, value in zip(self._rows[order].tolist(), values.tolist(), strict=True):
                yield Match(self._index.message_ids[row], *self._index.spans[row], *value)


def _word_match(view: View, query: Query) -> Floats:
    """BM25, as a share of what a passage with every word of the query would get."""
    scores, possible = np.zeros(len(view.rows), np.float32), 0.0
    for term in query.without(view.named_speakers(query.terms)).terms:
        rows, worth = view.hits(term)
        scores[rows] += worth
        possible += bm25.rarity(view.passages, max(len(rows), 1))
    return scores / np.float32(possible or 1)


def _meaning_match(view: View, vector: Floats, floor: float) -> Floats:
    """Cosine, rescaled so that unrelated texts get about 0 whatever the embedder."""
    index, scores = view.index, np.zeros(len(view.rows), np.float32)
    if len(rows := index.vector_rows.values):
        # Not `@`: the threads of numpy's BLAS would fight PyTorch's for the cores.
        scores[rows] = (np.einsum("ij,j->i", index.vectors.values, vector) - floor) / (1 - floor)
    return scores
