"""What was tested is what runs: generated conversations get the same verdicts on every path."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from importlib import import_module
from random import Random

import pydantic
import pytest
from django.apps import apps
from django.utils import timezone
from mcp.types import CallToolResult, TextContent

from governance.access.actors import shell
from governance.backtests import start_backtest
from governance.constraints.compiler import compile_require
from governance.constraints.recorded_calls import RecordedCalls
from governance.enforcement import live_events
from governance.models import Bundle
from memory.jobs import runner
from memory.models import Episode, Rule
from mpr_client import ToolCall, guard
from mpr_client._engine import MISSING_HISTORY, Condition
from tests import sample
from tests.scripted_model import ScriptedModel, tool_calls
from tests.sdk.adapters.agents_of_each_kind import KINDS
from tests.sdk.processes import QUIET
from tests.sdk.shop import backtested, bundle, rule

CONVERSATIONS = int(os.environ.get("MPR_TEST_CONVERSATIONS", 3))
RULES = [
    rule(1, "refund", "Limit.", "sum(calls('refund').map(c, c.args.amount)) + args.amount <= 100"),
    rule(2, "refund", "No force.", "!has(args.force) || args.force != true"),
    rule(3, "refund", "Once.", "!calls('refund').exists(c, c.args.order_id == args.order_id)", mode="shadow"),
    rule(4, "ship", "Charge first.", "calls('charge').exists(c, c.args.order_id == args.order_id)"),
    rule(5, "ship", "Look first.", "seen('order_id', args.order_id).status == 'new'", mode="shadow"),
    rule(6, "ship", "Paid.", "calls('charge').exists(c, c.result.status == 'new')", mode="shadow"),
    rule(7, "charge", "Ask first.", "user_message == 'yes'", mode="shadow"),
    rule(8, "charge", "Known.", "seen('order_id', args.order_id) != null", mode="shadow"),
    rule(9, "ping", "Plain.", "size(args) == 0 && size(calls('ping')) < 2"),
    rule(10, "ship", "Flag.", "!calls('charge').exists(c, has(c.result.isError) && c.result.isError)", mode="shadow"),
    rule(11, "ship", "Tries.", "size(history.filter(c, c.tool == tool && c.status == 'blocked')) < 2", mode="shadow"),
    rule(12, "ship", "Order.", "history[size(history) - 1].status in ['ok', 'blocked']", mode="shadow"),
    rule(13, "ship", "Sound.", "history.all(c, c.status != 'failed' || c.args.order_id != 'A')", mode="shadow"),
    rule(14, "ship", "Source.", "seen('order_id', args.order_id, 'charge').status == 'new'", mode="shadow"),
]


class Order(pydantic.BaseModel):
    order_id: str
    status: str


@dataclass
class Row:
    order_id: str
    status: str
    total: Decimal


def block(value):
    return {"type": "text", "text": json.dumps(value)}


# Each gives what the tool returns, and what a program in another language would send or log for it.
FORMS = [
    lambda order: (order, order),
    lambda order: (order, str(order)),
    lambda order: (json.dumps(order),) * 2,
    lambda order: (Order(**order), order),
    lambda order: (Row(**order, total=Decimal("1.5")), str(Row(**order, total=Decimal("1.5")))),
    lambda order: ([block({"order_id": "Z"}), block(order)],) * 2,
    lambda order: (
        CallToolResult(content=[TextContent(**block(order))]),
        {"content": [block(order)], "isError": False},
    ),
    lambda order: ({"content": [block("Found")], "structuredContent": order},) * 2,
    lambda order: ({"content": [block(order)], "isError": True},) * 2,
    lambda order: ({"error": "Declined."},) * 2,
    lambda order: (json.dumps(order)[:-3],) * 2,
    lambda order: (ConnectionError("closed"), "An error occurred while running the tool."),
]


@dataclass
class Call:
    id: str
    tool: str
    args: str
    returned: object = "pong"
    logged: object = "pong"


class Conversation:
    """Requests, each the user's words and the turns of calls that follow. It has the tools that answer them."""

    def __init__(self, seed):
        self._random, self.calls = Random(seed), {}
        self.requests = [
            (
                self._random.choice(["yes", "no"]),
                [[self._call(seed) for _ in range(self._random.randint(1, 4))] for _ in range(3)],
            )
            for _ in range(2)
        ]

    def _call(self, seed):
        choice, call_id = self._random.choice, f"call-{seed}-{len(self.calls)}"
        tool = choice(["get_order", "get_order", "charge", "charge", "ship", "ship", "refund", "refund", "ping"])
        args = {"order_id": choice("AB"), "key": call_id}
        if tool == "refund":
            args |= {
                "amount": choice([34.38, 34.20, 31.42, 60, "5"]),
                **choice([{}, {}, {"force": choice([False, True, "true"])}]),
            }
        result = choice(FORMS)({"order_id": args["order_id"], "status": choice(["new", "new", "sent"])})
        call = (
            Call(call_id, tool, choice(["", "{}"]))
            if tool == "ping"
            else Call(call_id, tool, json.dumps(args), *result)
        )
        return self.calls.setdefault(call_id, call)

    def answer(self, key):
        if isinstance(result := self.calls[key].returned, Exception):
            raise result
        return result

    @property
    def functions(self):
        def named(name):
            def tool(order_id: str, key: str, amount: float = 0, force: bool = False):
                """A tool."""
                return self.answer(key)

            tool.__name__ = name
            return tool

        def ping():
            """A tool without parameters."""
            return "pong"

        return [*map(named, ["get_order", "charge", "ship", "refund"]), ping]


