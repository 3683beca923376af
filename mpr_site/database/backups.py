"""Backups. A backup is a SQLite database, so the migrations that upgrade a site also open an older backup."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model

from memory.database import sqlite_residue
from memory.database.inserts import insert_rows
from memory.database.locks import snapshot
from memory.errors import RefusedError
from memory.models import Heartbeat, Project, User
from mpr_site.database.sequences import advance_sequences, read_sequences
from mpr_site.database.upgrades import explain, is_disk_fault, migrate
from mpr_site.models import Ledger

APPS = ("memory", "governance", "reflection", "evaluation", "mpr_site")
BACKUP = "backup"
ROWS_AT_ONCE = 200


def write_backup(path: Path) -> None:
    """Write a consistent snapshot of the running site to a file that only its owner can read."""
    if path.resolve().parent == settings.DATA_DIR and path.name.startswith(("mpr.sqlite3", "secret-key")):
        raise RefusedError(f"{path} is part of the site itself. Choose another name.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, BACKUP)
            draft.touch(mode=0o600)
            with _migrated(draft), snapshot(), transaction.atomic(using=BACKUP):
                _copy(source=DEFAULT_DB_ALIAS, target=BACKUP)
            draft.replace(path)
    except OSError as error:
        raise RefusedError(f"{path} cannot be written: {error.strerror}.") from None
    except DatabaseError as error:
        raise RefusedError(f"{path} was not written: {explain(error)}") from None
    finally:
        sqlite_residue.empty_log_if_marked()


def restore_backup(path: Path) -> None:
    """Fill an empty site from a backup of this release or an earlier one: wholly, or not at all."""
    with tempfile.TemporaryDirectory(dir=settings.DATA_DIR) as folder:
        copy = Path(folder, BACKUP)
        _copy_checked(path, copy)
        with _migrated(copy), transaction.atomic():
            if Project.objects.exists() or User.objects.exists():
                raise RefusedError(
                    "This site has projects or users already, and a restore overwrites nothing. "
                    "Point MPR_DATA_DIR at a new folder, or DATABASE_URL at an empty database."
                )
            _copy(source=BACKUP, target=DEFAULT_DB_ALIAS)


def _models() -> list[type[Model]]:
    """The models to back up: all but sessions, heartbeats, counters and Django's unused permissions."""
    left_out = (Heartbeat, Ledger, User.groups.through, User.user_permissions.through)
    models = apps.get_models(include_auto_created=True)
    return [model for model in models if model._meta.app_label in APPS and model not in left_out]


def _copy(*, source: str, target: str) -> None:
    """Both databases check foreign keys at the end of the transaction, so tables can go in any order."""
    for model in _models():
        names = tuple(field.name for field in model._meta.concrete_fields)
        key = names.index(model._meta.pk.name)
        rows = later = model._base_manager.using(source).order_by("pk").values_list(*names)
        while batch := list(later[:ROWS_AT_ONCE]):
            insert_rows(model, names, batch, using=target)
            later = rows.filter(pk__gt=batch[-1][key])
    advance_sequences(target, {table: last for table, last in read_sequences(source).items() if table.startswith(APPS)})


def _copy_checked(path: Path, copy: Path) -> None:
    if not path.is_file():
        raise RefusedError(f"There is no file {path}.")
    try:
        with (
            closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as original,
            closing(sqlite3.connect(copy)) as database,
        ):
            original.backup(database)
            if (fault := database.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(fault)
            applied = {row for row in database.execute("SELECT app, name FROM django_migrations") if row[0] in APPS}
    except sqlite3.Error as error:
        if is_disk_fault(error):
            raise RefusedError(f"{path} cannot be copied into MPR_DATA_DIR: {explain(error)}") from None
        raise RefusedError(f"{path} is not a whole backup of MPR: {error}.") from None
    if not applied:
        raise RefusedError(f"{path} is not a backup of MPR.")
    if applied - MigrationLoader(None).disk_migrations.keys():
        raise RefusedError(f"{path} was written by a later release of MPR. Upgrade first.")


@contextmanager
def _migrated(path: Path) -> Iterator[None]:
    """Open a SQLite file as the database `BACKUP`, with this release's tables."""
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": path}
    connections.settings[BACKUP] = connections.configure_settings({DEFAULT_DB_ALIAS: database})[DEFAULT_DB_ALIAS]
    try:
        migrate(BACKUP)
        yield
    finally:
        connections[BACKUP].close()
        del connections[BACKUP], connections.settings[BACKUP]
