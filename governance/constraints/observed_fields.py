"""The fields that a condition on a tool can read, with the values that they had in its newest calls."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from governance.constraints.program_tree import suggestion
from governance.constraints.samples import newest_calls
from memory.models import Project
from mpr_client._engine import Facts, Scope
from mpr_client._engine.display import thing_named_by
from mpr_client._engine.tree import Node, read_program
from mpr_client._engine.values import UnknownError

DEEPEST = 3
MOST_FIELDS = 200
MOST_DISTINCT_VALUES = 12
"""A field with more distinct values is free text or an id, and a new value in it is no surprise."""

Scalar = str | float | bool
_RESERVED = ("in", "null", "true", "false")


@dataclass
class Field:
    cel: str
    label: str
    source: str
    """Where it comes from, in words."""
    values: Counter[Scalar] = field(default_factory=Counter)


@dataclass
class Observed:
    calls: int = 0
    fields: dict[str, Field] = field(default_factory=dict)
    """By their CEL."""
    texts: dict[str, set[str]] = field(default_factory=dict)
    """The strings under each key, wherever it stands."""


def observe(project: Project, tool: Scope) -> Observed:
    observed = Observed()
    others = list(project.tools.order_by("name").values_list("name", flat=True))
    for _, _, facts in newest_calls(project, tool, context=True):
        observed.calls += 1
        for cel, label, source, value in _field_values(facts, others):
            if cel in observed.fields or len(observed.fields) < MOST_FIELDS:
                observed.fields.setdefault(cel, Field(cel, label, source)).values[value] += 1
        results = [entry.resolve() for entry in facts.history.results()]
        for key, text in _texts([facts.args, facts.context, *results], "", 2 * DEEPEST):
            observed.texts.setdefault(key, set()).add(text)
    return observed


def unseen_values(program: dict[str, Any], observed: Observed) -> list[str]:
    """A warning for each text that the condition expects of a field, and that the field never had."""
    warnings = []
    tree = read_program(program)
    # The gate checks these two fields of a call in the history, and results may have others of those names.
    of_calls = ("tool", "status") if any(node.op == "history" for node in tree.walk()) else ()
    for key, text in dict.fromkeys(pair for pair in _comparisons(tree) if pair[0] not in of_calls):
        known = observed.texts.get(key, set())
        near = suggestion(text, known, likeness=0.75)
        if known and text not in known and (near or len(known) <= MOST_DISTINCT_VALUES):
            listed = ", ".join(sorted(each[:40] for each in known))
            never = f"In the newest {observed.calls:,} calls, {key} is never {json.dumps(text, ensure_ascii=False)}"
            warnings.append(never + (near or f". Its values are {listed}."))
    return warnings


def _comparisons(tree: Node) -> Iterator[tuple[str, str]]:
    for node in tree.walk():
        if node.op in ("==", "!=", "in"):
            for subject, other in (node.operands, node.operands[::-1]):
                key = subject.name if subject.op == "field" else subject.op == "index" and subject.operands[1].text
                choices = other.operands if other.op == "list" else [other]
                yield from ((key, each.text) for each in choices if key and each.text)


def _field_values(facts: Facts, tools: list[str]) -> Iterator[tuple[str, str, str, Scalar]]:
    args = facts.args if isinstance(facts.args, dict) else {}
    roots: list[tuple[str, str, Mapping[str, Any]]] = [("args", "The call", args)]
    for key, value in args.items():
        with suppress(UnknownError):
            if (
                type(value) in (str, int)
                and (thing := thing_named_by(key))
                and (found := facts.history.seen(key, value))
            ):
                rest = {name: each for name, each in found.items() if name != key}
                roots.append((f"seen({_quoted(key)}, args{field_step(key)})", f"The {thing} that was looked up", rest))
    for root, source, values in (*roots, ("context", "The context", facts.context or {})):
        for cel, label, scalar in _scalars(root, "", values, DEEPEST):
            yield cel, label, source, scalar
    for tool in tools:
        yield (
            f"size(calls({_quoted(tool)}))",
            f"number of {tool} calls",
            "Earlier calls",
            len(facts.history.calls(tool)),
        )


def _scalars(cel: str, label: str, value: Any, depth: int) -> Iterator[tuple[str, str, Scalar]]:
    if isinstance(value, str | int | float):
        yield cel, label, value
    elif isinstance(value, list):
        yield f"size({cel})", f"number of {label}", len(value)
    elif isinstance(value, dict) and depth:
        for key, each in value.items():
            yield from _scalars(cel + field_step(key), f"{label}.{key}".removeprefix("."), each, depth - 1)


def _texts(value: Any, key: str, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list) and depth:
        for name, each in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            yield from _texts(each, name, depth - 1)


def field_step(key: str) -> str:
    """How CEL reads this field of an object: `.key`, or `["key"]`."""
    return f".{key}" if key.isidentifier() and key.isascii() and key not in _RESERVED else f"[{_quoted(key)}]"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
