"""Building a condition without writing CEL: from menus or, where a model is set, from plain words."""

from collections import defaultdict
from typing import Any

from django import forms
from django.http import HttpResponse, QueryDict

from governance.constraints.clauses import RELATIONS, literal, relations_for, with_clause
from governance.constraints.observed_fields import Field, observe
from memory.errors import RefusedError
from memory.text import excerpt
from mpr_site.web.access import Request
from mpr_site.web.fields import Text
from mpr_site.web.forms import Form, RowForm
from mpr_site.web.pages.constraint_editor import ConstraintForm
from mpr_site.web.responses import show
from reflection.models import Translation
from reflection.suggestions.translation import collect_translation, start_translation

VALUES_OFFERED = 20
REDRAW: dict[str, Any] = {
    "hx_post": "",
    "hx_vals": '{"do": "pickers"}',
    "hx_target": "#pickers",
    "hx_sync": "#pickers:replace",
}


class PickerForm(Form):
    """One comparison. A change of its field posts it without a joiner, to get that field's tests and values."""

    prefix = "pick"
    field = Text("Field", widget=forms.Select, **REDRAW)
    relation = Text("Test", widget=forms.Select)
    value = Text("Value", list="pick-values", autocomplete="off", data_enter="pick-and")
    other = Text("Or another field", widget=forms.Select)
    joiner = Text(widget=forms.HiddenInput)


class ClauseForm(Form):
    """The same comparison, once it is to be added to the condition."""

    prefix = "pick"
    relation = forms.ChoiceField(choices=[(name, name) for name in RELATIONS])
    value = forms.CharField(required=False, max_length=1000)
    joiner = forms.ChoiceField(choices=[("&&", "and"), ("||", "or")])

    def __init__(self, request: Request, data: QueryDict, *, fields: dict[str, Field]) -> None:
        super().__init__(request, data)
        for name in ("field", "other"):
            self.fields[name] = forms.ChoiceField(choices=[(cel, cel) for cel in fields], required=name == "field")


def pickers(request: Request, **route: int) -> HttpResponse:
    """Draw the pickers for the chosen field. With a joiner, also add their comparison to the condition."""
    editor, picked = ConstraintForm.read(request), PickerForm.read(request)
    fields, condition, refusal = observe(request.project, editor["tool"]).fields, "", None
    if picked["joiner"]:
        try:
            condition = _extended(editor["require"], ClauseForm.read(request, fields=fields), fields)
        except RefusedError as error:
            refusal = error
    chosen = fields.get(picked["field"]) or next(iter(fields.values()), None)
    if chosen is None:
        return show(request, "editor/pickers.html")
    initial = {
        "field": chosen.cel,
        "relation": picked["joiner"] and picked["relation"],
        "value": refusal and picked["value"],
    }
    form, options = PickerForm(request, initial=initial, auto_id="%s"), _by_source(fields)
    form.fields["field"].widget.choices = options
    form.fields["relation"].widget.choices = [(name, RELATIONS[name][0]) for name in relations_for(chosen.values)]
    form.fields["other"].widget.choices = [("", ""), *options]
    common = [value for value, _ in chosen.values.most_common(VALUES_OFFERED)]
    values = [str(value).lower() if isinstance(value, bool) else str(value)[:200] for value in common]
    return show(request, "editor/pickers.html", form=form, values=values, condition=condition, error=refusal)


def _by_source(fields: dict[str, Field]) -> list[tuple[str, list[tuple[str, str]]]]:
    """The fields as a menu's groups, with earlier calls last."""
    groups = defaultdict(list)
    for each in fields.values():
        groups[each.source].append((each.cel, excerpt(each.label, 60)))
    return sorted(groups.items(), key=lambda group: group[0] == "Earlier calls")


def _extended(require: str, picked: dict[str, Any], fields: dict[str, Field]) -> str:
    if not picked["value"] and not picked["other"]:
        raise RefusedError("Give a value, or choose another field to compare it with.")
    right = picked["other"] or literal(picked["value"], picked["relation"], fields[picked["field"]].values)
    return with_clause(require, picked["joiner"], picked["field"], picked["relation"], right)


def translate(request: Request, **route: int) -> HttpResponse:
    """Start the model on the plain words, or poll the `translation` that was started."""
    editor = ConstraintForm.read(request)
    job = RowForm(request.POST, Translation.objects.filter(project=request.project), "translation").find()
    try:
        job = job or start_translation(actor=request.actor, tool=editor["tool"], words=editor["words"])
    except RefusedError as error:
        return show(request, "editor/translation.html", error=error)
    collect_translation(actor=request.actor, translation=job)
    return show(request, "editor/translation.html", translation=job)
