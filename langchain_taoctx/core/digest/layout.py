"""How a table is laid out: its separator, the lines above it and its header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import mode

from langchain_taoctx.core.digest.columns import is_typed
from langchain_taoctx.core.digest.dates import read_date

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma"}  # a tie goes to the first
REGULAR_SHARE = 0.8  # of rows must be equally wide for an unnamed text to be a table
_SAMPLE_ROWS = 200
_SAMPLE_CHARS = 500_000
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_ONE_COLUMN = re.compile(r"[^\d,;\t\n][^,;\t\n]*(?:\n-?[\d.]*(?:,\d+)?)+")
_YEAR = re.compile(r"(?:19|20)\d\d")
_SENTENCE = re.compile(r"[^\W\d][.!?。！？]\Z|[{}(:]\Z")

Row = tuple[int, int, list[str]]  # its first line, the line after its last, and its cells


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    names: list[str]  # empty without a header
    top: int  # the table's first line, counted from 0
    body: int  # the first line below the header


def read_rows(lines: Sequence[str], separator: str, start: int, stray: list[int]) -> Iterator[Row]:
    """The rows from line `start` on. Lines whose quotes do not pair up are added to `stray`."""
    while start < len(lines):
        offset = start
        source = (lines[n] + "\n" for n in range(offset, len(lines)))
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                end = offset + reader.line_num
                yield start, end, cells
                start = end
        except csv.Error:
            # One open quote must not swallow the rows below it.
            stray.append(start)
            yield start, start + 1, _loose_cells(lines[start], separator)
            start += 1


def find_layout(text: str, is_table: bool) -> Layout | None:
    """The layout of `text`, or `None` if it does not look like a table and need not be one."""
    head = text[:_SAMPLE_CHARS]
    lines, declared = head.split("\n"), _SEP_LINE.match(head)
    separators = [declared[1]] if declared else list(SEPARATORS)
    if is_table and _ONE_COLUMN.fullmatch(head):  # its commas are decimal
        separators = [";"]
    samples = {s: _sample(lines, s, start=bool(declared)) for s in separators}
    separator = max(samples, key=lambda s: _regularity(samples[s]))
    rows = samples[separator]
    if not rows or not (is_table or declared or _is_regular(rows)):
        return None
    width = _regularity(rows)[1]
    full = mode([filled(row[2]) for row in reversed(rows) if len(row[2]) == width] or [1])
    top = next((n for n, row in enumerate(rows) if filled(row[2]) >= full), 0)
    # A header may leave columns unnamed, and then it is less full than the rows.
    above = rows[top - 1][2] if top else []
    if filled(above) > max(1, full / 2) and not any(map(_typed, above)):
        top -= not _is_header(rows[top:])
    rows = rows[top:]
    start, end, names = rows[0]
    if not _is_header(rows):
        return Layout(separator, width, [], start, start)
    if _is_subheader(rows[1:]):
        end = rows[1][1]
        below = rows[1][2] + [""] * len(names)
        names = [f"{one.strip()} {two.strip()}" for one, two in zip(names, below, strict=False)]
    return Layout(separator, max(width, len(names)), [name.strip() for name in names], start, end)


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _loose_cells(line: str, separator: str) -> list[str]:
    if line.count('"') % 2 or len(line) >= csv.field_size_limit():
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _sample(lines: Sequence[str], separator: str, start: int) -> list[Row]:
    rows = (row for row in read_rows(lines, separator, start, []) if filled(row[2]))
    return list(islice(rows, _SAMPLE_ROWS))


def _regularity(rows: Sequence[Row]) -> tuple[float, int]:
    """The share of rows that have the commonest width above 1, and that width."""
    widths = Counter(len(cells) for _, _, cells in reversed(rows) if len(cells) > 1)
    width, times = widths.most_common(1)[0] if widths else (1, 0)
    is_split = 3 * widths.total() >= len(rows) > 0
    return (times / len(rows), width) if is_split else (0, 1)


def _is_regular(rows: Sequence[Row]) -> bool:
    """Prose and code have commas too, but their lines end as sentences and statements do."""
    width = _regularity(rows)[1]
    table = rows[next((n for n, row in enumerate(rows) if len(row[2]) == width), 0) :]
    regular = [row[2] for row in table if len(row[2]) == width and filled(row[2]) > 1]
    if len(regular) < max(2, REGULAR_SHARE * len(table), len(rows) / 2):
        return False
    has_values = any(_typed(cell) for cells in regular[:20] for cell in cells)
    is_labelled = all(len(cell.split()) <= 4 for cell in regular[0])
    return has_values or (is_labelled and not _SENTENCE.search(regular[0][-1]))


def _is_header(rows: Sequence[Row]) -> bool:
    names, body = rows[0][2], [row[2] for row in rows[1:21]]
    below = [[cells[n] for cells in body if n < len(cells)] for n in range(len(names))]
    pairs = list(zip(names, below, strict=True))
    typed = [(name, cells) for name, cells in pairs if _typed(name)]
    if typed:  # columns may be named after years or days, but then those below are not
        return all(
            cells and _kind(name) in {"year", "date"} - set(map(_kind, cells))
            for name, cells in typed
        )
    if any(name.strip() and any(map(_typed, cells)) for name, cells in pairs):
        return True
    return not any(name.strip() and name in cells and names not in body for name, cells in pairs)


def _is_subheader(rows: Sequence[Row]) -> bool:
    """Whether the first row holds units or names, above at least two columns of values."""
    if len(rows) < 3 or any(map(_typed, rows[0][2])):
        return False
    columns = zip(*(cells for _, _, cells in rows[:6]), strict=False)
    labels = [first for first, *rest in columns if all(map(_typed, rest))]
    return len({label for label in labels if label.strip()}) > 1


def _typed(cell: str) -> bool:
    return is_typed(cell.strip())


def _kind(cell: str) -> str:
    if _YEAR.fullmatch(cell := cell.strip()):
        return "year"
    return "date" if any(read_date(cell, order) for order in (True, False)) else "other"
