"""Rules as files: exporting the active ones, and importing a file as proposals."""

from typing import Any

from django import forms
from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header

from governance.models import Role
from memory.limits import NAME_CHARACTERS
from memory.text import excerpt
from mpr_site.web.access import Request, page
from mpr_site.web.fields import Document, Text
from mpr_site.web.filters import tool_names
from mpr_site.web.forms import Form
from mpr_site.web.responses import show
from reflection.rule_files.exports import FORMATS, export_rules
from reflection.rule_files.imports import RuleImport, import_rules
from reflection.rule_files.starter import KINDS, NAME, propose_starter_rules


class ImportForm(Form):
    do = "upload"
    file = Document("Rule file", "YAML, CSV or xlsx.")


class StarterForm(Form):
    do = "starter"
    kind = forms.ChoiceField(label="Kind of tool", choices=[(name, kind.label) for name, kind in KINDS.items()])
    tool = Text("Its name", required=True, list="starter-tools", autocomplete="off")
    argument = Text(
        "The argument that holds the command or query",
        "Leave it empty if that is command, query, or the tool’s only text.",
    )


def _import(request: Request) -> dict[str, Any]:
    name, data = ImportForm.read(request)["file"]
    imported = import_rules(actor=request.actor, name=name, data=data)
    return {"imported": imported, "file_name": excerpt(name, NAME_CHARACTERS)}


def _propose_starter(request: Request) -> dict[str, Any]:
    return {"imported": propose_starter_rules(actor=request.actor, **StarterForm.read(request)), "file_name": NAME}


@page(Role.QA, upload=_import, starter=_propose_starter)
def rule_files(request: Request, imported: RuleImport | None = None, file_name: str = "") -> HttpResponse:
    context = {"import_form": ImportForm(request), "starter_form": StarterForm(request), "file_name": file_name}
    return show(request, "rules/files.html", imported=imported, tools=tool_names(request.project), **context)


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
