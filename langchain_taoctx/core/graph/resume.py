"""Where the work stands, in a few hundred tokens."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from langchain_taoctx.core.graph.nodes import DecisionStep, GraphNode
from langchain_taoctx.core.graph.wording import Domain, headings
from langchain_taoctx.core.text.packing import pack

Item = tuple[str, str]  # a section, and a line in it

_PRIORITY = ("goal", "active", "open", "in_progress", "pending", "changed", "rejected")
_MOST = {"goal": 2, "completed": 12, "file": 15}  # of a section; the others have up to 30
_CHARS = 160


def write_resume(
    nodes: Iterable[GraphNode],
    steps: Sequence[DecisionStep],
    domain: Domain,
    budget: int,
    count: Callable[[str], int],
) -> str:
    """Each section gets its latest item before any gets a second, so none is crowded out."""
    sections: dict[str, list[str]] = {key: [] for key in (*_PRIORITY, "completed", "file")}
    changes = [step for step in reversed(steps) if step.old]
    explained = {step.reason for step in changes}
    for node in sorted(nodes, key=lambda node: node.updated_at)[::-1]:
        if (section := _section(node)) in sections:
            shows_reason = node.type == "decision" and node.reason not in explained
            sections[section].append(_item(node.label, node.reason if shows_reason else None))
    sections["changed"] = [_item(f"{s.old} → {s.new or '✗'}", s.reason) for s in changes]
    columns = [
        [(key, line) for line in list(dict.fromkeys(lines))[: _MOST.get(key, 30)]]
        for key, lines in sections.items()
    ]
    items = [item for row in zip_longest(*columns) for item in row if item]
    titles = headings(domain, "".join(line for key, line in items if key != "file"))

    def write(chosen: Sequence[Item]) -> str:
        filled = ((t, [line for key, line in chosen if key == k]) for k, t in titles.items())
        return "\n".join(f"{title}: {'; '.join(lines)}" for title, lines in filled if lines)

    opened: set[str] = set()

    def guess(item: Item) -> int:
        return count(f"; {item[1]}" if item[0] in opened else f"\n{titles[item[0]]}: {item[1]}")

    return write(pack(items, budget, guess, lambda i: opened.add(i[0]), lambda s: count(write(s))))


def describe_step(step: DecisionStep) -> str:
    """A step of `why` as one line."""
    old, new = one_line(step.old), one_line(step.new)
    change = f"{old} → {new}" if old and new else f"chose {new}" if new else f"dropped {old}"
    reason = f"; reason: {one_line(step.reason)}" if step.reason else ""
    return f'{step.at.date()}: {change}{reason}; said: "{one_line(step.evidence, 2 * _CHARS)}"'


def one_line(text: str, limit: int = _CHARS) -> str:
    """Stored text cannot start a line, so it cannot pass for a heading."""
    flat = " ".join(text.split())
    return flat if len(flat) <= limit else f"{flat[:limit].rstrip()}…"


def _section(node: GraphNode) -> str | None:
    if node.type in ("goal", "file"):
        return node.type if node.status == "active" else None
    return node.status if node.type in ("task", "decision", "error") else None


def _item(label: str, reason: str | None) -> str:
    return one_line(label, 2 * _CHARS) + (f" ({one_line(reason)})" if reason else "")
