import json
from datetime import timedelta

import pytest
from django.utils import timezone

from governance.enforcement import holds
from governance.expiry import renew_rules
from governance.models import Decision, Hold
from governance.models.holds import in_state
from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal
from governance.signals import hold_opened
from governance.staleness import stale_rules
from memory.jobs import runner
from reflection.ingest.erasure import erase_episode
from reflection.ingest.retention import prune
from tests import sample
from tests.reflection.ingest.remains import tables_holding

ASK = sample.CONSTRAINT | {"on_violation": "ask"}
LARGE = {"order_id": "A1", "amount": 900}


@pytest.fixture
def rule(qa, reviewer):
    return sample.rule(qa, reviewer, mode="enforced", constraint=ASK)


@pytest.fixture
def check(api, agent, rule):
    client = api(agent)

    def check(args=LARGE, **call):
        return client.post("/api/v1/check", {"tool": "refund", "args": args, "episode": "e1", **call}).json()

    return check


@pytest.fixture
def decide(api, reviewer):
    client = api(reviewer)

    def decide(reply, action="allow", **body):
        return client.post(f"/api/v1/holds/{reply['hold']['id']}/decide", {"action": action, **body})

    return decide


def another_rule(qa, reviewer, require, **parts):
    examples = [{"args": LARGE | {"amount": 1}, "expect": "allow"}, {"args": LARGE, "expect": "deny"}]
    constraint = {"require": require, "message": "Another rule.", "examples": examples, **parts}
    return sample.rule(qa, reviewer, mode="enforced", title="Another", constraint=constraint)


def let_time_pass():
    Hold.objects.update(expires_at=timezone.now() - timedelta(seconds=1))


def test_allowance_covers_that_call_in_that_episode_once(api, agent, check, decide, rule):
    opened = []

    def note(hold, **_):
        opened.append(hold.rule_ids)

    hold_opened.connect(note)
    held = check()
    assert (held["allowed"], held["hold"]["state"]) == (False, "waiting")
    assert check(json.dumps(dict(reversed(LARGE.items()))))["hold"] == held["hold"]
    assert opened == [[rule.pk]]

    assert decide(held, comment="Ada is a good customer.").json()["state"] == "allowed"
    assert api(agent).get(f"/api/v1/holds/{held['hold']['id']}").json()["state"] == "allowed"
    for other in (check(LARGE | {"amount": 901}), check(LARGE | {"note": ""}), check(episode="e2"), check(episode="")):
        assert (other["allowed"], other["hold"]["state"]) == (False, "waiting")

    passed, again = check(), check()
    assert (passed["allowed"], passed["hold"]["id"]) == (True, held["hold"]["id"])
    assert "Ada is a good customer." in passed["message"]
    assert (again["allowed"], again["hold"]["state"]) == (False, "waiting")
    logged = Decision.objects.filter(hold=held["hold"]["id"]).order_by("pk").values_list("verdict", "blocked")
    assert list(logged) == [("violated", True), ("violated", True), ("violated", False)]
    event = agent.project.audit_events.get(action="hold.decided")
    assert (event.actor, event.after) == ("reviewer", {"action": "allow", "rules": [rule.pk]})


def test_call_without_an_episode_shares_its_allowance_with_no_other_account(api, qa, check, decide):
    decide(check(episode=""))

    assert not api(qa).post("/api/v1/check", {"tool": "refund", "args": LARGE}).json()["allowed"]
    assert check(episode="")["allowed"]


def test_denial_reaches_the_agent_and_stands_until_it_expires(check, decide):
    held = check()
    decide(held, "deny", comment="Offer a voucher.")

    denied = check()
    assert (denied["allowed"], denied["hold"]["id"], denied["hold"]["state"]) == (False, held["hold"]["id"], "denied")
    assert "Offer a voucher." in denied["message"]
    assert decide(held).status_code == 409

    let_time_pass()
    assert check()["hold"]["state"] == "waiting"
    assert Hold.objects.get(pk=held["hold"]["id"]).state == "denied"


def test_waiting_hold_and_unused_allowance_expire(check, decide):
    unanswered, unused, used = (check(episode=name) for name in ("a", "b", "c"))
    decide(unused), decide(used), check(episode="c")
    let_time_pass()

    assert [hold.state for hold in Hold.objects.order_by("pk")] == ["expired", "expired", "allowed"]
    assert [Hold.objects.filter(in_state(state)).count() for state in Hold.State] == [0, 1, 0, 2]
    assert decide(unanswered).status_code == 409
    assert [check(episode=name)["hold"]["state"] for name in "abc"] == ["waiting"] * 3


def test_allowance_does_not_cover_a_rule_that_the_reviewer_never_saw(qa, reviewer, check, decide, rule):
    first = check()
    decide(first)
    second_rule = another_rule(qa, reviewer, "args.amount < 500", on_violation="ask")

    second = check()
    assert (second["allowed"], second["hold"]["state"]) == (False, "waiting")
    assert decide(second).json()["rules"] == [rule.pk, second_rule.pk]
    assert check()["allowed"]


