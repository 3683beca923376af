"""Rules as files: exporting the active ones, and importing a file as proposals."""

from django import forms
from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header

from governance.models import Role
from memory.limits import NAME_CHARACTERS
from memory.text import excerpt
from mpr_site.web.access import Request, page
from mpr_site.web.inputs import cleaned, posted_document
from mpr_site.web.responses import show
from reflection.rule_files.exports import FORMATS, export_rules
from reflection.rule_files.imports import RuleImport, import_rules
from reflection.rule_files.starter import KINDS, NAME, propose_starter_rules

KIND_CHOICES = [(name, kind.label) for name, kind in KINDS.items()]


class StarterForm(forms.Form):
    kind = forms.ChoiceField(choices=KIND_CHOICES)
    tool = forms.CharField()
    argument = forms.CharField(required=False)


def _page(request: Request, imported: RuleImport | None = None, file_name: str = "") -> HttpResponse:
    tools = request.project.tools.order_by("name").values_list("name", flat=True)
    return show(request, "rules/files.html", imported=imported, file_name=file_name, kinds=KIND_CHOICES, tools=tools)


def _import(request: Request) -> HttpResponse:
    name, data = posted_document(request)
    return _page(request, import_rules(actor=request.actor, name=name, data=data), excerpt(name, NAME_CHARACTERS))


def _propose_starter(request: Request) -> HttpResponse:
    return _page(request, propose_starter_rules(actor=request.actor, **cleaned(StarterForm(request.POST))), NAME)


@page(Role.QA, upload=_import, starter=_propose_starter)
def rule_files(request: Request) -> HttpResponse:
    return _page(request)


@page(Role.QA)
def export(request: Request, kind: str) -> HttpResponse:
    if kind not in FORMATS:
        raise Http404
    name = f"{request.project.slug}-rules.{FORMATS[kind].extension}"
    return HttpResponse(
        export_rules(actor=request.actor, format=kind),
        content_type=FORMATS[kind].content_type,
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )
