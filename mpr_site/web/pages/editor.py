"""The forms that write a proposal: a new rule, a revision, a promotion, a restore, and an edit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from governance.constraints.tool_names import split_tools
from governance.models import Proposal, Role
from governance.review.candidates import offered
from governance.review.drafts import Draft, content_of
from governance.review.merge import CONSTRAINT_PARTS, PARTS, Parts, draft_of, merge_lists, merge_parts, parts_of
from governance.review.proposals import edit_proposal, propose
from memory.models import SPEC_FIELDS, Mode, RuleContent, RuleVersion
from mpr_site.web.access import Request, page
from mpr_site.web.draft_backtests import discard_drafts
from mpr_site.web.inputs import asked, posted, posted_number, whole
from mpr_site.web.pages.constraint_editor import LIVE_ACTIONS, editor_context, posted_constraint
from mpr_site.web.pages.review import find_proposal
from mpr_site.web.pages.rules import latest_version
from mpr_site.web.responses import address, done, show

Kind = Proposal.Kind
CHECK_TEXTS = ("require", "message", "on_unknown")
HINTS = {
    "trigger": "When does the rule apply?",
    "preconditions": "What must be looked up or confirmed first?",
    "eligibility": "Who or what qualifies, and what does not?",
    "action": "What should the agent do?",
    "key_insight": "What is easy to get wrong, or differs from the written policy?",
}


class LoadedForm(forms.Form):
    """The parts of the rule, and its examples, as a form first showed them."""

    loaded = forms.JSONField()

    def clean_loaded(self) -> dict[str, Any]:
        match self.cleaned_data["loaded"]:
            case {"examples": list(examples), **parts} if all(isinstance(each, str) for each in parts.values()):
                return {str(name): text for name, text in parts.items()} | {"examples": list(map(str, examples))}
        raise forms.ValidationError("This is not what the form was drawn with.")


def _add(request: Request) -> HttpResponse:
    opened = propose(actor=request.actor, kind=Kind.ADD, draft=_draft(request), reason=posted(request, "reason"))
    return _opened(request, opened)


@page(Role.QA, save=_add, **LIVE_ACTIONS)
def new_rule(request: Request) -> HttpResponse:
    constraint = _asked_constraint(request)
    mode = Mode.SHADOW if constraint else Mode.ADVICE
    content = {"tool": asked(request, "tool"), "title": "", "spec": {}, "mode": mode, "constraint": constraint}
    return _form(request, "editor/new.html", content, modes=Mode.values)


def _change(request: Request, pk: int, kind: str, number: int | None = None) -> HttpResponse:
    opened = propose(
        actor=request.actor,
        kind=kind,
        rule=latest_version(request, pk).rule,
        draft=_draft(request),
        base=posted_number(request, "base"),
        version=number,
        reason=posted(request, "reason"),
    )
    return _opened(request, opened)


def _revise(request: Request, pk: int) -> HttpResponse:
    return _change(request, pk, Kind.REVISE)


@page(Role.QA, save=_revise)
def revise(request: Request, pk: int) -> HttpResponse:
    version = latest_version(request, pk)
    versioned = _versioned(request, version, "base", version.number)
    return _form(request, "editor/revise.html", content_of(version), version=version, **versioned)


def _promote(request: Request, pk: int) -> HttpResponse:
    return _change(request, pk, Kind.PROMOTE)


@page(Role.QA, save=_promote, **LIVE_ACTIONS)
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


def _restore(request: Request, pk: int, number: int) -> HttpResponse:
    return _change(request, pk, Kind.RESTORE, number)


@page(Role.QA, save=_restore, **LIVE_ACTIONS)
def restore(request: Request, pk: int, number: int) -> HttpResponse:
    """For a version whose constraint would not pass the gate again as it is."""
    latest = latest_version(request, pk)
    version = get_object_or_404(latest.rule.versions, number=number)
    return _form(request, "editor/restore.html", content_of(version), version=version, latest=latest, modes=Mode.values)


def _edit(request: Request, pk: int) -> HttpResponse:
    edit_proposal(
        actor=request.actor,
        proposal=find_proposal(request, pk),
        draft=_draft(request),
        reason=posted(request, "reason"),
        digest=posted(request, "digest"),
    )
    discard_drafts(request)
    return done(request, "Your edit is saved.", address(request, "proposal", pk))


@page(Role.QA, save=_edit, **LIVE_ACTIONS)
def edit(request: Request, pk: int) -> HttpResponse:
    subject = find_proposal(request, pk)
    modes = Mode.values if subject.kind in (Kind.ADD, Kind.REVISE) or subject.backtest else []
    if subject.kind == Kind.PROMOTE and subject.base and modes:
        modes = _promoted_modes(subject.base)
    content = content_of(subject)
    if modes and asked(request, "check") and subject.backtest is None:
        candidate = offered(subject).filter(pk=whole(asked(request, "candidate")) or 0).first()
        content["mode"] = subject.mode if subject.constraint else Mode.SHADOW
        content["constraint"] = candidate.constraint if candidate else subject.constraint
    versioned = _versioned(request, subject, "digest", subject.digest)
    return _form(request, "editor/edit.html", content, proposal=subject, modes=modes, **versioned)


def _posted_parts(request: Request) -> Parts:
    return {name: posted(request, name).replace("\r\n", "\n").strip() for name in PARTS if name in request.POST}


def _draft(request: Request) -> Draft:
    """What the form holds. A part that it lacks stays as it is."""
    draft = draft_of(_posted_parts(request) | _posted_check(request), examples=posted_constraint(request)["examples"])
    return replace(draft, unseen_tool=bool(posted(request, "unseen_tool")))


def _posted_check(request: Request) -> Parts:
    return {name: posted_constraint(request)[name] for name in CHECK_TEXTS} if "require" in request.POST else {}


def _versioned(request: Request, content: RuleContent, field: str, version: object) -> dict[str, Any]:
    """What ties a form to the state that it was drawn from. A stale form gets the colleague's changes merged in."""
    examples = content.constraint["examples"] if content.constraint else []
    context = {"version_field": field, "version_value": version, "loaded": parts_of(content) | {"examples": examples}}
    if request.refusal is None or posted(request, field) == str(version):
        return context
    form = LoadedForm(request.POST)
    if not form.is_valid():
        return context | {"version_value": posted(request, field), "loaded": None}
    loaded, typed = form.cleaned_data["loaded"], _posted_parts(request)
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
    if not asked(request, "require"):
        return None
    texts = {name: asked(request, name) for name in CHECK_TEXTS}
    return texts | {"tools": split_tools(asked(request, "tools")), "examples": request.GET.getlist("example")}


def _opened(request: Request, proposal: Proposal) -> HttpResponse:
    discard_drafts(request)
    return done(request, "Your proposal awaits review.", address(request, "proposal", proposal.pk))


def _form(request: Request, template: str, content: Mapping[str, Any], **context: Any) -> HttpResponse:
    tool, mode, constraint = content["tool"], content["mode"], content["constraint"] or {}
    if request.refusal:
        tool, mode, constraint = posted(request, "tool"), posted(request, "mode"), posted_constraint(request)
    spec = [(name, label.capitalize(), content["spec"].get(name), HINTS[name]) for name, label in SPEC_FIELDS.items()]
    return show(
        request,
        template,
        content=content,
        spec=spec,
        chosen_mode=mode,
        tools=request.project.tools.order_by("name").values_list("name", flat=True),
        **editor_context(request, tool, constraint),
        **context,
    )
