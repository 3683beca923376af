"""Splits a file into records: the lines of JSON Lines, the items of an array, or the list inside a wrapper."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

from memory import limits
from memory.episodes.records import Rejected
from memory.errors import RefusedError
from memory.formats.json_stream import CUT_SHORT, TOO_LARGE, BrokenJsonError, Scanner
from memory.readers import chat, dialects, tau2
from memory.readers.fields import decoded
from memory.readers.spool import Spool

# An object with a list under one of these keys only wraps its records, and may be of any size.
_WRAPPERS = {
    **dict.fromkeys(("episodes", "traces", "data", "results"), "record"),
    **dict.fromkeys(("resourceSpans", "resource_spans", "batches"), "resource"),
    **dict.fromkeys(("scopeSpans", "scope_spans", "instrumentationLibrarySpans"), "scope"),
    "spans": "span",
    "simulations": "simulation",
    "samples": "sample",
    "runs": "run",
    **dict.fromkeys(("eval_cases", "evalCases", "eval_case_results", "evalCaseResults"), "case"),
}
_LISTS = {**_WRAPPERS, "tasks": "task"}
# An object with one of these keys is a record, whatever else it holds.
_RECORD_KEYS = frozenset({"messages", "traj", "role", "observations", "values", "steps", "input", "run_type"})
# An array of OTLP documents is the deepest real case: document, resource, scope, span.
_WRAPPER_DEPTH = 4


class Item(NamedTuple):
    where: str
    value: Any


Items = Iterator[Item | Rejected]


def split_text(scanner: Scanner, name: str) -> Items:
    """The records of a file. After broken JSON, reading goes on at the next record that can be found."""
    cut_short = False
    for item in _top_level(scanner, name):
        # Every open list and wrapper meets the end of a truncated file, and the innermost says most.
        if isinstance(item, Rejected) and item.reason == CUT_SHORT:
            if cut_short:
                continue
            cut_short = True
        yield item


def _top_level(scanner: Scanner, name: str) -> Items:
    by_line = False
    while scanner.peek():
        line, _ = scanner.mark()
        where = f"{name}, line {line}"
        opening = scanner.peek()
        try:
            if opening == "[" and not _opens_one_record(scanner):
                yield from _flatten(_elements(scanner, f"{name if line == 1 else where}, record", 0))
            elif opening == "{":
                yield from _object(scanner, where, name if line == 1 else where, 0)
            else:
                yield from split_value(scanner.value(), where)
        except RefusedError as error:
            scanner.rewind()
            overran = isinstance(error, BrokenJsonError) and error.line > line and scanner.is_on_own_line()
            yield Rejected(where, "This is not valid JSON: the line ends too early." if overran else error.message)
            scanner.skip_to(r"\n(?=[^\s\]}])" if by_line else r"\n(?=[\[{])")
        else:
            scanner.take(",")
            by_line = by_line or scanner.mark()[0] == line + 1


def split_value(value: Any, where: str) -> Items:
    """The records of a value that is already parsed."""
    if isinstance(value, list) and not dialects.is_conversation(value):
        yield from _flatten(_numbered(value, f"{where}, record"))
    elif isinstance(value, str) and _is_wrapper(inner := decoded(value)):
        yield from split_value(inner, where)  # Google ADK has written its results as JSON inside a JSON string.
    elif _is_envelope(value):
        yield from split_value(next(iter(value.values())), where)
    elif _is_wrapper(value):
        members = (
            (key, _numbered(part, f"{where}, {_LISTS[key]}") if key in _LISTS and isinstance(part, list) else part)
            for key, part in value.items()
        )
        yield from _unwrap(members)
    else:
        yield Item(where, value)


def join_messages(items: Items, name: str) -> Items:
    """Make one conversation of a file that has a message on each line. Any other file passes through."""
    held: list[Item] = []
    size = 0
    for item in items:
        if held and isinstance(item, Item) and _is_event_line(item.value):
            continue
        if isinstance(item, Rejected) or not dialects.is_message(item.value):
            if held and isinstance(item, Rejected):
                yield Rejected(item.where, f"{item.reason} The file is one conversation, so none of it is read.")
            else:
                yield from chain(held, [item], items)
            return
        held.append(item)
        size += chat.json_bytes(item.value)
        if size > limits.EPISODE_BYTES:
            yield Rejected(name, TOO_LARGE)
            return
        if len(held) > limits.EPISODE_STEPS:
            break
    if held:
        yield Item(name, [item.value for item in held])


def _is_event_line(value: object) -> bool:
    """Whether a line among messages only notes an event, such as the end of a turn."""
    if not isinstance(value, dict) or "type" not in value or dialects.is_message(value):
        return False
    return _RECORD_KEYS.isdisjoint(value) and value.keys().isdisjoint({"content", "message", "name", "payload"})


def _is_wrapper(value: object) -> bool:
    if not isinstance(value, dict) or not _RECORD_KEYS.isdisjoint(value):
        return False
    return any(isinstance(value.get(key), list) for key in _WRAPPERS)


def _is_envelope(value: object) -> bool:
    """Jaeger's and Tempo's APIs put an OTLP document under one key."""
    return isinstance(value, dict) and len(value) == 1 and _is_wrapper(value.get("result") or value.get("trace"))


def _numbered(values: list[Any], label: str) -> Items:
    return (Item(f"{label} {number}", value) for number, value in enumerate(values, 1))


def _flatten(items: Items) -> Items:
    for item in items:
        if isinstance(item, Rejected) or item.value == []:
            yield item
        else:
            yield from split_value(item.value, item.where)


def _opens_one_record(scanner: Scanner) -> bool:
    """Whether the array ahead is one episode's messages, or one bad line, and not a list of records."""
    scanner.expect("[")
    scanner.peek()
    is_compact = scanner.held() == 1
    try:
        return dialects.is_message(scanner.value())
    except RefusedError:
        return is_compact and scanner.is_on_own_line()
    finally:
        scanner.rewind()


