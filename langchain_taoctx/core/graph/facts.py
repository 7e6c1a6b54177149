"""What an extractor is given and what it returns. Facts are stored; the graph is derived."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, Field

from langchain_taoctx.core.graph.nodes import GraphNode, NodeType, Relation, Status


class Fact(BaseModel):
    """One thing that a message states. It makes a new node, or updates the one that it is about."""

    type: NodeType
    label: str = Field(min_length=1, max_length=500)
    evidence: str = Field(max_length=2_000)  # the words that say so, exactly
    message: int = 0  # which of the reading's messages holds them
    status: Status | None = None  # by default the type's first: pending, active or open
    confidence: float = Field(default=1.0, ge=0, le=1)
    subject: str | None = None  # what a decision is about, or the command that an error came from
    reason: str | None = None
    replaces: str | None = None  # the old choice in words or by id; "" if it goes unnamed
    node_id: str | None = None  # the node to update, where the extractor knows it
    links: list[tuple[Relation, str]] = []  # to other nodes, each by its label or id
    points_back: bool = False  # whether it took words from the reading's `before`
    is_exact: bool = False  # given word for word, so only the same words restate it
    is_vague: bool = False  # as in "it works now": news of a node, too thin to make one


@dataclass(frozen=True)
class Reading:
    """The messages of one turn that have not been read yet."""

    messages: Sequence[BaseMessage]
    before: Sequence[BaseMessage] = ()  # the thread's latest, and the ends of its last turns
    domain: str = "coding"
    related: Callable[[], Sequence[GraphNode]] = tuple  # the nodes that they may be about


@runtime_checkable
class Extractor(Protocol):
    def extract(self, reading: Reading) -> Sequence[Fact]: ...
