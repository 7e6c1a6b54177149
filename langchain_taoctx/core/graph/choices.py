"""Resolving decisions: which one a fact restates, and which it takes the place of."""

import re
from itertools import islice

from langchain_taoctx.core.graph.changes import create, mark, restate, status_of, supersede
from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.matching import (
    closest,
    contradicts,
    is_blamed,
    is_negative,
    likeness,
    overlap,
    same_subject,
    words_of,
)
from langchain_taoctx.core.graph.nodes import DecisionStep, GraphNode
from langchain_taoctx.core.graph.state import GraphState, Source

_SAME = 0.8
_NAMED = 0.6
_LONGEST_CHAIN = 32
_PREFERS = re.compile(r"(?i)\b(?:instead of|rather than)\b")


def decide(state: GraphState, fact: Fact, source: Source) -> GraphNode | None:
    about = f"{fact.label} {fact.subject or ''}"
    known = [n for n in state.sharing("decision", about) if n.status != "invalidated"]
    if status_of(fact) != "active":
        return _drop(state, fact, known, source)
    if fact.is_vague:
        return None
    old = _named(state, fact)
    same = _restated(fact, [node for node in known if node != old])
    is_news = same is None or same.status != "active"
    replaced = [old] if old else _rivals(state, fact, same, known, source) if is_news else []
    node = restate(state, same, fact, source) if same else create(state, fact, source)
    if fact.replaces and not replaced and is_news:
        # The graph never saw the old choice, and the step still has to name it.
        past = Fact(type="decision", label=fact.replaces[:500], evidence=fact.evidence)
        past.confidence = fact.confidence
        if _PREFERS.search(fact.evidence):  # it was turned down, and may never have been in use
            past.status = "rejected"
            record_step(state, create(state, past, source, f"{source.id}-old"), node, fact, source)
            return node
        replaced = [create(state, past, source, f"{source.id}-old")]
    for previous in replaced:
        if previous.status == "active" or is_news:
            replace_decision(state, previous, node, fact, source)
    if is_news and not replaced:
        record_step(state, None, node, fact, source)
    return node


def replace_decision(
    state: GraphState, old: GraphNode, new: GraphNode, fact: Fact, source: Source
) -> None:
    supersede(state, old, new, source)
    record_step(state, old, new, fact, source)


def record_step(
    state: GraphState, old: GraphNode | None, new: GraphNode | None, fact: Fact, source: Source
) -> None:
    error = _trigger(state, fact, source) if old else None
    step = DecisionStep(
        old=old.label if old else "",
        new=new.label if new else "",
        reason=fact.reason or (error.label if error else ""),
        evidence=fact.evidence,
        trigger=error.label if error else source.role,
        at=source.at,
        old_id=old.id if old else None,
        new_id=new.id if new else None,
        turn_id=source.turn_id,
    )
    state.add_step(step, source)


def find_replaced(state: GraphState, fact: Fact, node: GraphNode) -> GraphNode | None:
    """The active decision that gives way to `node`: the one named, or else its successor."""
    old = _named(state, fact) or (_current(state, node) if node.status == "superseded" else None)
    return old if old and old.id != node.id and old.status == "active" else None


def _drop(
    state: GraphState, fact: Fact, known: list[GraphNode], source: Source
) -> GraphNode | None:
    """Turning down what was in use ends it. Anything else is an option that was not taken."""
    words = words_of(fact.label)
    # "Not Redis for sessions" says nothing of "Redis for the cache", nor of "no Redis".
    named = [
        node
        for node in known
        if len(words & words_of(node.label)) >= _NAMED * len(words) or words_of(node.label) <= words
        if is_negative(node.label) == is_negative(fact.label)
    ]
    node = closest(fact.label, sorted(named, key=lambda n: n.status != "active"), _NAMED)
    if node is None:
        return None if fact.is_vague else create(state, fact, source)
    if node.status != "active":
        return restate(state, node, fact, source, node.status)
    record_step(state, node, None, fact, source)
    return mark(state, node, "superseded", source)


def _restated(fact: Fact, known: list[GraphNode]) -> GraphNode | None:
    if fact.is_exact:
        return next(
            (n for n in known if _is_called(n, fact.label) and not _are_apart(fact, n)), None
        )
    alike = [
        node
        for node in known
        if not contradicts(fact.label, node.label)
        and is_negative(fact.label) == is_negative(node.label)
        and not _are_apart(fact, node)
        and not _is_only_subject(node.label, fact.subject)
        and not _shares_only_subject(node.label, fact)
    ]
    return closest(fact.label, alike, _SAME)


