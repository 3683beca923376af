"""Langfuse: a trace with its observations, scores and comments, or those as the rows of an export."""

from collections.abc import Iterable
from typing import Any

from memory.episodes.records import EpisodeRecord
from memory.episodes.transcripts import as_text
from memory.readers.fields import Json, a_name, as_list, decoded, dig, either, objects, present, refuse
from memory.readers.traces import otel, spans
from memory.readers.traces.assembly import assemble
from memory.readers.traces.operations import Operation
from memory.readers.traces.scores import Score, apply_scores, remark

_TRACE_KEYS = frozenset({"sessionId", "session_id", "htmlPath", "html_path", "projectId", "project_id", "bookmarked"})


def has_observations(record: Json) -> bool:
    return any(isinstance(first, dict) for first in as_list(record.get("observations"))[:1])


def is_row(record: Json) -> bool:
    is_trace = {"id", "timestamp", "input"} <= record.keys() and not _TRACE_KEYS.isdisjoint(record)
    return is_trace or _is_observation(record) or _is_score(record)


def trace_of_row(row: Json) -> str:
    subject = row.get("subject") if _is_score(row) else None
    if dig(subject, "kind") == "trace":
        return a_name(dig(subject, "id"), "subject.id")
    if dig(subject, "kind") == "observation":
        trace_id = a_name(dig(subject, "traceId") or dig(subject, "trace_id"), "subject.traceId")
        return trace_id or refuse("subject.traceId", "is needed to find the score's trace")
    if _is_score(row) and row.keys().isdisjoint({"subject", "traceId", "trace_id", "sessionId", "session_id"}):
        refuse("subject", "is needed to find the score's trace. Export the scores with the field group subject")
    return a_name(either(row, "traceId", "trace_id", "id"), "traceId")


def read_rows(rows: Iterable[Json]) -> EpisodeRecord:
    trace: Json = {}
    observations, scores = [], []
    for row in rows:
        if _is_observation(row):
            observations.append(row)
        elif _is_score(row):
            scores.append(row)
        else:
            trace = row
    return read({"trace": trace, "observations": observations, "scores": scores})


def read(record: Json) -> EpisodeRecord:
    trace = record["trace"] if isinstance(record.get("trace"), dict) else record
    observations = objects(record.get("observations"), "observations")
    operations = [_operation(observation, index) for index, observation in enumerate(observations)]
    start = spans.nanoseconds(trace.get("timestamp")) or min((operation.start for operation in operations), default=0)
    root = Operation(id="", parent="", start=start, end=max((operation.end for operation in operations), default=start))
    if not any(operation.kind == "model" and operation.outputs for operation in operations):
        root.set_exchange(_payload(trace.get("input")), _payload(trace.get("output")))
    episode, steps = assemble([root, *operations], "langfuse")
    first = observations[0] if observations else {}
    episode.external_id = a_name(trace.get("id") or either(first, "traceId", "trace_id"), "id")
    episode.metadata = present(
        name=trace.get("name"), session_id=either(trace, "sessionId", "session_id"), tags=trace.get("tags")
    )
    holders = [record, *([] if trace is record else [trace]), *observations]
    scores = sorted(_attached(holders, "scores"), key=lambda score: spans.nanoseconds(score.get("timestamp")))
    apply_scores(episode, [*_score_columns(trace), *map(_score, scores)], steps)
    for comment in _attached(holders, "comments"):
        if text := as_text(comment.get("content") or "").strip():
            episode.remarks.append(remark(text, steps.get(str(either(comment, "objectId", "object_id")))))
    return episode


def _is_observation(record: Json) -> bool:
    return all(
        either(record, *keys) for keys in (("id",), ("type",), ("traceId", "trace_id"), ("startTime", "start_time"))
    )


def _is_score(record: Json) -> bool:
    return "source" in record and "name" in record and either(record, "dataType", "data_type") is not None


def _payload(value: object) -> Any:
    """An input or output. The pages' download writes each as JSON text, and plain text within quotes."""
    inner = decoded(f"[{value}]") if isinstance(value, str) and value.startswith('"') else None
    return inner[0] if isinstance(inner, list) and len(inner) == 1 else value


def _operation(observation: Json, index: int) -> Operation:
    """An observation. One that began as an OpenTelemetry span keeps attributes that can say more than it does."""
    start = spans.nanoseconds(either(observation, "startTime", "start_time"))
    span = spans.Span(
        trace_id="",
        span_id=str(observation.get("id") or index),
        parent_id=str(either(observation, "parentObservationId", "parent_observation_id") or "none"),
        name=as_text(observation.get("name") or ""),
        start=start,
        end=max(start, spans.nanoseconds(either(observation, "endTime", "end_time"))),
        failed=observation.get("level") == "ERROR",
        status_message=as_text(either(observation, "statusMessage", "status_message") or ""),
        attributes=spans.Attributes(decoded(dig(decoded(observation.get("metadata")), "attributes"))),
        events=[],
    )
    traced = otel.operation_of(span)
    operation = Operation(id=span.span_id, parent=span.parent_id, start=span.start, end=span.end, failed=traced.failed)
    given, returned = _payload(observation.get("input")), _payload(observation.get("output"))
    kind = str(observation.get("type")).upper()
    if kind == "TOOL" or traced.kind == "tool" or _is_tool_message(returned, kind):
        operation.call_id, operation.event, operation.convention = traced.call_id, traced.event, traced.convention
        result = traced.result if returned is None else returned
        operation.set_run(traced.tool or span.name, traced.arguments if given is None else given, result)
        return operation
    operation.kind = "model" if kind == "GENERATION" else traced.kind
    operation.set_exchange(given, returned)
    operation.inputs = max(operation.inputs, traced.inputs, key=len)
    operation.outputs = traced.outputs or operation.outputs
    operation.tools += traced.tools
    return operation


def _is_tool_message(output: object, kind: str) -> bool:
    """Before Langfuse had a TOOL type, a LangChain tool was a span that returned a tool message."""
    return kind == "SPAN" and bool(dig(decoded(output), "tool_call_id"))


def _attached(holders: list[Json], key: str) -> list[Json]:
    """Scores or comments, each once. A list of traces gives only their ids, which say nothing."""
    items = [item for holder in holders for item in as_list(holder.get(key))]
    return list({str(item.get("id") or item): item for item in items if isinstance(item, dict)}.values())


def _score(score: Json) -> Score:
    is_label = either(score, "dataType", "data_type") in ("CATEGORICAL", "TEXT")
    return Score(
        name=as_text(score.get("name") or ""),
        value=either(score, "stringValue", "string_value", "value") if is_label else score.get("value"),
        comment=as_text(score.get("comment") or ""),
        by_person=score.get("source") == "ANNOTATION",
        by_model=score.get("source") == "EVAL",
        span_id=str(either(score, "observationId", "observation_id") or dig(score, "subject", "id") or "none"),
    )


def _score_columns(trace: Json) -> list[Score]:
    """A table's export has a column for each score, which lists its values."""
    return [
        Score(name=name, value=value)
        for name, values in trace.items()
        if isinstance(values, list) and name not in ("tags", "scores", "observations", "comments", "input", "output")
        for value in values
        if isinstance(value, str | int | float)
    ]
