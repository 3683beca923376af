import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from mpr_client import BlockedError, Client, Hold, ToolCall, guard
from tests.sdk.fake_server import problem
from tests.sdk.shop import ASKING_RULES, ONCE, asking, backtested, bundle, calls_of, rule, wait_until

LARGE = {"order_id": "A1", "amount": 900}


@pytest.fixture
def mpr(fake, connect):
    fake.publish(bundle(*ASKING_RULES))
    return connect()


@pytest.fixture
def waiting(fake):
    """`waiting(episode)` starts a check on another thread, and gives its future once the hold is open."""
    with ThreadPoolExecutor(1) as pool:

        def waiting(episode, args=LARGE):
            future = pool.submit(episode.check, "refund", args, wait_seconds=30)
            wait_until(lambda: fake.sent_to("holds/1"))
            return future

        yield waiting


def test_check_that_does_not_wait_is_denied_and_passes_once_it_is_allowed(mpr, fake, uploaded):
    with mpr.episode(external_id="e1") as episode:
        episode.user_said("Refund me.")
        held = episode.check("refund", LARGE)
        fake.hold.update(state="allowed")
        passed = episode.check("refund", LARGE)

    assert (held.allowed, held.hold, passed.allowed) == (False, Hold(1, "waiting"), True)
    assert calls_of(uploaded()) == [("refund", "blocked"), ("refund", "pending")]
    assert [(each["hold"], each["results"][0]["blocks"]) for each in fake.decisions] == [
        ({"id": 1}, True),
        ({"id": 1}, False),
    ]
    sent = json.loads(fake.sent_to("holds")[0]["body"])
    assert (json.loads(sent["args"]), sent["episode"]) == (LARGE, "e1")
    assert sent["messages"] == [{"role": "user", "content": "Refund me."}]


@pytest.mark.parametrize(("state", "passes"), [("waiting", True), ("expired", True), ("denied", False)])
def test_attempt_is_in_the_history_only_once_a_person_has_denied_it(fake, connect, state, passes):
    rules = [*ASKING_RULES, rule(9, "refund", "No repeats.", "!history.exists(c, c.tool == tool && c.args == args)")]
    fake.publish(bundle(*rules))
    fake.hold.update(state=state)
    mpr = connect()
    with mpr.episode() as episode:
        assert not any(episode.check("refund", LARGE).allowed for _ in range(2))
        fake.hold.update(state="allowed")

        assert mpr.restore(episode.save()).check("refund", LARGE).allowed == passes
        assert episode.check("refund", LARGE).allowed == passes


def test_other_rules_are_checked_on_the_history_as_it_is_after_the_wait(mpr, fake, waiting, uploaded):
    with mpr.episode() as episode:
        large = waiting(episode)
        assert episode.check("refund", LARGE | {"amount": 20}).allowed
        fake.hold.update(state="allowed")

        assert (large.result().allowed, large.result().hold, ONCE in large.result().message) == (False, None, True)

    assert calls_of(uploaded()) == [("refund", "pending"), ("refund", "blocked")]
    assert [decision.allowed for decision in backtested(uploaded(), ASKING_RULES)] == [True, False]


def test_allowance_covers_no_rule_that_came_and_no_argument_that_changed_during_the_wait(mpr, fake, waiting):
    args = dict(LARGE)
    changed = waiting(mpr.episode(), args)
    args["amount"] = 9000
    fake.hold.update(state="allowed")
    assert (changed.result().allowed, "arguments were changed" in changed.result().message) == (False, True)

    fake.requests.clear()
    fake.hold.update(state="waiting")
    outrun = waiting(mpr.episode())
    fake.publish(bundle(*ASKING_RULES, asking(rule(9, "refund", "Not today.", "false")), revision=2))
    mpr.refresh()
    fake.hold.update(state="allowed")
    assert (outrun.result().allowed, "Another rule" in outrun.result().message) == (False, True)


def test_allowance_that_another_process_used_first_is_no_allowance(mpr, fake):
    opened = iter([1, 2])
    fake.faults["holds"] = lambda body: (200, {}, fake.hold | {"id": next(opened)})
    fake.faults["holds/1"] = (200, {}, fake.hold | {"state": "allowed"})
    fake.faults["holds/2"] = (200, {}, fake.hold | {"id": 2, "state": "expired"})

    decision = mpr.episode().check("refund", LARGE, wait_seconds=30)

    assert (decision.allowed, decision.hold) == (False, Hold(2, "expired"))


def test_no_answer_in_time_is_a_denial(mpr):
    decision = mpr.episode().check("refund", LARGE, wait_seconds=0.05)

    assert (decision.allowed, decision.hold) == (False, Hold(1, "waiting"))


def test_wait_outlasts_a_restart_of_the_server(mpr, fake, waiting):
    fake.faults["holds/1"] = problem(503)
    large = waiting(mpr.episode())
    fake.hold.update(state="allowed")
    fake.faults.clear()

    assert large.result().allowed


@pytest.mark.parametrize("fault", [problem(503), problem(409), (200, {}, b"<html>"), (200, {}, {"state": "fine"})])
def test_call_that_nobody_can_be_asked_about_is_denied_at_once(mpr, fake, fault, uploaded):
    fake.faults["holds"] = fault
    with mpr.episode() as episode:
        decision = episode.check("refund", LARGE, wait_seconds=3600)

    assert (decision.allowed, decision.hold, fake.url in decision.message) == (False, None, True)
    assert calls_of(uploaded()) == [("refund", "blocked")]


def test_client_without_a_server_denies(tmp_path):
    (tmp_path / "bundle.json").write_text(json.dumps(bundle(*ASKING_RULES)))

    assert "no server" in Client.from_file(tmp_path / "bundle.json").episode().check("refund", LARGE).message


def test_turn_settles_its_held_call_after_the_others(mpr, fake, uploaded):
    fake.hold.update(state="allowed")
    with mpr.episode() as episode:
        calls = [ToolCall("refund", LARGE, "a"), ToolCall("get_order", {}, "b")]
        assert [each.allowed for each in episode.check_turn(calls, text="One moment.")] == [True, True]

    [message] = uploaded()["messages"]
    assert [call["id"] for call in message["tool_calls"]] == ["b", "a"]


def test_async_guard_waits_without_blocking_the_loop_and_passes_on_the_comment(mpr, connect, fake):
    @guard
    async def refund(order_id, amount):
        raise AssertionError("It ran.")

    async def deny():
        while not fake.sent_to("holds/1"):
            await asyncio.sleep(0.005)
        fake.hold.update(state="denied", comment="Offer a voucher.")

    async def both():
        await asyncio.gather(refund(**LARGE), deny())

    with connect(wait_seconds=30).episode(), pytest.raises(BlockedError, match="Offer a voucher"):
        asyncio.run(both())


@pytest.mark.parametrize("seconds", [-1, float("inf"), float("nan"), "60"])
def test_wait_is_bounded(connect, seconds):
    with pytest.raises(ValueError, match="wait_seconds"):
        connect(wait_seconds=seconds)
