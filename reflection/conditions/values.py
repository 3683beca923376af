"""Telling what a recorded value is, and writing values and field paths in CEL."""

import json
import math
import operator
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

MAX_FIELDS = 60

_INSTANT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?)?)?")
_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_RESERVED = frozenset(
    {"as", "break", "const", "continue", "else", "false", "for", "function", "if"}
    | {"import", "in", "let", "loop", "namespace", "null", "package", "return", "true"}
    | {"var", "void", "while"}
)

ORDERINGS: dict[str, tuple[Callable[[Any, Any], bool], str, str]] = {
    "<=": (operator.le, "is at most", ">"),
    "<": (operator.lt, "is less than", ">="),
    ">=": (operator.ge, "is at least", "<"),
    ">": (operator.gt, "is more than", "<="),
}
"""Each operator's function, its words, and its opposite."""
OPERATORS = ORDERINGS | {"==": (operator.eq, "is the same as", "!="), "!=": (operator.ne, "differs from", "==")}


def is_field_name(key: str) -> bool:
    """Whether a key looks like a field's name, and not like a map's key such as an id or an address."""
    return 0 < len(key) <= 40 and key.isprintable() and not re.search(r"\d\d|^\d|[@/#.]", key)


def select(cel: str, key: str) -> str:
    return f"{cel}.{key}" if is_selectable(key) else f"{cel}[{literal(key)}]"


def is_selectable(key: str) -> bool:
    return bool(_PLAIN_KEY.fullmatch(key)) and key not in _RESERVED


def literal(value: str | float) -> str:
    return json.dumps(value, ensure_ascii=False)


def is_number(value: object) -> bool:
    """False for booleans, NaN, and numbers too large to be exact."""
    return isinstance(value, int | float) and not isinstance(value, bool) and -1e15 < value < 1e15


def as_instant(value: object) -> datetime | None:
    """The time that CEL's `timestamp` would read from this text, or None."""
    if not isinstance(value, str) or not _INSTANT.fullmatch(value):
        return None
    try:
        time = datetime.fromisoformat(value)
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC) if 1900 < time.year < 9000 else None


def objects_in(value: object) -> Iterator[dict[str, Any]]:
    """Every object at any depth, in document order."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            if isinstance(child, dict | list):
                yield from objects_in(child)


def round_numbers(ordered: list[float]) -> list[float]:
    """The numbers of one or two significant digits that lie next to the values, the roundest first."""
    roundness: dict[float, tuple[int, float]] = {0: (0, 0)}
    for value in filter(None, ordered):
        exponent = math.floor(math.log10(max(abs(value), 1e-9))) - 1
        digits = abs(value) / 10.0**exponent
        for rank, step in enumerate((50, 10, 5, 1), start=1):
            for near in (math.floor(digits / step) * step, math.ceil(digits / step) * step):
                number = float(f"{math.copysign(near, value)}e{exponent}")
                key = int(number) if number.is_integer() else number
                roundness[key] = min(roundness.get(key, (rank, -abs(key))), (rank, -abs(key)))
    if all(float(value).is_integer() for value in ordered):
        roundness = {number: rank for number, rank in roundness.items() if isinstance(number, int)}
    return sorted(roundness, key=lambda number: (roundness[number], number))
