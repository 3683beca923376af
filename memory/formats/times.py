"""Parses dates and times as people and programs write them."""

import re
from datetime import UTC, date, datetime, timedelta

from memory.errors import RefusedError

_ZONE_HOURS = {
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "UTC": 0, "GMT": 0, "Z": 0},
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME_EXAMPLE = "Write it like 2024-05-15T15:00:00Z."


def parse_time(value: object) -> datetime:
    """A time in UTC, from a date in any unambiguous spelling or a Unix time. No zone means UTC."""
    try:
        moment = _read_time(value)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, ArithmeticError):
        raise RefusedError(f"{str(value)[:80]!r} cannot be read as a time. {_TIME_EXAMPLE}") from None


def _read_time(value: object) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _unix_time(value)
    if not isinstance(value, str) or len(value) > 100:
        raise ValueError
    text = " ".join(value.split())
    if re.fullmatch(r"\d{9,11}(\.\d+)?|\d{13}|\d{16}|\d{19}", text):
        return _unix_time(float(text))
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _spelled_time(text)


def _unix_time(number: float) -> datetime:
    """Seconds, milliseconds, microseconds and nanoseconds do not overlap between 1973 and 5138."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if 10**8 <= number / per_second < 10**11:
            return _EPOCH + timedelta(seconds=number / per_second)
    raise ValueError


def _spelled_time(text: str) -> datetime:
    from dateutil import parser as dates  # Slow to import, and seldom needed.

    # dateutil reads "GMT+2" as POSIX does, two hours behind; people and browsers mean two hours ahead.
    plain = re.sub(r"\s*(?:UTC|GMT)(?=[+-]\d)", " ", re.sub(r"\s*\([A-Za-z ]+\)$", "", text))
    year_first = bool(re.match(r"\d{4}", plain))
    readings = set()
    # Two defaults expose a missing day, month or year; two orders expose 01/02/2024.
    for default, day_first in ((datetime(2000, 1, 1), False), (datetime(2004, 3, 3), not year_first)):  # noqa: DTZ001
        readings.add(dates.parse(plain, default=default, dayfirst=day_first, tzinfos=_zone_offset))
    if len(readings) > 1:
        raise RefusedError(f"{text!r} is ambiguous: its day, month and year are not all clear. {_TIME_EXAMPLE}")
    return readings.pop()


def _zone_offset(name: str | None, offset: int | None) -> int:
    if offset is not None or name is None:
        return offset or 0
    if name not in _ZONE_HOURS:
        raise RefusedError(f"The time zone {name} is unknown or ambiguous. Give an offset, such as +01:00.")
    return _ZONE_HOURS[name] * 3600
