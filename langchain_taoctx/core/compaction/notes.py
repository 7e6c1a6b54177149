"""Folding the oldest steps into notes of what was asked, done and found.

Lines are chosen greedily by what each adds for its tokens: its bearing on the work at hand, and
the identifiers in it that the prompt does not hold yet. A last line names the identifiers that
matter most among those whose lines did not fit.
"""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from langchain_core.messages import BaseMessage

from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.compaction.lines import Line, Place, causes_of, lines_of
from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.messages.content import (
    MESSAGE_TOKENS,
    Count,
    reference_of,
    speaker_of,
    text_of,
)
from langchain_taoctx.core.messages.injected import EARLIER, quote
from langchain_taoctx.core.text.gaps import SparseMarks
from langchain_taoctx.core.text.packing import pack
from langchain_taoctx.core.text.spans import Span, render

# What a line is worth by its kind, and what a mention there makes an identifier worth.
WORTH = {"user": 2.0, "call": 1.2, "error": 1.0, "assistant": 0.4, "argument": 0.0, "tool": 0.0}
MENTION = {"user": 1.0, "call": 1.0, "error": 0.3, "assistant": 0.6, "argument": 0.6, "tool": 0.15}
RELEVANCE, NAMES = 0.8, 0.5  # what bearing on the work, and absent identifiers, add to a line
LIST_SHARE = 0.25  # of the budget, at most, for the last line
_LIST = "Also named in the gaps:"
HALF_LIFE, OLD = 10, 0.3  # in messages; and the share of its worth that age never takes
_NUMBER = re.compile(r"\d+")
_CANDIDATES = 1_000
_LINE_TOKENS, _MESSAGE_TOKENS = 3, 9  # what marks and a speaker add


