import json
import threading
from datetime import UTC, datetime

import pytest
from mcp.types import TextContent

from mpr_client import ToolCall
from mpr_client._client import InternalClient
from tests.sdk.fake_server import problem
from tests.sdk.shop import RULES, bundle, wait_until

SMALL = {"order_id": "A1", "amount": 20}
LARGE = {"order_id": "A1", "amount": 900}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("mpr_client._client.UPLOAD_SECONDS", 0.01)


def one_denial(client, text="Refund me."):
    with client.episode() as episode:
        episode.user_said(text)
        episode.check("refund", LARGE)


def test_decisions_are_logged_for_constrained_calls_with_arguments_only_where_unsatisfied(fake, mpr):
    before = datetime.now(UTC)
    episode = mpr.episode(external_id='a "quoted"\n\ud800 id')
    episode.check("get_order", {})
    denial = episode.check("refund", LARGE, call_id="c\\1")
    episode.check("refund", SMALL)

    assert mpr.flush()
    denied, allowed = fake.decisions
    assert (denied["episode"], denied["call_id"], denied["args"]) == (episode.external_id, "c\\1", LARGE)
    assert denied["results"][0] == {
        "rule": 1,
        "version": 1,
        "mode": "enforced",
        "verdict": "violated",
        "message": denial.message,
        "blocks": True,
    }
    assert "args" not in allowed
    assert before.replace(microsecond=0) <= datetime.fromisoformat(denied["at"]) <= datetime.now(UTC)


def test_finished_episode_is_sent_without_a_flush(impatient, fake, mpr):
    one_denial(mpr)

    wait_until(lambda: fake.episodes and fake.decisions)
    assert fake.decisions[0]["episode"] == fake.episodes[0]["external_id"]


def test_burst_from_many_threads_arrives_whole_in_bounded_batches(fake, mpr):
    def work():
        for _ in range(300):
            one_denial(mpr)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert mpr.flush()
    assert len({decision["id"] for decision in fake.decisions}) == len(fake.episodes) == 1200
    assert max(len(json.loads(request["body"])) for request in fake.sent_to("episodes")) <= 100
    assert max(len(json.loads(request["body"])["decisions"]) for request in fake.sent_to("decisions")) <= 1000


def test_checks_made_during_an_upload_wait_for_the_next_batch(fake, connect, monkeypatch):
    monkeypatch.setattr("mpr_client._client.UPLOAD_SECONDS", 60)
    mpr = connect()
    episode = mpr.episode()
    episode.check("refund", LARGE)
    fake.faults["decisions"] = lambda body: episode.check("refund", LARGE) and None

    mpr.flush()
    fake.faults.clear()

    assert (len(fake.decisions), mpr.status.waiting) == (1, 1)


@pytest.mark.parametrize("fault", [problem(503), problem(401), problem(404), (200, {}, b"<html>Sign in</html>")])
def test_uploads_that_fail_are_spooled_and_sent_by_the_next_process(fake, connect, fault):
    fake.faults = {"episodes": fault, "decisions": fault}
    first = connect()
    one_denial(first)
    first.close()
    assert (first.status.spooled, first.status.dropped) == (2, 0)
    assert first.status.error

    fake.faults.clear()
    second = connect()

    assert second.flush()
    assert (len(fake.episodes), len(fake.decisions), second.status.spooled) == (1, 1, 0)


def test_spool_is_resent_unasked_when_the_server_returns(impatient, fake, mpr):
    fake.faults["episodes"] = problem(503)
    one_denial(mpr)
    assert not mpr.flush()

    fake.faults.clear()

    wait_until(lambda: fake.episodes)


def test_retry_after_keeps_later_uploads_from_the_server(impatient, fake, mpr):
    fake.faults["episodes"] = fake.faults["decisions"] = problem(429, headers={"Retry-After": 120})
    one_denial(mpr)
    wait_until(lambda: mpr.status.spooled == 2)
    one_denial(mpr)
    wait_until(lambda: mpr.status.spooled == 4)

    assert len(fake.sent_to("episodes") + fake.sent_to("decisions")) == 1


def test_batch_that_always_fails_holds_up_no_other(fake, mpr):
    fake.faults["episodes"] = problem(503)
    for text in ("poison", "fine"):
        mpr.episode().user_said(text)
        mpr.flush()
    fake.faults["episodes"] = lambda body: problem(500) if b"poison" in body else None

    mpr.flush()
    mpr.flush()

    assert [upload["messages"][0]["content"] for upload in fake.episodes] == ["fine"]
    assert mpr.status.spooled == 1


