"""What a memory holds, as plain data that is ready for JSON. Times are in ISO 8601."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from typing import Any

from langchain_taoctx import DecisionStep, Graph, GraphEdge, GraphNode, Hit, Memory


def stats(memory: Memory, user_id: str, project: str | None = None) -> dict[str, Any]:
    """The count of turns, the threads (latest first), and nodes counted by type and status."""
    times: dict[str, list[datetime]] = defaultdict(list)
    for turn in memory.turns(user_id=user_id, project=project):
        times[turn.thread_id].append(turn.at)
    nodes: dict[str, Counter[str]] = defaultdict(Counter)
    for node in memory.graph(user_id=user_id, project=project).nodes():
        nodes[node.type][node.status] += 1
    return {
        "user_id": user_id,
        "project": project,
        "turns": sum(map(len, times.values())),
        "threads": [
            {
                "thread_id": thread_id,
                "turns": len(at),
                "first_at": min(at).isoformat(),
                "last_at": max(at).isoformat(),
            }
            for thread_id, at in sorted(times.items(), key=lambda t: max(t[1]), reverse=True)
        ],
        "nodes": {type: dict(statuses) for type, statuses in nodes.items()},
    }


def graph_json(graph: Graph) -> dict[str, Any]:
    return {
        "nodes": [_fields(node) for node in graph.nodes()],
        "edges": [_fields(edge) for edge in graph.edges()],
    }


def steps_json(steps: Iterable[DecisionStep]) -> list[dict[str, Any]]:
    return [_fields(step) for step in steps]


def hits_json(hits: Iterable[Hit]) -> list[dict[str, Any]]:
    return [
        {
            "turn_id": hit.turn.id,
            "thread_id": hit.turn.thread_id,
            "at": hit.turn.at.isoformat(),
            "score": round(hit.score, 3),
            "text": hit.turn.text,
        }
        for hit in hits
    ]


def _fields(record: GraphNode | GraphEdge | DecisionStep) -> dict[str, Any]:
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in asdict(record).items()
    }
