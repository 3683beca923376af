"""A person's answer to a suspected failure, and how often people agreed with the judge."""

from dataclasses import dataclass

from django.db.models import Count

from governance.access.actors import Actor
from governance.models import Role
from memory.database.locks import locked
from memory.errors import ConflictError
from memory.models import Episode, Outcome, Project, Rule
from reflection.ingest.feedback import give_feedback, rate_episode
from reflection.models import Judgement


@dataclass(frozen=True)
class Agreement:
    """Of the episodes with one verdict, how many a person has rated since, and how many of those the same way."""

    verdict: str
    rated: int
    agreed: int


def confirm_failure(*, actor: Actor, episode: Episode, step: int | None, rule: int | None, fault: str) -> None:
    """Rate an unrated episode as failed. With an active rule, this is also feedback that the agent ignored it."""
    with locked(actor.project):
        _refuse_if_rated(actor, episode)
        if rule is not None and actor.project.rules.filter(pk=rule, state=Rule.State.ACTIVE).exists():
            give_feedback(actor=actor, episode=episode, outcome=Outcome.FAILED, step=step, rule=rule, fault=fault)
        else:
            rate_episode(actor=actor, episode=episode, outcome=Outcome.FAILED)


def dismiss_suspicion(*, actor: Actor, episode: Episode) -> None:
    """Rate an unrated episode as passed."""
    with locked(actor.project):
        _refuse_if_rated(actor, episode)
        rate_episode(actor=actor, episode=episode, outcome=Outcome.PASSED)


def agreement(project: Project) -> list[Agreement]:
    """One for each verdict that a person has answered, failed first."""
    outcomes = (Outcome.FAILED.value, Outcome.PASSED.value)
    answered = Judgement.objects.filter(project=project, answer__in=outcomes)
    counts = {(said, answer): n for said, answer, n in answered.values_list("outcome", "answer").annotate(Count("pk"))}
    found = (
        Agreement(verdict, sum(counts.get((verdict, each), 0) for each in outcomes), counts.get((verdict, verdict), 0))
        for verdict in outcomes
    )
    return [each for each in found if each.rated]


def _refuse_if_rated(actor: Actor, episode: Episode) -> None:
    actor.require(Role.QA)
    episode.refresh_from_db()
    if episode.outcome != Outcome.UNRATED:
        raise ConflictError(f"This episode has been rated {episode.outcome} since the page was drawn.")
