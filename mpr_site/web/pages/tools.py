"""The catalogue of tools, and the alerts on new ones."""

import json
from collections import Counter
from itertools import chain

from django import forms
from django.db.models import Q
from django.http import HttpResponse

from governance.access.projects import acknowledge_tool
from governance.models import Role
from governance.review.extensions import extensions_for, propose_extension
from governance.tools import correct_tool_effect
from memory.models import RuleVersion, Tool
from memory.tools.catalogue import called_names
from memory.tools.effects import effect_of
from mpr_client._engine import covers
from mpr_site.web.access import Request, page
from mpr_site.web.forms import Form, RowForm
from mpr_site.web.lists import PAGE_SIZE, Filter, listed
from mpr_site.web.responses import address, done, show
from mpr_site.web.steps import data_excerpt

SORTS = {
    "calls": ("Most called", ["-alert", "-call_count", "name"]),
    "errors": ("Most errors", ["-error_count", "name"]),
    "name": ("By name", ["name"]),
    "newest": ("Newest first", ["-pk"]),
}


class ExtensionForm(Form):
    like = forms.CharField(label="The like-named tool", strip=False)


class EffectForm(Form):
    read_only = forms.TypedChoiceField(
        label="Read-only",
        choices=[("true", "Yes"), ("false", "No"), ("unknown", "No correction")],
        coerce={"true": True, "false": False}.get,
    )


def _correct(request: Request, subject: Tool) -> HttpResponse:
    correct_tool_effect(actor=request.actor, tool=subject, **EffectForm.read(request))
    effect = "read-only" if effect_of(subject).read_only else "changing something"
    return done(request, f"{subject.name} counts as {effect}.")


def _extend(request: Request, shown: Tool | None = None) -> HttpResponse:
    subject = RowForm(request.POST, request.project.tools.all()).get()
    first, *others = propose_extension(actor=request.actor, tool=subject, **ExtensionForm.read(request))
    if others:
        return done(request, f"{len(others) + 1} proposals await review.")
    return done(request, "Your proposal awaits review.", address(request, "proposal", first.pk))


def _acknowledge(request: Request, shown: Tool | None = None) -> HttpResponse:
    subject = RowForm(request.POST, request.project.tools.all()).get()
    acknowledge_tool(actor=request.actor, tool=subject)
    return done(request, f"The alert on {subject.name} is ended.")


@page(Role.QA, acknowledge=_acknowledge, extend=_extend)
def tools(request: Request) -> HttpResponse:
    project = request.project
    active = project.rule_versions.filter(retired_in=None).only("tool", "constraint", "project")
    scopes = Counter(version.scope for version in active)

    def shown(key: str) -> Q:
        return Q(alert=True) if key == "new" else ~Q(name__in=called_names(project.pk, tuple(chain(*scopes))))

    rows = project.tools.defer("parameters", "argument_fields", "result_fields")
    shows = Filter("show", "All tools", [("new", "New tools"), ("unruled", "Without a rule")], shown)
    listing = listed(request, rows, search=["name", "description"], filters=[shows], sorts=SORTS)
    extensions = extensions_for(project, listing.rows)
    for row in listing.rows:
        row.rule_count = sum(count for scope, count in scopes.items() if covers(scope, row.name))
        row.extensions = extensions.get(row.name, {}).items()
    return show(request, "tools/list.html", listing=listing)


@page(Role.QA, Tool, acknowledge=_acknowledge, extend=_extend, correct=_correct)
def tool(request: Request, subject: Tool) -> HttpResponse:
    active = RuleVersion.objects.active().filter(project=request.project)
    return show(
        request,
        "tools/detail.html",
        tool=subject,
        effect=effect_of(subject),
        rules=active.filter(active.covering(subject.name)).order_by("rule_id")[:PAGE_SIZE],
        extensions=extensions_for(request.project, [subject]).get(subject.name, {}).items(),
        fields={"Arguments": sorted(subject.argument_fields.items()), "Result": sorted(subject.result_fields.items())},
        schema=subject.parameters and data_excerpt(json.dumps(subject.parameters, ensure_ascii=False)),
    )
