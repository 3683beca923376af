"""`mpr-hook` on events as Claude Code documents them. Real processes are in tests/services/test_gateways.py."""

import io
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from mpr_client._gateways import hook_session, limits
from mpr_client._gateways.hook import main
from reflection.ingest.erasure import erase_episode
from tests import sample
from tests.sdk.fake_server import TOKEN, problem
from tests.sdk.processes import hook_event
from tests.sdk.shop import ASKING_RULES, LIMIT, ONCE, RULES, UNSHIPPED, backtested, bundle, calls_of, rule

SMALL = {"order_id": "A1", "amount": 20}
LARGE = {"order_id": "A2", "amount": 900}


@dataclass
class Outcome:
    status: int
    reply: dict | None
    error: str


class Hook:
    def __init__(self, monkeypatch, capsys):
        self.monkeypatch, self.capsys = monkeypatch, capsys

    def run(self, stdin):
        self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status, printed = main(), self.capsys.readouterr()
        return Outcome(status, json.loads(printed.out) if printed.out else None, printed.err)

    def send(self, name, **fields):
        outcome = self.run(hook_event(name, **fields).encode())
        assert outcome.status == 0, outcome.error
        return outcome.reply

    def denial(self, tool, args, call_id, **fields):
        """Why the call is denied. It is empty where the hook gave no decision."""
        reply = self.send("PreToolUse", tool_name=tool, tool_input=args, tool_use_id=call_id, **fields)
        if reply is None:
            return ""
        assert reply["hookSpecificOutput"].items() >= {("hookEventName", "PreToolUse"), ("permissionDecision", "deny")}
        return reply["hookSpecificOutput"]["permissionDecisionReason"]

    def done(self, tool, args, call_id, result="Done.", **fields):
        self.send("PostToolUse", tool_name=tool, tool_input=args, tool_use_id=call_id, tool_response=result, **fields)


@pytest.fixture
def hook(fake, tmp_path, monkeypatch, capsys):
    for name, value in {"MPR_URL": fake.url, "MPR_TOKEN": TOKEN, "MPR_DATA_DIR": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "argv", ["mpr-hook"])
    return Hook(monkeypatch, capsys)


def test_session_is_advised_checked_and_uploaded_as_its_checks_saw_it(hook, fake):
    fake.found, order = RULES[:1], {"order_id": "A1"}
    assert hook.send("SessionStart", source="startup") is None
    advice = hook.send("UserPromptSubmit", prompt="I want my money back. \ud83d")["hookSpecificOutput"]
    assert advice["hookEventName"] == "UserPromptSubmit"
    assert LIMIT in advice["additionalContext"]

    assert UNSHIPPED in hook.denial("cancel_order", order, "t1")
    assert not hook.denial("get_order", order, "t2")
    hook.done("get_order", order, "t2", [{"type": "text", "text": '{"order_id": "A1", "status": "pending"}'}])
    assert not hook.denial("cancel_order", order, "t3")
    hook.done("cancel_order", order, "t3", "")
    hook.send("Stop", stop_hook_active=False, last_assistant_message="It is cancelled.")
    assert ([each["call_id"] for each in fake.decisions], fake.episodes) == (["t1", "t3"], [])
    hook.send("SessionEnd", reason="other")

    [episode] = fake.episodes
    assert calls_of(episode) == [("cancel_order", "blocked"), ("get_order", "ok"), ("cancel_order", "ok")]
    assert [decision.allowed for decision in backtested(episode)] == [False, True, True]
    assert (episode["external_id"], episode["retrieved"]) == ("abc123", [{"rule": 1, "step": 1}])
    assert episode["messages"][-1]["content"] == "It is cancelled."
    assert len(fake.decisions) == 2


def test_rules_read_the_prompt_and_every_earlier_call(hook, fake):
    retries = rule(1, "Bash", "Stop retrying.", "history.filter(c, c.status != 'ok').size() < 2")
    fake.publish(bundle(retries, rule(2, "Bash", "Ask first.", "user_message.contains('yes')")))
    hook.send("UserPromptSubmit", prompt="no")
    assert "Ask first." in hook.denial("Bash", {}, "t1")
    hook.send("UserPromptSubmit", prompt="yes")
    assert not hook.denial("Bash", {}, "t2")
    hook.send("PostToolUseFailure", tool_name="Bash", tool_input={}, tool_use_id="t2", error="Exit code 1")

    assert "Stop retrying." in hook.denial("Bash", {}, "t3")


