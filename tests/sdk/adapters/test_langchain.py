import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware, wrap_model_call
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from mpr_client import POLICY_INSTRUCTIONS
from mpr_client.adapters.langchain import PolicyMiddleware
from tests.scripted_model import ScriptedModel, tool_calls
from tests.sdk.adapters.agents_of_each_kind import Shop, chat_model
from tests.sdk.shop import RULES, backtested, bundle, calls_of, read_only_hints, rule

ORDER = {"order_id": "A1"}
SMALL = ("refund", {**ORDER, "amount": 20})
START = {"messages": [{"role": "user", "content": "Refund me."}]}
THREAD = {"configurable": {"thread_id": "1"}}


def agent_with(model, functions, *middleware):
    middleware = [*middleware, PolicyMiddleware()]
    return create_agent(chat_model(model), functions, middleware=middleware, checkpointer=InMemorySaver())


def edit(amount):
    return {"type": "edit", "edited_action": {"name": "refund", "args": {**ORDER, "amount": amount}}}


@pytest.mark.parametrize(
    ("answer", "done", "statuses"),
    [
        ({"type": "approve"}, [("refund", 20)], ["ok"]),
        ({"type": "reject"}, [], ["failed"]),
        (edit(30), [("refund", 30)], ["failed", "ok"]),
        (edit(900), [], ["failed", "blocked"]),
    ],
)
def test_call_that_a_person_reviews_is_checked_as_it_will_run(mpr, uploaded, answer, done, statuses):
    shop = Shop()
    with ScriptedModel([tool_calls(SMALL), "Done."]) as model, mpr.episode():
        agent = agent_with(model, shop.functions, HumanInTheLoopMiddleware({"refund": True}))
        agent.invoke(START, THREAD)
        agent.invoke(Command(resume={"decisions": [answer]}), THREAD)

    assert shop.done == done
    assert [status for _, status in calls_of(uploaded())] == statuses


@pytest.mark.parametrize("same_episode", [True, False])
def test_tool_that_interrupts_resumes_as_one_call_with_its_history(mpr, uploaded, same_episode):
    def cancel_order(order_id: str) -> str:
        """Cancel an order."""
        return interrupt("Really?")

    script = [tool_calls(("get_order", ORDER)), tool_calls(("cancel_order", ORDER)), "Done."]
    with ScriptedModel(script) as model, mpr.episode() as first:
        agent = agent_with(model, [Shop().functions[0], cancel_order])
        agent.invoke(START, THREAD)
        if not same_episode:
            first.finish()
        with first if same_episode else mpr.episode():
            agent.invoke(Command(resume="Cancelled."), THREAD)

    assert calls_of(uploaded()) == [("get_order", "ok"), ("cancel_order", "ok")]


def test_result_inside_a_command_is_seen_by_later_checks(mpr, uploaded):
    def get_order(order_id: str, runtime: ToolRuntime) -> Command:
        """Look up an order."""
        found = ToolMessage('{"order_id": "A1", "status": "pending"}', tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [found]})

    script = [tool_calls(("get_order", ORDER)), tool_calls(("cancel_order", ORDER)), "Done."]
    with ScriptedModel(script) as model, mpr.episode():
        agent_with(model, [get_order, Shop().functions[2]]).invoke(START, THREAD)

    assert calls_of(uploaded()) == [("get_order", "ok"), ("cancel_order", "ok")]


def test_call_that_waited_for_a_person_meets_the_rules_as_they_now_are(mpr, fake, uploaded):
    shop = Shop()
    with ScriptedModel([tool_calls(SMALL), "Done."]) as model, mpr.episode():
        agent = agent_with(model, shop.functions, HumanInTheLoopMiddleware({"refund": True}))
        agent.invoke(START, THREAD)
        fake.publish(bundle(rule(1, "refund", "Refunds are closed.", "false"), revision=2))
        mpr.refresh()
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)

    assert shop.done == []
    assert calls_of(uploaded()) == [("refund", "failed"), ("refund", "blocked")]


