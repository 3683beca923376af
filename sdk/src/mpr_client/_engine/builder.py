"""Turns a tree into closures, once, so that a check interprets nothing."""

from functools import partial
from typing import Any

from . import closures, functions, joins, shortcuts
from .closures import Closure
from .facts import BudgetError, Evaluation, Facts
from .history import History
from .tree import LOOKUPS, LOOPS, Node, ProgramError
from .usage import ResultUsage
from .values import UnknownError, Unreadable

_FACTS: dict[str, Closure] = {
    "args": closures.read_args,
    "context": closures.read_context,
    "user_message": closures.read_user_message,
    "now": closures.read_now,
}
_STEPS_PER_LOOKUP = 10


class Build:
    """The closure for each node of a tree, and the slot that holds each binder's variable."""

    def __init__(self, tree: Node) -> None:
        self.closures: dict[Node, Closure] = {}
        self.slots: dict[Node, int] = {}
        self.constants: dict[Node, Any] = {}
        self._folding = Evaluation(Facts({}, History()), 0, strict=True)
        self._quantified = {node.operands[0] for node in tree.walk() if node.op in ("all", "exists")}
        self._usage = ResultUsage(tree)
        self._written = frozenset(node.text for node in tree.walk() if node.text)
        self._build(tree, {})

    def _build(self, node: Node, scope: dict[str, int]) -> Closure:
        closure = self.closures[node] = self._closure_for(node, scope)
        return closure

    def _closure_for(self, node: Node, scope: dict[str, int]) -> Closure:
        op = node.op
        if op == "literal":
            return self._constant(node, node.value)
        if op in _FACTS:
            return _FACTS[op]
        if op == "tool":
            return closures.tool(self._written)
        if op == "history":
            return closures.history(self._written, quantified=node in self._quantified)
        if op == "var":
            return closures.variable(scope[node.name])
        if op == "bind" or op in LOOPS:
            return self._binder(node, scope)
        operands = [self._build(operand, scope) for operand in node.operands]
        if usage := self._usage.of_result.get(node):
            return closures.result(operands[0], usage)
        if op == "field":
            return self._field(node, operands[0], scope)
        if op == "has":
            return closures.has(operands[0], node.name)
        if op in ("and", "or"):
            return closures.logic(operands, decisive=op == "or")
        if op == "if":
            return closures.choice(*operands)
        return self._call(node, operands)

    def _constant(self, node: Node, value: Any) -> Closure:
        self.constants[node] = value
        return lambda run: value

    def _field(self, node: Node, target: Closure, scope: dict[str, int]) -> Closure:
        general, owner = closures.field(target, node.name), node.operands[0]
        if owner.op == "args":
            return shortcuts.argument(node.name, general)
        if owner.op == "var":
            return shortcuts.field_of_variable(scope[owner.name], node.name, general)
        return general

    def _binder(self, node: Node, scope: dict[str, int]) -> Closure:
        slot = self.slots[node] = len(self.slots)
        source = self._build(node.operands[0], scope)
        body = self._build(node.operands[1], {**scope, node.name: slot})
        if node.op == "bind":
            return closures.bind(slot, source, body)
        if join := joins.find_join(node):
            source = joins.narrowed(source, join, self.closures[join.wanted])
        steps = 1 + self._steps(node.operands[1])
        if node.op in ("all", "exists"):
            return closures.quantifier(slot, source, body, steps, decisive=node.op == "exists")
        collect = closures.collector(slot, source, body, steps, filters=node.op != "map")
        return (lambda run: len(collect(run)) == 1) if node.op == "exists_one" else collect

    def _steps(self, node: Node) -> int:
        """What one evaluation costs, apart from the charges that depend on the data."""
        if node in self.constants:
            return 1
        own = _STEPS_PER_LOOKUP if node.op in LOOKUPS else 1
        return own + sum(map(self._steps, node.operands[:1] if node.op in LOOPS else node.operands))

    def _call(self, node: Node, operands: list[Closure]) -> Closure:
        function = self._function_for(node)
        if node.op not in LOOKUPS and all(operand in self.constants for operand in node.operands):
            try:
                return self._constant(node, function(self._folding, *[self.constants[part] for part in node.operands]))
            except (UnknownError, BudgetError):
                pass  # It will fail again when it is evaluated, where `||` may absorb it.
        if len(operands) == 1:
            (only,) = operands
            return lambda run: function(run, only(run))
        if len(operands) != 2:
            return lambda run: function(run, *[operand(run) for operand in operands])
        left, right = operands
        if node.operands[1] in self.constants:
            return shortcuts.against_constant(node.op, left, self.constants[node.operands[1]], function)
        if node.operands[0] in self.constants:
            constant = self.constants[node.operands[0]]
            return lambda run: function(run, constant, right(run))
        return lambda run: function(run, left(run), right(run))

    def _function_for(self, node: Node) -> functions.Function:
        if node.op == "calls":
            calls = functions.known_calls if node in self._quantified else functions.calls
            return partial(calls, self._usage.fields_of(node))
        if node.op == "matches":
            pattern = node.operands[1].text
            if pattern is None:
                raise ProgramError("the pattern of matches must be a literal string")
            return functions.matcher(pattern)
        if node.op == "commands":
            return functions.shell_parser()
        if node.op == "seen" and all(part.text is not None for part in node.operands[::2]):
            return functions.seen
        return functions.FUNCTIONS[node.op]


class RecordingBuild(Build):
    """Slower closures, which leave each node's value in `Evaluation.latest` for an explanation to read."""

    def _closure_for(self, node: Node, scope: dict[str, int]) -> Closure:
        closure = super()._closure_for(node, scope)
        if node in self.constants:
            return closure

        def record(run: Evaluation) -> Any:
            try:
                value = run.latest[node] = closure(run)
            except UnknownError as error:
                run.latest[node] = Unreadable(str(error))
                raise
            return value

        return record

    def _field(self, node: Node, target: Closure, scope: dict[str, int]) -> Closure:
        """A shortcut would pass over the target, and leave it unrecorded."""
        return closures.field(target, node.name)
