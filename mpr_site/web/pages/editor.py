"""The forms that write a proposal: a new rule, a revision, a promotion, a restore, and an edit."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from governance.constraints.tool_names import split_tools
from governance.models import Proposal, Role
from governance.review.candidates import offered
from governance.review.drafts import Draft, content_of
from governance.review.merge import CONSTRAINT_PARTS, PARTS, draft_of, merge_lists, merge_parts, parts_of
from governance.review.proposals import edit_proposal, propose
from memory.models import SPEC_FIELDS, Mode, RuleContent, RuleVersion
from mpr_site.web.access import Request, page
from mpr_site.web.draft_backtests import discard_drafts
from mpr_site.web.fields import Id, Text, Texts
from mpr_site.web.filters import tool_names
from mpr_site.web.forms import Form, RowForm, read_query
from mpr_site.web.pages.condition_builder import pickers, translate
from mpr_site.web.pages.constraint_editor import ConstraintForm, change_examples, constraint_of, editor_context, preview
from mpr_site.web.pages.rules import latest_version
from mpr_site.web.responses import address, done, show

Kind = Proposal.Kind
CHECK_TEXTS = ("require", "message", "on_unknown")
LIVE_ACTIONS = {"preview": preview, "examples": change_examples, "pickers": pickers, "translate": translate}
HINTS = {
    "trigger": "When does the rule apply?",
    "preconditions": "What must be looked up or confirmed first?",
    "eligibility": "Who or what qualifies, and what does not?",
    "action": "What should the agent do?",
    "key_insight": "What is easy to get wrong, or differs from the written policy?",
}


class RuleForm(ConstraintForm):
    """Its values include the `parts` of a rule that were posted. Each editor draws only some, and the rest stay."""

    do = "save"
    title = Text("Title", maxlength=200)
    title.widget.attrs["required"] = True
    reason = Text("Reason (optional)", "What the reviewer should know.", rows=2)
    unseen_tool = forms.BooleanField(label="The tool’s name is right. No agent has called it yet.", required=False)
    base = Text()
    digest = Text()

    def prepare(self) -> None:
        for name, label in SPEC_FIELDS.items():
            self.fields[name] = Text(label.capitalize(), rows=2, placeholder=HINTS[name], class_="growing")
        self.spec = [self[name] for name in SPEC_FIELDS]

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        return values | {"parts": {name: values[name].strip() for name in PARTS if name in self.data}}


class VersionForm(Form):
    base = Id()


class LoadedForm(forms.Form):
    """The parts of the rule, and its examples, as a form first showed them."""

    loaded = forms.JSONField()

    def clean_loaded(self) -> dict[str, Any]:
        match self.cleaned_data["loaded"]:
            case {"examples": list(examples), **parts} if all(isinstance(each, str) for each in parts.values()):
                return {str(name): text for name, text in parts.items()} | {"examples": list(map(str, examples))}
        raise forms.ValidationError("This is not what the form was drawn with.")


def _propose(kind: str, request: Request, pk: int | None = None, number: int | None = None) -> HttpResponse:
    values = RuleForm.read(request)
    opened = propose(
        actor=request.actor,
        kind=kind,
        rule=None if pk is None else latest_version(request, pk).rule,
        draft=_draft(values),
        base=VersionForm.read(request)["base"],
        version=number,
        reason=values["reason"],
    )
    discard_drafts(request)
    return done(request, "Your proposal awaits review.", address(request, "proposal", opened.pk))


@page(Role.QA, save=partial(_propose, Kind.ADD), **LIVE_ACTIONS)
def new_rule(request: Request) -> HttpResponse:
    constraint = _asked_constraint(request)
    mode = Mode.SHADOW if constraint else Mode.ADVICE
    content = {**read_query(request, "tool"), "title": "", "spec": {}, "mode": mode, "constraint": constraint}
    return _form(request, "editor/new.html", content, modes=Mode.values)


@page(Role.QA, save=partial(_propose, Kind.REVISE))
def revise(request: Request, pk: int) -> HttpResponse:
    version = latest_version(request, pk)
    versioned = _versioned(request, version, "base", version.number)
    return _form(request, "editor/revise.html", content_of(version), version=version, **versioned)


@page(Role.QA, save=partial(_propose, Kind.PROMOTE), **LIVE_ACTIONS)
def promote(request: Request, pk: int) -> HttpResponse:
    """Advice starts in shadow. A rule in shadow is offered enforcement, unless it comes with a new condition."""
    version, suggested = latest_version(request, pk), _asked_constraint(request)
    modes = _promoted_modes(version)
    mode = modes[0] if suggested or version.mode == Mode.ADVICE else Mode.ENFORCED
    if suggested and version.constraint:  # It brings a new condition, and must not narrow the rule or stop it asking.
        suggested["tools"] = list(dict.fromkeys([*version.scope[1:], *suggested["tools"]]))
        suggested["on_violation"] = version.constraint.get("on_violation")
    content = content_of(version) | {"mode": mode, "constraint": suggested or version.constraint}
    versioned = _versioned(request, version, "base", version.number)
    return _form(request, "editor/promote.html", content, version=version, modes=modes, **versioned)


def _promoted_modes(version: RuleVersion) -> list[str]:
    return [Mode.ENFORCED.value] if version.mode == Mode.ENFORCED else [Mode.SHADOW.value, Mode.ENFORCED.value]


@page(Role.QA, save=partial(_propose, Kind.RESTORE), **LIVE_ACTIONS)
def restore(request: Request, pk: int, number: int) -> HttpResponse:
    """Restore a version through the editor, for when its constraint no longer passes the gate."""
    latest = latest_version(request, pk)
    version = get_object_or_404(latest.rule.versions, number=number)
    return _form(request, "editor/restore.html", content_of(version), version=version, latest=latest, modes=Mode.values)


def _edit(request: Request, pk: int) -> HttpResponse:
    values = RuleForm.read(request)
    edit_proposal(
        actor=request.actor,
        proposal=get_object_or_404(request.project.proposals, pk=pk),
        draft=_draft(values),
        reason=values["reason"],
        digest=values["digest"],
    )
    discard_drafts(request)
    return done(request, "Your edit is saved.", address(request, "proposal", pk))


@page(Role.QA, save=_edit, **LIVE_ACTIONS)
def edit(request: Request, pk: int) -> HttpResponse:
    subject = get_object_or_404(request.project.proposals, pk=pk)
    modes = Mode.values if subject.kind in (Kind.ADD, Kind.REVISE) or subject.backtest else []
    if subject.kind == Kind.PROMOTE and subject.base and modes:
        modes = _promoted_modes(subject.base)
    content = content_of(subject)
    if modes and read_query(request, "check")["check"] and subject.backtest is None:
        candidate = RowForm(request.GET, offered(subject), "candidate").find()
        content["mode"] = subject.mode if subject.constraint else Mode.SHADOW
        content["constraint"] = candidate.constraint if candidate else subject.constraint
    versioned = _versioned(request, subject, "digest", subject.digest)
    return _form(
        request, "editor/edit.html", content | {"reason": subject.reason}, proposal=subject, modes=modes, **versioned
    )


def _draft(values: Mapping[str, Any]) -> Draft:
    constraint = constraint_of(values)
    check = {name: constraint[name] for name in CHECK_TEXTS} if "require" in values["parts"] else {}
    draft = draft_of(values["parts"] | check, examples=constraint["examples"])
    return replace(draft, unseen_tool=values["unseen_tool"])


def _versioned(request: Request, content: RuleContent, field: str, version: object) -> dict[str, Any]:
    """The context for a form's hidden version fields. If the posted form is stale, merge the newer changes into it."""
    examples = content.constraint["examples"] if content.constraint else []
    context = {"version_field": field, "version_value": version, "loaded": parts_of(content) | {"examples": examples}}
    if request.refusal is None or (values := RuleForm.read(request))[field] == str(version):
        return context
    form = LoadedForm(request.POST)
    if not form.is_valid():
        return context | {"version_value": values[field], "loaded": None}
    loaded, typed = form.cleaned_data["loaded"], values["parts"]
    if typed.get("mode") == Mode.ADVICE:
        typed = {name: text for name, text in typed.items() if name not in CONSTRAINT_PARTS}
    merge = merge_parts(loaded, parts_of(content), typed)
    kept = request.POST.copy()
    for name in typed:
        kept[name] = merge.parts[name]
    kept.setlist("example", merge_lists(loaded["examples"], examples, kept.getlist("example")))
    request.POST = kept  # type: ignore[assignment]
    return context | {"merged": True, "conflicts": [PARTS[name] for name in merge.conflicts if name in typed]}


def _asked_constraint(request: Request) -> dict[str, Any] | None:
    """A backtest or a suggestion hands its constraint on in the address."""
    asked = read_query(request, "tools", *CHECK_TEXTS, example=Texts())
    texts = {name: asked[name] for name in CHECK_TEXTS}
    return texts | {"tools": split_tools(asked["tools"]), "examples": asked["example"]} if asked["require"] else None


def _form(request: Request, template: str, content: Mapping[str, Any], **context: Any) -> HttpResponse:
    tool, constraint = content["tool"], content["constraint"] or {}
    initial = {**content, **content["spec"], **constraint, "tools": ", ".join(constraint.get("tools", []))}
    form = RuleForm(request, initial=initial)
    if form.is_bound:
        values = RuleForm.read(request)
        tool, constraint = values["tool"], constraint_of(values)
    context |= editor_context(request, tool, constraint)
    return show(request, template, form=form, tools=tool_names(request.project), **context)
