"""Locking a live episode, and adding to its events.

The database has every event. Each process caches the conversations that it has lately read, and then reads only the
events that other processes have added since, so that a request costs the same however long its episode is.
"""

import json
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from django.db import connection, transaction
from django.utils import timezone

from governance.access.tokens import authenticate
from governance.enforcement.checks import Caller
from governance.enforcement.conversation import Conversation, Event
from memory import limits
from memory.database.inserts import insert_rows
from memory.episodes.storage import identity_of
from memory.errors import ConflictError, ForbiddenError, RefusedError, TooLargeError
from memory.models import Episode, LiveEpisode, LiveEvent
from memory.text import is_storable

CACHED_BYTES = 32 * limits.MEGABYTE
CACHED_SECONDS = 900

_NEW_EVENTS = (
    f"SELECT content FROM {LiveEvent._meta.db_table} WHERE live_episode_id = %s AND number >= %s ORDER BY number"
)


class EventLog:
    """One process's copy of a live episode."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.reset(0, None, "")

    def reset(self, pk: int, generation: object, external_id: str) -> None:
        self.pk, self.generation, self.external_id = pk, generation, external_id
        self.conversation = Conversation()
        self.length = self.size = 0
        self.has_uncommitted = False

    def catch_up(self) -> None:
        with connection.cursor() as cursor:
            cursor.execute(_NEW_EVENTS, [self.pk, self.length])
            for (text,) in cursor.fetchall():
                self._apply(json.loads(text), len(text))

    def append(self, event: Event) -> None:
        """Refuses an event after which the episode could not be stored. A pending call's step is counted already."""
        size = len(json.dumps(event, separators=(",", ":")))
        if self.size + size > limits.EPISODE_BYTES:
            raise _full(f"{limits.EPISODE_BYTES // limits.MEGABYTE} MB")
        if "return" not in event and self.conversation.steps() + 2 > limits.EPISODE_STEPS:
            raise _full(f"{limits.EPISODE_STEPS:,} steps")
        self.has_uncommitted = True
        row = (self.pk, self.length, event, timezone.now())
        insert_rows(LiveEvent, ("live_episode", "number", "content", "created_at"), [row])
        self._apply(event, size)

    def _apply(self, event: Event, size: int) -> None:
        self.conversation.apply(event)
        self.length += 1
        self.size += size


class _Cache:
    """The logs that were used last, up to a size and an age."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[tuple[int, str], tuple[EventLog, int, float]] = OrderedDict()
        self._size = 0

    def get(self, key: tuple[int, str]) -> EventLog:
        with self._lock:
            log, counted, _ = self._entries.pop(key, None) or (EventLog(), 0, 0)
            size, now = log.size, time.monotonic()
            self._size += size - counted
            while self._entries:
                _, oldest_size, used_at = next(iter(self._entries.values()))
                if self._size <= CACHED_BYTES and now - used_at < CACHED_SECONDS:
                    break
                self._entries.popitem(last=False)
                self._size -= oldest_size
            self._entries[key] = (log, size, now)
            return log


_cache = _Cache()


@contextmanager
def locked_log(caller: Caller, external_id: str) -> Iterator[EventLog]:
    """One transaction in which nobody else uses the live episode. It is started if it is new."""
    identity = checked_identity(external_id)
    key = (caller.project_id, identity)
    log = _cache.get(key)
    with log.lock:
        try:
            with transaction.atomic():
                while (row := _lock_row(*key)) is None:
                    _start(caller, external_id, identity)
                if row[:2] != (log.pk, log.generation):
                    log.reset(*row)
                log.catch_up()
                yield log
            log.has_uncommitted = False
        finally:
            if log.has_uncommitted:
                log.reset(0, None, "")
            _cache.get(key)  # It may have grown.


def checked_identity(external_id: str) -> str:
    if len(external_id) > limits.NAME_CHARACTERS or not is_storable(external_id) or external_id != external_id.strip():
        rule = f"up to {limits.NAME_CHARACTERS} characters, with no NUL, and no space at either end"
        raise RefusedError(f"An episode's id is {rule}.", field="external_id")
    return identity_of(external_id)


def refuse_erased(episode: Episode) -> None:
    if episode.erased_at:
        raise ConflictError(f"This id is that of {episode}, which has been erased. Use a new id.", field="external_id")


def _start(caller: Caller, external_id: str, identity: str) -> None:
    """Start a live episode, unless its id is taken. Making the row first waits for any finish that is under way."""
    actor = authenticate(caller.secret)
    if actor is None:
        raise ForbiddenError("This token has been revoked.")
    fields = {"external_id": external_id, "sender": actor.user, "sender_name": actor.name}
    actor.project.live_episodes.get_or_create(identity=identity, defaults=fields)
    if episode := actor.project.episodes.filter(identity=identity).first():
        refuse_erased(episode)
        raise ConflictError(f"This id is that of {episode}, which has finished. Use a new id.", field="external_id")


def _lock_row(project_id: int, identity: str) -> tuple[int, object, str] | None:
    with connection.cursor() as cursor:
        cursor.execute(_lock_query(), [identity, project_id])
        row: tuple[int, object, str] | None = cursor.fetchone()
    return row


@cache
def _lock_query() -> str:
    rows = LiveEpisode.objects.filter(identity="").filter(project=0).select_for_update()
    return rows.values_list("pk", "generation", "external_id").query.sql_with_params()[0]


def _full(limit: str) -> TooLargeError:
    return TooLargeError(f"This would take the episode past the limit of {limit}. Finish it, and start another.")
