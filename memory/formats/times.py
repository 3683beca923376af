"""Parses dates and times as people and programs write them."""

import re
from datetime import UTC, datetime, timedelta

from dateutil.parser import parse

from memory.errors import RefusedError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# dateutil knows only UTC and the machine's own zone. Names that mean several zones, such as CST and IST, are left out.
_ZONE_HOURS = {
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9},
}
_UNIX_TIME = re.compile(r"\d{9,11}(\.\d+)?|\d{13}|\d{16}|\d{19}")
_EXAMPLE = "Write it like 2024-05-15T15:00:00Z."


def parse_time(value: object) -> datetime:
    """A time in UTC, from a date in any unambiguous spelling or a Unix time. No zone means UTC."""
    text = " ".join(str(value).split())
    try:
        if len(text) > 100 or isinstance(value, list | dict):
            raise ValueError
        if isinstance(value, int | float) or _UNIX_TIME.fullmatch(text):
            return _unix_time(float(text))
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            time = _written_time(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, ArithmeticError):
        raise RefusedError(f"{str(value)[:80]!r} cannot be read as a time. {_EXAMPLE}") from None


def _unix_time(number: float) -> datetime:
    """Seconds, milliseconds, microseconds and nanoseconds do not overlap between 1973 and 5138."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if 10**8 <= number / per_second < 10**11:
            return EPOCH + timedelta(seconds=number / per_second)
    raise ValueError


def _written_time(text: str) -> datetime:
    # dateutil reads "GMT+2" as POSIX does, two hours behind; people and browsers mean two hours ahead.
    plain = re.sub(r"\s*(?:UTC|GMT)(?=[+-]\d)|\s*\([A-Za-z ]+\)$", " ", text)
    # Two defaults expose a missing day, month or year; two orders expose 01/02/2024.
    first = parse(plain, default=datetime(2000, 1, 1, tzinfo=UTC), tzinfos=_zone_offset)
    day_first = not plain[:4].isdecimal()
    second = parse(plain, default=datetime(2004, 3, 3, tzinfo=UTC), tzinfos=_zone_offset, dayfirst=day_first)
    if first != second:
        raise RefusedError(f"{text!r} is ambiguous: its day, month and year are not all clear. {_EXAMPLE}")
    return first


def _zone_offset(name: str | None, offset: int | None) -> int:
    if offset is not None or name is None:
        return offset or 0
    if name not in _ZONE_HOURS:
        raise RefusedError(f"The time zone {name} is unknown or ambiguous. Give an offset, such as +01:00.")
    return _ZONE_HOURS[name] * 3600
