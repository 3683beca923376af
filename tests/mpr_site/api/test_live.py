import io
import json
import shutil
import subprocess
from datetime import timedelta
from urllib.parse import quote

import pytest
from django.db import OperationalError
from django.utils import timezone

from governance.access.tokens import issue_token
from governance.constraints.compiler import compile_require
from governance.constraints.replay import example_from, facts_from, replay
from governance.enforcement import live_events
from governance.enforcement.decisions import call_of
from governance.enforcement.holds import decide_hold
from governance.models import Decision, Hold
from memory import limits
from memory.episodes.transcripts import stated_calls
from memory.models import Episode, LiveEpisode, LiveEvent
from mpr_client._engine import Condition
from mpr_site.api.checks import with_quick_checks
from reflection.ingest.erasure import erase_episode
from reflection.tasks import finish_idle_episodes
from tests import sample
from tests.conftest import ROOT
from tests.reflection.ingest.remains import tables_holding

REFUND = {"tool": "refund", "args": {"order_id": "A1"}}
OTHER = {"tool": "refund", "args": {"order_id": "B2"}}


@pytest.fixture
def live(api, agent, qa, reviewer):
    """`live(action, body)` posts to an episode of a project in which an order is refunded only once."""
    sample.rule(qa, reviewer, mode="enforced", constraint=sample.ONLY_ONCE)
    client = api(agent)

    def post(action, body=None, episode="chat-1", **fields):
        path = f"/api/v1/live/{quote(episode, safe='')}/{action}"
        return client.generic("POST", path, json.dumps(fields | body if fields else body or {}), "application/json")

    return post


def allowed(reply):
    return reply.json()["allowed"]


def calls():
    return list(Episode.objects.get().calls.order_by("position").values_list("tool", "status", "result_text"))


def secret_of(agent):
    return issue_token(actor=agent, member=agent.project.members.get(user=agent.user), role="agent")


def forget_cache(monkeypatch):
    monkeypatch.setattr(live_events, "_cache", live_events._Cache())


def test_allowed_call_is_pending_until_it_fails_and_only_in_its_own_episode(live):
    assert allowed(live("check", REFUND))
    assert not allowed(live("check", REFUND))
    assert allowed(live("check", REFUND, episode="chat-2"))

    assert live("record", REFUND, result="Declined.", status="failed").status_code == 200

    assert allowed(live("check", REFUND))


def test_finished_episode_has_its_calls_and_decisions_and_takes_feedback(live, api, qa):
    live("record", {"tool": "get_order", "args": '{"order_id": "A1"}', "result": {"total": 40}})
    live("check", REFUND, user_message="Refund me.", context={"tier": "gold"})
    denial = live("check", REFUND, user_message="Refund me.").json()["message"]
    live("record", REFUND, result="odd \x00 \ud800")
    live("check", OTHER, call_id="c9", user_message="That too.")

    reply = live("finish", {"outcome": "failed"})

    episode = Episode.objects.get(pk=reply.json()["id"], external_id="chat-1", outcome="failed", request="Refund me.")
    assert reply.status_code == 201
    assert calls() == [
        ("get_order", "ok", '{"total": 40}'),
        ("refund", "ok", "odd \x00 \ud800"),
        ("refund", "blocked", denial),
        ("refund", "pending", None),
    ]
    assert [each["content"] for each in episode.transcript.messages if each["role"] == "user"] == [
        "Refund me.",
        "That too.",
    ]
    assert episode.transcript.context == {"tier": "gold"}
    assert [call_of(each)[1].position for each in Decision.objects.order_by("pk")] == [1, 2, 3]
    assert episode.reflections.count() == 1
    assert api(qa).post(f"/api/v1/episodes/{episode.pk}/feedback", {"text": "Ask first."}).status_code == 201
    assert not LiveEpisode.objects.exists()


