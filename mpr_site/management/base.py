"""What all commands share: a ready database, common flags, one JSON document on request, and the exit status."""

import json
import math
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any, NoReturn

from django.core.management.base import BaseCommand, CommandError
from django.db import InterfaceError, OperationalError

from governance.access.actors import Actor, shell
from governance.access.members import find_or_create_user
from governance.access.projects import find_or_create_project, find_project
from governance.models import Role
from memory.episodes.records import Rejected
from memory.episodes.storage import find_run
from memory.errors import RefusedError
from memory.models import Project, Run
from mpr_site.database.upgrades import explain, is_disk_fault, prepare_database

REJECTED_SHOWN = 50
GATE_FAILED = 3
PROGRESS_SECONDS = 2


class MprCommand(BaseCommand):
    """Subclasses define `run`, which takes the options by name. A `RefusedError` is printed, and gives status 1."""

    requires_system_checks: Any = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }
    options: dict[str, Any]
    run: Callable[..., None]

    def handle(self, *args: Any, **options: Any) -> None:
        self.options = options
        self.stderr.style_func = None
        prepare_database()
        self._progress_at = time.monotonic()
        try:
            self.run(**options)
        except RefusedError as error:
            self._fail(error.message)
        except (OperationalError, InterfaceError) as error:
            self._fail(f"The database failed: {explain(error)} What was done before that is kept.")
        except OSError as error:
            if not is_disk_fault(error):
                raise
            self._fail(f"A file cannot be written: {explain(error)}")

    def _fail(self, message: str) -> NoReturn:
        if self.options.get("json"):
            self.stdout.write(json.dumps({"error": message}))
        raise CommandError(message) from None

    def project(self, *, create: bool = False) -> Project:
        name = self.options["project"]
        if project := find_or_create_project(name) if create else find_project(name):
            return project
        known = ", ".join(Project.objects.order_by("slug").values_list("slug", flat=True))
        hint = f"The projects are: {known}." if known else "`mpr import` and `mpr token` create one."
        raise RefusedError(f"There is no project {name}. {hint}")

    def actor(self, project: Project) -> Actor:
        """The shell, or the user whom `--user` names as the author."""
        if name := self.options.get("user"):
            user = find_or_create_user(name)
            return Actor(project, Role.ADMIN, user.username, user)
        return shell(project)

    def named_run(self, project: Project) -> Run | None:
        return find_run(project, self.options["run"])

    def show_progress(self, line: Callable[[], str]) -> None:
        """Print the line, unless the command began or printed one in the last few seconds."""
        if time.monotonic() - self._progress_at > PROGRESS_SECONDS:
            self._progress_at = time.monotonic()
            self.stderr.write(line())

    def report(self, document: object, text: str, *, rejected: Sequence[Rejected] = (), failure: str = "") -> None:
        """Print the result as JSON or as text, and list any input that was rejected.

        `failure` says why a gate failed, and gives status 3. Otherwise rejected input gives status 1.
        """
        self.stdout.write(json.dumps(document, default=_plain) if self.options["json"] else text)
        for each in rejected[:REJECTED_SHOWN]:
            self.stderr.write(f"{each.where}: {each.reason}")
        if failure:
            raise CommandError(f"The gate failed. {failure}", returncode=GATE_FAILED)
        if rejected:
            more = f" --json lists those after the first {REJECTED_SHOWN}." if len(rejected) > REJECTED_SHOWN else ""
            raise CommandError(f"{len(rejected):,} rejected.{more}")


def add_flags(parser: ArgumentParser, *names: str) -> None:
    """Add any of the flags that several commands take: project, run, user and json."""
    flags: Mapping[str, dict[str, Any]] = {
        "project": {"required": True, "metavar": "P", "help": "the project's name"},
        "run": {"default": "", "metavar": "NAME", "help": "only this run's episodes"},
        "user": {"default": "", "metavar": "NAME", "help": "the author (default: the shell)"},
        "json": {"action": "store_true", "help": "print one JSON document"},
    }
    for name in names:
        parser.add_argument(f"--{name}", **flags[name])


def number(least: float = -math.inf, most: float = math.inf, *, kind: type[float] = int) -> Callable[[str], float]:
    """The type of a flag that takes an `int` or a finite `float` in this range."""

    def read(text: str) -> float:
        try:
            math.floor(value := kind(text))  # It refuses NaN and the infinities.
        except (ValueError, OverflowError):
            raise ArgumentTypeError(f"{text} is not a {'whole number' if kind is int else 'number'}.") from None
        if not least <= value <= most:
            span = f"{least} or more" if most == math.inf else f"from {least} to {most:,}"
            raise ArgumentTypeError(f"must be {span}")
        return value

    return read


def read_file(name: str) -> bytes:
    """A file's bytes, or standard input's for `-`."""
    try:
        return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise RefusedError(f"{name} cannot be read: {error.strerror}.") from None


def _plain(value: Any) -> Any:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)
