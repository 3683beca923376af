"""Finds the fields that a program reads, and checks them against the tool catalogue."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from governance.constraints.program_tree import suggestion
from memory.errors import RefusedError
from memory.models import Tool
from mpr_client._engine import STATUSES, Scope, covers, items_of
from mpr_client._engine.tree import BINDERS, FACTS, Node, read_program

_ITEM = "[]"
_ANY = "*"
_STEP = re.compile(r"\[\]|(?:(?!\[\])[^.])+")
_SCALARS = ("string", "number", "integer", "boolean")
_MISSPELT = 0.9
_MOST_LISTED = 12
_LONGEST_PATH = 64
_MOST_ORIGINS = 64


@dataclass(slots=True)
class FieldsRead:
    """What a program reads. Paths are written as in the catalogue, and each comes with its ancestors."""

    args: set[str] = field(default_factory=set)
    results: set[str] = field(default_factory=set)
    tools: set[str] = field(default_factory=set)
    seen_keys: set[str] = field(default_factory=set)
    context: bool = False
    user_message: bool = False
    now: bool = False


class _Origin(NamedTuple):
    """A place in the data. `name` is the key of a `seen`, or the tool of a `calls`; it is None where computed."""

    root: Literal["args", "seen", "calls", "history", "tool"]
    name: str | None = None
    steps: tuple[str, ...] = ()
    wrapping: int = 0
    """How many lists the program itself has put around the value."""
    tool: str | None = None
    """The tool in whose results a `seen` looks."""
    choices: tuple[str, ...] = ()
    """The literal texts that the value is compared with."""

    def step(self, step: str) -> "_Origin":
        if self.wrapping:
            return self._replace(wrapping=self.wrapping - 1)
        return self._replace(steps=(*self.steps, step)[:_LONGEST_PATH])


def fields_read(program: dict[str, Any]) -> FieldsRead:
    tree = read_program(program)
    facts = {node.op for node in tree.walk()} & FACTS
    read = FieldsRead(context="context" in facts, user_message="user_message" in facts, now="now" in facts)
    for origin in _origins_read(tree):
        if origin.name is not None:
            (read.tools if origin.root == "calls" else read.seen_keys).add(origin.name)
        if origin.tool is not None:
            read.tools.add(origin.tool)
        if origin.root in ("args", "seen") and origin.steps:
            (read.args if origin.root == "args" else read.results).add(_written(origin.steps))
        elif origin.steps[1:2] == ("result",) and origin.steps[2:]:
            read.results.add(_written(origin.steps[2:]))
    return read


def check_fields(program: dict[str, Any], *, tool: Scope, catalogue: Mapping[str, Tool]) -> None:
    """Refuse a program that reads what the catalogue, where it knows, has never met.

    Of several tools, one that has an argument is enough.
    """
    names = items_of(tool)
    all_known = all(name in catalogue for name in names if "*" not in name)
    arguments = [_shape(catalogue[name].argument_fields) for name in catalogue if all_known and covers(tool, name)]
    for origin in _origins_read(read_program(program)):
        if origin.root == "args" and arguments:
            _check_path(origin.steps, arguments, f"{' or '.join(names)} has no argument")
        elif origin.root == "seen" and origin.name is not None:
            _check_seen(origin.name, origin.steps, origin.tool, catalogue)
        elif origin.root == "calls" and origin.name is not None:
            _check_calls(origin.name, origin.steps, catalogue)
        elif origin.root == "history":
            _check_history(origin.steps, origin.choices, catalogue)
        elif origin.root == "tool":
            _check_tools(origin.choices, catalogue)


def _origins_read(tree: Node) -> list[_Origin]:
    read: dict[_Origin, None] = {}

    def visit(node: Node, scope: dict[str, list[_Origin]]) -> list[_Origin]:
        """The places that the node's value may have come from."""
        origins = list(dict.fromkeys(trace(node, scope)))[:_MOST_ORIGINS]
        read.update(dict.fromkeys(origin._replace(wrapping=0) for origin in origins))
        return origins

    def trace(node: Node, scope: dict[str, list[_Origin]]) -> list[_Origin]:
        if node.op in BINDERS:
            source = visit(node.operands[0], scope)
            bound = source if node.op == "bind" else [origin.step(_ITEM) for origin in source]
            body = visit(node.operands[1], {**scope, node.name: bound})
            return {"bind": body, "filter": source, "map": _wrapped(body)}.get(node.op, [])
        operands = [visit(operand, scope) for operand in node.operands]
        match node.op:
            case "args" | "history" | "tool":
                return [_Origin(node.op)]
            case "seen" if len(operands) == 3:
                return [_Origin("seen", node.operands[0].text, tool=node.operands[2].text)]
            case "seen" | "calls":
                return [_Origin(node.op, node.operands[0].text)]
            case "==" | "!=" | "in":
                for origins, other in zip(operands, reversed(node.operands), strict=True):
                    texts = tuple(
                        each.text for each in (other.operands if other.op == "list" else [other]) if each.text
                    )
                    read.update(dict.fromkeys(origin._replace(choices=texts) for origin in origins))
            case "var":
                return scope[node.name]
            case "field" | "has":
                return [origin.step(node.name) for origin in operands[0]]
            case "index":
                key = node.operands[1]
                return [origin.step(_ITEM if type(key.value) is int else key.text or _ANY) for origin in operands[0]]
            case "if":
                return operands[1] + operands[2]
            case "dyn" | "+":
                return [origin for operand in operands for origin in operand]
            case "list":
                return _wrapped(origin for operand in operands for origin in operand)
        return []

    visit(tree, {})
    return list(read)


