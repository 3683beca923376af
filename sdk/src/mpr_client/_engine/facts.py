"""What a condition is checked against, and the state of one evaluation."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .history import History
from .tree import Node
from .values import UnknownError

BUDGET = 1_000_000
CHARACTERS_PER_STEP = 16


@dataclass(slots=True, eq=False)
class Facts:
    """One call and what came before it. Nothing is copied, and nothing is kept once a check returns.

    `args` and `context` hold JSON values (see `to_json_value`); any other value is unknown to whatever reads it.
    `args` is UNPARSED where the model's arguments were not a JSON object. A `now` without a zone is in UTC.
    """

    args: Any
    history: History
    context: dict[str, Any] | None = None
    user_message: str | None = None
    now: datetime | None = None
    tool: str | None = None


class BudgetError(Exception):
    """The step budget is spent. Unlike UnknownError, this ends the evaluation."""


class Evaluation:
    """The variables and the remaining budget of one pass over a condition."""

    __slots__ = ("budget", "facts", "latest", "met_ambiguity", "strict", "variables")

    latest: dict[Node, Any]
    """The latest value of each node. It is set only for an explanation."""

    def __init__(self, facts: Facts, variables: int, strict: bool) -> None:
        self.facts = facts
        self.variables: list[Any] = [None] * variables
        self.budget = BUDGET
        self.strict = strict
        self.met_ambiguity = False

    def charge(self, steps: int) -> None:
        self.budget -= steps
        if self.budget < 0:
            raise BudgetError

    def charge_text(self, text: str) -> None:
        if len(text) >= CHARACTERS_PER_STEP:
            self.charge(len(text) // CHARACTERS_PER_STEP)

    def note_ambiguity(self, reason: str) -> None:
        """In a strict run, make unknown a comparison that CEL answers but a tool may read otherwise, as "5" == 5."""
        if self.strict:
            self.met_ambiguity = True
            raise UnknownError(reason)