def test_repeats_change_nothing_also_after_a_restart(live, monkeypatch):
    requests = [
        ("check", REFUND | {"call_id": "a"}),
        ("check", REFUND | {"call_id": "b"}),
        ("record", REFUND | {"call_id": "a", "result": "Done."}),
        ("record", OTHER | {"call_id": "c", "result": "Done."}),
    ]
    first = [live(*request).json() for request in requests]

    assert [live(*request).json() for request in requests] == first
    forget_cache(monkeypatch)
    assert [live(*request).json() for request in requests] == first
    assert live("check", REFUND | {"args": '{ "order_id" : "A1" }'}, call_id="a").json() == first[0]

    finishes = [live("finish"), live("finish")]
    assert [(each.status_code, each.json()) for each in finishes] == [(s, finishes[0].json()) for s in (201, 200)]
    assert [status for _, status, _ in calls()] == ["ok", "blocked", "ok"]
    assert Decision.objects.count() == 2


def test_call_id_of_another_call_is_refused(live):
    live("check", REFUND, call_id="a")
    live("record", REFUND, call_id="a", result="Done.")
    live("record", OTHER, call_id="b", result="Done.")
    live("check", {"tool": "pay", "args": {"all": 1}}, call_id="c")

    for reply in (
        live("check", OTHER, call_id="a"),
        live("check", REFUND | {"tool": "ship"}, call_id="a"),
        live("record", OTHER, call_id="a", result="Done."),
        live("record", REFUND, call_id="a", result="Other."),
        live("check", OTHER, call_id="b"),
        live("check", {"tool": "pay", "args": {"all": True}}, call_id="c"),
    ):
        assert (reply.status_code, reply.json()["errors"][0]["field"]) == (409, "call_id")


def test_call_that_ran_although_it_was_blocked_counts(live):
    live("check", REFUND, call_id="a")
    assert not allowed(live("check", REFUND, call_id="b"))
    live("record", REFUND, call_id="a", status="failed")

    live("record", REFUND, call_id="b", result="Done.")

    assert not allowed(live("check", REFUND))


@pytest.mark.parametrize(("action", "last"), [("allow", "pending"), ("deny", "blocked")])
def test_held_call_gets_the_reviewers_answer_when_it_is_checked_again(live, qa, reviewer, action, last):
    sample.rule(qa, reviewer, mode="enforced", title="Ask", constraint=sample.CONSTRAINT | {"on_violation": "ask"})
    call = {"tool": "refund", "args": {"order_id": "A1", "amount": 900}, "call_id": "a"}
    waiting = live("check", call, user_message="All of it.").json()
    hold = Hold.objects.get(pk=waiting["hold"]["id"], episode_key="chat-1")
    assert (waiting["allowed"], hold.messages[0]["content"]) == (False, "All of it.")
    assert live("check", call).json() == waiting

    decide_hold(actor=reviewer, hold=hold, action=action)

    answer = live("check", call).json()
    assert answer["allowed"] == (action == "allow")
    assert live("check", call).json() == answer
    live("finish")
    assert [status for _, status, _ in calls()] == ["blocked", last]
    assert {call_of(each)[1].position for each in Decision.objects.all()} == {0, 1}


@pytest.mark.parametrize("call_id", ["a", None])
def test_held_attempt_is_not_in_the_history_live_or_replayed(live, qa, reviewer, call_id):
    sample.rule(qa, reviewer, mode="enforced", title="Ask", constraint=sample.CONSTRAINT | {"on_violation": "ask"})
    no_repeat = sample.ONLY_ONCE | {"require": "!history.exists(c, c.tool == tool && c.args.order_id == args.order_id)"}
    sample.rule(qa, reviewer, mode="enforced", title="No repeats", constraint=no_repeat)
    call = {"tool": "refund", "args": {"order_id": "A1", "amount": 900}, "call_id": call_id}
    assert [live("check", call).json()["hold"]["state"] for _ in range(2)] == ["waiting"] * 2

    decide_hold(actor=reviewer, hold=Hold.objects.get(), action="allow")

    assert allowed(live("check", call))
    live("finish")
    recorded = stated_calls(Episode.objects.get().transcript.messages)
    assert [len(facts.history) for _, facts in replay(recorded)] == [0] * len(recorded)
    assert example_from(recorded, recorded[-1])["history"] == []