def _wrapped(origins: Iterable[_Origin]) -> list[_Origin]:
    return [origin._replace(wrapping=origin.wrapping + 1) for origin in origins]


def _written(steps: Iterable[str]) -> str:
    return "".join(step if step == _ITEM else f".{step}" for step in steps).removeprefix(".")


@dataclass(slots=True)
class _Shape:
    """The catalogue's paths as a tree."""

    kind: str = ""
    children: dict[str, "_Shape"] = field(default_factory=dict)

    def descendants(self) -> Iterable["_Shape"]:
        yield self
        for child in self.children.values():
            yield from child.descendants()


def _shape(fields: Mapping[str, str]) -> _Shape:
    root = _Shape()
    for path, kind in fields.items():
        shape = root
        for step in _STEP.findall(path)[:_LONGEST_PATH]:
            shape = shape.children.setdefault(step, _Shape())
        shape.kind = kind
    return root


def _check_path(steps: tuple[str, ...], shapes: list[_Shape], complaint: str) -> None:
    for depth, step in enumerate(steps):
        if any(not shape.children and shape.kind not in _SCALARS for shape in shapes):
            return  # Nothing is known of what lies below.
        known = {name for shape in shapes for name in shape.children}
        if step == _ITEM and known and _ITEM not in known:
            return  # A loop over an object's keys.
        wanted = known if step == _ANY else {step} if step == _ITEM else {step, _ANY}
        if step not in known and suggestion(step, known - {_ITEM, _ANY}, likeness=_MISSPELT):
            wanted = set()  # Some keys here are ids, but this one is a misspelt field.
        shapes = [child for shape in shapes for name, child in shape.children.items() if name in wanted]
        if not shapes:
            hint = _hint(step, known, _written(steps[:depth]) or "it")
            raise RefusedError(f"{complaint} {_written(steps[: depth + 1])}{hint}", field="require")


def _hint(step: str, known: set[str], parent: str) -> str:
    if not known:
        return f": {parent} is a single value."
    if known == {_ITEM}:
        return f": {parent} is a list, so use all, exists or an index."
    names = sorted(known - {_ITEM, _ANY})
    listed = ", ".join(names[:_MOST_LISTED]) + (", …" if len(names) > _MOST_LISTED else "")
    return suggestion(step, names) or f". The known fields are {listed}."


def _check_seen(key: str, steps: tuple[str, ...], tool: str | None, catalogue: Mapping[str, Tool]) -> None:
    sources, result = list(catalogue.values()), "recorded result"
    if tool is not None:
        _check_tools([tool], catalogue)
        sources, result = [catalogue[tool]] if tool in catalogue else [], f"recorded result of {tool}"
    objects = [shape for known in sources for shape in _shape(known.result_fields).descendants()]
    if holders := [shape for shape in objects if key in shape.children]:
        _check_path(steps, holders, f"No {result} with {key} has a field")
        return
    keys = {name for shape in objects for name in shape.children} - {_ITEM, _ANY}
    # A key that some tool takes is no typo, though the tool that returns it may not have been recorded yet.
    arguments = {step for known in catalogue.values() for path in known.argument_fields for step in _STEP.findall(path)}
    if keys and key not in arguments:
        raise RefusedError(f"No {result} has a field {key}{suggestion(key, keys) or '.'}", field="require")


def _list_of(*fields: str) -> _Shape:
    return _Shape("array", {_ITEM: _Shape("object", {name: _Shape() for name in fields})})


def _check_tools(tools: Collection[str], catalogue: Mapping[str, Tool]) -> None:
    """A rule may rightly demand a tool that no agent has called yet, so only a near miss is refused."""
    for tool in tools:
        if tool not in catalogue and (hint := suggestion(tool, catalogue.keys() - set(tools), likeness=_MISSPELT)):
            raise RefusedError(f"No tool is called {tool}{hint}", field="require")


def _check_history(steps: tuple[str, ...], choices: tuple[str, ...], catalogue: Mapping[str, Tool]) -> None:
    _check_path(steps[:2], [_list_of("tool", "args", "result", "status")], "history has no field")
    match steps[1:]:
        case ["tool"]:
            _check_tools(choices, catalogue)
        case ["status"] if others := [status for status in choices if status not in STATUSES]:
            raise RefusedError(f"A call's status is one of {', '.join(STATUSES)}, never {others[0]}.", field="require")
        case ["args" | "result" as part, name]:
            # The call may be of a tool that the catalogue lacks, so only a near miss is refused.
            fields = (known.argument_fields if part == "args" else known.result_fields for known in catalogue.values())
            names = {name for own in fields for name in _shape(own).children}
            if name not in names and (hint := suggestion(name, names, likeness=_MISSPELT)):
                raise RefusedError(f"No recorded call has {part}.{name}{hint}", field="require")


def _check_calls(tool: str, steps: tuple[str, ...], catalogue: Mapping[str, Tool]) -> None:
    _check_path(steps[:2], [_list_of("args", "result")], f'calls("{tool}") has no field')
    if tool not in catalogue:
        _check_tools([tool], catalogue)
    elif steps[1:2] == ("args",):
        _check_path(steps[2:], [_shape(catalogue[tool].argument_fields)], f"{tool} has no argument")
    elif steps[1:2] == ("result",):
        _check_path(steps[2:], [_shape(catalogue[tool].result_fields)], f"No recorded result of {tool} has a field")
