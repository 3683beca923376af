import asyncio
import json

import httpx
import openai
import pytest
from agents import (
    Agent,
    AgentHooks,
    CustomTool,
    OpenAIResponsesModel,
    RunConfig,
    RunHooks,
    Runner,
    RunState,
    SessionSettings,
    SQLiteSession,
    WebSearchTool,
    function_tool,
    handoff,
    testing,
)
from agents.mcp import MCPServer
from agents.sandbox import SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from mcp.types import CallToolResult, TextContent, Tool, ToolAnnotations
from openai.types.responses import ResponseCustomToolCall

from mpr_client import POLICY_INSTRUCTIONS, BlockedError
from mpr_client.adapters import _agents_history
from mpr_client.adapters.openai_agents import govern
from tests.scripted_model import ScriptedModel, tool_calls
from tests.sdk.adapters.agents_of_each_kind import Shop, sdk_agent
from tests.sdk.shop import LIMIT, ONCE, asking, backtested, bundle, calls_of, read_only_hints, rule

ORDER = {"order_id": "A1"}
LARGE = ("refund", {**ORDER, "amount": 900})
SMALL = ("refund", {**ORDER, "amount": 20})


def tools(shop, **options):
    return [function_tool(function, **options) for function in shop.functions]


def run(agent, start="Refund me.", **options):
    return asyncio.run(Runner.run(agent, start, **options))


def run_streamed(agent, start="Refund me.", **options):
    async def stream():
        result = Runner.run_streamed(agent, start, **options)
        async for _ in result.stream_events():
            pass
        return result

    return asyncio.run(stream())


def scripted(*steps):
    """The library's own scripted model, which is quicker than one over HTTP. A step is a call, an item or words."""
    items = [
        testing.function_call(*step, call_id=f"c{place}")
        if isinstance(step, tuple)
        else testing.assistant_message(step)
        if isinstance(step, str)
        else step
        for place, step in enumerate(steps)
    ]
    return testing.ScriptedModel([[item] for item in items])


class Server(MCPServer):
    name = "orders"
    connect = cleanup = list_prompts = get_prompt = None

    def __init__(self, **results):
        super().__init__()
        self.results, self.called = results, []

    async def list_tools(self, *args, **kwargs):
        return [Tool(name=name, input_schema={"type": "object"}) for name in self.results]

    async def call_tool(self, name, *args, **kwargs):
        self.called.append(name)
        return self.results[name]


def mcp_result(text, **fields):
    return CallToolResult(content=[TextContent(type="text", text=text)], **fields)


@pytest.mark.parametrize("wrap", [lambda agent: agent, handoff], ids=["agent", "handoff"])
def test_agent_that_is_handed_the_conversation_is_governed_too(mpr, uploaded, wrap):
    shop = Shop()
    with ScriptedModel([tool_calls(("transfer_to_billing", {})), tool_calls(LARGE), "No."]) as model, mpr.episode():
        billing = sdk_agent(model, "Billing", tools=tools(shop))
        front = sdk_agent(model, handoffs=[wrap(billing)])
        billing.handoffs.append(front)
        run(govern(front))

    assert shop.done == []
    assert calls_of(uploaded()) == [("transfer_to_billing", "ok"), ("refund", "blocked")]


@pytest.mark.parametrize("nested", [False, True])
def test_handoff_that_a_rule_forbids_stops_the_run_before_any_callback(fake, connect, nested):
    told = []

    class Hooks(RunHooks):
        async def on_handoff(self, context, from_agent, to_agent):
            told.append("hook")

    fake.publish(bundle(rule(1, "transfer_to_billing", "Billing is closed.", "false")))
    to_billing = handoff(Agent("Billing"), on_handoff=lambda context: told.append("callback"))
    front = Agent("Front", model=scripted(("transfer_to_billing", {})), handoffs=[to_billing])
    if nested:
        tool = front.as_tool("ask", "Ask.", failure_error_function=None)
        front = Agent("Outer", model=scripted(("ask", {"input": "Go."})), tools=[tool])
    with connect().episode(), pytest.raises(Exception, match="Billing is closed") as raised:
        run(govern(front), hooks=Hooks())

    assert told == []
    assert nested or raised.type is BlockedError


