"""Runs: how well each did, and whether one did better than another."""

from typing import Any

from django.db.models import FloatField, Q, Sum
from django.db.models.functions import Cast, Coalesce, NullIf
from django.http import HttpResponse
from django.http.response import HttpResponseBase

from evaluation.models import Experiment
from evaluation.reports.measurements import latest_report
from evaluation.reports.runs import Report, compare, curve_csv, report_on
from governance.models import Role
from memory.models import JobState, Outcome, Run
from memory.natural_sort import natural_key, natural_order
from mpr_site.templatetags.display import task_name
from mpr_site.web.access import Request, page
from mpr_site.web.charts import Share, share_chart
from mpr_site.web.filters import run_options
from mpr_site.web.forms import RowForm
from mpr_site.web.lists import BY_AGE, PAGE_SIZE, Choices, Filter, Listing, Sorts, listed
from mpr_site.web.responses import download, show

SORTS = {**BY_AGE, "name": ("By name", natural_order("name")), "rate": ("Highest pass rate", ["-share", "-pk"])}
TASK_SORTS: Sorts = {
    "worst": ("Lowest pass rate", []),
    "best": ("Highest pass rate", []),
    "task": ("By task", []),
    "order": ("As run", []),
}
TASK_RESULTS = [("never", "Never passes"), ("sometimes", "Sometimes passes"), ("always", "Always passes")]
RESULT_AT_RATE = {0.0: "never", 1.0: "always"}
BY_RATING = Filter.of("rating", "All runs", {"rated": ("Rated", Q(rated__gt=0)), "unrated": ("Unrated", Q(rated=0))})


@page(Role.QA)
def runs(request: Request) -> HttpResponse:
    project = request.project
    rows = project.runs.annotate(
        size=Sum("tallies__episodes", default=0),
        passed=Sum("tallies__episodes", filter=Q(tallies__outcome=Outcome.PASSED), default=0),
        rated=Sum("tallies__episodes", filter=Q(tallies__outcome__in=[Outcome.PASSED, Outcome.FAILED]), default=0),
    ).annotate(share=Coalesce(Cast("passed", FloatField()) / NullIf("rated", 0), -1.0, output_field=FloatField()))
    unfinished = Experiment.objects.filter(project=project).exclude(state=JobState.DONE)
    experiments = list(unfinished.order_by("-pk")[:PAGE_SIZE])
    return show(
        request,
        "runs/list.html",
        listing=listed(request, rows, search=["name"], filters=[BY_RATING], sorts=SORTS),
        experiments=experiments,
        running=any(not each.is_finished for each in experiments),
    )


@page(Role.QA, Run)
def run(request: Request, subject: Run | None = None) -> HttpResponse:
    """Without a run, the report is on all of the project's episodes."""
    report, kept, pending = latest_report(request.project, subject)
    details = {"listing": _tasks(request, report), **_charts(report)} if report else {}
    return show(request, "runs/detail.html", run=subject, report=report, kept=kept, job=pending, **details)


@page(Role.QA, Run)
def curve(request: Request, subject: Run | None = None) -> HttpResponseBase:
    name = f"{request.project.slug}-run-{subject.pk}.csv" if subject else f"{request.project.slug}.csv"
    return download(name, "text/csv", curve_csv(report_on(request.project, subject)))


@page(Role.QA)
def comparison(request: Request) -> HttpResponse:
    baseline, subject = _pair(request)
    oracle = _asked_run(request, "oracle")
    compared = compare(baseline=baseline, run=subject, oracle=oracle) if baseline and subject else None
    return show(
        request,
        "runs/comparison.html",
        options=run_options(request.project),
        pickers=[("baseline", "Baseline", baseline), ("run", "Run", subject), ("oracle", "Oracle (optional)", oracle)],
        run=subject,
        baseline=baseline,
        oracle=oracle,
        comparison=compared,
        estimates=compared and list(zip(compared.baseline.pass_hat_k, compared.run.pass_hat_k, strict=False)),
    )


def _asked_run(request: Request, name: str) -> Run | None:
    return RowForm(request.GET, request.project.runs.all(), name).find()


def _pair(request: Request) -> tuple[Run | None, Run | None]:
    """The baseline and the run. Unless the address names both, they are neighbours, and the older is the baseline."""
    every = request.project.runs.order_by("pk")
    baseline, subject = _asked_run(request, "baseline"), _asked_run(request, "run")
    if baseline and subject:
        return baseline, subject
    known = baseline or subject or every.last()
    if known is None:
        return None, None
    before, after = every.filter(pk__lt=known.pk).last(), every.filter(pk__gt=known.pk).first()
    return (known, after) if after and (baseline or not before) else (before, known)


def _tasks(request: Request, report: Report) -> Listing:
    choices = Choices(request, [Filter("result", "Any result", TASK_RESULTS)], TASK_SORTS)
    tallies = report.tasks
    tasks = [task for task in tallies if not choices.terms or choices.matches(task, task_name(task))]
    if result := choices.values.get("result"):
        tasks = [task for task in tasks if RESULT_AT_RATE.get(tallies[task].rate, "sometimes") == result]
    if choices.sort != "order":
        tasks.sort(key=natural_key)
    if choices.sort in ("worst", "best"):
        tasks.sort(key=lambda task: tallies[task].rate, reverse=choices.sort == "best")
    listing = choices.page_of(tasks)
    listing.rows = [(task, tallies[task]) for task in listing.rows]
    return listing


def _charts(report: Report) -> dict[str, Any]:
    estimates = [Share(f"k = {each.k}", each.value, interval=(each.low, each.high)) for each in report.pass_hat_k]
    points = [Share(f"Trial {each.trial}", each.success_rate, f"({each.solved:,} tasks)") for each in report.curve]
    return {"estimates_chart": share_chart(estimates), "curve_chart": share_chart(points)}
