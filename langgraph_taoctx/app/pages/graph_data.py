"""What the graph page is told: nodes, edges, communities and chains of replacements."""

from collections.abc import Iterator
from typing import Any

import networkx as nx

from langchain_taoctx import DecisionStep, Graph, GraphEdge, GraphNode


def graph_data(graph: Graph) -> dict[str, Any]:
    """Plain data, in which a node is named by its place in `nodes`, oldest first."""
    nodes = sorted(graph.nodes(), key=lambda node: node.created_at)
    place = {node.id: n for n, node in enumerate(nodes)}
    # A writer may have added to the graph since its nodes were read.
    edges = [edge for edge in graph.edges() if edge.source in place and edge.target in place]
    return {
        "nodes": [_node(node) for node in nodes],
        "edges": [(place[edge.source], edge.relation, place[edge.target]) for edge in edges],
        "communities": _communities(place, edges),
        "chains": [[_step(step, place) for step in chain] for chain in _chains(graph, nodes)],
    }


def _node(node: GraphNode) -> dict[str, Any]:
    names = ("id", "type", "label", "status", "subject", "reason", "evidence", "importance")
    return {name: getattr(node, name) for name in names} | {
        "thread": node.thread_id,
        "turn": node.turn_id,
        "created": node.created_at.isoformat(),
        "updated": node.updated_at.isoformat(),
    }


def _step(step: DecisionStep, place: dict[str, int]) -> dict[str, Any]:
    return {
        "old": step.old,
        "new": step.new,
        "from": place.get(step.old_id or ""),
        "to": place.get(step.new_id or ""),
        "reason": step.reason,
        "at": step.at.isoformat(),
    }


def _communities(place: dict[str, int], edges: list[GraphEdge]) -> list[list[int]]:
    """Groups of closely linked nodes, largest first. An unconnected node is in none."""
    linked = nx.Graph((place[edge.source], place[edge.target]) for edge in edges)
    groups = nx.community.louvain_communities(linked, seed=0)
    return sorted(map(sorted, groups), key=lambda group: (-len(group), group))


def _chains(graph: Graph, nodes: list[GraphNode]) -> Iterator[list[DecisionStep]]:
    """The history of each replaced decision, once for all the decisions that share it."""
    seen: set[str | None] = set()
    for node in nodes:
        if node.type == "decision" and node.status == "superseded" and node.id not in seen:
            chain = graph.why(node.id)
            seen.update(key for step in chain for key in (step.old_id, step.new_id))
            yield chain
