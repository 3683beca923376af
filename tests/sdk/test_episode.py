import asyncio
import json
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mcp.types import Tool, ToolAnnotations

from mpr_client import BlockedError, ToolCall
from tests.sdk.shop import LIMIT, ONCE, RULES, backtested, bundle, calls_of, read_only_hints, rule

SMALL = {"order_id": "A1", "amount": 20}
LARGE = {"order_id": "A1", "amount": 900}


def test_check_of_a_violating_call_denies_with_the_message_and_the_value(mpr):
    decision = mpr.episode().check("refund", LARGE)

    assert not decision.allowed
    assert LIMIT in decision.message
    assert "900" in decision.message
    assert [(result.rule, result.verdict) for result in decision.results] == [(1, "violated"), (2, "satisfied")]


def test_episode_with_a_denial_uploads_as_chat_messages(mpr, uploaded):
    with mpr.episode(task="ticket-812", run="live", trial=2, context={"tier": "gold"}) as episode:
        episode.system_said("Be kind.")
        episode.user_said("Refund me.")
        denial = episode.check("refund", LARGE)
        episode.check("refund", SMALL, call_id="mine")
        episode.record("refund", SMALL, {"paid": 20})
        episode.assistant_said("Done.")
        episode.finish(passed=True, expected_calls=[ToolCall("refund", SMALL)])

    upload = uploaded()
    messages = upload["messages"]
    assert [m["role"] for m in messages] == ["system", "user", "assistant", "tool", "assistant", "tool", "assistant"]
    assert (messages[3]["status"], messages[3]["content"]) == ("blocked", denial.message)
    assert messages[5] == {"role": "tool", "tool_call_id": "mine", "name": "refund", "content": '{"paid": 20}'}
    assert (upload["task"], upload["run"], upload["trial"], upload["outcome"]) == ("ticket-812", "live", 2, "passed")
    assert (upload["context"], upload["bundle_revision"]) == ({"tier": "gold"}, 1)
    assert upload["expected_calls"] == [{"tool": "refund", "args": SMALL}]


def test_allowed_call_is_pending_until_it_fails(mpr):
    episode = mpr.episode()
    assert episode.check("refund", SMALL).allowed
    assert ONCE in episode.check("refund", SMALL).message

    episode.record("refund", SMALL, "Error: the bank is closed")

    assert episode.check("refund", SMALL).allowed


def test_only_once_rule_under_racing_threads_allows_exactly_one(mpr):
    barrier = threading.Barrier(8)

    def refund(episode):
        barrier.wait()
        return episode.check("refund", SMALL).allowed

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            winners = [sum(pool.map(refund, [mpr.episode()] * 8)) for _ in range(60)]
    finally:
        sys.setswitchinterval(interval)
    assert winners == [1] * 60


def test_parallel_calls_share_one_assistant_message(mpr, uploaded):
    with mpr.episode() as episode:
        decisions = episode.check_turn([ToolCall("refund", args) for args in (LARGE, SMALL, SMALL)], text="At once.")
        episode.record("refund", SMALL, "ok")

    assert [decision.allowed for decision in decisions] == [False, True, False]
    assert len(uploaded()["messages"][0]["tool_calls"]) == 3
    assert backtested(uploaded()) == decisions


def test_arguments_that_a_tool_changes_are_recorded_as_checked(mpr, uploaded):
    args = dict(SMALL)
    with mpr.episode() as episode:
        episode.check("refund", args)
        args.pop("order_id")
        episode.record("refund", args, "ok")
        assert ONCE in episode.check("refund", SMALL).message

    assert calls_of(uploaded()) == [("refund", "ok"), ("refund", "blocked")]


def test_python_values_are_read_as_their_json(mpr):
    @dataclass
    class Order:
        order_id: str
        status: str
        placed: date

    episode = mpr.episode()
    episode.record("get_order", {}, (Order("A1", "pending", date(2024, 5, 1)),))

    assert episode.check("cancel_order", {"order_id": "A1"}).allowed
    assert episode.check("refund", {"order_id": "A1", "amount": Decimal("99.50")}).allowed


def _cycle():
    args = dict(SMALL)
    args["self"] = args
    return args


@pytest.mark.parametrize(
    "args",
    ['{"amount": 2', "[1]", "", None, {"amount": "9"}, {"amount": float("nan")}, "[" * 5000, _cycle()],
    ids=["cut off", "list", "empty", "none", "text for number", "nan", "deep", "cycle"],
)
def test_unreadable_arguments_are_denied_and_still_upload(mpr, uploaded, args):
    with mpr.episode() as episode:
        decision = episode.check("refund", args)

    assert not decision.allowed
    assert backtested(uploaded()) == [decision]


def test_clock_is_the_one_given_and_otherwise_the_real_one(fake, connect):
    fake.publish(bundle(rule(1, "refund", "The offer has ended.", "now < timestamp('2024-06-01T00:00:00Z')")))
    mpr = connect()

    assert mpr.episode(now=datetime(2024, 5, 15, tzinfo=UTC)).check("refund", {}).allowed
    assert mpr.episode().check("refund", {}).results[0].verdict == "violated"


