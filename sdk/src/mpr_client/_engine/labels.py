"""What an explanation calls a value: `amount`, `flights[0].date`, or `reservation 3RK2T9's cabin`."""

from typing import Any, NamedTuple

from .display import show, show_identifier, thing_named_by
from .tree import FACTS, Node


class Name(NamedTuple):
    """A path, and the looked-up object or earlier call that it starts from."""

    path: str
    owner: str = ""
    root: str = ""

    def field(self, name: str) -> "Name":
        return Name(f"{self.path}.{name}" if self.path else name, self.owner, self.root)

    def item(self, place: Any) -> "Name":
        if self.root == "commands" and type(place) is int:
            return Name("", f"command {show(place + 1)}", "command")
        if self.root == "command" and type(place) is int:
            return Name(f"word {show(place + 1)}", self.owner, "word")
        if self.root == "calls" and type(place) is int:
            return Name("", f"{self.owner.removesuffix('s')} {show(place + 1)}", "call")
        return Name(f"{self.path or ('' if self.owner else 'args')}[{show(place)}]", self.owner, self.root)

    def written(self, *, in_full: bool) -> str:
        if self.path and self.owner and (in_full or self.root != "seen"):
            return f"{self.owner}'s {self.path}"
        return self.path or self.owner or "args"


class Variable(NamedTuple):
    """A variable's name in words, and for one that `cel.bind` set, the node and the scope that gave its value."""

    name: Name | None
    source: Node | None = None
    scope: "Variables | None" = None


Variables = dict[str, Variable | None]
"""None marks the variable of a loop that is summed up, and so has no one value."""


def name_of(node: Node, scope: Variables, values: dict[Node, Any]) -> Name | None:
    """The name of a path that has been evaluated. A computed value has none."""
    op = node.op
    if op == "field" or op == "index":
        if (parent := name_of(node.operands[0], scope, values)) is None:
            return None
        return parent.field(node.name) if op == "field" else parent.item(values.get(node.operands[1]))
    if op == "var":
        variable = scope[node.name]
        return variable.name if variable else None
    if op == "history":
        return Name("", "earlier calls", "calls")
    if op == "filter" and node.operands[0].op == "history":
        return Name("", "matching calls", "calls")
    if op in FACTS:
        return Name("" if op == "args" else op)
    if op == "seen":
        key, value = node.operands[:2]
        thing = thing_named_by(key.text or "") or f"result with {show_identifier(values.get(key))}"
        return Name("", f"{thing} {show_identifier(values.get(value))}", "seen")
    if op == "commands":
        return Name("", "commands", "commands")
    if op == "calls":
        return Name("", f"earlier {show_identifier(values.get(node.operands[0]))} calls", "calls")
    return None
