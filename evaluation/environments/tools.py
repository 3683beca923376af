"""Schemas for the built-in environments' tools, and the check of a call against them."""

from collections.abc import Iterable, Mapping
from typing import Any

_PYTHON_TYPES = {"string": (str,), "number": (int, float)}


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


def tool_schema(name: str, description: str, **types: str) -> dict[str, Any]:
    """A tool whose arguments, each given with its JSON type, are all required."""
    parameters = object_schema({key: {"type": kind} for key, kind in types.items()})
    return {"name": name, "description": description, "parameters": parameters}


def call_error(tools: Iterable[Mapping[str, Any]], tool: str, args: Mapping[str, Any]) -> str:
    """The result of a call that fits none of the tools, or nothing if it fits one."""
    schema = next((each["parameters"] for each in tools if each["name"] == tool), None)
    if schema is None:
        return f"Error: there is no tool {tool}"
    for name, wanted in schema["properties"].items():
        if type(args.get(name)) not in _PYTHON_TYPES[wanted["type"]]:
            return f"Error: {name} must be a {wanted['type']}"
    return ""
