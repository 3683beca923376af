"""Faults, where `mpr serve` runs its own workers."""

import http.client
import json
from contextlib import closing

import pytest

from tests import sample
from tests.services.deployment import UPLOADED, Deployment
from tests.site_process import wait_for

pytestmark = [pytest.mark.services, pytest.mark.timeout(400)]


@pytest.fixture(scope="module")
def embedded(tmp_path_factory, model):
    with Deployment(tmp_path_factory.mktemp("embedded"), model) as site:
        yield site.start()


def test_work_of_a_killed_server_is_finished_once_after_it_starts_again(embedded):
    with embedded.model.hanging():
        reflection = embedded.give_feedback()
    upload = embedded.upload("killed")

    embedded.process.kill()
    wait_for(embedded.refuses_connections)
    assert 0 < embedded.episodes_in("killed") < UPLOADED
    embedded.start()

    embedded.resumes_within_a_minute(reflection=reflection, upload=upload)
    assert embedded.finished("reflection", reflection) == ("done", 2)
    assert embedded.finished("upload", upload) == ("done", 2)
    assert embedded.times_applied(reflection) == 1
    assert embedded.episodes_in("killed") == UPLOADED


def test_stopped_server_answers_the_request_in_hand_and_spends_no_attempt(embedded):
    with embedded.model.hanging():
        reflection = embedded.give_feedback()
    body = json.dumps(sample.body(sample.refund(5))).encode()
    with closing(http.client.HTTPConnection("127.0.0.1", embedded.port, timeout=30)) as connection:
        headers = {"Authorization": f"Bearer {embedded.keys['qa']}", "Content-Length": str(len(body))}
        connection.request("POST", "/api/v1/episodes", body[:10], headers)
        embedded.call("GET", "rules")

        embedded.process.terminate()
        wait_for(embedded.refuses_connections)
        connection.send(body[10:])

        assert connection.getresponse().status == 201
    assert embedded.process.wait(30) == 0
    assert embedded.job("reflection", reflection) == ("waiting", 0)

    with embedded.running("worker"):
        assert embedded.finished("reflection", reflection) == ("done", 1)
    embedded.start()


def test_scheduler_says_that_it_is_not_needed_without_redis(embedded):
    refused = embedded.run("scheduler", check=False)

    assert (refused.returncode, "REDIS_URL is not set" in refused.stderr) == (1, True)


def test_scheduler_finishes_an_idle_live_episode(embedded):
    embedded.call("POST", "live/left-idle/check", {"tool": "refund", "args": {}})
    embedded.rows("UPDATE memory_liveevent SET created_at = '2020-01-01 00:00:00'")

    [episode] = wait_for(lambda: embedded.call("GET", "episodes?external_id=left-idle")["results"])

    assert episode["outcome"] == "unrated"
