"""A message as lines, each with its kind and the identifiers in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage, ToolMessage

from langchain_taoctx.core.messages.content import call_text, calls_of, role_of
from langchain_taoctx.core.text.identifiers import identifiers
from langchain_taoctx.core.text.outline import outline
from langchain_taoctx.core.text.segments import split_span
from langchain_taoctx.core.text.spans import Span

_LINE_CHARS = 240


@dataclass(frozen=True, slots=True)
class Line:
    span: Span
    kind: str  # the role; or call, argument (a call's further lines) or error
    names: frozenset[str]


Place = tuple[int, Line]  # in which message


def lines_of(message: BaseMessage, text: str) -> list[Line]:
    role, calls_at, position = role_of(message), set(), len(text) + 1
    for call in reversed(calls_of(message)):
        position -= len(call_text(call)) + 1
        calls_at.add(position)
    shape, lines = outline(text), []
    for n, unit in enumerate(shape.units):
        for start, end in split_span(text, unit, _LINE_CHARS):
            kind = "call" if start in calls_at else "argument" if start > position else role
            if role == "tool" and shape.alarms.get(n) == 1:
                kind = "error"
            lines.append(Line((start, end), kind, frozenset(identifiers(text[start:end]))))
    return lines


def causes_of(messages: Sequence[BaseMessage], lines: Sequence[list[Line]]) -> dict[int, Place]:
    """For each tool result, the first line of its call."""
    calls: dict[str | None, Place] = {}
    causes = {}
    for m, message in enumerate(messages):
        openings = (line for line in lines[m] if line.kind == "call")
        for call, line in zip(calls_of(message), openings, strict=False):
            calls[call["id"]] = (m, line)
        if isinstance(message, ToolMessage) and message.tool_call_id in calls:
            causes[m] = calls[message.tool_call_id]
    return causes
