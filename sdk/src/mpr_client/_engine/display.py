"""Short, safe renderings of values, for a model or a person to read."""

import json
import re
from itertools import islice
from typing import Any

from .times import SECOND, UNITS, duration_text, timestamp_text
from .values import Duration, Timestamp, UnknownError, as_value

_LONGEST_TEXT = 60
_MOST_ITEMS = 4
_MOST_BITS = 128
_PLAIN_IDENTIFIER = re.compile(r"#?[\w.@-]{1,60}")


def show(value: Any, depth: int = 0) -> str:
    """The value much as JSON writes it, cut short. Text is quoted and escaped, so it cannot pose as our words."""
    try:
        value = as_value(value)
    except UnknownError:
        return "unreadable"
    if type(value) is str:
        return quote(value if len(value) <= _LONGEST_TEXT else value[:_LONGEST_TEXT] + "…")
    if type(value) is Timestamp:
        return timestamp_text(value)
    if type(value) is Duration:
        return _show_duration(value)
    if type(value) is int:
        return str(value) if value.bit_length() <= _MOST_BITS else "an enormous number"
    shown = _MOST_ITEMS if depth == 0 else 0
    if type(value) is list:
        return "[" + _joined([show(item, depth + 1) for item in islice(value, shown)], len(value)) + "]"
    if type(value) is dict:
        pairs = [f"{show(key)}: {show(item, depth + 1)}" for key, item in islice(value.items(), shown)]
        return "{" + _joined(pairs, len(value)) + "}"
    return json.dumps(value)


def quote(text: str) -> str:
    if not text.isprintable():
        return json.dumps(text)
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def show_identifier(value: Any) -> str:
    """An id as people write it, without quotes where it is plainly one word."""
    if type(value) is str and _PLAIN_IDENTIFIER.fullmatch(value):
        return value
    return show(value)


def thing_named_by(key: str) -> str | None:
    """What a key identifies: "reservation" for reservation_id, and nothing for a key such as email."""
    for suffix in ("_id", "Id", "_number"):
        if key.endswith(suffix) and key != suffix:
            return key.removesuffix(suffix).replace("_", " ")
    return None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _joined(parts: list[str], total: int) -> str:
    return ", ".join([*parts, "…"] if total > len(parts) else parts)


def _show_duration(value: Duration) -> str:
    if abs(value) < SECOND:
        return duration_text(value)
    hours, rest = divmod(abs(value), UNITS["h"])
    minutes, rest = divmod(rest, UNITS["m"])
    parts = zip((hours, minutes, rest // SECOND), "hms", strict=True)
    return ("-" if value < 0 else "") + "".join(f"{count}{unit}" for count, unit in parts if count)
