"""Writes a tool's result as text, so that a check reads what the server will later read."""

import json
from typing import Any

from mpr_client._engine import result_text, to_json_text, to_json_value
from mpr_client._engine.json_values import unreadable
from mpr_client._engine.results import are_text_blocks
from mpr_client._engine.values import UNREADABLE


def as_text(result: object, artifact: object = None) -> str:
    """A result for the transcript. This never raises, because the tool has run, whatever it returned."""
    if isinstance(result, BaseException):
        return f"Error: {type(result).__name__}: {unreadable(result)[UNREADABLE]}"
    try:
        value = to_json_value(result)
        if type(value) is list and not are_text_blocks(value):  # A constraint may read any field of any block.
            value = to_json_text(value)
        return result_text(value, _readable(artifact))
    except Exception:  # Reading a foreign object runs its code.
        return to_json_text(unreadable(result))


def for_the_model(text: str) -> str:
    """The text of a result, with the `str` of each object that could not be read in place of its mark."""
    if UNREADABLE not in text:
        return text
    try:
        return result_text(json.loads(text, object_hook=lambda fields: fields.get(UNREADABLE, fields)))
    except (ValueError, RecursionError):
        return text


def _readable(artifact: object) -> Any:
    """An artifact that is data. One that is a picture or a file is for the application, and says nothing to a rule."""
    if artifact is None or isinstance(artifact, bytes | bytearray):
        return None
    value = to_json_value(artifact)
    return value if type(value) is list or (type(value) is dict and UNREADABLE not in value) else None