@pytest.mark.parametrize(
    ("agent", "name", "fields", "may_repeat"),
    [
        (None, "PostToolUse", {"tool_response": {}}, False),
        (None, "PostToolUse", {"tool_response": {"content": [], "isError": True}}, True),
        (None, "PostToolUseFailure", {"error": "No funds."}, True),
        (None, "PermissionDenied", {"reason": "Risky."}, True),
        (None, "PostToolBatch", {"tool_calls": [{"tool_use_id": "t1"}]}, True),
        (None, "PostToolBatch", {"tool_calls": [{"tool_use_id": "t0"}]}, False),
        (None, "UserPromptSubmit", {"prompt": "Try again."}, True),
        (None, "Stop", {}, True),
        (None, "SessionEnd", {}, True),
        (None, "SessionStart", {"source": "resume"}, True),
        (None, "SessionStart", {"source": "compact"}, False),
        (None, "SubagentStop", {"agent_id": "helper"}, False),
        (None, "SubagentStop", {}, False),
        (None, "Notification", {}, False),
        ("helper", "SubagentStop", {"agent_id": "helper"}, True),
        ("helper", "Stop", {"background_tasks": [{"id": "helper"}]}, False),
        ("helper", "Stop", {"background_tasks": []}, True),
    ],
)
def test_allowed_call_counts_until_it_fails_or_can_get_no_result(hook, agent, name, fields, may_repeat):
    assert not hook.denial("refund", SMALL, "t1", agent_id=agent)
    assert ONCE in hook.denial("refund", SMALL, "t2")

    hook.send(name, tool_name="refund", tool_input=SMALL, tool_use_id="t1", **fields)

    assert (not hook.denial("refund", SMALL, "t3")) is may_repeat


@pytest.mark.parametrize("given_up_first", [False, True])
def test_interrupted_call_may_have_run_and_stays_pending(hook, fake, given_up_first):
    hook.denial("refund", SMALL, "t1")
    if given_up_first:
        hook.send("Stop")
    hook.send("PostToolUseFailure", tool_name="refund", tool_input=SMALL, tool_use_id="t1", is_interrupt=True)
    hook.send("UserPromptSubmit", prompt="Try again.")

    assert ONCE in hook.denial("refund", SMALL, "t2")
    hook.send("SessionEnd")
    assert calls_of(fake.episodes[0]) == [("refund", "pending"), ("refund", "blocked")]


def test_late_result_overrules_a_presumed_refusal(hook, fake):
    hook.denial("refund", SMALL, "t1")
    hook.send("Stop")
    hook.done("refund", SMALL, "t1")

    assert ONCE in hook.denial("refund", SMALL, "t2")
    hook.send("SessionEnd")
    assert calls_of(fake.episodes[0]) == [("refund", "ok"), ("refund", "blocked")]


def test_repeated_event_is_one_call_and_a_host_may_give_no_ids(hook, fake):
    assert [hook.denial("refund", SMALL, "t1") for _ in range(2)] == ["", ""]
    assert LIMIT in hook.denial("refund", LARGE, "t1")
    for _ in range(2):
        hook.done("refund", SMALL, "t1")
        hook.denial("Read", {}, None)
    for _ in range(2):
        hook.done("Read", {}, None)
    hook.send("SessionEnd")

    assert calls_of(fake.episodes[0]) == [("refund", "ok"), ("refund", "blocked"), ("Read", "ok"), ("Read", "ok")]


def test_repeated_denial_is_recorded_once_unless_the_id_is_used_afresh(hook, fake):
    order = {"order_id": "A1"}
    assert [UNSHIPPED in hook.denial("cancel_order", order, "t1") for _ in range(2)] == [True, True]
    hook.done("get_order", order, "t1", {"order_id": "A1", "status": "pending"})
    assert not hook.denial("cancel_order", order, "t1")
    hook.send("SessionEnd")

    assert [status for _, status in calls_of(fake.episodes[0])] == ["blocked", "ok", "failed"]
    assert len(fake.decisions) == 2


