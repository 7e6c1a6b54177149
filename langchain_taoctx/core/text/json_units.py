"""Splitting one long line of JSON into members, each with the key above it."""

import re

from langchain_taoctx.core.text.segments import MAX_UNIT_CHARS, split_span
from langchain_taoctx.core.text.spans import Span

_LONG_LINE = 300
_MEMBER_CHARS = 120
_START = re.compile(r'\[\s*[\[{]|\[\s*"|\{\s*"')
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],]')


def split_json(text: str, start: int) -> list[tuple[Span, int]]:
    """The units of the line at `start`, each with its parent's index or -1. Empty if not JSON.

    A unit is a run of plain members. One that opens an object or array begins at its key.
    """
    if not _START.match(text, start):
        return []
    end = text.find("\n", start) % (len(text) + 1)
    end = start + len(text[start:end].rstrip())
    if end - start < _LONG_LINE:
        return []
    cuts: dict[int, int] = {start: -1}  # where each unit starts, and where its parent does
    opened: list[int] = []  # the unit that opens each container that we are in
    unit = member = start
    closed = False
    for token in _TOKEN.finditer(text, start, end):
        if token[0] in "{[":
            if member > unit:
                unit = member
                cuts[unit] = opened[-1] if opened else -1
            opened.append(unit)
        elif token[0] in "}]":
            closed = bool(opened and opened.pop() >= 0)
        elif token[0] == "," and opened:
            member = token.end() + text.startswith(" ", token.end())
            if member < end and (closed or member - unit > _MEMBER_CHARS):
                unit, closed = member, False
                cuts[unit] = opened[-1]
    units: list[tuple[Span, int]] = []
    index = {-1: -1}
    for (first, parent), following in zip(cuts.items(), [*list(cuts)[1:], end], strict=True):
        index[first] = len(units)
        span = (first, following - (text[following - 1] == " "))
        head, *rest = split_span(text, span, MAX_UNIT_CHARS) or [span]
        units += [(head, index[parent]), *((piece, index[first]) for piece in rest)]
    return units
