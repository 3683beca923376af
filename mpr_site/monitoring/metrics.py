"""The whole site's metrics, read from the database. No label names a project, a tool or a rule."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from django.db import InterfaceError, OperationalError
from django.db.models import Count, Min
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from governance.models import Verdict
from memory.jobs import heartbeat, runner
from memory.models import JobState, Mode
from mpr_site.monitoring import counters


class SiteCollector(Collector):
    def collect(self) -> list[Metric]:
        try:
            metrics = [*_job_metrics(), *_worker_metrics(), *_model_metrics(), _checks()]
        except (OperationalError, InterfaceError):
            metrics = []
        return [GaugeMetricFamily("mpr_database_up", "Whether the database answers.", bool(metrics)), *metrics]


def _job_metrics() -> Iterator[Metric]:
    depths: Counter[str] = Counter()
    ages: dict[str, float] = {}
    states = GaugeMetricFamily("mpr_jobs", "Jobs that are waiting, running or failed.", labels=["kind", "state"])
    for kind in runner.job_kinds():
        for state in (JobState.WAITING, JobState.RUNNING, JobState.FAILED):
            found = kind._default_manager.filter(state=state).aggregate(count=Count("*"), oldest=Min("due_at"))
            states.add_metric([kind.__name__.lower(), state.value], found["count"])
            if state == JobState.WAITING and not kind.gives_way:
                depths[kind.queue] += found["count"]
                ages[kind.queue] = max(ages.get(kind.queue, 0), _age(found["oldest"]))

    depth = GaugeMetricFamily("mpr_queue_depth", "Jobs that wait for a worker.", labels=["queue"])
    age = GaugeMetricFamily("mpr_oldest_job_age_seconds", "The longest that a job has been due.", labels=["queue"])
    for queue in sorted(ages):
        depth.add_metric([queue], depths[queue])
        age.add_metric([queue], ages[queue])
    yield from (depth, age, states)


def _worker_metrics() -> Iterator[Metric]:
    alive = heartbeat.worker_is_alive()
    yield GaugeMetricFamily("mpr_worker_up", "Whether a scheduled task ran in the last minute.", alive)
    if at := heartbeat.last_beat():
        yield GaugeMetricFamily("mpr_worker_heartbeat_age_seconds", "The time since a worker last swept.", _age(at))


def _model_metrics() -> Iterator[Metric]:
    counts = counters.MODEL_CALLS.counts()
    yield CounterMetricFamily("mpr_model_calls", "Requests to the model that have ended.", counts["calls"])
    yield CounterMetricFamily("mpr_model_errors", "Requests that brought no usable reply.", counts["errors"])
    tokens = CounterMetricFamily("mpr_model_tokens", "Tokens that the model read and wrote.", labels=["direction"])
    tokens.add_metric(["input"], counts["tokens_in"])
    tokens.add_metric(["output"], counts["tokens_out"])
    yield tokens


def _checks() -> Metric:
    counts = counters.DECISIONS.counts()
    checks = CounterMetricFamily("mpr_checks", "Checks, once for each constraint met.", labels=["mode", "verdict"])
    for mode in (Mode.SHADOW.value, Mode.ENFORCED.value):
        for verdict in Verdict.values:
            checks.add_metric([mode, verdict], counts[f"{mode} {verdict}"])
    return checks


def _age(moment: datetime | None) -> float:
    return max(0.0, (timezone.now() - moment).total_seconds()) if moment else 0.0
