"""Keeps clients working across a fork, and closes them when the process ends."""

import atexit
import os
import sys
from collections.abc import Callable
from weakref import WeakMethod

Method = Callable[[], object]


class Callbacks:
    """Bound methods to call in the order in which they were added. It keeps none of their objects alive."""

    def __init__(self) -> None:
        self._methods: dict[WeakMethod[Method], None] = {}

    def add(self, method: Method) -> None:
        self._methods[WeakMethod(method, self._methods.pop)] = None

    def run(self) -> None:
        for reference in list(self._methods):  # A copy, since other threads may be adding to it.
            if method := reference():
                method()


after_fork = Callbacks()
"""Run in a forked child. It inherits no threads, so a lock that one of them held would never be released."""
_at_exit = Callbacks()


def call_at_exit(method: Method) -> None:
    _at_exit.add(method)
    _register_with_multiprocessing()


def _register_with_multiprocessing(_: object = None) -> None:
    """A child of multiprocessing leaves through os._exit, which skips atexit."""
    if "multiprocessing.util" in sys.modules:
        from multiprocessing import parent_process, util

        if parent_process():
            util.Finalize(None, _at_exit.run, exitpriority=0)


def _prepare_child() -> None:
    after_fork.run()
    if "multiprocessing.util" in sys.modules:
        from multiprocessing import util

        # A new child clears its finalisers after this hook, and only then runs these callbacks.
        util.register_after_fork(_at_exit, _register_with_multiprocessing)


atexit.register(_at_exit.run)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_prepare_child)
