"""Spans of a source text, and how a selection of them is written out with its gaps marked."""

from collections.abc import Callable, Iterable

Span = tuple[int, int]
GAP = "[…]"


def merge(text: str, spans: Iterable[Span]) -> list[Span]:
    """Sort `spans` and join those that overlap or have only white space between them."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and _is_blank(text, merged[-1][1], start):
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def render(text: str, spans: Iterable[Span], mark: Callable[[Span], str] = lambda _: GAP) -> str:
    """The kept spans in source order, with `mark` for each gap.

    A line break at the edge of a gap is kept, so that a kept line equals its source line.
    """
    parts: list[str] = []
    position = 0
    for start, end in [*merge(text, spans), (len(text), len(text))]:
        if not _is_blank(text, position, start):
            before = _separator(text[position]) if position else ""
            after = _separator(text[start - 1]) if start < len(text) else ""
            parts += [before, mark((position, start)), after]
        parts.append(text[start:end])
        position = end
    return "".join(parts)


def _is_blank(text: str, start: int, end: int) -> bool:
    return start >= end or (text[start].isspace() and text[start:end].isspace())


def _separator(edge: str) -> str:
    return "\n" if edge in "\r\n" else " "
