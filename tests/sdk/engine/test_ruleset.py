import sys
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governance.constraints.compiler import compile_require
from mpr_client._engine import BundleError, Condition, Facts, History, ProgramError, Result, Ruleset, ruleset, tree


def rule(number=1, require="args.amount <= 500", on_unknown="deny", **fields):
    constraint = {"message": "Too much.", "on_unknown": on_unknown, "language": 1, "program": compile_require(require)}
    return {"id": number, "version": 2, "tool": "refund", "mode": "enforced", "constraint": constraint, **fields}


def bundle(*rules):
    return {"format": 1, "project": "desk", "revision": 7, "rules": list(rules)}


def check(rules, **args):
    return rules.check("refund", Facts(args, History()))


def test_denial_gives_the_message_and_the_values_of_each_rule_that_blocks():
    rules = Ruleset(bundle(rule(1), rule(2, "args.amount > 0"), rule(3, mode="shadow"), rule(4, "has(args.reason)")))
    decision = check(rules, amount=900)
    assert (decision.allowed, decision.revision) == (False, 7)
    assert decision.message == "Too much. (amount is 900)\nToo much. (reason is missing)"
    assert decision.results[1:3] == (
        Result(2, 2, "enforced", "satisfied", "", False),
        Result(3, 2, "shadow", "violated", "Too much. (amount is 900)", False),
    )


@pytest.mark.parametrize(
    ("mode", "on_unknown", "amount", "allowed"),
    [
        ("enforced", "deny", 5, True),
        ("enforced", "deny", "5", False),
        ("enforced", "allow", "5", True),
        ("enforced", "allow", 900, False),
        ("enforced", "misspelt", "5", False),
        ("shadow", "deny", 900, True),
        ("shadow", "deny", "5", True),
    ],
)
def test_mode_and_on_unknown_decide_whether_a_verdict_blocks(mode, on_unknown, amount, allowed):
    decision = check(Ruleset(bundle(rule(mode=mode, on_unknown=on_unknown))), amount=amount)
    assert decision.allowed is allowed
    assert bool(decision.message) is not allowed


def test_advice_and_rules_on_other_tools_are_neither_built_nor_checked():
    rules = bundle(rule(1, mode="advice"), rule(2, mode="advice", tool=None, constraint=None), rule(3, tool="cancel"))
    with patch.object(ruleset, "Condition") as build:
        decision = check(Ruleset(rules), amount=900)
    assert (decision.allowed, decision.results, build.call_count) == (True, (), 0)


def test_rule_stops_blocking_when_it_expires_by_the_wall_clock():
    rules = Ruleset(bundle(rule(1, expires_at="1970-01-01T00:01:40Z"), rule(2, "true", expires_at=None)))
    with patch.object(ruleset.time, "time", return_value=99):
        assert not check(rules, amount=900).allowed
    with patch.object(ruleset.time, "time", return_value=100):
        assert [result.rule for result in check(rules, amount=900).results] == [2]
        assert [active["id"] for active in rules.active_rules()] == [2]


@pytest.mark.parametrize(
    "constraint",
    [
        None,
        {"on_unknown": "allow"},
        {"on_unknown": "allow", "language": 3, "program": {"language": 1, "tree": True}},
        {"on_unknown": "allow", "language": 1, "program": {"language": 1, "tree": ["teleport"]}},
    ],
)
def test_enforced_constraint_that_cannot_be_read_blocks_and_says_why(constraint):
    decision = check(Ruleset(bundle(rule(constraint=constraint))), amount=5)
    assert (decision.allowed, decision.results[0].verdict) == (False, "unknown")
    assert "the constraint of rule 1 cannot be read" in decision.message
    assert check(Ruleset(bundle(rule(constraint=constraint, mode="shadow"))), amount=5).allowed


def test_pattern_without_re2_installed_blocks_and_names_the_package():
    rules = Ruleset(bundle(rule(require="args.id.matches('a')")))
    with patch.dict(sys.modules, re2=None):
        assert "google-re2" in check(rules, id="a").message


@pytest.mark.parametrize(
    ("malformed", "cause"),
    [
        ([], "JSON object"),
        ({**bundle(), "format": 2}, "format 1"),
        ({**bundle(), "revision": "7"}, "revision"),
        ({**bundle(), "rules": {}}, "rules"),
        (bundle(None), r"rules\[0\] is not an object"),
        (bundle(rule(id=None)), r"rules\[0\].id"),
        (bundle(rule(), rule(mode="ENFORCED")), r"rules\[1\].mode"),
        (bundle(rule(tool=None)), "tool"),
        (bundle(rule(expires_at="soon")), "expires_at"),
        (bundle(rule(expires_at=5)), "expires_at"),
    ],
)
def test_malformed_bundle_is_refused_with_its_fault(malformed, cause):
    with pytest.raises(BundleError, match=cause):
        Ruleset(malformed)


def nested(depth, wrap):
    node = True
    for _ in range(depth):
        node = wrap(node)
    return node


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ([], "neither"),
        ({"op": "not"}, "neither"),
        (["not"], "operands"),
        (["object", 1], "operands"),
        (["var", "x"], "not bound"),
        (["field", 1, ["args"]], "no name"),
        (["double", "many"], "not a number"),
        (["matches", "a", ["args"]], "literal"),
        (["matches", "a", "("], "RE2"),
        (nested(5000, lambda inner: ["not", inner]), "48 deep"),
        (nested(40, lambda inner: ["and", inner, inner]), "4,000 parts"),
        (nested(4, lambda inner: ["all", "x", ["args"], inner]), "3 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_program_is_refused_with_its_fault(node, cause):
    with pytest.raises(ProgramError, match=cause):
        Condition({"language": 1, "tree": node})


LEAVES = [None, True, 0, 10**400, "", "x", "\ud800", ["double", "nan"], ["var", "x"], ["args"], ["now"], ["list"], 1.5]


def random_tree(random, depth):
    """A tree of the right shape, mostly, with no regard for types."""
    if depth == 0 or random.random() < 0.2:
        return random.choice(LEAVES)
    op, counts = random.choice(sorted(tree._OPERAND_COUNTS.items()))
    operands = [random_tree(random, depth - 1) for _ in range(random.choice(counts[:3]))]
    return [op, *(["x"] if op in tree.NAMED else []), *operands]


def try_random_program(random):
    calls = History()
    calls.add("x", {"x": 1}, '{"x": [null, 0]}')
    facts = Facts({"x": random.choice([[1, "x", {"x": None}], {"x": 1.5}, "x", (), 0])}, calls)
    try:
        condition = Condition({"language": 1, "tree": ["bind", "x", ["field", "x", ["args"]], random_tree(random, 3)]})
    except ProgramError:
        return "refused"
    assert isinstance(condition.explain(facts), str)
    return condition.verdict(facts)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_program_that_no_compiler_made_is_refused_or_gives_a_verdict(random):
    assert {try_random_program(random) for _ in range(100)} <= {"refused", "satisfied", "violated", "unknown"}


def test_seen_keys_are_the_literal_ones_of_checked_rules():
    nested_lookups = rule(1, "seen('order_id', seen('user_id', args.id).order).paid && seen(args.key, 1) == null")
    unreadable = rule(2) | {"constraint": {"program": 7}}

    assert Ruleset(bundle(nested_lookups, unreadable)).seen_keys() == {"order_id", "user_id"}
