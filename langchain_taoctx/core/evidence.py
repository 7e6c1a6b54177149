"""What the stages hand to one another: ids, scores and spans, small enough for graph state."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from pydantic import BaseModel

from langchain_taoctx.core.text.periods import Period, find_period
from langchain_taoctx.core.text.spans import Span
from langchain_taoctx.core.text.terms import search_terms


@dataclass(frozen=True)
class Query:
    text: str
    now: datetime
    present: frozenset[str] = field(default_factory=frozenset)  # texts that the prompt already has

    @cached_property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(search_terms(self.text)))

    @cached_property
    def period(self) -> Period | None:
        return find_period(self.text, self.now.date())


class Piece(NamedTuple):
    """A span of a stored message, and how much it is wanted."""

    message_id: str
    start: int
    end: int
    score: float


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
