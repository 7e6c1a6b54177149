"""A graph as it stood at one moment."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from langchain_taoctx.core.graph.nodes import DecisionStep, GraphEdge, GraphNode
from langchain_taoctx.core.graph.state import GraphState, Source
from langchain_taoctx.core.text.terms import search_terms

_ASKING = frozenset(
    search_terms("use choose chose pick decide decision switch go went drop reason")
)


class Snapshot:
    """It sees the facts whose source passes `sees`."""

    def __init__(self, state: GraphState, sees: Callable[[Source], bool]) -> None:
        self.state, self._sees = state, sees

    def versions(self, node_id: str) -> list[tuple[Source, GraphNode]]:
        versions = self.state.versions.get(self.state.aliases.get(node_id, node_id), ())
        return [version for version in versions if self._sees(version[0])]

    def node(self, node_id: str | None) -> GraphNode | None:
        versions = self.versions(node_id or "")
        return versions[-1][1] if versions else None

    def nodes(self) -> Iterator[GraphNode]:
        return filter(None, map(self.node, self.state.versions))

    def edges(self) -> list[GraphEdge]:
        return [edge for edge, source in self.state.edges.items() if self._sees(source)]

    @cached_property
    def steps(self) -> list[DecisionStep]:
        """Oldest first, without those of a decision that was found to be false."""
        return [self._corrected(s) for source, s in self.state.steps if self._stands(source, s)]

    def last_step(self, node: GraphNode) -> DecisionStep | None:
        steps = reversed(self.state.steps_of.get(node.id, ()))
        return next((self._corrected(s) for at, s in steps if self._stands(at, s)), None)

    def successor(self, node: GraphNode) -> GraphNode | None:
        """What stands in the place of a superseded node now, if anything does."""
        passed = {node.id}
        following = self.node(self.state.successors.get(node.id))
        while following and following.status == "superseded" and following.id not in passed:
            passed.add(following.id)
            following = self.node(self.state.successors.get(following.id))
        return following if following and following.status == "active" else None

    def why(self, query: str) -> list[DecisionStep]:
        """The steps that led to and from the decision that `query` names best, by id or words."""
        node = self.node(query) or self._named(query)
        if node is None or node.type != "decision":
            return []
        by_node: defaultdict[str | None, list[int]] = defaultdict(list)
        for n, step in enumerate(self.steps):
            for key in filter(None, (step.old_id, step.new_id)):
                by_node[key].append(n)
        found: set[int] = set()
        waiting: list[str | None] = [node.id]
        while waiting:
            for n in by_node.pop(waiting.pop(), ()):
                found.add(n)
                waiting += [self.steps[n].old_id, self.steps[n].new_id]
        steps = [self.steps[n] for n in sorted(found)]
        replacing = {(step.new_id, step.turn_id) for step in steps if step.old}
        steps = [step for step in steps if step.old or (step.new_id, step.turn_id) not in replacing]
        # That a replaced choice was once made says nothing, unless it came with a reason.
        return [step for step in steps if step.old or step.reason] or steps or [_turned_down(node)]

    def _stands(self, source: Source, step: DecisionStep) -> bool:
        node = self.node(step.new_id or step.old_id)
        return self._sees(source) and not (node and node.status == "invalidated")

    def _corrected(self, step: DecisionStep) -> DecisionStep:
        """With the labels that its nodes have now, and a reason that was given later."""
        old, new = self.node(step.old_id), self.node(step.new_id)
        steps = reversed(self.state.steps_of.get(step.new_id or "", ()))
        is_latest = step is next((s for _, s in steps if s.new_id == step.new_id), None)
        has_new_reason = new and is_latest and new.reason != self.versions(new.id)[0][1].reason
        return replace(
            step,
            old=old.label if old else step.old,
            new=new.label if new else step.new,
            reason=(new and has_new_reason and new.reason) or step.reason,
        )

    def _named(self, query: str) -> GraphNode | None:
        terms = set(search_terms(query))
        terms = terms - _ASKING or terms

        changed = {key for step in self.steps if step.old for key in (step.old_id, step.new_id)}

        def shared(text: str) -> int:
            """ "Postgres" names "PostgreSQL" too."""
            own = set(search_terms(text))
            longer = [t for t in terms - own if len(t) > 3 and any(o.startswith(t) for o in own)]
            return len(terms & own) + len(longer)

        def fit(node: GraphNode) -> tuple[int, bool, bool, datetime]:
            words = 3 * shared(f"{node.label} {node.subject or ''}") + shared(node.evidence)
            return words, node.status != "rejected", node.id in changed, node.updated_at

        decisions = (n for n in self.nodes() if n.type == "decision" and n.status != "invalidated")
        best = max(decisions, key=fit, default=None)
        return best if best and fit(best)[0] else None


def _turned_down(node: GraphNode) -> DecisionStep:
    return DecisionStep(
        node.label,
        "",
        node.reason or "",
        node.evidence,
        "",
        node.created_at,
        node.id,
        None,
        node.turn_id,
    )
