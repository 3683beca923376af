"""Constraints that cover several tools, or that ask a person."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from governance.models import Bundle
from governance.review.constraint_gate import allows, missing_arguments
from governance.review.drafts import Draft
from governance.review.proposals import propose, rebase_proposal
from governance.staleness import stale_rules
from memory.errors import RefusedError
from mpr_client import Client
from mpr_client._engine import MISSING_HISTORY, Facts, History, Ruleset, covers, joined
from reflection.ingest.feedback import give_feedback
from reflection.rule_files.exports import export_rules
from reflection.rule_files.imports import import_rules
from reflection.suggestions.status import suggestions_for
from tests import sample


def enforce(qa, reviewer, **parts):
    return sample.rule(qa, reviewer, mode="enforced", constraint=sample.CONSTRAINT | parts)


def bundle_of(project):
    return json.loads(bytes(Bundle.objects.get(project=project).body))


def check(project, tool, **args):
    return Ruleset(bundle_of(project)).check(tool, Facts(args, History()))


def test_defaults_are_not_stored(project, qa, reviewer):
    rule = enforce(qa, reviewer, tools=[], on_violation="block")
    assert list(bundle_of(project)["rules"][0]["constraint"]) == [
        "require",
        "message",
        "on_unknown",
        "language",
        "program",
    ]
    with pytest.raises(RefusedError, match="change nothing"):
        propose(actor=qa, kind="revise", rule=rule, draft=Draft(constraint={"tools": [], "on_violation": "block"}))


@pytest.mark.parametrize(
    "parts",
    [
        {"tools": "credit"},
        {"tools": [1]},
        {"tools": [" "]},
        {"tools": ["a, b"]},
        {"tools": ["a?"]},
        {"on_violation": "warn"},
    ],
)
def test_malformed_parts_are_refused(qa, parts):
    with pytest.raises(RefusedError) as refusal:
        sample.proposal(qa, mode="enforced", constraint=sample.CONSTRAINT | parts)
    assert refusal.value.field == f"constraint.{next(iter(parts))}"


def test_rule_checks_each_tool_that_it_covers_once(project, qa, reviewer):
    sample.episode(project, sample.refund(5), ("credit", {"amount": 5}, "Done."), ("pay_out", {"amount": 5}, "Done."))
    enforce(qa, reviewer, tools=["credit", "pay_*", "*_out"])
    for tool in ("refund", "credit", "pay_out", "pay_", "mcp_bank__pay_later"):
        assert [result.blocks for result in check(project, tool, amount=900).results] == [True]
        assert check(project, tool, amount=5).allowed
    for tool in ("credits", "repay_now", "Pay_in"):
        assert check(project, tool, amount=900).results == ()


def test_result_says_whether_a_person_may_allow_the_call(project, qa, reviewer):
    enforce(qa, reviewer, on_violation="ask")
    enforce(qa, reviewer, require="args.amount <= 500")
    asked = [[(each.blocks, each.asks) for each in check(project, "refund", amount=n).results] for n in (5, 200, 900)]
    assert asked == [[(False, False)] * 2, [(True, True), (False, False)], [(True, True), (True, False)]]


def paid(tool, amount):
    return (tool, {"amount": amount}, "Done.")


def revise(qa, rule, **parts):
    return propose(actor=qa, kind="revise", rule=rule, draft=Draft(constraint=parts))


def test_pattern_has_one_wildcard_and_leaves_our_own_names_alone():
    assert covers("a.b[*", "a.b[c")
    assert covers(("x", "*"), "any\nthing")
    assert not any(covers("a.?*", tool) for tool in ("a.b", "ax?"))
    assert not covers("*", "retrieve_policy")
    assert not covers("*", MISSING_HISTORY)


def test_rule_that_covers_both_names_of_a_call_gives_one_result(project, qa, reviewer):
    enforce(qa, reviewer, tools=["*"])
    decision = joined(check(project, "mcp_bank__ref_1a2b", amount=900), check(project, "refund", amount=900))
    assert (len(decision.results), decision.message) == (1, "Refunds go up to 100. (amount is 900)")


def test_backtest_replays_every_tool_in_scope_and_shares_no_pass_with_another_scope(project, qa):
    sample.episode(project, paid("refund", 900), paid("note", 900), paid("pay_out", 900))
    sample.episode(project, paid("mcp_bank__pay_later", 900), paid("credit", 5), outcome="passed")
    narrow = sample.proposal(qa, mode="shadow", constraint=sample.CONSTRAINT)
    wide = sample.proposal(qa, mode="shadow", constraint=sample.CONSTRAINT | {"tools": ["credit", "pay_*"]})
    sample.finish_jobs()

    counts = project.proposals.values_list("backtest__calls", "backtest__violated", "backtest__passed_episodes_blocked")
    assert (counts.get(pk=narrow.pk), counts.get(pk=wide.pk)) == ((1, 1, 0), (4, 3, 1))


def test_example_calls_the_rules_own_tool_unless_it_names_another_that_the_rule_covers(project, qa, reviewer):
    call = sample.episode(project, paid("credit", 900), paid("refund", 5)).calls.get(tool="credit")
    examples = [{"args": {"amount": 900}, "expect": "allow"}, {"call": call.pk, "expect": "deny"}]
    rule = enforce(qa, reviewer, tools=["credit"], require="tool == 'refund' || args.amount < 9", examples=examples)

    with pytest.raises(RefusedError, match="Example 2 calls credit, which the rule does not cover"):
        revise(qa, rule, tools=[])
    with pytest.raises(RefusedError, match="change nothing"):
        revise(qa, rule, examples=[examples[0] | {"tool": "refund"}, examples[1]])


def test_gate_knows_the_names_and_arguments_of_all_the_tools(project, qa, reviewer):
    sample.episode(project, paid("refund", 5), ("give_credit", {"value": 5}, "Done."))
    rule = enforce(qa, reviewer)

    for name in ("give_credti", "give_credit pay_out"):
        with pytest.raises(RefusedError, match=f"No tool called {name} has been seen"):
            revise(qa, rule, tools=[name])
    with pytest.raises(RefusedError, match="refund or give_\\* has no argument worth"):
        revise(qa, rule, tools=["give_*"], require="args.worth <= 100")
    assert revise(qa, rule, tools=["refund_v2", "later_*"]).scope == ("refund", "refund_v2", "later_*")
    assert revise(qa, rule, tools=["give_*"], require="(has(args.value) ? args.value : args.amount) <= 100")
    wide = revise(qa, rule, tools=["give_*"])
    assert missing_arguments(project, wide.scope, wide.constraint["program"]) == [
        "give_credit has no argument amount, so its verdict may be unknown."
    ]


def test_rebase_keeps_what_each_side_added_and_removed(qa, reviewer):
    rule = enforce(qa, reviewer, tools=["a", "b"], on_violation="ask")
    ours = revise(qa, rule, tools=["b", "c"], on_violation="block")
    sample.approve(reviewer, revise(qa, rule, tools=["a", "b", "d*"], message="Too much."))

    rebase_proposal(actor=qa, proposal=ours)

    assert (ours.scope, ours.asks, ours.constraint["message"]) == (("refund", "b", "d*", "c"), False, "Too much.")


def test_rule_is_found_and_listed_under_every_tool_that_it_covers(api, project, qa, reviewer, tmp_path):
    sample.rule(qa, reviewer, tool="note", title="Keep notes short")
    rule = enforce(qa, reviewer, tools=["pay_*"], on_violation="ask")
    (file := tmp_path / "bundle.json").write_text(json.dumps(bundle_of(project)))

    [listed] = api(qa).get("/api/v1/rules", {"tool": "pay_out"}).json()["results"]
    [found] = api(qa).get("/api/v1/rules/search", {"tool": "pay_out"}).json()["results"]
    [offline] = Client.from_file(file).search("", tool="pay_out")

    assert (listed["constraint"]["tools"], listed["constraint"]["on_violation"]) == (["pay_*"], "ask")
    assert (found["id"], found["tools"]) == (rule.pk, ["pay_*"])
    assert "(tool: refund, pay_*)" in str(offline)


def test_rules_tool_is_not_gone_while_any_that_it_covers_is_called(project, qa, reviewer):
    sample.episode(project, paid("refund", 5), paid("pay_out", 5))
    narrow, _ = enforce(qa, reviewer), enforce(qa, reviewer, tools=["pay_*"])
    long_ago = timezone.now() - timedelta(days=900)
    project.rules.update(confirmed_at=long_ago)
    project.tools.filter(name="refund").update(last_seen_at=long_ago)

    gone = [each.version.rule for each in stale_rules(project) if "tool_gone" in {why.kind for why in each.reasons}]
    assert gone == [narrow]


def test_wrong_block_on_another_tool_gets_candidates_that_keep_the_scope(project, qa, reviewer):
    for amount in (20, 60):
        sample.episode(project, paid("refund", amount), paid("credit", amount), outcome="passed")
    rule = enforce(qa, reviewer, tools=["credit"], on_violation="ask")
    episode = sample.episode(project, ("credit", {"amount": 300}, "Error: Refunds go up to 100."))

    give_feedback(actor=qa, episode=episode, text="The limit is 300 now.", step=3, fault="wrong_rule", rule=rule.pk)
    sample.finish_jobs()

    best = suggestions_for(rule.proposals.get(state="open")).candidates[0]
    assert (best.constraint["tools"], best.constraint["on_violation"], best.backtest.calls) == (["credit"], "ask", 5)
    assert [allows(best.constraint, {"tool": "credit", "args": {"amount": n}}) for n in (300, 900)] == [True, False]


@pytest.mark.parametrize("format", ["yaml", "csv"])
def test_rule_file_carries_tools_and_ask_to_another_project_and_can_clear_them(qa, reviewer, outsider, format):
    examples = [*sample.CONSTRAINT["examples"], {"tool": "pay_out", "args": {"amount": 500}, "expect": "deny"}]
    rule = enforce(qa, reviewer, tools=["*_out", "credit"], on_violation="ask", examples=examples)
    file = {"name": f"rules.{format}", "data": export_rules(actor=qa, format=format)}

    assert (import_rules(actor=qa, **file).unchanged, import_rules(actor=outsider, **file).proposals) == (1, 1)
    assert outsider.project.proposals.get().constraint == rule.versions.get().constraint

    sample.approve(sample.member(outsider.project, "other", "reviewer"), outsider.project.proposals.get())
    sample.approve(reviewer, revise(qa, rule, tools=[], on_violation="block", examples=examples[:2]))
    import_rules(actor=outsider, name=file["name"], data=export_rules(actor=qa, format=format))
    assert outsider.project.proposals.get(state="open").constraint == rule.versions.get(number=2).constraint


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rules.csv", 'title,tools,On violation\nKeep refunds small,"Credit; pay_*",Ask'),
        ("rules.csv", 'title,tools,on_violation\nKeep refunds small,"[""credit"", ""pay_*""]",ask'),
        ("rules.yaml", "title: Keep refunds small\nconstraint:\n  tools: credit, pay_*\n  on_violation: ask"),
    ],
)
def test_rule_file_may_list_tools_as_people_type_them(project, qa, reviewer, name, text):
    sample.episode(project, paid("refund", 5), paid("credit", 5))
    enforce(qa, reviewer)

    assert import_rules(actor=qa, name=name, data=text.encode()).rejected == []
    opened = project.proposals.get(state="open")
    assert (opened.scope, opened.asks) == (("refund", "credit", "pay_*"), True)
