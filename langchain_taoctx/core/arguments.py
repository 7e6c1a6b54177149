"""Checks on what callers pass. Each error names the argument."""

import reprlib
from datetime import UTC, datetime
from numbers import Integral
from typing import TypeVar
from uuid import UUID

from langchain_taoctx.core.errors import UsageError

MAX_TEXT_CHARS = 25_000_000
MAX_NAME_CHARS = 1_000

T = TypeVar("T")
Name = str | int | UUID


def wrong(argument: str, expected: str, value: object) -> UsageError:
    return UsageError(f"`{argument}` must be {expected}, not {reprlib.repr(value)}.")


def check_text(argument: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong(argument, "a string", value)
    check_size(argument, len(value))
    return value


def check_size(argument: str, characters: int) -> None:
    if characters > MAX_TEXT_CHARS:
        raise UsageError(
            f"`{argument}` is too large: {characters:,} characters, "
            f"and the limit is {MAX_TEXT_CHARS:,}. Split it."
        )


def check_count(argument: str, value: object, minimum: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise wrong(argument, f"a whole number, {minimum} or more", value)
    return int(value)


def check_name(argument: str, value: object) -> str | None:
    """An id as a string. `None` and the empty string both mean that there is none."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Name) or len(str(value)) > MAX_NAME_CHARS:
        raise wrong(argument, f"a string of at most {MAX_NAME_CHARS:,} characters", value)
    return str(value) or None


def check_callback(argument: str, value: T) -> T:
    if value is not None and not callable(value):
        raise wrong(argument, "a function", value)
    return value


def check_time(argument: str, value: object) -> datetime:
    """An aware time: naive means UTC, and `None` the present."""
    if value is None:
        return datetime.now(UTC)
    if not isinstance(value, datetime):
        raise wrong(argument, "a datetime", value)
    return value if value.utcoffset() is not None else value.replace(tzinfo=UTC)
