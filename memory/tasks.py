"""The Celery tasks that run every kind of job, and that keep the vectors up to date."""

import logging
import time

from celery import shared_task
from django.apps import apps

from memory.database import sqlite_residue
from memory.jobs import heartbeat, runner
from memory.models import JobState

logger = logging.getLogger(__name__)


@shared_task
def work(label: str) -> None:
    kind = apps.get_model(label)
    started = time.monotonic()
    if job := runner.run_most_urgent(kind):
        runner.wake(kind)
        seconds = round(time.monotonic() - started, 3)
        facts = {"kind": job._meta.label, "job": job.pk, "attempt": job.attempts, "seconds": seconds}
        logger.info("An attempt ended.", extra={"facts": facts | {"done": job.state == JobState.DONE}})


@shared_task
def sweep_jobs() -> None:
    heartbeat.beat()
    runner.sweep()


@shared_task
def empty_write_ahead_log() -> None:
    sqlite_residue.empty_log_if_marked()


@shared_task
def embed_new_text() -> None:
    from memory.search import embeddings  # It brings numpy, which a command that only sends `work` need not load.

    embeddings.embed_new_text()
