"""The list of rules, one rule with its history, and one version."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from evaluation.effects.reports import report_on_rule
from governance import expiry
from governance.confidence import nominees
from governance.constraints.samples import try_examples
from governance.models import AuditEvent, Proposal, Role
from governance.review.drafts import Draft
from governance.review.evidence import evidence_for
from governance.review.proposals import propose
from governance.staleness import stale_rules
from memory.models import Mode, Rule, RuleVersion
from memory.models.rules import RuleVersionQuerySet
from memory.tools.catalogue import called_names
from mpr_site.web import diffs
from mpr_site.web.access import Request, page
from mpr_site.web.evidence import evidence_rows_of
from mpr_site.web.forms import Form
from mpr_site.web.lists import Filter, as_options, listed, paged
from mpr_site.web.responses import address, done, show
from mpr_site.web.results import live_result
from mpr_site.web.rule_forms import (
    DemoteForm,
    ExpireForm,
    ExpiryDateForm,
    RenewForm,
    RestoreForm,
    RestoreVersionForm,
    RetireForm,
    SuspendForm,
)
from mpr_site.web.search import Search, by_id, numbered
from reflection.mining.job import start_mining

Kind = Proposal.Kind
EVIDENCE_PER_PAGE = 5
HISTORY_SHOWN = 50
SEARCH: Search = ["title", "tool", "spec", "mode", by_id("rule"), numbered("rule", "rule")]
SORTS = {
    "tool": ("By tool", ["tool", "rule_id"]),
    "newest": ("Newest first", ["-pk"]),
    "confidence": ("Least confidence", ["rule__confidence", "rule_id"]),
    "ignored": ("Most ignored", ["-rule__ignored_count", "rule_id"]),
}


@page(Role.AGENT)
def rules(request: Request) -> HttpResponse:
    versions = RuleVersion.objects.latest_of_each().filter(project=request.project)
    nominated = Q(pk__in=nominees(request.project).values("pk"))
    filters = [
        Filter("state", "Any state", Rule.State.choices, "rule__state", default=Rule.State.ACTIVE),
        Filter(
            "mode",
            "Any mode",
            [*Mode.choices, ("nominated", "Nominated for promotion")],
            lambda mode: nominated if mode == "nominated" else Q(mode=mode),
        ),
        Filter("tool", "Any tool", as_options(_ruled_tools(request, versions)), versions.covering),
    ]
    rows = versions.annotate(is_nominated=nominated)
    listing = listed(request, rows, search=SEARCH, filters=filters, sorts=SORTS)
    return show(request, "rules/list.html", listing=listing, any_at_all=versions.exists())


def _ruled_tools(request: Request, versions: RuleVersionQuerySet) -> list[str]:
    wider = {version.scope for version in versions.on_several_tools()}
    scope = (*versions.values_list("tool", flat=True).distinct(), *chain(*wider))
    return sorted(name for name in called_names(request.project.pk, scope) if "*" not in name)


def latest_version(request: Request, pk: int) -> RuleVersion:
    return get_object_or_404(RuleVersion.objects.latest_of_each(), project=request.project, rule=pk)


def _proposing(kind: str, form: type[Form]) -> Callable[..., HttpResponse]:
    def act(request: Request, pk: int, number: int | None = None) -> HttpResponse:
        subject, values = latest_version(request, pk).rule, form.read(request)
        draft = Draft(mode=values.pop("mode", "") or None)
        opened = propose(actor=request.actor, kind=kind, rule=subject, draft=draft, version=number, **values)
        return done(request, "Your proposal awaits review.", address(request, "proposal", opened.pk))

    return act


def _suspend(request: Request, pk: int) -> HttpResponse:
    expiry.suspend_rule(actor=request.actor, rule=latest_version(request, pk).rule, **SuspendForm.read(request))
    return done(request, "The rule no longer blocks. It goes on checking, in shadow mode.")


def _expire(request: Request, pk: int) -> HttpResponse:
    expiry.expire_rules(actor=request.actor, rules=[latest_version(request, pk).rule], **ExpireForm.read(request))
    return done(request, "The rule has expired, and has left the bundle.")


def _renew(request: Request, pk: int) -> HttpResponse:
    expiry.renew_rules(actor=request.actor, rules=[latest_version(request, pk).rule], **RenewForm.read(request))
    return done(request, "The rule is renewed.")


def _date(request: Request, pk: int) -> HttpResponse:
    subject, values = latest_version(request, pk).rule, ExpiryDateForm.read(request)
    expiry.set_expiry(actor=request.actor, rules=[subject], **values)
    return done(request, "The expiry date is set." if values["expires_at"] else "The rule has no expiry date now.")


def _suggest(request: Request, pk: int) -> HttpResponse:
    mining = start_mining(project=request.project, actor=request.actor, rule=latest_version(request, pk).rule)
    return redirect(address(request, "suggestions", mining.pk))


@page(
    Role.AGENT,
    demote=_proposing(Kind.DEMOTE, DemoteForm),
    retire=_proposing(Kind.EXPIRE, RetireForm),
    restore=_proposing(Kind.RESTORE, RestoreForm),
    suspend=_suspend,
    expire=_expire,
    renew=_renew,
    date=_date,
    suggest=_suggest,
)
def rule(request: Request, pk: int) -> HttpResponse:
    latest = latest_version(request, pk)
    details = _details(request, latest) if request.actor.has(Role.QA) else {}
    return show(request, "rules/detail.html", version=latest, rule=latest.rule, **details)


@page(Role.QA, restore=_proposing(Kind.RESTORE, RestoreVersionForm))
def version(request: Request, pk: int, number: int) -> HttpResponse:
    latest = latest_version(request, pk)
    subject = get_object_or_404(latest.rule.versions, number=number)
    previous = latest.rule.versions.filter(number=number - 1).first()
    return show(
        request,
        "rules/version.html",
        version=subject,
        latest=latest,
        form=RestoreVersionForm(request),
        diff=previous and diffs.compare(previous, subject),
        event=publication_of(subject),
    )


def publication_of(subject: RuleVersion) -> AuditEvent | None:
    """The event that says who approved a version, and through which proposal."""
    events = AuditEvent.objects.filter(project=subject.project_id, subject=str(subject.rule), action="rule.published")
    return next((event for event in events if event.after.get("version") == subject.number), None)


def _details(request: Request, latest: RuleVersion) -> dict[str, Any]:
    """A rule's evidence, history and forms. They quote episodes and proposals, which the agent role may not read."""
    project, subject, constraint = request.project, latest.rule, latest.constraint
    evidence = paged(request, evidence_for(subject).select_related("episode", "feedback"), size=EVIDENCE_PER_PAGE)
    unsettled = subject.proposals.filter(state__in=[Proposal.State.OPEN, Proposal.State.OUTDATED])
    return {
        "listing": evidence,
        "evidence_rows": evidence_rows_of(evidence.rows, []),
        "history": project.audit_events.filter(subject=str(subject)).order_by("-sequence")[:HISTORY_SHOWN],
        "proposals": unsettled.order_by("-pk")[:HISTORY_SHOWN],
        "reasons": [reason for stale in stale_rules(project, subject) for reason in stale.reasons],
        "nominated": nominees(project).filter(pk=latest.pk).exists(),
        "effect": report_on_rule(subject),
        "live": constraint and live_result(latest),
        "examples": constraint and try_examples(project, latest.scope, constraint["examples"], constraint),
        "forms": _forms(request, latest),
    }


def _forms(request: Request, latest: RuleVersion) -> dict[str, Form]:
    """The page's forms, by their actions."""
    classes = (RetireForm, DemoteForm, RestoreForm, SuspendForm, RenewForm, ExpiryDateForm, ExpireForm)
    found: dict[str, Form] = {
        form.do: form(request, initial={"expires_at": latest.rule.expires_at}) for form in classes
    }
    found["demote"].fields["mode"].widget.choices = Mode.choices[: Mode.values.index(latest.mode)][::-1]
    return found
