"""Finds what a condition reads of calls' results, which tells whether it means the envelope or the data inside."""

from collections import defaultdict
from dataclasses import dataclass, field

from .tree import BINDERS, STRING_FUNCTIONS, STRING_TESTS, Node

Sources = frozenset[tuple[Node, int]]
"""Each list of calls or `.result` that a value may come from, and how many lists deep it holds a call or result."""
_NONE: Sources = frozenset()
_CALL_LISTS = ("calls", "history")
_ON_TEXT = STRING_TESTS | STRING_FUNCTIONS | {"commands"}


@dataclass(slots=True)
class Usage:
    """How one `.result` is used."""

    fields: set[str] = field(default_factory=set)
    item_fields: set[str] = field(default_factory=set)
    as_text: bool = False


class ResultUsage:
    """Follows each call and each result through a tree's variables and lists."""

    def __init__(self, tree: Node) -> None:
        self.of_result: defaultdict[Node, Usage] = defaultdict(Usage)
        self._tools: dict[Node, set[str | None]] = {}
        self._follow(tree, {})

    def fields_of(self, calls: Node) -> frozenset[str]:
        """The fields that are read anywhere of the results of this `calls`'s tool."""
        tool = calls.operands[0].text
        results = [node for node, tools in self._tools.items() if tool in tools]
        return frozenset(name for node in results for name in self.of_result[node].fields)

    def _follow(self, node: Node, scope: dict[str, Sources]) -> Sources:
        op = node.op
        if op == "var":
            return scope[node.name]
        if op in BINDERS:
            source = self._follow(node.operands[0], scope)
            body = self._follow(node.operands[1], {**scope, node.name: source if op == "bind" else _nested(source, -1)})
            return {"bind": body, "map": _nested(body, 1), "filter": source}.get(op, _NONE)
        operands = [self._follow(operand, scope) for operand in node.operands]
        if op in _CALL_LISTS:
            return frozenset({(node, 1)})
        if op in ("field", "has"):
            return self._read_field(node, operands[0], node.name)
        if op == "index":
            name = node.operands[1].text
            return _nested(operands[0], -1) if name is None else self._read_field(node, operands[0], name)
        if op == "in" and (name := node.operands[0].text) is not None:
            self._read_field(node, operands[1], name)
        sources = _NONE.union(*operands)
        if op in _ON_TEXT or (op in ("==", "!=") and any(part.text is not None for part in node.operands)):
            for source_node, depth in sources:
                if source_node.op not in _CALL_LISTS and depth == 0:
                    self.of_result[source_node].as_text = True
        if op == "list":
            return _nested(sources, 1)
        return sources if op in ("if", "dyn", "+") else _NONE

    def _read_field(self, node: Node, owners: Sources, name: str) -> Sources:
        for owner, depth in owners:
            if owner.op in _CALL_LISTS:
                if depth == 0 and name == "result" and node.op in ("field", "index"):
                    self._tools.setdefault(node, set()).update(tool.text for tool in owner.operands)
            elif depth == 0:
                self.of_result[owner].fields.add(name)
            elif depth == -1:
                self.of_result[owner].item_fields.add(name)
        return frozenset({(node, 0)}) if node in self._tools else _NONE


def _nested(sources: Sources, levels: int) -> Sources:
    return frozenset((node, depth + levels) for node, depth in sources)
