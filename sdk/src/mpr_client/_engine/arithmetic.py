"""Arithmetic on numbers, text, lists and times. Integers have 64 bits, and overflow is unknown."""

import math
import operator
from collections.abc import Callable
from typing import Any

from .facts import Evaluation
from .times import checked_duration, checked_timestamp
from .values import TYPE_NAMES, Duration, Timestamp, UnknownError, as_double, as_value, checked_int, wrong_type

_NUMBERS = (int, float)
_STEPS_PER_TERM = 4


def add(run: Evaluation, left: Any, right: Any) -> Any:
    kinds = (type(left), type(right))
    if kinds == (int, int):
        return checked_int(checked_int(left) + checked_int(right))
    if kinds == (str, str):
        run.charge_text(left)
        run.charge_text(right)
        return left + right
    if kinds == (list, list):
        run.charge(len(left) + len(right))
        return left + right
    if kinds in ((Timestamp, Duration), (Duration, Timestamp)):
        return checked_timestamp(left + right)
    if kinds == (Duration, Duration):
        return checked_duration(left + right)
    return _in_decimal(operator.add, *_doubles(left, right, "added to"))


def subtract(run: Evaluation, left: Any, right: Any) -> Any:
    kind = type(left)
    if kind is type(right):
        if kind is int:
            return checked_int(checked_int(left) - checked_int(right))
        if kind is Timestamp or kind is Duration:
            return checked_duration(left - right)
    if kind is Timestamp and type(right) is Duration:
        return checked_timestamp(left - right)
    right, left = _doubles(right, left, "taken from")
    return _in_decimal(operator.sub, left, right)


def multiply(run: Evaluation, left: Any, right: Any) -> Any:
    if type(left) is int and type(right) is int:
        return checked_int(checked_int(left) * checked_int(right))
    return _in_decimal(operator.mul, *_doubles(left, right, "multiplied by"))


def divide(run: Evaluation, left: Any, right: Any) -> Any:
    if type(left) is int and type(right) is int:
        return _truncated_quotient(left, right)
    left, right = _doubles(left, right, "divided by")
    if right == 0:
        return left * math.copysign(math.inf, right)
    return _in_decimal(operator.truediv, left, right)


def remainder(run: Evaluation, left: Any, right: Any) -> Any:
    if type(left) is int and type(right) is int:
        return left - right * _truncated_quotient(left, right)
    if type(left) is float and type(right) is float:
        raise UnknownError("a remainder needs a whole number")
    left, right = _doubles(left, right, "divided by")
    if right == 0 or not math.isfinite(left):
        raise UnknownError("the remainder is undefined")
    return math.fmod(left, right)


def negate(run: Evaluation, value: Any) -> Any:
    if type(value) is int:
        return checked_int(-value)
    if type(value) is float:
        return -value
    raise wrong_type(value, "a number")


def total(run: Evaluation, items: Any) -> Any:
    if type(items) is not list:
        raise wrong_type(items, "a list")
    run.charge(_STEPS_PER_TERM * len(items))
    terms = [as_value(item) for item in items]
    for term in terms:
        if type(term) not in _NUMBERS:
            raise wrong_type(term, "a number")
    if all(type(term) is int for term in terms):
        return checked_int(sum(terms))
    # From left to right, as `+` would. The built-in sum rounds differently from one Python to the next.
    result = 0.0
    for term in terms:
        result = _in_decimal(operator.add, result, as_double(term))
    return result


def _in_decimal(operation: Callable[[Any, Any], Any], left: float, right: float) -> float:
    """Work on the decimals that the numbers were written as, so that 34.38 + 34.20 + 31.42 is 100 and no more."""
    binary: float = operation(left, right)
    if not binary or not math.isfinite(binary) or (left.is_integer() and right.is_integer()):
        return binary
    # A double keeps any decimal of 15 digits. One that needs more came from arithmetic, and not from a person.
    one, other = f"{left:.15g}", f"{right:.15g}"
    if float(one) != left or float(other) != right or math.isinf(right):
        return binary
    from decimal import Context, Decimal, localcontext  # Slow to import.

    with localcontext(Context(prec=40, traps=[])):  # The application's own context may round or raise.
        return float(operation(Decimal(one), Decimal(other)))


def _truncated_quotient(left: int, right: int) -> int:
    if right == 0:
        raise UnknownError("a number is divided by zero")
    quotient = abs(checked_int(left)) // abs(checked_int(right))
    return checked_int(quotient if (left < 0) == (right < 0) else -quotient)


def _doubles(one: Any, other: Any, verb: str) -> tuple[float, float]:
    if type(one) in _NUMBERS and type(other) in _NUMBERS:
        return as_double(one), as_double(other)
    raise UnknownError(f"{TYPE_NAMES[type(one)]} cannot be {verb} {TYPE_NAMES[type(other)]}")