def test_handoff_that_a_person_allows_is_asked_about_once(fake, connect):
    fake.publish(bundle(asking(rule(1, "transfer_to_billing", "Billing is closed.", "false"))))
    fake.hold.update(state="allowed")
    billing = Agent("Billing", model=scripted("Billing here."))
    front = Agent("Front", model=scripted(("transfer_to_billing", {})), handoffs=[handoff(billing)])
    with connect().episode():
        assert run(govern(front)).final_output == "Billing here."

    assert len(fake.sent_to("holds")) == 1


def test_agent_used_as_a_tool_is_checked_and_cannot_speak_for_the_user(mpr, uploaded):
    shop = Shop()
    script = [tool_calls(("ask_billing", {"input": "yes"})), tool_calls(LARGE), "Denied.", "Sorry."]
    with ScriptedModel(script) as model, mpr.episode():
        billing = sdk_agent(model, "Billing", tools=tools(shop))
        run(govern(sdk_agent(model, tools=[billing.as_tool("ask_billing", "Ask billing.")])))

    assert calls_of(uploaded()) == [("ask_billing", "ok"), ("refund", "blocked")]
    assert [m["content"] for m in uploaded()["messages"] if m["role"] == "user"] == ["Refund me."]
    assert uploaded()["messages"][-1]["content"] == "Sorry."


PENDING = {**ORDER, "status": "pending"}


@pytest.mark.parametrize(
    ("found", "statuses"),
    [
        (mcp_result(json.dumps(PENDING)), ["blocked", "ok", "ok"]),
        (mcp_result("Found it.", structured_content=PENDING), ["blocked", "ok", "ok"]),
        (mcp_result(json.dumps(PENDING), is_error=True), ["blocked", "failed", "blocked"]),
    ],
)
def test_tools_of_an_mcp_server_are_checked_and_their_whole_result_is_read(mpr, uploaded, found, statuses):
    model = scripted(*((name, ORDER) for name in ("cancel_order", "get_order", "cancel_order")), "Done.")
    with mpr.episode():
        run(govern(Agent("Shop", model=model, mcp_servers=[Server(get_order=found, cancel_order=mcp_result("OK"))])))

    assert [status for _, status in calls_of(uploaded())] == statuses
    assert [decision.allowed for decision in backtested(uploaded())] == [status != "blocked" for status in statuses]


@pytest.mark.parametrize(
    ("found", "require"),
    [
        (PENDING, "!r.isError && r.content[0].text == 'Found it.' && r.structuredContent.status == r.status"),
        ({"content": "A note."}, "r.content == 'A note.'"),
    ],
)
def test_constraint_reads_an_mcp_results_envelope_or_its_data(fake, connect, found, require):
    fake.publish(bundle(rule(1, "ship", "No.", f"cel.bind(r, calls('get')[0].result, {require})")))
    server = Server(get=mcp_result("Found it.", structured_content=found), ship=mcp_result("OK"))
    with connect().episode():
        run(govern(Agent("Shop", model=scripted(("get", {}), ("ship", {}), "Done."), mcp_servers=[server])))

    assert server.called == ["get", "ship"]


@pytest.mark.parametrize(
    ("own", "shown", "name"),
    [
        ("refund", "mcp_orders__refund", "refund"),
        ("refund", "mcp_orders__refund", "mcp_orders__refund"),
        ("pay.back", "mcp_orders__pay_back", "pay.back"),
    ],
)
def test_mcp_tool_under_its_servers_name_meets_the_rules_on_either_name(fake, connect, own, shown, name):
    fake.publish(bundle(rule(1, name, ONCE, f"size(calls('{name}')) == 0")))
    server, model = Server(**{own: mcp_result("OK")}), scripted(*[(shown, ORDER)] * 2, "Done.")
    with connect() as mpr, mpr.episode():
        run(govern(Agent("Shop", model=model, mcp_servers=[server], mcp_config={"include_server_in_tool_names": True})))

    assert server.called == [own]
    assert calls_of(fake.episodes[0]) == [(shown, "ok"), (shown, "blocked")]


