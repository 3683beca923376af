"""Stores live spans, and builds episodes from them."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.utils import timezone

from governance.access.actors import Actor, on_behalf_of
from memory.database.locks import locked
from memory.episodes.records import EpisodeRecord
from memory.episodes.storage import find_by_external_id, replace_episode
from memory.episodes.tallies import changing
from memory.errors import ConflictError, RefusedError
from memory.formats.json_values import check_depth
from memory.jobs import runner
from memory.models import Episode, JobState, Outcome
from memory.readers.traces import otel, spans
from memory.readers.traces.assembly import UnrelatedTraceError
from memory.text import checked_text
from reflection.ingest.feedback import add_remark, start_reflection
from reflection.ingest.intake import post_episodes
from reflection.models import Span, Trace

QUIET = timedelta(seconds=2)
"""How long a trace must go without a new span before its episode is built."""
KEPT_FOR = timedelta(days=7)
TRACES_PER_ROUND = 500


def receive_spans(*, actor: Actor, records: Iterable[dict[str, Any]]) -> list[str]:
    """Store spans in one transaction, and give the reason for each that was refused. A repeat adds nothing."""
    refusals = []
    arrived: defaultdict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for record in records:
        try:
            check_depth(record)
            span = spans.read(record)
            # Now is the only time that the sender can be told of a span that cannot be read.
            otel.operation_of(span)
        except RefusedError as error:
            refusals.append(error.message)
        else:
            arrived[span.trace_id][span.span_id] = record
    with locked(actor.project):
        for trace_id, contents in arrived.items():
            refusals += _store(actor, trace_id, contents)
    return refusals


def assemble_traces() -> None:
    """Build the episodes that are due, and forget old spans."""
    for _ in range(TRACES_PER_ROUND):
        if not runner.run_next(Trace.objects.all()):
            break
    old = Trace.objects.filter(state__in=(JobState.DONE, JobState.FAILED), due_at__lt=timezone.now() - KEPT_FOR)
    if oldest := list(old.values_list("pk", flat=True)[:TRACES_PER_ROUND]):
        old.filter(pk__in=oldest).delete()


def build_episode(trace: Trace) -> None:
    """Create or update the trace's episode. A span that arrives meanwhile revokes the lease, and nothing is saved."""
    with suppress(UnrelatedTraceError):
        record = otel.read_trace(trace.spans.order_by("pk").values_list("content", flat=True))
        actor = on_behalf_of(trace.project, trace.sender, trace.sender_name)
        with locked(trace.project), runner.finishing(trace):
            if trace.episode:
                _rebuild(actor, trace.episode, record)
            else:
                trace.episode = _create(actor, record)


def _store(actor: Actor, trace_id: str, contents: dict[str, dict[str, Any]]) -> list[str]:
    episode = find_by_external_id(actor.project, trace_id)
    if episode and episode.erased_at:
        return ["The trace's episode has been erased."] * len(contents)
    sender = {"sender": actor.user, "sender_name": actor.name}
    trace, _ = Trace.objects.get_or_create(project=actor.project, external_id=trace_id, defaults=sender)
    known = set(trace.spans.values_list("span_id", flat=True))
    new = [Span(trace=trace, span_id=key, content=content) for key, content in contents.items() if key not in known]
    size = trace.size + sum(len(json.dumps(span.content)) for span in new)
    if size > otel.TRACE_BYTES:
        return [otel.TRACE_TOO_LARGE] * len(new)
    if new:
        Span.objects.bulk_create(new, batch_size=200)
        Trace.objects.filter(pk=trace.pk).update(
            size=size, state=JobState.WAITING, due_at=timezone.now() + QUIET, lease=None, attempts=0, finished_at=None
        )
    return []


def _create(actor: Actor, record: EpisodeRecord) -> Episode:
    [stored] = post_episodes(actor=actor, records=[record])
    if stored.status == "conflict":
        # These spans may be only a part of what made that episode, so they must not replace it.
        raise ConflictError(
            f"Episode {stored.episode.pk} already has the id of trace {record.external_id}. "
            f"It came from a file, or from spans that are more than {KEPT_FOR.days} days old."
        )
    return stored.episode


def _rebuild(actor: Actor, episode: Episode, record: EpisodeRecord) -> None:
    if episode.erased_at:
        return
    replace_episode(episode=episode, record=record)
    if record.run and episode.run is None:
        with changing(episode):
            episode.run, _ = actor.project.runs.get_or_create(name=record.run)
    _add_late_remarks(actor, episode, record)
    if episode.outcome == Outcome.FAILED and not episode.reflections.exists():
        start_reflection(actor=actor, episode=episode)


def _add_late_remarks(actor: Actor, episode: Episode, record: EpisodeRecord) -> None:
    """Store new comments as feedback. An annotation often comes on a span of its own, long after the trace."""
    known = set(episode.feedback.values_list("text", flat=True))
    for remark in record.remarks:
        if (text := checked_text(remark.text, "text")) and text not in known:
            feedback = add_remark(actor, episode, text, remark.step)
            start_reflection(actor=actor, episode=episode, feedback=feedback, imported=True)
