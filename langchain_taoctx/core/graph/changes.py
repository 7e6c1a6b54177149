"""The two ways in which a fact changes a graph: it makes a node, or a new version of one."""

from dataclasses import replace

from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.matching import words_of
from langchain_taoctx.core.graph.nodes import GraphEdge, GraphNode, NodeType, Status, statuses_of
from langchain_taoctx.core.graph.state import GraphState, Source

_IMPORTANCE: dict[NodeType, float] = {
    "goal": 0.9,
    "decision": 0.8,
    "preference": 0.8,
    "error": 0.7,
    "task": 0.6,
    "concept": 0.5,
    "dependency": 0.4,
    "file": 0.4,
}
_RESTATED = 0.2  # of the way to 1


def status_of(fact: Fact) -> Status:
    statuses = statuses_of(fact.type)
    return fact.status if fact.status and fact.status in statuses else statuses[0]


def create(state: GraphState, fact: Fact, source: Source, node_id: str | None = None) -> GraphNode:
    node = GraphNode(
        id=node_id or source.id,
        type=fact.type,
        label=fact.label,
        status=status_of(fact),
        importance=_IMPORTANCE[fact.type],
        confidence=fact.confidence,
        created_at=source.at,
        updated_at=source.at,
        turn_id=source.turn_id,
        thread_id=source.thread_id,
        evidence=fact.evidence,
        subject=fact.subject,
        reason=fact.reason,
    )
    return state.put(node, source)


def restate(
    state: GraphState, node: GraphNode, fact: Fact, source: Source, status: Status | None = None
) -> GraphNode:
    """Merge `fact` into `node`. A label gives way only to a fuller one that is as sure."""
    is_fuller = words_of(node.label) < words_of(fact.label) and node.confidence < 1
    merged = replace(
        node,
        label=fact.label if is_fuller and not fact.is_vague else node.label,
        status=status or status_of(fact),
        importance=node.importance + _RESTATED * (1 - node.importance),
        confidence=max(fact.confidence, node.confidence + _RESTATED * (1 - node.confidence)),
        updated_at=source.at,
        subject=node.subject or fact.subject,
        reason=node.reason or fact.reason,
    )
    return state.put(merged, source)


def mark(state: GraphState, node: GraphNode, status: Status, source: Source) -> GraphNode:
    return state.put(replace(node, status=status, updated_at=source.at), source)


def supersede(state: GraphState, old: GraphNode, new: GraphNode, source: Source) -> None:
    mark(state, old, "superseded", source)
    state.successors[old.id] = new.id
    state.link(GraphEdge(new.id, "supersedes", old.id), source)