def test_call_that_a_person_rejects_does_not_count_and_an_approved_one_runs(mpr, uploaded):
    shop = Shop()
    with ScriptedModel([tool_calls(SMALL), tool_calls(SMALL), "Done."]) as model, mpr.episode():
        agent = govern(sdk_agent(model, tools=tools(shop, needs_approval=True)))
        result = run(agent)
        for answer in ("reject", "approve"):
            state = result.to_state()
            getattr(state, answer)(result.interruptions[0])
            result = run(agent, state)

    assert shop.done == [("refund", 20)]
    assert calls_of(uploaded()) == [("refund", "failed"), ("refund", "ok")]


def test_governing_twice_keeps_the_agents_hooks_and_covers_tools_added_later(mpr, uploaded):
    ended = []

    class Hooks(AgentHooks):
        async def on_tool_end(self, context, agent, tool, result):
            ended.append(result)

    with ScriptedModel([tool_calls(LARGE, SMALL), "Done."]) as model, mpr.episode():
        agent = govern(govern(sdk_agent(model, hooks=Hooks())))
        run(agent.clone(tools=tools(Shop())))

    assert ended == ["Refunded."]
    assert calls_of(uploaded()) == [("refund", "blocked"), ("refund", "ok")]


def test_hosted_tool_is_reported_as_unchecked(caplog):
    with ScriptedModel([]) as model:
        govern(sdk_agent(model, tools=[WebSearchTool()]))

    assert "web_search is not a function tool" in caplog.text


@pytest.mark.parametrize("needs_approval", [False, True])
def test_tools_that_a_subclass_adds_are_checked(mpr, uploaded, needs_approval):
    shop = Shop()
    added = tools(shop, needs_approval=needs_approval)

    class Growing(Agent):
        async def get_all_tools(self, run_context):
            return [*await super().get_all_tools(run_context), *added]

    agent = govern(Growing("Shop", model=scripted(LARGE, SMALL, "Done.")))
    with mpr.episode():
        result = run(agent)
        while result.interruptions:
            result = run(agent, approved(result))

    assert shop.done == [("refund", 20)]
    assert calls_of(uploaded()) == [("refund", "blocked"), ("refund", "ok")]


def test_tool_that_reaches_the_run_unguarded_stops_it_if_it_is_denied(mpr, uploaded):
    shop = Shop()

    async def get_all_tools(context):
        return tools(shop)

    agent = govern(Agent("Shop", model=scripted(SMALL, SMALL, "Done.")))
    agent.get_all_tools = get_all_tools
    with mpr.episode(new_conversation=True), pytest.raises(Exception, match=ONCE):
        run(agent)

    assert shop.done == [("refund", 20)]
    assert calls_of(uploaded()) == [("refund", "ok"), ("refund", "blocked")]


def test_command_of_a_sandbox_that_a_rule_forbids_does_not_run(fake, connect):
    fake.publish(bundle(rule(1, "exec_command", "Nothing is deleted.", "!args.cmd.startsWith('rm')")))
    sandbox = testing.scripted_sandbox_session([{"method": "exec", "error": AssertionError("it ran")}])
    model = scripted(("exec_command", {"cmd": "rm notes.txt"}), "No.")
    with connect().episode():
        agent = govern(SandboxAgent("Coder", model=model, capabilities=[Shell()]))
        run(agent, run_config=RunConfig(sandbox=SandboxRunConfig(session=sandbox)))

    assert sandbox.calls == ()
    assert "Nothing is deleted." in model.last_call.input[-1]["output"]
    assert model.last_call.system_instructions.count(POLICY_INSTRUCTIONS) == 1


def test_custom_tool_is_checked(fake, connect):
    fake.publish(bundle(rule(1, "patch", ONCE, "size(calls('patch')) == 0")))
    patched = []
    tool = CustomTool("patch", "Change a file.", lambda context, text: patched.append(text) or "Done.")
    calls = [ResponseCustomToolCall(type="custom_tool_call", name="patch", input=text, call_id=text) for text in "ab"]
    with connect() as mpr, mpr.episode():
        run(govern(Agent("Coder", model=scripted(*calls, "Done."), tools=[tool])))

    assert patched == ["a"]
    assert calls_of(fake.episodes[0]) == [("patch", "ok"), ("patch", "blocked")]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"failure_error_function": lambda context, error: "Sorry."},
        {"timeout": 0.01},
        {"timeout": 0.01, "timeout_error_function": lambda context, error: "Slow."},
    ],
)
def test_call_that_raises_or_times_out_has_failed_whatever_the_model_is_told(mpr, uploaded, options):
    async def charge() -> str:
        await asyncio.sleep(5 if "timeout" in options else 0)
        raise ConnectionError

    with mpr.episode():
        run(govern(Agent("Shop", model=scripted(("charge", {}), "No."), tools=[function_tool(charge, **options)])))

    assert calls_of(uploaded()) == [("charge", "failed")]


