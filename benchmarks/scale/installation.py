"""A throw-away site of one size: its file of episodes, its database, its commands, and a process inside it."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django
import psycopg
import requests
from django.utils.module_loading import import_string

from benchmarks.scale.corpus import SHARED, write_episodes
from tests.services.servers import Redis
from tests.site_process import free_port, wait_for

MPR = str(Path(sys.executable).with_name("mpr"))
PROJECT = "airline"


@dataclass
class Installation:
    size: int
    folder: Path
    env: dict[str, str]
    process: ProcessPoolExecutor

    @property
    def file(self) -> Path:
        return self.folder / "episodes.jsonl"

    def call(self, function: str, *args: object) -> Any:
        """Call a function of this package, such as `probes.page`, in the process that has this site's settings."""
        return self.process.submit(_call, f"{__package__}.{function}", *args).result()

    @contextmanager
    def running(self, *args: str, **variables: str) -> Iterator[Path]:
        """An `mpr` command in the background. Gives its log."""
        log = self.folder / f"{args[0]}.log"
        with log.open("w") as output:
            process = subprocess.Popen([MPR, *args], env=self.env | variables, stdout=output, stderr=output)
        try:
            yield log
        finally:
            process.terminate()
            process.wait()

    @contextmanager
    def broker(self) -> Iterator[dict[str, str]]:
        """Each database in its usual company: PostgreSQL with Redis and the scheduler, and SQLite with neither."""
        with ExitStack() as stack:
            variables = {}
            if self.env["DATABASE_URL"]:
                variables["REDIS_URL"] = stack.enter_context(Redis()).url
                stack.enter_context(self.running("scheduler", **variables))
            yield variables

    @contextmanager
    def serving(self) -> Iterator[tuple[str, Path]]:
        """The server, and a worker where there is Redis. Gives the server's address and its log."""
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        with ExitStack() as stack:
            if redis := stack.enter_context(self.broker()):
                stack.enter_context(self.running("worker", "--concurrency=1", **redis))
            log = stack.enter_context(self.running("serve", f"--port={port}", **redis))
            wait_for(lambda: _answers(url))
            yield url, log


@contextmanager
def installed(size: int, postgres: str | None) -> Iterator[Installation]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mpr-scale-")))
        env = {name: value for name, value in os.environ.items() if not name.startswith(("MPR_", "OPENAI_", "REDIS_"))}
        env |= {
            "DJANGO_SETTINGS_MODULE": "mpr_site.settings",
            "MPR_DATA_DIR": str(folder / "data"),
            "MPR_EMBEDDINGS": "off",
            "MPR_TEST_DATA": str(SHARED),
            "DATABASE_URL": stack.enter_context(_new_database(postgres)) if postgres else "",
        }
        process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_set_up, initargs=(env,))
        site = Installation(size, folder, env, stack.enter_context(process))
        write_episodes(site.file, size)
        site.call("history.create")
        yield site


@contextmanager
def _new_database(server: str) -> Iterator[str]:
    name = f"mpr_scale_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server)._replace(path=f"/{name}").geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _set_up(env: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(env, MPR_LOG_LEVEL="warning", MPR_LOG_FORMAT="text")
    django.setup()


def _call(path: str, *args: object) -> Any:
    return import_string(path)(*args)


def _answers(url: str) -> bool:
    try:
        return requests.get(f"{url}/healthz", timeout=5).ok
    except requests.RequestException:
        return False
