"""Cleans, shortens, validates and hashes text for storage and search."""

import hashlib
import json
import re
from collections.abc import Collection

from memory import limits
from memory.errors import RefusedError

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def is_storable(text: str) -> bool:
    """Whether it has no NUL, which PostgreSQL cannot hold, and no lone surrogate, which UTF-8 cannot."""
    if text.isascii():
        return "\x00" not in text
    return UNSTORABLE.search(text) is None


def storable(text: str) -> str:
    return text if is_storable(text) else UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def storable_name(text: str) -> str:
    return storable(text[: limits.NAME_CHARACTERS])


def excerpt(text: str, length: int) -> str:
    """The start of `text`, on one line."""
    line = " ".join(storable(text[: length * 4]).split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def letters_of(name: str) -> str:
    """A name without its case, spaces and punctuation: "Order ID" and `order_id` give the same."""
    return re.sub(r"[\W_]+", "", name.casefold())


def checked_text(text: str, field: str, *, required: bool = False, longest: int = limits.TEXT_CHARACTERS) -> str:
    """The text, storable and trimmed. Raises a RefusedError that names `field` if it is too long or missing."""
    text = storable(text).replace("\r\n", "\n").strip()
    if required and not text:
        raise RefusedError(f"{field} must not be empty.", field=field)
    if len(text) > longest:
        raise RefusedError(f"{field} has {len(text):,} characters; the limit is {longest:,}.", field=field)
    return text


def check_choice(value: str, options: Collection[str], field: str) -> None:
    if value not in options:
        raise RefusedError(f"{field} must be one of {', '.join(options)}.", field=field)


def digest_of(value: object) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys. Stored digests depend on this encoding."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def any_case_pattern(text: str) -> str:
    """A regular expression for `text` in any case, as it is or as stored JSON escapes it.

    SQLite, and PostgreSQL in the C locale, know the cases of ASCII letters alone.
    """
    return "".join(f"(?:{'|'.join(map(re.escape, sorted(spellings(each))))})" for each in text)


def spellings(character: str) -> set[str]:
    """A character in each case, as it is and as JSON escapes it."""
    cases = {character, character.lower(), character.upper()}
    return cases | {json.dumps(each)[1:-1] for each in cases}
