"""Working a fact into the graph: a new node, or news of one that is there.

Only words are compared, and only a bounded number of nodes is looked at, so the same facts
always give the same graph and each costs the same however large the graph is.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, islice

from langchain_taoctx.core.graph import choices
from langchain_taoctx.core.graph.changes import create, mark, restate, status_of, supersede
from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.links import link, stated_with
from langchain_taoctx.core.graph.matching import (
    are_siblings,
    closest,
    contradicts,
    is_in_thread,
    is_negative,
    same_subject,
    words_of,
)
from langchain_taoctx.core.graph.nodes import GraphEdge, GraphNode, NodeType, statuses_of
from langchain_taoctx.core.graph.state import GraphState, Source

_SAME = 0.8
_CLOSES = 0.6  # the news of an ending seldom repeats every word of the beginning
_MENDS = re.compile(r"(?i)\b(?:fix|resolv|repair|patch|mitigat|solv)|修复|修好|修掉|解决")


def apply(state: GraphState, fact: Fact, source: Source) -> None:
    if fact.node_id is not None:
        node = _correct(state, fact, source)
    else:
        node = _RESOLVERS.get(fact.type, _merge)(state, fact, source)
    if node is not None:
        link(state, node, fact, source)


def _correct(state: GraphState, fact: Fact, source: Source) -> GraphNode | None:
    old = state.get(fact.node_id or "")
    if old is None:
        return None
    status = fact.status if fact.status and fact.status in statuses_of(old.type) else old.status
    node = replace(
        old,
        label=old.label if fact.is_vague else fact.label,
        status=status,
        confidence=max(old.confidence, fact.confidence),
        updated_at=source.at,
        subject=fact.subject or old.subject,
        reason=old.reason if fact.reason is None else fact.reason,
    )
    state.put(node, source)
    if node.type == "decision" and (old.status, status) == ("active", "superseded"):
        choices.record_step(state, node, None, fact, source)
    elif (old.status, status) == ("active", "invalidated"):  # then it never replaced anything
        for key in [key for key, successor in state.successors.items() if successor == node.id]:
            if (before := state.get(key)) and before.status == "superseded":
                mark(state, before, "active", source)
    elif status == "active" and (replaced := choices.find_replaced(state, fact, old)):
        choices.replace_decision(state, replaced, node, fact, source)
    return node


def _merge(state: GraphState, fact: Fact, source: Source) -> GraphNode:
    node = closest(fact.label, _known(state, fact, source), _SAME)
    return restate(state, node, fact, source) if node else create(state, fact, source)


def _file(state: GraphState, fact: Fact, source: Source) -> GraphNode | None:
    """A path is the same file as its ending, unless that could be several files."""
    path = _path(fact.label)
    known = state.sharing("file", fact.label, 64)
    found = [node for node in known if _path(node.label) == path] or [
        node for node in known if path.endswith(n := _path(node.label)) or n.endswith(path)
    ]
    if len(found) != 1:
        return None if fact.status == "invalidated" else create(state, fact, source)
    label = max(found[0].label, fact.label, key=lambda label: len(_path(label)))
    return restate(state, replace(found[0], label=label), fact, source)


def _task(state: GraphState, fact: Fact, source: Source) -> GraphNode | None:
    status, known = status_of(fact), _known(state, fact, source)
    node = closest(fact.label, known, _SAME)
    if status != "pending" and (node is None or node.status == "completed"):
        unfinished = [n for n in known if n.status != "completed"]
        unfinished = [n for n in unfinished if not are_siblings(n.label, fact.label)]
        node = closest(fact.label, unfinished, _CLOSES) or node
    if node is None and fact.is_vague:
        latest = islice(state.recent("task", source.thread_id), 1)
        node = next((n for n in latest if n.status in ("pending", "in_progress")), None)
        return node and restate(state, node, fact, source)
    if node and status == "pending" and node.status != "pending":
        # More to do on a finished thing is a new task, and a mention does not stop one under way.
        if node.status == "in_progress":
            status = node.status
        elif words_of(fact.label) != words_of(node.label):
            node = None
    node = restate(state, node, fact, source, status) if node else create(state, fact, source)
    if status == "completed" and _MENDS.search(f"{node.label} {fact.label}"):
        errors = [n for n in state.sharing("error", node.label) if n.status == "open"]
        if error := closest(node.label, errors, _CLOSES):
            mark(state, error, "resolved", source)
            state.link(GraphEdge(node.id, "fixes", error.id), source)
    return node


def _error(state: GraphState, fact: Fact, source: Source) -> GraphNode | None:
    known = _known(state, fact, source)
    if status_of(fact) != "resolved":
        known = [n for n in known if not (n.subject and fact.subject) or n.subject == fact.subject]
        node = closest(fact.label, known, _SAME)
        return restate(state, node, fact, source) if node else create(state, fact, source)
    ended = _ended(state, fact, known, source)
    if not ended and (fact.subject or fact.is_vague):
        return None
    # What closes an error is seldom a better name for it.
    news = fact.model_copy(update={"is_vague": True})
    nodes = [restate(state, node, news, source) for node in ended] or [create(state, fact, source)]
    work = chain(stated_with(state, "task", source), stated_with(state, "decision", source))
    fix = next((node for node in work if node.status in ("completed", "active")), None)
    if fix := fix or next(stated_with(state, "file", source), None):
        for node in nodes:
            state.link(GraphEdge(fix.id, "fixes", node.id), source)
    return nodes[0]


def _ended(
    state: GraphState, fact: Fact, known: list[GraphNode], source: Source
) -> list[GraphNode]:
    """The errors that a resolved one stands for."""
    recent = [node for node in state.recent("error", source.thread_id) if node.status == "open"]
    if fact.subject:
        nodes = dict.fromkeys([*recent, *state.sharing("error", fact.subject, 64)])
        return [node for node in nodes if node.status == "open" and node.subject == fact.subject]
    node = closest(fact.label, known, _CLOSES) or closest(fact.label, recent, 0.5)
    if node is None and fact.is_vague:
        return [closest(fact.label, recent, 0.1) or recent[0]] if recent else []
    return [node] if node else []


def _goal(state: GraphState, fact: Fact, source: Source) -> GraphNode:
    """A thread has one goal at a time. Other threads keep theirs."""
    previous = [node for node in state.recent("goal", source.thread_id) if node.status == "active"]
    node = _merge(state, fact, source)
    for old in previous:
        if old.id != node.id and node.status == "active":
            supersede(state, old, node, source)
    return node


def _preference(state: GraphState, fact: Fact, source: Source) -> GraphNode:
    known = state.sharing("preference", f"{fact.label} {fact.subject or ''}")
    known = [node for node in known if node.status == "active"]
    alike = [n for n in known if is_negative(n.label) == is_negative(fact.label)]
    same = closest(fact.label, alike, 1.0)
    node = restate(state, same, fact, source) if same else create(state, fact, source)
    for old in known:
        if old.id != node.id and (
            same_subject(old.subject, fact.subject) or contradicts(old.label, fact.label)
        ):
            supersede(state, old, node, source)
    return node


def _known(state: GraphState, fact: Fact, source: Source) -> list[GraphNode]:
    """The nodes that `fact` may be about. One shared word says enough only within a thread."""
    words = words_of(fact.label)
    return [
        node
        for node in state.sharing(fact.type, fact.label)
        if node.status != "invalidated"
        if len(words & words_of(node.label)) > 1
        or words == words_of(node.label)
        or is_in_thread(state, node, source.thread_id)
    ]


def _path(label: str) -> str:
    return "/" + label.replace("\\", "/").removeprefix("./").lstrip("/")


_RESOLVERS: dict[NodeType, Callable[[GraphState, Fact, Source], GraphNode | None]] = {
    "decision": choices.decide,
    "task": _task,
    "error": _error,
    "file": _file,
    "goal": _goal,
    "preference": _preference,
}
