"""The list of episodes."""

from django.db.models import Q, Sum
from django.http import HttpResponse

from governance.models import Role
from memory.models import Outcome
from memory.natural_sort import natural_order
from mpr_site.web import search
from mpr_site.web.access import Request, page
from mpr_site.web.filters import BY_SYMPTOM, by_tool, run_options
from mpr_site.web.lists import BY_AGE, Choices, Filter
from mpr_site.web.responses import show

# Only orders that an index holds.
SORTS = {**BY_AGE, "task": ("By task", [*natural_order("task"), "trial"])}
SEARCH: search.Search = ["pk", "external_id", "request", *search.episode_name()]
FEEDBACK = {"with": ("With feedback", Q(has_feedback=True)), "without": ("Without feedback", Q(has_feedback=False))}


@page(Role.QA)
def episodes(request: Request) -> HttpResponse:
    project = request.project
    runs = run_options(project)
    filters = [
        Filter("outcome", "Any outcome", Outcome.choices),
        BY_SYMPTOM,
        by_tool(project.tallies.all(), "symptom_tool"),
        Filter("run", "Any run", runs),
        Filter.of("feedback", "Any feedback", FEEDBACK),
        Filter("task", "Any task", None),
    ]
    choices = Choices(request, filters, SORTS)
    traits = [*search.SYMPTOM, search.labelled("outcome", Outcome.choices), search.labelled("run", runs)]
    indexed = search.indexed_episodes(project, choices.terms, traits)
    rows = choices.narrow(project.episodes.filter(indexed).prefetch_related("run"), [*SEARCH, *traits])
    if choices.values.get("feedback") == "with":
        rows = rows.filter(pk__in=project.feedback.values("episode"))
    total = None
    if not choices.query and "task" not in choices.values:
        total = project.tallies.filter(choices.condition).aggregate(total=Sum("episodes", default=0))["total"]
    return show(request, "episodes/list.html", listing=choices.page_of([] if total == 0 else rows, total=total))
