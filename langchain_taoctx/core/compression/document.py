"""Cutting one text down to a token budget."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.compression.signals import prose_signals, query_signals, weigh
from langchain_taoctx.core.compression.skimming import skim
from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.gaps import Marks
from langchain_taoctx.core.text.outline import Outline
from langchain_taoctx.core.text.packing import pack
from langchain_taoctx.core.text.segments import split_span
from langchain_taoctx.core.text.spans import GAP, Span, merge, render

Count = Callable[[str], int]

EDGE_SHARE = 0.05  # of the budget, for each of the opening (Anchor) and the ending (Flow)
ALARM = 8.0  # what being an error adds to a line's score
REPEATS = 2  # how many log lines of one pattern are kept, apart from those that stand out
_STANDS_OUT = 0.25  # above the usual score of its pattern


def cut_text(
    text: str,
    query: str,
    budget: int,
    beaver: Beaver,
    count: Count,
    *,
    pinned: Sequence[Span] = (),
    reference: str | None = None,
    describe_gaps: bool = False,
) -> tuple[str, list[Span]]:
    """`text` within `budget`, or one bare gap mark, and the spans that were kept.

    `pinned` spans come first. Gaps in code, logs and tables say what they lack; so do all with
    `describe_gaps`, and then the first carries `reference`.
    """
    shape = skim(text, query, budget, pinned)
    describes = (describe_gaps or shape.is_structured) and budget >= 60

    def write(spans: Sequence[Span]) -> str:
        return render(text, spans, Marks(text, reference)) if describes else render(text, spans)

    gap = count("\n[… lines 10-200]" if describes else f" {GAP}")
    room = budget - 2 * gap - (10 if describes and reference else 2)
    shape = _within(text, shape, room, count)
    units = shape.units
    pieces = [text[start:end] for start, end in units]
    signals = query_signals(pieces, query, beaver)
    if not shape.is_structured:
        opens = np.array([start == 0 or text[start - 1] == "\n" for start, _ in units])
        signals |= prose_signals(pieces, opens, query, signals["words"])
    scores = weigh(signals)
    scores[[*shape.alarms]] += ALARM * np.array([*shape.alarms.values()], np.float32)
    repeats = _repeats(shape, signals["words"])
    kept: set[int] = set()
    seen: Counter[str] = Counter()

    def needs(n: int) -> list[int]:
        """A unit comes with its headers, unless the budget could never hold them."""
        lineage = [*shape.lineage(n)]
        return (
            lineage
            if len(lineage) == 1 or sum(count(pieces[m]) + gap for m in lineage) - gap <= room
            else [n]
        )

    def guess(n: int) -> int | None:
        if n in kept or (n in repeats and seen[repeats[n]] >= REPEATS):
            return None
        belongs = len(pieces[n]) < 20 and (n - 1 in kept or n + 1 in kept)  # such as `}`
        if seen[pieces[n]] and not belongs:
            return None
        tokens, taken = 0, set[int]()
        for m in needs(n):
            if m not in kept:
                joins = sum(
                    k in kept or k in taken or not 0 <= k < len(units) for k in (m - 1, m + 1)
                )
                tokens += count(pieces[m]) + 1 + (1 - joins) * gap
                taken.add(m)
        return tokens

    def keep(n: int) -> None:
        kept.update(needs(n))
        seen.update({pieces[n], repeats.get(n, "")})

    def spans(chosen: Sequence[int]) -> list[Span]:
        return merge(text, [units[m] for n in chosen for m in needs(n)])

    first = [n for start, end in pinned for n, (a, b) in enumerate(units) if start < b and a < end]
    edges = [
        n for n in sorted({0, len(units) - 1}) if units and count(pieces[n]) <= EDGE_SHARE * budget
    ]
    order = np.argsort(-scores, kind="stable").tolist()
    ranked = [*first, *order[:1], *edges, *order[1:]]
    chosen = spans(pack(ranked, budget, guess, keep, lambda some: count(write(spans(some)))))
    written = write(chosen)
    return written if chosen or count(written) <= budget else GAP, chosen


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


def _within(text: str, shape: Outline, budget: int, count: Count) -> Outline:
    units = units_within(text, shape.units, budget, count)
    if units == shape.units:
        return shape
    moved = np.searchsorted(
        [end for _, end in units], [start for start, _ in shape.units], "right"
    ).tolist()
    return Outline(
        units,
        {
            moved[n]: moved[parent]
            for n, parent in shape.parents.items()
            if moved[parent] < moved[n]
        },
        {moved[n]: alarm for n, alarm in shape.alarms.items()},
        {moved[n]: pattern for n, pattern in shape.patterns.items()},
    )


def _repeats(shape: Outline, relevance: Floats) -> dict[int, str]:
    """The log lines that say nothing to the query beyond what their pattern says."""
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for n, pattern in shape.patterns.items():
        groups[pattern].append(n)
    return {
        n: f"\0{pattern}"
        for pattern, members in groups.items()
        if len(members) > REPEATS
        for n in np.array(members)[
            relevance[members] < np.median(relevance[members]) + _STANDS_OUT
        ].tolist()
    }
