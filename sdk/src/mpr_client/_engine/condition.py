"""A constraint's condition, ready to check."""

from typing import Literal

from .builder import Build, RecordingBuild
from .explanations import explain
from .facts import BudgetError, Evaluation, Facts
from .tree import FACTS, LOOKUPS, read_program
from .values import UnknownError


class Condition:
    """A runnable program. It holds no state between checks, so threads may share it."""

    __slots__ = ("_evaluate", "_recording", "_strict", "_tree", "_variables")

    def __init__(self, program: object) -> None:
        self._tree = read_program(program)
        build = Build(self._tree)
        self._evaluate = build.closures[self._tree]
        self._variables = len(build.slots)
        self._recording: RecordingBuild | None = None
        # Only data can be ambiguous by accident: a NaN in a condition that reads none was put there by its author.
        self._strict = any(node.op in FACTS or node.op in LOOKUPS for node in self._tree.walk())

    def verdict(self, facts: Facts) -> Literal["satisfied", "violated", "unknown"]:
        run = Evaluation(facts, self._variables, self._strict)
        try:
            value = self._evaluate(run)
        except UnknownError:
            return "violated" if run.met_ambiguity and self._is_false_in_plain_cel(facts) else "unknown"
        except BudgetError:
            return "unknown"
        if value is True:
            return "satisfied"
        return "violated" if value is False else "unknown"

    def explain(self, facts: Facts) -> str:
        """The values that decided the verdict, as in `cabin is "economy"`. Empty where no fact had a part in it."""
        if self._recording is None:
            self._recording = RecordingBuild(self._tree)
        return explain(self._tree, self._recording, Evaluation(facts, self._variables, self._strict))

    def _is_false_in_plain_cel(self, facts: Facts) -> bool:
        """An ambiguity may stop a call, but must not turn a violation into an unknown, which a rule could allow."""
        try:
            return self._evaluate(Evaluation(facts, self._variables, strict=False)) is False
        except (UnknownError, BudgetError):
            return False
