"""Cutting one text down to a token budget."""

from collections.abc import Callable, Sequence

import numpy as np

from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.packing import pack
from langchain_taoctx.core.text.segments import split_span, split_units
from langchain_taoctx.core.text.spans import GAP, Span, merge, render

Count = Callable[[str], int]

NEIGHBOURS = (0.4, 0.3, 0.2)  # the share of a unit's score that reaches those 1, 2 and 3 away
EDGE_SHARE = 0.05  # of the budget, for each of the opening (Anchor) and the ending (Flow)


def select_spans(
    text: str, query: str, budget: int, beaver: Beaver, count: Count, pinned: Sequence[Span] = ()
) -> list[Span]:
    """The spans of `text` to keep, so that with their gaps marked they fit in `budget`."""
    gap = count(f" {GAP}")
    units = units_within(text, split_units(text), budget - 2 * gap - 2, count)
    pieces = [text[start:end] for start, end in units]
    scores = spread(beaver.relevance(pieces, query))
    edges = [n for n in {0, len(units) - 1} if units and count(pieces[n]) <= EDGE_SHARE * budget]
    kept: set[int] = set()
    seen: set[str] = set()

    def guess(n: int) -> int | None:
        joins = (n - 1 in kept or n == 0) + (n + 1 in kept or n == len(units) - 1)
        if n in kept or (pieces[n] in seen and not joins):
            return None
        return count(pieces[n]) + 1 + (1 - joins) * gap

    def keep(n: int) -> None:
        kept.add(n)
        seen.add(pieces[n])

    def measure(chosen: Sequence[int]) -> int:
        return count(render(text, [units[n] for n in chosen]))

    first = [
        n
        for start, end in pinned
        for n, unit in enumerate(units)
        if start < unit[1] and unit[0] < end
    ]
    order = np.argsort(-scores, kind="stable").tolist()
    ranked = [*first, *order[:1], *edges, *order[1:]]
    return merge(text, [units[n] for n in pack(ranked, budget, guess, keep, measure)])


def units_within(text: str, units: Sequence[Span], budget: int, count: Count) -> list[Span]:
    """`units`, with those that could never fit in `budget` cut smaller."""
    fitting: list[Span] = []
    for start, end in units:
        # No tokenizer spends more than a token on a byte, so short units need no count.
        if 4 * (end - start) <= budget or (tokens := count(text[start:end])) <= budget:
            fitting.append((start, end))
        else:
            limit = max(1, (end - start) * max(budget, 0) * 3 // (4 * max(tokens, 1)))
            fitting += split_span(text, (start, end), limit)
    return fitting


def spread(scores: Floats) -> Floats:
    """An answer often stands beside the sentence that shares the question's words."""
    near = np.zeros_like(scores)
    for distance, share in enumerate(NEIGHBOURS, 1):
        near[distance:] = np.maximum(near[distance:], share * scores[:-distance])
        near[:-distance] = np.maximum(near[:-distance], share * scores[distance:])
    return scores + near