@pytest.mark.parametrize("state", ["allowed", "denied"])
def test_hook_that_is_configured_twice_asks_once(hook, fake, state):
    def check(_):
        event = json.loads(hook_event("PreToolUse", tool_name="refund", tool_input=LARGE, tool_use_id="t1"))
        return hook_session.handle(event, fake.url, TOKEN)

    fake.publish(bundle(*ASKING_RULES))
    hook.send("SessionStart", source="startup")
    fake.hold["state"], fake.faults = state, {"holds": lambda _: time.sleep(0.2)}
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(check, range(2))
    hook.send("SessionEnd")

    assert (one, one is None) == (other, state == "allowed")
    assert (len(fake.sent_to("holds")), len(calls_of(fake.episodes[0]))) == (1, 1)


def test_held_attempt_is_no_repeat_once_a_person_allows_it(hook, fake, monkeypatch):
    monkeypatch.setenv("MPR_WAIT_SECONDS", "0")
    fake.publish(bundle(*ASKING_RULES, rule(9, "refund", "No repeats.", "!history.exists(c, c.args == args)")))
    assert "waits for a person" in hook.denial("refund", LARGE, "t1")

    fake.hold["state"] = "allowed"
    assert not hook.denial("refund", LARGE, "t2")


def test_resumed_session_keeps_its_history_and_its_episode_grows(hook, fake, api, agent, project):
    hook.denial("refund", SMALL, "t1")
    hook.done("refund", SMALL, "t1")
    for _ in range(2):
        hook.send("SessionEnd")
        hook.send("SessionStart", source="resume")
    assert ONCE in hook.denial("refund", SMALL, "t2", agent_id="helper")
    assert not hook.denial("refund", SMALL, "t1", session_id="../another")
    hook.send("SessionEnd")

    replies = [api(agent).post("/api/v1/episodes", episode, format="json") for episode in fake.episodes]
    assert [reply.status_code for reply in replies] == [201, 200]
    assert project.episodes.get().calls.count() == 2

    first, grown = ({**episode, "external_id": "ticket-812"} for episode in fake.episodes)
    replies = [api(agent).post("/api/v1/episodes", episode) for episode in ({**first, "metadata": {}}, grown)]
    assert [reply.status_code for reply in replies] == [201, 409]


def test_resumed_session_does_not_bring_back_what_was_redacted(hook, fake, api, agent, admin, project):
    def upload(episode):
        return api(agent).post("/api/v1/episodes", episode, format="json").status_code

    hook.send("UserPromptSubmit", prompt="I am Jane Roe.")
    hook.done("find", {"name": "Jane Roe"}, "t1", "Jane Roe has one order.")
    hook.send("SessionEnd")
    upload(fake.episodes[0])
    erase_episode(actor=admin, episode=sample.episode(project), reason="She asked.", redact=["Jane Roe"])
    hook.done("refund", SMALL, "t2")
    hook.send("SessionEnd")
    first, grown = fake.episodes
    shifted = grown | {"messages": [{"role": "system", "content": "Be kind."}, *grown["messages"]]}

    assert [upload(episode) for episode in (grown, grown, first, shifted)] == [200, 200, 200, 409]
    episode = project.episodes.get(external_id="abc123")
    assert (episode.request, episode.step_count) == ("I am [redacted 1].", 5)
    assert "Jane" not in repr([episode.transcript.messages, *episode.calls.values()])


def test_fork_has_unknown_earlier_calls(hook):
    hook.send("SessionStart", source="fork")

    assert "earlier calls are not known" in hook.denial("refund", SMALL, "t1")
    assert not hook.denial("Read", {}, "t2")


def test_next_session_uploads_one_that_was_killed_and_deletes_old_ones(hook, fake, tmp_path):
    hook.denial("refund", SMALL, "t1")
    [journal] = tmp_path.rglob("*.sqlite3")
    assert journal.parent.stat().st_mode & 0o077 == 0
    states = []
    for idle in (0, hook_session.IDLE_SECONDS, hook_session.KEPT_SECONDS):
        os.utime(journal, (0, time.time() - idle - 1))
        hook.send("SessionStart", source="startup", session_id="next")
        states.append((len(fake.episodes), len(fake.decisions), journal.exists()))

    assert states == [(0, 0, True), (1, 1, True), (1, 1, False)]


