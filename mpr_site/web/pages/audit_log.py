"""Searching, exporting and verifying the audit log."""

import json
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from operator import or_
from typing import Any

from django.db.models import CharField, Q, QuerySet, Value
from django.db.models.functions import Cast, Concat
from django.http import HttpResponse
from django.http.response import HttpResponseBase

from governance.audit import verify
from governance.models import AuditEvent, Role
from memory.formats.tables import write_csv
from memory.models import Project
from mpr_site.web.access import Request, page
from mpr_site.web.lists import Choices, Filter, as_options
from mpr_site.web.responses import address, download, show
from mpr_site.web.search import Search, by_id, containing

SORTS = {"newest": ("Newest first", ["-sequence"]), "oldest": ("Oldest first", ["sequence"])}
SEARCH: Search = ["actor", "action", "subject", "before", "after", by_id("sequence")]
COLUMNS = ("sequence", "at", "actor", "action", "subject", "before", "after", "previous_hash", "hash")
LINKED_SUBJECTS = ("rule", "proposal", "episode", "hold")
FAULTS_SHOWN = 50


def _verify(request: Request) -> dict[str, Any]:
    return {"verified": True, "faults": list(islice(verify(request.project), FAULTS_SHOWN))}


@page(Role.QA, verify=_verify)
def audit_log(request: Request, **verification: Any) -> HttpResponse:
    choices, events = _chosen(request)
    listing = choices.page_of(events)
    shown = [event.subject for event in listing.rows]
    titles = {
        subject: title
        for rows in _titled(request.project)
        for subject, title in rows.filter(subject__in=shown).order_by("pk").values_list("subject", "title")
    }
    listing.rows = [(event, _link(request, event.subject), titles.get(event.subject)) for event in listing.rows]
    return show(request, "projects/audit.html", listing=listing, **verification)


@page(Role.QA)
def export(request: Request) -> HttpResponseBase:
    """Download every event that matches the page's search and filters."""
    lines = write_csv(COLUMNS, _cells(_chosen(request)[1]))
    return download(f"{request.project.slug}-audit.csv", "text/csv", lines)


def _chosen(request: Request) -> tuple[Choices, QuerySet[AuditEvent]]:
    events = request.project.audit_events.all()
    filters = [
        Filter(name, label, as_options(events.order_by(name).values_list(name, flat=True).distinct()))
        for name, label in (("action", "Any action"), ("actor", "Anyone"))
    ]
    choices = Choices(request, [*filters, Filter("subject", "Any subject", None)], SORTS)

    def by_title(term: str) -> Q:
        found = (rows.filter(containing("title")(term)).values("subject") for rows in _titled(request.project))
        return reduce(or_, (Q(subject__in=subjects) for subjects in found))

    return choices, choices.narrow(events, [*SEARCH, by_title])


def _titled(project: Project) -> list[QuerySet[Any]]:
    """The rule versions and the proposals, each with the `subject` by which events name it."""
    return [
        rows.annotate(subject=Concat(Value(f"{noun} "), Cast(field, CharField())))
        for noun, field, rows in (("rule", "rule", project.rule_versions), ("proposal", "pk", project.proposals))
    ]


def _link(request: Request, subject: str) -> str:
    kind, _, number = subject.partition(" ")
    return address(request, kind, number) if kind in LINKED_SUBJECTS and number.isdecimal() else ""


def _cells(events: QuerySet[AuditEvent]) -> Iterator[list[object]]:
    for event in events.iterator():
        states = [
            "" if state is None else json.dumps(state, ensure_ascii=False) for state in (event.before, event.after)
        ]
        who = [event.sequence, event.at.isoformat(), event.actor, event.action, event.subject]
        yield [*who, *states, event.previous_hash, event.hash]
