"""Finding and rewriting the rows that hold a text. Tables and columns are read off the models, so none is forgotten."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any

from django.apps import apps
from django.db import IntegrityError, transaction
from django.db.models import CharField, Field, JSONField, Model, Q, QuerySet, TextField, URLField

from memory.models import Project, User
from memory.redaction.patterns import ascii_parts
from memory.redaction.values import Redactor

# A narrower column holds a code or a digest.
NARROWEST = 100
ROWS_AT_ONCE = 20

Changes = dict[str, Any]
"""New values, by the column's name."""


def project_tables() -> list[type[Model]]:
    """The models that belong to a project and can hold text."""
    return [model for model in apps.get_models() if text_columns(model) and _paths_to_project(model)]


def text_columns(model: type[Model]) -> list["Field[Any, Any]"]:
    """The columns to redact. Members' names stay, so that nobody can hide who did what, and so do webhook URLs."""
    fields = model._meta.concrete_fields
    members = {f"{field.name}_name" for field in fields if field.related_model is User}
    return [
        field
        for field in fields
        if isinstance(field, CharField | TextField | JSONField)
        and not isinstance(field, URLField)
        and (field.max_length or NARROWEST) >= NARROWEST
        and field.name not in members
    ]


def find_rows(project: Project, model: type[Model], redactor: Redactor) -> Iterator[list[Any]]:
    """The ids of the rows that hold any of the texts, a few at a time. It takes no lock."""
    owned = reduce(or_, (Q(**{path: project}) for path in _paths_to_project(model)))
    ids = list(model._base_manager.filter(owned, _might_hold(model, redactor.texts)).values_list("pk", flat=True))
    for start in range(0, len(ids), ROWS_AT_ONCE):
        rows = model._base_manager.filter(pk__in=ids[start : start + ROWS_AT_ONCE])
        if found := [row.pk for row in rows if changes_to(row, redactor)]:
            yield found


def changes_to(row: Model, redactor: Redactor) -> Changes:
    changes = {}
    for field in text_columns(type(row)):
        value = getattr(row, field.name)
        replaced = redactor.replace(value, field.name)
        if repr(replaced) != repr(value):  # NaN is not equal to itself.
            changes[field.name] = replaced[: field.max_length] if field.max_length else replaced
    return changes


def locked_rows(model: type[Model], ids: Sequence[Any]) -> QuerySet[Any]:
    return model._base_manager.filter(pk__in=ids).order_by("pk").select_for_update(no_key=True)


def save_changes(row: Model, changes: Changes) -> None:
    """Write the changes to the row and to its instance, and delete any embedding of the old text."""
    stored = type(row)._base_manager.filter(pk=row.pk)
    try:
        with transaction.atomic():
            stored.update(**changes)
    except IntegrityError:
        # Two spellings of one name have become the same.
        unique = {name for each in row._meta.constraints for name in getattr(each, "fields", ())}
        changes = changes | {name: f"{row.pk} {changes[name]}"[:NARROWEST] for name in changes.keys() & unique}
        stored.update(**changes)
    for name, value in changes.items():
        setattr(row, name, value)
    if changes and (embedding := getattr(row, "embedding", None)):
        embedding.delete()


def _might_hold(model: type[Model], texts: Sequence[str]) -> Q:
    """A quick SQL filter that keeps every row which may hold a text. It uses only the texts' ASCII parts."""
    parts = [ascii_parts(text)[:3] for text in texts]
    if not all(parts):
        return Q()
    lookups = [f"{field.name}__icontains" for field in text_columns(model)]
    return reduce(or_, (reduce(and_, (Q(**{lookup: part}) for part in each)) for each in parts for lookup in lookups))


def _paths_to_project(model: type[Model], seen: tuple[type[Model], ...] = ()) -> list[str]:
    """Lookups by which a row reaches its project: one that every row has, or else all that any may have."""
    keys: list[Any] = [field for field in model._meta.concrete_fields if field.related_model not in (None, *seen)]
    optional = []
    for key in sorted(keys, key=lambda key: key.related_model is not Project):
        onward = _paths_to_project(key.related_model, (*seen, model))
        paths = [key.name] if key.related_model is Project else [f"{key.name}__{path}" for path in onward]
        if paths and not key.null:
            return paths
        optional += paths
    return optional
