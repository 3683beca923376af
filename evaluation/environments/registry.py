"""Finds an environment by its name, and checks that it can be run."""

import inspect
import pkgutil
from collections import Counter
from collections.abc import Mapping

from evaluation.environments import Environment
from memory.errors import RefusedError

BUILT_IN = {
    "support-desk": "evaluation.environments.desk:SupportDesk",
    "alfworld": "evaluation.environments.alfworld:AlfWorld",
    "hotpotqa": "evaluation.environments.hotpotqa:HotpotQA",
    "humaneval": "evaluation.environments.humaneval:HumanEval",
}


def load_environment(name: str, options: Mapping[str, str] | None = None) -> Environment:
    """Build a built-in environment or `package.module:Class`, with the options as keyword arguments."""
    options = options or {}
    kind = _find_class(name)
    try:
        inspect.signature(kind).bind(**options)
    except TypeError as error:
        raise RefusedError(f"The options do not fit {name}: {error}.", field="option") from error
    environment = kind(**options)
    _check(name, environment)
    return environment


def _find_class(name: str) -> type[Environment]:
    path = BUILT_IN.get(name, name)
    if ":" not in path:
        raise _refusal(f"There is no environment {name!r}. Name {', '.join(BUILT_IN)} or package.module:Class.")
    try:
        kind = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise _refusal(f"{name} cannot be imported: {error}.") from error
    if not (isinstance(kind, type) and issubclass(kind, Environment)):
        raise _refusal(f"{name} is not a subclass of evaluation.environments.Environment.")
    if inspect.isabstract(kind):
        raise _refusal(f"{name} does not implement {', '.join(sorted(kind.__abstractmethods__))}.")
    return kind


def _check(name: str, environment: Environment) -> None:
    if missing := [part for part in ("policy", "tools", "tasks") if not hasattr(environment, part)]:
        raise _refusal(f"{name} has no {' or '.join(missing)}.")
    if not any(task.split == "test" for task in environment.tasks):
        raise _refusal(f"{name} has no task in its test split.")
    for task, count in Counter(task.name for task in environment.tasks).items():
        if count > 1:
            raise _refusal(f"{name} has {count} tasks named {task!r}.")
    for tool in environment.tools:
        if missing := [key for key in ("name", "description", "parameters") if key not in tool]:
            raise _refusal(f"A tool of {name} has no {' or '.join(missing)}.")


def _refusal(message: str) -> RefusedError:
    return RefusedError(message, field="environment")
