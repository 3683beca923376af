"""Telling workers that there may be work, without making anyone wait for the broker."""

import logging
import os
import queue
import threading
import time
from contextlib import suppress

from celery import current_app

from memory.models import Job

logger = logging.getLogger(__name__)

BACKLOG = 100
PAUSE_SECONDS = 1


class _Messenger:
    """Sends from a thread of its own. What it cannot send is dropped, since the next sweep finds the job anyway."""

    def __init__(self) -> None:
        self.reset()
        if hasattr(os, "register_at_fork"):  # Windows has no fork.
            os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self._kinds: queue.Queue[type[Job]] = queue.Queue(BACKLOG)
        self._started = threading.Lock()

    def send(self, kind: type[Job]) -> None:
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._run, name="messenger", daemon=True).start()
        with suppress(queue.Full):
            self._kinds.put_nowait(kind)

    def _run(self) -> None:
        failing = False
        while True:
            kind = self._kinds.get()
            try:
                current_app.send_task("memory.tasks.work", [kind._meta.label], queue=kind.queue, expires=60)
                failing = False
            except Exception as error:  # Celery wraps only some of the Redis client's errors.
                if not failing:
                    logger.warning("The broker cannot be reached (%s). Jobs wait until it can.", error)
                failing = True
                time.sleep(PAUSE_SECONDS)


wake = _Messenger().send
