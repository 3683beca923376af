"""Celery's workers and scheduler as threads of one process, for a site that has no Redis."""

import sys
import threading
from collections.abc import Mapping
from typing import Any

from celery.beat import Scheduler, Service
from celery.worker import WorkController

from memory.jobs import runner
from memory.models import Job
from mpr_site.celery import app, create_app

THREADS = {"default": 3, "model": 2, "upkeep": 2, "delivery": 2}
SWITCH_SECONDS = 0.0005


def start_embedded(threads: Mapping[str, int] = THREADS) -> None:
    """One worker for each queue, so that slow model calls cannot hold up backtests, nor backtests the sweep."""
    # A thread lets go of the interpreter for each query. Beside busy jobs it would wait 5 ms or more to get it back,
    # perhaps with the write lock held, and every check would wait with it.
    sys.setswitchinterval(SWITCH_SECONDS)
    # Building a worker changes Celery's globals, so all are built before any runs.
    workers = [_build_worker(queue, count) for queue, count in threads.items()]
    for worker in workers:
        _start(worker)
    runner.attempt_hung.connect(_replace_thread)
    start_scheduler()


def start_scheduler() -> threading.Thread:
    """Start Celery's scheduler in a thread. It keeps no state, since every task is safe to run twice."""
    scheduler = Service(app, max_interval=1, scheduler_cls=Scheduler)
    thread = threading.Thread(target=scheduler.start, name="scheduler", daemon=True)
    thread.start()
    return thread


def _build_worker(queue: str, threads: int) -> WorkController:
    return WorkController(
        # An application remembers which queues were chosen, so each worker needs its own.
        app=create_app(),
        hostname=f"{queue}@embedded",
        queues=[queue],
        pool="threads",
        concurrency=threads,
        # With a limit, this transport's loop stalls for seconds each time that it is reached.
        prefetch_multiplier=0,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )


def _start(worker: WorkController) -> None:
    threading.Thread(target=worker.start, name="worker", daemon=True).start()


def _replace_thread(*, job: Job, **details: Any) -> None:
    """A hung thread cannot be ended, so its queue gets another."""
    _start(_build_worker(job.queue, 1))
