"""An episode's earlier calls, as `seen`, `calls` and `history` read them."""

import re
from collections.abc import Container, Iterable, Iterator, Set
from itertools import takewhile
from typing import Any

from .json_values import MAX_NESTING
from .results import ParsedResult, has_failed
from .tools import MISSING_HISTORY, name_among, names_of
from .values import BOOLEAN_KEYS, UNPARSED, UNREADABLE, Deferred, UnknownError, Unreadable

STATUSES = ("ok", "failed", "blocked", "pending")
_COUNTED = ("ok", "pending")

# Stored transcripts tell a held attempt from a denied one by these words alone, so they must not change.
HOLD_WAITS = "This call waits for a person's approval. Once they allow it, the very same call will pass."
HOLD_EXPIRED = "This call needs a person's approval, and the request has expired."

GAP = Unreadable("the conversation's earlier calls are not known")

# A field, as JSON or Python writes one, in text that could not be parsed: cut short, too deep, or set in prose.
_FIELD = re.compile(r"""(?:["']([\w.-]++)\\?["']: ?|\b(\w++)=(?='))(?:\\?["']([^"'\\]*+)|(-?\d{1,30}(?:\.\d++)?))""")

# An index parses every result that has its key, and a scan only those that also have the value.
# So the first few lookups of a key scan, which is all that most episodes of a backtest need.
_SCANS_BEFORE_INDEXING = 8

Lookup = str | tuple[str, str]
"""The key of a `seen`, or its key and its tool."""


def is_held(status: str, result: object) -> bool:
    """Whether a call was blocked only because nobody had answered its hold. `history` leaves out such an attempt."""
    return status == "blocked" and type(result) is str and result.endswith((HOLD_WAITS, HOLD_EXPIRED))


class Entry(Deferred):
    """One call. Its result is parsed, and walked, only when something reads it."""

    __slots__ = ("_objects", "_opaque", "_parsed", "args", "names", "position", "result", "status", "tool")

    def __init__(self, names: tuple[str, ...], args: Any, position: int) -> None:
        self.tool = names[0]
        self.names = names
        self.args = args if type(args) is dict else UNPARSED
        self.position = position
        self.status = "pending"
        self.result: Any = None
        """As it was given: text, or a JSON value."""
        self._parsed: ParsedResult | None = None
        self._objects: list[dict[str, Any]] | None = None
        self._opaque = False

    def set_result(self, result: Any) -> None:
        self.result, self._parsed = result, None

    def parsed(self) -> ParsedResult:
        if self._parsed is None:
            self._parsed = ParsedResult(self.result)
        return self._parsed

    def resolve(self) -> Any:
        return self.parsed().value

    def as_call(self) -> dict[str, Any]:
        return {"args": self.args, "result": self}

    def is_of(self, tool: str | None) -> bool:
        """Whether this may be a call of `tool`, or of any tool for None. Lost calls may have been of any."""
        return tool is None or tool in self.names or self.tool == MISSING_HISTORY

    def may_hold(self, string: str) -> bool:
        """False only where the result cannot have this key or string value.

        An escape could spell anything, as could what is unreadable, and Python's `date(2024, 5, 15)`.
        """
        text = self.result
        if self._parsed or type(text) is not str:
            return True
        return string in text or "\\" in text or UNREADABLE in text or "(" in text or "<" in text

    def objects(self) -> list[dict[str, Any]]:
        """Every object in the result, in document order. A field in unparsed text is an unreadable object."""
        if self._objects is None:
            found: list[dict[str, Any]] = []
            parsed = self.parsed()
            values = [parsed.value, *parsed.beside]
            _collect_objects(values, found, MAX_NESTING)
            self._opaque = any(UNREADABLE in candidate for candidate in found)
            if parsed.envelope != parsed.value:
                _collect_objects([parsed.envelope], found, MAX_NESTING)
            for text in values:
                if type(text) is str:
                    found += (
                        {key or keyword: float(number) if number else string, UNREADABLE: ""}
                        for key, keyword, string, number in _FIELD.findall(text)
                    )
            self._objects = found
        return self._objects

    def is_opaque(self) -> bool:
        """Whether a part of the result could not be read at all, and so could hold any object."""
        self.objects()
        return self._opaque

    def require_parsed(self, found: dict[str, Any]) -> dict[str, Any]:
        """Return an object of this result. Raises UnknownError if it was only matched in unparsed text."""
        if UNREADABLE in found:
            raise self.unreadable_error()
        return found

    def unreadable_error(self) -> UnknownError:
        if self.tool == MISSING_HISTORY:
            return UnknownError(GAP.reason)
        return UnknownError(f"a result of {self.tool} cannot be read")