def test_call_that_a_rule_blocks_is_denied_whatever_was_allowed(qa, reviewer, check, decide):
    decide(check())
    another_rule(qa, reviewer, "args.amount < 500")

    for reply in (check(), check(episode="e2")):
        assert (reply["allowed"], "hold" in reply) == (False, False)
    assert Hold.objects.get().used_at is None


def test_shadow_rule_holds_nothing_and_its_decision_says_that_it_would(api, client, agent, qa, reviewer):
    sample.rule(qa, reviewer, mode="shadow", constraint=ASK)

    assert api(agent).post("/api/v1/check", {"tool": "refund", "args": LARGE}).json()["allowed"]
    assert not Hold.objects.exists()
    client.force_login(qa.user)
    assert "would be held" in client.get(f"/p/desk/decisions/{Decision.objects.get().pk}").text


def test_backtest_says_held_for_as_long_as_its_constraint_asks(client, project, qa):
    sample.episode(project, sample.refund(900))
    proposal = sample.proposal(qa, mode="enforced", constraint=ASK)
    client.force_login(qa.user)

    def page():
        runner.finish(proposal.backtest)
        return client.get(f"/p/desk/proposals/{proposal.pk}").text

    assert "It would have held calls in 1 failed episode" in page()
    edit_proposal(actor=qa, proposal=proposal, draft=Draft(constraint={"on_violation": "block"}))
    assert "It would have blocked calls in 1 failed episode" in page()


def test_nobody_decides_a_hold_that_their_own_token_opened(api, reviewer, admin, rule, decide):
    held = api(reviewer).post("/api/v1/check", {"tool": "refund", "args": LARGE}).json()

    assert decide(held).status_code == 403
    assert api(admin).post(f"/api/v1/holds/{held['hold']['id']}/decide", {"action": "allow"}).status_code == 200


def test_full_queue_denies_the_next_call_with_the_cause(check, monkeypatch):
    monkeypatch.setattr(holds, "MOST_WAITING", 1)
    held, refused = check(), check(episode="e2")

    assert (refused["allowed"], "hold" in refused) == (False, False)
    assert "calls are waiting already" in refused["message"]
    assert check()["hold"] == held["hold"]


def test_hold_from_an_agents_process_is_refused_where_it_is_malformed(api, agent, outsider, rule):
    result = {"rule": rule.pk, "version": 1, "mode": "enforced", "verdict": "violated", "blocks": True}
    body = {"tool": "refund", "args": LARGE, "results": [result]}
    faults = [{"results": []}, {"tool": "x" * 300}, {"messages": "Hello"}, {"messages": [{"tool_calls": [1]}]}]

    assert [api(agent).post("/api/v1/holds", body | fault).status_code for fault in faults] == [400] * 4
    assert api(outsider).post("/api/v1/holds", body).json()["detail"] == f"This project has no rule {rule.pk}."
    assert not Hold.objects.exists()


def test_rule_whose_holds_are_always_allowed_is_flagged_until_one_is_denied_or_it_is_renewed(
    admin, check, decide, rule
):
    def allow(times):
        for _ in range(times):
            decide(check(episode=f"e{Hold.objects.count()}"))
        return [reason.label for each in stale_rules(admin.project) for reason in each.reasons]

    assert allow(4) == []
    assert allow(1) == ["Perhaps too strict"]
    renew_rules(actor=admin, rules=[rule], reason="It is the law.")
    assert allow(1) == []
    assert allow(4) == ["Perhaps too strict"]
    decide(check(episode="last"), "deny")
    assert allow(1) == []


def test_erasure_takes_a_holds_text_and_its_allowance_and_refuses_another(project, admin, check, decide):
    args = LARGE | {"order_id": "Lovelace"}
    decide(check(args, user_message="I am Lovelace."), comment="Lovelace is known to us.")
    check(args, episode="e2")
    assert tables_holding("Lovelace") == {"Hold", "Decision"}
    episode = sample.episode(project, external_id="e1")

    erase_episode(actor=admin, episode=episode, reason="Asked.")
    assert [(hold.state, hold.args) for hold in Hold.objects.order_by("pk")] == [("expired", None), ("waiting", args)]
    assert ("hold" in check(args), check(args)["allowed"]) == (False, False)

    erase_episode(actor=admin, episode=episode, reason="Asked.", redact=["Lovelace"])
    assert tables_holding("Lovelace") == set()


def test_pruning_takes_the_holds_that_no_longer_wait(admin, check, decide):
    decide(check(), "deny")
    waiting = check(episode="e2")

    assert prune(actor=admin, before=timezone.now() - timedelta(days=1)).holds == 0
    assert prune(actor=admin, before=timezone.now()).holds == 1
    assert Hold.objects.get().pk == waiting["hold"]["id"]


def test_page_shows_every_character_of_the_arguments_and_the_calls_before(client, reviewer, check):
    history = [{"tool": "get_order", "args": {"order_id": "A1"}, "result": {"total": 899}}]
    held = check(LARGE | {"note": "x" * 30_000 + "\u202e the end"}, history=history)
    client.force_login(reviewer.user)

    page = client.get(f"/p/desk/holds/{held['hold']['id']}").text

    assert "\\u202e the end" in page
    assert "get_order" in page
    assert "899" in page
