"""The terms from which the miner builds conditions, each in CEL and in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from reflection.conditions.field_names import name_in_words
from reflection.conditions.values import MAX_FIELDS, is_field_name, select

MAX_DEPTH = 3


class Aspect(Enum):
    """What a condition tests of a call. Each has the same prior, however many members it has."""

    CONSENT = auto()
    LOOKUP = auto()
    ORDER = auto()
    CHOICE = auto()
    AMOUNT = auto()
    TIME = auto()
    AGREEMENT = auto()
    BOUND = auto()


@dataclass(frozen=True, slots=True)
class Source:
    """An object whose fields can be read: the arguments, the context, or something that was looked up."""

    cel: str
    owner: str
    """How a message names it, such as "the ticket's"."""
    alias: str = ""
    """A short name to bind it to, where a constraint reads it twice."""


ARGS = Source("args", "the")
CONTEXT = Source("context", "the context's")


@dataclass(frozen=True, slots=True)
class Predicate:
    """A boolean term."""

    aspect: Aspect
    cel: str
    words: str
    sources: tuple[Source, ...] = ()
    cue: str = ""
    """The words that a written policy would have to use to say this."""


@dataclass(frozen=True, slots=True)
class Operand:
    """Something to compare with a constant: a choice, an amount, or a time (whose values are ages in hours).

    With `each`, a list, the comparison must hold for all of its items, and `cel` reads one of them as `x`.
    """

    aspect: Aspect
    cel: str
    words: str
    sources: tuple[Source, ...] = ()
    cue: str = ""
    each: str = ""


TermValue = tuple[Predicate, bool] | tuple[Operand, tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class Field:
    """A value at a path in a source."""

    source: Source
    name: str
    cel: str
    words: str
    value: Any


def fields_of(source: Source, value: dict[str, Any]) -> list[Field]:
    """The scalars and lists of an object, through the objects within it."""
    return list(_fields(source, value, source.cel, source.owner, MAX_DEPTH))[:MAX_FIELDS]


def columns_of(items: list[Any]) -> dict[str, list[Any]]:
    """The values under each key that all of a list's objects have."""
    if not items or not all(isinstance(item, dict) for item in items):
        return {}
    keys = [key for key in items[0] if is_field_name(key) and all(key in item for item in items)]
    return {key: [item[key] for item in items] for key in sorted(keys)[:MAX_FIELDS]}


def _fields(source: Source, value: dict[str, Any], cel: str, words: str, depth: int) -> Iterator[Field]:
    for key, child in value.items():
        if not is_field_name(key):
            continue
        path, phrase = select(cel, key), f"{words} {name_in_words(key)}"
        if not isinstance(child, dict):
            yield Field(source, key, path, phrase, child)
        elif depth > 1:
            yield from _fields(source, child, path, phrase, depth - 1)
