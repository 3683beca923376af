"""Removing what SQLite keeps of erased content: in its text index, its write-ahead log, and the unused parts of pages.

The log cannot be emptied while anyone reads an earlier state, as a backup does, and SQLite would bar every writer
while it waited. So each attempt is brief, and a mark in the database has later ones made.
"""

import time

from django.db import connection

from memory.database.locks import sqlite_timeout
from memory.jobs import heartbeat
from memory.limits import MEGABYTE
from memory.models import Heartbeat
from memory.search import episode_index

MARK = "erased"
INDEX_MARK = "unindexed"
COMPACTED_BYTES = 16 * MEGABYTE
ATTEMPTS = 10
ATTEMPT_MILLISECONDS = 20
PAUSE_SECONDS = 0.1


def mark_erased() -> None:
    """Note that content was erased, so that `empty_log_if_marked` clears it from the index and the log."""
    if connection.vendor == "sqlite":
        heartbeat.beat(INDEX_MARK)
        heartbeat.beat(MARK)


def compact_if_small() -> None:
    """Rebuild the file, since a row that moved between pages can leave a copy that `secure_delete` never reaches.

    That bars writers for a time in proportion to the file, so a large one is left.
    """
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            (size,) = cursor.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
            if size <= COMPACTED_BYTES:
                episode_index.drop_removed_entries()
                cursor.execute("VACUUM")


def empty_log_if_marked() -> None:
    marked_at = heartbeat.last_beat(MARK)
    if marked_at is None:
        return
    if unindexed_at := heartbeat.last_beat(INDEX_MARK):
        episode_index.drop_removed_entries()
        Heartbeat.objects.filter(name=INDEX_MARK, at=unindexed_at).delete()
    for _ in range(ATTEMPTS):
        with sqlite_timeout(ATTEMPT_MILLISECONDS), connection.cursor() as cursor:
            # The first does the copying, and bars nobody.
            cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            busy, _, _ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if not busy:
            Heartbeat.objects.filter(name=MARK, at=marked_at).delete()
            return
        time.sleep(PAUSE_SECONDS)
