"""Splitting a name into words, and guessing from a tool's name whether it only reads."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]*")

SCRATCHPAD_WORDS = frozenset({"calculate", "calculator", "think"})
_PLAIN_READING_VERBS = SCRATCHPAD_WORDS | frozenset(
    {"browse", "describe", "fetch", "find", "get", "glob", "grep", "inspect", "lookup", "ls", "retrieve"}
)
# These count only as a name's first word, since later they may be its object: `deposit_check`, `mark_read`.
_NOUN_LIKE_READING_VERBS = frozenset({"check", "count", "list", "look", "query", "read", "search", "show", "view"})
READING_VERBS = _PLAIN_READING_VERBS | _NOUN_LIKE_READING_VERBS
# Verbs that are often nouns are left out, or `get_refund` and `get_commit` would count as changes.
_CHANGING_VERBS = frozenset(
    {"add", "apply", "approve", "cancel", "clear", "create", "delete", "disable", "edit", "enable", "execute"}
    | {"insert", "install", "modify", "remove", "rename", "replace", "reset", "save", "send", "set", "submit"}
    | {"update", "write"}
)
_CHANGING_PHRASES = {"check": {"in", "off", "out"}, "get": {"rid"}, "list": {"sale"}, "query": {"sql"}}


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    """The lower-case words of a snake_case, kebab-case or camelCase name, without its digits."""
    return tuple(word.lower() for word in _WORD.findall(name))


def without_namespace(tool: str) -> str:
    """`searchContacts` for `crm.searchContacts`, and `read_file` for `mcp__files__read_file`."""
    return re.split(r"[./:]|__", tool)[-1]


@lru_cache(maxsize=4096)
def suggests_read_only(tool: str) -> bool:
    """Whether each action in the name is a reading verb's. `find_and_replace` has two. In doubt, the answer is no."""
    actions = re.split(r"\b(?:and|or|then)\b", " ".join(name_words(without_namespace(tool))))
    return all(_is_reading(action.split()) for action in actions)


def _is_reading(words: list[str]) -> bool:
    if not words or _CHANGING_VERBS.intersection(words):
        return False
    if words[0] in READING_VERBS:
        return _CHANGING_PHRASES.get(words[0], set()).isdisjoint(words)
    return words[-1] == "search" or not _PLAIN_READING_VERBS.isdisjoint(words)