class _Index:
    """The newest object for each value of one key, in the results of one tool or of all."""

    __slots__ = ("covered", "key", "newest", "opaque", "scans", "tool")

    def __init__(self, lookup: Lookup) -> None:
        self.key: str = lookup if isinstance(lookup, str) else lookup[0]
        self.tool: str | None = None if isinstance(lookup, str) else lookup[1]
        self.scans = 0
        self.covered = 0
        self.newest: dict[Any, tuple[Entry, dict[str, Any]]] = {}
        self.opaque: Entry | None = None
        """The newest result that could hold anything."""


class _ArgumentIndex:
    """One tool's calls by the value of one argument, where that is of one type."""

    __slots__ = ("by_value", "covered", "others")

    def __init__(self) -> None:
        self.covered = -1
        """The position up to which it has read the calls."""
        self.by_value: dict[str | int, list[dict[str, Any]]] = {}
        self.others: list[dict[str, Any]] = []


class History:
    """The calls of one episode, oldest first.

    It keeps what it is given, without copying, and reads it later. A caller that holds live Python objects passes them
    through `to_json_value` first; a value of any other type than JSON's is unknown to whatever reads it.
    Reading fills caches, so a History that threads share needs a lock around checks as well as changes.
    """

    __slots__ = (
        "_aliases",
        "_answered",
        "_arguments",
        "_calls",
        "_entries",
        "_failed",
        "_held",
        "_indexes",
        "_records",
        "has_gap",
    )

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._answered: list[Entry] = []
        self._calls: dict[str, list[dict[str, Any]]] = {}
        self._failed: dict[str, list[Entry]] = {}
        self._indexes: dict[Lookup, _Index] = {}
        self._records: dict[Entry, dict[str, Any]] = {}
        self._held: set[Entry] = set()
        self._aliases: set[str] = set()
        self._arguments: dict[tuple[str, str, type], _ArgumentIndex] = {}
        self.has_gap = False

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, tool: str, args: Any, result: Any = None, status: str = "ok") -> Entry:
        """Add a call, and return the handle that `finish` takes. A result that says that it failed fails the call."""
        _require_status(status)
        entry = self.start(tool, args)
        self.finish(entry, result, status)
        return entry

    def start(self, tool: str, args: Any, alias: str | None = None) -> Entry:
        """Add a pending call. `calls` finds it under each of the tool's names, and under the alias."""
        entry = Entry((*names_of(tool), alias) if alias else names_of(tool), args, len(self._entries))
        self._append(entry)
        return entry

    def block(self, tool: str, args: Any, denial: str | None = None, alias: str | None = None) -> Entry:
        """Add a call that was denied with this message, unless it was only held. Only `history` has it."""
        entry = Entry((*names_of(tool), alias) if alias else names_of(tool), args, len(self._entries))
        entry.status = "blocked"
        if not is_held(entry.status, denial):
            self._entries.append(entry)
        return entry

    def _append(self, entry: Entry) -> None:
        self._entries.append(entry)
        for name in entry.names:
            if entry.status == "failed":
                self._failed.setdefault(name, []).append(entry)
            elif entry.status != "blocked":
                self._calls.setdefault(name, []).append(entry.as_call())

    def rewound(self, *, pending: Container[Entry], unmade: Container[Entry]) -> "History":
        """A copy to read, in which some calls are still pending and others have not been made."""
        copy = History()
        copy.has_gap, copy._held = self.has_gap, self._held
        for entry in self._entries:
            if entry in pending and entry.status != "blocked":
                copy._append(Entry(entry.names, entry.args, entry.position))
            elif entry not in unmade:
                copy._append(entry)
        copy._answered = [entry for entry in copy._entries if entry.status == "ok"]
        return copy

    def finish(self, handle: Entry, result: Any, status: str = "ok") -> None:
        """Complete a call that was added as pending. It keeps its place among the calls."""
        _require_status(status)
        if handle.status != "pending":
            raise ValueError(f"this call of {handle.tool} has already finished")
        if handle.tool == MISSING_HISTORY:
            self.has_gap, result, status = True, {UNREADABLE: ""}, "ok"
        if status in ("ok", "failed"):
            handle.set_result(result)
        if status == "ok" and (has_failed(result) if type(result) is str else handle.parsed().failed):
            status = "failed"
        handle.status = status
        if handle in self._records:
            self._records[handle]["status"] = status
        if status == "ok":
            self._answered.append(handle)
        elif status != "pending":
            if is_held(status, result):
                self._held.add(handle)
            for name in handle.names:
                if status == "failed":
                    self._failed.setdefault(name, []).append(handle)
                calls = self._calls[name]
                del calls[next(place for place in reversed(range(len(calls))) if calls[place]["result"] is handle)]

    def calls(self, tool: str, fields: Set[str] = frozenset()) -> list[dict[str, Any]]:
        """The tool's pending and successful calls, and the failed ones whose envelope has one of `fields`.

        A constraint that reads those fields, as in `c.result.isError`, judges the failure for itself.
        """
        calls = self._calls.get(tool, [])
        if fields and tool in self._failed:
            failed = [
                each for each in self._failed[tool] if each.parsed().failed and each.parsed().envelope_has(fields)
            ]
            return sorted([*calls, *map(Entry.as_call, failed)], key=_position)
        return calls

    def calls_with(self, tool: str, argument: str, value: str | int, most: int) -> list[dict[str, Any]] | None:
        """`calls`, without those whose argument is another value of this type. None where more than `most` remain."""
        index = self._arguments.setdefault((tool, argument, type(value)), _ArgumentIndex())
        for call in takewhile(lambda call: _position(call) > index.covered, reversed(self._calls[tool])):
            own = call["args"].get(argument) if type(call["args"]) is dict else None
            (index.by_value.setdefault(own, []) if type(own) is type(value) else index.others).append(call)
        index.covered = len(self._entries) - 1
        equal = index.by_value.get(value, [])
        if len(equal) + len(index.others) > most:
            return None
        return sorted((call for call in equal + index.others if call["result"].status in _COUNTED), key=_position)

    def records(self, written: Set[str]) -> list[dict[str, Any]]:
        """Every known call, as `history` has it. A tool with two names goes by the one that the condition has written.

        The records are made when first asked for, so only a condition that reads `history` pays for them.
        """
        records = self._records
        for entry in self._entries[len(records) :]:
            records[entry] = {"tool": entry.tool, "args": entry.args, "result": entry, "status": entry.status}
            self._aliases.update(entry.names[1:])
        if not self.has_gap and not self._held and self._aliases.isdisjoint(written):
            return list(records.values())
        return [
            record | {"tool": name_among(entry.names, written)}
            for entry, record in records.items()
            if entry.tool != MISSING_HISTORY and entry not in self._held
        ]

    def results(self, tool: str | None = None) -> Iterator[Entry]:
        """The calls that have a result, newest first."""
        return (entry for entry in reversed(self._entries) if entry.status == "ok" and entry.is_of(tool))

    def index(self, lookups: Iterable[Lookup]) -> None:
        """Index the results so far now, so that a later `seen` need not search."""
        for lookup in lookups:
            self._catch_up(self._indexes.setdefault(lookup, _Index(lookup)))

    def seen(self, key: str, value: str | float | bool | None, tool: str | None = None) -> dict[str, Any] | None:
        """Raises UnknownError where a result that cannot be read may hold a newer object than any that can."""
        lookup = key if tool is None else (key, tool)
        index = self._indexes.get(lookup)
        if index is None:
            index = self._indexes[lookup] = _Index(lookup)
        wanted = BOOLEAN_KEYS[value] if type(value) is bool else value
        if index.covered < len(self._answered):
            if index.scans < _SCANS_BEFORE_INDEXING:
                index.scans += 1
                return self._scan(key, wanted, tool)
            self._catch_up(index)
        found = index.newest.get(wanted)
        if index.opaque and (found is None or found[0].position < index.opaque.position):
            raise index.opaque.unreadable_error()
        return found[0].require_parsed(found[1]) if found else None

    def _scan(self, key: str, wanted: object, tool: str | None) -> dict[str, Any] | None:
        needle = wanted if type(wanted) is str else key
        for entry in reversed(self._entries):
            if entry.status == "ok" and entry.may_hold(needle) and entry.may_hold(key) and entry.is_of(tool):
                # Most often it is the result itself, which spares the walk.
                if type(top := entry.resolve()) is dict and key in top and _index_key(top[key]) == wanted:
                    return top
                for candidate in entry.objects():
                    if key in candidate and _index_key(candidate[key]) == wanted:
                        return entry.require_parsed(candidate)
                if entry.is_opaque():
                    raise entry.unreadable_error()
        return None

    def _catch_up(self, index: _Index) -> None:
        key, newest = index.key, index.newest
        for entry in self._answered[index.covered :]:
            if not entry.may_hold(key) or not entry.is_of(index.tool):
                continue
            for candidate in entry.objects():
                if key in candidate:
                    value = _index_key(candidate[key])
                    if value not in newest or newest[value][0].position < entry.position:
                        newest[value] = (entry, candidate)
            if entry.is_opaque() and (index.opaque is None or index.opaque.position < entry.position):
                index.opaque = entry
        index.covered = len(self._answered)


_NEVER_WANTED = object()


def _index_key(value: Any) -> object:
    kind = type(value)
    if kind is str or kind is int or value is None or (kind is float and value == value):
        return value
    return BOOLEAN_KEYS[value] if kind is bool else _NEVER_WANTED


def _position(call: dict[str, Any]) -> int:
    position: int = call["result"].position
    return position


def _require_status(status: str) -> None:
    if status not in STATUSES:
        raise ValueError(f"a call's status is one of {', '.join(STATUSES)}, not {status!r}")


def _collect_objects(items: Any, found: list[dict[str, Any]], depth_left: int) -> None:
    if depth_left == 0:
        return
    for item in items:
        if (kind := type(item)) is dict:
            found.append(item)
            _collect_objects(item.values(), found, depth_left - 1)
        elif kind is list:
            _collect_objects(item, found, depth_left - 1)
