"""The gates for a pipeline: `mpr check`, `--max-passed-blocked` and `--max-broken`."""

import json
from io import StringIO
from xml.etree import ElementTree

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from mpr_site import cli
from tests import sample

LOOK_UP = ("get_order", {"order_id": "A1"}, {"order_id": "A1", "total": 50})


def run(*args):
    """The exit status, the JSON document, and what was said beside it."""
    output, errors, status = StringIO(), StringIO(), 0
    try:
        call_command(*args, "--project=desk", "--json", stdout=output, stderr=errors)
    except CommandError as error:
        status = error.returncode
        errors.write(str(error))
    return status, json.loads(output.getvalue() or "null"), errors.getvalue()


@pytest.fixture
def check(tmp_path):
    """`check(*episodes)` checks a file with these lines, and also gives the suite of its JUnit report."""

    def check_lines(*episodes, flags=()):
        file, report = tmp_path / "traces.jsonl", tmp_path / "reports/mpr.xml"
        file.write_text("\n".join(each if isinstance(each, str) else json.dumps(each) for each in episodes))
        result = run("check_traces", str(file), f"--junit={report}", *flags)
        return *result, ElementTree.parse(report).find("testsuite") if report.exists() else None

    return check_lines


def test_check_lists_each_call_that_breaks_a_rule_and_stores_nothing(qa, reviewer, check):
    shadow = sample.rule(qa, reviewer, mode="shadow", constraint=sample.CONSTRAINT | {"tools": ["pay_*"]})
    lenient = sample.CONSTRAINT | {"require": "args.amount <= 500", "on_unknown": "allow"}
    enforced = sample.rule(qa, reviewer, mode="enforced", constraint=lenient)
    good = sample.body(LOOK_UP, sample.refund(20))
    bad = sample.body(LOOK_UP, sample.refund(900), ("pay_out", {}, "Paid."), task="<a\x1b&>")
    unsure = sample.body(("refund", {}, "Refunded."))

    with CaptureQueriesContext(connection) as queries:
        status, printed, _, suite = check(good, bad, unsure, "{broken")

    assert not any(query["sql"].startswith(("INSERT", "UPDATE", "DELETE")) for query in queries)
    assert (status, printed["episodes"], printed["tool_calls"], printed["calls_in_scope"]) == (3, 3, 6, 4)
    assert [(each["where"][-1], each["step"], each["rule"], each["verdict"]) for each in printed["violations"]] == [
        ("2", 5, enforced.pk, "violated"),
        ("2", 5, shadow.pk, "violated"),
        ("2", 7, shadow.pk, "unknown"),
        ("3", 3, shadow.pk, "unknown"),
    ]
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["4", "2", "1"]
    assert "amount is 900" in suite.find("testcase/failure").get("message")
    status, printed, _, suite = check(good)
    assert (status, printed["violations"], [len(case) for case in suite]) == (0, [], [0])


def test_check_reads_each_call_with_its_own_history_and_clock(qa, reviewer, check):
    require = "size(calls('refund')) == 0 && now < timestamp('2025-01-01T00:00:00Z')"
    examples = [{"now": f"{year}-06-01", "expect": expect} for year, expect in ((2024, "allow"), (2025, "deny"))]
    sample.rule(qa, reviewer, mode="enforced", constraint={"require": require, "message": "No.", "examples": examples})
    once = sample.body(sample.refund(5), now="2024-06-01")

    assert check(once, once)[0] == 0
    assert check(once, flags=["--now=2025-06-01"])[0] == check(sample.body(sample.refund(5)))[0] == 3
    twice = check(sample.body(sample.refund(5), sample.refund(5), now="2024-06-01"))[1]
    assert [each["step"] for each in twice["violations"]] == [5]


def test_check_does_not_pass_on_what_it_did_not_check(qa, reviewer, check):
    good, unread = sample.body(sample.refund(20)), sample.body()
    unread["messages"][-1]["content"] = '<tool_call>{"name": "refund", "arguments": {"amount": 900}}</tool_call>'
    sample.rule(qa, reviewer)
    assert check(good)[:2] == (
        1,
        {"error": "desk has no shadow or enforced rule, so there is nothing to check against."},
    )

    sample.rule(qa, reviewer, mode="enforced")
    for lines, cause in [
        ([], "holds no episodes"),
        ([sample.body()], "no tool call"),
        ([good, "{broken"], "1 rejected"),
        ([good, unread], "was not read as one"),
    ]:
        status, _, said, suite = check(*lines)
        assert (status, suite.get("errors")) == (1, "1")
        assert cause in said
    assert check(good, unread, flags=["--allow-warnings"])[0] == check(sample.body(LOOK_UP))[0] == 0


def test_mpr_check_is_ours_and_check_deploy_is_still_djangos(monkeypatch, capsys):
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "tests.settings")
    monkeypatch.setattr("django.setup", lambda: None)
    for flags, expected in (([], "--junit"), (["--deploy"], "--fail-level")):
        monkeypatch.setattr("sys.argv", ["mpr", "check", *flags, "--help"])
        with pytest.raises(SystemExit):
            cli.main()
        assert expected in capsys.readouterr().out


def test_backtest_gate_counts_passed_episodes_and_needs_one(project):
    def status(most, *tools):
        flags = [f"--tool={tool}" for tool in tools or ["refund"]]
        return run("backtest", *flags, "--require=args.amount <= 100", f"--max-passed-blocked={most}")[0]

    sample.episode(project, sample.refund(900))
    assert status(0) == status(0, "refnud") == 1
    sample.episode(project, sample.refund(900), sample.refund(800), outcome="passed")
    sample.episode(project, ("pay_out", {"amount": 900}, "Paid."), outcome="passed")
    assert [status(0), status(1), status(1, "refund", "pay_*"), status(2, "refund", "pay_*")] == [3, 0, 3, 0]


def test_report_gate_counts_broken_tasks_and_needs_a_shared_one(project):
    runs = {"old": {"a": "passed", "b": "passed", "c": "failed"}, "new": {"a": "failed", "c": "passed"}}
    for name, outcomes in (runs | {"other": {"z": "passed"}}).items():
        for task, outcome in outcomes.items():
            sample.episode(project, run=name, task=task, outcome=outcome)

    def gate(name, most, baseline="old"):
        return run("report", f"--run={name}", f"--baseline={baseline}", f"--max-broken={most}")

    status, printed, said = gate("new", 0)
    assert (status, printed["comparison"]["broken"]) == (3, ["a"])
    assert "the gate leaves out: 1" in said
    assert [gate("new", 1)[0], gate("other", 9)[0], gate("old", 9)[0], gate("new", 9, baseline="")[0]] == [0, 1, 2, 2]


@pytest.mark.parametrize(
    ("outcomes", "status"),
    [
        ([("a", "passed"), ("b", None)], 1),
        ([("a", "failed"), ("b", None)], 3),
        ([("a", "passed"), ("a", None), ("c", None), ("z", None)], 0),
    ],
)
def test_report_gate_is_not_green_where_a_passed_task_went_unrated(project, outcomes, status):
    for name, own in (("old", [("a", "passed"), ("b", "passed"), ("c", "failed")]), ("new", outcomes)):
        for task, outcome in own:
            sample.episode(project, run=name, task=task, outcome=outcome)

    found, _, said = run("report", "--run=new", "--baseline=old", "--max-broken=0")

    assert (found, "only unrated: 1 (b)" in said) == (status, status == 1)
