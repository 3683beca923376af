"""CEL's `int`, `double`, `string` and `bool`."""

import re
from typing import Any

from .facts import Evaluation
from .times import SECOND, duration_text, timestamp_text
from .values import Duration, Timestamp, UnknownError, as_double, checked_int, wrong_type

_INTEGER = re.compile(r"\s*[+-]?\d+\s*", re.ASCII)
_DOUBLE = re.compile(r"\s*[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)\s*", re.ASCII | re.IGNORECASE)
_BOOLEANS = {
    **dict.fromkeys(("true", "True", "TRUE", "t", "1"), True),
    **dict.fromkeys(("false", "False", "FALSE", "f", "0"), False),
}
_LONGEST_NUMBER = 400
_STEPS_TO_CONVERT = 20


def to_int(run: Evaluation, value: Any) -> int:
    if type(value) is int:
        return checked_int(value)
    if type(value) is float:
        if not -(2.0**63) < value < 2.0**63:
            raise UnknownError("an integer is out of range")
        return int(value)
    if type(value) is str:
        return checked_int(int(_number_text(run, value, _INTEGER, "a whole number")))
    if type(value) is Timestamp:
        return value // SECOND
    raise wrong_type(value, "a number")


def to_double(run: Evaluation, value: Any) -> float:
    if type(value) in (int, float):
        return as_double(value)
    if type(value) is str:
        return float(_number_text(run, value, _DOUBLE, "a number"))
    raise wrong_type(value, "a number")


def _number_text(run: Evaluation, text: str, pattern: re.Pattern[str], expected: str) -> str:
    run.charge(_STEPS_TO_CONVERT + min(len(text), _LONGEST_NUMBER))
    if len(text) > _LONGEST_NUMBER or not pattern.fullmatch(text):
        raise UnknownError(f"the text is not {expected}")
    return text


def to_string(run: Evaluation, value: Any) -> str:
    if type(value) is str:
        return value
    run.charge(_STEPS_TO_CONVERT)
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is int:
        return str(checked_int(value))
    if type(value) is float:
        if value != value:
            raise UnknownError("NaN has no agreed spelling")
        return _double_text(value)
    if type(value) is Timestamp:
        return timestamp_text(value)
    if type(value) is Duration:
        return duration_text(value)
    raise wrong_type(value, "text or a number")


def _double_text(value: float) -> str:
    """The shortest digits that give the value back. CEL turns to an exponent at a million, long before Python does."""
    if not 1e6 <= abs(value) < 1e16:
        return repr(value).removesuffix(".0")
    digits = repr(abs(value)).replace(".", "").rstrip("0")
    return f"{value:.{len(digits) - 1}e}"


def to_bool(run: Evaluation, value: Any) -> bool:
    if type(value) is bool:
        return value
    if type(value) is str and value in _BOOLEANS:
        return _BOOLEANS[value]
    raise wrong_type(value, "true or false")
