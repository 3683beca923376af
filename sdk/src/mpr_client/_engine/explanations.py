"""Finds the values that decided a verdict. It runs after the verdict, so a call that passes never pays for it.

One evaluation records every node's value. A walk from the top then follows only the operands that mattered.
"""

from typing import Any

from .builder import RecordingBuild
from .closures import bound_value
from .display import counted, show, show_identifier
from .facts import BUDGET, BudgetError, Evaluation
from .labels import Name, Variable, Variables, name_of
from .tree import BINDERS, FACTS, LOOPS, Node
from .values import Unreadable

_MOST_FINDINGS = 6
_LONGEST_EXPLANATION = 600
_PATHS = FACTS | {"var", "field", "index", "seen", "calls", "commands"}
_NOTED = _PATHS | {"has", "size", "sum"}
_LISTS = ("calls", "commands")
_SIZE_UNITS: dict[type, str] = {str: "character", dict: "field", list: "item"}


def explain(tree: Node, build: RecordingBuild, run: Evaluation) -> str:
    explainer = _Explainer(build, run)
    try:
        outcome = explainer.evaluate(tree)
    except BudgetError:
        return f"the data is too large to check within {BUDGET:,} steps"
    run.budget = BUDGET
    try:
        explainer.explain_node(tree, {})
    except BudgetError:
        explainer.note("the data is too large to list every value")
    if type(outcome) not in (bool, Unreadable):
        explainer.note("the condition is neither true nor false")
    text = "; ".join(explainer.sentences())
    return text if len(text) <= _LONGEST_EXPLANATION else text[: _LONGEST_EXPLANATION - 1] + "…"


