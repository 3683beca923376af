"""Asking a model for its verdict on an episode. It can at most put the episode in the QA queue."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from memory.database.locks import locked
from memory.episodes.tallies import changing
from memory.jobs import runner
from memory.models import Episode, JobState, Outcome, Project, Suspicion
from memory.text import excerpt
from reflection import llm
from reflection.judge.prompt import FAULTS, VERSION, JudgePrompt, build_prompt
from reflection.judge.selection import is_due_for_judging
from reflection.models import Judgement
from reflection.reflectors.cases import Case
from reflection.reflectors.instructions import NONE

BUDGET_SHARE = 0.8
PAUSE_SECONDS = 900
REASON_CHARACTERS = 1000


def run_judgement(judgement: Judgement) -> None:
    """Ask the model for a verdict. None is stored if the episode is rated, gets feedback or changes meanwhile."""
    project = judgement.project
    if not (episode := _if_still_due(judgement)):
        return
    try:
        _leave_budget_for_feedback(project)
        prompt = build_prompt(Case(episode, None))
        answer = llm.ask(
            project=project,
            messages=prompt.messages,
            schema=prompt.schema,
            prompt_version=VERSION,
            episodes=[episode],
            fallbacks={"rule": NONE, "step": None, "fault": NONE},
        )
    except llm.CannotAskError as error:
        _pause(project, error.message, PAUSE_SECONDS)
        raise runner.PostponedError(error.message, seconds=PAUSE_SECONDS) from None
    except llm.ModelUnavailableError as error:
        _pause(project, "The model is not answering.", error.wait_after(judgement.attempts))
        raise

    with locked(project), runner.finishing(judgement):
        if episode := _if_still_due(judgement):
            _take_verdict(judgement, episode, answer, prompt)


def _if_still_due(judgement: Judgement) -> Episode | None:
    episode = Episode.objects.filter(pk=judgement.episode_id, content_digest=judgement.content_digest).first()
    return episode if episode and is_due_for_judging(judgement.project, episode) else None


def _leave_budget_for_feedback(project: Project) -> None:
    if llm.tokens_spent_today(project) >= BUDGET_SHARE * project.daily_token_budget:
        raise llm.CannotAskError(
            f"{BUDGET_SHARE:.0%} of the daily token budget is spent, and the rest is kept for feedback. "
            "Judging goes on after midnight UTC, or once the budget is raised."
        )


def _pause(project: Project, reason: str, seconds: float) -> None:
    """Put off the project's other judgements, which would each meet the same obstacle."""
    until = timezone.now() + timedelta(seconds=seconds)
    waiting = Judgement.objects.filter(project=project, state=JobState.WAITING, due_at__lt=until)
    waiting.update(due_at=until, error=excerpt(reason, REASON_CHARACTERS))


def _take_verdict(judgement: Judgement, episode: Episode, answer: dict[str, Any], prompt: JudgePrompt) -> None:
    judgement.model, judgement.outcome = llm.model_name(), answer["outcome"]
    judgement.reason = excerpt(answer["reason"], REASON_CHARACTERS) or "The model gave no reason."
    if prompt.left_out:
        judgement.reason += f" Its prompt had no room for {', '.join(prompt.left_out)}."
    if judgement.outcome == Outcome.FAILED:
        judgement.rule_id = prompt.rules.get(answer["rule"])
        judgement.step = answer["step"] if 0 < (answer["step"] or 0) <= episode.step_count else None
        judgement.fault = answer["fault"] if answer["fault"] in FAULTS else ""
        with changing(episode):
            episode.suspicion = Suspicion.JUDGED.value
