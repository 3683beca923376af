"""The values of a call that a question shows."""

import json
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import Any

from memory.text import excerpt
from reflection.conditions.field_names import name_in_words
from reflection.conditions.values import as_instant
from reflection.synthesis.cases import CallCase
from reflection.synthesis.paths import ABSENT, Path, earlier_calls, reads_of, value_at
from reflection.synthesis.probes import Probe
from reflection.synthesis.programs import compiled
from reflection.synthesis.units import span_in_words

MAX_SHOWN = 7
MAX_CHARACTERS = 300


def shown_for(probe: Probe, conditions: Sequence[str]) -> list[tuple[str, str]]:
    """Labelled values: those that the conditions read, and the one that was changed. Arguments come first."""
    case = probe.case
    paths: list[Path] = [probe.changed] if probe.changed not in ((), ("history",)) else []
    tools: list[str] = []
    missing: list[Path] = []
    ordered: list[Path] = []
    for require in conditions:
        reads = reads_of(compiled(require).tree, case)
        if len({*paths, *reads.values}) <= MAX_SHOWN or require == conditions[0]:
            paths += reads.values
            tools += reads.calls
            missing += reads.missing
            ordered += reads.history
    # A list is shown whole, in place of its items.
    paths = [path for path in dict.fromkeys(paths) if not any(path[: len(o)] == o != path for o in paths)]
    calls = {tool: earlier_calls(case.call, tool) for tool in tools}
    within = {call for own in calls.values() for call in own}

    alone = sorted((path for path in paths if path[:2] not in within), key=lambda path: path[0] != "args")
    shown = [(_label(case, path), _value(case, path, ("now",) in paths)) for path in alone]
    shown += [(_label(case, path), f"{_value(case, path)} (never looked up)") for path in dict.fromkeys(missing)]
    for tool, own in calls.items():
        shown += [(f"earlier {tool} call", "; ".join(_of_call(case, call, paths))) for call in own[-MAX_SHOWN:]]
        shown += [(f"earlier {tool} calls", str(len(own) or "none"))] if len(own) not in range(1, MAX_SHOWN + 1) else []
    if ordered:
        shown.append(("earlier calls, in order", ", ".join(_with_status(case, call) for call in sorted(set(ordered)))))
    return shown


def _with_status(case: CallCase, call: Path) -> str:
    item = value_at(case.call, call)
    return str(item["tool"]) if item.get("status") in (None, "ok") else f"{item['tool']} ({item['status']})"


def _of_call(case: CallCase, call: Path, paths: list[Path]) -> Iterator[str]:
    for path in [path for path in paths if path[:2] == call] or [(*call, "args")]:
        name = _name(path[3:] if path[2] == "args" else path[2:])
        yield f"{name}: {_value(case, path)}" if name else _value(case, path)


def _label(case: CallCase, path: Path) -> str:
    if path[0] == "history":
        inner = tuple(dropwhile(lambda step: isinstance(step, int), path[3:]))
        return f"{_name(inner) or 'result'} (from {value_at(case.call, (*path[:2], 'tool'))})"
    labels = {"now": "time of the call", "user_message": "user's latest message"}
    return labels.get(str(path[0])) or _name(path[1:]) + (" (from the context)" if path[0] == "context" else "")


def _name(path: Path) -> str:
    return " ".join(name_in_words(step) if isinstance(step, str) else str(step + 1) for step in path)


def _value(case: CallCase, path: Path, beside_now: bool = False) -> str:
    value: Any = value_at(case.call, path)
    now = case.facts.now
    if value is ABSENT:
        return "not given"
    if path == ("now",) and now:
        return now.strftime("%A %Y-%m-%d %H:%M %Z")
    if (time := as_instant(value)) and now and beside_now:
        span = span_in_words((now - time).total_seconds())
        return f"{time:%A} {value} ({span} {'before' if time <= now else 'after'} the call)"
    if time:
        return f"{time:%A} {value}"
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    return (f"{len(value)} in all: " if isinstance(value, list) and value[2:] else "") + excerpt(text, MAX_CHARACTERS)
