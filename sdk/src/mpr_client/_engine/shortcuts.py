"""Closures that read a field, or compare with a constant, in one step. Any unusual value goes to the general closure.

Without them, a condition that loops over an episode's calls takes about 1.4 times as long.
"""

import operator
from typing import Any

from .closures import Closure
from .facts import CHARACTERS_PER_STEP, Evaluation
from .functions import Function
from .values import KNOWN_TYPES

_TESTS = {
    **{"==": operator.eq, "!=": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
}


def argument(name: str, general: Closure) -> Closure:
    def read(run: Evaluation) -> Any:
        args = run.facts.args
        if type(args) is dict and name in args and type(value := args[name]) in KNOWN_TYPES:
            return value
        return general(run)

    return read


def field_of_variable(slot: int, name: str, general: Closure) -> Closure:
    def read(run: Evaluation) -> Any:
        owner = run.variables[slot]
        if type(owner) is dict and name in owner and type(value := owner[name]) in KNOWN_TYPES:
            return value
        return general(run)

    return read


def against_constant(op: str, left: Closure, constant: Any, general: Function) -> Closure:
    """Two integers, or two texts of which one is too short to charge for, compare as they do in Python."""
    kind = type(constant)
    if op not in _TESTS or not (kind is int or (kind is str and len(constant) < CHARACTERS_PER_STEP)):
        return lambda run: general(run, left(run), constant)
    test = _TESTS[op]

    def compare(run: Evaluation) -> Any:
        value = left(run)
        return test(value, constant) if type(value) is kind else general(run, value, constant)

    return compare
