"""One project's graph in RAM. It only grows: a change to a node adds a version of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from langchain_taoctx.core.graph.nodes import DecisionStep, GraphEdge, GraphNode, NodeType
from langchain_taoctx.core.text.terms import search_terms

_PER_TERM = 64  # only a term's latest nodes are looked at, so a lookup's cost is bounded


@dataclass(frozen=True, slots=True)
class Source:
    """Where and when a fact was stated."""

    id: str  # of the fact, and of the node if it makes one
    at: datetime
    entry: int  # in the owner's log
    turn_id: str | None
    thread_id: str | None
    message_id: str | None
    role: str  # user, assistant or tool


class GraphState:
    """Facts arrive in time order, so the graph as of any moment is a prefix of each list."""

    def __init__(self) -> None:
        self.versions: dict[str, list[tuple[Source, GraphNode]]] = {}
        self.edges: dict[GraphEdge, Source] = {}
        self.steps: list[tuple[Source, DecisionStep]] = []
        self.steps_of: dict[str, list[tuple[Source, DecisionStep]]] = {}  # by either decision
        self.aliases: dict[str, str] = {}  # each fact's id -> the node that it made or updated
        self.successors: dict[str, str] = {}  # a superseded node -> the one that took its place
        self.postings: defaultdict[tuple[NodeType, str], dict[str, None]] = defaultdict(dict)
        self._recent: defaultdict[tuple[NodeType, str | None], dict[str, None]] = defaultdict(dict)

    def get(self, key: str) -> GraphNode | None:
        """A node's latest version, by its id or by that of a fact about it."""
        versions = self.versions.get(self.aliases.get(key, key))
        return versions[-1][1] if versions else None

    def put(self, node: GraphNode, source: Source) -> GraphNode:
        """Add a node, or a new version of one."""
        self.versions.setdefault(node.id, []).append((source, node))
        self.aliases.setdefault(source.id, node.id)
        places = [self.postings[node.type, term] for term in terms_of(node)]
        for ids in (*places, self._recent[node.type, source.thread_id]):
            ids.pop(node.id, None)
            ids[node.id] = None
        return node

    def add_step(self, step: DecisionStep, source: Source) -> None:
        self.steps.append((source, step))
        for key in filter(None, (step.old_id, step.new_id)):
            self.steps_of.setdefault(key, []).append((source, step))

    def link(self, edge: GraphEdge, source: Source) -> None:
        if edge.source != edge.target:
            self.edges.setdefault(edge, source)

    def sharing(self, type: NodeType, text: str, limit: int = 16) -> list[GraphNode]:
        """The nodes that share most terms with `text`. Of equals, the later comes first."""
        shared: Counter[str] = Counter()
        for term in dict.fromkeys(search_terms(text)):
            shared.update(islice(reversed(self.postings.get((type, term), {})), _PER_TERM))
        return [self.versions[key][-1][1] for key, _ in shared.most_common(limit)]

    def recent(self, type: NodeType, thread_id: str | None) -> Iterator[GraphNode]:
        """The nodes that a thread stated or updated, latest first."""
        ids = self._recent.get((type, thread_id), {})
        return (self.versions[key][-1][1] for key in islice(reversed(ids), _PER_TERM))


def terms_of(node: GraphNode) -> set[str]:
    return set(search_terms(f"{node.label} {node.subject or ''}"))
