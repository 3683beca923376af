"""The decorator that puts a check before a tool function."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, overload

from mpr_client._checks.checker import Checker
from mpr_client._engine import Decision
from mpr_client._episode import BlockedError, current_checker
from mpr_client._recording.transcript import RecordedCall

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Callable[[object], object]


@overload
def guard(function: Function, /) -> Function: ...
@overload
def guard(*, tool: str) -> Callable[[Function], Function]: ...
def guard(function: Callable[..., Any] | None = None, /, *, tool: str | None = None) -> Any:
    """Check and record each call in the active episode. A denied call raises BlockedError and does not run.

    The tool's name is the function's, unless `tool` gives another.
    """
    if function is None:
        return functools.partial(guard, tool=tool)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__name__} is a generator, which has no one result to record.")
    name = tool or function.__name__
    signature = inspect.signature(function)

    def run(record: Record, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with _recording_failure(record):
            result = function(*args, **kwargs)
        # Under a plain decorator an async function looks plain, and has done nothing yet when it returns.
        if hasattr(type(result), "add_done_callback"):
            result.add_done_callback(lambda done: done.cancelled() or record(done.exception() or done.result()))
        elif inspect.isawaitable(result):
            return _awaited(result, record)
        else:
            record(result)
        return result

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        checker = current_checker()
        checked = checker.check(name, _arguments(signature, args, kwargs), None)
        return run(_recorder(checker, *checked), args, kwargs)

    @functools.wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        checker = current_checker()
        checked = await checker.acheck(name, _arguments(signature, args, kwargs), None)
        return await run(_recorder(checker, *checked), args, kwargs)

    return call_async if inspect.iscoroutinefunction(function) else call


def _recorder(checker: Checker, call: RecordedCall, decision: Decision) -> Record:
    """The function that takes an allowed call's result. Raises BlockedError for a denial."""
    if not decision.allowed:
        raise BlockedError(decision)
    return lambda result: checker.complete(call, result, "failed" if isinstance(result, Exception) else "ok")


@contextmanager
def _recording_failure(record: Record) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # A cancelled call is no Exception. It may have taken effect, and so stays pending.
        record(error)
        raise


async def _awaited(running: Awaitable[Any], record: Record) -> Any:
    with _recording_failure(record):
        result = await running
    record(result)
    return result


def _arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """By name and without defaults, as they stand in the traces on which constraints are backtested."""
    arguments: dict[str, Any] = {}
    for position, (name, value) in enumerate(signature.bind(*args, **kwargs).arguments.items()):
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            arguments.update(value)
        elif position > 0 or name not in ("self", "cls"):
            arguments[name] = value
    return arguments
