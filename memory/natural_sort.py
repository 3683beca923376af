"""The order of names that end in a number: 2 before 10, and task-2 before task-10."""

from string import digits

from django.db.models import CharField, Expression, F, Func
from django.db.models.functions import Length


def natural_key(name: str) -> tuple[str, int, str]:
    return name.rstrip(digits), len(name), name


def natural_order(field: str) -> list[Expression | F]:
    """`natural_key` in SQL. The digits are in the template, since SQLite uses no index for a bound parameter."""
    stem = Func(field, template=f"RTRIM(%(expressions)s, '{digits}')", output_field=CharField())
    return [stem, Length(field), F(field)]