@pytest.mark.parametrize(
    "reply",
    [problem(400, "Too odd."), (200, {}, {"rejected": [{"where": "episode 1", "reason": "Too odd."}]})],
)
@pytest.mark.parametrize("route", ["episodes", "decisions"])
def test_upload_that_the_server_refuses_is_counted_and_logged(fake, mpr, caplog, route, reply):
    fake.faults[route] = reply
    one_denial(mpr)
    mpr.flush()

    assert (mpr.status.dropped, mpr.status.spooled) == (1, 0)
    assert "Too odd." in caplog.text


def test_oversized_episode_is_counted_and_costs_no_other(fake, mpr, monkeypatch, caplog):
    monkeypatch.setattr("mpr_client._uploads.outbox.EPISODE_BYTES", 1_000_000)
    for text in ("small", "x" * 1_100_000, "small"):
        one_denial(mpr, text)
    mpr.flush()

    assert (len(fake.episodes), mpr.status.dropped) == (2, 1)
    assert "larger than the limit" in caplog.text


def test_full_spool_counts_what_it_cannot_take(fake, mpr, monkeypatch, caplog):
    monkeypatch.setattr("mpr_client._uploads.spool.SPOOL_BYTES", 5000)
    fake.faults["episodes"] = fake.faults["decisions"] = problem(503)
    one_denial(mpr)
    mpr.flush()

    assert (mpr.status.spooled, mpr.status.dropped) == (1, 1)
    assert "is full" in caplog.text


def test_server_that_hangs_blocks_no_check_and_close_accounts_for_every_decision(fake, mpr, monkeypatch):
    monkeypatch.setattr("mpr_client._uploads.outbox.WAITING_DECISIONS", 40)
    arrived, released = threading.Event(), threading.Event()
    fake.faults["decisions"] = lambda body: arrived.set() or (released.wait(10) and problem(503))
    episode = mpr.episode()
    episode.check("refund", LARGE)
    assert not mpr.flush(timeout=0)
    assert arrived.wait(10)

    for _ in range(100):
        episode.check("refund", LARGE)
    mpr.close(timeout=0.01)

    status = mpr.status
    released.set()
    assert (status.waiting, status.dropped) == (0, 60)
    assert status.spooled == 41 + 1


def test_backlog_behind_a_slow_server_goes_by_way_of_the_spool(fake, mpr, monkeypatch):
    monkeypatch.setattr("mpr_client._uploads.outbox.WAITING_DECISIONS", 400)
    monkeypatch.setattr("mpr_client._uploads.batches.BATCH_DECISIONS", 50)
    spooled = []
    fake.faults["decisions"] = lambda body: spooled.append(mpr.status.spooled)
    episode = mpr.episode()
    for _ in range(400):
        episode.check("refund", LARGE)

    assert mpr.flush()
    assert max(spooled) > 0
    assert len(fake.decisions) == 400


def test_client_in_process_uses_its_transport_and_no_thread():
    class Direct:
        def __init__(self):
            self.bodies = []

        def fetch_bundle(self, digest):
            return json.dumps(bundle(*RULES)).encode()

        def post_episodes(self, body):
            self.bodies.append((threading.current_thread(), json.loads(body)))
            return []

        post_decisions = post_episodes

    transport = Direct()
    client = InternalClient.in_process(transport)
    one_denial(client)

    assert not transport.bodies
    assert client.flush()
    assert [thread for thread, _ in transport.bodies] == [threading.current_thread()] * 2


def test_reply_given_as_content_blocks_is_recorded_as_its_words(mpr, uploaded):
    blocks = [TextContent(type="text", text="One moment."), {"type": "tool_use", "id": "1", "name": "get_order"}]
    with mpr.episode() as episode:
        episode.check_turn([ToolCall("get_order", {})], text=blocks)

    assert uploaded()["messages"][0]["content"] == "One moment."


@pytest.mark.parametrize("others", [0, 2])
def test_episode_that_cannot_be_written_is_counted_and_costs_no_other(fake, connect, monkeypatch, others):
    monkeypatch.setattr("mpr_client._client.UPLOAD_SECONDS", 60)
    mpr = connect()
    for number in range(others + 1):
        with mpr.episode(metadata={"number": 10**5000 if number == others // 2 else number}) as episode:
            episode.user_said("Hello")

    assert not mpr.flush()
    assert (len(fake.episodes), mpr.status.dropped, mpr.status.waiting) == (others, 1, 0)
