from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from evaluation.reports.output import comparison_document, comparison_text, report_document, report_text
from evaluation.reports.runs import Comparison, compare, curve_csv, report_on
from memory.episodes.storage import find_run
from memory.models import Run
from memory.text import excerpt
from mpr_site.management.base import MprCommand, add_flags, number


class Command(MprCommand):
    help = "Give pass^k and the learning curve of a run, or compare it with a baseline."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_flags(parser, "project", "run", "json")
        parser.add_argument("--csv", action="store_true", help="print the learning curve as CSV")
        parser.add_argument("--baseline", default="", metavar="NAME", help="a run to compare --run with")
        parser.add_argument("--oracle", default="", metavar="NAME", help="a run that marks the far end of the gap")
        parser.add_argument(
            "--max-broken", type=number(0), metavar="N", help="exit 3 if more tasks broke since --baseline"
        )

    def run(self, **options: Any) -> None:
        if options["csv"] and (options["json"] or options["baseline"]):
            raise CommandError("--csv goes with neither --json nor --baseline.", returncode=2)
        if (options["baseline"] and not options["run"]) or (options["oracle"] and not options["baseline"]):
            raise CommandError("--baseline needs --run, and --oracle needs both.", returncode=2)
        most = options["max_broken"]
        if most is not None and options["baseline"] in ("", options["run"]):
            raise CommandError("--max-broken needs --run, and another run as --baseline.", returncode=2)
        project = self.project()
        run, baseline, oracle = (find_run(project, options[name]) for name in ("run", "baseline", "oracle"))

        if run and baseline:
            comparison = compare(baseline=baseline, run=run, oracle=oracle)
            document = report_document(comparison.run) | {"comparison": comparison_document(comparison)}
            text = comparison_text(comparison, baseline=baseline.name, oracle=options["oracle"])
            failure = self._gate_failure(comparison, most)
            self.report(document, f"{report_text(comparison.run)}\n\n{text}", failure=failure)
            if most is not None:
                _require_ratings(comparison, run)
        elif options["csv"]:
            self.stdout.write("".join(curve_csv(report_on(project, run))))
        else:
            report = report_on(project, run)
            self.report(report_document(report), report_text(report))

    def _gate_failure(self, comparison: Comparison, most: int | None) -> str:
        if most is None or comparison.difference is None:
            return ""
        if missing := len(comparison.baseline.tasks) - comparison.difference.tasks:
            self.stderr.write(
                f"Warning: tasks of the baseline that the run did not rate, and the gate leaves out: {missing:,}."
            )
        broken = len(comparison.difference.broken)
        return f"Tasks broken: {broken:,}. The limit is {most:,}." if broken > most else ""


def _require_ratings(comparison: Comparison, run: Run) -> None:
    """Refuse to gate on unrated runs, so that a grader that died cannot give a green build."""
    passed = {task for task, outcomes in comparison.baseline.tasks.items() if outcomes.rate == 1}
    attempted = set(run.episodes.values_list("task", flat=True))
    if unrated := sorted((passed & attempted) - comparison.run.tasks.keys()):
        raise CommandError(
            f"The gate cannot judge tasks that the baseline passed and the run has only unrated: {len(unrated):,} "
            f"({excerpt(', '.join(unrated), 200)}). See that the grader ran."
        )
    if comparison.difference is None:
        raise CommandError("The runs share no rated task, so the gate has nothing to judge.")
