"""The parts of a graph, as callers see them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

NodeType = Literal[
    "goal", "task", "decision", "error", "file", "dependency", "concept", "preference"
]
Status = Literal[
    "pending",
    "in_progress",
    "completed",
    "active",
    "superseded",
    "rejected",
    "invalidated",
    "open",
    "resolved",
]
Relation = Literal[
    "supersedes", "fixes", "blocks", "depends_on", "implements", "part_of", "related_to"
]

_STATUSES: dict[NodeType, tuple[Status, ...]] = {
    "task": ("pending", "in_progress", "completed", "invalidated"),
    "decision": ("active", "superseded", "rejected", "invalidated"),
    "error": ("open", "resolved", "invalidated"),
}


def statuses_of(type: NodeType) -> tuple[Status, ...]:
    """Those that a node of this type can have. It starts with the first."""
    return _STATUSES.get(type, ("active", "superseded", "invalidated"))


@dataclass(frozen=True, slots=True)
class GraphNode:
    id: str
    type: NodeType
    label: str
    status: Status
    importance: float  # in 0..1, like `confidence`
    confidence: float
    created_at: datetime
    updated_at: datetime
    turn_id: str | None  # where it was first stated; `None` if it was given directly
    thread_id: str | None
    evidence: str  # the words that stated it
    subject: str | None = None
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class GraphEdge:
    """Read it as a sentence of node ids: `source` supersedes `target`."""

    source: str
    relation: Relation
    target: str


@dataclass(frozen=True, slots=True)
class DecisionStep:
    """One decision taking the place of another. `old` is empty for one that replaced none."""

    old: str
    new: str
    reason: str  # empty if none was given
    evidence: str
    trigger: str  # what set it off: an error's label, or who spoke
    at: datetime
    old_id: str | None
    new_id: str | None  # `None` where a choice was dropped and nothing took its place
    turn_id: str | None
