"""Choosing the parts of a huge text that are worth reading, by substring search alone."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from langchain_taoctx.core.compression.words import fold, query_terms
from langchain_taoctx.core.text import bm25
from langchain_taoctx.core.text.outline import ERROR_HINTS, Outline, outline
from langchain_taoctx.core.text.segments import split_span
from langchain_taoctx.core.text.spans import Span, merge
from langchain_taoctx.core.text.terms import spelling

READ_CHARS = 1_000_000
READ_CHARS_PER_TOKEN = 50  # of the budget, where that is more
_BLOCK_CHARS = 4_000
_GOLDEN = 0.618034  # its multiples spread evenly over 0..1
_HEADER_UNITS = 2  # a table's header and its rule


def skim(text: str, query: str, budget: int, pinned: Sequence[Span]) -> Outline:
    """The outline of `text`, or of its most promising blocks if it is far over `budget`."""
    limit = max(READ_CHARS, READ_CHARS_PER_TOKEN * budget)
    if len(text) <= 2 * limit:
        return outline(text)
    blocks = split_span(text, (0, len(text)), _BLOCK_CHARS)
    folded = [fold(text[start:end]) for start, end in blocks]
    scores = np.arange(len(blocks)) * _GOLDEN % 1 / 1e6  # among equals, an even sample
    for probe in dict.fromkeys([*map(spelling, query_terms(query)), *map(fold, ERROR_HINTS)]):
        holds = np.array([probe in block for block in folded], bool)
        scores[holds] += bm25.rarity(len(blocks), int(holds.sum()))
    starts, ends = np.array(blocks).reshape(-1, 2).T
    for start, end in pinned:
        scores[(starts < end) & (start < ends)] = np.inf
    scores[:1] = scores[-1:] = np.inf
    best = np.argsort(-scores, kind="stable")[: limit // _BLOCK_CHARS]
    return _outline_of_parts(text, merge(text, [blocks[n] for n in best.tolist()]))


def _outline_of_parts(text: str, parts: Sequence[Span]) -> Outline:
    """The parts are read as one text, so that a table's rows still find their header."""
    shape = outline("\n\n".join(text[start:end] for start, end in parts))
    offsets = [0, *accumulate(end - start + 2 for start, end in parts)]
    homes = [bisect_right(offsets, start) - 1 for start, _ in shape.units]
    shifts = [parts[home][0] - offsets[home] for home in homes]
    return Outline(
        [(start + by, end + by) for (start, end), by in zip(shape.units, shifts, strict=True)],
        {n: m for n, m in shape.parents.items() if homes[n] == homes[m] or m < _HEADER_UNITS},
        shape.alarms,
        shape.patterns,
    )
