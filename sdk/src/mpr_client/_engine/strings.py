"""The functions that are taken from CEL's strings extension."""

from string import ascii_lowercase, ascii_uppercase
from typing import Any

from .facts import CHARACTERS_PER_STEP, Evaluation
from .values import wrong_type

_TO_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_TO_UPPER = str.maketrans(ascii_lowercase, ascii_uppercase)
# Unicode's White_Space. Python's own `strip` would also take U+001C to U+001F.
_WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def lower_ascii(run: Evaluation, text: Any) -> str:
    return _text(run, text).translate(_TO_LOWER)


def upper_ascii(run: Evaluation, text: Any) -> str:
    return _text(run, text).translate(_TO_UPPER)


def trim(run: Evaluation, text: Any) -> str:
    return _text(run, text).strip(_WHITE_SPACE)


def split(run: Evaluation, text: Any, separator: Any, limit: Any = -1) -> list[str]:
    """At most `limit` parts, unless that is negative. An empty separator splits it into characters."""
    string, separator = _text(run, text), _text(run, separator)
    count = _at_most(string.count(separator) + 1 if separator else len(string) or 1, limit)
    run.charge(count)
    if count == 0:
        return []
    return string.split(separator, count - 1) if separator else [*string[: count - 1], string[count - 1 :]]


def replace(run: Evaluation, text: Any, old: Any, new: Any, limit: Any = -1) -> str:
    string, old, new = _text(run, text), _text(run, old), _text(run, new)
    count = _at_most(string.count(old), limit)
    run.charge(count * len(new) // CHARACTERS_PER_STEP)
    return string.replace(old, new, count)


def _text(run: Evaluation, value: Any) -> str:
    if type(value) is not str:
        raise wrong_type(value, "text")
    run.charge_text(value)
    return value


def _at_most(count: int, limit: Any) -> int:
    if type(limit) is not int:
        raise wrong_type(limit, "a whole number")
    return count if limit < 0 else min(count, limit)
