"""Builds one transcript from a trace's operations. A call that a model span and a tool span both show counts once."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise

from memory.episodes.records import EpisodeRecord, Message
from memory.episodes.transcripts import UNRECORDED_ARGUMENTS
from memory.errors import RefusedError
from memory.formats.times import EPOCH
from memory.readers import chat
from memory.readers.fields import present
from memory.readers.traces import duplicates
from memory.readers.traces.history import History, Step, ToolRequest, comparable
from memory.readers.traces.operations import Operation

_DEEPEST_NESTING = 100
# Google ADK adds a span of this name to those of the calls that ran in parallel.
_SUMMARY_OF_RUNS = "(merged tools)"
_NO_CONTENT = (
    "The trace's model spans hold no messages. Turn on content capture in spans. OpenTelemetry's own instrumentations "
    "need OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only; with true, they write the messages to logs."
)
_TRUNCATED = (
    "A tracer's limit has cut the messages of a model span, so steps may be missing. "
    "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, and any limit on an attribute's length."
)


class UnrelatedTraceError(RefusedError):
    """The trace is not an agent's: a collector also gathers health checks and database queries."""


def assemble(
    operations: list[Operation], format_name: str, *, no_content: str = _NO_CONTENT
) -> tuple[EpisodeRecord, dict[str, int]]:
    """The episode, and the last step that each span gave it. `no_content` says how to get messages recorded."""
    by_id = {operation.id: operation for operation in operations}
    operations = sorted(by_id.values(), key=lambda operation: (operation.start, operation.end))
    history = History()
    turns = _turns(operations, by_id)
    for turn in turns:
        history.add_inputs(turn)
        history.add_outputs(turn, turn.start)
    if not turns:
        _add_summary(history, operations)
    entries = _with_runs(history, _runs(operations, by_id))
    warnings = [_TRUNCATED] if any(operation.is_truncated for operation in operations) else []
    if not (turns or warnings or history.entries) and any(operation.kind == "model" for operation in operations):
        warnings = [no_content]
    if not entries:
        if warnings:
            raise RefusedError(warnings[0])
        raise UnrelatedTraceError("The trace has no model spans and no tool spans.")
    messages = [entry.message for entry in entries]
    chat.check_messages(messages, "messages")
    chat.check_size(messages)
    start = next((operation.start for operation in operations if operation.start >= 10**17), None)
    record = EpisodeRecord(
        messages=messages,
        format=format_name,
        now=EPOCH + timedelta(microseconds=start // 1000) if start else None,
        tools=list({tool["name"]: tool for operation in operations for tool in operation.tools}.values()),
        warnings=warnings,
    )
    return record, {entry.span_id: step for step, entry in enumerate(entries, 1)}


def _ancestors(operation: Operation, by_id: dict[str, Operation]) -> Iterator[Operation]:
    # The bound also ends a loop of parents.
    for _ in range(_DEEPEST_NESTING):
        if operation.parent not in by_id or operation.parent == operation.id:
            return
        operation = by_id[operation.parent]
        yield operation


def _turns(operations: list[Operation], by_id: dict[str, Operation]) -> list[Operation]:
    """The model turns. Where a framework and its client both traced one, the inner span counts."""
    turns = [turn for turn in operations if turn.kind == "model" and (turn.inputs or turn.outputs)]
    outer = set()
    for turn in turns:
        for ancestor in _ancestors(turn, by_id) if turn.outputs else ():
            if ancestor.kind == "tool":
                break
            outer.add(ancestor.id)
    return duplicates.distinct_turns([turn for turn in turns if turn.id not in outer])


def _add_summary(history: History, operations: list[Operation]) -> None:
    """Add the messages of the longest span that has any, for a trace without model spans."""
    with_messages = [operation for operation in operations if operation.inputs or operation.outputs]
    if with_messages:
        summary = max(with_messages, key=lambda operation: operation.end - operation.start)
        history.add_inputs(summary)
        if any(message["role"] == "user" for message in summary.outputs):
            # A graph returns its whole state, the request included.
            history.add_inputs(Operation(id=summary.id, parent="", start=summary.end, end=0, inputs=summary.outputs))
        else:
            history.add_outputs(summary, summary.end)


def _runs(operations: list[Operation], by_id: dict[str, Operation]) -> list[Operation]:
    """The tool runs, without those that only repeat the span around them."""
    runs = []
    for run in operations:
        if run.kind == "tool" and run.tool not in ("", _SUMMARY_OF_RUNS):
            around = next((above for above in _ancestors(run, by_id) if above.kind == "tool"), None)
            if run.event or not (around and around.tool == run.tool and run.arguments in (None, around.arguments)):
                runs.append(run)
    chat.check_steps(len(runs), "spans")
    return duplicates.distinct_runs(duplicates.join_events(runs))


def _with_runs(history: History, runs: list[Operation]) -> list[Step]:
    matched = _match(runs, history.requests)
    for run in runs:
        if request := matched.get(run.id):
            # A call that is known only from later history was made before its run began.
            request.entry.time = min(request.entry.time, run.start)
    for later, earlier in pairwise(reversed(history.entries)):
        earlier.time = min(earlier.time, later.time)
    entries = list(history.entries)
    for run in duplicates.without_unrequested_duplicates(runs, matched.keys()):
        request = matched.get(run.id)
        if request is None:
            # Arguments that were not recorded are unknown, not empty.
            arguments = UNRECORDED_ARGUMENTS if run.arguments is None else run.arguments
            call = chat.tool_call(run.call_id or run.id, run.tool, arguments)
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
            entries.append(Step(run.start, math.inf if run.end > run.start else -1, message, run.id))
            entries.append(Step(run.end, -1, _result(run, call["id"]), run.id))
        elif request.answer:
            # The result stays as the model saw it; only the span knows that the tool raised, and its artifact.
            request.answer.span_id = run.id
            if run.failed:
                request.answer.message.setdefault("status", "failed")
            if run.artifact is not None:
                request.answer.message.setdefault("artifact", run.artifact)
        else:
            result = _result(run, request.call_id)
            entries.append(Step(max(run.end, request.entry.time), request.entry.order + 0.5, result, run.id))
    return sorted(entries, key=lambda entry: (entry.time, entry.order))


def _result(run: Operation, call_id: str) -> Message:
    return chat.tool_result(call_id, run.result, failed=run.failed) | present(artifact=run.artifact)


def _match(runs: list[Operation], requests: list[ToolRequest]) -> dict[str, ToolRequest]:
    """Each run's request: by id where both have it, else by tool and arguments, else by tool alone."""
    matched: dict[str, ToolRequest] = {}
    for by in ("id", "arguments", "wrapped arguments", "tool"):
        taken = set(matched.values())
        free = defaultdict(list)
        for request in requests:
            if request not in taken:
                free[_key(by, request.call_id, request.tool, request.arguments)].append(request)
        for run in runs:
            arguments = run.arguments
            if by == "wrapped arguments" and isinstance(arguments, dict) and len(arguments) == 1:
                [arguments] = arguments.values()
            candidates = free[_key(by, run.call_id, run.tool, comparable(arguments))]
            if run.id not in matched and (index := _choose(candidates, run, by)) is not None:
                matched[run.id] = candidates.pop(index)
    return matched


def _key(by: str, call_id: str, tool: str, arguments: str) -> tuple[str, ...]:
    return (call_id,) if by == "id" else (tool,) if by == "tool" else (tool, arguments)


def _choose(candidates: list[ToolRequest], run: Operation, by: str) -> int | None:
    """The oldest request that was still open when the run began; failing that, the first one after it."""
    for index, request in enumerate(candidates):
        if request.entry.time > run.start:
            return index if by != "tool" or run.arguments is None else None
        if request.answer is None or request.answer.time >= run.start:
            return index
    # Clocks differ between machines, and an id leaves no doubt.
    return len(candidates) - 1 if candidates and by == "id" else None
