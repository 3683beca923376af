"""Timestamps and durations: reading, writing and taking them apart."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

from .facts import Evaluation
from .values import INT_MAX, INT_MIN, Duration, Timestamp, UnknownError, wrong_type

SECOND = 10**9
UNITS = {"h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_EARLIEST = -62_135_596_800 * SECOND
_LATEST = 253_402_300_800 * SECOND - 1
_LONGEST_TEXT = 100
_STEPS_TO_PARSE = 20
_STEPS_TO_FIND_ZONE = 1000

_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"
_ZONED = rf"[Tt]{_CLOCK}:\d\d(?:\.(\d{{1,9}}))?(?:[Zz]|[+-]{_CLOCK}|[+-](?:[01]\d|2[0-3])(?:[0-5]\d)?)"
_UNZONED = rf"(?:[Tt ]{_CLOCK}(?::\d\d(?:\.(\d{{1,9}}))?)?)?"
_TIMESTAMP = re.compile(rf"\d{{4}}-\d\d-\d\d(?:{_UNZONED}|{_ZONED})", re.ASCII)
_DURATION_TERM = re.compile(r"(?=\.?\d)(\d*)(?:\.(\d*))?(ns|us|ms|h|m|s)", re.ASCII)
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_DURATION_TERM.pattern})+)", re.ASCII)
_OFFSET = re.compile(r"([+-]?)([01]\d|2[0-3]):([0-5]\d)", re.ASCII)

_TIMESTAMP_PARTS: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda time: time.year,
    "getMonth": lambda time: time.month - 1,
    "getDate": lambda time: time.day,
    "getDayOfMonth": lambda time: time.day - 1,
    "getDayOfWeek": lambda time: time.isoweekday() % 7,
    "getDayOfYear": lambda time: time.timetuple().tm_yday - 1,
    "getHours": lambda time: time.hour,
    "getMinutes": lambda time: time.minute,
    "getSeconds": lambda time: time.second,
    "getMilliseconds": lambda time: time.microsecond // 1000,
}
_DURATION_PARTS: dict[str, Callable[[int], int]] = {
    "getHours": lambda length: length // UNITS["h"],
    "getMinutes": lambda length: length // UNITS["m"],
    "getSeconds": lambda length: length // SECOND,
    "getMilliseconds": lambda length: length % SECOND // UNITS["ms"],
}


def checked_timestamp(nanoseconds: int) -> Timestamp:
    if _EARLIEST <= nanoseconds <= _LATEST:
        return Timestamp(nanoseconds)
    raise UnknownError("a timestamp is outside the years 1 to 9999")


def checked_duration(nanoseconds: int) -> Duration:
    if INT_MIN <= nanoseconds <= INT_MAX:
        return Duration(nanoseconds)
    raise UnknownError("a duration is longer than 292 years")


def in_utc(time: datetime) -> datetime:
    """As on the server, a time with no zone is UTC."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def from_datetime(time: datetime) -> Timestamp:
    since = time - (_NAIVE_EPOCH if time.tzinfo is None else _EPOCH)
    return checked_timestamp((since.days * 86_400 + since.seconds) * SECOND + since.microseconds * 1000)


def to_timestamp(run: Evaluation, value: Any) -> Timestamp:
    if type(value) is str:
        run.charge(_STEPS_TO_PARSE)
        return _parse_timestamp(value)
    if type(value) is int:
        return checked_timestamp(value * SECOND)
    if type(value) is Timestamp:
        return value
    raise wrong_type(value, "a timestamp")


def _parse_timestamp(text: str) -> Timestamp:
    match = _TIMESTAMP.fullmatch(text) if len(text) <= _LONGEST_TEXT else None
    try:
        time = datetime.fromisoformat(text.upper()) if match else None
    except ValueError:
        time = None
    if match is None or time is None:
        raise UnknownError("a timestamp is written like 2024-05-15T15:00:00Z")
    timestamp = from_datetime(time)
    fraction = match[1] or match[2]
    return Timestamp(timestamp + int(fraction[6:9].ljust(3, "0"))) if fraction else timestamp


def to_duration(run: Evaluation, value: Any) -> Duration:
    if type(value) is Duration:
        return value
    if type(value) is not str:
        raise wrong_type(value, "a duration")
    run.charge(_STEPS_TO_PARSE + 5 * min(len(value), _LONGEST_TEXT))
    if len(value) > _LONGEST_TEXT or not _DURATION.fullmatch(value):
        raise UnknownError("a duration is written like 24h or 1h30m, in h, m, s, ms, us and ns")
    nanoseconds = 0
    for digits, fraction, unit in _DURATION_TERM.findall(value):
        term, rest = divmod(int(digits + fraction) * UNITS[unit], 10 ** len(fraction))
        if rest:
            raise UnknownError("a duration is a whole number of nanoseconds")
        nanoseconds += term
    return checked_duration(-nanoseconds if value[0] == "-" else nanoseconds)


def timestamp_text(value: Timestamp) -> str:
    seconds, nanoseconds = divmod(value, SECOND)
    return f"{(_NAIVE_EPOCH + timedelta(seconds=seconds)).isoformat()}{_fraction_text(nanoseconds)}Z"


def duration_text(value: Duration) -> str:
    seconds, nanoseconds = divmod(abs(value), SECOND)
    return f"{'-' if value < 0 else ''}{seconds}{_fraction_text(nanoseconds)}s"


def _fraction_text(nanoseconds: int) -> str:
    return f".{nanoseconds:09d}".removesuffix("000").removesuffix("000") if nanoseconds else ""


def time_part(name: str) -> Callable[..., int]:
    """The function behind `getHours` and the like."""

    def part(run: Evaluation, value: Any, *zone: Any) -> int:
        if type(value) is Duration and not zone and name in _DURATION_PARTS:
            return _DURATION_PARTS[name](abs(value)) * (-1 if value < 0 else 1)
        if type(value) is not Timestamp:
            raise wrong_type(value, "a timestamp")
        run.charge(_STEPS_TO_PARSE)
        time = _EPOCH + timedelta(microseconds=value // 1000)
        try:
            return _TIMESTAMP_PARTS[name](time.astimezone(find_zone(run, *zone)) if zone else time)
        except OverflowError:
            raise UnknownError("a timestamp is outside the years 1 to 9999") from None

    return part


def find_zone(run: Evaluation, name: Any) -> tzinfo:
    if type(name) is not str:
        raise wrong_type(name, "a time zone")
    if name == "UTC":
        return UTC
    if offset := _OFFSET.fullmatch(name):
        shift = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-shift if offset[1] == "-" else shift)
    from zoneinfo import ZoneInfo

    run.charge(_STEPS_TO_FIND_ZONE)
    # "localtime" is a file among the zones, and would make the verdict depend on the machine.
    if len(name) <= _LONGEST_TEXT and name[:1].isupper():
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError, ImportError, TypeError):
            pass
    raise UnknownError("a time zone is written like Europe/London or +01:00")
