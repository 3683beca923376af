"""Stores episodes that are posted or imported, and starts the reflections on them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from governance import audit
from governance.access.actors import Actor
from governance.models import Role
from memory.database.locks import batches_of_ids, locked, locked_batch
from memory.episodes.records import EpisodeRecord, Rejected
from memory.episodes.storage import (
    AS_RECORDED,
    ImportOptions,
    Stored,
    outcome_of,
    replace_episode,
    set_run,
    store_episodes,
)
from memory.episodes.tallies import changing
from memory.errors import ConflictError
from memory.jobs import runner
from memory.limits import MEGABYTE, TEXT_CHARACTERS
from memory.models import Episode, Feedback, Outcome, Project
from memory.search.retrieval import note_use
from memory.text import checked_text
from reflection.ingest.feedback import add_remark, start_reflection
from reflection.models import Priority, Reflection

BATCH_EPISODES = 250
BATCH_CHARACTERS = 8 * MEGABYTE


@dataclass
class ImportSummary:
    """`episodes`, `failed` and `tool_calls` count what the files held; `created` counts what was new."""

    episodes: int = 0
    created: int = 0
    failed: int = 0
    tool_calls: int = 0
    rejected: list[Rejected] = field(default_factory=list)
    warnings: list[Rejected] = field(default_factory=list)


def post_episodes(*, actor: Actor, records: Sequence[EpisodeRecord]) -> list[Stored]:
    """Store what an agent posts. A new episode that failed, or that came with feedback, is reflected on."""

    def follow_up(created: list[Stored]) -> None:
        for item in created:
            if item.episode.has_feedback:
                for feedback in item.episode.feedback.all():
                    start_reflection(actor=actor, episode=item.episode, feedback=feedback, imported=True)
            elif item.episode.outcome == Outcome.FAILED:
                start_reflection(actor=actor, episode=item.episode)
        if retrieved := {each["rule"] for item in created for each in item.record.retrieved}:
            note_use(actor.project, retrieved)

    return _store(actor, records, AS_RECORDED, follow_up)


def import_episodes(
    *,
    actor: Actor,
    items: Iterable[EpisodeRecord | Rejected],
    options: ImportOptions = AS_RECORDED,
    replace: bool = False,
    on_progress: Callable[[ImportSummary], None] = lambda summary: None,
    on_created: Callable[[list[Stored]], None] = lambda created: None,
) -> ImportSummary:
    """Store a stream of episodes. Nothing is reflected on until someone asks, since that may cost money.

    Each batch is one transaction, which `on_created` shares. Other writers have their turn while the next is read.
    """
    summary = ImportSummary()
    elsewhere = 0
    for records in _batches(items, summary.rejected):
        batch = _store(actor, records, options, on_created)
        if replace:
            _replace_conflicts(actor, batch, options)
        if options.pass_threshold != AS_RECORDED.pass_threshold:
            _rate_repeats(actor, batch, options.pass_threshold)
        if options.run:
            elsewhere += _put_repeats_in_run(actor, batch, options.run)
        for item in batch:
            where = item.record.metadata.get("source", item.record.external_id)
            if item.status == "conflict":
                summary.rejected.append(Rejected(where, conflict_of(item).message + _replace_hint(item.episode)))
                continue
            summary.episodes += 1
            summary.created += item.status == "created"
            summary.failed += item.episode.outcome == Outcome.FAILED
            summary.tool_calls += len(item.calls)
            summary.warnings += [Rejected(where, warning) for warning in item.warnings]
        on_progress(summary)
    if elsewhere:
        reason = (
            f"Episodes that were stored before under another run stay in it: {elsewhere:,}. An admin can move them."
        )
        summary.warnings.append(Rejected(f"run {options.run}", reason))
    return summary


def conflict_of(item: Stored) -> ConflictError:
    message = f"Episode {item.episode.pk} has the external_id {item.episode.external_id!r}, and other content."
    return ConflictError(message, field="external_id")


def unstudied_feedback(project: Project) -> QuerySet[Feedback]:
    """Feedback with no reflection, as from trace files. Of a group that has none, only the first."""
    group = Feedback.objects.filter(group=OuterRef("group"))
    covered = group.filter(Q(pk__lt=OuterRef("pk")) | Q(reflections__isnull=False))
    return project.feedback.filter(~Exists(covered), reflections=None)


def unstudied_failures(project: Project) -> QuerySet[Episode]:
    return project.episodes.filter(outcome=Outcome.FAILED, erased_at=None, reflections=None)


def reflect_on_all_failed(*, actor: Actor) -> int:
    """Start the reflections that imports held back: on failed episodes, and on feedback that came in the files."""
    actor.require(Role.QA)
    project = actor.project

    def on_feedback(each: Feedback) -> Reflection:
        author = {"author_id": each.author_id, "author_name": each.author_name}
        return Reflection(
            project=project, episode_id=each.episode_id, feedback=each, priority=Priority.IMPORTED_FEEDBACK, **author
        )

    def on_failure(episode: Episode) -> Reflection:
        return Reflection(project=project, episode=episode, author=actor.user, author_name=actor.name)

    failures = unstudied_failures(project).filter(has_feedback=False).only("pk")
    return _start_each(project, unstudied_feedback(project), on_feedback) + _start_each(project, failures, on_failure)


def _start_each(project: Project, rows: QuerySet[Any], reflection_on: Callable[[Any], Reflection]) -> int:
    started = 0
    for ids in batches_of_ids(rows, BATCH_EPISODES):
        with locked_batch(project):
            started += len(Reflection.objects.bulk_create(map(reflection_on, rows.filter(pk__in=ids).order_by("pk"))))
            transaction.on_commit(lambda: runner.wake(Reflection))
    return started


def _store(
    actor: Actor, records: Sequence[EpisodeRecord], options: ImportOptions, on_created: Callable[[list[Stored]], None]
) -> list[Stored]:
    def keep_remarks(created: list[Stored]) -> None:
        for item in created:
            for remark in item.record.remarks:
                if text := checked_text(remark.text[:TEXT_CHARACTERS], "text"):
                    add_remark(actor, item.episode, text, remark.step)
        on_created(created)

    return store_episodes(
        project=actor.project, records=records, options=options, uploader=actor.user, on_created=keep_remarks
    )


def _replace_hint(conflict: Episode) -> str:
    advice = " If it was misread or incomplete, `mpr import --replace` stores this reading and keeps its feedback."
    return "" if conflict.erased_at else advice


def _replace_conflicts(actor: Actor, batch: list[Stored], options: ImportOptions) -> None:
    actor.require(Role.ADMIN)
    conflicts = [item for item in batch if item.status == "conflict" and not item.episode.erased_at]
    if not conflicts:
        return
    with locked(actor.project):
        rated = _rated_by_people(actor.project, [item.episode for item in conflicts])
        for item in conflicts:
            keep_outcome = str(item.episode) in rated
            replace_episode(episode=item.episode, record=item.record, options=options, keep_outcome=keep_outcome)
            item.status = "repeated"
        after = {"episodes": [item.episode.pk for item in conflicts]}
        audit.record(actor, "episodes.replaced", f"project {actor.project.slug}", after=after)


def _rated_by_people(project: Project, episodes: list[Episode]) -> set[str]:
    events = project.audit_events.filter(action="episode.rated", subject__in=map(str, episodes))
    return set(events.values_list("subject", flat=True))


def _put_repeats_in_run(actor: Actor, batch: list[Stored], run: str) -> int:
    """Put episodes that were imported before with no run in this one. Returns how many stay in another run."""
    ids = [item.episode.pk for item in batch if item.status == "repeated"]
    if not ids:
        return 0
    repeats = actor.project.episodes.filter(pk__in=ids)
    with locked(actor.project):
        if without_run := list(repeats.filter(run=None)):
            set_run(actor.project, without_run, run)
            after = {"run": run, "episodes": [episode.pk for episode in without_run]}
            audit.record(actor, "episodes.moved", f"project {actor.project.slug}", after=after)
    return repeats.exclude(run__name=run).count()


def _rate_repeats(actor: Actor, batch: list[Stored], pass_threshold: float) -> None:
    """Apply a new pass threshold to episodes imported before, unless a person has rated or commented on them."""
    outcomes = {item.episode: outcome_of(item.record, pass_threshold) for item in batch if item.status == "repeated"}
    differing = [episode for episode, outcome in outcomes.items() if episode.outcome != outcome]
    if not differing:
        return
    with locked(actor.project):
        rated = _rated_by_people(actor.project, differing)
        unjudged = [episode for episode in differing if episode.has_feedback is False and str(episode) not in rated]
        for episode in unjudged:
            with changing(episode):
                episode.outcome = outcomes[episode]
        if unjudged:
            after = {"pass_threshold": pass_threshold, "episodes": [episode.pk for episode in unjudged]}
            audit.record(actor, "episodes.rated_by_threshold", f"project {actor.project.slug}", after=after)


def _batches(items: Iterable[EpisodeRecord | Rejected], rejected: list[Rejected]) -> Iterator[list[EpisodeRecord]]:
    batch: list[EpisodeRecord] = []
    characters = 0
    for item in items:
        if isinstance(item, Rejected):
            rejected.append(item)
            continue
        batch.append(item)
        characters += sum(len(str(message.get("content") or message)) for message in item.messages)
        if len(batch) == BATCH_EPISODES or characters > BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
