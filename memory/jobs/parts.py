"""Spreading a large job over workers. Each of its parts is a job too, and so is neither lost nor finished twice."""

from collections.abc import Iterable
from typing import TypeVar

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet, Sum

from memory.errors import RefusedError
from memory.jobs import runner
from memory.models import Job, JobState

# A worker that ends a part sends the next message itself, to the back of the queue, so other work gets its turn.
MOST_WORKERS_CALLED = 16

Part = TypeVar("Part", bound=Job)


def can_spread() -> bool:
    """Whether to split jobs. Without Redis, workers are threads of one interpreter and only slow each other."""
    return bool(settings.REDIS_URL)


def finish_parts(job: Job, parts: QuerySet[Part], *, plan: Iterable[Part]) -> None:
    """Run all of a job's parts to completion. The job's first attempt creates them from `plan`.

    The caller works on them too, so they end even where no worker comes. A later attempt keeps those that are done.
    """
    with transaction.atomic():
        runner.report_progress(job, job.progress)
        if not parts.exists():
            parts.bulk_create(plan)
    for part in parts.filter(state=JobState.FAILED):
        runner.retry(part)

    for _ in range(min(parts.filter(state=JobState.WAITING).count() - 1, MOST_WORKERS_CALLED)):
        runner.wake(parts.model)
    for _ in runner.finish_all(parts):
        runner.report_progress(job, parts.filter(state=JobState.DONE).aggregate(done=Sum("total"))["done"] or 0)
    if failed := parts.filter(state=JobState.FAILED).first():
        raise RefusedError(failed.error)
