"""Screening unrated episodes: queueing those that show a sign of failure, and choosing those for a model to judge."""

import time
from collections.abc import Sequence

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from governance.enforcement.checks import published_ruleset
from governance.models import Bundle
from memory.database.locks import locked_batch
from memory.episodes.storage import screen_again
from memory.episodes.tallies import changing
from memory.jobs import runner
from memory.models import Episode, JobState, Outcome, Project, Suspicion
from memory.models.episodes import UNSCREENED
from memory.tools.effects import Effects
from reflection import llm
from reflection.judge.heuristics import screen_episode
from reflection.models import Judgement, Sign

EPISODES_AT_ONCE = 200
# The threads that screen also sweep for lost jobs, so long episodes must not keep them.
SECONDS_AT_ONCE = 1


def screen_new_episodes() -> int:
    """Screen a batch in each project, newest first. Gives the number screened."""
    screened = 0
    for project in Project.objects.filter(Exists(Episode.objects.filter(UNSCREENED, project=OuterRef("pk")))):
        episodes = list(project.episodes.filter(UNSCREENED).order_by("-pk")[:EPISODES_AT_ONCE])
        screened += _screen(project, episodes)
    return screened


def is_due_for_judging(project: Project, episode: Episode) -> bool:
    """Whether the episode has no outcome or feedback, and is in the judged sample. A larger share only adds to it."""
    is_untouched = episode.outcome == Outcome.UNRATED and episode.has_feedback is False
    return is_untouched and int(episode.identity, 16) % 100 < project.judged_percent


def follow_settings(project: Project) -> None:
    """Apply a changed sample size or budget to the judgements that wait. The caller holds the lock."""
    waiting = Judgement.objects.filter(project=project, state=JobState.WAITING)
    if project.judged_percent:
        waiting.update(due_at=timezone.now(), error="")
        screen_again(project)
    else:
        waiting.delete()


def _screen(project: Project, episodes: Sequence[Episode]) -> int:
    revision, digest = project.revision, Bundle.objects.values_list("digest", flat=True).get(project=project)
    ruleset, effects = published_ruleset(project.pk, digest), Effects.of(project)
    signs, digests, deadline = {}, {}, time.monotonic() + SECONDS_AT_ONCE
    for episode in episodes:
        signs[episode.pk], digests[episode.pk] = screen_episode(episode, ruleset, effects), episode.content_digest
        if time.monotonic() > deadline:
            break
    with locked_batch(project):
        if project.revision != revision:
            return 0
        rows = project.episodes.filter(pk__in=digests, screened=False)
        unchanged = [each for each in rows if each.content_digest == digests[each.pk]]
        judgements = _renew_judgements(project, unchanged)
        Sign.objects.filter(episode__in=unchanged).delete()
        for episode in unchanged:
            sign, judgement = None if episode.erased_at else signs[episode.pk], judgements.get(episode.pk)
            if sign:
                sign.episode = episode
                sign.save(force_insert=True)
            is_judged = judgement is not None and judgement.outcome == Outcome.FAILED
            suspicion = Suspicion.JUDGED if is_judged else sign.kind if sign else ""
            if suspicion != episode.suspicion:
                with changing(episode):
                    episode.suspicion = str(suspicion)
        return Episode.objects.filter(pk__in=[each.pk for each in unchanged]).update(screened=True)


def _renew_judgements(project: Project, episodes: Sequence[Episode]) -> dict[int, Judgement]:
    """Delete the judgements that are empty or outdated, and start those that are due. Returns the kept ones."""
    digests = {each.pk: each.content_digest for each in episodes}
    stored = Judgement.objects.filter(episode__in=episodes)
    kept = {
        each.episode_id: each
        for each in stored
        if each.content_digest == digests[each.episode_id] and (each.outcome or not each.is_finished)
    }
    stored.exclude(episode__in=kept).delete()
    due = [each for each in episodes if each.pk not in kept and is_due_for_judging(project, each)]
    if due and llm.is_configured():
        Judgement.objects.bulk_create(
            Judgement(project=project, episode=each, content_digest=each.content_digest) for each in due
        )
        transaction.on_commit(lambda: runner.wake(Judgement))
    return kept
