import json
from datetime import datetime

from governance.constraints.compiler import compile_require
from governance.constraints.replay import replay
from memory.episodes.transcripts import index_calls, text_of
from memory.models import Transcript
from memory.readers import read_path
from mpr_client import RETRIEVE_POLICY_TOOL, Client, ToolCall
from mpr_client._engine import Condition
from tests import sample
from tests.sdk.processes import agent_environment, call_mcp, run_agent
from tests.sdk.shop import LIMIT, bundle, rule
from tests.site_process import wait_for

LARGE = {"order_id": "A1", "amount": 900}
SPEC = {
    "trigger": "The customer wants money back.",
    "preconditions": "The order has been looked up.",
    "eligibility": "Up to 100.",
    "action": "Refund it, or ask a manager.",
    "key_insight": "Large refunds are a manager's to decide.",
}
CONSTRAINT = {
    "require": "args.amount <= 100",
    "message": LIMIT,
    "examples": [{"args": LARGE, "expect": "deny"}, {"args": {**LARGE, "amount": 20}, "expect": "allow"}],
}
AGENT = f"""
    import json
    with mpr.episode(task="ticket-812") as episode:
        episode.user_said("I want my money back.")
        advice = episode.retrieve_policy("customer wants money back")
        decision = episode.check("refund", {LARGE})
        if decision.allowed:
            episode.record("refund", {LARGE}, "Refunded.")
        episode.finish(passed=not decision.allowed)
    results = [[result.mode, result.verdict] for result in decision.results]
    print(json.dumps([advice, decision.allowed, results, decision.message]))
"""


def test_rule_goes_from_advice_to_enforced_and_holds_after_the_server_stops(site, tmp_path):
    tokens = {role: site.token(role, role) for role in ("agent", "qa", "reviewer")}
    env = agent_environment(site.url, tokens["agent"], tmp_path / "agent")
    site.start()

    def send(role, method, path, body=None):
        reply = site.request(method, path, tokens[role], body)
        assert reply.status < 300, reply.body
        return reply.json()

    def approve(**change):
        path = f"proposals/{send('qa', 'POST', 'proposals', change)['id']}"
        if "constraint" in change:
            wait_for(lambda: send("qa", "GET", path)["backtest"]["state"] == "done", 30)
        review = {"action": "approve", "digest": send("qa", "GET", path)["digest"]}
        return send("reviewer", "POST", f"{path}/reviews", review)["proposal"]["rule"]

    def agent():
        advice, *outcome = json.loads(run_agent(AGENT, env))
        assert SPEC["key_insight"] in advice
        return outcome

    number = approve(kind="add", tool="refund", title=LIMIT, spec=SPEC)
    assert agent() == [True, [], ""]

    approve(kind="promote", rule=number, mode="shadow", constraint=CONSTRAINT)
    assert agent() == [True, [["shadow", "violated"]], ""]

    approve(kind="promote", rule=number, mode="enforced", constraint=CONSTRAINT)
    refused = agent()
    assert refused[:2] == [False, [["enforced", "violated"]]]
    assert LIMIT in refused[2]

    check = {"tool": "refund", "args": LARGE}
    _, [over_mcp] = call_mcp([("check_action", check)], env)
    over_http = send("agent", "POST", "check", check)
    assert over_mcp.structured_content == over_http
    assert (over_http["allowed"], over_http["message"]) == (False, refused[2])

    assert len(send("qa", "GET", "episodes")["results"]) == 3

    site.stop()
    assert agent() == refused


