"""What the graph adds to a request: the lines that bear on its question, or the whole resume."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from langchain_taoctx.core.evidence import Briefing, Candidate, Excerpt, Query
from langchain_taoctx.core.graph.changes import status_of
from langchain_taoctx.core.graph.nodes import GraphNode, NodeType
from langchain_taoctx.core.graph.resume import one_line, write_resume
from langchain_taoctx.core.graph.snapshot import Snapshot
from langchain_taoctx.core.graph.state import terms_of
from langchain_taoctx.core.history.graphs import PREFERENCES
from langchain_taoctx.core.history.view import View
from langchain_taoctx.core.recall import Recall
from langchain_taoctx.core.settings import Settings
from langchain_taoctx.core.text.spans import Span

RESUME_TOKENS = 400
RESUME_SHARE, LINES_SHARE, PREFERENCES_SHARE = 0.6, 0.2, 0.25  # of the budget, at most
_TYPES: tuple[NodeType, ...] = ("decision", "error", "task", "goal")
_LEADING_TURNS = 2
_ASKS_FOR_RESUME = re.compile(
    r"""(?ix) where\ (?:were|are|was)\ (?:we|i)(?:\ (?:at|again|now))?\s*(?:[?.!,]|$|with\b|on\b)
    | \b(?:we|i)\ (?:left|leave)\ off | where\ did\ (?:we|i)\ (?:stop|get\ to) | catch\ me\ up
    | what\ (?:were|are|was)\ (?:we|i)\ (?:doing|working\ on)\s*(?:[?.!,]|$|last|yesterday|before)
    | what(?:'s|’s|\ is)\ (?:left|next|still\ open|the\ (?:current\ )?status)\s*(?:[?.!,]|$|to\ do)
    | where\ do\ (?:we|things)\ stand | ^\W*(?:let['’]s\ )?(?:resume|recap|continue)\W*$
    | (?:到|进展|进度)(?:哪|如何|怎么样) | (?:接着|继续)(?:上次|昨天|之前) | 还剩(?:什么|哪些)"""
)


def brief(
    view: View,
    query: Query | None,
    recall: Recall,
    settings: Settings,
    budget: int,
    count: Callable[[str], int],
) -> Briefing:
    """Without a `query`, only preferences. What the request's own turns stated is left out."""
    parts = []
    if settings.preferences:
        liked = view.snapshot(PREFERENCES)
        lines = (preference_line(n) for n in [*liked.nodes()][::-1] if n.status == "active")
        parts.append(_section("The user's preferences:", lines, PREFERENCES_SHARE * budget, count))
    graph = view.snapshot()
    if query and _ASKS_FOR_RESUME.search(query.text):
        if any(_is_news(view, graph, node) for node in graph.nodes()):
            room = min(RESUME_TOKENS, int(RESUME_SHARE * budget))
            resume = write_resume(graph.nodes(), graph.steps, settings.domain, room, count)
            parts.append(resume and f"Where things stand:\n{resume}")
    elif query:
        nodes = (
            node
            for node in _bearing(view, graph, query, recall.candidates)
            if _is_news(view, graph, node)
        )
        room = min(RESUME_TOKENS, int(LINES_SHARE * budget))
        parts.append(_section("Current state:", (_line(graph, n) for n in nodes), room, count))
    return Briefing("\n".join(filter(None, parts)), _superseded(view, graph, recall.excerpts))


def preference_line(node: GraphNode) -> str:
    return f"- {one_line(node.label)}"


def _bearing(
    view: View, graph: Snapshot, query: Query, candidates: Sequence[Candidate]
) -> Iterator[GraphNode]:
    """The nodes that the question names, and those that its best turns spoke of."""
    scores: Counter[str] = Counter()
    terms = set(query.terms)
    for node in chain.from_iterable(graph.state.sharing(kind, query.text) for kind in _TYPES):
        if 2 * (shared := len(terms & terms_of(node))) >= len(terms) or shared > 2:
            scores[node.id] += shared + (node.type == "decision")
    turns = filter(None, (view.turn(c.turn_id) for c in candidates[:_LEADING_TURNS]))
    for said in chain.from_iterable(map(view.messages, turns)):
        for node_id, fact in view.stated(said.id):
            now = graph.node(node_id)
            # An excerpt speaks for itself, unless things have moved on since.
            if now and now.type in _TYPES and now.status != status_of(fact):
                scores[node_id] += 2
    for node in filter(None, map(graph.node, dict(scores.most_common()))):
        if node.status != "invalidated":
            yield (node.status == "superseded" and graph.successor(node)) or node


def _is_news(view: View, graph: Snapshot, node: GraphNode) -> bool:
    return any(not view.hides(source.turn_id) for source, _ in graph.versions(node.id))


def _line(graph: Snapshot, node: GraphNode) -> str:
    status = node.status.replace("_", " ")
    line = f"- {node.type} ({status}, {node.updated_at.date()}): {one_line(node.label)}"
    reason = node.reason
    if node.type == "decision":
        last = graph.last_step(node)
        if last and last.old and last.new_id == node.id:
            line += f"; replaced {one_line(last.old)}"
        reason = (last and last.reason) or reason
    return f"{line}; reason: {one_line(reason)}" if reason else line


def _superseded(
    view: View, graph: Snapshot, excerpts: Sequence[Excerpt]
) -> dict[str, list[tuple[Span, str]]]:
    """By message: where it states a decision that no longer holds, and the mark for that."""
    marks: dict[str, list[tuple[Span, str]]] = {}
    for key in dict.fromkeys(piece.message_id for piece in chain.from_iterable(excerpts)):
        for node_id, fact in view.stated(key):
            node, said = graph.node(node_id), view.message(key)
            if not (node and said and node.type == "decision" and fact.status in (None, "active")):
                continue
            if node.status in ("superseded", "invalidated"):
                start = said.text.find(fact.evidence)
                span = (start, start + len(fact.evidence)) if start >= 0 else (0, len(said.text))
                successor = graph.successor(node) if node.status == "superseded" else None
                now = f"; now {one_line(successor.label)}" if successor else ""
                marks.setdefault(key, []).append(
                    (span, f"[{node.status}: {one_line(node.label)}{now}]")
                )
    return marks


def _section(title: str, lines: Iterator[str], budget: float, count: Callable[[str], int]) -> str:
    kept, spent = [title], count(title)
    for line in lines:
        if line not in kept:
            if (spent := spent + count(line) + 1) > budget:
                break
            kept.append(line)
    return "\n".join(kept) if kept[1:] else ""
