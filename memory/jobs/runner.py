"""Running jobs: claimed with a lease, finished only by the attempt that holds it, swept when lost, capped in attempts.

A Celery message only says that there may be work of some kind. Messages can be lost or repeated without harm.
"""

import logging
import secrets
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

from django.apps import apps
from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection, transaction
from django.db.models import F, QuerySet
from django.dispatch import Signal
from django.utils import timezone
from django.utils.module_loading import import_string

from memory.errors import ConflictError, RefusedError
from memory.jobs.wakeups import wake as wake
from memory.models import AwaitableJob, Job, JobState
from memory.text import excerpt

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=20)
WAKES_PER_SWEEP = 4
MODEL_CALLS_PER_STEP = 4
UNFINISHED = (JobState.WAITING, JobState.RUNNING)

J = TypeVar("J", bound=Job)

holder = secrets.randbits(48)
"""Names the command that makes attempts, and is part of each of its leases. Its processes share it."""

attempt_hung = Signal()
"""Sent with `job`, from another thread than the one that hangs."""


class RetryLaterError(Exception):
    """Raised by a handler whose obstacle may pass. It spends an attempt, and each multiplies the wait by `backoff`."""

    def __init__(self, reason: str, *, seconds: float, backoff: float = 1) -> None:
        super().__init__(reason)
        self.seconds, self.backoff = seconds, backoff

    def wait_after(self, attempts: int) -> float:
        return self.seconds * self.backoff ** (attempts - 1)


class PostponedError(RetryLaterError):
    """Raised by a handler that may not start yet. It spends no attempt."""


class LeaseLostError(Exception):
    """Another attempt has taken the job over, or the job is gone."""


def job_kinds() -> list[type[Job]]:
    return [model for model in apps.get_models() if issubclass(model, Job)]


def enqueue(job: J) -> J:
    """Save a job, and tell the workers once the transaction commits."""
    job.save()
    transaction.on_commit(lambda: wake(type(job)))
    return job


def retry(job: Job) -> None:
    """Give a failed job a fresh set of attempts."""
    failed = _rows(type(job)).filter(pk=job.pk, state=JobState.FAILED)
    if not failed.update(state=JobState.WAITING, attempts=0, error="", due_at=timezone.now(), finished_at=None):
        raise ConflictError("Only failed work can be retried.")
    job.refresh_from_db()
    transaction.on_commit(lambda: wake(type(job)))


def report_progress(job: Job, progress: int, total: int | None = None) -> None:
    """Record progress, which also shows that the attempt is not hung."""
    job.progress, job.total = progress, job.total if total is None else total
    if not _held(job).update(progress=job.progress, total=job.total):
        raise LeaseLostError


@contextmanager
def finishing(job: Job) -> Iterator[None]:
    """The transaction in which a handler writes its results. The job, with any fields set on it, is saved as done."""
    with transaction.atomic():
        if not _held(job).update(state=JobState.DONE):
            raise LeaseLostError
        yield
        job.state, job.error, job.finished_at = JobState.DONE, "", timezone.now()
        job.save()


def run_next(jobs: QuerySet[J]) -> J | None:
    """Claim the first of these jobs that is due, and make one attempt at it in this thread."""
    due = jobs.filter(state=JobState.WAITING, due_at__lte=timezone.now())
    while candidates := list(due.order_by(*jobs.model.claim_order).values_list("pk", flat=True)[:8]):
        for pk in candidates:
            lease, until = uuid.uuid1(node=holder), timezone.now() + LEASE
            if due.filter(pk=pk).update(state=JobState.RUNNING, lease=lease, due_at=until, attempts=F("attempts") + 1):
                job = jobs.model._default_manager.get(pk=pk)
                _attempt(job)
                return job
    return None


def run_most_urgent(kind: type[Job]) -> Job | None:
    """Make one attempt at a job: one that a person awaits, else one that `kind` gives way to, else one of `kind`."""
    in_queue = [other for other in job_kinds() if other.queue == kind.queue]
    awaited = [_rows(other).filter(awaited=True) for other in in_queue if issubclass(other, AwaitableJob)]
    ahead = [_rows(other) for other in in_queue if kind.gives_way and not other.gives_way]
    for jobs in (*awaited, *ahead, _rows(kind)):
        if job := run_next(jobs):
            return job
    return None


def finish_all(jobs: QuerySet[J]) -> Iterator[J]:
    """Work on these jobs in this thread, beside any worker, until none is left. Yields each one attempted here."""
    while jobs.filter(state__in=UNFINISHED).exists():
        if job := run_next(jobs):
            yield job
        else:
            release_lost(jobs.model)
            time.sleep(0.1)


