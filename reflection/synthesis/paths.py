"""The paths in a call's facts that a condition reads, so that those values can be shown or changed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mpr_client._engine.tree import BINDERS, FACTS, Node
from reflection.synthesis.cases import CallCase

MAX_ITEMS = 6

Path = tuple[str | int, ...]
ABSENT: Any = object()


@dataclass(slots=True)
class Reads:
    values: list[Path] = field(default_factory=list)
    keys: list[Path] = field(default_factory=list)
    """The values by which it looks something up."""
    calls: list[str] = field(default_factory=list)
    """The tools whose earlier calls it reads."""
    history: list[Path] = field(default_factory=list)
    """The earlier calls whose order or status it reads."""
    missing: list[Path] = field(default_factory=list)
    """The keys for which nothing was looked up."""


class _Items(list[Path]):
    """A list that the condition makes, of values that stand at these paths."""


def reads_of(tree: Node, case: CallCase) -> Reads:
    reader = _Reader(case, tree)
    reader.read(tree, {})
    return reader.reads


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        is_there = step in value if isinstance(value, dict) else isinstance(value, list) and step in range(len(value))
        if not is_there:
            return ABSENT
        value = value[step]
    return value


def with_value(root: Any, path: Path, value: Any) -> Any:
    """A copy with the value at `path` replaced. Only the containers along the path are copied."""
    if not path:
        return value
    copy = root.copy()
    copy[path[0]] = with_value(value_at(root, path[:1]), path[1:], value)
    return copy


def earlier_calls(call: dict[str, Any], tool: str) -> list[Path]:
    history = enumerate(call["history"])
    return [
        ("history", place)
        for place, item in history
        if item["tool"] == tool and item.get("status") in (None, "ok", "pending")
    ]


class _Reader:
    def __init__(self, case: CallCase, tree: Node) -> None:
        self._case, self._tree = case, tree
        self.reads = Reads()

    def read(self, node: Node, scope: dict[str, list[Path]]) -> None:
        for path in self._find(node, scope):
            if path not in self.reads.values and not isinstance(value_at(self._case.call, path), dict):
                self.reads.values.append(path)

    def _find(self, node: Node, scope: dict[str, list[Path]]) -> list[Path]:
        """The paths of the node's value. The values that it is only computed from are added to `reads`."""
        op, operands = node.op, node.operands
        if op == "tool":
            return []
        if op == "history":
            self.reads.history = self._named_calls()[-MAX_ITEMS:]
            return _Items(self.reads.history)
        if op in FACTS:
            return [(op,)]
        if op == "var":
            return scope[node.name]
        if op == "calls" and (tool := operands[0].text):
            self.reads.calls.append(tool)
            return _Items(earlier_calls(self._case.call, tool)[-MAX_ITEMS:])
        if op == "seen" and (key := operands[0].text):
            pointers = self._find(operands[1], scope)
            return list(self._seen(key, pointers, operands[2].text if operands[2:] else None))
        if op in ("field", "has") or (op == "index" and operands[1].op == "literal"):
            step = operands[1].value if op == "index" else node.name
            owners = self._find(operands[0], scope)
            if isinstance(owners, _Items):
                return list(owners)
            # A call's tool and status are shown and changed with the call, and not as values of their own.
            return [(*path, step) for path in owners if path not in self.reads.history or step in ("args", "result")]
        if op == "index":
            self.read(operands[1], scope)
            return self._items(self._find(operands[0], scope))[-1:]
        if op in BINDERS:
            source = self._find(operands[0], scope)
            if op == "bind":
                return self._find(operands[1], scope | {node.name: source})
            items = self._items(source)
            self.read(operands[1], scope | {node.name: items})
            if not isinstance(source, _Items):
                self.reads.values += [path for path in source if path not in self.reads.values]
            return _Items(items) if op == "filter" else []
        for operand in operands:
            self.read(operand, scope)
        return []

    def _named_calls(self) -> list[Path]:
        """The earlier calls of the tools that the condition names, or all if it names none of them."""
        call = self._case.call
        named = {call["tool"] if node.op == "tool" else node.text for node in self._tree.walk()}
        places = [place for place, item in enumerate(call["history"]) if item["tool"] in named]
        return [("history", place) for place in places or range(len(call["history"]))]

    def _items(self, found: list[Path]) -> list[Path]:
        if isinstance(found, _Items):
            return list(found)
        lists = [(path, value_at(self._case.call, path)) for path in found]
        return [
            (*path, place)
            for path, items in lists
            if isinstance(items, list)
            for place in range(len(items))[:MAX_ITEMS]
        ]

    def _seen(self, key: str, pointers: list[Path], tool: str | None) -> Iterator[Path]:
        for pointer in pointers:
            found = self._case.seen(key, value_at(self._case.call, pointer), tool)
            self.reads.keys.append(pointer)
            if found is None:
                self.reads.missing.append(pointer)
            else:
                for place, item in reversed(list(enumerate(self._case.call["history"]))):
                    if path := _path_to(found, item.get("result"), ("history", place, "result")):
                        yield path
                        break


def _path_to(wanted: object, value: Any, path: Path) -> Path | None:
    if value is wanted:
        return path
    children: Any = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    inner = (_path_to(wanted, child, (*path, step)) for step, child in children if isinstance(child, dict | list))
    return next(filter(None, inner), None)
