"""Running the site under granian."""

import copy
import errno
import logging
import multiprocessing
import multiprocessing.util
import os
import socket
import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from django.conf import settings
from granian import Granian
from granian.constants import Interfaces
from granian.log import LogLevels

from memory.errors import RefusedError
from mpr_site.runtime.imports import gc_paused

THREADS = 8
SHUTDOWN_SECONDS = 8


def check_port(host: str, port: int) -> str:
    """Return the address to bind, or refuse a port in use. Granian would silently share it with another server."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address[:2], family=family).close()
    except (OSError, OverflowError) as error:
        in_use = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        cause = "it is in use. Choose another with --port" if in_use else f"{error}. Check --host and --port"
        raise RefusedError(f"Cannot listen on {host}, port {port}: {cause}.") from None
    return str(address[0])


def serve(*, address: str, port: int, processes: int, holder: int) -> None:
    """Serve until told to stop. Embedded workers take their leases in the name of `holder`."""
    # A forked process would inherit this one's database connection and its threads' locks.
    multiprocessing.set_start_method("spawn", force=True)
    server = Granian(
        "mpr",
        address=address,
        port=port,
        interface=Interfaces.WSGI,
        workers=processes,
        blocking_threads=THREADS,
        websockets=False,
        respawn_failed_workers=True,
        workers_kill_timeout=SHUTDOWN_SECONDS,
        log_level=LogLevels.error,
        log_dictconfig=copy.deepcopy(settings.LOGGING),
    )
    server.serve(target_loader=partial(_load, holder), wrap_loader=False)


def _load(holder: int) -> Callable[..., Any]:
    """Runs in each web process."""
    with gc_paused():
        from mpr_site.wsgi import application

        # Django would import every view during the first request.
        import_module(settings.ROOT_URLCONF)
    logging.captureWarnings(True)
    threading.Thread(target=_end_with_parent, name="parent-watch", daemon=True).start()
    if settings.REDIS_URL:
        threading.Thread(target=_fetch_embeddings, name="embeddings", daemon=True).start()
    else:
        _start_workers(holder)
    return application


def _fetch_embeddings() -> None:
    """Download the embedding model. A search never does, and the workers may be on another disk."""
    from memory.search.embeddings import embed

    embed([])


def _start_workers(holder: int) -> None:
    from memory.jobs import runner
    from mpr_site.runtime.embedded_workers import start_embedded

    runner.holder = holder
    start_embedded()
    # Once the last request is answered, Python would wait for the workers' threads. The command hands their jobs back.
    multiprocessing.util.Finalize(None, os._exit, args=(0,), exitpriority=0)


def _end_with_parent() -> None:
    """After `kill -9` on the command, an orphan would otherwise keep the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
