"""What the proxy does with each kind of message. Real clients and servers are in tests/services/test_gateways.py."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import anyio
import httpx2
import pytest
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from mpr_client._gateways import limits, proxy, proxy_transports
from mpr_client._gateways.proxy_relay import Relay
from tests.sdk.shop import ASKING_RULES, LIMIT, ONCE, RULES, backtested, bundle, calls_of, read_only_hints

SMALL = {"order_id": "A1", "amount": 20}


def message(**fields):
    return SessionMessage(jsonrpc_message_adapter.validate_python({"jsonrpc": "2.0", **fields}))


def text(words, **fields):
    return {"content": [{"type": "text", "text": words}], **fields}


class Ends:
    """Plays the host and the server, and keeps what each of them gets."""

    def __init__(self, episode):
        self.episode, self.at_host, self.at_server = episode, [], []

    @asynccontextmanager
    async def relaying(self):
        def into(received):
            async def send(item):
                received.append(item.message.model_dump(exclude_unset=True))

            return send

        async with anyio.create_task_group() as tasks:
            self.relay = Relay(self.episode._checker, into(self.at_host), into(self.at_server), tasks, 0)
            yield

    def play(self, *script):
        """A message with a method is the host's, and any other is the server's."""

        async def run():
            async with self.relaying():
                for fields in script:
                    await (self.relay.from_host if "method" in fields else self.relay.from_upstream)(message(**fields))

        asyncio.run(run())
        self.episode.finish()

    def reached_server(self):
        return [each.get("id") for each in self.at_server]

    def answer_to(self, number):
        [reply] = [each for each in self.at_host if each["id"] == number]
        return reply.get("result") or reply["error"]


@pytest.fixture
def ends(mpr):
    return Ends(mpr.episode())


def call(number, tool, args, **params):
    return {"id": number, "method": "tools/call", "params": {"name": tool, "arguments": args, **params}}


def test_second_of_two_parallel_calls_is_a_tool_error_and_the_backtest_agrees(ends, uploaded):
    ends.play(call(1, "refund", SMALL), call("1", "refund", SMALL), {"id": 1, "result": text("Done.", extra=1)})

    assert ends.reached_server() == [1]
    assert ends.answer_to(1) == text("Done.", extra=1)
    assert ends.answer_to("1")["isError"]
    assert ONCE in ends.answer_to("1")["content"][0]["text"]
    assert calls_of(uploaded()) == [("refund", "ok"), ("refund", "blocked")]
    assert [decision.allowed for decision in backtested(uploaded())] == [True, False]


@pytest.mark.parametrize(
    ("after", "may_repeat"),
    [
        ({"id": 1, "result": text("No funds.", isError=True)}, True),
        ({"id": 1, "error": {"code": -32000, "message": "No funds."}}, True),
        ({"id": 1, "error": {"code": -32700, "message": "Server response contains undecodable text"}}, False),
        ({"method": "notifications/cancelled", "params": {"requestId": 1}}, False),
    ],
)
def test_failed_call_may_be_repeated_and_a_cancelled_one_may_have_run(ends, after, may_repeat):
    late = {"id": 1, "error": {"code": 0, "message": "Request cancelled"}}
    ends.play(call(1, "refund", SMALL), after, late, call(2, "refund", SMALL))

    assert (2 in ends.reached_server()) is may_repeat


def streamed(events):
    return httpx2.Response(200, headers={"content-type": "text/event-stream"}, text=events)


NO_FUNDS = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "No funds."}}


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (httpx2.ConnectError("scripted"), "failed"),
        (httpx2.Response(429, text="Slow down."), "failed"),
        (httpx2.Response(200, json=NO_FUNDS), "failed"),
        (httpx2.Response(500, json=NO_FUNDS), "failed"),
        (streamed(f"data: {json.dumps(NO_FUNDS)}\n\n"), "failed"),
        (httpx2.ReadError("scripted"), "pending"),
        (httpx2.Response(504, text="Timed out."), "pending"),
        (httpx2.Response(502, json={"error": "Bad gateway."}), "pending"),
        (httpx2.Response(202), "pending"),
        (httpx2.Response(200, html="<p>Done.</p>"), "pending"),
        (httpx2.Response(200, json={"done": True}), "pending"),
        (streamed("data: {\n\n"), "pending"),
        (streamed("id: 1\nretry: 0\ndata:\n\n"), "pending"),
    ],
)
def test_call_over_http_fails_only_if_it_never_left_or_the_server_says_so(ends, uploaded, monkeypatch, answer, status):
    async def send(_, request):
        if request.method == "GET":
            raise httpx2.ConnectError("scripted")
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def run():
        async with proxy_transports.http_upstream("http://127.0.0.1/mcp", {}) as (replies, requests), ends.relaying():
            await ends.relay.from_host(message(**call(1, "refund", SMALL)))
            await requests.send(message(**ends.at_server[0]))
            await ends.relay.from_upstream(await replies.receive())

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", send)
    asyncio.run(run())
    ends.episode.finish()

    assert ends.answer_to(1)["message"]
    assert calls_of(uploaded()) == [("refund", status)]


@pytest.mark.parametrize(
    "result",
    [
        text('{"order_id": "A1", "status": "pending"}'),
        text("Found it.", structuredContent={"order_id": "A1", "status": "pending"}),
        {
            "content": [
                {"type": "image", "data": "QUJD", "mimeType": "image/png"},
                {"type": "resource", "resource": {"uri": "shop://A1", "text": '{"order_id":"A1","status":"pending"}'}},
            ]
        },
    ],
)
def test_rules_read_the_data_in_a_result(ends, uploaded, result):
    ends.play(call(1, "get_order", None), {"id": 1, "result": result}, call(2, "cancel_order", {"order_id": "A1"}))

    assert ends.reached_server() == [1, 2]
    assert ends.answer_to(1) == result
    assert "QUJD" not in json.dumps(uploaded())


def test_held_call_that_the_host_cancels_is_recorded_as_blocked(fake, mpr, uploaded):
    fake.publish(bundle(*ASKING_RULES, revision=2))
    mpr.refresh()
    ends = Ends(mpr.episode())
    cancel = {"method": "notifications/cancelled", "params": {"requestId": 1}}
    ends.play(call(1, "refund", {**SMALL, "amount": 900}), cancel)

    assert (ends.at_server, ends.at_host) == ([], [])
    assert calls_of(uploaded()) == [("refund", "blocked")]


def test_call_that_cannot_be_checked_never_reaches_the_server(ends):
    without_id = {"method": "tools/call", "params": {"name": "refund", "arguments": SMALL}}
    ends.play(without_id, call(1, ["refund"], SMALL), call(2, "refund", "{}"), {"id": 3, "method": "tools/call"})

    assert ends.at_server == []
    assert [ends.answer_to(number)["code"] for number in (1, 2, 3)] == [-32602] * 3


def test_request_that_is_sent_again_with_the_users_input_is_one_call(ends, uploaded):
    ends.play(
        call(1, "refund", SMALL),
        {"id": 1, "result": {"resultType": "input_required", "requestState": "s"}},
        call(2, "refund", {**SMALL, "amount": 900}, requestState="s"),
        call(3, "refund", SMALL, requestState="s"),
        call(4, "refund", SMALL, requestState="s"),
        {"id": 3, "result": text("Done.")},
    )

    assert ends.reached_server() == [1, 3]
    assert calls_of(uploaded()) == [("refund", "ok"), ("refund", "blocked"), ("refund", "blocked")]


@pytest.mark.parametrize(
    ("started", "method", "reply", "status"),
    [
        ({"task": {"taskId": "t"}}, "tasks/result", text("Done."), "ok"),
        ({"task": {"taskId": "t"}}, "tasks/get", {"status": "working"}, "pending"),
        ({"task": {"taskId": "t"}}, "tasks/get", {"status": "failed"}, "failed"),
        ({"resultType": "task", "taskId": "t"}, "tasks/get", {"status": "completed", "result": text("Done.")}, "ok"),
    ],
)
def test_call_that_runs_as_a_task_ends_with_the_task(ends, uploaded, started, method, reply, status):
    poll = {"id": 2, "method": method, "params": {"taskId": "t"}}
    ends.play(call(1, "refund", SMALL), {"id": 1, "result": started}, poll, {"id": 2, "result": reply})

    assert calls_of(uploaded()) == [("refund", status)]


@pytest.mark.parametrize(
    ("theirs", "ours"), [("search", "retrieve_policy"), ("retrieve_policy", "mpr_retrieve_policy")]
)
def test_policy_tool_is_listed_once_and_leaves_the_server_its_own_name(ends, fake, uploaded, theirs, ours):
    fake.found = RULES[:1]
    first = {"tools": [{"name": theirs, "inputSchema": {"type": "object"}}], "nextCursor": "2"}
    ends.play(
        {"id": 1, "method": "tools/list"},
        {"id": 1, "result": first},
        {"id": 2, "method": "tools/list", "params": {"cursor": "2"}},
        {"id": 2, "result": {"tools": [{"name": "refund", "inputSchema": {"type": "object"}}]}},
        call(3, theirs, {"query": "money"}),
        call(4, ours, {"query": "money"}),
        call(5, ours, {}),
    )

    assert ends.answer_to(1) == first
    assert [tool["name"] for tool in ends.answer_to(2)["tools"]] == ["refund", ours]
    assert ends.reached_server() == [1, 2, 3]
    assert LIMIT in ends.answer_to(4)["content"][0]["text"]
    assert ends.answer_to(5)["isError"]
    assert [tool["name"] for tool in uploaded()["tools"]] == [theirs, "refund"]
    assert [given["rule"] for given in uploaded()["retrieved"]] == [1]


def test_episode_over_the_limit_loses_only_the_ends_of_its_longest_results(mpr, uploaded, monkeypatch):
    monkeypatch.setattr(limits, "EPISODE_BYTES", 5000)
    with mpr.episode() as episode:
        episode.record("read", {}, "я" * 9000)
        episode.record("read", {}, "Short.")
        limits.fit_to_upload(episode._checker.recording)

    long, short = (step["content"] for step in uploaded()["messages"] if step["role"] == "tool")
    assert (long, short) == ("я" * 1125 + limits.CUT, "Short.")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give either --upstream"),
        (["--upstream", "http://127.0.0.1/mcp", "--", "server"], "give either --upstream"),
        (["--upstream", "localhost:8000"], "must be an address"),
        (["--upstream", "http://127.0.0.1/mcp", "--header", "Bearer s3cret"], "one line of ASCII"),
        (["--upstream", "http://127.0.0.1/mcp", "--header", "Key: ${UNSET_KEY}"], "'UNSET_KEY' is not set"),
        (["--header", "Key: s3cret", "--", sys.executable], "--header goes with --upstream"),
        (["--", "no-such-server"], "no-such-server is not found"),
        (["--", sys.executable, "--url"], "set MPR_URL and MPR_TOKEN"),
    ],
)
def test_command_names_what_is_wrong_with_its_arguments(monkeypatch, capsys, arguments, cause):
    monkeypatch.delenv("MPR_TOKEN", raising=False)
    monkeypatch.setattr(sys, "argv", ["mpr-proxy", *arguments])

    with pytest.raises(SystemExit, match="2"):
        proxy.main()
    error = capsys.readouterr().err
    assert cause in error
    assert "s3cret" not in error


def test_annotations_of_listed_tools_are_uploaded(ends, uploaded):
    hints = {"git_status": {"readOnlyHint": True}, "get_lock": {"destructiveHint": True}, "refund": None}
    listed = [{"name": name, "inputSchema": {"type": "object"}, "annotations": hints[name]} for name in hints]
    ends.play({"id": 1, "method": "tools/list"}, {"id": 1, "result": {"tools": listed}}, call(2, "refund", SMALL))

    assert read_only_hints(uploaded()) == {"git_status": True, "get_lock": False}
