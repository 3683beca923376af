import hashlib
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from governance.models import Decision
from tests import sample

API = "/api/v1"
ADDITION = {"kind": "add", "tool": "refund", "title": "Keep refunds small", "spec": sample.SPEC}


def approve(client, proposal, **extra):
    body = {"action": "approve", "digest": proposal["digest"], **extra}
    return client.post(f"{API}/proposals/{proposal['id']}/reviews", body)


def test_proposal_reaches_the_bundle_and_search_only_once_approved(api, agent, qa, reviewer):
    robot = api(agent)
    proposal = api(qa).post(f"{API}/proposals", ADDITION).json()
    assert robot.get(f"{API}/bundle").json()["rules"] == []
    assert robot.get(f"{API}/rules/search?q=refund").json()["results"] == []

    reply = approve(api(reviewer), proposal)

    rule = reply.json()["proposal"]["rule"]
    assert (reply.status_code, reply.json()["proposal"]["state"]) == (201, "applied")
    published = {"id": rule, "version": 1, "tool": "refund", "title": ADDITION["title"], "spec": sample.SPEC}
    assert robot.get(f"{API}/bundle").json() == {
        "format": 1,
        "project": "desk",
        "revision": 1,
        "rules": [published | {"mode": "advice", "constraint": None, "expires_at": None}],
    }
    assert [hit["id"] for hit in robot.get(f"{API}/rules/search?q=my+refund").json()["results"]] == [rule]


def test_author_gets_403_and_an_old_digest_409(api, reviewer, admin):
    author = api(reviewer)
    proposal = author.post(f"{API}/proposals", ADDITION).json()
    edited = author.patch(f"{API}/proposals/{proposal['id']}", {"spec": {"action": "Ask first."}}).json()

    assert edited["spec"] == sample.SPEC | {"action": "Ask first."}
    assert approve(author, edited).status_code == 403
    assert approve(api(admin), proposal).status_code == 409
    assert approve(api(admin), edited).status_code == 201


def test_rival_revision_is_outdated_until_rebased(api, qa, reviewer):
    rule, author, judge = sample.rule(qa, reviewer), api(qa), api(reviewer)
    first, second = (
        author.post(f"{API}/proposals", {"kind": "revise", "rule": rule.pk, "spec": spec}).json()
        for spec in ({"action": "One."}, {"trigger": "Two."})
    )
    approve(judge, first)

    assert approve(judge, second).status_code == 409
    assert [each["id"] for each in author.get(f"{API}/proposals?state=outdated").json()["results"]] == [second["id"]]
    assert approve(judge, author.post(f"{API}/proposals/{second['id']}/rebase").json()).status_code == 201
    assert [each["version"] for each in author.get(f"{API}/rules/{rule.pk}").json()["versions"]] == [1, 2, 3]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"kind": "invent"}, "kind"),
        ({"title": 7}, "title"),
        ({"spec": {"trigger": "Only this."}}, "spec.preconditions"),
        ({"spec": sample.SPEC | {"acton": "x"}}, "spec.acton"),
        ({"spec": sample.SPEC | {"action": "\x00"}}, "spec.action"),
        ({"kind": "revise", "rule": 999_999}, "rule"),
        ({"mode": "shadow", "constraint": sample.CONSTRAINT | {"examples": [7]}}, "constraint.examples[0]"),
        ({"mode": "shadow", "constraint": sample.CONSTRAINT | {"examples": [{}]}}, "constraint.examples[0].expect"),
    ],
)
def test_bad_proposal_names_its_field(api, qa, change, field):
    reply = api(qa).post(f"{API}/proposals", ADDITION | change)

    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (400, field)


def test_unchanged_bundle_is_304_and_reads_no_rule(api, agent, qa, reviewer):
    sample.rule(qa, reviewer)
    robot = api(agent)
    first = robot.get(f"{API}/bundle")
    assert first["ETag"] == f'"{hashlib.sha256(first.content).hexdigest()}"'

    with CaptureQueriesContext(connection) as queries:
        assert robot.get(f"{API}/bundle", HTTP_IF_NONE_MATCH=first["ETag"]).status_code == 304

    assert not [query for query in queries if "memory_rule" in query["sql"] or "body" in query["sql"]]
    sample.rule(qa, reviewer, title="Another")
    assert robot.get(f"{API}/bundle", HTTP_IF_NONE_MATCH=first["ETag"]).status_code == 200


