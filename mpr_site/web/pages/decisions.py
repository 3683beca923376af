"""The record of checks, and the trail from one of them back to the failure that led to its rule."""

import json
from typing import Any

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect

from governance.enforcement.decisions import place_of
from governance.models import Decision, Proposal, Role
from governance.review.evidence import evidence_for
from governance.review.flag_resolution import still_stops
from memory.errors import ConflictError
from memory.models import Mode, Outcome, RuleVersion
from mpr_site.web.access import Request, page
from mpr_site.web.fields import Text
from mpr_site.web.forms import Form
from mpr_site.web.lists import BY_AGE, Choices, Filter
from mpr_site.web.pages.rules import publication_of
from mpr_site.web.responses import address, done, show
from mpr_site.web.results import UNSATISFIED
from mpr_site.web.search import Search, numbered
from mpr_site.web.steps import data_excerpt
from reflection.ingest.feedback import report_wrong_block
from reflection.suggestions.wrong_blocks import propose_for_wrong_block

VERDICTS = {
    "unsatisfied": ("Not satisfied", Q(verdict__in=UNSATISFIED)),
    "blocked": ("Blocked", Q(verdict__in=UNSATISFIED, blocked=True, hold=None)),
    "held": ("Held for a person", Q(verdict__in=UNSATISFIED, mode=Mode.ENFORCED, hold__isnull=False)),
    "shadow": ("Caught in shadow", Q(verdict__in=UNSATISFIED, mode=Mode.SHADOW)),
}
SEARCH: Search = ["tool", "message", "episode_key", numbered("rule", "rule"), numbered("version", "version")]
SORTS = {"newest": ("Newest first", ["-checked_at", "-pk"]), "oldest": ("Oldest first", ["checked_at", "pk"])}


class ReportForm(Form):
    do = "report"
    text = Text("Why should this call have been allowed?", required=True, rows=4, data_key="f")


@page(Role.QA)
def decisions(request: Request) -> HttpResponse:
    project = request.project
    checking = project.rule_versions.exclude(mode=Mode.ADVICE).order_by("rule_id", "number")
    titles = dict(checking.values_list("rule", "title"))
    filters = [
        Filter.of("verdict", "All checks", VERDICTS, default="unsatisfied"),
        Filter("rule", "Any rule", titles.items()),
    ]
    choices = Choices(request, filters, SORTS)
    rows = project.decisions.all()
    if "verdict" in choices.values:
        # Most checks are satisfied. The index by rule and verdict finds the rest, in the order of their arrival.
        rows, choices.ordering = Decision.objects.filter(rule__in=list(titles)), BY_AGE[choices.sort][1]
    listing = choices.page_of(choices.narrow(rows.defer("args"), SEARCH))
    listing.rows = [(each, titles.get(each.rule_id)) for each in listing.rows]
    return show(request, "decisions/list.html", listing=listing, any_checks=bool(titles))


def _report(request: Request, subject: Decision) -> HttpResponse:
    report_wrong_block(actor=request.actor, decision=subject, **ReportForm.read(request))
    return done(request, "Your report is saved, and the rule is in the stale queue.")


def _mend(request: Request, subject: Decision) -> HttpResponse:
    report = subject.flags.order_by("pk").last()
    opened = report and propose_for_wrong_block(actor=request.actor, flag=report)
    if not opened:
        raise ConflictError("No report of this call is left to mend.")
    return redirect(address(request, "proposal", opened.pk))


@page(Role.QA, Decision, report=_report, mend=_mend)
def decision(request: Request, subject: Decision) -> HttpResponse:
    episode, step = place_of(subject)
    return show(
        request,
        "decisions/detail.html",
        decision=subject,
        form=ReportForm(request),
        episode=episode,
        step=step,
        args=subject.args is not None and data_excerpt(json.dumps(subject.args, ensure_ascii=False)),
        **_reports(subject),
        **_trail(subject),
    )


def _reports(subject: Decision) -> dict[str, Any]:
    """What was reported, and whether the rule as it now stands would still stop the call."""
    reports = list(subject.flags.select_related("feedback").order_by("pk"))
    if not reports:
        return {}
    active = RuleVersion.objects.active().filter(rule=subject.rule_id).first()
    said = [each.feedback_id for each in reports if each.feedback_id]
    mending = Q(pk__in=[each.proposal_id for each in reports if each.proposal_id]) | Q(evidence__feedback__in=said)
    return {
        "reports": reports,
        "stopping": active if active and still_stops(active, subject) else None,
        "mending": subject.rule.proposals.filter(mending, state=Proposal.State.OPEN).first(),
    }


def _trail(subject: Decision) -> dict[str, Any]:
    """The rule's version, approval and evidence. A suspension has no proposal, so an earlier version's is shown."""
    versions = RuleVersion.objects.filter(rule=subject.rule_id, number__lte=subject.version).order_by("-number")
    version = versions.filter(number=subject.version).first()
    approved = versions.exclude(proposal=None).select_related("proposal").first()
    evidence = evidence_for(subject.rule).select_related("episode", "feedback")
    first_failure = evidence.filter(episode__outcome=Outcome.FAILED).first()
    tested = approved.proposal.backtest if approved and first_failure is None else None
    return {
        "version": version,
        "approved": approved,
        "event": approved and publication_of(approved),
        "said": evidence.exclude(feedback=None).first(),
        "passage": evidence.exclude(source="").first(),
        "first_failure": first_failure,
        "first_blocked": tested and next((each for each in tested.blocked if each["outcome"] == Outcome.FAILED), None),
    }
