"""Deletes the old episodes, decisions and holds that nothing depends on."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from governance import audit
from governance.access.actors import Actor
from governance.models import Candidate, Evidence, Example, Hold, Proposal, Role
from governance.models.holds import in_state
from memory.database import sqlite_residue
from memory.database.locks import batches_of_ids, locked_batch
from memory.episodes.tallies import tally
from memory.jobs import runner
from memory.models import Episode, Feedback, JobState, Project
from memory.signals import episodes_changed
from reflection.ingest.erasure import DROPPED, clear_model_calls
from reflection.models import Question, Reflection

EPISODES_AT_ONCE = 100
DECISIONS_AT_ONCE = 500


@dataclass
class Pruned:
    episodes: int = 0
    decisions: int = 0
    holds: int = 0


def prune(*, actor: Actor, before: datetime, dry_run: bool = False) -> Pruned:
    """Delete what the server received before a time, unless a rule, a proposal or unfinished work depends on it."""
    actor.require(Role.ADMIN)
    project = actor.project
    old = Q(received_at__lt=before) | Q(received_at=None, checked_at__lt=before)
    decisions = project.decisions.filter(old, flags=None)
    holds = project.holds.filter(created_at__lt=before).exclude(in_state(Hold.State.WAITING))
    if dry_run:
        return Pruned(deletable(project).filter(_old_and_finished(before)).count(), decisions.count(), holds.count())

    pruned = Pruned()
    try:
        for count in delete_episodes(project, _old_and_finished(before)):
            pruned.episodes += count
        for ids in batches_of_ids(decisions, DECISIONS_AT_ONCE):
            with locked_batch(project):
                deleted, _ = decisions.filter(pk__in=ids).delete()
            pruned.decisions += deleted
        for ids in batches_of_ids(holds, EPISODES_AT_ONCE):
            with locked_batch(project):
                pruned.holds += holds.filter(pk__in=ids).only("pk").delete()[1].get(Hold._meta.label, 0)
    finally:
        if pruned != Pruned():
            after = {"before": before.isoformat(timespec="seconds"), **vars(pruned)}
            audit.record(actor, "project.pruned", f"project {project.slug}", after=after)
            if pruned.episodes:  # The episodes that remain are no longer a fair sample of that period.
                kept = project.episodes.filter(created_at__lt=before).values_list("pk", flat=True)
                episodes_changed.send(Episode, project_id=project.pk, ids=kept)
            sqlite_residue.mark_erased()
            transaction.on_commit(sqlite_residue.empty_log_if_marked)
    return pruned


def deletable(project: Project) -> QuerySet[Episode]:
    """The episodes that no rule or proposal depends on."""
    constraints = [
        *project.rule_versions.exclude(constraint=None).values_list("constraint", flat=True),
        *project.proposals.exclude(state__in=DROPPED).exclude(constraint=None).values_list("constraint", flat=True),
        *Candidate.objects.filter(proposal__project=project).exclude(rank=None).values_list("constraint", flat=True),
    ]
    digests = {digest for constraint in filter(None, constraints) for digest in constraint["examples"]}
    evidence = Evidence.objects.exclude(proposal__state__in=DROPPED)
    questions = Question.objects.filter(proposal__state=Proposal.State.OPEN)
    return project.episodes.filter(_with_no_row_in(evidence, Example.objects.filter(digest__in=digests), questions))


def delete_episodes(project: Project, condition: Q) -> Iterator[int]:
    """Delete the deletable episodes that meet a condition, a batch at a time. Yields the size of each batch."""
    for ids in batches_of_ids(deletable(project).filter(condition), EPISODES_AT_ONCE):
        with locked_batch(project):
            episodes = list(deletable(project).filter(condition, pk__in=ids))
            ids = [episode.pk for episode in episodes]
            clear_model_calls(ids)
            Evidence.objects.filter(episode__in=ids).delete()
            Example.objects.filter(episode__in=ids).delete()
            Episode.objects.filter(pk__in=ids).delete()
            tally(episodes, -1)
        yield len(ids)


def _old_and_finished(before: datetime) -> Q:
    """Old, with no feedback that is newer or has yet to be studied, and no reflection to come."""
    studied = Reflection.objects.filter(feedback=OuterRef("pk"), state=JobState.DONE)
    feedback = Feedback.objects.filter(~Exists(studied) | Q(created_at__gte=before))
    return Q(created_at__lt=before) & _with_no_row_in(feedback, Reflection.objects.filter(state__in=runner.UNFINISHED))


def _with_no_row_in(*tables: QuerySet[Any]) -> Q:
    return Q(*(~Exists(rows.filter(episode=OuterRef("pk"))) for rows in tables))
