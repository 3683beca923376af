"""Finds the JSON object in a model's reply, and validates it against the schema that was sent."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from reflection.llm.errors import InvalidReplyError

Schema = Mapping[str, Any]

THINKING_STARTS = re.compile(r"\s*<(?:think|thinking|thought)>")
THINKING_ENDS = re.compile(r"</(?:think|thinking|thought)>")
TRAILING_COMMA = re.compile(r",(?=\s*[}\]])")
OBJECTS_TRIED = 50


def object_schema(**properties: Schema) -> dict[str, Any]:
    """An object with all of these properties and no others, as structured output demands."""
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


def read_reply(text: str, schema: Schema, fallbacks: Mapping[str, Any], *, cut_off: bool = False) -> dict[str, Any]:
    """The first object after any thinking that fits, whatever fences, prose or wrapping stand around it."""
    from pydantic import TypeAdapter, ValidationError  # It takes a tenth of a second to import.

    from reflection.llm.reply_types import first_problem, type_of

    text = _after_thinking(text)
    # Where the chat template opened the thinking, only being cut off shows that an object in it is a draft.
    if THINKING_STARTS.match(text) or (cut_off and not _is_one_object(text)):
        raise InvalidReplyError("the reply ends before its answer")
    adapter = TypeAdapter[dict[str, Any]](type_of(schema, "the reply", fallbacks))
    problems = []
    for variant in (text, TRAILING_COMMA.sub("", text)):
        for value in _objects(variant):
            try:
                return adapter.validate_python(value)
            except ValidationError as error:
                problems.append(first_problem(error))
    raise InvalidReplyError(problems[0] if problems else "the reply holds no JSON object")


def _after_thinking(text: str) -> str:
    """The text after the closing tag. The opening one may be in the chat template, and an answer may quote one."""
    starts = [0, *(tag.end() for tag in islice(THINKING_ENDS.finditer(text), OBJECTS_TRIED))]
    return text[next((start for start in starts if _is_one_object(text[start:])), starts[-1]) :]


def _is_one_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text.strip().strip("`").removeprefix("json"), strict=False), dict)
    except (ValueError, RecursionError):
        return False


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(strict=False)
    for brace in islice(re.finditer(r"\{", text), OBJECTS_TRIED):
        try:
            yield decoder.raw_decode(text, brace.start())[0]
        except (ValueError, RecursionError):
            continue
