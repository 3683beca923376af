import json

import pytest

from mpr_client import POLICY_INSTRUCTIONS
from tests.scripted_model import ScriptedModel, tool_calls
from tests.sdk.adapters.agents_of_each_kind import INSTRUCTIONS, KINDS, Shop
from tests.sdk.shop import ASKING_RULES, LIMIT, ONCE, RULES, backtested, bundle, calls_of, rule

pytestmark = pytest.mark.parametrize("kind", KINDS)

ORDER = {"order_id": "A1"}


def user(text):
    return {"role": "user", "content": text}


def refund(amount, *call_id):
    return ("refund", {**ORDER, "amount": amount}, *call_id)


def results_sent(model):
    return [str(message["content"]) for message in model.requests[-1]["messages"] if message["role"] == "tool"]


def test_agent_gets_its_rules_is_denied_and_is_recorded(kind, mpr, fake, uploaded):
    fake.found = RULES[:1]
    shop = Shop()
    script = [
        tool_calls(("retrieve_policy", {"query": "refund"})),
        tool_calls(refund(900), refund(20), refund(30), content="One moment."),
        "I have refunded 20.",
    ]
    with ScriptedModel(script) as model, mpr.episode():
        kind(model, shop)([user("Refund me.")])

    assert shop.done == [("refund", 20)]
    advice, too_much, paid, again = results_sent(model)
    assert "TRIGGER: The customer wants money back." in advice
    assert (LIMIT in too_much, paid, ONCE in again) == (True, "Refunded.", True)
    if kind.__name__.startswith(("agents_sdk", "langchain")):  # In the others, the caller writes the system prompt.
        system = {"role": "system", "content": f"{INSTRUCTIONS}\n\n{POLICY_INSTRUCTIONS}"}
        assert [request["messages"][0] for request in model.requests] == [system] * 3
    assert "retrieve_policy" in [tool["function"]["name"] for tool in model.requests[0]["tools"]]

    upload = uploaded()
    assert [status for _, status in calls_of(upload)] == ["ok", "blocked", "ok", "blocked"]
    assert [decision.allowed for decision in backtested(upload)] == [True, False, True, False]
    assert [(m["content"], len(m.get("tool_calls", ()))) for m in upload["messages"] if m["role"] == "assistant"] == [
        (None, 1),
        ("One moment.", 3),
        ("I have refunded 20.", 0),
    ]
    assert {tool["name"] for tool in upload["tools"]} == {"get_order", "refund", "cancel_order", "retrieve_policy"}
    assert [found["rule"] for found in upload["retrieved"]] == [1]
    assert len(fake.decisions) == 3


def test_lookup_counts_from_the_next_turn_as_in_a_backtest(kind, mpr, uploaded):
    shop = Shop()
    script = [tool_calls(("get_order", ORDER), ("cancel_order", ORDER)), tool_calls(("cancel_order", ORDER)), "Done."]
    with ScriptedModel(script) as model, mpr.episode():
        kind(model, shop)([user("Cancel it.")])

    assert shop.done == [("cancel_order", "A1")]
    assert [status for _, status in calls_of(uploaded())] == ["ok", "blocked", "ok"]
    assert [decision.allowed for decision in backtested(uploaded())] == [True, False, True]


def test_tool_that_raises_is_recorded_as_failed_and_may_be_tried_again(kind, mpr, uploaded):
    with ScriptedModel([tool_calls(refund(13)), tool_calls(refund(20)), "Done."]) as model, mpr.episode():
        kind(model, Shop())([user("Refund me.")])

    assert calls_of(uploaded()) == [("refund", "failed"), ("refund", "ok")]


def test_repeated_words_in_a_long_conversation_are_each_recorded_once(kind, connect, fake):
    fake.publish(bundle(rule(1, "refund", "Ask first.", "user_message == 'yes'")))
    mpr, shop = connect(), Shop()
    script = ["OK", "OK", tool_calls(refund(1)), "OK", tool_calls(refund(2)), "OK"]
    with ScriptedModel(script) as model, mpr.episode():
        talk, messages = kind(model, shop), []
        for text in ("yes", "yes", "no", "yes"):
            messages = talk([*messages, user(text)])
    mpr.flush()

    said = [m["content"] for m in fake.episodes[0]["messages"] if m["content"] and m["role"] in ("user", "assistant")]
    assert said == ["yes", "OK", "yes", "OK", "no", "OK", "yes", "OK"]
    assert shop.done == [("refund", 2)]


def test_new_episode_of_an_old_conversation_knows_which_calls_ran(kind, mpr, uploaded):
    shop = Shop()
    script = [tool_calls(refund(900)), "No.", tool_calls(refund(20)), "Done.", tool_calls(refund(30)), "No."]
    with ScriptedModel(script) as model:
        talk, messages = kind(model, shop), []
        for text in ("All of it.", "Some, then.", "More."):
            with mpr.episode():
                messages = talk([*messages, user(text)])

    assert shop.done == [("refund", 20)]
    assert [status for _, status in calls_of(uploaded())] == ["blocked", "ok", "blocked"]


def test_agent_outside_an_episode_runs_no_tool(kind):
    shop = Shop()
    with (
        ScriptedModel([tool_calls(refund(20)), "Done."]) as model,
        pytest.raises(RuntimeError, match="No episode is active"),
    ):
        kind(model, shop)([user("Refund me.")])

    assert shop.done == []


def test_saved_episode_goes_on_in_another_client_and_is_uploaded_once(kind, connect, fake):
    shop, saved = Shop(), None
    with ScriptedModel([tool_calls(refund(20)), "Done.", tool_calls(refund(30)), "No."]) as model:
        talk = kind(model, shop)
        for text in ("Refund me.", "Again."):
            with connect() as mpr, mpr.restore(saved) if saved else mpr.episode() as episode:
                talk([user(text)])  # The framework has forgotten the rest.
                saved = None if saved else episode.save()

    assert shop.done == [("refund", 20)]
    assert [calls_of(upload) for upload in fake.episodes] == [[("refund", "ok"), ("refund", "blocked")]]


def test_held_call_waits_and_runs_or_is_told_why_not(kind, fake, connect, monkeypatch):
    def answer(body):
        amount = json.loads(json.loads(body)["args"])["amount"]
        state = next(states[amount])
        fake.hold.update(state="allowed" if amount == 900 else "denied", comment="Offer a voucher.")
        return 200, {}, fake.hold | {"state": state}

    states = {800: iter(["waiting"]), 900: iter(["waiting", "allowed"])}
    monkeypatch.setattr("mpr_client._checks.hold_requests.FIRST_PAUSE", 0.001)
    fake.publish(bundle(*ASKING_RULES))
    fake.faults["holds"] = answer
    shop, mpr = Shop(), connect(wait_seconds=30)
    with ScriptedModel([tool_calls(refund(800)), tool_calls(refund(900)), "Done."]) as model, mpr.episode():
        kind(model, shop)([user("Refund me.")])

    assert shop.done == [("refund", 900)]
    denied, paid = results_sent(model)
    assert ("Offer a voucher." in denied, paid) == (True, "Refunded.")
    assert mpr.flush()
    assert calls_of(fake.episodes[-1]) == [("refund", "blocked"), ("refund", "ok")]
