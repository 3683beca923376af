"""Feedback, and what became of it."""

from django.db.models import Prefetch, Q
from django.http import HttpResponse

from governance.models import Proposal, Role
from mpr_site.web.access import Request, page
from mpr_site.web.lists import Filter, listed
from mpr_site.web.responses import show
from mpr_site.web.search import episode_name
from reflection.models import Operation, Reflection

State = Proposal.State
# Evidence follows a merge, and a reflection does not.
RESULTS = {
    "wording": ("Needs wording", Q(evidence__proposal__state=State.OPEN, evidence__proposal__needs_wording=True)),
    "open": ("Awaits review", Q(evidence__proposal__state=State.OPEN, evidence__proposal__needs_wording=False)),
    "applied": ("Became a rule", Q(evidence__proposal__state=State.APPLIED)),
    "rejected": ("Was rejected", Q(evidence__proposal__state=State.REJECTED)),
    "omitted": ("Changed nothing", Q(reflections__operation=Operation.OMIT, reflections__proposal=None)),
}


@page(Role.QA)
def feedback(request: Request) -> HttpResponse:
    given = request.project.feedback
    results = {key: (label, Q(pk__in=given.filter(where))) for key, (label, where) in RESULTS.items()}
    filters = [
        Filter("author", "Everyone’s", [("me", "Mine")], lambda _: Q(author=request.user), default="me"),
        Filter.of("result", "Any result", results),
    ]
    studied = Prefetch("reflections", Reflection.objects.select_related("proposal").order_by("pk"))
    rows = given.select_related("episode").prefetch_related(studied)
    search = ["text", "next_time", "author_name", *episode_name("episode__")]
    listing = listed(request, rows, search=search, filters=filters)
    live = any(not each.is_finished for said in listing.rows for each in said.reflections.all())
    return show(request, "episodes/feedback.html", listing=listing, live=live)
