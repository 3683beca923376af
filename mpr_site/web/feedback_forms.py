"""The forms for feedback, and for mending the draft that it led to."""

from typing import Any

from django import forms
from django.http import QueryDict

from memory.limits import TEXT_CHARACTERS
from memory.models import SPEC_FIELDS, Episode, Fault, Outcome, Project, RuleVersion
from memory.text import excerpt, storable
from mpr_site.web.access import Request
from mpr_site.web.inputs import cleaned
from reflection import llm
from reflection.ingest.comments import Comment, known_tools


class Words(forms.CharField):
    """Text that may be empty. The domain holds it to its limit."""

    def __init__(self, label: str, rows: int = 2, **attributes: Any) -> None:
        widget = forms.Textarea({"rows": rows, "maxlength": TEXT_CHARACTERS, **attributes})
        super().__init__(label=label, required=False, widget=widget)

    def to_python(self, value: Any) -> str:
        return storable(super().to_python(value) or "")


class CommentForm(forms.Form):
    """`tool` and `rule` are checked by the domain, so that their refusals read as they do in the API."""

    text = Words("What went wrong?", rows=3, **{"data-key": "f"})
    next_time = Words("What should the agent do from now on?")
    fault = forms.ChoiceField(choices=[("", "Not said"), *Fault.choices], required=False)
    tool = forms.CharField(required=False, widget=forms.Select)
    rule = forms.IntegerField(required=False, min_value=0, max_value=2**31 - 1, widget=forms.Select)
    step = forms.IntegerField(label="Pinned step", required=False, widget=forms.NumberInput({"placeholder": "None"}))
    preselected = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: QueryDict | None = None, *, project: Project, **options: Any) -> None:
        super().__init__(data, **options)
        self.has_model = llm.is_configured()
        _offer_tools(self, project, blank="Not said")
        rules = RuleVersion.objects.active().filter(project=project).order_by("tool", "rule_id")
        by_tool: dict[str, list[tuple[int, str]]] = {}
        for pk, tool, title in rules.values_list("rule_id", "tool", "title"):
            by_tool.setdefault(tool or "The conversation", []).append((pk, excerpt(title, 80)))
        self.has_rules = bool(by_tool)
        self.fields["rule"].widget.choices = [("", "None"), *by_tool.items()]
        self.fields["rule"].label = "The rule that it ignored, or that is wrong"
        if not self.has_model:
            self.fields["next_time"].help_text = "This becomes the rule, in your words. One box is enough."

    def comment(self) -> Comment:
        """A model reads the pin itself, so what was only preselected does not bind it. A group's tool does."""
        values = cleaned(self)
        if (self.has_model and values["preselected"]) or "tool" not in self.data:
            values["tool"] = self.initial.get("tool", "")
        if self.has_model and values["preselected"]:
            values["fault"] = ""
        names = ("text", "next_time", "fault", "tool", "step")
        return Comment(**{name: values[name] for name in names}, rule_id=values["rule"])


class EpisodeCommentForm(CommentForm):
    """`outcome` carries the value that the page showed, so that saving does not undo a colleague's correction."""

    outcome = forms.ChoiceField(choices=Outcome.choices, required=False, show_hidden_initial=True)

    def corrected_outcome(self, episode: Episode) -> str | None:
        outcome = cleaned(self)["outcome"]
        return outcome if outcome not in ("", episode.outcome) and "outcome" in self.changed_data else None


class WordingForm(forms.Form):
    next_time = Words("What should the agent do from now on?", rows=3, required=True)
    digest = forms.CharField(widget=forms.HiddenInput)


class DraftForm(forms.Form):
    title = forms.CharField()
    tool = forms.CharField(required=False, widget=forms.Select)
    digest = forms.CharField(widget=forms.HiddenInput)

    def __init__(self, data: QueryDict | None = None, *, project: Project, **options: Any) -> None:
        super().__init__(data, **options)
        _offer_tools(self, project, blank="None: the conversation")
        for name, label in SPEC_FIELDS.items():
            self.fields[name] = Words(label.capitalize(), rows=2, **{"class": "growing"})


def _offer_tools(form: forms.Form, project: Project, *, blank: str) -> None:
    """List the project's tools, and the form's present one even if no episode has shown it."""
    tools = dict.fromkeys(filter(None, [*known_tools(project), form.initial.get("tool")]))
    form.fields["tool"].widget.choices = [("", blank), *((name, name) for name in tools)]


def refused_input(request: Request, action: str) -> QueryDict | None:
    """What was posted, where this action was refused, so that its form is drawn with it again."""
    return request.POST if request.refusal and request.refusal.action == action else None


def mark_refused_field(request: Request, form: forms.Form) -> None:
    if form.is_bound and request.refusal and request.refusal.error.field in form.fields:
        form.add_error(request.refusal.error.field, request.refusal.error.message)
