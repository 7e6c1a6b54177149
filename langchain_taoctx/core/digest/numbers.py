"""Numbers as people write them: 1,234.50, 1.234,50, 1 234, (12), $5, 40%."""

import re
from collections.abc import Collection
from decimal import Decimal

_PLAIN = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,4})?")
_WRITTEN = re.compile(
    r"""(?P<sign>[-−+(]?) (?P<currency>[$€£¥￥₹]?) \s? (?P<inner>[-−]?)
        (?P<digits>[.,]?\d(?:[\d.,'’\s]{0,24}\d)?) (?P<exponent>[eE][-+]?\d{1,4})?
        (?P<unit>\s?[%$€£¥元]|\s(?:[a-zA-Z°]{1,2}|[A-Z]{3}))? (?P<end>[-)]?)""",
    re.VERBOSE,
)
# By decimal mark. Groups of two are Indian: 12,34,567.
_DIGITS = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d\d)*(?:[,'’\s]\d{3})+)(?:\.\d+)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.'’\s]\d{3})+)(?:,\d+)?"),
}
_SEPARATOR = re.compile(r"\D")


def read_number(value: str, mark: str) -> Decimal | None:
    """`value` exactly, if it is a number whose decimal mark is `mark`."""
    if mark == "." and _PLAIN.fullmatch(value):
        return Decimal(value)
    match = _WRITTEN.fullmatch(value)
    if not match or not _DIGITS[mark].fullmatch(match["digits"]):
        return None
    if (match["sign"] == "(") != (match["end"] == ")"):
        return None
    whole, _, fraction = match["digits"].partition(mark)
    sign = "-" if match["sign"].strip("+") or match["inner"] or match["end"] else ""
    return Decimal(f"{sign}0{_SEPARATOR.sub('', whole)}.{fraction}{match['exponent'] or ''}")


def is_number(value: str) -> bool:
    return any(read_number(value, mark) is not None for mark in ".,")


def units(values: Collection[str]) -> list[str]:
    """The currencies and units that `values` are written with."""
    written = (_WRITTEN.fullmatch(v) for v in values if not (v[0].isdigit() and v[-1].isdigit()))
    return sorted({(m["currency"] + (m["unit"] or "")).strip() for m in written if m} - {""})