def test_promotion_waits_for_its_backtest_then_blocks_and_can_be_suspended(api, project, agent, qa, reviewer, admin):
    rule, robot, judge = sample.rule(qa, reviewer), api(agent), api(reviewer)
    sample.episode(project, sample.refund(900), outcome="passed")
    call = {"tool": "refund", "args": {"amount": 900}}
    promotion = {"kind": "promote", "rule": rule.pk, "mode": "enforced", "constraint": sample.CONSTRAINT}
    proposal = api(qa).post(f"{API}/proposals", promotion).json()
    assert proposal["constraint"]["examples"] == sample.CONSTRAINT["examples"]

    assert approve(judge, proposal).status_code == 409
    sample.finish_jobs()
    assert approve(judge, proposal).json()["errors"][0]["field"] == "comment"
    assert approve(judge, proposal, comment="That grader was wrong.").status_code == 201

    denied = robot.post(f"{API}/check", call).json()
    assert not denied["allowed"]
    assert [(each["rule"], each["mode"], each["verdict"]) for each in denied["results"]] == [
        (rule.pk, "enforced", "violated")
    ]
    assert "900" in denied["results"][0]["message"]
    assert "examples" not in robot.get(f"{API}/bundle").json()["rules"][0]["constraint"]

    assert api(admin).post(f"{API}/rules/{rule.pk}/suspend", {"reason": "Too strict."}).json()["mode"] == "shadow"
    assert robot.post(f"{API}/check", call).json()["allowed"]
    assert list(Decision.objects.order_by("pk").values_list("mode", "blocked")) == [
        ("enforced", True),
        ("shadow", False),
    ]


def test_expired_rule_leaves_the_bundle_search_and_checks(api, agent, qa, reviewer, admin):
    rule, robot = sample.rule(qa, reviewer, mode="enforced"), api(agent)

    assert api(admin).post(f"{API}/rules/{rule.pk}/expire", {"reason": "Gone."}).json()["state"] == "expired"

    assert robot.get(f"{API}/bundle").json()["rules"] == []
    assert robot.get(f"{API}/rules/search?q=refund").json()["results"] == []
    assert robot.post(f"{API}/check", {"tool": "refund", "args": {"amount": 900}}).json()["allowed"]


@pytest.mark.parametrize(
    ("body", "field"),
    [({"args": {}}, "tool"), ({"tool": "refund"}, "args"), ({"tool": "t", "args": {}, "history": [1]}, "history[0]")],
)
def test_bad_check_names_its_field(api, agent, body, field):
    reply = api(agent).post(f"{API}/check", body)

    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (400, field)


def test_check_of_a_new_tool_beside_enforced_rules_raises_an_alert(api, project, agent, qa, reviewer):
    sample.rule(qa, reviewer, mode="enforced")

    assert api(agent).post(f"{API}/check", {"tool": "refund_v2", "args": {}}).json()["allowed"]

    assert project.tools.get(name="refund_v2").alert


def test_trying_a_condition_gives_its_verdict_or_where_it_does_not_compile(api, qa):
    client = api(qa)

    tried = client.post(f"{API}/constraints/try", {"require": "args.amount < 5", "args": {"amount": "1"}})
    broken = client.post(f"{API}/constraints/try", {"require": "true &&\n  args.amount <"})

    assert tried.json()["verdict"] == "unknown"
    assert (broken.status_code, broken.json()["line"]) == (400, 2)


def test_backtest_is_accepted_and_later_gives_its_counts(api, project, qa):
    episode, client = sample.episode(project, sample.refund(900)), api(qa)

    started = client.post(f"{API}/backtests", {"tool": "refund", "require": "args.amount <= 100"})
    assert (started.status_code, started.json()["state"], started.json()["calls"]) == (202, "waiting", None)
    sample.finish_jobs()

    done = client.get(started["Location"]).json()
    assert (done["state"], done["calls"], done["failed_episodes_blocked"]) == ("done", 1, 1)
    assert [(each["episode"], each["step"]) for each in done["blocked"]] == [(episode.pk, 3)]