def _elements(scanner: Scanner, label: str, depth: int) -> Items:
    line, _ = scanner.mark()
    scanner.expect("[")
    number = 0
    while not scanner.take("]"):
        number += 1
        previous_line, (line, column) = line, scanner.mark()
        where = f"{label} {number}"
        try:
            if scanner.peek() == "{" and depth < _WRAPPER_DEPTH:
                yield from _object(scanner, where, where, depth)
            else:
                yield Item(where, scanner.value())
        except RefusedError as error:
            # Indentation finds the next record even where a bracket or a quote is missing.
            if isinstance(error, BrokenJsonError) and line > previous_line and column < 100:
                found = scanner.skip_to(rf"\n(?=[ \t]{{{column - 1}}}[{{\[]|[ \t]{{0,{max(column - 2, 0)}}}\])")
            else:
                found = scanner.skip_value()
            yield Rejected(where, error.message)
            if not found:
                return
        scanner.take(",")


def _object(scanner: Scanner, where: str, wrapper_name: str, depth: int) -> Items:
    """The object ahead as a record, or the records that it wraps. A large or broken wrapper is streamed."""
    try:
        value = scanner.value(within=limits.MEGABYTE)
    except RefusedError as error:
        if isinstance(error, BrokenJsonError) and scanner.is_on_own_line():
            raise
        if _opens_wrapper(scanner):
            yield from _unwrap(_members(scanner, wrapper_name, depth))
            return
        value = scanner.value()
    if _is_wrapper(value) or _is_envelope(value):
        yield from split_value(value, wrapper_name)
    else:
        yield Item(where, value)


def _opens_wrapper(scanner: Scanner) -> bool:
    try:
        for key in _keys(scanner):
            if key in _RECORD_KEYS or scanner.held() > limits.EPISODE_BYTES:
                break
            if key in _LISTS and scanner.peek() == "[":
                return True
            scanner.value()
    except RefusedError:
        return False
    finally:
        scanner.rewind()
    return False


def _keys(scanner: Scanner) -> Iterator[str]:
    """The keys of the object ahead. The caller reads each one's value."""
    scanner.expect("{")
    while not scanner.take("}"):
        key = str(scanner.value())
        scanner.expect(":")
        yield key
        scanner.take(",")


def _members(scanner: Scanner, where: str, depth: int) -> Iterator[tuple[str, Any]]:
    try:
        for key in _keys(scanner):
            if key in _LISTS and scanner.peek() == "[":
                yield key, _elements(scanner, f"{where}, {_LISTS[key]}", depth + 1)
            elif key == "info":
                yield key, scanner.value()
            elif key in ("messages", "traj"):
                raise RefusedError(f"The object holds both a list of records and {key} of its own.")
            else:
                scanner.skip_value()
    except RefusedError as error:
        yield "data", iter([Rejected(where, error.message)])
        scanner.skip_to(r"\n(?=[\[{])")


def _unwrap(members: Iterable[tuple[str, Any]]) -> Items:
    results = tau2.Results()
    awaited = {"info", "tasks"}
    with closing(Spool()) as before_tasks:
        for key, value in members:
            awaited.discard(key)
            if key == "info":
                results.info = value
            if not isinstance(value, Iterator):
                continue
            for item in value:
                if isinstance(item, Rejected):
                    yield item
                elif key == "tasks":
                    results.add_task(item.value)
                elif key != "simulations":
                    yield from _flatten(iter([item]))
                elif awaited:
                    before_tasks.add("", item)
                else:
                    yield Item(item.where, results.join(item.value))
        for group in before_tasks.groups():
            yield from (Item(where, results.join(simulation)) for where, simulation in group)
