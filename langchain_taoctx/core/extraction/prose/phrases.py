"""The kinds of phrase that the tagger marks, and turning its scores for tokens into phrases."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langchain_taoctx.core.text.bm25 import Floats
from langchain_taoctx.core.text.segments import split_units
from langchain_taoctx.core.text.spans import Span

# A phrase is of one kind in its family. tests/training/data/README.md says what each marks.
FAMILIES = {
    "choice": ("use", "idea", "not", "old"),
    "work": ("done", "doing", "todo", "ask"),
    "fault": ("bug", "cause", "fixed"),
    **{kind: (kind,) for kind in ("why", "for", "goal", "dep", "fact", "wish")},
}
KINDS = tuple(kind for kinds in FAMILIES.values() for kind in kinds)
TAGS = (*KINDS, "ref", "swap")  # its words only point; it takes another choice's place
VIEWS = 4

_FAINTEST = 0.07  # the linker has the last word, so a faint phrase is still put to it
_EDGE = 0.3  # a phrase reaches as far as its tokens score this share of its best
_MEMBERS = np.array([[tag in kinds for kinds in FAMILIES.values()] for tag in TAGS], np.float32)
_WORD_START = re.compile(r"[A-Za-z0-9_./'’-]*\Z")
# One character before a phrase, at the start of a clause, is most often half of its first word.
_HALF_WORD = re.compile(r"(?<!\w)(?![就我先那还再也把用要是已都走选])[\u4e00-\u9fff]{2}")
_WORD_END = re.compile(r"(?:[A-Za-z0-9_]|[./'’-](?=[A-Za-z0-9])|,(?=\d{3}\b))*")


@dataclass(frozen=True, eq=False)
class Phrase:
    family: str
    start: int
    end: int
    scores: Floats  # [TAGS]
    views: NDArray[np.float16]  # [VIEWS, width]: its words alone, in place, its sentence, passage


def phrases_of(text: str, tokens: Sequence[Span], scores: Floats, states: Floats) -> list[Phrase]:
    """`scores` is [tokens, TAGS], and `states` what the tagger saw. Families may overlap."""
    phrases, (alone, placed) = [], np.split(states, 2, axis=1)
    (starts, ends), passage = np.array(tokens).T, placed.mean(axis=0)
    for first, last in split_units(text):
        own = np.flatnonzero((starts < last) & (ends > first) & (starts < ends))
        for family, inside in zip(FAMILIES, (scores[own] @ _MEMBERS).T, strict=True):
            for run in (own[stretch] for stretch in _stretches(inside)):
                start, end = _whole_words(text, max(starts[run[0]], first), ends[run[-1]])
                views = [alone[run].mean(0), placed[run].mean(0), placed[own].mean(0), passage]
                tags = scores[run].mean(axis=0)
                phrases.append(Phrase(family, start, min(end, last), tags, np.array(views, "f2")))
    return sorted(phrases, key=lambda phrase: phrase.start)


def _stretches(inside: Floats) -> Iterator[slice]:
    """The runs around each peak, highest first. What only trails off a run is none itself."""
    left = inside.copy()
    while len(left) and (peak := left.max()) >= _FAINTEST:
        first = last = int(left.argmax())
        while first and left[first - 1] >= _EDGE * peak:
            first -= 1
        while last + 1 < len(left) and left[last + 1] >= _EDGE * peak:
            last += 1
        left[first : last + 1] = 0
        if inside[max(first - 1, 0) : last + 2].max() <= peak:
            yield slice(first, last + 1)


def _whole_words(text: str, start: int, end: int) -> Span:
    start, end = int(start), int(end)
    if text[start].isascii() and (head := _WORD_START.search(text, max(0, start - 40), start)):
        start = head.start() if text[start].isalnum() else start
    start -= bool(start and _HALF_WORD.match(text, start - 1))
    if text[end - 1].isascii() and text[end - 1].isalnum() and (tail := _WORD_END.match(text, end)):
        end = tail.end()
    return start, end + text.startswith("%", end)
