"""What `mpr worker` runs: one of Celery's prefork pools for each queue, kept alive, and stopped together."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any

from celery import signals
from celery.worker import WorkController, state
from django.conf import settings
from django.db import connections
from django.utils.module_loading import import_string

from memory.jobs import runner
from mpr_site.celery import app
from mpr_site.runtime.embedded_workers import start_embedded
from mpr_site.runtime.imports import gc_paused
from mpr_site.runtime.lifecycle import StopRequest

logger = logging.getLogger(__name__)

GRACE_SECONDS = 5
FROZEN_SECONDS = 120
TICK_SECONDS = 0.2


def run_workers(concurrency: Mapping[str, int]) -> None:
    """Work until told to stop. Attempts then get a few seconds to finish, and the rest are ended."""
    stop = StopRequest()
    with gc_paused():
        for kind in runner.job_kinds():
            # Imported before the fork, the handlers' libraries are shared by every process.
            import_string(kind.handler)
    connections.close_all()
    if settings.REDIS_URL:
        targets = [partial(_run_pool, queue, processes) for queue, processes in concurrency.items()]
    else:
        targets = [partial(_run_threads, concurrency)]

    groups = [_start(target) for target in targets]
    while not stop.wait(1):
        for number, group in enumerate(groups):
            if not group.is_alive():
                logger.error("A pool of workers ended with status %s, and is started again.", group.exitcode)
                _kill(group)
                groups[number] = _start(targets[number])
    _stop(groups)


def _start(target: Callable[[], None]) -> BaseProcess:
    process = multiprocessing.get_context("fork").Process(target=_lead_group, args=[target, os.getpid()])
    process.start()
    return process


def _stop(groups: Sequence[BaseProcess]) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    for group in groups:
        group.terminate()
    for group in groups:
        group.join(max(0, deadline - time.monotonic()))
        _kill(group)


def _kill(group: BaseProcess) -> None:
    assert group.pid
    group.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group.pid, signal.SIGKILL)
    group.join()


def _lead_group(target: Callable[[], None], parent: int) -> None:
    """A pool and its children form a process group, which ends with the command even after `kill -9`."""

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(TICK_SECONDS)
        os.killpg(0, signal.SIGKILL)

    os.setsid()
    threading.Thread(target=end_with_parent, name="parent-watch", daemon=True).start()
    target()


def _run_threads(concurrency: Mapping[str, int]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    start_embedded(concurrency)
    threading.Event().wait()


def _run_pool(queue: str, processes: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: setattr(state, "should_stop", os.EX_OK))
    signals.worker_process_init.connect(_guard_against_hangs)
    signals.task_prerun.connect(_end_at_once_on_sigterm)
    WorkController(
        app=app,
        hostname=f"{queue}-{os.getpid()}@{socket.gethostname()}",
        queues=[queue],
        pool="prefork",
        concurrency=processes,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()


def _end_at_once_on_sigterm(**details: Any) -> None:
    """systemd signals the children too. Celery would raise SystemExit in the job, which counts as its crash."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _guard_against_hangs(**details: Any) -> None:
    """End this process if its attempt hangs. The pool starts another."""

    def postpone_alarm() -> None:
        # Code that never lets go of the interpreter stops this thread too, and then the alarm is fatal.
        while True:
            signal.alarm(FROZEN_SECONDS)
            time.sleep(FROZEN_SECONDS / 4)

    runner.attempt_hung.connect(lambda **details: os._exit(1), weak=False)
    threading.Thread(target=postpone_alarm, name="watchdog", daemon=True).start()