def approved(result):
    state = result.to_state()
    state.approve(result.interruptions[0])
    return state


@pytest.mark.parametrize("change", ["rules", "history"])
def test_call_that_resumes_after_approval_is_decided_afresh(fake, mpr, change):
    shop, agent = Shop(), Agent("Shop", model=scripted(SMALL, "No."))
    agent.tools = tools(shop, needs_approval=True)
    with mpr.episode() as episode:
        result = run(govern(agent))
        if change == "rules":
            fake.publish(bundle(rule(1, "refund", LIMIT, "args.amount <= 10"), revision=2))
            mpr.refresh()
        else:
            episode.user_said("I have had it from your colleague.")
            episode.record("refund", {**ORDER, "amount": 5}, "Refunded.")
        run(agent, approved(result))

    assert shop.done == []


@pytest.mark.parametrize("restored", [True, False])
def test_run_state_that_resumes_elsewhere_keeps_its_history(mpr, uploaded, restored):
    shop, other = Shop(), ("refund", {"order_id": "B2", "amount": 5})
    agent = govern(Agent("Shop", model=scripted(SMALL, SMALL, other, "Done."), tools=tools(shop, needs_approval=True)))
    start, saved = "Refund me.", None
    while start:
        with mpr.restore(saved) if saved else mpr.episode() as episode:
            result = run(agent, start)
            saved = episode.save() if restored and result.interruptions else None
        start = result.interruptions and asyncio.run(RunState.from_string(agent, approved(result).to_string()))

    assert shop.done == [("refund", 20), ("refund", 5)]
    assert [status for _, status in calls_of(uploaded())] == ["ok", "blocked", "ok"]


def test_agent_used_as_a_tool_resumes_after_approval_without_speaking_for_the_user(mpr, uploaded):
    shop = Shop()
    billing = Agent("Billing", model=scripted(SMALL, "Paid."), tools=tools(shop, needs_approval=True))
    model = testing.ScriptedModel(
        [[testing.function_call("ask", {"input": "yes"}, call_id="outer")], [testing.assistant_message("Done.")]]
    )
    agent = govern(Agent("Front", model=model, tools=[billing.as_tool("ask", "Ask billing.")]))
    with mpr.episode():
        run(agent, approved(run(agent)))

    assert shop.done == [("refund", 20)]
    assert calls_of(uploaded()) == [("ask", "ok"), ("refund", "ok")]
    assert [m["content"] for m in uploaded()["messages"] if m["role"] == "user"] == ["Refund me."]


def provider(steps, *, listing=200):
    """A Responses model whose server keeps one conversation."""
    items, steps = [], iter(steps)

    def answer(request):
        if request.method == "GET":
            return httpx.Response(listing, json={"object": "list", "data": items, "has_more": False})
        step, number = next(steps), len(items)
        item = (
            testing.assistant_message(step)
            if isinstance(step, str)
            else testing.function_call(*step, call_id=f"c{number}")
        )
        items.extend({"type": "message", **each} for each in [*json.loads(request.content)["input"], item.model_dump()])
        return httpx.Response(200, json={"id": f"resp_{number}", "object": "response", "output": [item.model_dump()]})

    http = httpx.AsyncClient(transport=httpx.MockTransport(answer))
    return OpenAIResponsesModel(
        "scripted",
        openai.AsyncOpenAI(base_url="http://127.0.0.1/v1", api_key="unused", http_client=http, max_retries=0),
    )


