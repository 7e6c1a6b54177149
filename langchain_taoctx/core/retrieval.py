"""The retrieve stage: hybrid search, by words and by meaning, over the passages in view."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from langchain_taoctx.core.evidence import Piece, Query
from langchain_taoctx.core.history.view import View
from langchain_taoctx.core.text import bm25
from langchain_taoctx.core.text.bm25 import Floats

LEXICAL_SHARE = 0.5
IN_PERIOD = 0.35  # what falling on the days that the question names adds
# Scores are relative to the best passage, but never to less than a convincing match, so that
# they stay low when nothing in memory is about the question.
CONVINCING_WORDS = 0.5
CONVINCING_MEANING = 0.5
LEAST_BEST = 0.4  # below this best score, nothing is recalled
_PERIOD_DAYS_AFTER = 3  # people tell of a day soon after it
_SORTED_FIRST = 1_000


def retrieve(view: View, query: Query, vector: Floats, floor: float, limit: int) -> list[Piece]:
    """Up to `limit` passages, best first, or none if the question is about nothing in memory."""
    matches = [m for m in islice(best_passages(view, query, vector, floor), limit) if m.score > 0]
    return matches if matches and matches[0].score >= LEAST_BEST else []


def best_passages(view: View, query: Query, vector: Floats, floor: float) -> Iterator[Piece]:
    """Every passage in view, best first, with a score in 0..1.

    `vector` is the query's, and `floor` the embedder's usual cosine between unrelated texts.
    """
    rows = np.flatnonzero(view.rows)
    if not len(rows):
        return
    words, meaning = _word_match(view, query)[rows], _meaning_match(view, vector, floor)[rows]
    scores = LEXICAL_SHARE * words / max(words.max(), CONVINCING_WORDS)
    scores += (1 - LEXICAL_SHARE) * meaning / max(meaning.max(), CONVINCING_MEANING)
    scores += IN_PERIOD * _in_period(view, query)[rows]
    scores /= max(scores.max(), 1)
    bar = np.partition(scores, -_SORTED_FIRST)[-_SORTED_FIRST] if len(rows) > _SORTED_FIRST else 0
    for part in map(np.flatnonzero, (scores >= bar, scores < bar)):  # the rest is seldom needed
        for n in part[np.lexsort((-part, -scores[part]))]:  # of equals, the newer
            row, score = int(rows[n]), round(max(float(scores[n]), 0), 4)
            yield Piece(view.index.message_ids[row], *view.index.spans[row], score)


def _word_match(view: View, query: Query) -> Floats:
    """BM25, as a share of what a passage with every word of the query would get."""
    lengths = view.index.length.values
    passages = int(view.rows.sum())
    average = max(float(lengths.sum(where=view.rows, dtype=np.float64)) / passages, 1.0)
    scores, possible = np.zeros(len(lengths), np.float32), 0.0
    for term in query.terms:
        rows = np.array(view.index.postings.get(term, ()), np.int32)
        rows, repeats = np.unique(rows[view.rows[rows]], return_counts=True)
        weight = bm25.rarity(passages, max(len(rows), 1))
        scores[rows] += weight * bm25.saturation(
            repeats.astype(np.float32), lengths[rows] / average
        )
        possible += weight
    return scores / np.float32(possible or 1)


def _meaning_match(view: View, vector: Floats, floor: float) -> Floats:
    """Cosine, rescaled so that unrelated texts get about 0 whatever the embedder."""
    index, scores = view.index, np.zeros(len(view.rows), np.float32)
    if len(rows := index.vector_rows.values):
        # Not `@`: the threads of numpy's BLAS would fight PyTorch's for the cores.
        scores[rows] = (np.einsum("ij,j->i", index.vectors.values, vector) - floor) / (1 - floor)
    return scores


def _in_period(view: View, query: Query) -> Floats:
    closeness = np.zeros(len(view.rows), np.float32)
    if query.period is not None:
        first, last = (day.toordinal() for day in query.period)
        days = view.index.day.values
        closeness[(first <= days) & (days <= last + _PERIOD_DAYS_AFTER)] = 0.7
        closeness[(first <= days) & (days <= last)] = 1
    return closeness
