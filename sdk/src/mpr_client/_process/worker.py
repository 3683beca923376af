"""A background thread that repeats one job."""

import logging
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from mpr_client._process import lifecycle

log = logging.getLogger("mpr_client")


class Worker:
    """Runs `job` each time that `pause()` seconds have passed, and whenever it is woken."""

    def __init__(self, name: str, job: Callable[[], object], pause: Callable[[], float]) -> None:
        self._name = name
        self._job = job
        self._pause = pause
        self._stopped = False
        self._start()
        lifecycle.after_fork.add(self._start)

    def _start(self) -> None:
        # Unlike an Event, a SimpleQueue may be used from a finaliser.
        self._calls: SimpleQueue[threading.Event | None] = SimpleQueue()
        threading.Thread(target=self._run, name=self._name, daemon=True).start()

    def wake(self) -> None:
        self._calls.put(None)

    def run_and_wait(self, timeout: float) -> None:
        """Wait for a run of the job that began after this call."""
        done = threading.Event()
        self._calls.put(done)
        done.wait(timeout)

    def stop(self) -> None:
        self._stopped = True
        self.wake()

    def _run(self) -> None:
        while not self._stopped:
            waiting = self._wait()
            try:
                if not self._stopped:
                    self._job()
            except Exception:
                log.exception("%s failed, and will try again.", self._name)
            for done in waiting:
                done.set()

    def _wait(self) -> list[threading.Event]:
        try:
            calls = [self._calls.get(timeout=self._pause())]
        except Empty:
            return []
        while not self._calls.empty():
            calls.append(self._calls.get())
        return [done for done in calls if done]