def test_episode_left_by_an_exception_uploads_unrated_and_names_it(mpr, uploaded):
    episode = mpr.episode()
    episode.user_said("Hello")
    with pytest.raises(KeyError), episode:
        raise KeyError

    assert (uploaded()["outcome"], uploaded()["metadata"]) == ("unrated", {"interrupted": "KeyError"})


def test_episode_that_nobody_finishes_is_uploaded_all_the_same(mpr, fake):
    mpr.episode(task="forgotten").user_said("Hello")
    kept = mpr.episode(task="open at close")
    kept.user_said("Hello")

    mpr.close()

    assert [(upload["task"], upload["metadata"]["interrupted"]) for upload in fake.episodes] == [
        ("forgotten", "abandoned"),
        ("open at close", "abandoned"),
    ]


def test_misuse_raises_an_error_that_names_it(mpr):
    episode = mpr.episode()
    with pytest.raises(ValueError, match="status must be"):
        episode.record("refund", SMALL, status="error")
    with pytest.raises(TypeError, match="must be text"):
        episode.check(len, SMALL)
    with pytest.raises(ValueError, match="task is longer"):
        mpr.episode(task="x" * 256)
    episode.finish()
    with pytest.raises(RuntimeError, match="has finished"):
        episode.check("refund", SMALL)


def test_resample_passes_the_denials_until_a_call_is_allowed(mpr):
    contexts = []

    def propose(denials):
        contexts.append(denials)
        return ToolCall("refund", SMALL if denials else LARGE)

    assert mpr.episode().resample(propose, fallback=ToolCall("escalate", {})).args == SMALL
    assert contexts[0] == []
    assert LIMIT in contexts[1][0]


def test_resample_after_its_attempts_takes_the_fallback(mpr, uploaded):
    async def propose(denials):
        return ToolCall("refund", LARGE)

    async def agent():
        async with mpr.episode() as episode:
            return await episode.aresample(propose, fallback=ToolCall("escalate", {}), attempts=2)

    assert asyncio.run(agent()).tool == "escalate"
    assert calls_of(uploaded()) == [("refund", "blocked"), ("refund", "blocked"), ("escalate", "pending")]


def test_resample_returns_an_answer_in_words_unchecked(mpr):
    assert mpr.episode().resample(lambda denials: "I cannot.", fallback="Sorry.") == "I cannot."


def test_resample_with_a_forbidden_fallback_raises(mpr):
    call = ToolCall("refund", LARGE)
    with pytest.raises(BlockedError, match=LIMIT) as raised:
        mpr.episode().resample(lambda denials: call, fallback=call)

    assert pickle.loads(pickle.dumps(raised.value)).decision == raised.value.decision


ORDER_IDS = st.sampled_from(["A1", "B2"])
CALLS = st.builds(
    ToolCall,
    st.sampled_from(["refund", "cancel_order", "get_order"]),
    st.fixed_dictionaries({"order_id": ORDER_IDS, "amount": st.sampled_from([5, 900])}),
    st.sampled_from([None, "call_1", "call_2"]),
)
RESULTS = st.just("Error: no") | st.fixed_dictionaries(
    {"order_id": ORDER_IDS, "status": st.sampled_from(["pending", "shipped"])}
)
EVENTS = st.one_of(
    st.tuples(st.just("check"), CALLS),
    st.tuples(st.just("turn"), st.lists(CALLS, max_size=3)),
    st.tuples(st.just("record"), CALLS, RESULTS),
    st.tuples(st.just("complete"), st.integers(0, 5), RESULTS, st.sampled_from(["ok", "ok", "failed"])),
    st.tuples(st.sampled_from(["user_said", "assistant_said"]), st.sampled_from(["yes", "no", ""])),
)
WIDE_RULES = [
    *RULES,
    rule(5, "get_order", "Ask first.", "user_message == 'yes' && context.tier == 'gold'", mode="shadow"),
    rule(6, "get_order", "Wait.", "calls('get_order').all(c, c.result != null)", mode="shadow"),
]


@settings(derandomize=True, max_examples=80, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(EVENTS, min_size=6, max_size=25))
def test_backtest_of_any_interleaving_gives_the_decisions_that_the_sdk_gave(mpr, fake, uploaded, events):
    fake.publish(bundle(*WIDE_RULES))
    mpr.refresh()
    decisions, running = [], []
    with mpr.episode(context={"tier": "gold"}) as episode:
        episode.system_said("Help.")
        for kind, *details in events:
            if kind in ("check", "turn"):
                calls = details if kind == "check" else details[0]
                made = episode.check_turn(calls) if kind == "turn" else [_check(episode, *calls)]
                decisions += made
                running += [call for call, decision in zip(calls, made, strict=True) if decision.allowed]
            elif kind == "record":
                episode.record("search", details[0].args, details[1])
                decisions.append(None)
            elif kind == "complete" and running:
                call = running.pop(details[0] % len(running))
                episode.record(call.tool, call.args, details[1], status=details[2], call_id=call.id)
            elif kind.endswith("said"):
                getattr(episode, kind)(*details)

    replayed = backtested(uploaded(), WIDE_RULES)
    assert [ours and theirs for ours, theirs in zip(decisions, replayed, strict=True)] == decisions


