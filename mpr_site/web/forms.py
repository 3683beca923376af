"""The base classes of the dashboard's forms.

A view draws `SomeForm(request)`, and its action gets the posted values from `SomeForm.read(request)`. If the form or
governance refuses them, the view runs again, and `SomeForm(request)` holds the input, with the refusal as its error.
"""

from typing import Any, Generic, TypeVar

from django import forms
from django.db.models import Model, QuerySet
from django.forms.utils import ErrorDict
from django.http import Http404, HttpRequest, QueryDict

from memory.errors import ConflictError, RefusedError
from mpr_site.web.access import Request
from mpr_site.web.fields import Text

M = TypeVar("M", bound=Model)


class Form(forms.Form):
    """A form that posts to its own page. `do` names the page's action that takes it."""

    do = ""
    template_name = "forms/form.html"

    def __init__(self, request: Request, data: QueryDict | None = None, **options: Any) -> None:
        self.request = request
        self.refusal = request.refusal if data is None and self.was_refused() else None
        data = request.POST if self.refusal else data
        super().__init__(data, None if data is None else request.FILES, **{"auto_id": f"{self.do}-%s", **options})
        self.prepare()

    @classmethod
    def read(cls, request: Request, **options: Any) -> dict[str, Any]:
        """The posted values. Raises a refusal that names the first fault, or 404 for a row that is not on offer."""
        form = cls(request, request.POST, **options)
        if form.is_valid():
            return form.cleaned_data
        name, errors = next(iter(form.errors.items()))
        if isinstance(form.fields[name], forms.ModelChoiceField):
            raise Http404
        # Our fields' messages continue the field's name, as governance's do. Django's are whole sentences.
        message = str(errors[0])
        raise RefusedError(
            f"{name} {message}" if message[0].islower() else f"{form[name].label}: {message}", field=name
        )

    def prepare(self) -> None:
        """Add or adjust the fields that depend on `self.request`."""

    def was_refused(self) -> bool:
        return self.request.refusal is not None and self.request.refusal.action == self.do

    def full_clean(self) -> None:
        """A refused form is not validated again: the refusal is its one error."""
        if self.refusal is None:
            return super().full_clean()
        self._errors, self.cleaned_data = ErrorDict(), {}
        name = self.refusal.error.field.rpartition(".")[2]
        return self.add_error(name if name in self.fields else None, refusal_text(self.refusal.error))

    def head(self) -> str:
        """What comes before the fields: the action's hidden inputs, and the error."""
        if self.refusal:
            self.refusal.shown = True
        return self.render("forms/head.html", {"form": self, "request": self.request})


class RowForm(forms.Form, Generic[M]):
    """A button or a link that names one of `rows` by its id."""

    def __init__(self, data: QueryDict, rows: QuerySet[M], name: str = "id") -> None:
        super().__init__(data)
        self.name, self.fields[name] = name, forms.ModelChoiceField(rows)

    def find(self) -> M | None:
        return self.cleaned_data[self.name] if self.is_valid() else None

    def get(self, *, gone: str = "") -> M:
        """Raises 404 if there is no such row or, for a row that a colleague can delete, the refusal `gone`."""
        if (row := self.find()) is None:
            raise ConflictError(gone) if gone else Http404
        return row


def read_query(request: HttpRequest, *texts: str, **fields: forms.Field) -> dict[str, Any]:
    """The address's text parameters `texts`, and those that have `fields`. One that makes no sense is None."""
    form = forms.Form(request.GET)
    form.fields = {name: Text() for name in texts} | fields
    form.full_clean()
    return {name: form.cleaned_data.get(name) for name in form.fields}


def refusal_text(error: RefusedError) -> str:
    """The message, with a leading field name written as people read it."""
    if not error.field or not error.message.startswith(f"{error.field} "):
        return error.message
    name = error.field.rpartition(".")[2].replace("_", " ").capitalize()
    return name + error.message.removeprefix(error.field)