def _is_called(node: GraphNode, label: str) -> bool:
    return node.label.casefold() == label.casefold()


def _shares_only_subject(label: str, fact: Fact) -> bool:
    chosen = words_of(fact.label) - words_of(fact.subject or "")
    return bool(chosen) and not chosen & words_of(label)


def _is_only_subject(label: str, subject: str | None) -> bool:
    """A choice for the cache does not restate the decision to have one."""
    return bool(subject and words_of(label) <= words_of(subject))


def _named(state: GraphState, fact: Fact) -> GraphNode | None:
    """The decision that `replaces` names, by its id or in words."""
    if not fact.replaces:
        return None
    if node := state.get(fact.replaces):
        return node if node.type == "decision" else None
    if fact.is_exact:
        alike = state.sharing("decision", fact.replaces)
        named = [n for n in alike if _is_called(n, fact.replaces) and not _are_apart(fact, n)]
        if named := [node for node in named if node.status != "invalidated"]:
            return min(named, key=lambda node: node.status != "active")
    plurals = " ".join(f"{word}s" for word in fact.replaces.split() if word.isupper())
    others = [
        node
        for node in state.sharing("decision", f"{fact.replaces} {plurals}")
        if node.status != "invalidated"
        and likeness(node.label, fact.replaces) >= _NAMED
        and (words_of(node.label) != words_of(fact.label) or contradicts(node.label, fact.label))
    ]
    # One choice may serve several subjects, and only this subject's is replaced.
    others.sort(key=lambda n: (n.status != "active", not same_subject(n.subject, fact.subject)))
    return others[0] if others else None


def _rivals(
    state: GraphState, fact: Fact, same: GraphNode | None, known: list[GraphNode], source: Source
) -> list[GraphNode]:
    """The decisions that cannot stand beside this one, though it names none."""
    recent = [
        node
        for node in state.recent("decision", source.thread_id)
        if node.status == "active"
        or (node.status == "superseded" and node.id not in state.successors)
        if node != same and not _is_beside(state.versions[node.id][0][0], source)
    ]
    rivals = [
        node
        for node in known
        if node.status == "active"
        and (same_subject(fact.subject, node.subject) or contradicts(fact.label, node.label))
        and not _are_apart(fact, node)
    ]
    if same and (successor := _current(state, same)):
        rivals.append(successor)
    # A choice that was dropped a moment ago has left its place to this one.
    for said, step in state.steps[-1:]:
        if not rivals and step.new_id is None and _is_beside(said, source):
            rivals = [
                node for node in recent if node.id == step.old_id and not _are_apart(fact, node)
            ]
    rivals = rivals or _implied(fact, [node for node in recent if node.status == "active"])
    return list(dict.fromkeys(rivals))


def _is_beside(one: Source, other: Source) -> bool:
    """Choices of one turn are made together: "A and B" takes both."""
    return (one.turn_id or one.entry) == (other.turn_id or other.entry)


def _implied(fact: Fact, recent: list[GraphNode]) -> list[GraphNode]:
    """The choice that a switch leaves without naming it, if the words around it blame one."""
    said = f"{fact.evidence} {fact.reason or ''}"
    blamed = (n for n in recent if not _are_apart(fact, n) and is_blamed(n, said, fact.label))
    return [*islice(blamed, 1)] if fact.replaces == "" else []


def _are_apart(fact: Fact, node: GraphNode) -> bool:
    return bool(fact.subject and node.subject and overlap(fact.subject, node.subject) < _NAMED)


def _current(state: GraphState, node: GraphNode) -> GraphNode | None:
    """The active decision at the end of the chain that replaced `node`."""
    for _ in range(_LONGEST_CHAIN):
        following = state.get(state.successors.get(node.id, ""))
        if following is None or following.status == "active":
            return following
        node = following
    return None


def _trigger(state: GraphState, fact: Fact, source: Source) -> GraphNode | None:
    """The error that was reported in the same turn, or that the reason speaks of."""
    for error in state.recent("error", source.thread_id):
        if source.turn_id and error.turn_id == source.turn_id:
            return error
        if fact.reason and overlap(fact.reason, error.label) >= _NAMED:
            return error
    return None
