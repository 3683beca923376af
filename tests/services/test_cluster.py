"""Faults, on PostgreSQL and Redis with worker processes."""

import json
import os
import signal
import subprocess

import pytest

from memory.models import Job
from tests import sample
from tests.services.deployment import UPLOADED
from tests.services.faulty import FAULTS
from tests.site_process import wait_for

pytestmark = [pytest.mark.services, pytest.mark.timeout(400)]


def descendants(process):
    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True, check=True).stdout
    parents = dict(map(int, line.split()) for line in listing.splitlines())
    family = {process.pid}
    while younger := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= younger
    return family - {process.pid}


def wait_until_gone(pids):
    def states():
        listing = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(map(str, pids))], capture_output=True, text=True)
        return listing.stdout.split()

    wait_for(lambda: all(state.startswith("Z") for state in states()))


def test_work_of_a_killed_worker_is_finished_once_by_another(cluster):
    with cluster.running("worker") as worker:
        with cluster.model.hanging():
            reflection = cluster.give_feedback()
        family = descendants(worker)
        upload = cluster.upload("killed")
        worker.kill()
        wait_until_gone(family)
    assert 0 < cluster.episodes_in("killed") < UPLOADED

    with cluster.running("worker"):
        cluster.resumes_within_a_minute(reflection=reflection, upload=upload)
        assert cluster.finished("reflection", reflection) == ("done", 2)
        assert cluster.finished("upload", upload) == ("done", 2)
    assert cluster.times_applied(reflection) == 1
    assert cluster.episodes_in("killed") == UPLOADED


def stop_as_docker_does(worker):
    worker.terminate()


def stop_as_systemd_does(worker):
    for pid in [worker.pid, *descendants(worker)]:
        os.kill(pid, signal.SIGTERM)


def test_stopped_worker_hands_its_job_back_with_no_attempt_spent(cluster):
    reflection = cluster.give_feedback()
    for stop in (stop_as_docker_does, stop_as_systemd_does):
        with cluster.model.hanging() as asked, cluster.running("worker", "--concurrency=1") as worker:
            wait_for(asked)
            assert cluster.finished("backtest", cluster.backtest()) == ("done", 1), "held up by the model"
            family = descendants(worker)

            stop(worker)

            assert worker.wait(30) == 0
        assert cluster.job("reflection", reflection) == ("waiting", 0)
        wait_until_gone(family)

    with cluster.running("worker"):
        assert cluster.finished("reflection", reflection) == ("done", 1)


def test_model_that_hangs_is_given_up_on_and_asked_again(cluster):
    with cluster.running("worker", MPR_MODEL_TIMEOUT="3"):
        with cluster.model.hanging():
            reflection = cluster.give_feedback()

        assert cluster.finished("reflection", reflection) == ("done", 2)
    assert cluster.times_applied(reflection) == 1
    assert "\nmpr_model_errors_total 1.0\n" in cluster.request("GET", "/metrics").body.decode()


def test_work_taken_while_redis_hangs_or_is_down_is_done_when_it_comes_back_empty(cluster, redis):
    with cluster.running("worker") as worker:
        assert cluster.finished("backtest", cluster.backtest()) == ("done", 1)
        redis.freeze()
        # Were each request to wait for Redis's time-out, these would take longer than the test may.
        backtests = [cluster.backtest() for _ in range(80)]
        redis.crash()
        reflection = cluster.give_feedback()
        wait_for(lambda: "Cannot connect" in worker.log.read_text())
        assert cluster.job("reflection", reflection) == ("waiting", 0)
        assert cluster.request("GET", "/readyz").status == 200

        redis.start()

        wait_for(lambda: cluster.job("reflection", reflection)[1], 60)
        assert cluster.finished("reflection", reflection) == ("done", 1)
        # Backtests that wait together share one attempt's pass over the calls.
        assert {cluster.finished("backtest", each) for each in backtests} - {("done", 0)} == {("done", 1)}
    assert cluster.times_applied(reflection) == 1
    assert redis.password not in worker.log.read_text() + cluster.log.read_text()


def test_worker_whose_attempt_ends_while_redis_hangs_takes_work_again(cluster, redis):
    with cluster.running("worker", "--concurrency=1", MPR_MODEL_TIMEOUT="3") as worker:
        with cluster.model.hanging():
            reflection = cluster.give_feedback()
        redis.freeze()
        wait_for(lambda: "The broker cannot be reached" in worker.log.read_text())
        redis.crash()
        redis.start()

        assert cluster.finished("reflection", reflection) == ("done", 2)


def test_import_goes_on_and_nothing_acknowledged_is_lost_when_postgres_restarts(cluster, postgres):
    episode, check = sample.body(sample.refund(5), external_id="acknowledged"), {"tool": "refund", "args": {}}
    with cluster.running("worker"):
        stored = cluster.call("POST", "episodes", episode)
        upload = cluster.upload("restarted")
        postgres.crash()
        try:
            refusals = [
                cluster.request("POST", "episodes", cluster.keys["qa"], episode),
                cluster.request("POST", "check", cluster.keys["qa"], check),
                cluster.request("GET", "/readyz"),
                cluster.request("GET", "/sign-in"),
            ]
            assert {(each.status, each.headers["Retry-After"]) for each in refusals} == {(503, "2")}
            assert cluster.request("GET", "/healthz").status == 200
            assert b"\nmpr_database_up 0.0\n" in cluster.request("GET", "/metrics").body
        finally:
            postgres.start()

        assert cluster.call("POST", "episodes", episode) == stored
        assert all(cluster.call("POST", "check", check)["allowed"] for _ in range(20))
        cluster.resumes_within_a_minute(upload=upload)
        assert cluster.finished("upload", upload) == ("done", 2)
    assert cluster.episodes_in("restarted") == UPLOADED


def test_jobs_that_always_crash_or_hang_end_as_failed_and_jam_nothing(cluster):
    with cluster.running("worker", "--queue=default", faulty=True) as worker:
        doomed = [cluster.backtest(tool) for tool in FAULTS]
        healthy = cluster.backtest()

        assert cluster.finished("backtest", healthy)[0] == "done"
        assert [cluster.finished("backtest", each) for each in doomed] == [("failed", Job.max_attempts)] * len(FAULTS)
        assert cluster.finished("backtest", cluster.backtest())[0] == "done"

    lines = [json.loads(line) for line in worker.log.read_text().splitlines()]
    assert "builtins.ValueError" in [error["type"] for line in lines for error in line.get("exceptions", [])]
    assert "card" not in worker.log.read_text()


def test_only_thread_of_a_worker_without_redis_is_replaced_when_it_hangs(cluster):
    doomed = cluster.backtest("hangs")
    with cluster.running("worker", "--queue=default", "--concurrency=1", faulty=True, REDIS_URL=""):
        wait_for(lambda: cluster.job("backtest", doomed)[0] == "running")

        assert cluster.finished("backtest", cluster.backtest())[0] == "done"
