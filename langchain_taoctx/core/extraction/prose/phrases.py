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

_INSIDE = 0.35
_REACH = 0.03  # a phrase spreads over tokens that are this likely to be in one
_LIKELY = 0.4
_SHY = {"use": 0.25, "idea": 0.25, "why": 0.25}  # kinds that are missed more often than imagined
_SPANS = 0.7  # what a phrase needs to run on past a pause
_GAP = 5
_LINKS = ("and", "but", "so", "then", "和")
_STOP = re.compile(r"\n|[.!?;](?:\s|$)|[。！？；]")
_PAUSE = re.compile(r"[,:](?!\d)|[，、：—(（]|\b(?:and|but|so|then)\s|和")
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
    phrases, inside = [], scores.sum(axis=1)
    for clause in _clauses(text, tokens, inside):
        for stretch in _stretches(clause, inside, scores.argmax(axis=1)):
            start, end = _whole_words(text, tokens[stretch[0]][0], tokens[stretch[-1]][1])
            means = np.average(scores[stretch], axis=0, weights=inside[stretch] + 1e-6)
            phrases += [
                Phrase(kind, start, end, float(score))
                for kind, score in zip(KINDS, means, strict=True)
                if score >= _SHY.get(kind, _LIKELY)
            ]
    return list({(p.kind, p.start, p.end): p for p in phrases}.values())


def _clauses(text: str, tokens: Sequence[Span], inside: NDArray[np.float32]) -> Iterator[list[int]]:
    """The places of each clause's words. A comma or an "and" ends one unless a phrase spans it."""
    clause: list[int] = []
    for at, (start, end) in enumerate(tokens):
        if not any(map(str.isalnum, text[start:end])) or text[start:end].strip() in _LINKS:
            continue
        between = text[tokens[clause[-1]][1] : start + 1] if clause else ""
        is_pause = _PAUSE.search(between) and inside[clause[-1] : at + 1].min() < _SPANS
        if is_pause or _STOP.search(between):
            yield clause
            clause = []
        clause.append(at)
    yield clause


def _stretches(
    clause: list[int], inside: NDArray[np.float32], kinds: NDArray[np.intp]
) -> Iterator[list[int]]:
    """Sure tokens of one kind are one phrase, with what lies between and loosely around them."""
    cores: list[list[int]] = []
    for n, at in enumerate(clause):
        if inside[at] < _INSIDE:
            continue
        last = cores[-1][1] if cores else -2
        if cores and (n == last + 1 or (kinds[at] == kinds[clause[last]] and n - last <= _GAP)):
            cores[-1][1] = n
        else:
            cores.append([n, n])
    floor = 0
    for (first, last), ceiling in zip(
        cores, [*(c[0] for c in cores[1:]), len(clause)], strict=False
    ):
        while first > floor and inside[clause[first - 1]] >= _REACH:
            first -= 1
        while last + 1 < ceiling and inside[clause[last + 1]] >= _REACH:
            last += 1
        floor = last + 1
        yield clause[first:floor]


def _whole_words(text: str, start: int, end: int) -> Span:
    if text[start].isascii() and (head := _WORD_START.search(text, max(0, start - 40), start)):
        start = head.start()
    if text[end - 1].isascii() and (tail := _WORD_END.match(text, end)):
        end = tail.end()
    return start, end + text.startswith("%", end)
