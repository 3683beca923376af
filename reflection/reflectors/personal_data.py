"""Finding a customer's names, addresses and the like in an episode."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from memory.errors import RefusedError
from memory.formats.json_values import parse_json
from memory.models import ToolCall

PERSONAL_KEY = re.compile(
    r"(?:first|last|full|given|family|sur|user|customer|guest|patient|holder)_?name|address|street|phone|dob|birth"
    r"|zip|post_?code|passport|iban",
    re.IGNORECASE,
)
INTRODUCTION = re.compile(
    r"\b(?:(?i:my name is)\s+([^\W\d_]+(?: [A-Z][^\W\d_]+)?)|(?:[Tt]his is|I am|I'm|I’m|Mrs?\.?|Ms\.?) "
    r"([A-Z][^\W\d_]+(?: [A-Z][^\W\d_]+)?))"
)
NAME_KEYS = ("name", "customer", "user")
FULL_NAME = re.compile(r"[A-Z][a-z]+ [A-Z][a-z]+")
SEARCHED_CHARACTERS = 200_000


def personal_values(said: str, calls: Sequence[ToolCall]) -> set[str]:
    values = {part for match in INTRODUCTION.finditer(said) for part in (match[1] or match[2]).split()}
    for call in calls[:200]:
        for source in (call.args_text, call.result_text or ""):
            with suppress(RefusedError):
                values.update(_personal_in(parse_json(source[:SEARCHED_CHARACTERS]), ""))
    return {value for value in values if 2 < len(value) < 200 and not value.islower()}


def _personal_in(value: object, key: str, parent: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _personal_in(each, name, key)
    elif isinstance(value, list):
        for each in value:
            yield from _personal_in(each, key, parent)
    elif isinstance(value, str):
        if PERSONAL_KEY.search(key):
            yield value
        elif key in NAME_KEYS and FULL_NAME.fullmatch(value) and not re.search("item|product", parent):
            yield from (value, *value.split())
