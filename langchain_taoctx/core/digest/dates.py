"""Dates as people write them: 2024-03-10, 10/03/2024, 10 Mar 2024, 2024年3月10日."""

import re
from datetime import datetime, timedelta

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = rf"(?P<month>(?:{'|'.join(_MONTHS)})[a-z]{{0,6}})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:,? |[T:])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT)?(?P<zone>[-+]\d\d:?\d\d)?)?"
)
_FORMS = [
    re.compile(form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        rf"(?P<one>\d\d?)[-/.](?P<two>\d\d?)(?:[-/]|\.(?=\d{{4}})){_YEAR}",
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        rf"(?P<day>\d\d?)[-/ ]{_MONTH}[-/ ]{_YEAR}",
        rf"{_MONTH} (?P<day>\d\d?),? {_YEAR}",
    )
]


def read_date(value: str, day_first: bool) -> datetime | None:
    """`value` as a time to sort by, in UTC if it names a zone."""
    try:
        if value[4:5] == value[7:8] == "-":
            time = datetime.fromisoformat(value)
            return _in_utc(time) if time.tzinfo else time
    except (ValueError, OverflowError):
        pass
    match = next(filter(None, (form.fullmatch(value) for form in _FORMS)), None)
    try:
        return _time(match.groupdict(""), day_first) if match else None
    except (ValueError, OverflowError):  # such as a 13th month
        return None


def _time(parts: dict[str, str], day_first: bool) -> datetime:
    if "one" in parts:
        day, month = (parts["one"], parts["two"])[:: 1 if day_first else -1]
    else:
        day, month = parts["day"], parts["month"]
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900  # as POSIX does
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    zone = datetime.strptime(parts["zone"], "%z").tzinfo if parts["zone"] else None
    start = datetime(year, number, int(day), hour, int(parts["minute"] or 0), tzinfo=zone)
    return _in_utc(start) + timedelta(seconds=float(parts["second"].replace(",", ".") or 0))


def _in_utc(time: datetime) -> datetime:
    return time.replace(tzinfo=None) - (time.utcoffset() or timedelta())
