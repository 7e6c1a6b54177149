"""The edges of a node that has just been stated: those given, and those that its words imply."""

import re
from collections.abc import Iterator
from itertools import islice

from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.matching import closest, words_of
from langchain_taoctx.core.graph.nodes import GraphEdge, GraphNode, NodeType, Relation
from langchain_taoctx.core.graph.state import GraphState, Source

_WAITS_FOR = re.compile(
    r"(?i)\b(?:blocked (?:by|on)|wait(?:s|ing)? (?:for|on)|depends? on|needs?|requires?|once|after"
    r"|until)\b([^,.;]+)|(?:卡在|依赖|取决于|需要|等)([^，。；]+)"
)
_HOLDS_UP = re.compile(r"(?i)\b(?:block(?:s|ing)|hold(?:s|ing) up)\b([^,.;]+)|阻塞了?([^，。；]+)")
_WORK: tuple[NodeType, ...] = ("task", "decision", "error")
_ALL: tuple[NodeType, ...] = (*_WORK, "goal", "file", "dependency", "concept")
_MOST = 8


def link(state: GraphState, node: GraphNode, fact: Fact, source: Source) -> None:
    for relation, name in fact.links[: 4 * _MOST]:
        if other := state.get(name) or _find(state, name, _ALL, node):
            state.link(GraphEdge(node.id, relation, other.id), source)
    for start, relation, end in _implied(state, node, fact, source):
        state.link(GraphEdge(start.id, relation, end.id), source)


def stated_with(state: GraphState, type: NodeType, source: Source) -> Iterator[GraphNode]:
    """The latest nodes of a type that the same turn stated or updated."""
    for node in islice(state.recent(type, source.thread_id), _MOST):
        last = state.versions[node.id][-1][0]
        if (last.turn_id or last.entry) == (source.turn_id or source.entry):
            yield node


def _implied(
    state: GraphState, node: GraphNode, fact: Fact, source: Source
) -> Iterator[tuple[GraphNode, Relation, GraphNode]]:
    if node.type == "task":
        if decision := _find(state, node.label, ("decision",), node):
            yield node, "implements", decision
        for goal in islice(state.recent("goal", source.thread_id), 1):
            if goal.status == "active":
                yield node, "part_of", goal
        for words in _after(_WAITS_FOR, fact.evidence):
            if other := _find(state, words, ("error", "task", "dependency"), node):
                is_error = other.type == "error"
                yield (other, "blocks", node) if is_error else (node, "depends_on", other)
    if node.type in ("task", "error"):
        for words in _after(_HOLDS_UP, fact.evidence):
            if other := _find(state, words, ("task", "goal"), node):
                yield node, "blocks", other
    if node.type in ("file", "dependency", "concept"):
        for type in _WORK:
            for other in stated_with(state, type, source):
                if node.label in other.evidence or other.evidence == fact.evidence:
                    yield other, "related_to", node


def _after(cue: re.Pattern[str], text: str) -> list[str]:
    return [match[1] or match[2] for match in islice(cue.finditer(text), _MOST)]


def _find(
    state: GraphState, words: str, types: tuple[NodeType, ...], besides: GraphNode
) -> GraphNode | None:
    nodes = [
        node
        for type in types
        for node in state.sharing(type, words, _MOST)
        if node.id != besides.id and node.status not in ("invalidated", "rejected")
        if words_of(words) & words_of(node.label)
    ]
    return closest(words, nodes, 0.5)