def test_artifact_is_seen_live_and_in_the_backtest(mpr, uploaded):
    @tool(response_format="content_and_artifact")
    def get_order(order_id: str):
        """Look up an order."""
        return "Found it.", {"order_id": order_id, "status": "pending"}

    script = [tool_calls(("get_order", ORDER)), tool_calls(("cancel_order", ORDER)), "Done."]
    with ScriptedModel(script) as model, mpr.episode():
        agent_with(model, [get_order, Shop().functions[2]]).invoke(START, THREAD)

    assert calls_of(uploaded()) == [("get_order", "ok"), ("cancel_order", "ok")]
    assert all(decision.allowed for decision in backtested(uploaded()))


def test_call_in_a_reply_that_was_discarded_does_not_block_its_repeat(mpr, uploaded):
    @wrap_model_call
    def ask_twice(request, handler):
        handler(request)
        return handler(request)

    shop = Shop()
    other = ("refund", {**ORDER, "amount": 30})
    with ScriptedModel([tool_calls(other), tool_calls(SMALL), "Done.", "Done."]) as model, mpr.episode():
        agent_with(model, shop.functions, ask_twice).invoke(START, THREAD)

    assert shop.done == [("refund", 20)]
    assert calls_of(uploaded()) == [("refund", "failed"), ("refund", "ok")]


def summariser():
    return SummarizationMiddleware(FakeListChatModel(responses=["yes"]), trigger=("messages", 3), keep=("messages", 2))


@pytest.mark.parametrize(("same_episode", "verdict"), [(True, "violated"), (False, "unknown")])
def test_refund_that_a_summary_has_replaced_is_not_made_again(mpr, fake, same_episode, verdict):
    shop = Shop()
    with ScriptedModel([tool_calls(SMALL), "Done.", tool_calls(SMALL), "No."]) as model, mpr.episode() as first:
        agent = agent_with(model, shop.functions, summariser())
        agent.invoke(START, THREAD)
        with first.active() if same_episode else mpr.episode():
            agent.invoke(START, THREAD)
            mpr.flush()

    assert "summary" in model.requests[2]["messages"][1]["content"]
    assert shop.done == [("refund", 20)]
    assert fake.decisions[-1]["results"][1]["verdict"] == verdict


def test_summary_does_not_speak_for_the_user(connect, fake):
    fake.publish(bundle(*RULES, rule(5, "refund", "Ask first.", "user_message.contains('yes')")))
    shop = Shop()
    with ScriptedModel([tool_calls(("get_order", ORDER)), tool_calls(SMALL), "No."]) as model, connect().episode():
        agent_with(model, shop.functions, summariser()).invoke(START, THREAD)

    assert "yes" in model.requests[1]["messages"][1]["content"]
    assert shop.done == []


def test_system_prompt_in_blocks_keeps_them(mpr):
    block = {"type": "text", "text": "You work for a shop."}
    with ScriptedModel(["Hello."]) as model, mpr.episode():
        create_agent(chat_model(model), system_prompt=SystemMessage([block]), middleware=[PolicyMiddleware()]).invoke(
            START
        )

    first, second = model.requests[0]["messages"][0]["content"]
    assert (first, second["text"].strip()) == (block, POLICY_INSTRUCTIONS)


def test_annotations_of_an_mcp_tool_are_uploaded(mpr, uploaded):
    shop = [tool(function) for function in Shop().functions]
    shop[0].metadata = {"mcp": {"tool": {"annotations": {"read_only_hint": False}}}}
    shop[1].metadata = {"mcp": "Something of the user's own."}
    with ScriptedModel(["Done."]) as model, mpr.episode():
        agent_with(model, shop).invoke(START, THREAD)

    assert read_only_hints(uploaded()) == {shop[0].name: False}