def test_finishing_expires_the_episodes_waiting_holds(live, qa, reviewer):
    sample.rule(qa, reviewer, mode="enforced", title="Ask", constraint=sample.CONSTRAINT | {"on_violation": "ask"})
    for episode in ("chat-1", "chat-2"):
        live("check", {"tool": "refund", "args": {"order_id": "A1", "amount": 900}}, episode=episode)

    live("finish")

    assert {hold.episode_key: hold.state for hold in Hold.objects.all()} == {"chat-1": "expired", "chat-2": "waiting"}


def test_context_that_changed_between_checks_is_unknown_afterwards(live):
    live("record", OTHER, result="Done.")
    live("check", REFUND, context={"who": "ann", "tier": "gold", "flag": 1})
    live("check", REFUND, context={"who": "bob", "tier": "gold", "flag": True, "late": 1})
    live("finish")

    facts = facts_from({"context": Episode.objects.get().transcript.context})
    for require, verdict in {
        'context.tier == "gold"': "satisfied",
        'context.who == "ann"': "unknown",
        'has(context.who) && context.who != "bob"': "unknown",
        "context.flag == true": "unknown",
        "context.late == 2": "unknown",
    }.items():
        assert Condition(compile_require(require)).verdict(facts) == verdict, require


def test_typescript_example_is_denied_once_and_leaves_its_episode(live_server, agent, qa, reviewer):
    if not (node := shutil.which("node")):
        pytest.skip("Node is not installed")
    sample.rule(qa, reviewer, mode="enforced")
    env = {"MPR_URL": live_server.url, "MPR_TOKEN": secret_of(agent)}

    source = (ROOT / "sdk/examples/live_agent.ts").read_text()
    done = subprocess.run([node, "--input-type=module"], input=source, env=env, capture_output=True, text=True)

    assert (done.stdout, done.stderr) == ("Refunds go up to 100. (amount is 900)\nPaid 100.\n", "")
    assert [status for _, status, _ in calls()] == ["blocked", "ok"]
    assert Episode.objects.get().outcome == "passed"


def test_check_that_could_not_be_stored_leaves_nothing_pending(live, monkeypatch):
    def fail(*_, **__):
        raise OperationalError

    live("check", OTHER)
    with monkeypatch.context() as patch:
        patch.setattr("governance.enforcement.checks.insert_decisions", fail)
        assert live("check", REFUND, call_id="a").status_code == 503

    assert [allowed(live("check", call)) for call in (REFUND, OTHER)] == [True, False]


def test_process_reads_only_what_others_have_added_and_keeps_within_its_size(live, monkeypatch):
    own = live_events._cache
    live("check", OTHER)
    forget_cache(monkeypatch)
    live("check", REFUND)
    monkeypatch.setattr(live_events, "_cache", own)
    LiveEvent.objects.filter(number=0).update(content="It would fail if it were read again.")

    assert [allowed(live("check", call)) for call in (REFUND, OTHER)] == [False, False]

    monkeypatch.setattr(live_events, "CACHED_BYTES", 1)
    live("check", REFUND, episode="chat-2")
    assert len(own._entries) == 1


def test_idle_episode_is_finished_as_unrated_and_still_takes_its_outcome(live, agent):
    for episode in ("chat-1", "chat-2"):
        live("check", REFUND, episode=episode)
    LiveEvent.objects.update(created_at=timezone.now() - timedelta(minutes=121))
    live("record", REFUND, episode="chat-2")

    finish_idle_episodes()

    episode = Episode.objects.get(external_id="chat-1", outcome="unrated", uploader=agent.user)
    assert LiveEpisode.objects.get().external_id == "chat-2"
    assert live("finish", {"outcome": "failed"}).json() == {"id": episode.pk}
    assert (Episode.objects.get().outcome, episode.reflections.count()) == ("failed", 1)
    assert "finished as failed" in live("finish", {"outcome": "passed"}).json()["detail"]


def test_finished_or_erased_episode_takes_no_more(live, admin):
    assert live("finish").status_code == 201
    for action in ("check", "record"):
        reply = live(action, REFUND)
        assert (reply.status_code, "has finished" in reply.json()["detail"]) == (409, True)

    erase_episode(actor=admin, episode=Episode.objects.get(), reason="Asked.")

    for action in ("check", "record", "finish"):
        reply = live(action, REFUND)
        assert (reply.status_code, "has been erased" in reply.json()["detail"]) == (409, True)
    assert not LiveEpisode.objects.exists()


