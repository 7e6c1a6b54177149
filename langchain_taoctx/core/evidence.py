"""What the stages hand to one another: ids, scores and spans, small enough for graph state."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from pydantic import BaseModel

from langchain_taoctx.core.text.spans import Span
from langchain_taoctx.core.text.terms import search_terms

# What makes stored text worth quoting. Each signal lies in about 0..1, and their weighted sum is a
# sentence's rank. docs/benchmarks.md says what each buys.
WEIGHTS = {
    "meaning": 2.1,  # of its passage, by the embedder
    "words around": 2.5,  # how many of the question's words its passage or the neighbours have
    "thread's best match": 2.5,
    "named days": 2.3,
    "other speaker": -2.4,  # than the one whom the question names
    "long reply": -1.8,  # or a tool's output, beside the user's own statement
    "early in thread": 1.0,  # people begin with their news
    "sentence's words": 0.9,
    "sentence's meaning": 1.9,  # by BEAVER
    "answer": 2.0,  # to a question like this one, in the message before
    "rare words": 1.3,
    "specifics": 0.7,  # a number or a name
    "statement": 0.4,  # and not a question
    "own news": 0.5,  # it says "I", and not "you"
    "says when": 1.4,  # if the question asks that
}
BEST_RANK = 8.0  # about that of a convincing passage, whose score is 1


@dataclass(frozen=True)
class Query:
    text: str
    now: datetime
    present: frozenset[str] = field(default_factory=frozenset)  # texts that the prompt already has

    @cached_property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(search_terms(self.text)))

    def without(self, names: Iterable[str]) -> "Query":
        """A speaker's name stands mostly in what others say to them, so it is no word to match."""
        text = self.text
        for name in names:
            text = re.sub(rf"(?i)(?<![a-z]){re.escape(name)}(?:['’]s)?(?![a-z])", " ", text)
        return replace(self, text=text) if search_terms(text) else self


class Piece(NamedTuple):
    """A span of a stored message, and how much it is wanted."""

    message_id: str
    start: int
    end: int
    score: float


class Match(NamedTuple):
    """A passage that was retrieved: a `Piece`, and how close it is by meaning alone."""

    message_id: str
    start: int
    end: int
    score: float
    meaning: float


class Candidate(BaseModel):
    turn_id: str
    score: float
    keep_ratio: float
    tokens: int
    passages: list[Piece]  # where its evidence lies


Excerpt = list[Piece]  # kept or dropped together


@dataclass(frozen=True)
class Briefing:
    """The graph's part of a block. It is text, so it is worked out anew and never kept in state."""

    text: str = ""
    marks: dict[str, list[tuple[Span, str]]] = field(default_factory=dict)  # by message id
