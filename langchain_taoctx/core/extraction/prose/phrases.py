"""The kinds of phrase that the tagger marks, and turning its scores for tokens into phrases."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langchain_taoctx.core.text.spans import Span

KINDS = (
    "done",  # work that is finished,
    "doing",  # under way,
    "todo",  # left for later,
    "ask",  # or asked for now
    "use",  # a choice that is made,
    "not",  # turned down,
    "old",  # left behind,
    "idea",  # or only put forward
    "why",  # the reason for a choice
    "bug",  # something that is wrong,
    "fixed",  # or no longer is
    "goal",
    "wish",  # how the user wants to be answered
    "dep",  # a library
    "fact",  # a hypothesis or a finding
    "yes",  # these four answer the message before: taking its idea,
    "no",  # refusing it,
    "did",  # having carried it out,
    "ok",  # and saying that what was wrong now works
)

_INSIDE = 0.45
_JOINS = 0.15  # enough for a word between two parts of one phrase
_LIKELIEST = 0.3
_ALSO = 0.4
_STOP = re.compile(r"\n|[.!?;](?:\s|$)|[。！？；]")
_PAUSE = re.compile(r"[,:，、：—(（]")
_WORD_START = re.compile(r"[A-Za-z0-9_./'’-]*\Z")
_WORD_END = re.compile(r"(?:[A-Za-z0-9_]|[./'’-](?=[A-Za-z0-9]))*")


@dataclass(frozen=True)
class Phrase:
    kind: str
    start: int
    end: int
    score: float


def phrases_of(text: str, tokens: Sequence[Span], scores: NDArray[np.float32]) -> list[Phrase]:
    """`scores` is [tokens, kinds]. One stretch of words can be of two kinds."""
    phrases = []
    for first, last in _stretches(text, tokens, scores.sum(axis=1)):
        start, end = _whole_words(text, tokens[first][0], tokens[last][1])
        means = scores[first : last + 1].mean(axis=0)
        phrases += [
            Phrase(kind, start, end, float(score))
            for kind, score in zip(KINDS, means, strict=True)
            if score >= (_LIKELIEST if score == means.max() else _ALSO)
        ]
    return list({(p.kind, p.start, p.end): p for p in phrases}.values())


def _stretches(text: str, tokens: Sequence[Span], inside: NDArray[np.float32]) -> Iterator[Span]:
    """The first and last token of each run that lies in some phrase, within one sentence."""
    first = last = -1
    for at, (start, end) in enumerate(tokens):
        if inside[at] < _INSIDE or not any(map(str.isalnum, text[start:end])):
            continue
        if first >= 0:
            between = text[tokens[last][1] : start + 1]
            needed = _INSIDE if _PAUSE.search(between) else _JOINS
            is_stop = _STOP.search(between)
            if is_stop or at - last > 4 or inside[last:at].min() < needed:
                yield first, last
                first = -1
        first, last = at if first < 0 else first, at
    if first >= 0:
        yield first, last


def _whole_words(text: str, start: int, end: int) -> Span:
    if text[start].isascii() and (head := _WORD_START.search(text, max(0, start - 40), start)):
        start = head.start()
    if text[end - 1].isascii() and (tail := _WORD_END.match(text, end)):
        end = tail.end()
    return start, end + text.startswith("%", end)
