"""The overview's figures. They come from tallies and from counters, so their cost does not grow with the episodes."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum
from django.utils import timezone

from memory.models import Mode, Outcome, Project, RuleVersion
from memory.text import excerpt
from mpr_site.monitoring.counters import BLOCK_DAYS, BLOCKS, block_key
from mpr_site.web.charts import Chart, Share, column_chart, share_chart
from mpr_site.web.responses import counted

DAYS = 30
FEWEST_DAYS = 7
MOST_RUNS = 12
MOST_TOOLS = 6
RULE_CHANGES = ("rule.published", "rule.expired")
RATED = {
    "passed": Sum("episodes", filter=Q(outcome=Outcome.PASSED), default=0),
    "rated": Sum("episodes", filter=~Q(outcome=Outcome.UNRATED), default=0),
}


@dataclass(frozen=True)
class PassRate:
    chart: Chart
    by: str
    passed: int
    rated: int
    since: date

    @property
    def share(self) -> float:
        return self.passed / self.rated


def pass_rate(project: Project) -> PassRate | None:
    """The pass rate up to the last rated episode: by day, or by run if several runs all came on one day."""
    rated = project.tallies.exclude(outcome=Outcome.UNRATED)
    last = rated.order_by("-day").values_list("day", flat=True).first()
    if last is None:
        return None
    rated = rated.filter(day__gt=last - timedelta(days=DAYS))
    days = {row["day"]: row for row in rated.values("day").annotate(**RATED)}
    runs = rated.exclude(run=None).values("run", "run__name", "run__created_at").annotate(**RATED).order_by("-run")
    if len(days) == 1 and len(rows := list(runs[:MOST_RUNS])[::-1]) > 1:
        chart, by = _by_run(project, rows, rated.filter(run=None).aggregate(**RATED)), "run"
    else:
        chart, by = _by_day(project, days), "day"
    return PassRate(chart, by, **rated.aggregate(**RATED), since=min(days))


def failures_by_tool(project: Project) -> list[dict[str, Any]]:
    failed = project.tallies.filter(outcome=Outcome.FAILED).exclude(symptom_tool="")
    counts = failed.values("symptom_tool").annotate(count=Sum("episodes")).order_by("-count", "symptom_tool")
    return [dict(row) for row in counts[:MOST_TOOLS]]


def blocks_by_day(project: Project) -> Chart | None:
    """Calls that were blocked, and calls that a shadow rule would have blocked."""
    totals, today = BLOCKS.counts(), timezone.now().date()

    def count(day: date, blocked: bool) -> int:
        return totals[block_key(project.pk, day, blocked)]

    shown = _days(today - timedelta(days=BLOCK_DAYS - 1), today)
    first = next((day for day in shown if count(day, True) or count(day, False)), None)
    if first is None:
        return None
    days = _days(first, today)
    series = [
        (colour, name, [count(day, blocked) for day in days])
        for colour, name, blocked in (("firm", "blocked", True), ("warn", "caught in shadow", False))
    ]
    return column_chart([_label(day) for day in days], series)


def rules_by_mode(project: Project) -> dict[str, int]:
    active = RuleVersion.objects.active().filter(project=project)
    counts = dict(active.values_list("mode").annotate(Count("pk")))
    return {mode: counts.get(mode, 0) for mode in Mode.values}


def _by_day(project: Project, rows: dict[date, Any]) -> Chart:
    last = min(timezone.now().date(), max(rows) + timedelta(days=DAYS))
    days = _days(min(rows), last)
    changes = Counter(at.date() for at in _rule_changes(project, datetime.combine(days[0], time(), UTC)))
    marks = [
        (index, f"{_label(day)}: {counted(changes[day], 'rule change')}")
        for index, day in enumerate(days)
        if changes[day]
    ]
    return share_chart([_share(_label(day), rows.get(day)) for day in days], marks)


def _by_run(project: Project, rows: list[Any], without_run: dict[str, int]) -> Chart:
    starts = [row["run__created_at"] for row in rows]
    changes = Counter(bisect_left(starts, at) for at in _rule_changes(project, starts[0]))
    marks = [(following - 0.5, counted(count, "rule change")) for following, count in changes.items()]
    shares = [_share(excerpt(row["run__name"], 16), row) for row in rows]
    if without_run["rated"]:
        shares.append(_share("No run", without_run))
    return share_chart(shares, marks)


def _rule_changes(project: Project, since: datetime) -> QuerySet[Any, datetime]:
    return project.audit_events.filter(action__in=RULE_CHANGES, at__gte=since).values_list("at", flat=True)


def _share(label: str, row: dict[str, int] | None) -> Share:
    if row is None:
        return Share(label, None)
    return Share(label, row["passed"] / row["rated"], f"({row['passed']:,} of {row['rated']:,})")


def _days(first: date, last: date) -> list[date]:
    count = max((last - first).days + 1, FEWEST_DAYS)
    return [last - timedelta(days=before) for before in reversed(range(count))]


def _label(day: date) -> str:
    return f"{day.day} {day:%b}"
