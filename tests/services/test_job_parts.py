"""Large uploads and backtests, shared out among real worker processes."""

import json

import pytest
import requests

from governance.backtests import EPISODES_PER_PART
from tests import sample
from tests.site_process import wait_for

pytestmark = pytest.mark.services

EPISODES = 4 * EPISODES_PER_PART
WORKER = ("worker", "--queue=default", "--concurrency=3")


def upload(site, tool):
    """Some 35 MB, in which every tenth call is over the limit."""
    calls = ((tool, {"amount": 20 if number % 10 else 900}, "Done. " * 500) for number in range(EPISODES))
    csrf = "c" * 32
    reply = requests.post(
        f"{site.url}/p/desk/uploads",
        data={"do": "traces", "run": tool, "csrfmiddlewaretoken": csrf},
        files={"file": ("traces.jsonl", "\n".join(json.dumps(sample.body(call)) for call in calls))},
        cookies={"sessionid": site.keys["session"], "csrftoken": csrf},
        allow_redirects=False,
        timeout=60,
    )
    assert reply.status_code == 302, reply.text
    return site.value("SELECT max(id) FROM reflection_upload")


def running(site, table):
    return site.value(f"SELECT count(*) FROM {table} WHERE state = 'running'")


def assert_counted_once(site, pk, tool):
    summary = json.loads(site.value(f"SELECT summary FROM reflection_upload WHERE id = {pk}"))
    assert [summary["episodes"], summary["created"], summary["tool_calls"], site.episodes_in(tool)] == [EPISODES] * 4


def test_workers_share_an_upload_and_a_backtest(cluster):
    with cluster.running(*WORKER) as worker:
        pk = upload(cluster, "refund")
        assert cluster.finished("upload", pk) == ("done", 1)
        backtest = cluster.backtest("refund")
        assert cluster.finished("backtest", backtest) == ("done", 1)

    assert_counted_once(cluster, pk, "refund")
    result = cluster.call("GET", f"backtests/{backtest}")
    assert (result["calls"], result["violated"], len(result["blocked"])) == (EPISODES, EPISODES // 10, EPISODES // 10)
    # Only a part that came by a message is logged, and not one that its job's own worker did.
    assert "reflection.UploadPart" in worker.log.read_text()
    assert "governance.BacktestPart" in worker.log.read_text()


def test_parts_are_counted_once_after_the_workers_are_killed_and_redis_is_emptied(cluster, redis):
    with cluster.running(*WORKER) as worker:
        pk = upload(cluster, "exchange")
        wait_for(lambda: running(cluster, "reflection_uploadpart") > 1 and cluster.episodes_in("exchange"))
        worker.kill()
    redis.crash()
    redis.start()
    assert cluster.episodes_in("exchange") < EPISODES

    with cluster.running(*WORKER):
        assert cluster.finished("upload", pk) == ("done", 2)
    assert_counted_once(cluster, pk, "exchange")

    redis.crash()
    result = cluster.json("backtest", "--project=desk", "--tool=exchange", "--require=args.amount <= 100")
    redis.start()
    assert (result["calls"], result["violated"]) == (EPISODES, EPISODES // 10)
