"""The digest of a CSV or TSV file."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

from langchain_taoctx.core.digest.columns import profile
from langchain_taoctx.core.digest.layout import SEPARATORS, Layout, filled, read_rows
from langchain_taoctx.core.digest.outline import MAX_FACTS, Outline, clip, plural
from langchain_taoctx.core.digest.selection import Selector

_ROWS_AT_ONCE = 500
_FOOT_LINES = 5
_TOTAL = re.compile(
    r"(?i)\W*(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|合计|总计|小计|合計)[\s:：*]*"
)
_RULE = re.compile(r"[-=_+:|,;\s]*")
_GREATEST = re.compile(
    r"(?i)\b(?:max|maximum|most|top|(?:high|larg|bigg|great|lat|new|long)est)\b|最[高大多贵新晚长]"
)
_LEAST = re.compile(
    r"(?i)\b(?:min|minimum|least|(?:low|small|cheap|earli|old|short)est)\b|最(?:[低小少早短]|便宜)"
)


class Table:
    """One pass over the rows: where each starts, and how often each column holds each value."""

    def __init__(self, text: str, layout: Layout) -> None:
        self.layout = layout
        self.lines = text.rstrip("\n").split("\n")
        self.starts: list[int] = []
        self.rows: list[str] = []
        self.ragged: list[int] = []
        self.stray: list[int] = []
        self.aside: list[int] = []
        self.values: list[Counter[str]] = [Counter() for _ in range(layout.width)]
        rows = self._read()
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            for counter, cells in zip(self.values, zip_longest(*batch, fillvalue=""), strict=False):
                counter.update(cells)

    def find(self, column: int, value: str) -> Iterator[int]:
        """The rows that hold `value` in `column`."""
        for n, row in enumerate(self.rows):
            if value in row:
                cells = next(read_rows([row], self.layout.separator, 0, []))[2]
                if value in map(str.strip, cells[column : column + 1]):
                    yield n

    def _read(self) -> Iterator[list[str]]:
        layout, lines = self.layout, self.lines
        for start, end, cells in read_rows(lines, layout.separator, layout.body, self.stray):
            if _RULE.fullmatch(lines[start]) or not any(cells):
                continue
            if self._is_aside(cells, start):
                self.aside.append(start)
                continue
            if len(cells) != layout.width and (
                len(cells) < len(layout.names) or not layout.names or any(cells[layout.width :])
            ):
                self.ragged.append(start)
            self.starts.append(start)
            self.rows.append(lines[start] if end == start + 1 else "\n".join(lines[start:end]))
            yield cells

    def _is_aside(self, cells: list[str], line: int) -> bool:
        """Whether a row is a total, a comment, a footer or the header again."""
        is_foot = line >= len(self.lines) - _FOOT_LINES
        if _TOTAL.fullmatch(cells[0] or next(filter(None, cells))):  # also the name of a company
            return "" in cells or len(cells) < self.layout.width or line == len(self.lines) - 1
        if len(cells) < self.layout.width and cells[0].startswith("#"):
            return True
        if is_foot and self.layout.width > 2 and filled(cells) == 1 and " " in cells[0].strip():
            return True
        return cells == self.layout.names


def table_outline(text: str, layout: Layout, selector: Selector) -> Outline:
    table = Table(text, layout)
    total = len(table.rows)
    given = layout.names + [""] * (layout.width - len(layout.names))
    names = {
        n: name or f"column {n + 1}"
        for n, name in enumerate(given)
        if name or any(map(str.strip, table.values[n]))  # a closing separator makes no column
    }
    order = sorted(names, key=lambda n: not selector.names(names[n]))[:MAX_FACTS]
    columns = {n: profile(table.values[n], total - table.values[n].total()) for n in order}
    facts = [f"- {clip(names[n])}: {column.description}" for n, column in columns.items()]

    heading, ranked = selector.rank(table.rows, "row")
    asked = [end for end, words in enumerate([_LEAST, _GREATEST]) if words.search(selector.query)]
    extremes = [
        row
        for n, column in columns.items()
        if column.extremes and selector.names(names[n])
        for end in asked
        for row in islice(table.find(n, column.extremes[end]), 1)
    ]
    if extremes:
        heading = "The whole table's extreme in each column asked about, among other rows:"
    header = ["\n".join(table.lines[layout.top : layout.body])] if layout.names else []
    starts, rows = [layout.top] * len(header) + table.starts, header + table.rows
    ranked = [n + len(header) for n in extremes + ranked]
    excerpt = functools.partial(
        selector.listing,
        heading,
        [0] * len(header) + ranked,
        len(rows),
        lambda n: (f"{starts[n] + 1}: ", rows[n]),
    )
    separator = SEPARATORS.get(layout.separator, layout.separator)
    summary = f"{separator}-separated table, {plural(total, 'row')}, {plural(len(names), 'column')}"
    return Outline(summary, [*_notes(table), *facts], excerpt, len(names) - len(order))


def _notes(table: Table) -> Iterator[str]:
    """Every choice made in reading the file that changes the figures."""

    def quoted(lines: Sequence[int]) -> str:
        shown = [f"line {n + 1}: {clip(table.lines[n], 80)}" for n in lines[:3]]
        return " | ".join(shown + [f"[… {len(lines) - 3:,} more]"] * (len(lines) > 3))

    def counted(lines: Sequence[int]) -> str:
        return f"{plural(len(lines), 'row')}, first at line {lines[0] + 1}"

    if not table.layout.names:
        yield "No header: the first row looks like data."
    if above := [n for n in range(table.layout.top) if not _RULE.fullmatch(table.lines[n])]:
        yield f"Above the table: {quoted(above)}"
    if table.aside:
        yield f"Not counted as rows: {quoted(table.aside)}"
    if table.ragged:
        yield f"Too few or too many cells, so values may be misplaced: {counted(table.ragged)}"
    if table.stray:
        yield f"An unpaired quote or a huge cell, read as one line: {counted(table.stray)}"
