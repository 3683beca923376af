"""Alerts on expiring rules, a rise in blocks and a failing model. Each is raised once while its condition lasts."""

from collections import Counter
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Count, QuerySet
from django.utils import timezone

from governance.models import Decision, Hold, Proposal
from governance.staleness import expiring_soon
from memory.database.locks import locked
from memory.models import Project
from mpr_site.monitoring.counters import BLOCKS, block_key
from mpr_site.notifications.events import Kind, end_events, ongoing, record_event

BLOCK_WINDOW = timedelta(minutes=15)
FEWEST_BLOCKS = 10
RISE = 5
BASELINE_DAYS = 7
FAILURES_IN_A_ROW = 4
# An alert stands for at least this long, so that a condition which comes and goes is reported once.
SHORTEST_ALERT = timedelta(hours=1)


def check_alerts() -> None:
    daily_blocks = BLOCKS.counts()
    for project in Project.objects.all():
        _end_answered_requests(project)
        _check_expiry(project)
        _update_alert(project, Kind.BLOCKS, _rise_in_blocks(project, daily_blocks))
        _update_alert(project, Kind.MODEL, _model_failures(project))


def _end_answered_requests(project: Project) -> None:
    """End the requests whose proposal is no longer open, or whose hold no longer waits."""
    end_events(ongoing(project, Kind.REVIEW).exclude(proposal__state=Proposal.State.OPEN))
    end_events(ongoing(project, Kind.HOLD).exclude(hold__in=Hold.objects.waiting().filter(project=project)))


def _check_expiry(project: Project) -> None:
    """Report each rule that expires soon, once for each expiry date that it is given."""
    dates = set(expiring_soon(project).values_list("rule", "rule__expires_at"))
    if dates == set(ongoing(project, Kind.EXPIRY).values_list("rule", "expires_at")):
        return
    with locked(project):
        dates = set(expiring_soon(project).values_list("rule", "rule__expires_at"))
        reported = {(event.rule_id, event.expires_at): event for event in ongoing(project, Kind.EXPIRY)}
        end_events(event for key, event in reported.items() if key not in dates)
        for rule, expires_at in sorted(dates - reported.keys()):
            record_event(project, Kind.EXPIRY, rule_id=rule, expires_at=expires_at)


def _update_alert(project: Project, kind: Kind, facts: dict[str, Any] | None) -> None:
    """Raise the alert with these facts unless it stands already, or end it if `facts` is None."""
    alerts = ongoing(project, kind)
    if facts is None:
        end_events(alerts.filter(created_at__lt=timezone.now() - SHORTEST_ALERT))
    elif not alerts.exists():
        with locked(project):
            if not alerts.exists():
                record_event(project, kind, **facts)


def _rise_in_blocks(project: Project, daily_blocks: Counter[str]) -> dict[str, Any] | None:
    """Compare the last minutes with the hour before them, and with the busiest recent day."""
    now, hour = timezone.now(), timedelta(hours=1)
    start = now - BLOCK_WINDOW
    blocks = project.decisions.filter(blocked=True)
    recent = blocks.filter(checked_at__gt=start, checked_at__lte=now)
    count = _calls(recent)
    if count < FEWEST_BLOCKS:
        return None

    days = [now.date() - timedelta(days=ago) for ago in range(BASELINE_DAYS + 1)]
    busiest_day = max(daily_blocks[block_key(project.pk, day, True)] for day in days)
    hour_before = _calls(blocks.filter(checked_at__gt=start - hour, checked_at__lte=start))
    usual = max(hour_before * (BLOCK_WINDOW / hour), busiest_day * (BLOCK_WINDOW / timedelta(days=1)))
    if count < RISE * usual:
        return None
    [(rule, _)] = Counter(recent.values_list("rule", flat=True)).most_common(1)
    return {"count": count, "rule_id": rule}


def _calls(decisions: QuerySet[Decision]) -> int:
    """A call that several rules blocked has a row for each."""
    return int(decisions.aggregate(calls=Count("check_id", distinct=True))["calls"])


def _model_failures(project: Project) -> dict[str, Any] | None:
    if not settings.MPR_MODEL:
        return None
    ended = project.model_calls.filter(seconds__gt=0).order_by("-created_at")
    errors = list(ended.values_list("error", flat=True)[:FAILURES_IN_A_ROW])
    return {"count": len(errors)} if len(errors) == FAILURES_IN_A_ROW and all(errors) else None
