"""Reads the fields of a parsed record. Each `a_…` function converts one, or raises an error that names it."""

import json
import math
from datetime import datetime
from typing import Any, NoReturn

from memory import limits
from memory.errors import RefusedError, TooLargeError
from memory.formats.json_values import parse_json
from memory.formats.times import parse_time
from memory.text import digest_of, is_storable

Json = dict[str, Any]

_LARGEST_COUNT = 2**31 - 1


def refuse(field: str, problem: str) -> NoReturn:
    raise RefusedError(f"{field} {problem}.", field=field)


def an_object(value: object, field: str) -> Json:
    """An object; null stands for an empty one."""
    if value is None:
        return {}
    return value if isinstance(value, dict) else refuse(field, "must be an object")


def a_list(value: object, field: str) -> list[Any]:
    """A list; null stands for an empty one."""
    if value is None:
        return []
    return value if isinstance(value, list) else refuse(field, "must be a list")


def objects(value: object, field: str) -> list[Json]:
    items = a_list(value, field)
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            refuse(f"{field}[{index}]", "must be an object")
    return items


def a_name(value: object, field: str) -> str:
    """A short label, which a number may stand for: 41.0 is "41"."""
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        refuse(field, "must be a string")
    name = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    if len(name) > limits.NAME_CHARACTERS:
        raise TooLargeError(f"{field} is longer than the limit of {limits.NAME_CHARACTERS} characters.", field=field)
    if not is_storable(name):
        refuse(field, "must not hold NUL or a lone surrogate")
    return name


def a_task(value: object, field: str) -> str:
    """A task's name, from a name, an object or its instruction. A long one is cut, and ends with a digest."""
    if isinstance(value, dict | list):
        names = (dig(value, key) for key in ("id", "task_id", "name"))
        value = next((name for name in names if isinstance(name, str | int)), json.dumps(value, sort_keys=True))
    if isinstance(value, str) and len(text := value.strip()) > limits.NAME_CHARACTERS:
        value = f"{text[: limits.NAME_CHARACTERS - 10]}… {digest_of(text)[:8]}"
    return a_name(value, field)


def a_count(value: object, field: str) -> int | None:
    """A whole number that fits a 32-bit column."""
    number = a_number(value, field)
    if number is None:
        return None
    if not number.is_integer() or not 0 <= number <= _LARGEST_COUNT:
        refuse(field, f"must be a whole number from 0 to {_LARGEST_COUNT:,}")
    return int(number)


def a_number(value: object, field: str) -> float | None:
    """A finite number. NaN is how data frames write a missing one."""
    if value is None or value == "":
        return None
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        refuse(field, "must be a number")
    try:
        number = float(value)
    except (ValueError, OverflowError):
        refuse(field, "must be a number")
    if math.isinf(number):
        refuse(field, "must be a finite number")
    return None if math.isnan(number) else number


def a_reward(value: object, field: str) -> float | None:
    return float(value) if isinstance(value, bool) else a_number(value, field)


def a_flag(value: object, field: str) -> bool:
    if value is None:
        return False
    return value if isinstance(value, bool) else refuse(field, "must be true or false")


def a_time(value: object, field: str) -> datetime | None:
    if value is None or value == "":
        return None
    try:
        return parse_time(value)
    except RefusedError as error:
        raise RefusedError(f"{field}: {error.message}", field=field) from None


def a_log_time(value: object) -> datetime | None:
    """A log's timestamp, or None if it is unreadable: the episode can do without it."""
    try:
        return a_time(value, "timestamp")
    except RefusedError:
        return None


def as_list(value: object) -> list[Any]:
    """Unlike `a_list`, it takes anything else for an empty list."""
    return value if isinstance(value, list) else []


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def without(record: Json, *keys: str) -> Json:
    return {key: value for key, value in record.items() if key not in keys}


def dig(value: object, *keys: str) -> Any:
    """The value at a path of keys, or None where the path ends early."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def either(record: Json, *keys: str) -> Any:
    """The value of the first of several spellings of a key that is not null."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def decoded(value: object) -> Any:
    """The object or list that a string holds as JSON, perhaps encoded twice; else the value as it is."""
    inner = value
    while isinstance(inner, str) and inner.lstrip().startswith(("{", "[", '"')):
        try:
            inner = parse_json(inner)
        except RefusedError:
            return value
    return inner if isinstance(inner, dict | list) else value


def present(**values: object) -> Json:
    """The given values, without those that are null or empty."""
    return {key: value for key, value in values.items() if value not in (None, "", [], {})}