@pytest.mark.parametrize(
    ("link", "listing", "same_episode", "verdicts"),
    [
        ("conversation_id", 200, True, ["satisfied", "violated"]),
        ("conversation_id", 200, False, ["satisfied", "violated"]),
        ("conversation_id", 404, False, ["satisfied", "unknown"]),
        ("conversation_id", 500, False, ["satisfied", "unknown"]),
        ("previous_response_id", 200, True, ["satisfied", "violated"]),
        ("previous_response_id", 200, False, ["satisfied", "unknown"]),
    ],
)
def test_conversation_that_the_provider_keeps_has_its_history_or_is_unknown(
    mpr, fake, link, listing, same_episode, verdicts
):
    agent = govern(
        Agent("Shop", model=provider([SMALL, "Done.", SMALL, "Done."], listing=listing), tools=tools(Shop()))
    )
    options = {link: "conv_1"} if link == "conversation_id" else {}
    with mpr.episode(new_conversation=True) as first:
        result = run(agent, **options)
        with first.active() if same_episode else mpr.episode():
            run(agent, **(options or {link: result.last_response_id}))
    mpr.flush()

    assert [decision["results"][1]["verdict"] for decision in fake.decisions] == verdicts
    assert [m["content"] for m in fake.episodes[-1]["messages"] if m["role"] == "user"] == ["Refund me."] * (
        1 + same_episode
    )


@pytest.mark.parametrize("runner", [run, run_streamed])
@pytest.mark.parametrize("is_new", [False, True])
def test_conversation_that_cannot_be_listed_is_unknown_unless_it_is_said_to_be_new(mpr, caplog, runner, is_new):
    shop = Shop()
    agent = govern(Agent("Shop", model=scripted(SMALL, "Done."), tools=tools(shop)))
    with mpr.restore(mpr.episode(new_conversation=is_new).save()):
        runner(agent, conversation_id="conv_1")

    assert shop.done == [("refund", 20)] * is_new
    assert ("new_conversation=True" in caplog.text) is not is_new


def test_conversation_of_an_agent_used_as_a_tool_is_missing_history(mpr):
    shop = Shop()
    billing = Agent("Billing", model=scripted("Hello.", SMALL, "Paid."), tools=tools(shop))
    ask = billing.as_tool("ask", "Ask billing.", conversation_id="conv_1")
    with mpr.episode():
        run(govern(Agent("Front", model=scripted(*[("ask", {"input": "Go."})] * 2, "Done."), tools=[ask])))

    assert billing.model.last_call.input[-1]["output"].startswith("Error: this call was not run.")
    assert shop.done == []


@pytest.mark.parametrize("variables", [{}, {"server_conversation_tracker": object(), "run_config": None}])
def test_run_loop_that_cannot_be_read_leaves_the_history_unknown(mpr, caplog, monkeypatch, variables):
    monkeypatch.setattr(_agents_history, "_run_loop_variables", lambda: variables)
    shop = Shop()
    with mpr.episode():
        run(govern(Agent("Shop", model=scripted(SMALL, "Done."), tools=tools(shop))), conversation_id="conv_1")

    assert shop.done == []
    assert "a run loop that this mpr_client does not know" in caplog.text


@pytest.mark.parametrize("runner", [run, run_streamed])
@pytest.mark.parametrize(("limit", "verdict"), [(None, "violated"), (10, "violated"), (1, "unknown")])
def test_session_gives_its_history_or_is_known_to_hold_some_back(mpr, fake, runner, limit, verdict):
    agent = govern(Agent("Shop", model=scripted(SMALL, "Done.", SMALL, "No."), tools=tools(Shop())))
    session = SQLiteSession("1", session_settings=SessionSettings(limit=limit))
    for _ in range(2):
        with mpr.episode():
            runner(agent, session=session)
    session.close()
    mpr.flush()

    assert [decision["results"][1]["verdict"] for decision in fake.decisions] == ["satisfied", verdict]


def test_annotations_of_an_mcp_servers_tools_are_uploaded(mpr, uploaded):
    class Annotated(Server):
        async def list_tools(self, *args, **kwargs):
            hints = ToolAnnotations(read_only_hint=True)
            return [Tool(name="git_status", input_schema={"type": "object"}, annotations=hints)]

    with mpr.episode():
        run(govern(Agent("Shop", model=scripted("Done."), mcp_servers=[Annotated()], tools=tools(Shop()))))

    assert read_only_hints(uploaded()) == {"git_status": True}
