"""The days that a question names: "on 10 March 2024", "last week", "三天前"."""

import calendar
import re
from collections.abc import Callable
from datetime import date, timedelta

Period = tuple[date, date]  # both days included

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_WORDS = "one two three four five six seven eight nine ten".split()  # noqa: SIM905
_NUMBERS = {word: n for row in (_WORDS, "一二三四五六七八九十") for n, word in enumerate(row, 1)}
_NUMBERS |= {"a": 1, "两": 2, "a couple of": 2, "a few": 3, "几": 3}
_NUMBER = rf"(?P<number>\d{{1,3}}|{'|'.join(_NUMBERS)})"
_UNITS = {"day": 1, "week": 7, "month": 30, "year": 365}
_UNITS |= {"天": 1, "周": 7, "星期": 7, "月": 30, "年": 365}
_UNIT = rf"(?P<unit>{'|'.join(_UNITS)})"
_DAYS_BACK = {"day before yesterday": 2, "yesterday": 1, "last night": 1, "earlier today": 0}
_DAYS_BACK |= {"this morning": 0, "前天": 2, "昨天": 1, "昨晚": 1, "今天早": 0, "今天上午": 0}
_ASKS_WHEN = re.compile(
    r"(?i)^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|date|day)\b|\bago\b"
    r"|什么时候|何时|多久|哪一?[天年]|几[号月]"
)
_SAYS_WHEN = re.compile(
    r"\b(?:[a-z]+day|to(?:night|morrow)|ago|recently|last|next|since|just|week|month|year|(?:19|20)\d\d)"
    r"(?:end|s)?\b|[昨今明前][天晚年]|[上下这]个?[周月]|最近|刚刚?|\d[年月日号]"
)


def find_period(text: str, today: date, latest: date | None = None) -> Period | None:
    """The period of the most specific time expression in `text`, if it has one.

    A date with no year is the last such one up to `latest`, by default today.
    """
    for pattern, read in _EXPRESSIONS:
        if match := pattern.search(text.lower()):
            try:
                anchor = min(today, latest or today) if read is _calendar else today
                return read({k: v for k, v in match.groupdict().items() if v}, anchor)
            except (ValueError, OverflowError):  # such as 31 February
                continue
    return None


def asks_when(text: str) -> bool:
    return bool(_ASKS_WHEN.search(text))


def says_when(text: str) -> bool:
    return bool(_SAYS_WHEN.search(text.lower()))


def _calendar(found: dict[str, str], today: date) -> Period:
    if "month" not in found:
        return date(int(found["year"]), 1, 1), date(int(found["year"]), 12, 31)
    name = found["month"]
    month = int(name) if name.isdigit() else _MONTHS.index(name[:3]) + 1
    day = int(found.get("day", 1))
    year = int(found.get("year", today.year - ((month, day) > (today.month, today.day))))
    last = day if "day" in found else calendar.monthrange(year, month)[1]
    return date(year, month, day), date(year, month, last)


def _ago(found: dict[str, str], today: date) -> Period:
    unit = _UNITS[found["unit"]]
    middle, slack = today - timedelta(_number(found) * unit), timedelta(max(1, unit // 2))
    return middle - slack, middle + slack


def _past(found: dict[str, str], today: date) -> Period:
    return today - timedelta(_number(found) * _UNITS[found["unit"]]), today


def _previous(found: dict[str, str], today: date) -> Period:
    """The calendar week, month or year before this one."""
    unit = _UNITS[found["unit"]]
    first = _start_of(_start_of(today, unit) - timedelta(1), unit)
    return first, _start_of(today, unit) - timedelta(1)


def _current(found: dict[str, str], today: date) -> Period:
    return _start_of(today, _UNITS[found["unit"]]), today


def _weekday(found: dict[str, str], today: date) -> Period:
    day = today - timedelta((today.weekday() - _WEEKDAYS.index(found["name"]) - 1) % 7 + 1)
    return day, day


def _named_day(found: dict[str, str], today: date) -> Period:
    day = today - timedelta(_DAYS_BACK[found["name"]])
    return day, day


def _number(found: dict[str, str]) -> int:
    word = found.get("number", "1")
    return _NUMBERS.get(word) or int(word)


def _start_of(day: date, unit: int) -> date:
    starts = {7: day - timedelta(day.weekday()), 30: day.replace(day=1), 365: date(day.year, 1, 1)}
    return starts.get(unit, day)


_EXPRESSIONS: list[tuple[re.Pattern[str], Callable[[dict[str, str], date], Period]]] = [
    (re.compile(pattern, re.ASCII), read)
    for pattern, read in [
        (rf"{_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)", _calendar),
        (rf"(?:{_YEAR} ?年 ?)?(?P<month>\d\d?) ?月(?: ?(?P<day>\d\d?) ?[日号])?", _calendar),
        (rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?", _calendar),
        (rf"\b{_MONTH} {_DAY}(?:,? ?{_YEAR})?", _calendar),
        (rf"\b{_MONTH},? (?:of )?{_YEAR}", _calendar),
        (rf"\b(?:in|of|during|last|early|late|mid)[ -]{_MONTH}", _calendar),
        (rf"(?<![a-z]){_NUMBER} ?个?{_UNIT}(?:s? ago|[以之]?前)", _ago),
        (rf"(?:\bpast |\bthe last |最近|过去)(?:{_NUMBER} ?个?)?{_UNIT}(?!end)", _past),
        (rf"(?:\blast |上个?|去(?=年)){_UNIT}", _previous),
        (rf"(?:\bthis |这个?|本|今(?=年))(?!day|天){_UNIT}(?!end)", _current),
        (rf"\b(?:last|on) (?P<name>{'|'.join(_WEEKDAYS)})\b", _weekday),
        (rf"(?P<name>{'|'.join(_DAYS_BACK)})", _named_day),
        (rf"\b(?:in|of|during) {_YEAR}\b", _calendar),
        (rf"{_YEAR} ?年", _calendar),
    ]
]
