"""The forms for feedback, and for editing the draft that it led to."""

from typing import Any

from django import forms
from django.http import QueryDict

from memory.models import SPEC_FIELDS, Fault, Outcome, RuleVersion
from memory.text import excerpt
from mpr_site.web.access import Request
from mpr_site.web.fields import Id, Ids, Integer, Text
from mpr_site.web.forms import Form
from reflection import llm
from reflection.ingest.feedback import Comment, known_tools

NEXT_TIME = "What should the agent do from now on?"


class CommentForm(Form):
    """Its values include the `comment` that they make up, whose tool and rule are checked as they are in the API."""

    do = "feedback"
    text = Text("What went wrong?", rows=3, data_key="f")
    next_time = Text(NEXT_TIME, rows=2)
    fault = forms.ChoiceField(choices=[("", "Not said"), *Fault.choices], required=False)
    tool = Text(widget=forms.Select)
    rule = Id(label="The rule that it ignored, or that is wrong", widget=forms.Select)
    step = Integer(label="Pinned step", required=False, widget=forms.NumberInput({"placeholder": "None"}))
    preselected = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def prepare(self) -> None:
        self.has_model = llm.is_configured()
        _offer_tools(self, blank="Not said")
        rules = RuleVersion.objects.active().filter(project=self.request.project).order_by("tool", "rule_id")
        by_tool: dict[str, list[tuple[int, str]]] = {}
        for pk, tool, title in rules.values_list("rule_id", "tool", "title"):
            by_tool.setdefault(tool or "The conversation", []).append((pk, excerpt(title, 80)))
        self.has_rules = bool(by_tool)
        self.fields["rule"].widget.choices = [("", "None"), *by_tool.items()]
        if not self.has_model:
            self.fields["next_time"].help_text = "This becomes the rule, in your words. One box is enough."

    def clean(self) -> dict[str, Any]:
        """A model reads the pinned step itself, so a preselected fault and tool are dropped. A group's tool stays."""
        values = self.cleaned_data
        if self.errors:
            return values
        if (self.has_model and values["preselected"]) or "tool" not in self.data:
            values["tool"] = self.initial.get("tool", "")
        if self.has_model and values["preselected"]:
            values["fault"] = ""
        names = ("text", "next_time", "fault", "tool", "step")
        return values | {"comment": Comment(**{name: values[name] for name in names}, rule_id=values["rule"])}


class EditCommentForm(CommentForm):
    do = "edit"


class GroupCommentForm(CommentForm):
    episode = Ids()
    cover = Text()
    newest = Id()


class EpisodeCommentForm(CommentForm):
    outcome = forms.ChoiceField(choices=Outcome.choices, required=False, show_hidden_initial=True)
    then = Text()

    def clean_outcome(self) -> str | None:
        """None where it was left as the page showed it, so that saving does not undo a colleague's correction."""
        return self.cleaned_data["outcome"] or None if "outcome" in self.changed_data else None


class LessonForm(Form):
    """A form that a page draws once for each of its drafts, which the initial `proposal` names."""

    proposal = Id()
    digest = Text(required=True, widget=forms.HiddenInput)

    def __init__(self, request: Request, data: QueryDict | None = None, **options: Any) -> None:
        self.proposal_id = options.get("initial", {}).get("proposal")
        super().__init__(request, data, auto_id=f"{self.do}-{self.proposal_id}-%s", **options)

    def was_refused(self) -> bool:
        return super().was_refused() and self.request.POST.get("proposal") == str(self.proposal_id)


class WordingForm(LessonForm):
    do = "word"
    next_time = Text(NEXT_TIME, rows=3)
    next_time.widget.attrs["required"] = True  # The button that sets `use` leaves it empty.
    use = Text()


class DraftForm(LessonForm):
    do = "mend"
    title = Text(required=True)
    tool = Text(widget=forms.Select)

    def prepare(self) -> None:
        _offer_tools(self, blank="None: the conversation")
        for name, label in SPEC_FIELDS.items():
            self.fields[name] = Text(label.capitalize(), rows=2, class_="growing")


def _offer_tools(form: Form, *, blank: str) -> None:
    """List the project's tools, and the form's present one even if no episode has shown it."""
    tools = dict.fromkeys(filter(None, [*known_tools(form.request.project), form.initial.get("tool")]))
    form.fields["tool"].widget.choices = [("", blank), *((name, name) for name in tools)]
