"""Turns what an agent's own code passes and returns into the JSON that a model, and the server, would see."""

import dataclasses
import json
import reprlib
import sys
from collections.abc import Mapping, Sequence, Set, ValuesView
from datetime import date, time
from enum import Enum
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any

from .values import UNPARSED, UNREADABLE

MAX_NESTING = 64
_SCALARS = frozenset({str, int, float, bool, type(None)})
_DESCRIPTION_CHARACTERS = 10_000

to_json_text = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def read_arguments(args: object) -> Any:
    """A copy of a call's arguments as a JSON object, from a mapping or from JSON text; otherwise UNPARSED.

    Blank text is an empty object: some providers send it for a tool without parameters.
    """
    if isinstance(args, str):
        return _parse_arguments(args.removeprefix("\ufeff"))
    try:
        arguments = _copy(args, MAX_NESTING, True)
    except Exception:  # Reading a foreign object runs its code.
        return UNPARSED
    return arguments if type(arguments) is dict and UNREADABLE not in arguments else UNPARSED


def _parse_arguments(text: str) -> Any:
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        return UNPARSED if text.strip() else {}
    if type(arguments) is not dict or (text.count("{") + text.count("[") > MAX_NESTING and is_too_deep(arguments)):
        return UNPARSED
    return arguments


def to_json_value(value: object) -> Any:
    """A deep copy made of JSON types alone, so that later changes to `value` cannot reach it.

    Records of any kind become objects; other collections, lists; a Decimal, a number; dates and times, ISO 8601 text;
    an Enum, its value; a UUID, a path and their like, text. Anything else is `unreadable`.
    Raises ValueError past 64 levels, as in a cycle.
    """
    return _copy(value, MAX_NESTING, False)


def unreadable(value: object) -> dict[str, str]:
    """The JSON that stands for a value whose fields cannot be read, and which is unknown to a constraint."""
    try:
        description = str(value)
    except Exception:
        description = f"<{type(value).__name__}>"
    return {UNREADABLE: description[:_DESCRIPTION_CHARACTERS]}


def as_key(key: object) -> str:
    plain = _copy(key, MAX_NESTING, False)
    if plain is None:
        return "null"
    if type(plain) is dict and UNREADABLE in plain:
        return reprlib.repr(key)
    return str(plain).lower() if type(plain) is bool else str(plain)


def is_too_deep(value: Any, levels: int = MAX_NESTING) -> bool:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(levels):
        level = [
            item
            for parent in level
            for item in (parent.values() if type(parent) is dict else parent)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return False
    return True


def _copy(value: Any, depth_left: int, as_sent: bool) -> Any:
    kind = type(value)
    if kind in _SCALARS:
        return value
    if depth_left == 0:
        raise ValueError(f"the value is nested more than {MAX_NESTING} deep")
    if kind is dict:
        return {
            key if type(key) is str else as_key(key): _copy(item, depth_left - 1, as_sent)
            for key, item in value.items()
        }
    if kind is list:
        return [_copy(item, depth_left - 1, as_sent) for item in value]
    plain = _as_sent(value) if as_sent and _is_pydantic(value) else _unwrap(value)
    return _copy(plain, depth_left if type(plain) in (dict, list) else depth_left - 1, as_sent)


def _unwrap(value: Any) -> Any:
    """The outermost level of a foreign value, as a JSON type."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray):
        return value.decode("utf-8", "replace")
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, type):
        return str(value)
    # No Decimal can exist unless its module was imported, which is slow enough to avoid.
    if "decimal" in sys.modules and isinstance(value, sys.modules["decimal"].Decimal):
        return float("nan") if value.is_nan() else float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=repr)
    return _unwrap_record(value)


def _unwrap_record(value: Any) -> Any:
    kind = type(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(kind, "__attrs_attrs__"):
        # A field that is kept out of the repr is often a secret.
        return {field.name: getattr(value, field.name) for field in kind.__attrs_attrs__ if field.repr}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    for method in ("model_dump", "_asdict", "tolist"):
        if callable(getattr(kind, method, None)):
            return getattr(value, method)()
    if _is_pydantic(value):  # Version 1.
        fields = value.dict()
        return fields.get("__root__", fields)
    if all(hasattr(kind, name) for name in ("keys", "__getitem__", "__len__")):  # A database's row.
        return dict(value)
    if isinstance(value, Sequence | ValuesView):
        return list(value)
    return str(value) if _is_fully_shown_by_str(value) else unreadable(value)


def _is_fully_shown_by_str(value: object) -> bool:
    """Whether an object's text says all that there is to it, as a UUID's, a path's or a URL's does."""
    kind = type(value)
    names = [*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ())]
    has_fields = any(not name.startswith("_") for name in names)
    return kind.__str__ is not object.__str__ and (kind.__module__ == "uuid" or not has_fields)


def _is_pydantic(value: object) -> bool:
    return hasattr(type(value), "__pydantic_fields_set__") or hasattr(type(value), "__fields_set__")


def _as_sent(model: Any) -> Any:
    """A Pydantic model as a language model wrote it, and a trace has it: by alias, and without unset defaults."""
    kind = type(model)
    if getattr(kind, "__pydantic_root_model__", False):
        return model.root
    if not hasattr(kind, "model_fields"):
        fields = model.dict(by_alias=True, exclude_unset=True)
        return fields.get("__root__", fields)
    sent = dict(model.model_extra or {})
    for name, field in kind.model_fields.items():
        if name in model.model_fields_set:
            # As in the model's JSON schema, which has the first alias that is a plain name.
            aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
            sent[next((alias for alias in aliases if isinstance(alias, str)), name)] = getattr(model, name)
    return sent