def test_transcript_posted_under_the_id_becomes_the_episode_and_its_erasure_reaches_the_live_one(live, project, admin):
    for name in ("chat-1", "chat-2"):
        live("check", REFUND, episode=name, user_message=f"A secret of {name}")
    kept, erased = (sample.episode(project, external_id=name) for name in ("chat-1", "chat-2"))

    erase_episode(actor=admin, episode=erased, reason="Asked.")

    assert not tables_holding("secret of chat-2")
    assert live("finish").json() == {"id": kept.pk}
    assert not LiveEpisode.objects.exists()


def test_redaction_reaches_an_episode_under_way_and_what_it_writes_later(live, project, admin):
    name = "Zebedee Quill"
    live("check", OTHER | {"args": {"order_id": name}}, episode=name, user_message=f"I am {name}.", context={name: 1})
    live("record", {"tool": "look_up", "args": {}, "result": {"name": name}}, episode=name, call_id=name)

    erase_episode(actor=admin, episode=sample.episode(project), reason="Asked.", redact=[name])

    assert not tables_holding(name)
    assert [allowed(live("check", REFUND, episode=name)) for _ in range(2)] == [True, False]
    finished = live("finish", episode=name).json()
    assert not tables_holding(name)
    assert live("finish", episode=name).json() == finished
    assert call_of(Decision.objects.last())[0].pk == finished["id"]


@pytest.mark.parametrize(("limit", "value"), [("EPISODE_STEPS", 7), ("EPISODE_BYTES", 900)])
def test_full_episode_refuses_more_and_can_be_finished(live, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    statuses = []
    for number in range(9):
        call = {"tool": "ping", "args": {}, "call_id": str(number)}
        statuses += [live("check", call).status_code, live("record", call).status_code]

    assert statuses == sorted(statuses)
    assert (statuses[1], statuses[-1]) == (200, 413)
    assert "Finish it" in live("check", REFUND).json()["detail"]
    assert live("finish").status_code == 201
    assert Episode.objects.get().step_count <= limits.EPISODE_STEPS


def test_bad_request_names_its_field_and_starts_nothing(live):
    for action, body, episode, field in [
        ("check", {"args": {}}, "a", "tool"),
        ("check", {"tool": "refund"}, "a", "args"),
        ("check", REFUND | {"args": [1]}, "a", "args"),
        ("check", REFUND | {"history": []}, "a", "history"),
        ("check", REFUND | {"context": 1}, "a", "context"),
        ("check", REFUND | {"call_id": "a\x00"}, "a", "call_id"),
        ("record", REFUND | {"status": ["ok"]}, "a", "status"),
        ("finish", {"outcome": "fine"}, "a", "outcome"),
        *(("check", REFUND, odd, "external_id") for odd in ("a" * 256, "a\x00b", " a")),
        ("finish", {}, " ", "external_id"),
    ]:
        reply = live(action, body, episode)
        assert (reply.status_code, reply.json()["errors"][0]["field"]) == (400, field)
    assert not LiveEpisode.objects.exists()
    assert not Episode.objects.exists()


def test_shortcut_shares_an_episode_of_an_odd_id_with_the_views(live, agent):
    name = "tenant/7/check? #é%41"
    secret = secret_of(agent)

    def shortcut(action, call):
        body = json.dumps(call).encode()
        environ = {"PATH_INFO": f"/api/v1/live/{name}/{action}".encode().decode("latin-1"), "REQUEST_METHOD": "POST"}
        environ |= {"HTTP_AUTHORIZATION": f"Bearer {secret}", "CONTENT_LENGTH": str(len(body))}
        [answer] = with_quick_checks(None)(environ | {"wsgi.input": io.BytesIO(body)}, lambda *_: None)
        return json.loads(answer)

    assert shortcut("check", REFUND)["allowed"]
    assert not allowed(live("check", REFUND, episode=name))
    assert shortcut("record", REFUND | {"result": "Done."}) == {}
    live("finish", episode=name)
    assert (Episode.objects.get().external_id, calls()[0]) == (name, ("refund", "ok", "Done."))
