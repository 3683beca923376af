"""The editor's ways to a condition that take no CEL: pickers, and plain words where there is a model."""

from itertools import groupby

from django import forms
from django.http import HttpResponse

from governance.constraints.clauses import RELATIONS, literal, relations_for, with_clause
from governance.constraints.observed_fields import Field, observe
from memory.errors import RefusedError
from mpr_site.web.access import Request
from mpr_site.web.inputs import cleaned, posted, whole
from mpr_site.web.responses import show
from reflection.models import Translation
from reflection.suggestions.translation import collect_translation, start_translation

VALUES_OFFERED = 20


class ClauseForm(forms.Form):
    field = forms.ChoiceField()
    relation = forms.ChoiceField(choices=[(name, label) for name, (label, _) in RELATIONS.items()])
    value = forms.CharField(required=False, max_length=1000)
    other = forms.ChoiceField(required=False)
    joiner = forms.ChoiceField(choices=[("&&", "and"), ("||", "or")])

    def __init__(self, request: Request, fields: dict[str, Field]) -> None:
        super().__init__(request.POST, prefix="pick")
        for name in ("field", "other"):
            self.fields[name] = forms.ChoiceField(choices=[(cel, cel) for cel in fields], required=name == "field")


def pickers(request: Request, **route: int) -> HttpResponse:
    """Draw the pickers for the chosen field. With a joiner, also add their comparison to the condition."""
    fields = observe(request.project, posted(request, "tool").strip()).fields
    form, condition, refusal = ClauseForm(request, fields), "", None
    if posted(request, "pick-joiner"):
        try:
            condition = _extended(posted(request, "require"), form, fields)
        except RefusedError as error:
            refusal = error
    chosen = fields.get(posted(request, "pick-field")) or next(iter(fields.values()), None)
    sources = list(dict.fromkeys(each.source for each in fields.values()))
    ordered = sorted(fields.values(), key=lambda each: (each.source == "Earlier calls", sources.index(each.source)))
    common = [value for value, _ in chosen.values.most_common(VALUES_OFFERED)] if chosen else []
    return show(
        request,
        "editor/pickers.html",
        groups=[(source, list(each)) for source, each in groupby(ordered, lambda each: each.source)],
        chosen=chosen,
        relations=[(name, RELATIONS[name][0]) for name in relations_for(chosen.values if chosen else [])],
        values=[str(value).lower() if isinstance(value, bool) else str(value)[:200] for value in common],
        form=form,
        condition=condition,
        picker_refusal=refusal,
    )


def _extended(require: str, form: ClauseForm, fields: dict[str, Field]) -> str:
    picked = cleaned(form)
    if not picked["value"] and not picked["other"]:
        raise RefusedError("Give a value, or choose another field to compare it with.")
    right = picked["other"] or literal(picked["value"], picked["relation"], fields[picked["field"]].values)
    return with_clause(require, picked["joiner"], picked["field"], picked["relation"], right)


def translate(request: Request, **route: int) -> HttpResponse:
    """Start the model on the plain words, or ask after the `translation` that was started."""
    job = Translation.objects.filter(project=request.project, pk=whole(posted(request, "translation")) or 0).first()
    try:
        job = job or start_translation(
            actor=request.actor, tool=posted(request, "tool"), words=posted(request, "words")
        )
    except RefusedError as error:
        return show(request, "editor/translation.html", error=error)
    collect_translation(actor=request.actor, translation=job)
    return show(request, "editor/translation.html", translation=job)
