"""Short ways to put a condition to a call."""

from governance.constraints.compiler import compile_require
from mpr_client._engine import Condition, Facts, History


def history_of(*calls):
    history = History()
    for call in calls:
        history.add(*call)
    return history


def verdict(require, args=None, calls=(), **facts):
    return Condition(compile_require(require)).verdict(Facts({} if args is None else args, history_of(*calls), **facts))


def explanation(require, args=None, calls=(), **facts):
    return Condition(compile_require(require)).explain(Facts({} if args is None else args, history_of(*calls), **facts))
