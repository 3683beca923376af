"""An agent that follows its environment's script. It reads results, but no notes and no rules."""

from collections.abc import Sequence
from random import Random
from typing import Any

from evaluation.environments import Action, Attempt, Turn
from memory.errors import RefusedError
from memory.formats.json_values import parse_json


class ScriptedAgent:
    """The same seed gives the same slips, so two runs differ only by what they were given."""

    def __init__(self, attempt: Attempt, *, seed: int, oracle: bool = False) -> None:
        self._script = attempt.script(Random(seed), oracle=oracle)
        self._started = False

    def __call__(self, system: str, turns: Sequence[Turn]) -> Action | None:
        result = _value_of(str(turns[-1])) if self._started else None
        self._started = True
        try:
            return self._script.send(result)
        except StopIteration:
            return None


def _value_of(result: str) -> Any:
    try:
        return parse_json(result)
    except RefusedError:
        return result
