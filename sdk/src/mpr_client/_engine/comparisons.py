"""Equality, order and membership, as CEL defines them."""

from collections.abc import Callable
from typing import Any

from .facts import CHARACTERS_PER_STEP, Evaluation
from .json_values import MAX_NESTING
from .values import (
    BOOLEAN_KEYS,
    KNOWN_TYPES,
    TYPE_NAMES,
    Duration,
    Timestamp,
    UnknownError,
    as_double,
    as_value,
    require_readable,
    wrong_type,
)

_NUMBERS = (int, float)
_ORDERED = frozenset({int, bool, Timestamp, Duration})
_NAN = "NaN is not a number to compare"
# What Pydantic, and so most frameworks, would hand to a tool as a boolean.
_BOOLEAN_WORDS = {True: ("true", "t", "yes", "y", "on", "1"), False: ("false", "f", "no", "n", "off", "0")}
_STEPS_PER_ITEM = 3


def equal(run: Evaluation, left: Any, right: Any, depth: int = 0) -> bool:
    kind = type(left)
    if kind is not type(right) or kind not in KNOWN_TYPES:
        left, right = as_value(left), as_value(right)
        kind = type(left)
        if kind is not type(right):
            return _equal_across_types(run, left, right)
    if kind is str:
        if len(left) != len(right):
            return False
        if len(left) >= CHARACTERS_PER_STEP:
            run.charge_text(left)
    elif kind is float:
        if left != left or right != right:
            run.note_ambiguity(_NAN)
    elif kind is list or kind is dict:
        return _equal_containers(run, left, right, depth)
    same: bool = left == right
    return same


def unequal(run: Evaluation, left: Any, right: Any) -> bool:
    return not equal(run, left, right)


def _equal_across_types(run: Evaluation, left: Any, right: Any) -> bool:
    require_readable(left)
    require_readable(right)
    if type(left) is bool or type(right) is bool:
        flag, other = (left, right) if type(left) is bool else (right, left)
        if (type(other) in _NUMBERS and other == flag) or (
            type(other) is str and other[:6].lower() in _BOOLEAN_WORDS[flag]
        ):
            run.note_ambiguity(f"{TYPE_NAMES[type(other)]} is compared with true or false")
    if type(left) not in _NUMBERS:
        left, right = right, left
    if type(left) not in _NUMBERS:
        return False
    if type(right) in _NUMBERS:
        return equal(run, as_double(left), as_double(right))
    if left != left:
        run.note_ambiguity(_NAN)
    if type(right) is str and _parses_to(run, right, left):
        run.note_ambiguity("text stands where a number is due")
    return False


def _parses_to(run: Evaluation, text: str, number: float) -> bool:
    run.charge(_STEPS_PER_ITEM + len(text) // CHARACTERS_PER_STEP)
    try:
        return float(text) == number
    except ValueError:
        return False


def _equal_containers(run: Evaluation, left: Any, right: Any, depth: int) -> bool:
    require_readable(left)
    require_readable(right)
    if len(left) != len(right):
        return False
    if depth >= MAX_NESTING:
        raise UnknownError(f"a value is nested more than {MAX_NESTING} deep")
    run.charge(_STEPS_PER_ITEM * len(left))
    if type(left) is list:
        return all(equal(run, one, other, depth + 1) for one, other in zip(left, right, strict=True))
    run.charge(sum(len(key) for key in left if type(key) is str) // CHARACTERS_PER_STEP)
    return left.keys() == right.keys() and all(equal(run, item, right[key], depth + 1) for key, item in left.items())


def ordering(test: Callable[[Any, Any], bool]) -> Callable[[Evaluation, Any, Any], bool]:
    def compare(run: Evaluation, left: Any, right: Any) -> bool:
        kind = type(left)
        if kind is type(right):
            if kind in _ORDERED:
                return test(left, right)
            if kind is str:
                run.charge_text(left if len(left) < len(right) else right)
                return test(left, right)
        if kind in _NUMBERS and type(right) in _NUMBERS:
            if left != left or right != right:
                run.note_ambiguity(_NAN)
            return test(as_double(left), as_double(right))
        raise UnknownError(f"{TYPE_NAMES[kind]} cannot be compared with {TYPE_NAMES[type(right)]}")

    return compare


def is_in(run: Evaluation, value: Any, container: Any) -> bool:
    if type(container) is dict:
        require_readable(container)
        return map_key(run, value) in container
    if type(container) is not list:
        raise wrong_type(container, "a list or an object")
    run.charge(_STEPS_PER_ITEM * len(container))
    unknown = None
    for item in container:
        try:
            if equal(run, value, item):
                return True
        except UnknownError as error:
            run.charge(_STEPS_PER_ITEM)
            unknown = error
    if unknown:
        raise unknown
    return False


def map_key(run: Evaluation, value: Any) -> object:
    """The value as a key of a dict."""
    kind = type(value)
    if kind is str:
        run.charge_text(value)
    elif kind is bool:
        return BOOLEAN_KEYS[value]
    elif kind not in _NUMBERS:
        raise wrong_type(value, "a key")
    elif value != value:
        run.note_ambiguity(_NAN)
    return value
