"""The operations that take all their operands' values, by name."""

import operator
from collections.abc import Callable
from typing import Any

from . import arithmetic, comparisons, conversions, strings, times
from .facts import CHARACTERS_PER_STEP, Evaluation
from .history import GAP
from .tree import TIME_PARTS, ProgramError
from .values import Duration, Timestamp, UnknownError, as_value, require_readable, wrong_type

Function = Callable[..., Any]

_STEPS_TO_MATCH = 30
_PATTERN_MEMORY = 1 << 20


def size(run: Evaluation, value: Any) -> int:
    if type(value) in (list, str, dict):
        require_readable(value)
        return len(value)
    raise wrong_type(value, "a list, an object or text")


def index(run: Evaluation, container: Any, key: Any) -> Any:
    if type(container) is dict:
        key = comparisons.map_key(run, key)
        if key not in container:
            raise UnknownError("there is no such key")
        return as_value(container[key])
    if type(container) is not list:
        raise wrong_type(container, "a list or an object")
    if type(key) is not int and not (type(key) is float and key.is_integer()):
        raise wrong_type(key, "a whole number")
    if not 0 <= key < len(container):
        raise UnknownError("there is no such item")
    return as_value(container[int(key)])


def invert(run: Evaluation, value: Any) -> bool:
    if type(value) is bool:
        return not value
    raise wrong_type(value, "true or false")


def make_object(run: Evaluation, *parts: Any) -> dict[Any, Any]:
    made = {}
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        if type(key) is float:
            raise wrong_type(key, "a key")
        made[comparisons.map_key(run, key)] = value
    if 2 * len(made) != len(parts):
        raise UnknownError("an object repeats a key")
    return made


def _string_test(test: Callable[[str, str], bool], *, reads_all: bool = False) -> Function:
    def apply(run: Evaluation, text: Any, part: Any) -> bool:
        if type(text) is not str or type(part) is not str:
            raise wrong_type(part if type(text) is str else text, "text")
        run.charge_text(text if reads_all else part)
        return test(text, part)

    return apply


def matcher(pattern: str) -> Function:
    """The test for one RE2 pattern, whose time is linear in the text."""
    try:
        import re2
    except ImportError:
        raise ProgramError("matches needs the google-re2 package, which is not installed") from None
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = _PATTERN_MEMORY
    try:
        compiled = re2.compile(_utf8(pattern), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ProgramError(f"the pattern is not valid RE2: {cause}") from None
    weight = compiled.programsize

    def matches(run: Evaluation, text: Any, _pattern: str) -> bool:
        if type(text) is not str:
            raise wrong_type(text, "text")
        # At worst RE2 takes every instruction of the pattern for every character.
        run.charge(_STEPS_TO_MATCH + len(text) * weight // 64)
        return compiled.search(_utf8(text)) is not None

    return matches


def shell_parser() -> Function:
    """The function behind `commands`. Only a rule that uses it pays for importing the parser."""
    try:
        from .shell import commands
    except ImportError as error:
        raise ProgramError(f"commands needs the tree-sitter and tree-sitter-bash packages: {error}") from None
    return commands


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def calls(fields: frozenset[str], run: Evaluation, tool: Any) -> list[Any]:
    """`fields` are those that the condition reads of the results."""
    found = known_calls(fields, run, tool)
    if run.facts.history.has_gap:
        GAP.resolve()
    return found


def known_calls(fields: frozenset[str], run: Evaluation, tool: Any) -> list[Any]:
    """`calls` for `all` and `exists`, which a known call may decide although others are missing."""
    if type(tool) is not str:
        raise wrong_type(tool, "a tool's name")
    run.charge_text(tool)
    history = run.facts.history
    found = history.calls(tool, fields)
    return [GAP, *found] if history.has_gap else found


def seen(run: Evaluation, key: str, value: Any, tool: str | None = None) -> Any:
    """`seen` with a literal key and tool. Its charge is flat: a verdict must not depend on what is indexed so far."""
    kind = type(value)
    if kind is str:
        run.charge_text(value)
    elif kind in (list, dict, Timestamp, Duration) or value != value:
        return _search(run, key, value, tool)
    return run.facts.history.seen(key, value, tool)


def search_results(run: Evaluation, key: Any, value: Any, *tool: Any) -> Any:
    """`seen` where no index can help."""
    if tool and type(tool[0]) is not str:
        raise wrong_type(tool[0], "a tool's name")
    return _search(run, key, value, *tool)


def _search(run: Evaluation, key: Any, value: Any, tool: str | None = None) -> Any:
    if type(key) is not str:
        raise wrong_type(key, "a key")
    run.charge(len(run.facts.history))
    for entry in run.facts.history.results(tool):
        candidates = entry.objects()
        run.charge(len(candidates) * (1 + len(key) // CHARACTERS_PER_STEP))
        for candidate in candidates:
            if key in candidate and comparisons.equal(run, candidate[key], value):
                return entry.require_parsed(candidate)
        if entry.is_opaque():
            raise entry.unreadable_error()
    return None


FUNCTIONS: dict[str, Function] = {
    "==": comparisons.equal,
    "!=": comparisons.unequal,
    "<": comparisons.ordering(operator.lt),
    "<=": comparisons.ordering(operator.le),
    ">": comparisons.ordering(operator.gt),
    ">=": comparisons.ordering(operator.ge),
    "in": comparisons.is_in,
    "+": arithmetic.add,
    "-": arithmetic.subtract,
    "*": arithmetic.multiply,
    "/": arithmetic.divide,
    "%": arithmetic.remainder,
    "negate": arithmetic.negate,
    "sum": arithmetic.total,
    "not": invert,
    "size": size,
    "index": index,
    "list": lambda run, *items: list(items),
    "object": make_object,
    "startsWith": _string_test(str.startswith),
    "endsWith": _string_test(str.endswith),
    "contains": _string_test(operator.contains, reads_all=True),
    "lowerAscii": strings.lower_ascii,
    "upperAscii": strings.upper_ascii,
    "trim": strings.trim,
    "split": strings.split,
    "replace": strings.replace,
    "toInt": conversions.to_int,
    "toDouble": conversions.to_double,
    "toString": conversions.to_string,
    "toBool": conversions.to_bool,
    "dyn": lambda run, value: value,
    "timestamp": times.to_timestamp,
    "duration": times.to_duration,
    "seen": search_results,
    **{name: times.time_part(name) for name in TIME_PARTS},
}