def test_decisions_are_stored_once_and_not_for_another_projects_rule(api, agent, qa, reviewer, outsider):
    rule = sample.rule(qa, reviewer, mode="shadow")
    result = {"rule": rule.pk, "version": 1, "mode": "shadow", "verdict": "violated", "message": "x", "blocks": False}
    body = {
        "decisions": [{"id": "d1", "tool": "refund", "revision": 1, "at": "2025-01-01T00:00Z", "results": [result]}]
    }

    foreign = api(outsider).post(f"{API}/decisions", body).json()
    created = [api(agent).post(f"{API}/decisions", body).json()["created"] for _ in range(2)]

    assert (foreign["created"], len(foreign["rejected"])) == (0, 1)
    assert (created, Decision.objects.count()) == ([1, 0], 1)
    rule.refresh_from_db()
    assert rule.last_used_at is not None


def test_proposal_list_takes_as_many_queries_for_many_rows_as_for_one(api, qa):
    client = api(qa)

    def queries():
        client.get(f"{API}/proposals")
        with CaptureQueriesContext(connection) as captured:
            client.get(f"{API}/proposals")
        return len(captured)

    sample.proposal(qa, mode="shadow", constraint=sample.CONSTRAINT)
    few = queries()
    for _ in range(5):
        sample.proposal(qa, mode="shadow", constraint=sample.CONSTRAINT)

    assert queries() == few


def test_schema_is_public_valid_and_names_every_route(client, capsys):
    from drf_spectacular.validation import validate_schema

    from mpr_site.api.urls import urlpatterns

    schema = client.get(f"{API}/schema").json()

    validate_schema(schema)
    routes = {re.sub(r"<\w+:(\w+)>", r"{\1}", f"{API}/{route.pattern}") for route in urlpatterns} - {f"{API}/schema"}
    assert routes <= schema["paths"].keys()
    assert "Warning" not in capsys.readouterr().err


def test_unknown_route_and_missing_token_get_problem_documents(client, db):
    missing, anonymous = client.get(f"{API}/bundle/"), client.get(f"{API}/bundle")

    assert (missing.status_code, missing.json()["title"]) == (404, "Not Found")
    assert (anonymous.status_code, anonymous["WWW-Authenticate"], anonymous.json()["status"]) == (401, "Bearer", 401)


def test_misspelt_keys_are_refused_and_null_stands_for_left_out(api, qa):
    client = api(qa)
    misspelt = ADDITION | {"mode": "shadow", "constraint": sample.CONSTRAINT | {"onUnknown": "allow"}}

    assert client.post(f"{API}/proposals", misspelt).json()["errors"][0]["field"] == "constraint.onUnknown"
    proposal = client.post(f"{API}/proposals", ADDITION | {"mode": None, "reason": None}).json()
    assert client.patch(f"{API}/proposals/{proposal['id']}", {"trigger": "New."}).status_code == 400


def test_result_in_text_blocks_reads_the_same_in_a_check_as_in_a_backtest(api, project, qa):
    require, blocks = 'seen("id", args.id).paid', [{"type": "text", "text": '{"id": "A", "paid": true}'}]
    body = sample.body(("get", {}, ""), ("refund", {"id": "A"}, "Done."))
    body["messages"][3]["content"] = blocks
    client = api(qa)
    client.post(f"{API}/episodes", body)
    started = client.post(f"{API}/backtests", {"tool": "refund", "require": require})
    sample.finish_jobs()

    facts = {"args": {"id": "A"}, "history": [{"tool": "get", "result": blocks}]}
    assert client.post(f"{API}/constraints/try", {"require": require, **facts}).json()["verdict"] == "satisfied"
    assert [client.get(started["Location"]).json()[count] for count in ("calls", "violated", "unknown")] == [1, 0, 0]
