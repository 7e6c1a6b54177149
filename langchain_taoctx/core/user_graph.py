"""`Graph`: what one user decided, did and has left open, in one project."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, get_args

import numpy as np

from langchain_taoctx.core.arguments import check_count, check_text, wrong
from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.errors import UsageError
from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.nodes import (
    DecisionStep,
    GraphEdge,
    GraphNode,
    NodeType,
    Status,
    statuses_of,
)
from langchain_taoctx.core.graph.resume import write_resume
from langchain_taoctx.core.graph.snapshot import Snapshot
from langchain_taoctx.core.graph.wording import Domain
from langchain_taoctx.core.history.archive import Archive
from langchain_taoctx.core.history.graphs import PREFERENCES, facts_row
from langchain_taoctx.core.history.history import History
from langchain_taoctx.core.history.ledger import Turn
from langchain_taoctx.core.messages.content import Count
from langchain_taoctx.core.models.files import encodable
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.storage.turn_log import new_id
from langchain_taoctx.core.threads import async_twin

_MAX_CHARS = 500


class Graph:
    """What `Memory.graph` returns. It is a view: each call reads the graph as it stands.

    graph = memory.graph(user_id="ada")
    print(graph.resume())
    for step in graph.why("postgres"):
        print(step.old, "->", step.new, step.reason)
    """

    def __init__(
        self,
        archive: Archive,
        scope: Scope,
        as_of: datetime | None,
        domain: Domain,
        beaver: Beaver,
        count: Count,
    ) -> None:
        self._archive, self._scope, self._owner = archive, scope, scope.owner
        self._as_of, self._domain, self._beaver, self._count = as_of, domain, beaver, count

    def nodes(self, type: NodeType | None = None, status: Status | None = None) -> list[GraphNode]:
        """The nodes, oldest first. `None` means every type, and every status."""
        _check_choice("type", type, get_args(NodeType))
        _check_choice("status", status, statuses_of(type) if type else get_args(Status))
        found: list[GraphNode] = []
        for project in (self._scope.project_key, PREFERENCES):
            with self._snapshot(project) as graph:
                found += self._in_scope(graph)
        return [n for n in found if type in (None, n.type) and status in (None, n.status)]

    def edges(self) -> list[GraphEdge]:
        with self._snapshot() as graph:
            shown = {node.id for node in self._in_scope(graph)}
            return [edge for edge in graph.edges() if {edge.source, edge.target} <= shown]

    def decisions(self, status: Status | None = "active") -> list[GraphNode]:
        """The decisions that hold, or those of another status."""
        return self.nodes("decision", status)

    def errors(self, status: Status | None = "open") -> list[GraphNode]:
        """The errors that are open, or those of another status."""
        return self.nodes("error", status)

    def why(self, query: str) -> list[DecisionStep]:
        """How the decision that `query` names, by words or id, came about. Oldest step first."""
        with self._snapshot() as graph:
            return graph.why(check_text("query", query))

    def search(self, query: str, k: int = 5) -> list[GraphNode]:
        """The `k` nodes that bear most on `query`, best first."""
        query, k = check_text("query", query), check_count("k", k, 1)
        nodes = [node for node in self.nodes() if node.status != "invalidated"]
        texts = [
            f"{n.label} {n.subject or ''} {n.label} {n.reason or ''} {n.evidence}" for n in nodes
        ]
        order = np.argsort(-self._beaver.relevance(texts, query), kind="stable")
        return [nodes[n] for n in order[:k]] if query.strip() else []

    def resume(self, max_tokens: int = 400) -> str:
        """Where the work stands: the goal, progress, decisions, open errors and what is next."""
        budget = check_count("max_tokens", max_tokens)
        with self._snapshot() as graph:
            nodes = self._in_scope(graph)
            shown = {node.id for node in nodes}
            steps = [step for step in graph.steps if shown & {step.old_id, step.new_id}]
        return write_resume(nodes, steps, self._domain, budget, self._count)

    def record_decision(
        self,
        label: str,
        *,
        reason: str | None = None,
        subject: str | None = None,
        replaces: str | None = None,
    ) -> GraphNode:
        """State a decision exactly. `replaces` names the old one, by words or id."""
        return record_decision(self._archive, self._scope, label, reason, subject, replaces)

    def correct(
        self,
        node_id: str,
        *,
        label: str | None = None,
        status: Status | None = None,
        reason: str | None = None,
    ) -> GraphNode:
        """Change a node from now on, and return it. `as_of` still shows what it was."""
        with _locked(self._archive, self._owner) as history:
            for project in (self._scope.project_key, PREFERENCES):
                state = history.graphs.of(project).state
                if node := state.get(check_text("node_id", node_id)):
                    break
            else:
                raise UsageError(f"This graph has no node with the id {node_id[:40]!r}.")
            _check_choice("status", status, statuses_of(node.type))
            fact = Fact(
                type=node.type,
                node_id=node.id,
                label=_phrase("label", label) or "…",
                is_vague=label is None,
                status=status,
                reason=_phrase("reason", reason),
                evidence="",
            )
            # It hangs on the message that made the node, and is forgotten with it.
            origin = state.versions[node.id][0][0]
            turn = history.ledger.turns.get(origin.turn_id or "")
            if turn and origin.message_id:
                fact.message = turn.message_ids.index(origin.message_id)
            scope = Scope(self._scope.user_id, origin.thread_id, self._scope.project)
            return _store(history, scope, fact, turn, max(datetime.now(UTC), node.updated_at))

    def invalidate(self, node_id: str, *, reason: str | None = None) -> GraphNode:
        """Mark a node as false. It leaves the resume and the prompt, and stays on record."""
        return self.correct(node_id, status="invalidated", reason=reason)

    anodes = async_twin(nodes)
    aedges = async_twin(edges)
    adecisions = async_twin(decisions)
    aerrors = async_twin(errors)
    awhy = async_twin(why)
    asearch = async_twin(search)
    aresume = async_twin(resume)
    arecord_decision = async_twin(record_decision)
    acorrect = async_twin(correct)
    ainvalidate = async_twin(invalidate)

    @contextmanager
    def _snapshot(self, project: str | None = None) -> Iterator[Snapshot]:
        with _locked(self._archive, self._owner) as history:
            fold = history.graphs.of(self._scope.project_key if project is None else project)
            yield Snapshot(fold.state, lambda source: not self._as_of or source.at <= self._as_of)

    def _in_scope(self, graph: Snapshot) -> list[GraphNode]:
        """With a user, a thread narrows the graph to the nodes that it spoke of."""
        thread = self._scope.user_id and self._scope.thread_id
        return [
            node
            for node in graph.nodes()
            if not thread
            or any(source.thread_id == thread for source, _ in graph.versions(node.id))
        ]


def record_decision(
    archive: Archive,
    scope: Scope,
    label: str,
    reason: str | None,
    subject: str | None,
    replaces: str | None,
    *,
    in_turn: bool = False,
) -> GraphNode:
    """`in_turn` ties it to the thread's latest message, so that it is forgotten with that."""
    fact = Fact(
        type="decision",
        label=(text := _phrase("label", check_text("label", label)) or ""),
        evidence=text,
        is_exact=True,
        reason=_phrase("reason", reason),
        subject=_phrase("subject", subject),
        replaces=_phrase("replaces", replaces),
    )
    with _locked(archive, scope.owner) as history:
        turn = next(
            (t for t in history.ledger.thread(scope)[-1:] if in_turn and t.message_ids), None
        )
        fact.message = len(turn.message_ids) - 1 if turn else 0
        at = max(datetime.now(UTC), history.graphs.of(scope.project_key).latest)
        return _store(history, scope, fact, turn, at)


