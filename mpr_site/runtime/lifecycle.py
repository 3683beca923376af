"""Starting and stopping the commands that keep running."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection, connections
from django.utils import timezone
from django.utils.crypto import salted_hmac

from memory.errors import RefusedError
from memory.jobs import runner
from memory.models import Heartbeat

logger = logging.getLogger(__name__)

SECRET_KEY_MARK = "key "


class StopRequest:
    """Notes SIGTERM and Ctrl+C. An event would not do: setting one from a signal handler can deadlock."""

    def __init__(self) -> None:
        self._requested = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._note)

    def wait(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._requested and time.monotonic() < deadline:
            time.sleep(0.1)
        return self._requested

    def _note(self, *details: object) -> None:
        self._requested = True


@contextmanager
def running(command: str, **facts: object) -> Iterator[None]:
    """Check the model's settings and Redis, and log the start. On stopping, requeue the interrupted jobs."""
    _check_model()
    _check_redis()
    logging.captureWarnings(True)
    facts |= {"version": version("mpr"), "database": connection.vendor, "redis": bool(settings.REDIS_URL)}
    logger.info("mpr %s is starting.", command, extra={"facts": facts})
    connections.close_all()
    yield
    try:
        logger.info("mpr %s has stopped.", command, extra={"facts": {"jobs_handed_back": runner.hand_back()}})
    except (DatabaseError, InterfaceError):
        logger.warning("The database is unavailable. Interrupted jobs resume once their leases end.")
    connections.close_all()


def warn_of_other_secret_keys() -> None:
    """Warn if the database was last served with another secret key. That key may just have been retired."""
    mark = SECRET_KEY_MARK + salted_hmac("mark", "", algorithm="sha256").hexdigest()[:16]
    replaced, _ = Heartbeat.objects.filter(name__startswith=SECRET_KEY_MARK).exclude(name=mark).delete()
    Heartbeat.objects.get_or_create(name=mark, defaults={"at": timezone.now()})
    if replaced and not settings.MPR_SECRET_KEY:
        logger.warning(
            "This database was last served with another secret key, whose sessions and links do not work here. "
            "Give every process the same MPR_SECRET_KEY, or the same MPR_DATA_DIR."
        )


def _check_model() -> None:
    if settings.MPR_MODEL and not (settings.OPENAI_API_KEY or settings.OPENAI_BASE_URL):
        raise RefusedError("MPR_MODEL is set. Set OPENAI_API_KEY too, or OPENAI_BASE_URL if the endpoint takes no key.")


def _check_redis() -> None:
    """Stop if Redis refuses the password or database. Only warn if it is down, since it may come back."""
    if not settings.REDIS_URL:
        return
    import redis

    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_connect_timeout=2, socket_timeout=2, retry=None) as client:
            client.ping()
    except (redis.AuthenticationError, redis.ResponseError) as error:
        raise RefusedError(f"Redis answered: {error}. Check the password and the number in REDIS_URL.") from None
    except (redis.RedisError, TypeError) as error:
        logger.warning("Redis cannot be reached (%s). Jobs wait until it can; check REDIS_URL.", error)
