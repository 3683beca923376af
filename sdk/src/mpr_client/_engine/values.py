"""The values of the language: JSON's, timestamps and durations, and the ways in which one can be unknown.

Types are tested with `type(value) is`, never `isinstance`: to Python a boolean is an integer, and to CEL it is not.
"""

from typing import Any, Final

INT_MIN = -(2**63)
INT_MAX = 2**63 - 1

UNREADABLE = "$unreadable"
"""The key of an object that stands for data which could not be read. Being JSON, it reaches the backtest too."""


class UnknownError(Exception):
    """A part of a condition has no value. `&&`, `||`, `all` and `exists` may still decide without it."""


class Timestamp(int):
    """Nanoseconds since 1970 began, in UTC."""

    __slots__ = ()


class Duration(int):
    """Nanoseconds."""

    __slots__ = ()


class Deferred:
    """Stands in a map, a list or a variable for a value that is worked out, or found unknown, when it is read."""

    __slots__ = ()

    def resolve(self) -> Any:
        raise NotImplementedError


class Unreadable(Deferred):
    __slots__ = ("reason",)

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def resolve(self) -> Any:
        raise UnknownError(self.reason)


class _Unparsed(Unreadable):
    __slots__ = ()

    def __repr__(self) -> str:
        return "UNPARSED"

    def __reduce__(self) -> str:
        return "UNPARSED"


class _BooleanKey(Deferred):
    """Keeps `true` apart from `1` among the keys of a dict."""

    __slots__ = ("value",)

    def __init__(self, value: bool) -> None:
        self.value = value

    def resolve(self) -> bool:
        return self.value


UNPARSED: Final = _Unparsed("the arguments are not a JSON object")
BOOLEAN_KEYS: Final = {False: _BooleanKey(False), True: _BooleanKey(True)}

TYPE_NAMES: Final[dict[type, str]] = {
    type(None): "null",
    bool: "true or false",
    int: "a number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "an object",
    Timestamp: "a timestamp",
    Duration: "a duration",
}
KNOWN_TYPES: Final = frozenset(TYPE_NAMES)


def as_value(value: Any) -> Any:
    """Resolve a Deferred. Raises UnknownError for a value of a type that the language does not have."""
    if isinstance(value, Deferred):
        value = value.resolve()
    if type(value) not in KNOWN_TYPES:
        raise UnknownError(f"a Python {type(value).__name__} is not a JSON value")
    return value


def require_readable(value: Any) -> None:
    if type(value) is dict and UNREADABLE in value:
        raise UnknownError("a value could not be read as JSON")


def wrong_type(value: Any, expected: str) -> UnknownError:
    return UnknownError(f"{TYPE_NAMES.get(type(value), 'a foreign value')} stands where {expected} is due")


def checked_int(value: int) -> int:
    if INT_MIN <= value <= INT_MAX:
        return value
    raise UnknownError("an integer is out of range")


def as_double(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        raise UnknownError("an integer is out of range") from None