def _store(
    history: History, scope: Scope, fact: Fact, turn: Turn | None, at: datetime
) -> GraphNode:
    key, is_preference = new_id(), fact.type == "preference"
    heading = {
        "id": key,
        "project": scope.project_key,
        "thread": scope.thread_key,
        "at": at.isoformat(),
        "turn": turn.id if turn else None,
        "read": [0, 0],
        "uses": {turn.id: fact.message + 1} if turn else {},
        "has_preference": is_preference,
    }
    role = "assistant" if turn and not fact.node_id else "user"
    history.add_facts([(heading, facts_row(scope.thread_id, [(key[:12], role, fact)]))])
    node = history.graphs.of(PREFERENCES if is_preference else scope.project_key).state.get(
        key[:12]
    )
    if node is None:
        raise UsageError("Nothing was changed: its turn has just been forgotten.")
    return node


@contextmanager
def _locked(archive: Archive, owner: str) -> Iterator[History]:
    with archive.history(owner) as history, history.lock:
        history.catch_up()
        yield history


def _phrase(argument: str, value: str | None) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str) or not 0 < len(value.strip()) <= _MAX_CHARS:
        raise wrong(argument, f"a text of 1 to {_MAX_CHARS} characters", value)
    return encodable(value.strip())


def _check_choice(argument: str, value: object, choices: tuple[Any, ...]) -> None:
    if value is not None and value not in choices:
        raise wrong(argument, f"one of {', '.join(choices)}", value)