def test_long_prompts_and_arguments_are_cut_to_fit(hook, fake, monkeypatch):
    monkeypatch.setattr(limits, "EPISODE_BYTES", 5000)
    hook.send("UserPromptSubmit", prompt="p" * 9000)
    hook.done("Edit", {"path": "a.txt", "edits": [{"new": "x" * 9000}]}, "t1")
    hook.done("Edit", "y" * 9000, "t2")
    hook.send("SessionEnd")

    [request], [episode] = fake.sent_to("episodes"), fake.episodes
    assert len(request["body"]) <= 5000
    args = json.loads(episode["messages"][1]["tool_calls"][0]["function"]["arguments"])
    assert (args["path"], args["edits"][0]["new"].lstrip("x")) == ("a.txt", limits.CUT)


def test_dropped_episode_fails_the_hook_so_that_the_host_shows_it(hook, fake):
    fake.faults = {"episodes": problem(413, "Too many steps.")}
    hook.done("Read", {}, "t1")

    outcome = hook.run(hook_event("SessionEnd").encode())

    assert (outcome.status, "An upload was dropped" in outcome.error) == (1, True)


def test_rules_are_fetched_again_only_when_they_are_due(hook, fake, monkeypatch):
    assert not hook.denial("Read", {}, "t1")
    fake.publish(bundle(rule(1, "Read", "No reading.", "false"), revision=2))
    assert not hook.denial("Read", {}, "t2")
    monkeypatch.setattr(hook_session, "REFRESH_SECONDS", 0)

    assert "No reading." in hook.denial("Read", {}, "t3")


def test_outage_changes_no_verdict_and_loses_nothing(hook, fake):
    outage = dict.fromkeys(("bundle", "rules/search", "episodes", "decisions"), problem(503, "Down."))
    fake.faults = outage
    assert "No rules are loaded" in hook.denial("Read", {}, "t0", session_id="first")
    fake.faults = {}
    assert not hook.denial("Read", {}, "t1", session_id="first")

    fake.faults = outage
    reply = hook.send("UserPromptSubmit", prompt="I want my money back.")
    assert "Down." in reply["systemMessage"]
    assert LIMIT in reply["hookSpecificOutput"]["additionalContext"]
    assert LIMIT in hook.denial("refund", LARGE, "t1")
    hook.send("SessionEnd")

    fake.faults = {}
    hook.send("SessionStart", source="startup", session_id="third")
    assert ([each["external_id"] for each in fake.episodes], len(fake.decisions)) == (["abc123"], 1)


@pytest.mark.parametrize(
    ("stdin", "cause"),
    [
        (b"", "not JSON"),
        (b"\xff{", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[]", "no hook_event_name"),
        (hook_event("PreToolUse", tool_input={}).encode(), "no tool_name"),
        (hook_event("PreToolUse", tool_name="Read").encode(), "no tool_input"),
        (hook_event("PreToolUse", tool_name="Read", tool_input={}, session_id=None).encode(), "no session_id"),
    ],
    ids=range(7),
)
def test_event_that_cannot_be_read_blocks_with_the_cause(hook, stdin, cause):
    outcome = hook.run(stdin)

    assert (outcome.status, outcome.reply) == (2, None)
    assert cause in outcome.error


@pytest.mark.parametrize("fault", ["MPR_TOKEN", "not a database", "ZeroDivisionError"])
def test_fault_of_ours_blocks_a_call_and_nothing_else(hook, monkeypatch, tmp_path, fault):
    hook.send("SessionStart", source="startup")
    if fault == "MPR_TOKEN":
        monkeypatch.delenv(fault)
    elif fault == "not a database":
        next(tmp_path.rglob("*.sqlite3")).write_text("Spoilt." * 100)
    else:
        monkeypatch.setattr(hook_session, "Session", lambda *_: 1 / 0)

    for name in hook_session.ACTIONS:
        outcome = hook.run(hook_event(name, tool_name="Read", tool_input={}, prompt="Hello").encode())
        assert outcome.status == (2 if name == "PreToolUse" else 1)
        assert fault in outcome.error
