"""The open proposals from a policy or a rule file, in full on one page, to approve or reject the ticked ones."""

import re
from dataclasses import dataclass, replace
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Exists, F, OuterRef, Prefetch, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect

from governance.models import Candidate, Evidence, Proposal, Review, Role
from governance.review.bulk import MOST_AT_ONCE, BulkReview, review_in_bulk
from governance.review.drift import drift
from governance.review.permissions import authorship_refusal, is_reviewer
from governance.review.reviews import needs_reason
from memory.errors import RefusedError
from mpr_site.web import diffs
from mpr_site.web.access import Request, page
from mpr_site.web.fields import ID_PATTERN, Ids, Text, Texts
from mpr_site.web.forms import Form, RowForm, read_query
from mpr_site.web.lists import paged
from mpr_site.web.responses import address, counted, show
from mpr_site.web.results import BacktestResult
from reflection.models import Passage, PolicyDocument

FROM_DOCUMENTS = Q(state=Proposal.State.OPEN, origin__in=(Proposal.Origin.POLICY, Proposal.Origin.FILE))
Action = Review.Action


class BulkForm(Form):
    do = "decide"
    action = forms.ChoiceField(choices=[(each, each) for each in (Action.APPROVE.value, Action.REJECT.value)])
    comment = Text("Comment or reason, for each of them", rows=2, class_="growing")
    tick = Texts()
    backtest = Ids()

    def clean_comment(self) -> Any:
        if self.cleaned_data.get("action") == Action.REJECT and not self.cleaned_data["comment"]:
            raise RefusedError("Say why, so that their author can learn from it.", field="comment")
        return self.cleaned_data["comment"]


class SomeRefusedError(RefusedError):
    def __init__(self, refused: dict[Proposal, RefusedError]) -> None:
        super().__init__(f"{counted(len(refused), 'proposal')} did not go through. The list says why.")
        self.refused = refused


@dataclass(frozen=True)
class BulkRow:
    proposal: Proposal
    diff: list[diffs.FieldDiff] | None
    drift: str
    result: BacktestResult | None
    needs_reason: bool
    latest_reviews: list[Review]
    is_barred: bool
    is_ticked: bool


def _digests(ticks: list[str]) -> dict[int, str]:
    """Each tick is `ID:DIGEST`, so that it stands for the edition that was shown."""
    return {int(found[1]): found[2] for each in ticks if (found := re.fullmatch(f"({ID_PATTERN}):(.*)", each))}


def _decide(request: Request) -> HttpResponse:
    values = BulkForm.read(request)
    shown = {"digests": _digests(values.pop("tick")), "backtests": values.pop("backtest")}
    result = review_in_bulk(actor=request.actor, **shown, **values)
    if result.reviewed:
        messages.success(request, _summary(result, values["action"], request.project.revision))
    if result.refused:
        raise SomeRefusedError(result.refused)
    return redirect(address(request, "bulk-review", **read_query(request, "policy", "file")))


def _summary(result: BulkReview, action: str, revision: int) -> str:
    reviewed = counted(len(result.reviewed), "proposal")
    if action == Action.REJECT:
        return f"Rejected {reviewed}."
    applied = sum(each.state == Proposal.State.APPLIED for each in result.reviewed)
    sentences = [f"Approved {reviewed}."]
    if applied:
        sentences.append(f"Agents get {counted(applied, 'change')} with bundle revision {revision}.")
    if waiting := len(result.reviewed) - applied:
        sentences.append(f"{counted(waiting, 'needs', 'need')} more approvals.")
    return " ".join(sentences)


@page(Role.QA, decide=_decide)
def bulk_review(request: Request) -> HttpResponse:
    documents = PolicyDocument.objects.filter(project=request.project).defer("text")
    number, file = read_query(request, "policy", "file").values()
    policy = RowForm(request.GET, documents, "policy").get() if number else None
    undecided = request.project.proposals.filter(FROM_DOCUMENTS)
    rows = undecided.filter(file_name=file) if file else undecided
    if policy:
        rows = undecided.filter(pk__in=Passage.objects.filter(document__in=policy.editions).values("proposal"))
    listing = paged(request, _in_full(rows), size=MOST_AT_ONCE)

    form = BulkForm(request)
    error = request.refusal and request.refusal.error
    refused = error.refused if isinstance(error, SomeRefusedError) else {}
    ticks = _digests(form["tick"].value() or [])
    if refused:
        ticks = {each.pk: ticks[each.pk] for each in refused}
    entries = [_entry(request, each, is_ticked=ticks.get(each.pk) == each.digest) for each in listing.rows]
    running = [each for each in listing.rows if each.backtest and not each.backtest.is_finished]
    return show(
        request,
        "proposals/bulk.html",
        listing=replace(listing, rows=entries),
        source=policy.name if policy else file,
        policies=documents.filter(passages__proposal__in=undecided, passages__superseded=False)
        .distinct()
        .order_by("pk"),
        files=undecided.exclude(file_name="").values_list("file_name", flat=True).distinct().order_by("file_name"),
        form=form,
        refused=list(refused.items()),
        may_review=is_reviewer(request.actor),
        all_barred=all(each.is_barred for each in entries),
        running=",".join(f"#backtest-{each.pk}" for each in running),
    )


def _in_full(proposals: QuerySet[Proposal]) -> QuerySet[Proposal]:
    """Load all that the page shows, but not the backtests' blocked calls, which grow with the episodes."""
    decisions = Review.objects.filter(digest=F("proposal__digest")).exclude(action=Action.COMMENT).order_by("pk")
    return (
        proposals.select_related("base", "backtest")
        .defer("backtest__blocked")
        .annotate(has_candidate=Exists(Candidate.objects.filter(proposal=OuterRef("pk"), rank=0)))
        .prefetch_related(
            "contributors",
            Prefetch("reviews", decisions),
            Prefetch("evidence", Evidence.objects.filter(episode=None).order_by("pk")),
            Prefetch("related", Proposal.objects.filter(state=Proposal.State.OPEN)),
        )
        .order_by("pk")
    )


def _entry(request: Request, proposal: Proposal, *, is_ticked: bool) -> BulkRow:
    return BulkRow(
        proposal=proposal,
        diff=diffs.compare(proposal.base, proposal) if proposal.base else None,
        drift=drift(proposal.base, proposal),
        result=BacktestResult(proposal.backtest) if proposal.backtest else None,
        needs_reason=needs_reason(proposal),
        latest_reviews=list({each.reviewer_name: each for each in proposal.reviews.all()}.values()),
        is_barred=authorship_refusal(request.actor, proposal) is not None,
        is_ticked=is_ticked,
    )
