import sys
import threading
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from django.db import connection

from evaluation.environments.registry import BUILT_IN
from evaluation.experiments.jobs import count_reflections, start_experiment, stop_experiment
from evaluation.experiments.setups import Setup
from evaluation.experiments.strategies import STRATEGIES
from evaluation.models import Experiment
from evaluation.reports.output import report_document, report_text
from evaluation.reports.runs import report_on
from memory.errors import RefusedError
from memory.jobs import runner
from memory.models import JobState
from mpr_site.management.base import PROGRESS_SECONDS, MprCommand, add_flags, number


class Command(MprCommand):
    help = "Run an agent through an environment under one strategy. Repeat the command to resume it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_flags(parser, "project", "json")
        add = parser.add_argument
        add("--environment", required=True, metavar="E", help=f"{', '.join(BUILT_IN)} or package.module:Class")
        add("--strategy", required=True, choices=STRATEGIES)
        add("--actor", choices=["model", "scripted"], default=Setup.actor, help="default: %(default)s")
        add("--phase", choices=["both", "train", "test"], default=Setup.phase, help="train now and test later")
        add("--parallel", type=number(1, 64), default=Setup.parallel, metavar="N", help="episodes side by side")
        add("--trials", type=number(1, 1000), default=Setup.trials, metavar="N", help="attempts at each test task")
        add("--rounds", type=number(0, 1000), default=Setup.rounds, metavar="N", help="passes over the training tasks")
        add("--feedback", choices=["explanation", "outcome"], default=Setup.feedback, help="what reflections are told")
        add(
            "--temperature",
            type=number(0, 2, kind=float),
            default=Setup.temperature,
            metavar="T",
            help="the model actor's",
        )
        add("--seed", type=int, default=Setup.seed, metavar="N")
        add("--option", type=_pair, action="append", default=[], metavar="KEY=VALUE", help="for the environment")
        add("--run", default="", metavar="NAME", help="the new run's name (default: the strategy's)")
        add("--background", action="store_true", help="leave it to the server's workers, and return at once")

    def run(self, **options: Any) -> None:
        sys.path.append(str(Path.cwd()))  # Where a user's own environment is most likely to be.
        options["options"] = dict(options["option"])
        setup = Setup(**{field.name: options[field.name] for field in fields(Setup)})
        experiment = start_experiment(project_name=options["project"], setup=setup, run_name=options["run"])
        name = experiment.training_run_name if setup.phase == "train" else experiment.run_name
        if options["background"]:
            self.report({"run": name}, f"The run {name} is queued. `mpr report --run {name}` shows it so far.")
            return

        self._finish(experiment)
        report = report_on(experiment.project, experiment.project.runs.get(name=name))
        reflections = count_reflections(experiment)
        heading = f"Run {name}."
        if any(reflections.values()):
            heading += f" Reflections: {', '.join(f'{count} {outcome}' for outcome, count in reflections.items())}."
        document = {"run": name, **report_document(report), "reflections": reflections}
        self.report(document, f"{heading}\n{report_text(report)}")

    def _finish(self, experiment: Experiment) -> None:
        try:
            with self._showing_progress(experiment):
                runner.finish(experiment)
        except KeyboardInterrupt:
            stop_experiment(experiment=experiment, reason="It was interrupted.")
            self.stderr.write("Stopped. Repeat the command to resume.")
            raise
        if experiment.state == JobState.FAILED:
            raise RefusedError(f"{experiment.error} Repeat the command to resume the run {experiment.run_name}.")

    @contextmanager
    def _showing_progress(self, experiment: Experiment) -> Iterator[None]:
        """Print progress from the job's row, since a worker may be the one that runs it."""
        ended = threading.Event()

        def watch() -> None:
            shown = ""
            while not ended.wait(PROGRESS_SECONDS):
                for row in Experiment.objects.filter(pk=experiment.pk):
                    obstacle = row.error if row.state == JobState.WAITING else ""
                    if (line := f"{row.progress:,} of {row.total:,} episodes. {obstacle}".strip()) != shown:
                        self.stderr.write(shown := line)
            connection.close()

        watcher = threading.Thread(target=watch, name="progress", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError("must be KEY=VALUE")
    return key, value
