"""The closures that read facts and variables, and those that decide which of their operands to evaluate."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from datetime import datetime
from typing import Any

from .facts import Evaluation
from .history import GAP, Entry
from .times import from_datetime
from .tools import name_among, names_of
from .usage import Usage
from .values import KNOWN_TYPES, UNPARSED, UnknownError, Unreadable, as_value, require_readable, wrong_type

Closure = Callable[[Evaluation], Any]

_STEPS_TO_RECOVER = 20


def read_args(run: Evaluation) -> Any:
    args = run.facts.args
    return args if type(args) is dict else UNPARSED.resolve()


def read_context(run: Evaluation) -> Any:
    context = run.facts.context
    return {} if context is None else as_value(context)


def read_user_message(run: Evaluation) -> Any:
    if run.facts.user_message is None:
        raise UnknownError("no message from the user was supplied")
    return as_value(run.facts.user_message)


def read_now(run: Evaluation) -> Any:
    if not isinstance(run.facts.now, datetime):
        raise UnknownError("the current time was not supplied")
    return from_datetime(run.facts.now)


def tool(written: Set[str]) -> Closure:
    def read(run: Evaluation) -> str:
        if run.facts.tool is None:
            raise UnknownError("the tool's name was not supplied")
        return name_among(names_of(run.facts.tool), written)

    return read


def history(written: Set[str], *, quantified: bool) -> Closure:
    """Reads `history`. Lost calls make it unknown, except under `all` and `exists`, which a known call may decide."""

    def read(run: Evaluation) -> list[Any]:
        earlier = run.facts.history
        run.charge(len(earlier))
        if not earlier.has_gap:
            return earlier.records(written)
        return [GAP if quantified else GAP.resolve(), *earlier.records(written)]

    return read


def variable(slot: int) -> Closure:
    def read(run: Evaluation) -> Any:
        value = run.variables[slot]
        return value if type(value) in KNOWN_TYPES else as_value(value)

    return read


def field(target: Closure, name: str) -> Closure:
    return lambda run: _field_of(target(run), name)


def result(target: Closure, usage: Usage) -> Closure:
    """Reads a call's `result`: its data, its envelope or its text, according to how the condition uses it."""

    def read(run: Evaluation) -> Any:
        owner = target(run)
        if type(owner) is dict and type(entry := owner.get("result")) is Entry:
            return as_value(entry.parsed().value_for(usage))
        return _field_of(owner, "result")

    return read


def _field_of(owner: Any, name: str) -> Any:
    if type(owner) is not dict:
        raise wrong_type(owner, "an object")
    if name not in owner:
        raise UnknownError("a field is missing")
    value = owner[name]
    return value if type(value) in KNOWN_TYPES else as_value(value)


def has(target: Closure, name: str) -> Closure:
    def test(run: Evaluation) -> bool:
        owner = target(run)
        if type(owner) is not dict:
            raise wrong_type(owner, "an object")
        require_readable(owner)
        return name in owner

    return test


def logic(operands: Sequence[Closure], *, decisive: bool) -> Closure:
    """`||` where True is decisive and `&&` where False is."""
    return lambda run: _decide(run, operands, decisive)


def _decide(run: Evaluation, operands: Iterable[Closure], decisive: bool) -> bool:
    """Evaluate operands until one is decisive. It wins over any that are unknown."""
    unknown = None
    for operand in operands:
        try:
            value = operand(run)
            if value is decisive:
                return bool(value)
            if type(value) is not bool:
                raise wrong_type(value, "true or false")
        except UnknownError as error:
            run.charge(_STEPS_TO_RECOVER)
            unknown = unknown or str(error)
    if unknown:
        raise UnknownError(unknown)
    return not decisive


def choice(test: Closure, then: Closure, otherwise: Closure) -> Closure:
    return lambda run: then(run) if _boolean(test(run)) else otherwise(run)


def bind(slot: int, source: Closure, body: Closure) -> Closure:
    def evaluate(run: Evaluation) -> Any:
        run.variables[slot] = bound_value(run, source)
        return body(run)

    return evaluate


def bound_value(run: Evaluation, source: Closure) -> Any:
    """What `cel.bind` stores: an unknown value matters only if the body reads it."""
    try:
        return source(run)
    except UnknownError as error:
        run.charge(_STEPS_TO_RECOVER)
        return Unreadable(str(error))


def quantifier(slot: int, source: Closure, body: Closure, steps: int, *, decisive: bool) -> Closure:
    """`exists` where True is decisive and `all` where False is."""

    def body_for_each_item(run: Evaluation) -> Iterator[Closure]:
        for item in _iterable(source(run)):
            run.charge(steps)
            run.variables[slot] = item
            yield body

    return lambda run: _decide(run, body_for_each_item(run), decisive)


def collector(slot: int, source: Closure, body: Closure, steps: int, *, filters: bool) -> Closure:
    """`filter`, or else `map`."""

    def collect(run: Evaluation) -> list[Any]:
        items = _iterable(source(run))
        run.charge(steps * len(items))
        collected = []
        for item in items:
            run.variables[slot] = item
            value = body(run)
            if not filters:
                collected.append(value)
            elif _boolean(value):
                collected.append(item)
        return collected

    return collect


def _iterable(value: Any) -> list[Any] | dict[Any, Any]:
    if type(value) is list:
        return value
    if type(value) is dict:
        require_readable(value)
        return value
    raise wrong_type(value, "a list")


def _boolean(value: Any) -> bool:
    if type(value) is bool:
        return value
    raise wrong_type(value, "true or false")
