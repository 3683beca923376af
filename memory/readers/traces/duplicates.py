"""Finds the spans that record one turn or one run more than once. Every list here is in order of starting."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from itertools import islice

from memory.episodes.transcripts import stated_calls, text_of
from memory.readers.traces.history import comparable
from memory.readers.traces.operations import Operation

# Without a bound, very many spans at once would take quadratic time.
_COMPARED = 100


def distinct_turns(turns: list[Operation]) -> list[Operation]:
    """One turn for each that two tracers recorded. Without a shared context, neither span is inside the other."""
    kept: list[Operation] = []
    for turn in turns:
        first = next((other for other in _running(kept, turn) if _same_turn(other, turn)), None)
        if first is None:
            kept.append(turn)
        elif not all(_ids(first)) and all(_ids(turn)):
            first.outputs = turn.outputs
    return kept


def distinct_runs(runs: list[Operation]) -> list[Operation]:
    """One run for each that two tracers recorded. Equal spans from one tracer are parallel calls, and stay."""
    kept: list[Operation] = []
    paired: set[tuple[str, str]] = set()
    for run in runs:
        copies = [
            other
            for other in _running(kept, run)
            if other.convention != run.convention and (other.id, run.convention) not in paired and _same_run(other, run)
        ]
        if not copies:
            kept.append(run)
            continue
        first = copies[0]
        paired.add((first.id, run.convention))
        first.call_id, first.failed = first.call_id or run.call_id, first.failed or run.failed
        first.arguments = first.arguments if isinstance(first.arguments, dict) else run.arguments or first.arguments
        first.result = run.result if first.result is None else first.result
    return kept


def without_unrequested_duplicates(runs: list[Operation], requested: Collection[str]) -> Iterator[Operation]:
    """Drop each run that no model requested and that overlaps an equal, requested one: a second tracer made it."""
    for index, run in enumerate(runs):
        near = () if run.id in requested else runs[max(0, index - _COMPARED) : index + _COMPARED]
        if not any(other.id in requested and _overlap(other, run) and _same_run(other, run) for other in near):
            yield run


def join_events(runs: list[Operation]) -> list[Operation]:
    """Make one run of the spans that mark its start and its end."""
    joined = []
    started: defaultdict[str, deque[Operation]] = defaultdict(deque)
    for run in runs:
        waiting = started[run.tool]
        if run.event in ("success", "error") and waiting:
            start = next((each for each in islice(waiting, _COMPARED) if each.arguments == run.arguments), waiting[0])
            waiting.remove(start)
            start.end, start.result, start.failed = run.end, run.result, run.failed or run.event == "error"
        elif run.event not in ("retry", "finish"):
            joined.append(run)
            if run.event == "start":
                waiting.append(run)
    return joined


def _running(earlier: list[Operation], operation: Operation) -> Iterator[Operation]:
    return (other for other in earlier[-_COMPARED:] if operation.start < other.end)


def _overlap(one: Operation, other: Operation) -> bool:
    return one.start < other.end and other.start < one.end


def _ids(turn: Operation) -> list[str]:
    return [call.call_id for call in stated_calls(turn.outputs)]


def _same_turn(one: Operation, other: Operation) -> bool:
    calls, other_calls = stated_calls(one.outputs), stated_calls(other.outputs)
    if not one.outputs or [call.tool for call in calls] != [call.tool for call in other_calls]:
        return False
    if all(call.call_id for call in (*calls, *other_calls)):
        same_text = list(map(text_of, one.outputs)) == list(map(text_of, other.outputs))
        return _ids(one) == _ids(other) and (same_text or (bool(calls) and one.convention != other.convention))
    # Without ids, only what they were asked tells two agents that make the same call from one agent seen twice.
    same_arguments = [call.args for call in calls] == [call.args for call in other_calls]
    return same_arguments and len({_last_request(one), _last_request(other)} - {""}) < 2


def _last_request(turn: Operation) -> str:
    return next((text_of(message).strip() for message in reversed(turn.inputs) if message["role"] == "user"), "")


def _same_run(one: Operation, other: Operation) -> bool:
    if one.tool != other.tool:
        return False
    if one.call_id and other.call_id:
        return one.call_id == other.call_id
    return None in (one.arguments, other.arguments) or not _forms(one).isdisjoint(_forms(other))


def _forms(run: Operation) -> set[str]:
    """The ways to record a run's arguments. Some tracers write a sole argument without its name."""
    sole = run.arguments.values() if isinstance(run.arguments, dict) and len(run.arguments) == 1 else ()
    return {comparable(form) for form in (run.arguments, *sole, *map(str, sole))}
