import re
import uuid
from datetime import date, timedelta

import pytest
from django.contrib.sessions.models import Session
from django.templatetags.static import static
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from governance.access.actors import shell
from governance.backtests import start_backtest
from governance.enforcement.decisions import record_decisions
from governance.models import Backtest, Decision
from memory.jobs import heartbeat
from mpr_site import tasks
from mpr_site.celery import app
from mpr_site.models import Ledger
from mpr_site.monitoring import counters
from mpr_site.web import trends
from mpr_site.web.static_files import static_url
from reflection.ingest.retention import prune
from reflection.models import ModelCall
from tests import sample

pytestmark = pytest.mark.django_db


@pytest.fixture
def scrape(client):
    def value_of(name, **labels):
        families = text_string_to_metric_families(client.get("/metrics").text)
        [value] = [s.value for family in families for s in family.samples if (s.name, s.labels) == (name, labels)]
        return value

    return value_of


@pytest.fixture
def decide(qa, reviewer):
    rule = sample.rule(qa, reviewer, mode="enforced")

    def record(*verdicts, blocks=False, days_ago=0):
        result = {"rule": rule.pk, "version": 1, "mode": "enforced", "blocks": blocks}
        check = {"tool": "refund", "revision": 1, "at": timezone.now() - timedelta(days=days_ago)}
        checks = [check | {"id": uuid.uuid4().hex, "results": [result | {"verdict": each}]} for each in verdicts]
        record_decisions(project=qa.project, checks=checks)

    return record


def settle_later():
    Ledger.objects.update(noted_at=timezone.now() - timedelta(days=1))
    tasks.settle_counters()


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics"])
def test_probe_answers_over_plain_http_to_any_host_while_pages_do_not(client, settings, path):
    settings.SECURE_SSL_REDIRECT = True

    assert client.get(path, headers={"Host": "10.1.2.3:8000"}).status_code == 200
    assert client.post(path).status_code == 405
    assert client.get("/sign-in", headers={"Host": "10.1.2.3:8000"}).status_code == 400
    assert client.get("/sign-in").status_code == 301


def test_readiness_tells_whether_workers_have_been_heard(client, scrape):
    assert (client.get("/readyz").json(), scrape("mpr_worker_up")) == ({"database": "ok", "workers": "silent"}, 0)

    heartbeat.beat()

    assert (client.get("/readyz").json()["workers"], scrape("mpr_worker_up")) == ("ok", 1)


def test_metrics_take_the_token_once_one_is_set(client, settings):
    settings.MPR_METRICS_TOKEN = "for-prometheus"

    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert client.get("/metrics", headers={"Authorization": "Bearer for-prometheus"}).status_code == 200


def test_queue_depth_and_age_count_waiting_jobs_and_name_no_content(client, project, scrape):
    for _ in range(2):
        start_backtest(actor=shell(project), tool="refund", require="true")
    Backtest.objects.update(due_at=timezone.now() - timedelta(hours=1))

    assert (scrape("mpr_queue_depth", queue="default"), scrape("mpr_queue_depth", queue="model")) == (2, 0)
    assert scrape("mpr_oldest_job_age_seconds", queue="default") >= 3600
    assert not re.search("desk|refund", client.get("/metrics").text)

    sample.finish_jobs()

    assert scrape("mpr_queue_depth", queue="default") == scrape("mpr_oldest_job_age_seconds", queue="default") == 0


def test_blocks_are_charted_once_while_they_are_settled_and_old_days_are_dropped(project, outsider, decide):
    Ledger.objects.create(name="blocks", totals={counters.block_key(project.pk, date(2020, 1, 1), True): 5})
    decide("violated", "unknown", blocks=True, days_ago=3)
    decide("violated", blocks=True, days_ago=40)
    decide("unknown", "satisfied")
    for _ in range(3):
        decide("violated", blocks=True)
        settle_later()

    assert [segment.text[-9:] for segment in trends.blocks_by_day(project).segments] == ["2 blocked", "3 blocked"]
    assert sorted(Ledger.objects.get(name="blocks").totals.values()) == [2, 2]
    assert trends.blocks_by_day(outsider.project) is None


def test_checks_are_counted_once_while_they_are_settled_and_pruned(admin, decide, scrape):
    seen = []
    for _ in range(3):
        decide("violated", "satisfied", "violated")
        settle_later()
        seen.append(scrape("mpr_checks_total", mode="enforced", verdict="violated"))

    counters.settle_now()
    assert prune(actor=admin, before=timezone.now()).decisions == 9
    settle_later()
    decide("violated")

    assert [*seen, scrape("mpr_checks_total", mode="enforced", verdict="violated")] == [2, 4, 6, 7]


def test_check_that_commits_after_a_later_one_is_still_counted(decide, scrape):
    settle_later()
    decide("unknown", "unknown")
    late = Decision.objects.order_by("pk").first()
    Decision.objects.filter(pk=late.pk).delete()
    settle_later()

    late.save()
    settle_later()

    assert scrape("mpr_checks_total", mode="enforced", verdict="unknown") == 2


def test_model_calls_count_once_they_have_ended(project, scrape):
    ModelCall.objects.create(project=project, prompt_tokens=100, reply_tokens=20, seconds=1)
    ModelCall.objects.create(project=project, error="The model did not answer.", seconds=120)
    ModelCall.objects.create(project=project, prompt_tokens=900, reply_tokens=800, error="No reply has come.")

    assert (scrape("mpr_model_calls_total"), scrape("mpr_model_errors_total")) == (2, 1)
    assert [scrape("mpr_model_tokens_total", direction=each) for each in ("input", "output")] == [100, 20]


def test_every_scheduled_task_is_one_that_workers_know(settings):
    app.loader.import_default_modules()

    assert set(settings.CELERY_BEAT_SCHEDULE) - set(app.tasks) == set()


def test_only_expired_sessions_are_cleared():
    for key, days in {"expired": -1, "current": 1}.items():
        Session.objects.create(session_key=key, expire_date=timezone.now() + timedelta(days=days))

    tasks.clear_expired_sessions()

    assert [session.pk for session in Session.objects.all()] == ["current"]


def test_static_files_are_kept_for_a_year_at_an_address_that_changes_with_them(client, tmp_path):
    reply = client.head(static("mpr/mpr.css"))
    (tmp_path / "a.css").write_text("old")
    before = static_url(tmp_path)
    (tmp_path / "a.css").write_text("new")

    assert (reply.status_code, reply["Cache-Control"]) == (200, "max-age=31536000, public")
    assert static_url(tmp_path) != before
