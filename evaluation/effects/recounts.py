"""Keeping the counts up to date: a changed rule is counted in every shard, and a changed shard for every rule."""

from collections.abc import Sequence
from datetime import timedelta
from operator import attrgetter
from typing import TypeVar

from django.db import transaction
from django.db.models import Exists, F, Max, Model, OuterRef, Q, Sum
from django.utils import timezone

from evaluation.effects.mistakes import Denials, Finding, Shard
from evaluation.effects.periods import Placement, Timeline, pruned_until, timelines
from evaluation.models import Counts, Effect, Recount, ShardEffect, StaleShard
from memory.database.locks import locked
from memory.jobs import runner
from memory.models import JobState, Outcome, Project

REST_AFTER_FAILURE = timedelta(minutes=5)
IDS_AT_ONCE = 500
KEYS = ("rule_id", "version_id", "expired")
LATEST = ("last_episode", "last_at")

C = TypeVar("C", bound=Counts)
_values_of = attrgetter(*KEYS, *Counts.SUMS, *LATEST)


def start_due_recounts() -> None:
    recounts = Recount.objects.filter(project=OuterRef("pk"))
    has_new_rules = Q(revision__gt=0) & ~Exists(recounts.filter(state=JobState.DONE, revision=OuterRef("revision")))
    has_new_episodes = Exists(StaleShard.objects.filter(project=OuterRef("pk")))
    just_failed = Q(state=JobState.FAILED, finished_at__gt=timezone.now() - REST_AFTER_FAILURE)
    is_held = Exists(recounts.filter(Q(state__in=runner.UNFINISHED) | just_failed))
    for project in Project.objects.filter(has_new_rules | has_new_episodes, ~is_held):
        start_recount(project)


def start_recount(project: Project) -> Recount:
    """Queue a recount, unless the project has one under way."""
    with locked(project):
        unfinished = Recount.objects.filter(project=project, state__in=runner.UNFINISHED).first()
        return unfinished or runner.enqueue(Recount(project=project))


def counted_revision(project: Project) -> int:
    done = Recount.objects.filter(project=project, state=JobState.DONE)
    return int(done.aggregate(revision=Max("revision", default=0))["revision"])


def run_recount(recount: Recount) -> None:
    """Recount what is due. That is noted first, so a change that comes meanwhile is left for the next recount."""
    project = recount.project
    since, recount.revision = counted_revision(project), project.revision
    marks = dict(StaleShard.objects.filter(project=project).values_list("pk", "shard"))
    rules = list(timelines(project).values())
    changed = [each for each in rules if each.periods[-1].revision > since]

    due = dict.fromkeys(_shards_of(project) if changed else (), changed)
    due |= dict.fromkeys(marks.values() if rules else (), rules)
    recount.total = len(due)
    denials, pruned = Denials(rules), pruned_until(project)
    for done, (number, own) in enumerate(due.items(), 1):
        shard = Shard(project, number, denials, since=pruned)
        counts = [row for timeline in own for row in _count(shard, timeline)]
        counted = {timeline.latest.rule_id for timeline in own}
        stored = [row for row in ShardEffect.objects.filter(project=project, shard=number) if row.rule_id in counted]
        with transaction.atomic():
            runner.report_progress(recount, done)
            _replace(ShardEffect, stored, counts)

    stored_totals, totals = list(project.effects.all()), _totals(project)
    with runner.finishing(recount):
        _replace(Effect, stored_totals, totals)
        _delete(StaleShard, list(marks))
        Recount.objects.filter(project=project, pk__lt=recount.pk).delete()


def _shards_of(project: Project) -> list[int]:
    numbers = project.episodes.annotate(shard=F("pk") / StaleShard.EPISODES).values_list("shard", flat=True)
    return list(numbers.distinct())


def _count(shard: Shard, timeline: Timeline) -> list[ShardEffect]:
    owners = {"project": shard.project, "shard": shard.number, "rule_id": timeline.latest.rule_id}
    counts = {each.key: ShardEffect(**owners, version=each.version, expired=each.expired) for each in timeline.periods}
    for finding in shard.findings(timeline):
        episode = finding.episode
        placement = timeline.place(revision=episode.bundle_revision, clock=episode.now, arrived=episode.created_at)
        _add(counts[placement.period.key], finding, placement)
    return [each for each in counts.values() if each.episodes or each.left_out]


def _add(counts: Counts, finding: Finding, placement: Placement) -> None:
    episode, result, reaction, called = finding
    if result == "left_out":
        counts.left_out += 1
        return
    counts.episodes += 1
    counts.undated += placement.undated
    for name in {result, reaction or "kept"} - {"kept"}:
        setattr(counts, name, getattr(counts, name) + 1)
    if result == "ran":
        counts.ran_in_passed += episode.outcome == Outcome.PASSED
        counts.ran_in_failed += episode.outcome == Outcome.FAILED
        counts.ran_without_call += not called
    if result == "ran" or reaction == "retried":
        counts.last_episode = max(counts.last_episode or 0, episode.id)
        counts.last_at = max(counts.last_at or placement.at, placement.at)


def _totals(project: Project) -> list[Effect]:
    figures = {name: Sum(name) for name in Counts.SUMS} | {name: Max(name) for name in LATEST}
    rows = ShardEffect.objects.filter(project=project).values_list(*KEYS).annotate(*figures.values())
    return [Effect(project=project, **dict(zip((*KEYS, *figures), row, strict=True))) for row in rows]


def _replace(model: type[C], stored: Sequence[C], counted: Sequence[C]) -> None:
    """Write only the rows that differ, since most rules have nothing new."""
    old, new = ({_values_of(row): row for row in rows} for rows in (stored, counted))
    _delete(model, [row.pk for values, row in old.items() if values not in new])
    model._default_manager.bulk_create(row for values, row in new.items() if values not in old)


def _delete(model: type[Model], ids: list[int]) -> None:
    for start in range(0, len(ids), IDS_AT_ONCE):
        model._default_manager.filter(pk__in=ids[start : start + IDS_AT_ONCE]).delete()