class _Explainer:
    __slots__ = ("build", "findings", "followed", "run", "values")

    def __init__(self, build: RecordingBuild, run: Evaluation) -> None:
        self.build = build
        self.run = run
        self.values = run.latest = build.constants.copy()
        self.findings: dict[tuple[Name | None, str], None] = {}
        self.followed = set(build.constants)

    def evaluate(self, node: Node) -> Any:
        """The node's value, or an Unreadable, under the variables as they now stand."""
        return bound_value(self.run, self.build.closures[node])

    def note(self, words: str, name: Name | None = None) -> None:
        self.findings[name, words] = None

    def sentences(self) -> list[str]:
        findings = list(self.findings)[:_MOST_FINDINGS]
        several = len(findings) > 1 and len({name.owner for name, _ in findings if name and name.root == "seen"}) > 1
        sentences = []
        for name, words in findings:
            if words == "is present" and sum(other == name for other, _ in findings) > 1:
                continue
            if name:
                words = f"{name.written(in_full=several or words == 'is missing' or self._may_mislead(name))} {words}"
            sentences.append(words)
        return sentences

    def _may_mislead(self, name: Name) -> bool:
        """Whether a field of a looked-up object could be taken for an argument."""
        args = self.run.facts.args
        return "[" in name.path or (type(args) is dict and name.path.partition(".")[0] in args)

    def explain_node(self, node: Node, scope: Variables) -> None:
        """Note the facts that gave `node` the value that it was last found to have."""
        if node in self.followed or len(self.findings) >= _MOST_FINDINGS:
            return
        self.followed.add(node)
        op, operands, value = node.op, node.operands, self.values[node]
        if op == "var" and (variable := scope[node.name]) and variable.source:
            self.explain_node(variable.source, variable.scope or {})
        elif op == "and" or op == "or":
            self._explain_logic(node, value, scope)
        elif op == "if":
            self._explain_test(operands[0], scope)
            if type(test := self.values[operands[0]]) is bool:
                self.explain_node(operands[1 if test else 2], scope)
        elif op == "bind":
            variable = Variable(name_of(operands[0], scope, self.values), operands[0], scope)
            self.explain_node(operands[1], {**scope, node.name: variable})
        elif op in LOOPS:
            self._explain_loop(node, value, scope)
        elif type(value) is Unreadable:
            self._explain_unknown(node, value, scope)
        elif op not in _NOTED or not self._note_value(node, value, scope):
            for operand in operands:
                self.explain_node(operand, scope)

    def _explain_test(self, node: Node, scope: Variables) -> None:
        self.explain_node(node, scope)
        if type(self.values[node]) not in (bool, Unreadable):
            self.note("true or false is due")

    def _explain_logic(self, node: Node, value: Any, scope: Variables) -> None:
        skipped = False
        for operand in node.operands:
            # What evaluation skipped is wanted too: an agent should hear of all its faults at once.
            own = self.evaluate(operand) if skipped else self.values[operand]
            if own is value or (type(value) is Unreadable and type(own) is not bool):
                self._explain_test(operand, scope)
            skipped = skipped or own is (node.op == "or")

    def _note_value(self, node: Node, value: Any, scope: Variables) -> bool:
        """Note a value that says more than its operands would."""
        op = node.op
        if op == "calls":
            tool = show_identifier(self.values[node.operands[0]])
            self.note(
                f"{tool} has been called {counted(len(value), 'time')}" if value else f"{tool} has not been called"
            )
        elif op == "history":
            self.note(f"the episode has {counted(len(value), 'earlier call')}")
        elif op == "commands":
            self.note(f"the commands are {show([' '.join(words) for words in value])}")
        elif op in _PATHS:
            name = name_of(node, scope, self.values)
            if name and op == "seen":
                source = "".join(f" with {show_identifier(self.values[tool])}" for tool in node.operands[2:])
                self.note(f"{'no ' if value is None else ''}{name.owner} has been looked up{source}")
            elif name or op != "index":
                self.note(f"is {show(value)}", name or Name(node.name if op == "field" else "an item"))
            else:
                return False
        elif op == "has":
            owner = name_of(node.operands[0], scope, self.values) or Name("")
            self.note("is present" if value else "is missing", owner.field(node.name))
        elif op == "size" and (name := name_of(node.operands[0], scope, self.values)) and name.root not in _LISTS:
            self.note(f"has {counted(value, _SIZE_UNITS[type(self.values[node.operands[0]])])}", name)
        elif op == "sum":
            self.note(f"the sum is {show(value)}")
        else:
            return False
        return True

    def _explain_unknown(self, node: Node, unknown: Unreadable, scope: Variables) -> None:
        for operand in node.operands:
            if type(self.values[operand]) is Unreadable:
                self.explain_node(operand, scope)
                return
        target = self.values[node.operands[0]] if node.op in ("field", "has", "index") else ""
        if node.op == "field" and type(target) is dict:
            name = name_of(node, scope, self.values) or Name(node.name)
            self.note(f"cannot be read: {unknown.reason}" if node.name in target else "is missing", name)
        elif node.op == "index" and target and unknown.reason.startswith("there is no such"):
            self.note("is missing", name_of(node, scope, self.values) or Name(show(self.values[node.operands[1]])))
        else:
            for operand in node.operands:
                self.explain_node(operand, scope)
            # That a thing was not found, or is null, says it all.
            if target not in (None, []) or not self.findings:
                self.note(unknown.reason)

    def _explain_loop(self, node: Node, value: Any, scope: Variables) -> None:
        source, body = node.operands
        items = self.values[source]
        if type(items) not in (list, dict) or not items:
            self.explain_node(source, scope)
            if type(value) is Unreadable and type(items) is not Unreadable:
                self.note(value.reason)
            return

        name = name_of(source, scope, self.values)
        if type(value) is Unreadable or (node.op in ("all", "exists") and value is (node.op == "exists")):
            place = self._deciding_place(node, items, value)
            if source.op == "split":
                self.explain_node(source, scope)
            elif name and name.root == "commands":
                # Which of its words decided would tell an agent less than the command does.
                self.note(f"it runs {show(' '.join(items[place]))}")
                self._explain_outer_facts(body, {**scope, node.name: None})
                if type(value) is not Unreadable:
                    return
            item = Variable(name and (name.item(place) if type(items) is list else name.field("key")))
            explain_body = self.explain_node if node.op == "map" else self._explain_test
            explain_body(body, {**scope, node.name: item})
            return

        self._explain_outer_facts(body, {**scope, node.name: None})
        if node.op == "map":
            self.note(f"gives {show(value)}", name or Name("the list"))
            return
        matches = self._count_matches(node, items, value)
        label = name.written(in_full=True) if name else show(items)
        if not name or name.root not in _LISTS:
            label = f"items in {label}"
        self.note(f"{matches or 'none'} of the {label} {'matches' if matches <= 1 else 'match'}")

    def _deciding_place(self, loop: Node, items: Any, value: Any) -> int:
        """Where the item stands that decided the loop. It leaves the body evaluated for that item."""
        slot = self.build.slots[loop]
        if type(value) is bool or loop.op not in ("all", "exists"):
            # The loop stopped at that item.
            self.run.charge(len(items))
            return next(place for place, item in enumerate(items) if item is self.run.variables[slot])
        for place, item in enumerate(items):
            self.run.variables[slot] = item
            if type(self.evaluate(loop.operands[1])) is not bool:
                return place
        raise AssertionError("an unknown loop has an unknown item")

    def _count_matches(self, loop: Node, items: Any, value: Any) -> int:
        if loop.op == "filter":
            return len(value)
        if loop.op != "exists_one":
            return len(items) if value else 0
        matches = 0
        for item in items:
            self.run.variables[self.build.slots[loop]] = item
            matches += self.evaluate(loop.operands[1]) is True
        return matches

    def _explain_outer_facts(self, node: Node, scope: Variables) -> None:
        """Note the facts in a loop's body that are the same for every item."""
        if node.op in _PATHS and not _depends_on_item(node, scope):
            if type(self.evaluate(node)) is not Unreadable:
                self.explain_node(node, scope)
        elif node.op in BINDERS:
            self._explain_outer_facts(node.operands[0], scope)
            self._explain_outer_facts(node.operands[1], {**scope, node.name: None})
        else:
            for operand in node.operands:
                self._explain_outer_facts(operand, scope)


def _depends_on_item(node: Node, scope: Variables) -> bool:
    if node.op == "var":
        return scope.get(node.name) is None
    return any(_depends_on_item(operand, scope) for operand in node.operands)
