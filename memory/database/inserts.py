"""Inserting plain rows, where building model instances and compiling a query would cost more than the write."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import BooleanField, CharField, Field, IntegerField, Model, TextField

# COPY is quicker for each row, but takes longer to start.
ROWS_IN_ONE_STATEMENT = 20


def insert_rows(
    model: type[Model], names: tuple[str, ...], rows: Iterable[Sequence[Any]], *, using: str = DEFAULT_DB_ALIAS
) -> None:
    """Insert rows that hold a value for each of the fields in `names`. No default is filled in."""
    values = [list(row) for row in rows]
    if not values:
        return
    connection = connections[using]
    target, converted = _plan(model, names)
    for place, field in converted:
        given, prepared = object(), None
        for row in values:
            if row[place] is not given:
                given, prepared = row[place], field.get_db_prep_save(row[place], connection)
            row[place] = prepared

    placeholders = f"({', '.join(['%s'] * len(names))})"
    with connection.cursor() as cursor:
        if len(values) <= ROWS_IN_ONE_STATEMENT:
            sql = f"INSERT INTO {target} VALUES {', '.join([placeholders] * len(values))}"
            cursor.execute(sql, [value for row in values for value in row])
        elif connection.vendor == "postgresql":
            with connection.wrap_database_errors, cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
        else:
            cursor.executemany(f"INSERT INTO {target} VALUES {placeholders}", values)


@cache
def _plan(model: type[Model], names: tuple[str, ...]) -> tuple[str, list[tuple[int, "Field[Any, Any]"]]]:
    """The table with its columns, and the fields whose values the driver cannot take as they are."""
    fields: list[Any] = [model._meta.get_field(name) for name in names]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    converted = [(place, field) for place, field in enumerate(fields) if not _is_plain(field)]
    return f'"{model._meta.db_table}" ({columns})', converted


def _is_plain(field: "Field[Any, Any]") -> bool:
    return field.is_relation or type(field) is TextField or isinstance(field, BooleanField | CharField | IntegerField)
