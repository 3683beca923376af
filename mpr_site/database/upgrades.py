"""Bringing the database up to date before a command uses it, and saying why it fails."""

import errno
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import CommandError
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection
from django.db.migrations.exceptions import MigrationSchemaMissing
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from filelock import FileLock

from mpr_site.database.sequences import advance_sequences, read_sequences

MIGRATION_LOCK = 0x6D7072
POSTGRES_DISK_FULL = "53100"


def prepare_database() -> None:
    """Apply any missing migrations. Of processes that start together, one does it while the others wait."""
    try:
        # Processes that open a new SQLite file together would collide as each turns its log on.
        if connection.vendor == "sqlite" or _is_behind():
            with _one_at_a_time():
                if _is_behind():
                    migrate(DEFAULT_DB_ALIAS)
    except (DatabaseError, MigrationSchemaMissing, OSError) as error:
        fix = (
            "Check DATABASE_URL, that the server runs, and that the user owns the database."
            if connection.vendor == "postgresql"
            else "Check MPR_DATA_DIR."
        )
        raise CommandError(f"The database cannot be opened: {explain(error)} {fix}") from None


def migrate(using: str) -> None:
    """Migrate, keeping each table's id sequence, which SQLite would reset when it rebuilds the table."""
    sequences = read_sequences(using)
    call_command("migrate", database=using, interactive=False, verbosity=0, skip_checks=True)
    advance_sequences(using, sequences)


def explain(error: BaseException) -> str:
    """The first line of an error, since later ones may quote a row, and the remedy if the disk is at fault."""
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    remedy = " The disk is full or failing: free some space, and try again." if is_disk_fault(error) else ""
    return f"{cause}.{remedy}"


def is_disk_fault(error: BaseException) -> bool:
    cause = error.__cause__ or error
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
    if isinstance(cause, OSError):
        return cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return getattr(cause, "sqlstate", None) == POSTGRES_DISK_FULL


def _is_behind() -> bool:
    executor = MigrationExecutor(connection)
    _check_encoding()
    _check_release(executor.loader)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def _check_encoding() -> None:
    if connection.vendor == "postgresql":
        encoding = connection.connection.info.parameter_status("server_encoding")
        if encoding != "UTF8":
            raise CommandError(f"The database's encoding is {encoding}. Make one with `createdb -E UTF8 -T template0`.")


def _check_release(loader: MigrationLoader) -> None:
    """Refuse a database that a later release has migrated, since this code would write rows that do not fit."""
    known = {*loader.disk_migrations, *(key for each in loader.replacements.values() for key in each.replaces)}
    if any(app in loader.migrated_apps for app, _ in loader.applied_migrations.keys() - known):
        raise CommandError("A later release of MPR has upgraded this database. Upgrade too, or restore a backup.")


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with FileLock(settings.DATA_DIR / "migration.lock"):
            yield
        return
    # Behind a pooler only a transaction keeps its connection, so the lock is that of a transaction beside the work.
    # Those who wait hold no transaction, since they could take the whole pool.
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        holder.set_autocommit(False)
        while not cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [MIGRATION_LOCK]).fetchone()[0]:
            holder.rollback()
            time.sleep(0.1)
        try:
            yield
        finally:
            holder.rollback()