def finish(job: J) -> J:
    """Wait until the job has finished, running it in this thread unless a worker has claimed it."""
    for _ in finish_all(_rows(type(job)).filter(pk=job.pk)):
        pass
    job.refresh_from_db()
    return job


def sweep() -> None:
    """Take back lost jobs, and wake workers for whatever is due."""
    for kind in job_kinds():
        release_lost(kind)
        for _ in _rows(kind).filter(state=JobState.WAITING, due_at__lte=timezone.now()).values("pk")[:WAKES_PER_SWEEP]:
            wake(kind)


def release_lost(kind: type[Job]) -> None:
    now = timezone.now()
    lost = _rows(kind).filter(state=JobState.RUNNING, due_at__lt=now)
    if lost.exists():
        error = f"Its worker stopped or hung in each of {kind.max_attempts} attempts."
        lost.filter(attempts__gte=kind.max_attempts).update(state=JobState.FAILED, error=error, finished_at=now)
        lost.filter(attempts__lt=kind.max_attempts).update(state=JobState.WAITING)


def hand_back() -> int:
    """Requeue the jobs that this command was running when it stopped, with no attempt spent. Returns how many."""
    held = [
        job
        for kind in job_kinds()
        for job in _rows(kind).filter(state=JobState.RUNNING).only("lease")
        if job.lease and job.lease.node == holder
    ]
    for job in held:
        _held(job).update(state=JobState.WAITING, due_at=timezone.now(), attempts=F("attempts") - 1)
    return len(held)


def _attempt(job: Job) -> None:
    try:
        with _renewing_lease(job):
            import_string(job.handler)(job)
        if job.state != JobState.DONE:
            with finishing(job):
                pass
    except KeyboardInterrupt:
        _drop_broken_connection()
        hand_back()
        raise
    except LeaseLostError:
        logger.warning("%s %s was taken over by another attempt.", job._meta.label, job.pk)
    except RefusedError as error:
        _give_up(job, error.message)
    except RetryLaterError as error:
        if isinstance(error, PostponedError):
            job.attempts -= 1
        _try_again(job, str(error), error.wait_after(job.attempts))
    except (Exception, SystemExit) as error:
        logger.exception("%s %s crashed.", job._meta.label, job.pk)
        _drop_broken_connection()
        _try_again(job, f"It crashed with {type(error).__name__}; the server's log has the details.", 2**job.attempts)


def _drop_broken_connection() -> None:
    if connection.connection and not connection.in_atomic_block and not connection.is_usable():
        connection.close()


def _try_again(job: Job, reason: str, seconds: float) -> None:
    if job.attempts >= job.max_attempts:
        _give_up(job, reason)
    else:
        due_at = timezone.now() + timedelta(seconds=seconds)
        _held(job).update(state=JobState.WAITING, attempts=job.attempts, error=excerpt(reason, 2000), due_at=due_at)


def _give_up(job: Job, reason: str) -> None:
    _held(job).update(state=JobState.FAILED, error=excerpt(reason, 2000), finished_at=timezone.now())


@contextmanager
def _renewing_lease(job: Job) -> Iterator[None]:
    """Renew the job's lease while it makes progress. A thread cannot be killed, so a hung one loses its lease."""
    ended = threading.Event()
    deadline = job.deadline_seconds
    if job.queue == "model" and settings.MPR_MODEL:
        deadline = max(deadline, MODEL_CALLS_PER_STEP * settings.MPR_MODEL_TIMEOUT)

    def renew() -> None:
        progress, progressed_at = job.progress, time.monotonic()
        while not ended.wait(LEASE.total_seconds() / 4):
            if job.progress != progress:
                progress, progressed_at = job.progress, time.monotonic()
            if time.monotonic() - progressed_at > deadline:
                logger.error("%s %s has made no progress for %s seconds.", job._meta.label, job.pk, deadline)
                attempt_hung.send(type(job), job=job)
                return
            with suppress(DatabaseError, InterfaceError):
                _held(job).update(due_at=timezone.now() + LEASE)
            connection.close()

    threading.Thread(target=renew, name="lease", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _rows(kind: type[J]) -> QuerySet[J]:
    return kind._default_manager.all()


def _held(job: Job) -> QuerySet[Any]:
    return _rows(type(job)).filter(pk=job.pk, state=JobState.RUNNING, lease=job.lease)
