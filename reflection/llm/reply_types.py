"""Turns a JSON Schema into a pydantic type that forgives a model's untidiness."""

import json
from collections.abc import Callable, Mapping
from functools import partial, reduce
from operator import or_
from types import GenericAlias
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool, StrictFloat, StrictInt, ValidationError, WrapValidator
from typing_extensions import TypedDict  # pydantic cannot use the standard one before Python 3.12.

from memory.text import letters_of, storable

PLAIN_TYPES = {"integer": int, "number": StrictInt | StrictFloat, "boolean": StrictBool, "object": dict, "null": None}


def type_of(schema: Mapping[str, Any], name: str, fallbacks: Mapping[str, Any]) -> Any:
    """`name` is what errors call the value. A key of `fallbacks` gets that value where its own is invalid."""
    kind = schema.get("type")
    options = [{**schema, "type": each} for each in kind] if isinstance(kind, list) else []
    if options := schema.get("anyOf") or schema.get("oneOf") or options:
        not_null = [each for each in options if each.get("type") != "null"] or options
        members = [type_of(each, name, fallbacks) for each in not_null]
        union = Annotated[reduce(or_, members), Field(union_mode="left_to_right")] if members[1:] else members[0]
        return union | None if len(members) < len(options) else union
    if "enum" in schema or "const" in schema:
        return Annotated[Any, BeforeValidator(partial(_choice, schema.get("enum") or [schema.get("const")], name))]
    if kind == "string":
        return Annotated[str, BeforeValidator(partial(_text, schema, name))]
    expected: Any = PLAIN_TYPES.get(str(kind), Any)
    if kind == "array":
        expected = GenericAlias(list, type_of(schema.get("items", {}), f"an item of {name}", fallbacks))
    elif kind == "object" and schema.get("properties"):
        fields = {key: type_of(part, key, fallbacks) for key, part in schema["properties"].items()}
        for key in fields.keys() & fallbacks.keys():
            fields[key] = Annotated[fields[key], WrapValidator(partial(_or_fallback, fallbacks[key]))]
        record = TypedDict("Record", fields, total=False)  # type: ignore[misc]
        expected = Annotated[record, BeforeValidator(partial(_properties, schema, name))]
    return Annotated[expected, WrapValidator(partial(_with_plain_error, name, kind))]


def first_problem(error: ValidationError) -> str:
    """What a validator here said is wrong, in words that a model can act on. Empty if pydantic itself refused."""
    return str(error.errors()[0].get("ctx", {}).get("error", ""))


def _with_plain_error(name: str, kind: object, value: object, validate: Callable[[object], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError as error:
        wrong_type = f"{name} is missing" if value is None else f"{name} must be of type {kind}"
        raise ValueError(first_problem(error) or wrong_type) from None


def _or_fallback(fallback: object, value: object, validate: Callable[[object], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return fallback


def _properties(schema: Mapping[str, Any], name: str, value: object) -> object:
    """The schema's keys, found in any spelling, also where the model has gathered some under a key of its own."""
    if not isinstance(value, dict):
        return value
    keys, required = schema["properties"], schema.get("required", [])
    groups = [each for key, each in value.items() if isinstance(each, dict) and key not in keys]
    given = {letters_of(key): each for group in (*groups, value) for key, each in group.items()}
    if required and not any(letters_of(key) in given for key in keys):
        raise ValueError(f"{name} has none of the keys {', '.join(keys)}")
    found = {key: value.get(key, given.get(letters_of(key))) for key in keys}
    return {key: each for key, each in found.items() if key in required or each is not None}


def _text(schema: Mapping[str, Any], name: str, value: object) -> str:
    """Text that may be empty may also be left out."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = " ".join(value)
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if schema.get("minLength") and not text.strip():
        raise ValueError(f"{name} is missing")
    return storable(text)


def _choice(options: list[Any], name: str, value: object) -> Any:
    if value in options:
        return value
    for option in options:
        if letters_of(str(option)) == letters_of(str(value)):
            return option
    allowed = ", ".join(json.dumps(option) for option in options[:40])
    raise ValueError(f"{name} is {'missing' if value is None else json.dumps(value)[:80]}; it must be one of {allowed}")
