"""Loops such as `calls("refund").exists(c, c.args.order_id == args.order_id)`, which an index keeps short.

A call whose argument is another text, or another integer, cannot change what such a loop gives. So it is left out.
"""

from typing import Any, NamedTuple

from .closures import Closure
from .facts import Evaluation
from .tree import Node
from .values import UnknownError

FEW_CALLS = 32
"""A loop over no more than these is quicker than an index. A longer one is run in full, and charged for its steps."""


class Join(NamedTuple):
    tool: str
    argument: str
    wanted: Node


def find_join(loop: Node) -> Join | None:
    source, body = loop.operands
    if source.op != "calls" or (tool := source.operands[0].text) is None or loop.op == "map":
        return None
    logic, comparison = ("or", "!=") if loop.op == "all" else ("and", "==")
    for test in body.operands if body.op == logic else [body]:
        if test.op == comparison:
            for own, other in (test.operands, test.operands[::-1]):
                if _is_argument_of(own, loop.name) and _is_constant_in_loop(other, loop.name):
                    return Join(tool, own.name, other)
    return None


def narrowed(source: Closure, join: Join, wanted: Closure) -> Closure:
    """The loop's source, without the calls that the index shows cannot match."""

    def read(run: Evaluation) -> Any:
        calls, history = source(run), run.facts.history
        # It is another list where calls are missing, or failed ones count.
        if len(calls) <= FEW_CALLS or calls is not history.calls(join.tool):
            return calls
        try:
            value = wanted(run)
        except UnknownError:
            return calls
        found = history.calls_with(join.tool, join.argument, value, FEW_CALLS) if type(value) in (str, int) else None
        return calls if found is None else found

    return read


def _is_argument_of(node: Node, variable: str) -> bool:
    if node.op != "field" or (args := node.operands[0]).op != "field" or args.name != "args":
        return False
    return args.operands[0].op == "var" and args.operands[0].name == variable


def _is_constant_in_loop(node: Node, variable: str) -> bool:
    while node.op == "field":
        node = node.operands[0]
    return node.op in ("literal", "args", "context") or (node.op == "var" and node.name != variable)
