"""The part of the QA queue that holds unrated episodes which may have failed, and confirming one."""

from typing import Any

from django import forms
from django.db.models import Prefetch, QuerySet
from django.http import HttpResponse

from governance.models import Role
from memory.episodes.tallies import count_suspected
from memory.models import Episode, JobState, Outcome, Project, RuleVersion, Suspicion
from memory.models.episodes import SUSPECTED
from mpr_site.web.access import Request, page
from mpr_site.web.fields import Id
from mpr_site.web.forms import Form
from mpr_site.web.lists import Choices, Filter, count_in_state
from mpr_site.web.responses import address, done, show
from mpr_site.web.search import Search, episode_name, indexed_episodes
from reflection import llm
from reflection.judge.confirmation import agreement, confirm_failure, dismiss_suspicion
from reflection.judge.prompt import FAULTS
from reflection.models import Judgement, Sign

SEARCH: Search = ["pk", "request", *episode_name()]
BY_CAUSE = Filter("cause", "Any cause", Suspicion.choices, "suspicion")


class ConfirmationForm(Form):
    """The step and the rule as the page showed them."""

    step = Id()
    rule = Id()
    fault = forms.ChoiceField(choices=[(each, each) for each in FAULTS], required=False, widget=forms.HiddenInput)


@page(Role.QA)
def suspects(request: Request) -> HttpResponse:
    project, choices = request.project, Choices(request, [BY_CAUSE])
    total = count_suspected(project)
    rows = suspected(project).filter(indexed_episodes(project, choices.terms))
    listing = choices.page_of(choices.narrow(rows, SEARCH), total=None if choices.narrowed else total)
    return show(request, "episodes/suspects.html", listing=listing, total=total, judge=judge_status(project))


def suspected(project: Project) -> QuerySet[Episode]:
    """The suspected failures, newest first, each with what `episodes/suspicion.html` shows."""
    return _with_causes(project.episodes.filter(SUSPECTED)).order_by("-pk")


def judge_status(project: Project) -> dict[str, Any]:
    judgements = Judgement.objects.filter(project=project)
    status: dict[str, Any] = {"model": llm.model_name(), "agreement": agreement(project)}
    for state in (JobState.WAITING, JobState.FAILED):
        newest = judgements.filter(state=state).order_by("-episode_id").values_list("error", flat=True).first()
        status[state.value] = None if newest is None else {"count": count_in_state(judgements, state), "error": newest}
    return status


def suspicion_context(request: Request, episode: Episode) -> dict[str, Any]:
    """For an episode's page: the model's verdict, and while the episode is in the queue, the form that confirms it."""
    episode = _with_causes(Episode.objects.all()).get(pk=episode.pk)
    judgement: Judgement | None = getattr(episode, "judgement", None)
    if judgement and not (judgement.outcome and judgement.content_digest == episode.content_digest):
        judgement = None
    cause: Judgement | Sign | None = None
    if episode.suspicion and not episode.erased_at:
        cause = judgement if episode.suspicion == Suspicion.JUDGED else getattr(episode, "sign", None)
    is_undecided = episode.outcome != Outcome.PASSED and not episode.has_feedback
    is_open = is_undecided and episode.outcome == Outcome.UNRATED
    initial = {"step": cause.step, "rule": cause.rule_id, "fault": cause.fault} if cause else {}
    return {
        "judgement": judgement,
        "sign": cause if isinstance(cause, Sign) and is_open else None,
        "suspected_step": cause.step if cause and is_undecided else None,
        "confirmation_form": ConfirmationForm(request, initial=initial, auto_id=False) if cause and is_open else None,
    }


def confirm(request: Request, episode: Episode) -> HttpResponse:
    confirm_failure(actor=request.actor, episode=episode, **ConfirmationForm.read(request))
    message = f"Episode {episode.pk} now counts as failed"
    if not episode.has_feedback:
        return done(request, f"{message}. Say what the agent should learn from it.")
    return _on_to_next(request, episode.pk, f"{message}, and as evidence that the rule was ignored.")


def dismiss(request: Request, episode: Episode) -> HttpResponse:
    dismiss_suspicion(actor=request.actor, episode=episode)
    return _on_to_next(request, episode.pk, f"Episode {episode.pk} now counts as passed.")


def next_suspect(project: Project, pk: int) -> Episode | None:
    others = project.episodes.filter(SUSPECTED).order_by("-pk")
    return others.filter(pk__lt=pk).first() or others.filter(pk__gt=pk).first()


def _on_to_next(request: Request, pk: int, message: str) -> HttpResponse:
    if following := next_suspect(request.project, pk):
        return done(request, f"{message} This is the next to confirm.", address(request, "episode", following.pk))
    return done(request, message, address(request, "queue"))


def _with_causes(episodes: QuerySet[Episode]) -> QuerySet[Episode]:
    latest = RuleVersion.objects.filter(is_latest=True).only("rule", "title")
    return episodes.select_related("judgement__rule", "sign__rule").prefetch_related(
        *(Prefetch(f"{cause}__rule__versions", latest, to_attr="latest") for cause in ("judgement", "sign"))
    )
