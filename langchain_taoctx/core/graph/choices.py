"""Resolving decisions: which one a fact restates, and which it takes the place of."""

import re
from dataclasses import replace

from langchain_taoctx.core.graph.changes import create, mark, restate, status_of, supersede
from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.matching import (
    closest,
    contradicts,
    fuller,
    is_blamed,
    is_negative,
    likeness,
    option_named,
    overlap,
    same_subject,
    words_of,
)
from langchain_taoctx.core.graph.nodes import DecisionStep, GraphNode
from langchain_taoctx.core.graph.state import GraphState, Source

_SAME = 0.8
_NAMED = 0.6
_LONGEST_CHAIN = 32
_UNDOES = re.compile(
    r"(?i)\b(?:remov|delet|drop|compar|evaluat|benchmark|test)|删|去掉|对比|评估|测"
)
_PREFERS = re.compile(r"(?i)\b(?:instead of|rather than)\b")
_REMOVES = re.compile(
    r"(?i)\b(?:removed|deleted|dropped|ripped out|uninstalled|(?:is|are) gone)\b"
    r"|[删去下][掉除线]|移除"
)


def decide(state: GraphState, fact: Fact, source: Source) -> GraphNode | None:
    if (spelled := _spelled_out(state, fact, source)) is None:
        return None
    fact = spelled
    about = f"{fact.label} {fact.subject or ''}"
    known = [n for n in state.sharing("decision", about) if n.status != "invalidated"]
    if status_of(fact) != "active":
        return _drop(state, fact, known, source)
    old = _named(state, fact)
    same = _restated(fact, [node for node in known if node != old])
    if fact.is_vague and same:  # a passing mention neither strengthens a choice nor revives one
        return None
    is_news = same is None or same.status != "active"
    replaced = [old] if old else _rivals(state, fact, same, known, source) if is_news else []
    node = restate(state, same, fact, source) if same else create(state, fact, source)
    if fact.options:
        state.options[node.id] = fact.options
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


def carry_out(state: GraphState, task: Fact, source: Source) -> None:
    """Finished work on an option that was passed over means that it has been taken after all."""
    if _REMOVES.search(task.label):
        _clear_away(state, task, source)
    if _UNDOES.search(task.label) or is_negative(task.label):
        return
    for node in state.recent("decision", source.thread_id):
        options = state.options.get(node.id, []) if node.status == "active" else []
        place = option_named(task.label, options)
        if place is not None and likeness(task.label, options[place]) >= _NAMED:
            taken = {"type": "decision", "label": options[place], "options": options}
            fact = task.model_copy(update={**taken, "status": "active", "is_vague": True})
            if _is_alternative(state, fact, node):
                decide(state, fact, replace(source, id=f"{source.id}-choice"))
            return


def _clear_away(state: GraphState, task: Fact, source: Source) -> None:
    """What is removed in the turn of a new choice is what that choice replaces."""
    for said, step in state.steps[-1:]:
        new = state.get(step.new_id or "")
        if step.old or new is None or not _is_beside(said, source):
            return
        fact = task.model_copy(update={"reason": step.reason, "evidence": step.evidence})
        for node in state.recent("decision", source.thread_id):
            is_earlier = not _is_beside(state.versions[node.id][0][0], source)
            is_live = node.status == "active" and node.id != new.id
            if is_earlier and is_live and is_blamed(node, task.label):
                replace_decision(state, node, new, fact, source)
                return


def replace_decision(
    state: GraphState, old: GraphNode, new: GraphNode, fact: Fact, source: Source
) -> None:
    supersede(state, old, new, source)
    if options := state.options.get(old.id):
        state.options.setdefault(new.id, options)
    record_step(state, old, new, fact, source)


def record_step(
    state: GraphState, old: GraphNode | None, new: GraphNode | None, fact: Fact, source: Source
) -> None:
    error = _trigger(state, fact, source) if old else None
    step = DecisionStep(
        old=old.label if old else "",
        new=new.label if new else "",
        reason=fact.reason or (old and fact.complaint) or (error.label if error else ""),
        evidence=fact.evidence,
        trigger=error.label if error else source.role,
        at=source.at,
        old_id=old.id if old else None,
        new_id=new.id if new else None,
        turn_id=source.turn_id,
    )
    state.steps.append((source, step))


def find_replaced(state: GraphState, fact: Fact, node: GraphNode) -> GraphNode | None:
    """The active decision that gives way to `node`: the one named, or else its successor."""
    old = _named(state, fact) or (_current(state, node) if node.status == "superseded" else None)
    return old if old and old.id != node.id and old.status == "active" else None


def _spelled_out(state: GraphState, fact: Fact, source: Source) -> Fact | None:
    """`fact` in the words of the option that it means, of those the thread was offered."""
    is_spelled = fact.place is None and not fact.is_vague
    if fact.options or (is_spelled and fact.confidence == 1):
        return fact
    for node in state.recent("decision", source.thread_id):
        options = state.options.get(node.id, [])
        if fact.place is None:
            place = option_named(fact.label, options)
        else:
            place = fact.place if -len(options) <= fact.place < len(options) else None
        if place is not None:
            label = fuller(fact.label, options[place]) if is_spelled else options[place]
            return fact.model_copy(update={"label": label, "options": options})
    return fact if is_spelled else None


def _is_alternative(state: GraphState, fact: Fact, node: GraphNode) -> bool:
    """Whether `fact` takes another of the options that `node` was picked from."""
    options = state.options.get(node.id, [])
    place = option_named(fact.label, options)
    return place not in (None, option_named(node.label, options)) and not _are_apart(fact, node)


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
    rivals += [node for node in recent if _is_alternative(state, fact, node)]
    if same and (successor := _current(state, same)):
        rivals.append(successor)
    # A choice that was dropped a moment ago has left its place to this one.
    for said, step in state.steps[-1:]:
        if not rivals and step.new_id is None and (_is_beside(said, source) or fact.complaint):
            rivals = [
                node for node in recent if node.id == step.old_id and not _are_apart(fact, node)
            ]
    rivals = rivals or _implied(state, fact, [node for node in recent if node.status == "active"])
    return list(dict.fromkeys(rivals))


def _is_beside(one: Source, other: Source) -> bool:
    """Choices of one turn are made together: "A and B" takes both."""
    return (one.turn_id or one.entry) == (other.turn_id or other.entry)


def _implied(state: GraphState, fact: Fact, recent: list[GraphNode]) -> list[GraphNode]:
    """The choice that a complaint was about. "Switch to X" leaves one even if none is named."""
    blamed = words_of(fact.complaint or "") - words_of(fact.label)
    if fact.replaces == "":
        blamed |= words_of(f"{fact.evidence} {fact.reason or ''}")
        earlier = [n for n in recent if not _are_apart(fact, n)]
    else:
        topic = words_of(fact.subject) if fact.subject else frozenset()
        earlier = [n for n in recent if blamed & words_of(n.label) and topic <= words_of(n.label)]
        earlier = [n for n in earlier if is_blamed(n, fact.complaint or "")]

    def fit(node: GraphNode) -> tuple[int, bool, bool]:
        is_users = state.versions[node.id][0][0].role == "user"
        shared = 2 * len(blamed & words_of(node.label)) + len(blamed & words_of(node.evidence))
        return shared, node.id in state.options, is_users

    return [max(earlier, key=fit)] if earlier else []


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
