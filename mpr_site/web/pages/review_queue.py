"""The review queue."""

from django.db.models import Count, Exists, F, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.http import HttpResponse

from governance.models import Candidate, Evidence, Proposal, Role
from governance.review.permissions import NEEDS_WORDING, awaiting_author, awaiting_review, changes_requested
from mpr_site.web.access import Request, page
from mpr_site.web.filters import by_tool
from mpr_site.web.lists import BY_AGE, Choices, Filter
from mpr_site.web.pages.bulk_review import FROM_DOCUMENTS
from mpr_site.web.responses import show

SORTS = {
    "evidence": ("Most evidence", ["-evidence_count", "-confidence", "pk"]),
    "confidence": ("Most confidence", ["-confidence", "-evidence_count", "pk"]),
    **BY_AGE,
}
WAITS = [("review", "For my review"), ("author", "Back with me"), ("wording", "In need of wording")]
UNWORDED_SHOWN = 5


@page(Role.QA)
def proposals(request: Request) -> HttpResponse:
    actor = request.actor
    everything = request.project.proposals.all()
    waits = {"review": awaiting_review(actor), "author": awaiting_author(actor), "wording": NEEDS_WORDING}
    filters = [
        Filter("state", "Any state", Proposal.State.choices, default=Proposal.State.OPEN),
        Filter("waiting", "For anyone", WAITS, lambda key: waits[key]),
        Filter("author", "Any author", [("mine", "Mine")], lambda _: Q(contributors=actor.user)),
        Filter("kind", "Any kind", Proposal.Kind.choices),
        Filter("origin", "Any origin", Proposal.Origin.choices),
        by_tool(everything),
    ]
    evidence = Evidence.objects.filter(proposal=OuterRef("pk")).values("proposal").annotate(count=Count("pk"))
    rows = everything.select_related("backtest").defer("backtest__blocked", "backtest__program", "spec")
    rows = rows.annotate(
        evidence_count=Coalesce(Subquery(evidence.values("count")), 0),
        confidence=Coalesce(F("rule__confidence"), 0),
        sent_back=changes_requested(),
        linked=Exists(Proposal.objects.filter(related=OuterRef("pk"), state=Proposal.State.OPEN)),
        has_candidate=Exists(Candidate.objects.filter(proposal=OuterRef("pk"), rank=0)),
    )
    choices = Choices(request, filters, SORTS)
    # Unless the reader has narrowed the list, those that are back with their authors stand apart.
    unworded = rows.none()
    if not choices.narrowed:
        unworded, rows = rows.filter(NEEDS_WORDING).order_by("pk"), rows.exclude(NEEDS_WORDING)
    listing = choices.page_of(choices.narrow(rows, ["pk", "title", "tool", "spec", "author_name"]))
    return show(
        request,
        "proposals/list.html",
        listing=listing,
        unworded=unworded[:UNWORDED_SHOWN],
        unworded_count=unworded.count(),
        in_bulk=everything.filter(FROM_DOCUMENTS).count(),
        any_at_all=everything.exists(),
    )
