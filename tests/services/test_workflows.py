"""Work that several processes share, on PostgreSQL and Redis."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from tests import sample
from tests.services.servers import postgres_programs
from tests.site_process import wait_for

pytestmark = [pytest.mark.services, pytest.mark.timeout(400)]

NAME = "Zoë Quillfeather"


def approved(cluster, proposal):
    body = {"action": "approve", "digest": proposal["digest"], "comment": f"As {NAME} asked."}
    return cluster.call("POST", f"proposals/{proposal['id']}/reviews", body, "rita")["proposal"]["rule"]


def added(cluster, **content):
    proposal = cluster.call("POST", "proposals", {"kind": "add", "tool": "refund", "spec": sample.SPEC, **content})
    wait_for(lambda: cluster.is_idle("governance_backtest"))
    return approved(cluster, proposal)


def test_group_comment_is_studied_once_by_several_workers(cluster):
    failures = [sample.body(("ship", {"parcel": number}, "Shipped."), outcome="failed") for number in range(12)]
    cluster.run("import", "-", "--project=desk", stdin=json.dumps(failures))
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(cluster.running("worker", "--queue=model", "--concurrency=2"))
        cluster.submit("queue/group?tool=ship", do="feedback", cover="all", text="It shipped before payment.")

        wait_for(lambda: cluster.is_idle("reflection_reflection"), 150)

    assert cluster.rows('SELECT count(*), count(DISTINCT "group") FROM memory_feedback') == [(12, 1)]
    assert cluster.rows("SELECT state, attempts FROM reflection_reflection WHERE parent_id IS NULL") == [("done", 1)]
    assert cluster.value("SELECT count(*) FROM reflection_modelcall WHERE reflection_id IS NOT NULL") == 1
    assert cluster.value("SELECT count(*) FROM governance_proposal") == 1
    assert cluster.rows("SELECT count(*), count(DISTINCT episode_id) FROM governance_evidence") == [(12, 12)]


def test_erasure_leaves_no_copy_while_a_worker_waits_on_the_model(cluster):
    call = ("refund", {"name": NAME, "amount": 900}, "Refunded.")
    check = {"tool": "refund", "args": call[1], "episode": "hers"}
    hers, other = (
        cluster.call("POST", "episodes", sample.body(call, request=f"I am {NAME}.", task=NAME, external_id=key))["id"]
        for key in ("hers", "other")
    )
    with cluster.running("worker", "--concurrency=1", MPR_MODEL_TIMEOUT="15"):
        added(cluster, title=f"Ring {NAME}", mode="enforced", constraint=sample.CONSTRAINT | {"message": NAME})
        assert NAME in cluster.call("POST", "check", check)["message"]
        wait_for(lambda: cluster.is_idle("reflection_modeldraft"))
        with cluster.model.hanging():
            cluster.call("POST", f"episodes/{other}/feedback", {"text": f"{NAME} got too much.", "step": 3})
        reflection = cluster.call("GET", f"reflections?episode={other}")["results"][0]["id"]

        cluster.call("POST", f"episodes/{hers}/erase", {"reason": "She asked.", "redact": [NAME]}, "admin")

        assert not cluster.call("POST", "check", check)["allowed"]
        assert cluster.finished("reflection", reflection)[0] == "done"

    command = [postgres_programs() / "pg_dump", cluster.env["DATABASE_URL"]]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout.lower()
    assert "ring [redacted 1]" in dump
    assert "quillfeather" not in dump
    assert b"Quillfeather".hex() not in dump
    cluster.run("audit", "verify")


def test_rule_expires_once_with_two_schedulers_and_a_worker(cluster):
    rule = added(cluster, title="For the holidays")
    cluster.submit(f"rules/{rule}", do="date", expires_at="2999-01-01")
    revision = cluster.call("GET", "bundle")["revision"]
    cluster.rows(f"UPDATE memory_rule SET expires_at = now() WHERE id = {rule} RETURNING id")

    with cluster.running("scheduler"), cluster.running("worker", "--queue=default", "--concurrency=1"):
        wait_for(lambda: cluster.call("GET", f"rules/{rule}")["state"] == "expired", 120)

    bundle = cluster.call("GET", "bundle")
    assert (bundle["revision"], rule in [each["id"] for each in bundle["rules"]]) == (revision + 1, False)
    expiries = cluster.rows("SELECT actor, subject FROM governance_auditevent WHERE action = 'rule.expired'")
    assert expiries == [("the scheduler", f"rule {rule}")]
