"""Stored times are whole microseconds since 1970, which convert to datetimes without loss."""

import time
from datetime import UTC, datetime, timedelta

MINUTE = 60_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_TTL = 1_000 * 365 * 24 * 60  # so that an expiry is always a valid date


def now() -> int:
    return time.time_ns() // 1_000


def expiry(start: int, ttl: float | None) -> int | None:
    return None if ttl is None else start + int(min(ttl, _LONGEST_TTL) * MINUTE)


def to_datetime(moment: int) -> datetime:
    return _EPOCH + timedelta(microseconds=moment)


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)
