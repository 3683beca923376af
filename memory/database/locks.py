"""The project's lock, which guards its rules, audit chain and counts, and ways to read without it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction
from django.db.models import QuerySet

from memory.models import Project


@contextmanager
def locked(project: Project) -> Iterator[None]:
    """One transaction in which nobody else changes the project. `project` is refreshed on entry.

    PostgreSQL locks the row. SQLite ignores that, but its transactions are IMMEDIATE and so have one writer.
    """
    with transaction.atomic():
        project.refresh_from_db(from_queryset=Project.objects.select_for_update(no_key=True))
        yield


@contextmanager
def locked_batch(project: Project) -> Iterator[None]:
    """Lock the project for one batch of a long job, and then leave it free for as long again.

    SQLite's waiting writers poll, so a job that took the lock back at once would starve them.
    """
    with locked(project):
        started = time.monotonic()
        yield
    if not connection.in_atomic_block:
        time.sleep(time.monotonic() - started)


def batches_of_ids(rows: QuerySet[Any], size: int) -> Iterator[list[int]]:
    """Yield the rows' ids in batches, taking no lock. Filter `rows` by them again once the lock is held."""
    last = 0
    while ids := list(rows.filter(pk__gt=last).order_by("pk").values_list("pk", flat=True)[:size]):
        yield ids
        last = ids[-1]


@contextmanager
def snapshot() -> Iterator[None]:
    """Read the database as it stands now, without holding up its writers."""
    if connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                yield
        else:
            # Django's own transactions are IMMEDIATE here, and would take the write lock.
            cursor.execute("BEGIN DEFERRED")
            try:
                yield
            finally:
                connection.connection.rollback()


@contextmanager
def sqlite_timeout(milliseconds: int) -> Iterator[None]:
    """Have SQLite wait no longer than this for other connections. It does nothing on PostgreSQL."""
    if connection.vendor != "sqlite":
        yield
        return
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {milliseconds}")
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual}")
