"""Reads the OpenTelemetry spans of one trace as an episode."""

import json
from collections.abc import Iterable, Iterator
from itertools import product

from memory import limits
from memory.episodes.records import EpisodeRecord
from memory.errors import TooLargeError
from memory.readers import native
from memory.readers.fields import Json, a_count, a_name, present
from memory.readers.traces import genai, openinference, spans
from memory.readers.traces.assembly import assemble
from memory.readers.traces.operations import Operation
from memory.readers.traces.scores import Score, apply_scores

_LABELS = ("mpr.task", "mpr.trial", "mpr.run", "mpr.outcome", "session.id", "gen_ai.conversation.id")


# Every model span repeats the conversation so far, so a trace's spans weigh far more than its episode.
TRACE_BYTES = 5 * limits.EPISODE_BYTES
TRACE_TOO_LARGE = f"The trace or session is larger than the limit of {TRACE_BYTES // limits.MEGABYTE} MB."


def within_limit(records: Iterable[Json]) -> Iterator[Json]:
    size = 0
    for record in records:
        size += len(json.dumps(record))
        if size > TRACE_BYTES:
            raise TooLargeError(TRACE_TOO_LARGE)
        yield record


def read_trace(records: Iterable[Json]) -> EpisodeRecord:
    """The same spans give the same episode, in whatever order they come and however often."""
    unique = {span.span_id: span for span in map(spans.read, records)}
    ordered = sorted(unique.values(), key=lambda span: (span.start, span.end, span.span_id if span.start else ""))
    is_openinference = any(map(openinference.matches, ordered))
    record, steps = assemble(list(map(operation_of, ordered)), "openinference" if is_openinference else "otel-genai")
    labels = {name: value for span in ordered for name in _LABELS if (value := span.attributes.get(name)) is not None}
    record.external_id = ordered[0].trace_id
    record.task = a_name(labels.get("mpr.task"), "mpr.task")
    record.trial = a_count(labels.get("mpr.trial"), "mpr.trial")
    record.run = a_name(labels.get("mpr.run"), "mpr.run")
    record.outcome = native.an_outcome(labels.get("mpr.outcome"), "mpr.outcome")
    record.metadata = present(session_id=labels.get("session.id", labels.get("gen_ai.conversation.id")))
    apply_scores(record, [score for span in ordered for score in (*_scores(span), *_annotations(span))], steps)
    return record


def operation_of(span: spans.Span) -> Operation:
    operation = Operation(id=span.span_id, parent=span.parent_id, start=span.start, end=span.end)
    operation.failed = span.failed or bool(span.attributes.get("error.type"))
    if openinference.matches(span):
        openinference.describe(span, operation)
    else:
        genai.describe(span, operation)
    if operation.failed and operation.result is None:
        causes = (event.get("exception.message") for _, event in span.events)
        operation.result = span.status_message or next(filter(None, causes), span.attributes.get("exception.message"))
    return operation


def _scores(span: spans.Span) -> list[Score]:
    return [
        Score(
            name=str(event.get("gen_ai.evaluation.name") or ""),
            value=event.get("gen_ai.evaluation.score.label", "gen_ai.evaluation.score.value"),
            comment=str(event.get("gen_ai.evaluation.explanation") or ""),
            by_model=True,
            span_id=span.span_id,
        )
        for name, event in span.events
        if name == "gen_ai.evaluation.result"
    ]


def _annotations(span: spans.Span) -> Iterator[Score]:
    """OpenInference's feedback on a span, its trace or its session, which it calls annotations or evaluations."""
    for scope, term in product(("", "trace.", "session."), ("annotation", "evaluation")):
        for item in span.attributes.each(f"{scope}{term}s"):
            name, label, number, explanation, annotator = (
                item.get(f"{term}.{key}", f"result.{key}", key)
                for key in ("name", "label", "score", "explanation", "annotator_kind")
            )
            yield Score(
                name=str(name or ""),
                value=number if label is None else label,
                number=number,
                comment=str(explanation or ""),
                by_person=annotator == "HUMAN",
                by_model=annotator == "LLM" or (annotator is None and term == "evaluation"),
                span_id="none" if scope else span.subject_id or span.span_id,
            )
