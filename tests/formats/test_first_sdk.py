"""The first released SDK, which first-sdk.zip holds whole, on today's bundles."""

import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from governance.models import Bundle
from mpr_client import Client
from tests import sample

AGENT = """
import json, sys
sys.path.insert(0, sys.argv[1])
import mpr_client
assert mpr_client.__file__.startswith(sys.argv[1])
client = mpr_client.Client.from_file(sys.argv[2])
def check(tool, args, *earlier):
    episode = client.episode()
    for name in earlier:
        episode.record(name, args, "Done.")
    return episode.check(tool, args).allowed
allowed = [check(*call) for call in json.load(sys.stdin)]
print(json.dumps([allowed, sorted({str(rule) for rule in client.rules})]))
"""


def first_sdk(bundle, calls):
    command = [sys.executable, "-c", AGENT, Path(__file__).with_name("first-sdk.zip"), bundle]
    return json.loads(
        subprocess.run(command, input=json.dumps(calls), capture_output=True, text=True, check=True).stdout
    )


def test_first_sdk_allows_nothing_that_a_newer_rule_blocks_on_a_known_tool(project, qa, reviewer, tmp_path):
    def learn(*tools):
        sample.episode(project, *((tool, {"amount": 5}, "Done.") for tool in tools))

    rules = {
        "plain": {},
        "wide": {"tools": ["credit", "pay_*"]},
        "lenient": {"tools": ["lenient_*"], "on_unknown": "allow"},
        "asking": {"on_violation": "ask"},
        "newer": {"require": "args.amount <= 100 && size(history) < 9", "on_unknown": "allow"},
        "by_name": {"require": "tool != 'by_hand' && args.amount <= 100", "tools": ["by_*"], "on_unknown": "allow"},
    }
    before, after = [*rules, "credit", "pay_out", "free"], ["pay_in", "lenient_too", "by_hand"]
    after += [f"mcp_bank__{tool}" for tool in ("wide", "pay_out", "asking", "newer")]
    learn(*before)
    for tool, parts in rules.items():
        sample.rule(qa, reviewer, tool=tool, mode="enforced", constraint=sample.CONSTRAINT | parts)
    digest = Bundle.objects.get(project=project).digest
    learn("unruled")
    assert Bundle.objects.get(project=project).digest == digest
    learn(*after)
    (bundle := tmp_path / "bundle.json").write_bytes(Bundle.objects.get(project=project).body)

    calls = list(product([*before, *after], [{"amount": 5}, {"amount": 900}, {}]))
    first, advice = first_sdk(bundle, calls)
    client = Client.from_file(bundle)
    present = [client.episode().check(*call).allowed for call in calls]

    assert {
        tool for (tool, args), allowed in zip(calls, present, strict=True) if allowed and args.get("amount") == 900
    } == {"free"}
    differences = {(tool, then) for (tool, _), then, now in zip(calls, first, present, strict=True) if then != now}
    assert differences == {("newer", False), ("mcp_bank__newer", False), ("by_name", False)}
    assert len(client.rules) == len(advice) == len(rules)
    assert all(sample.SPEC["action"] in text for text in advice)


@pytest.mark.parametrize("read", ['"credit"', "args.after"])
def test_first_sdk_blocks_where_a_newer_rule_reads_calls_that_it_would_miss(project, qa, reviewer, tmp_path, read):
    asks = {"on_violation": "ask"}
    rules = {
        "credit": (read, asks),
        "close": (read, {"tools": ["shut"]}),
        "plain": (read, {}),
        "free": ('"free"', asks),
    }
    args = {"amount": 5, "after": "credit"}
    sample.episode(project, *((tool, args, "Done.") for tool in (*rules, "shut")))
    for tool, (name, parts) in rules.items():
        examples = [{"args": args, "expect": "allow"}, {"args": args | {"amount": 900}, "expect": "deny"}]
        parts = parts | {"require": f"args.amount <= 100 && size(calls({name})) == 0", "examples": examples}
        sample.rule(qa, reviewer, tool=tool, mode="enforced", constraint=sample.CONSTRAINT | parts)
    sample.episode(project, ("mcp_shop__credit", args, "Done."))
    (bundle := tmp_path / "bundle.json").write_bytes(Bundle.objects.get(project=project).body)

    newer, others = ["mcp_shop__credit", "credit", "close", "shut"], ["plain", "free"]
    first, _ = first_sdk(bundle, [(tool, args, "mcp_shop__credit") for tool in newer + others])

    assert first == [False] * len(newer) + [True] * len(others)
    assert all(Client.from_file(bundle).episode().check(tool, args).allowed for tool in newer)
