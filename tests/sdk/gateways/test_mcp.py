import asyncio
import json
import sys

import mcp
import pytest

from mpr_client import Client
from mpr_client._gateways.mcp_server import main
from mpr_client._gateways.mcp_tools import build_server
from tests.sdk.fake_server import TOKEN
from tests.sdk.processes import agent_environment, call_mcp
from tests.sdk.shop import ASKING_RULES, LIMIT, RULES, bundle, rule


def test_official_client_over_stdio_gets_advice_and_a_denial_that_is_logged(fake, tmp_path):
    fake.found = RULES[:1]
    calls = [
        ("retrieve_policy", {"query": "refund"}),
        ("check_action", {"tool": "refund", "args": {"order_id": "A1", "amount": 900}}),
    ]

    tools, (advice, check) = call_mcp(calls, agent_environment(fake.url, TOKEN, tmp_path))

    assert [tool.name for tool in tools] == ["retrieve_policy", "check_action"]
    assert LIMIT in advice.content[0].text
    assert check.structured_content["allowed"] is False
    assert LIMIT in check.structured_content["message"]
    assert [decision["tool"] for decision in fake.decisions] == ["refund"]
    assert fake.episodes == []


@pytest.fixture
def check_action(tmp_path):
    facts = "user_message == '[1]' && context.tier == 'gold' && now < timestamp('2024-06-01T00:00:00Z')"
    (tmp_path / "bundle.json").write_text(json.dumps(bundle(*RULES, rule(5, "upgrade", "Not now.", facts))))

    async def call(arguments):
        async with mcp.Client(build_server(Client.from_file(tmp_path / "bundle.json")._backend)) as client:
            return await client.call_tool("check_action", arguments)

    return lambda **arguments: asyncio.run(call(arguments))


def test_check_action_reads_every_fact_that_it_is_given(check_action):
    lookup = {"tool": "get_order", "result": '{"order_id": "A1", "status": "pending"}'}
    replies = [
        check_action(tool="cancel_order", args='{"order_id": "A1"}', history=[lookup]),
        check_action(tool="cancel_order", args={"order_id": "A1"}, history=[{**lookup, "status": "failed"}]),
        check_action(tool="upgrade", args={}, user_message="[1]", context={"tier": "gold"}, now="2024-05-15T15:00"),
        check_action(tool="upgrade", args={}, user_message="[1]", context={"tier": "gold"}),
        check_action(tool="refund", args='{"amount": '),
    ]

    assert [reply.structured_content["allowed"] for reply in replies] == [True, False, True, False, False]


def test_check_action_opens_a_hold_with_the_history_that_it_is_given(fake, connect):
    fake.publish(bundle(*ASKING_RULES))
    call = {"tool": "refund", "args": {"order_id": "A1", "amount": 900}, "history": [{"tool": "get_order"}]}

    async def check():
        async with mcp.Client(build_server(connect()._backend)) as client:
            return (await client.call_tool("check_action", call)).structured_content

    assert asyncio.run(check())["hold"] == fake.hold
    assert b"get_order" in fake.sent_to("holds")[0]["body"]


def test_check_action_with_a_misspelt_field_is_an_error_that_names_it(check_action):
    reply = check_action(tool="refund", args={}, history=[{"tool": "refund", "arguments": {}}])

    assert reply.is_error
    assert "history.0.arguments" in reply.content[0].text


def test_command_without_settings_says_what_to_set(monkeypatch, capsys):
    monkeypatch.delenv("MPR_TOKEN", raising=False)
    monkeypatch.setattr(sys, "argv", ["mpr-mcp"])

    with pytest.raises(SystemExit, match="2"):
        main()
    assert "set MPR_URL and MPR_TOKEN" in capsys.readouterr().err


def test_command_with_a_missing_bundle_names_the_file(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["mpr-mcp", "--bundle", str(tmp_path / "gone.json")])

    with pytest.raises(SystemExit, match=r"gone\.json"):
        main()


def test_command_without_the_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    monkeypatch.setattr(sys, "argv", ["mpr-mcp", "--bundle", "bundle.json"])

    with pytest.raises(SystemExit, match="needs the mcp package"):
        main()