@pytest.fixture
def mpr(fake, connect, monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    fake.publish(bundle(*RULES))
    return connect()


def verdicts(results):
    return [
        (each["rule"], each["verdict"]) if isinstance(each, dict) else (each.rule, each.verdict) for each in results
    ]


def through_the_sdk(mpr, conversation):
    """Each call's decision."""
    decisions = {}
    with mpr.episode() as episode:
        for words, turns in conversation.requests:
            episode.user_said(words)
            for turn in turns:
                checked = episode.check_turn([ToolCall(call.tool, call.args, call.id) for call in turn])
                for call, decision in zip(turn, checked, strict=True):
                    decisions[call.id] = decision
                    if decision.allowed:
                        episode.record(call.tool, call.args, call.returned, call_id=call.id)
    return decisions


@pytest.mark.parametrize("kind", KINDS)
def test_adapter_and_the_backtest_of_its_upload_agree_with_the_sdk(mpr, fake, kind):
    for seed in range(CONVERSATIONS):
        conversation = Conversation(f"{kind.__name__}{seed}")
        due = through_the_sdk(mpr, conversation)
        script = []
        for _, turns in conversation.requests:
            script += [*(tool_calls(*((call.tool, call.args, call.id) for call in turn)) for turn in turns), "Done."]
        with ScriptedModel(script) as model, mpr.episode() as episode:
            talk, messages = kind(model, conversation), []
            for words, _ in conversation.requests:
                messages = talk([*messages, {"role": "user", "content": words}])
        assert mpr.flush()

        logged = [each for each in fake.decisions if each["episode"] == episode.external_id]
        assert [(each["call_id"], verdicts(each["results"])) for each in logged] == [
            (call_id, verdicts(decision.results)) for call_id, decision in due.items() if decision.results
        ]
        assert backtested(fake.episodes[-1], RULES) == list(due.values())


@pytest.fixture
def client(project, api, agent):
    """An agent's API client, on a server that has the same rules."""
    body = json.dumps(bundle(*RULES)).encode()
    Bundle.objects.filter(project=project).update(body=body, digest="agreement")
    Rule.objects.bulk_create(Rule(pk=each["id"], project=project, review_at=timezone.now()) for each in RULES)
    return api(agent)


def test_live_episode_and_its_backtest_agree_with_the_sdk(mpr, client, monkeypatch):
    """Two processes take the requests, in any order."""
    due, caches, random = {each["id"]: [] for each in RULES}, [live_events._Cache(), live_events._Cache()], Random(0)

    def post(seed, action, **body):
        monkeypatch.setattr(live_events, "_cache", random.choice(caches))
        reply = client.post(f"/api/v1/live/{seed}/{action}", body)
        assert reply.status_code in (200, 201), reply.content
        return reply.json()

    for seed in range(2 * CONVERSATIONS):
        conversation = Conversation(seed)
        decisions = through_the_sdk(mpr, conversation)
        for words, turns in conversation.requests:
            for turn in turns:
                bodies = {call.id: {"tool": call.tool, "args": call.args, "call_id": call.id} for call in turn}
                for call in turn:
                    reply = post(seed, "check", **bodies[call.id], user_message=words)
                    assert verdicts(reply["results"]) == verdicts(decisions[call.id].results), call
                    for number, verdict in verdicts(reply["results"]):
                        due[number].append(verdict)
                for call in turn:
                    if decisions[call.id].allowed:
                        post(seed, "record", **bodies[call.id], result=call.logged)
        post(seed, "finish")

    for each in RULES:
        assert stored_verdicts(each["tool"], each["constraint"]["require"]) == due[each["id"]], each


def test_http_check_and_import_with_backtest_agree_with_the_sdk(mpr, project, client):
    due = {each["id"]: [] for each in RULES}
    for seed in range(5 * CONVERSATIONS):
        conversation = Conversation(seed)
        decisions, history, messages = through_the_sdk(mpr, conversation), [], []
        for words, turns in conversation.requests:
            messages.append({"role": "user", "content": words})
            for turn in turns:
                messages.append(tool_calls(*((call.tool, call.args, call.id) for call in turn)).message)
                start = len(history)
                for call in turn:
                    check = {"tool": call.tool, "args": call.args}
                    reply = client.post("/api/v1/check", {**check, "history": history, "user_message": words}).json()
                    assert verdicts(reply["results"]) == verdicts(decisions[call.id].results), call
                    history.append({**check, "status": "pending" if reply["allowed"] else "blocked"})
                    for number, verdict in verdicts(reply["results"]):
                        due[number].append(verdict)
                for call, entry in zip(turn, history[start:], strict=True):
                    result = {"role": "tool", "tool_call_id": call.id, "content": call.logged}
                    messages.append(result if entry["status"] == "pending" else {**result, "status": "blocked"})
                    if entry["status"] == "pending":
                        entry.update(status="ok", result=call.logged)
        assert client.post("/api/v1/episodes", {"messages": messages, "outcome": "passed"}).status_code == 201

    for each in RULES:
        require, counts = each["constraint"]["require"], Counter(due[each["id"]])
        assert stored_verdicts(each["tool"], require) == due[each["id"]], require
        backtest = start_backtest(actor=shell(project), tool=each["tool"], require=require, on_unknown="deny")
        runner.finish(backtest)
        backtest.refresh_from_db()
        assert (backtest.violated, backtest.unknown) == (counts["violated"], counts["unknown"])
        assert counts["satisfied"]
        assert counts["violated"]
    assert sum("unknown" in found for found in due.values()) >= 4


def stored_verdicts(tool, require):
    program = compile_require(require)
    episodes = list(Episode.objects.values_list("pk", flat=True))
    return [Condition(program).verdict(facts) for _, _, facts in RecordedCalls(tool, program).of(episodes)]


@pytest.mark.parametrize(
    ("args", "verdict"),
    [
        ("", "satisfied"),
        (" \n", "satisfied"),
        ("\ufeff{}", "satisfied"),
        ('\ufeff{"a": 1}', "violated"),
        ("null", "unknown"),
    ],
)
def test_arguments_as_text_are_read_alike(mpr, project, api, qa, args, verdict):
    require = RULES[8]["constraint"]["require"]
    sample.episode(project, ("ping", args, "pong"))

    assert mpr.episode().check("ping", args).results[0].verdict == verdict
    assert api(qa).post("/api/v1/constraints/try", {"require": require, "args": args}).json()["verdict"] == verdict
    assert stored_verdicts("ping", require) == [verdict]


def test_decimals_given_to_a_guard_add_up_as_they_are_written(mpr):
    refund = guard(tool="refund")(lambda order_id, amount: "Refunded.")
    with mpr.episode():
        assert [refund("A", Decimal(amount)) for amount in ("34.38", "34.20", "31.42")] == ["Refunded."] * 3


def test_calls_as_the_first_release_stored_them_get_todays_reading(project):
    order = {"order_id": "A", "status": "new"}
    stored_texts = [
        json.dumps({"content": [block(order)]}),
        f'{{"order_id": "Z"}}\n{json.dumps(order)}',
        str(order),
        "[]",  # Its artifact is only in the transcript.
        json.dumps({"content": [block(order)], "isError": True}),
    ]
    for text in stored_texts:
        episode = sample.episode(project, ("get_order", {}, "?"), ("ship", order, "Sent."))
        episode.calls.filter(position=0).update(result_text=text)
        if text == "[]":
            episode.transcript.messages[3]["artifact"] = order
            episode.transcript.save()
    for format_name in ("openai-chat", "otel-genai"):
        episode = sample.episode(project, ("ping", "", "pong"))
        Episode.objects.filter(pk=episode.pk).update(format=format_name)

    for operation in import_module("memory.migrations.0004_one_reading_of_calls").Migration.operations:
        operation.code(apps, None)

    assert stored_verdicts("ship", "seen('order_id', 'A') != null") == ["satisfied"] * 4 + ["violated"]
    assert stored_verdicts("ping", "!has(args.limit)") == ["satisfied", "unknown"]


def test_stored_episode_with_missing_history_is_unknown_and_adds_no_tool(project):
    sample.episode(project, (MISSING_HISTORY, {}, "It began elsewhere."), sample.refund(5))

    assert stored_verdicts("refund", "size(calls('refund')) == 0") == ["unknown"]
    assert [tool.name for tool in project.tools.all()] == ["refund"]
