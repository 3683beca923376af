"""The QA queue: failed episodes without feedback, grouped by symptom, and the newest suspected failures."""

from typing import Any

from django.db.models import QuerySet, Sum
from django.http import HttpResponse

from governance.models import Role
from memory.episodes.symptoms import Kind, stored_symptoms
from memory.episodes.tallies import count_episodes, count_suspected
from memory.models import Episode, Fault, Outcome, Project
from memory.tools.effects import Effects
from mpr_site.web.access import Request, page
from mpr_site.web.feedback_forms import GroupCommentForm
from mpr_site.web.filters import BY_SYMPTOM, by_tool
from mpr_site.web.forms import read_query
from mpr_site.web.lists import Choices
from mpr_site.web.pages.suspected_failures import SEARCH, judge_status, next_suspect, suspected
from mpr_site.web.responses import address, counted, done, show
from mpr_site.web.search import SYMPTOM, indexed_episodes
from reflection.ingest.feedback import give_group_feedback

QUEUED: dict[str, Any] = {"outcome": Outcome.FAILED, "has_feedback": False}
COVERED_AT_ONCE = 200
SUSPECTS_SHOWN = 10
SORTS = {
    "size": ("Largest first", ["-count", "symptom_tool", "symptom"]),
    "tool": ("By tool", ["symptom_tool", "symptom"]),
}


@page(Role.QA)
def queue(request: Request) -> HttpResponse:
    project = request.project
    choices = Choices(request, [BY_SYMPTOM, by_tool(project.tallies.filter(**QUEUED), "symptom_tool")], SORTS)
    listing = choices.page_of(list(choices.narrow(_groups(project), SYMPTOM)))
    largest = listing.rows[0] if listing.rows else None
    first = largest and _group_episodes(project, largest["symptom_tool"], largest["symptom"]).order_by("-pk").first()
    suspects = list(suspected(project)[:SUSPECTS_SHOWN])
    return show(
        request,
        "episodes/queue.html",
        listing=listing,
        first=first or next(iter(suspects), None),
        most=max((each["count"] for each in listing.rows), default=0),
        queued=count_episodes(project, **QUEUED),
        episodes=count_episodes(project),
        unrated=count_episodes(project, outcome=Outcome.UNRATED),
        to_confirm=count_suspected(project),
        suspects=suspects,
        judge=judge_status(project),
    )


def _give_feedback(request: Request) -> HttpResponse:
    tool, symptom = read_query(request, "tool", "symptom").values()
    episodes = _group_episodes(request.project, tool, symptom)
    values = GroupCommentForm.read(request, initial=_preselection(tool, symptom))
    if values["cover"] == "all":
        # An episode that came after the page was drawn was not counted on its button.
        if values["newest"]:
            episodes = episodes.filter(pk__lte=values["newest"])
        chosen = list(Choices(request).narrow(episodes, SEARCH).order_by("-pk")[:COVERED_AT_ONCE])
    else:
        chosen = list(episodes.filter(pk__in=values["episode"]).order_by("pk"))
    feedback = give_group_feedback(actor=request.actor, episodes=chosen, comment=values["comment"])
    message = f"Your feedback is on {counted(len(chosen), 'episode')}."
    return done(request, message, address(request, "comment", feedback.pk))


def _preselection(tool: str, symptom: str) -> dict[str, Any]:
    fault = "" if not tool else Fault.MISSING_CALL if symptom == Kind.MISSING_CALL else Fault.WRONG_CALL
    return {"tool": tool, "fault": fault, "preselected": True}


@page(Role.QA, feedback=_give_feedback)
def group(request: Request) -> HttpResponse:
    project, (tool, symptom) = request.project, read_query(request, "tool", "symptom").values()
    size = count_episodes(project, **QUEUED, symptom_tool=tool, symptom=symptom)
    choices = Choices(request)
    rows = choices.narrow(
        _group_episodes(project, tool, symptom).filter(indexed_episodes(project, choices.terms)), SEARCH
    )
    listing = choices.page_of(rows, total=None if choices.query else size)
    listing.rows = _with_symptoms(project, listing.rows)
    found = list(rows.order_by("-pk").values_list("pk", flat=True)[: COVERED_AT_ONCE + 1])
    return show(
        request,
        "episodes/group.html",
        listing=listing,
        tool=tool,
        symptom=symptom,
        size=size,
        covered=found[:COVERED_AT_ONCE],
        covers_all=len(found) <= COVERED_AT_ONCE,
        form=GroupCommentForm(request, initial=_preselection(tool, symptom)),
    )


def next_in_queue(project: Project, episode: Episode) -> Episode | None:
    """The next episode in its group, so that similar failures are read together, or else the next group's first."""
    if episode.suspicion and (found := next_suspect(project, episode.pk)):
        return found
    here = (episode.symptom_tool, episode.symptom)
    if found := _group_episodes(project, *here).filter(pk__lt=episode.pk).order_by("-pk").first():
        return found
    groups = sorted((each["symptom_tool"], each["symptom"]) for each in _groups(project))
    for key in sorted(groups, key=lambda key: key <= here):
        if found := _group_episodes(project, *key).exclude(pk=episode.pk).order_by("-pk").first():
            return found
    return None


def _groups(project: Project) -> QuerySet[Any, Any]:
    return project.tallies.filter(**QUEUED).values("symptom_tool", "symptom").annotate(count=Sum("episodes"))


def _group_episodes(project: Project, tool: str, symptom: str) -> QuerySet[Episode]:
    return project.episodes.filter(**QUEUED, erased_at=None, symptom_tool=tool, symptom=symptom)


def _with_symptoms(project: Project, episodes: list[Episode]) -> list[tuple[Episode, Any]]:
    """Each episode with its main symptom, whose detail shows whether it really is like the others."""
    found = stored_symptoms(episodes, Effects.of(project))
    return [(episode, next(iter(symptoms), None)) for episode, _, symptoms in found]