class NoteWriter:
    """Each message is read once, however many compactions it goes through."""

    def __init__(self, beaver: Beaver, count: Count) -> None:
        self._beaver, self._count = beaver, count
        self._lines: Cache[tuple[str, int, int], list[Line]] = Cache(
            200_000, lambda lines: len(lines) + 1
        )

    def write(
        self,
        groups: Sequence[Sequence[BaseMessage]],
        beside: Sequence[BaseMessage],
        query: str,
        budget: int,
        present: set[str],
        *,
        references: bool,
    ) -> list[str]:
        """One note for each group, or an empty string, together within `budget`. `beside` has
        the originals of the messages that stay, and `present` the identifiers left in them."""
        count, messages = self._count, [message for group in groups for message in group]
        texts = [text_of(message) for message in messages]
        lines = [self._read(message, text) for message, text in zip(messages, texts, strict=True)]
        causes = causes_of(messages, lines)
        weights = _name_weights([*lines, *(self._read(m, text_of(m)) for m in beside)], present)
        worth = self._worth(lines, texts, query, weights)
        listed = self._list(weights, int(LIST_SHARE * budget))
        room = budget - count(listed)

        def text(place: Place) -> str:
            return texts[place[0]][slice(*place[1].span)]

        def notes(chosen: Sequence[list[Place]], listed: str) -> list[str]:
            spans: defaultdict[int, list[Span]] = defaultdict(list)
            for m, line in (place for places in chosen for place in places):
                spans[m].append(line.span)
            return _write(groups, texts, spans, listed, references)

        def measure(chosen: Sequence[list[Place]], listed: str = "") -> int:
            return sum(MESSAGE_TOKENS + 1 + count(note) for note in notes(chosen, listed) if note)

        opened: set[int] = set()

        def cost(places: list[Place]) -> int:
            return sum(
                count(text(p)) + (_LINE_TOKENS if p[0] in opened else _MESSAGE_TOKENS)
                for p in places
            )

        def ranked() -> Iterator[list[Place]]:
            """Gains only shrink as lines are taken, so one is checked again just when it leads."""
            wanted = dict(weights)
            taken: set[str] = set()
            alike: Counter[str] = Counter()  # a line that differs only in numbers adds less
            places = list(worth)
            queue = [(-math.inf, n) for n in range(len(places))]
            while queue:
                _, n = heapq.heappop(queue)
                if text(places[n]) in taken:  # repeated output collapses
                    continue
                cause = causes.get(places[n][0])  # a result is shown with the call that gave it
                group = [p for p in (cause, places[n]) if p and text(p) not in taken]
                names = sorted({name for _, line in group for name in line.names})
                gain = sum(worth.get(p, 0) for p in group) + sum(
                    wanted.get(name, 0) for name in names
                )
                gain /= 1 + alike[pattern := _NUMBER.sub("", text(places[n]))]
                if queue and (-gain / cost(group), n) > queue[0]:
                    heapq.heappush(queue, (-gain / cost(group), n))
                    continue
                yield group
                alike[pattern] += 1
                taken.update(map(text, group))
                opened.update(m for m, _ in group)
                for name in names:
                    wanted.pop(name, None)

        shortlist, costs = [], {}
        for group in ranked():
            shortlist.append(group)
            costs[id(group)] = cost(group)
            if sum(costs.values()) > 1.5 * room:
                break
        chosen = pack(shortlist, room, lambda group: costs[id(group)], lambda _: None, measure)
        shown = {name for group in chosen for _, line in group for name in line.names}
        missing = {name: weight for name, weight in weights.items() if name not in shown}
        spare = min(budget - measure(chosen), int(LIST_SHARE * budget))
        while (excess := measure(chosen, listed := self._list(missing, spare)) - budget) > 0:
            if not listed:
                return [""] * len(groups)
            spare -= excess
        return notes(chosen, listed)

    def _list(self, weights: dict[str, float], budget: int) -> str:
        """The identifiers that are worth most for their tokens, in the order of first mention."""
        costs = {
            name: self._count(f" {name}")
            for name in heapq.nlargest(budget, weights, weights.__getitem__)
        }
        taken, budget = set(), budget - self._count(_LIST) - 1
        for name in sorted(costs, key=lambda name: -weights[name] / max(costs[name], 1)):
            if costs[name] <= budget:
                taken.add(name)
                budget -= costs[name]
        return " ".join([_LIST, *filter(taken.__contains__, weights)]) if taken else ""

    def _worth(
        self,
        lines: Sequence[list[Line]],
        texts: Sequence[str],
        query: str,
        weights: dict[str, float],
    ) -> dict[Place, float]:
        """What each promising line is worth, apart from its identifiers."""
        recency = _recency(len(lines))

        def promise(place: Place) -> float:
            m, line = place
            names = max((weights.get(name, 0) for name in line.names), default=0)
            return (WORTH[line.kind] + 0.1) * recency[m] + names

        places = heapq.nlargest(
            _CANDIDATES, ((m, line) for m, said in enumerate(lines) for line in said), promise
        )
        pieces = [texts[m][slice(*line.span)] for m, line in places]
        relevance = self._beaver.relevance(pieces, query).tolist()
        return {
            (m, line): (WORTH[line.kind] + RELEVANCE * own)
            * recency[m]
            * min(1, len(piece.encode("utf-8", "ignore")) / 60)
            for (m, line), piece, own in zip(places, pieces, relevance, strict=True)
        }

    def _read(self, message: BaseMessage, text: str) -> list[Line]:
        return self._lines.fetch(
            (message.type, hash(text), len(text)), lambda: lines_of(message, text)
        )


def _recency(messages: int) -> list[float]:
    return [OLD + (1 - OLD) * 0.5 ** ((messages - m) / HALF_LIFE) for m in range(messages)]


def _name_weights(lines: Sequence[list[Line]], present: set[str]) -> dict[str, float]:
    """What each absent identifier is worth: more where the agent itself used it, and lately."""
    mentions: defaultdict[str, float] = defaultdict(float)
    for said, recency in zip(lines, _recency(len(lines)), strict=True):
        kinds = {name: line.kind for line in said for name in sorted(line.names - present)}
        for name, kind in kinds.items():
            mentions[name] += MENTION[kind] * recency
    return {name: NAMES * math.log1p(total) for name, total in mentions.items()}


def _write(
    groups: Sequence[Sequence[BaseMessage]],
    texts: Sequence[str],
    spans: dict[int, list[Span]],
    listed: str,
    references: bool,
) -> list[str]:
    notes, first = [], 0
    for group in groups:
        entries = []
        for is_quoted, run in groupby(enumerate(group, first), lambda pair: pair[0] in spans):
            if not is_quoted:
                (_, only), *more = run
                where = f", ref {reference_of(only)}" if references else ""
                entries.append(f"[… {len(more) + 1} messages]" if more else f"[… 1 message{where}]")
                continue
            for m, message in run:
                marks = SparseMarks(texts[m], reference_of(message) if references else None)
                entries.append(quote(speaker_of(message), render(texts[m], spans[m], marks)))
        first += len(group)
        if group and listed and first == len(texts):
            entries.append(listed)
        notes.append(EARLIER.wrap("\n".join(entries)) if entries else "")
    return notes