def test_server_takes_uploads_with_awkward_values_and_takes_them_once(fake, connect, api, agent, qa, reviewer):
    sample.rule(qa, reviewer, mode="enforced")
    fake.publish(api(agent).get("/api/v1/bundle").content)
    mpr = connect()
    deep = json.loads('{"a": ' * 62 + "1" + "}" * 62)
    awkward = [{"amount": float("nan")}, {"amount": "\0\ud800"}, {"amount": 10**40}, deep, '{"amount": ']
    with mpr.episode(task="odd", context={"note": "\0"}, tools=[RETRIEVE_POLICY_TOOL]) as episode:
        episode.retrieve_policy("refund")
        episode.user_said("\0\ud800")
        for args in awkward:
            episode.check("refund", args)
        episode.record("get_order", {}, {"total": float("inf")})
    assert mpr.flush()

    def post(route):
        [request] = fake.sent_to(route)
        reply = api(agent).post(f"/api/v1/{route}", request["body"], content_type="application/json")
        assert reply.status_code in (200, 201), reply.content
        return reply.json()

    assert [post("episodes")["created"] for _ in range(2)] == [1, 0]
    assert [post("decisions")["created"] for _ in range(2)] == [len(awkward), 0]


def test_shared_episodes_through_the_sdk_agree_with_the_backtest_up_to_their_first_block(shared, tmp_path):
    blocks = parallel_calls = 0
    for case in json.loads((shared / "cases" / "backtests.json").read_text()):
        now = datetime.fromisoformat(case["now"]) if case.get("now") else None
        domain = "airline" if "airline" in case["episodes"] else "retail"
        with_parallel_calls = shared / "data" / "tau2-results" / f"gpt-4.1_{domain}.json"
        episodes = [
            record.messages for path in {shared / case["episodes"], with_parallel_calls} for record in read_path(path)
        ]
        for constraint in case["constraints"]:
            tool, require = constraint["tool"], constraint["require"]
            (tmp_path / "bundle.json").write_text(json.dumps(bundle(rule(1, tool, "No.", require))))
            client, condition = Client.from_file(tmp_path / "bundle.json"), Condition(compile_require(require))
            for messages in episodes:
                calls = index_calls(messages)
                expected = [
                    condition.verdict(facts) for _, facts in replay(calls, tool=tool, now=now, messages=messages)
                ]
                if not expected:
                    continue
                verdicts = list(verdicts_of_the_sdk(client.episode(now=now), messages, calls))
                satisfied = next((at for at, verdict in enumerate(expected) if verdict != "satisfied"), len(expected))
                assert verdicts == expected[: satisfied + 1], constraint["name"]
                blocks += satisfied < len(expected)
                parallel_calls += len(calls) - len({call.step for call in calls})

    assert blocks
    assert parallel_calls


def verdicts_of_the_sdk(episode, messages, calls):
    """Acts an episode out through the public methods, until a call is denied."""
    for step, message in enumerate(messages, 1):
        if message["role"] == "user":
            episode.user_said(text_of(message))
        for call in calls:
            if call.step == step:
                decision = episode.check(call.tool, call.args_text)
                yield from (result.verdict for result in decision.results)
                if not decision.allowed:
                    return
            elif call.result_step == step:
                episode.record(call.tool, call.args_text, call.result_text, status=call.status)


def test_large_episode_in_another_script_is_stored_and_one_too_deep_costs_no_other(
    fake, connect, api, agent, monkeypatch
):
    monkeypatch.setattr("mpr_client._client.UPLOAD_SECONDS", 60)
    mpr, words = connect(), "я" * 3_900_000
    for depth in (1, 62, 61, 1):
        with mpr.episode() as episode:
            episode.user_said("Hello")
            episode.finish(expected_calls=[ToolCall("refund", '{"a": ' * depth + "1" + "}" * depth)])
    with mpr.episode() as episode:
        episode.user_said(words)
    assert mpr.flush()

    batch, large = (
        api(agent).post("/api/v1/episodes", request["body"], content_type="application/json").json()
        for request in fake.sent_to("episodes")
    )
    assert (batch["created"], [each["where"] for each in batch["rejected"]]) == (3, ["episode 2"])
    assert "64 deep" in batch["rejected"][0]["reason"]
    assert Transcript.objects.get(pk=large["ids"][0]).messages[0]["content"] == words
