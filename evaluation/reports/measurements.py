"""Reports for pages. A large run's is made by a worker and kept, so that its page never reads its episodes."""

from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import Max, Sum
from django.utils import timezone

from evaluation.models import Measurement
from evaluation.reports.metrics import CurvePoint, PassK, Tally
from evaluation.reports.runs import Group, Report, report_on
from memory.database.locks import locked
from memory.jobs import runner
from memory.models import JobState, Project, Run

MEASURED_AT_ONCE = 2000
# A run that is still growing would otherwise be measured without a pause for as long as its page is open.
REST = timedelta(minutes=1)


class Measured(NamedTuple):
    report: Report | None
    """None until a large run's first measurement ends."""
    kept: Measurement | None = None
    """Where the report came from, unless it was made just now."""
    pending: Measurement | None = None
    """A newer measurement that is under way, or has failed."""


def latest_report(project: Project, run: Run | None) -> Measured:
    """The report on a run, or on the whole project. If a kept one is out of date, another is started."""
    size = (run or project).tallies.aggregate(size=Sum("episodes", default=0))["size"]
    if size <= MEASURED_AT_ONCE:
        return Measured(report_on(project, run))
    measurements = Measurement.objects.filter(project=project, run=run).order_by("-pk")
    newest = measurements.defer("report").first()
    if newest is None or _is_due_again(newest):
        with locked(project):
            newest = measurements.filter(state__in=runner.UNFINISHED).first()
            newest = newest or runner.enqueue(Measurement(project=project, run=run))
    kept = measurements.filter(state=JobState.DONE).first()
    if kept is None:
        return Measured(None, pending=newest)
    return Measured(_from_json(kept.report), kept, newest if newest.pk > kept.pk else None)


def run_measurement(measurement: Measurement) -> None:
    project, run = measurement.project, measurement.run
    measurement.basis = _basis(project, run)
    measurement.report = _to_json(report_on(project, run))
    with runner.finishing(measurement):
        Measurement.objects.filter(project=project, run=run, pk__lt=measurement.pk).delete()


def _is_due_again(measurement: Measurement) -> bool:
    if measurement.finished_at is None or timezone.now() - measurement.finished_at < REST:
        return False
    return bool(measurement.basis != _basis(measurement.project, measurement.run))


def _basis(project: Project, run: Run | None) -> dict[str, Any]:
    """A fingerprint that changes whenever the report would. Audit events catch corrections that cancel out."""
    counts = (run or project).tallies.values_list("outcome").annotate(Sum("episodes"))
    return {**dict(counts), **project.audit_events.aggregate(audited=Max("sequence"))}


def _to_json(report: Report) -> dict[str, Any]:
    """The report as compact JSON. Each task refers to its tally by number, since few tallies differ."""
    numbers = {tally: number for number, tally in enumerate(dict.fromkeys(report.tasks.values()))}
    return asdict(replace(report, tasks={})) | {
        "tasks": list(report.tasks),
        "tally_of_task": [numbers[tally] for tally in report.tasks.values()],
        "tallies": [asdict(tally) for tally in numbers],
    }


def _from_json(stored: dict[str, Any]) -> Report:
    tallies = [Tally(**each) for each in stored["tallies"]]
    return Report(
        **{name: stored[name] for name in ("episodes", "unrated", "first_revision", "last_revision")},
        tasks=dict(zip(stored["tasks"], map(tallies.__getitem__, stored["tally_of_task"]), strict=True)),
        pass_hat_k=[PassK(**each) for each in stored["pass_hat_k"]],
        curve=[CurvePoint(**each) for each in stored["curve"]],
        groups=[Group(group["kind"], [PassK(**each) for each in group["pass_hat_k"]]) for group in stored["groups"]],
    )
