"""Parses one JSON value, within the limits."""

import json
import sys
from typing import Any

from memory import limits
from memory.errors import RefusedError, TooLargeError
from memory.formats.text import decode_text

TOO_DEEP = f"The JSON is nested more than {limits.JSON_DEPTH} deep, which is the limit."
TOO_MANY_DIGITS = f"A number has more than {sys.get_int_max_str_digits():,} digits, which is the limit."


def parse_json(data: bytes | str, *, any_depth: bool = False) -> Any:
    """Parse JSON, keeping NUL, lone surrogates, NaN and large integers.

    This is the standard library's parser because orjson rounds large integers and ijson replaces lone surrogates.
    With `any_depth`, it is for the caller to `check_depth` each part.
    """
    text = data if isinstance(data, str) else decode_text(data)
    try:
        value = json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise RefusedError(describe_json_error(error.msg, error.lineno, error.colno)) from None
    except RecursionError:
        raise TooLargeError(TOO_DEEP) from None
    except ValueError:
        raise TooLargeError(TOO_MANY_DIGITS) from None
    if not any_depth and text.count("{") + text.count("[") > limits.JSON_DEPTH:
        check_depth(value)
    return value


def describe_json_error(cause: str, line: int, column: int) -> str:
    cause = cause.removesuffix(" at")
    return f"This is not valid JSON: {cause[0].lower()}{cause[1:]} at line {line}, column {column}."


def check_depth(value: object, *, field: str = "") -> None:
    """Refuse a parsed value that is nested past the limit."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.JSON_DEPTH):
        items = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        if not (level := [item for item in items if isinstance(item, (dict, list))]):
            return
    raise TooLargeError(TOO_DEEP, field=field)
