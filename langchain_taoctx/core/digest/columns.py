"""One line about a column: its type, its range or commonest values, and what is missing."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any

from langchain_taoctx.core.digest.dates import read_date
from langchain_taoctx.core.digest.numbers import is_number, read_number, units
from langchain_taoctx.core.digest.outline import clip

TYPED_SHARE = 0.6  # of the values must be numbers or dates for the column to be
COMMON = 5
_SAMPLE = 200
_MISSING = "NA N/A n/a na NaN nan NULL null None #N/A - – — \\N".split()  # noqa: SIM905
_BOOLEANS = {"true", "false", "yes", "no", "是", "否"}
_LEADING_ZERO = re.compile(r"0\d+")

Reading = dict[str, Any]  # each value that could be read, and what it sorts by


@dataclass(frozen=True)
class Column:
    description: str
    extremes: tuple[str, ...] = ()  # the least and the greatest value, as written


def is_typed(value: str) -> bool:
    return is_number(value) or any(read_date(value, order) for order in (True, False))


def profile(values: Counter[str], absent: int = 0, *, json_numbers: bool = False) -> Column:
    """Describe a column from the count of each value. `absent` rows have no cell in it."""
    values = values.copy()
    for padded in [value for value in values if value != value.strip()]:
        values[padded.strip()] += values.pop(padded)
    absent += values.pop("", 0)
    marks = Counter({mark: values.pop(mark) for mark in _MISSING if mark in values})
    column = _numbers(values, json_numbers) or _dates(values) or _words(values)
    if not absent and not marks:
        return column
    written = f" ({_common(marks)})" if marks else ""
    missing = f"; {absent + marks.total():,} missing{written}"
    return Column(column.description + missing, column.extremes)


def _numbers(values: Counter[str], json_numbers: bool) -> Column | None:
    if not _mostly(values, is_number):
        return None
    point = _read(values, lambda value: read_number(value, "."))
    marked = next((value for value in values if "." in value or "," in value), None)
    # One value such as 19.90 rules out the decimal comma.
    is_settled = json_numbers or (
        len(point) == len(values)
        and (not marked or any(read_number(value, ",") is None for value in values))
    )
    comma = {} if is_settled else _read(values, lambda value: read_number(value, ","))
    if not point and not comma:
        return None
    differing = next((value for value in point if comma.get(value, 0) != point[value]), None)
    if len(point) == len(comma) and differing:
        doubt = f"ambiguous: {clip(differing)} may have a decimal mark or a thousands separator"
        return _ranged("number", values, {"decimal point": point, "decimal comma": comma}, doubt)
    best = max(point, comma, key=len)
    if best is comma:
        kind = "number with a decimal comma"
    elif any(map(_LEADING_ZERO.fullmatch, best)):
        kind = "digits with leading zeros"
    else:
        kind = "number" if any("." in v or "e" in v or "E" in v for v in best) else "integer"
    found = units(best)
    doubt = f"mixed units, not converted: {' '.join(found[:COMMON])}" if len(found) > 1 else ""
    return _ranged(kind, values, {"": best}, doubt)


def _dates(values: Counter[str]) -> Column | None:
    if not _mostly(values, lambda v: bool(read_date(v, True) or read_date(v, False))):
        return None
    days = _read(values, lambda value: read_date(value, True))
    unsure = [value for value in values if not value[:4].isdigit()]
    months = days | {value: read_date(value, False) for value in unsure}
    months = {value: time for value, time in months.items() if time} if unsure else days
    if days == months:
        return _ranged("date", values, {"": days}) if days else None
    readings = {"day first": days, "month first": months}
    if len(days) == len(months):
        example = next(value for value in days if days[value] != months.get(value))
        doubt = f"ambiguous: {example} may have the day or the month first"
        return _ranged("date", values, readings, doubt)
    order = max(readings, key=lambda order: len(readings[order]))
    return _ranged(f"date, {order}", values, {"": readings[order]})


def _words(values: Counter[str]) -> Column:
    if not values:
        return Column("empty")
    if len(values) <= COMMON:
        kind = "boolean" if {value.lower() for value in values} <= _BOOLEANS else "text"
        return Column(f"{kind}: {_common(values)}")
    if len(values) == values.total():
        return Column(f"text, all distinct, such as {clip(next(iter(values)))}")
    return Column(f"text, {len(values):,} distinct, most often {_common(values, 3)}")


def _ranged(
    kind: str, values: Counter[str], readings: dict[str, Reading], doubt: str = ""
) -> Column:
    """The range under each reading that the values allow, and the values that fit none."""
    ends = {
        name: (min(reading, key=reading.__getitem__), max(reading, key=reading.__getitem__))
        for name, reading in readings.items()
    }
    spans = {name: " to ".join(map(clip, dict.fromkeys(pair))) for name, pair in ends.items()}
    first, reading = next(iter(readings.items()))
    is_agreed = len(set(spans.values())) == 1
    span = spans[first] if is_agreed else " or ".join(f"{s} ({n})" for n, s in spans.items())
    parts = [f"{kind}, {span}", doubt]
    if 1 < len(values) <= COMMON and values.total() > 2 * len(values):
        parts.append(_common(values))
    elif len(reading) < len(values):
        others = Counter({value: n for value, n in values.items() if value not in reading})
        parts.append(f"{others.total():,} not in that form: {_common(others, 3)}")
    extremes = tuple(value for pair in ends.values() for value in pair)
    return Column("; ".join(filter(None, parts)), extremes)


def _read(values: Collection[str], read: Callable[[str], object]) -> Reading:
    return {value: key for value in values if (key := read(value)) is not None}


def _mostly(values: Counter[str], fits: Callable[[str], bool]) -> bool:
    sample = list(islice(values, 0, None, len(values) // _SAMPLE + 1))
    fitting = [value for value in sample if fits(value)]
    # By distinct values or by rows, so that neither one frequent word nor a few rare ones decide.
    return bool(fitting) and (
        len(fitting) >= TYPED_SHARE * len(sample)
        or sum(values[v] for v in fitting) >= TYPED_SHARE * sum(values[v] for v in sample)
    )


def _common(values: Counter[str], limit: int = COMMON) -> str:
    shown = ((f'"{clip(v)}"' if ", " in v else clip(v), n) for v, n in values.most_common(limit))
    return ", ".join(f"{value} ×{n:,}" for value, n in shown)
