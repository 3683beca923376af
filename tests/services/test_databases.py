"""What must hold on both databases: races, a fuzzed API, and backups. Each is paired with the other's usual broker."""

import copy
import json
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import repeat
from pathlib import Path

import pytest

from tests import sample
from tests.mpr_site.database.test_backups import content
from tests.services.deployment import Deployment
from tests.site_process import Site, free_port

pytestmark = [pytest.mark.services, pytest.mark.timeout(400)]

RACES = 10


@pytest.fixture(scope="module", params=["SQLite with Redis", "PostgreSQL without Redis"])
def served(request, tmp_path_factory, postgres, redis):
    with ExitStack() as stack:
        folder = tmp_path_factory.mktemp("served")
        if request.param == "SQLite with Redis":
            site = stack.enter_context(Deployment(folder, REDIS_URL=redis.url)).start("--processes=2")
            stack.enter_context(site.running("worker"))
        else:
            site = stack.enter_context(Deployment(folder, DATABASE_URL=postgres.new_database())).start()
        odd = sample.body(("refund", "{broken", "odd \x00 \ud800"), sample.refund(900), outcome="failed")
        site.call("POST", "episodes", odd)
        assert site.finished("reflection", site.give_feedback()) == ("done", 1)
        assert site.finished("backtest", site.backtest()) == ("done", 1)
        yield site


def approve(site, user, proposal):
    body = {"action": "approve", "digest": proposal["digest"]}
    return site.request("POST", f"proposals/{proposal['id']}/reviews", site.keys[user], body)


def test_parallel_checks_open_one_hold_and_one_of_them_uses_its_allowance(served):
    constraint = sample.CONSTRAINT | {"on_violation": "ask"}
    rule = {
        "kind": "add",
        "tool": "pay",
        "title": "Ask",
        "spec": sample.SPEC,
        "mode": "enforced",
        "unseen_tool": True,
    }
    proposal = served.call("POST", "proposals", rule | {"constraint": constraint})
    served.finished("backtest", proposal["backtest"]["id"])
    number = approve(served, "rita", proposal).json()["proposal"]["rule"]

    with ThreadPoolExecutor(6) as pool:
        for race in range(RACES):
            calls = [{"tool": "pay", "args": {"amount": 900}, "episode": f"race-{race}"}] * 6
            [hold] = {reply["hold"]["id"] for reply in pool.map(partial(served.call, "POST", "check"), calls)}
            served.request("POST", f"holds/{hold}/decide", served.keys["rita"], {"action": "allow"})
            replies = list(pool.map(partial(served.call, "POST", "check"), calls))

            assert [reply["hold"]["id"] for reply in replies if reply["allowed"]] == [hold]
            assert len({reply["hold"]["id"] for reply in replies}) == 2
    assert served.request("POST", f"rules/{number}/expire", served.keys["admin"], {"reason": "Done."}).status == 200


def test_of_rival_revisions_approved_at_one_moment_exactly_one_is_applied(served):
    addition = served.call("POST", "proposals", {"kind": "add", "tool": "refund", "title": "Caps", "spec": sample.SPEC})
    rule = approve(served, "rita", addition).json()["proposal"]["rule"]
    together = threading.Barrier(2)

    def revise_and_approve(user, number):
        action = f"Refund as {user} says, the {number}th way."
        proposal = served.call("POST", "proposals", {"kind": "revise", "rule": rule, "spec": {"action": action}})
        together.wait(30)
        status = approve(served, user, proposal).status
        return status, served.call("GET", f"proposals/{proposal['id']}")["state"], action

    with ThreadPoolExecutor(2) as pool:
        for number in range(RACES):
            won, lost = sorted(pool.map(revise_and_approve, ["rita", "ravi"], [number, number]))
            [published] = served.call("GET", "bundle")["rules"]

            assert (won[:2], lost[:2]) == ((201, "applied"), (409, "outdated"))
            assert (published["version"], published["spec"]["action"]) == (number + 2, won[2])
    served.run("audit", "verify")


def test_live_episode_lets_one_parallel_call_pass_across_processes_and_outlives_them(served):
    served.enforce("refund", sample.ONLY_ONCE)
    second = copy.copy(served)
    second.port = free_port()
    second.url, second.log = f"http://127.0.0.1:{second.port}", served.folder / "second.log"
    servers, together = [served, second] * 3, threading.Barrier(6)

    def post(server, action, number, **call):
        together.wait(30)
        body = {"tool": "refund", "args": {"order_id": f"A{number}"}, **call}
        return server.request("POST", f"live/race-{number // 2}/{action}", served.keys["qa"], body)

    with second.start(), ThreadPoolExecutor(6) as pool:
        for number in range(RACES):
            replies = pool.map(post, servers, repeat("check"), repeat(number))
            assert sorted(reply.json()["allowed"] for reply in replies) == [False] * 5 + [True]
        records = pool.map(partial(post, action="record", number=0, call_id="c1", result="Done."), servers)
        assert {reply.status for reply in records} == {200}
        finishes = list(pool.map(post, servers, repeat("finish"), repeat(0)))
        assert sorted(reply.status for reply in finishes) == [200] * 5 + [201]
        calls = served.call("GET", f"episodes/{finishes[0].json()['id']}")["calls"]
        assert Counter(call["status"] for call in calls) == {"ok": 1, "pending": 1, "blocked": 10}
        assert second.call("POST", "live/race-1/check", {"tool": "refund", "args": {"order_id": "B"}})["allowed"]
        second.process.kill()

    assert not served.call("POST", "live/race-1/check", {"tool": "refund", "args": {"order_id": "B"}})["allowed"]


def test_backup_goes_to_the_other_database_and_comes_back_the_same(served, postgres, tmp_path):
    first, second = tmp_path / "first.mpr", tmp_path / "second.mpr"
    other = Site(tmp_path / "other", DATABASE_URL="" if served.env["DATABASE_URL"] else postgres.new_database())
    served.call("POST", "episodes", sample.body())
    served.call("POST", "live/backed-up/record", {"tool": "ping", "args": {}, "result": "odd \x00 \ud800"})
    pruned = served.value("SELECT max(id) FROM memory_episode")
    served.run("prune", "--project=desk", "--keep-days=0")
    served.run("backup", first)

    assert other.json("restore", first)["audit_faults"] == []

    other.run("backup", second)
    assert content(second) == content(first)
    assert content(second)["memory_liveevent"]
    other.run("import", "-", "--project=desk", stdin=json.dumps(sample.body()))
    other.run("backup", second)
    assert content(second)["memory_episode"][-1][0] > pruned


def test_schemathesis_finds_no_server_error(served, tmp_path):
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{served.url}/api/v1/schema"),
        *("--url", served.url, "--header", f"Authorization: Bearer {served.keys['admin']}"),
        *("--checks=not_a_server_error", "--phases=fuzzing", "--max-examples=15", "--seed=1"),
        *("--generation-database=none", "--suppress-health-check=all", "--no-color"),
    ]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout[-10_000:]
    assert '"status": 429' not in served.log.read_text()