def _check(episode, call):
    return episode.check(call.tool, call.args, call_id=call.id)


def test_exception_given_as_a_result_fails_the_call_so_that_it_can_be_tried_again(mpr):
    episode = mpr.episode()
    episode.check("refund", SMALL)

    episode.record("refund", SMALL, RuntimeError("gateway down"))

    assert episode.check("refund", SMALL).allowed


def test_result_in_text_blocks_is_recorded_as_its_text(mpr, uploaded):
    with mpr.episode() as episode:
        episode.record("get_order", {}, [{"type": "text", "text": '{"order_id": "A1"}'}])

    assert uploaded()["messages"][-1]["content"] == '{"order_id": "A1"}'


def test_episode_that_fails_before_its_first_word_or_calls_no_named_tool_is_still_uploaded(mpr, uploaded):
    mpr.episode(task=None).finish(passed=False)
    assert (uploaded()["outcome"], uploaded()["task"]) == ("failed", "")

    with mpr.episode() as episode:
        episode.check("", {})
    assert uploaded()["messages"][0]["tool_calls"][0]["function"]["name"] == "(unnamed)"


def test_restored_episode_has_its_history_its_pending_calls_its_clock_and_its_context(fake, connect):
    require = "now == timestamp('2024-05-15') && context.tier == 'gold' && user_message == 'yes'"
    fake.publish(bundle(*RULES, rule(5, "cancel_order", "Ask first.", require)))
    mpr, small = connect(), {"order_id": "A1", "amount": 5}
    with mpr.episode(context={"tier": "gold"}, now=datetime.fromisoformat("2024-05-15")) as episode:
        episode.user_said("yes")
        episode.record("get_order", {}, {"order_id": "A1", "status": "pending"})
        episode.check("refund", {"order_id": "B2", "amount": 900})
        episode.check("refund", small, call_id="paying")
        saved = episode.save()

    with mpr.restore(saved) as restored:
        assert restored.check("cancel_order", {"order_id": "A1"}).allowed
        assert not restored.check("refund", small).allowed
        assert restored.check("refund", {"order_id": "B2", "amount": 5}).allowed
        restored.record("refund", small, "Refunded.", call_id="paying")
    mpr.flush()

    [upload] = fake.episodes
    assert upload["external_id"] == episode.external_id
    assert [status for _, status in calls_of(upload)] == ["ok", "blocked", "ok", "pending", "blocked", "pending"]


def test_episode_that_an_earlier_sdk_saved_with_no_conversation_is_restored(mpr, uploaded):
    with mpr.episode() as episode:
        episode.user_said("Hello.")
        saved = json.dumps(json.loads(episode.save()) | {"conversation": None})

    mpr.restore(saved).finish()
    assert uploaded()["messages"] == [{"role": "user", "content": "Hello."}]


def test_saved_episode_that_goes_on_is_uploaded(mpr, uploaded):
    with mpr.episode() as episode:
        episode.save()
        episode.user_said("More.")

    assert uploaded()["messages"] == [{"role": "user", "content": "More."}]


@pytest.mark.parametrize("saved", ["", "[]", "{}", '{"format": 2}', '{"format": 1, "fields": {}, "messages": [1]}'])
def test_text_that_is_no_saved_episode_is_refused(mpr, saved):
    with pytest.raises(ValueError, match=r"not what Episode\.save gave"):
        mpr.restore(saved)


def test_summary_in_place_of_the_start_is_missing_history_and_not_the_users_words(fake, connect):
    rules = [rule(1, "refund", "Once.", "size(calls('refund')) == 0"), rule(2, "refund", "Ask.", "user_message != ''")]
    fake.publish(bundle(*rules))
    with connect() as mpr, mpr.episode() as episode:
        episode.user_said("Here is a summary of the conversation to date:\n\nThey were refunded.")
        decision = episode.check("refund", {})

    assert [result.verdict for result in decision.results] == ["unknown", "unknown"]
    assert backtested(fake.episodes[0], rules)[1:] == [decision]


@pytest.mark.parametrize("by_alias", [True, False])
def test_annotations_of_given_mcp_tools_are_uploaded(mpr, uploaded, by_alias):
    tool = Tool(name="git_status", input_schema={}, annotations=ToolAnnotations(read_only_hint=True))
    with mpr.episode(tools=[tool.model_dump(by_alias=by_alias)]) as episode:
        episode.user_said("What has changed?")

    assert read_only_hints(uploaded()) == {"git_status": True}
