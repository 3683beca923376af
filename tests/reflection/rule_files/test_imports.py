import json

import pytest
import yaml

from governance.expiry import expire_rules
from governance.models import Example
from governance.review.drafts import Draft
from governance.review.proposals import propose
from memory.errors import RefusedError
from reflection.rule_files.exports import export_rules
from reflection.rule_files.imports import import_rules
from reflection.rule_files.yaml_text import read_yaml
from tests import sample

GOOD = "- {tool: exchange, title: Exchange once, action: Exchange it.}\n"


@pytest.fixture
def rule(qa, reviewer):
    return sample.rule(qa, reviewer)


@pytest.fixture
def file(rule, qa):
    return yaml.safe_load(export_rules(actor=qa, format="yaml"))


def imported(actor, content, name="rules.yaml"):
    text = content if isinstance(content, str) else yaml.safe_dump(content)
    return import_rules(actor=actor, name=name, data=text.encode())


def opened(actor):
    return actor.project.proposals.get(state="open")


def test_an_edit_opens_one_revision_however_often_it_is_imported(file, rule, qa):
    file["rules"][0]["spec"]["action"] = "Refund half."

    first, second = imported(qa, file), imported(qa, file)

    assert (first.proposals, second.proposals, second.already_open) == (1, 0, 1)
    assert (opened(qa).kind, opened(qa).rule, opened(qa).author) == ("revise", rule, qa.user)
    assert rule.versions.get().spec == sample.SPEC


def test_a_tool_in_another_spelling_and_accents_in_another_form_are_no_edit(qa, reviewer):
    sample.rule(qa, reviewer, tool="refund_order", title="Caf\u00e9")

    assert imported(qa, [{"tool": "Refund order.", "title": "Cafe\u0301"}]).unchanged == 1


def test_a_new_rule_given_twice_is_proposed_once_and_an_absent_rule_stays(rule, qa):
    result = imported(qa, GOOD + GOOD)

    assert (result.proposals, result.already_open, opened(qa).kind) == (1, 1, "add")
    assert rule.versions.get().retired_in is None


def test_a_higher_mode_is_a_promotion_through_the_gate_and_a_lower_one_a_demotion(file, qa, reviewer):
    entry = file["rules"][0]
    entry |= {"mode": "Enforced", "constraint": sample.CONSTRAINT | {"require": "args.amount <= 1000"}}
    assert "Example 2 expects deny" in imported(qa, file).rejected[0].reason
    assert not Example.objects.exists()

    entry["constraint"] = sample.CONSTRAINT
    imported(qa, file)
    assert (opened(qa).kind, opened(qa).backtest.require) == ("promote", "args.amount <= 100")
    sample.approve(reviewer, opened(qa))

    entry |= {"version": 2, "mode": "advice"}
    imported(qa, file)
    assert (opened(qa).kind, opened(qa).constraint) == ("demote", None)


def test_an_old_file_undoes_nothing_and_its_own_edits_merge_or_clash(file, rule, qa, reviewer):
    sample.approve(reviewer, propose(actor=qa, kind="revise", rule=rule, draft=Draft(spec={"action": "Newer."})))
    assert imported(qa, file).unchanged == 1

    file["rules"][0]["title"] = "Edited"
    imported(qa, file)
    assert (opened(qa).title, opened(qa).spec["action"]) == ("Edited", "Newer.")

    file["rules"][0]["spec"]["action"] = "Mine."
    assert "edits action in version 1" in imported(qa, file).rejected[0].reason


def test_an_expired_rule_is_neither_brought_back_nor_revised(file, rule, qa, admin):
    expire_rules(actor=admin, rules=[rule], reason="Over.")
    assert imported(qa, file).unchanged == 1

    file["rules"][0]["title"] = "Edited"
    assert "has expired" in imported(qa, file).rejected[0].reason


@pytest.mark.parametrize("stamp", ["desk@00000000", "elsewhere", None])
def test_an_id_from_elsewhere_does_not_revise_the_rule_that_has_it_here(rule, qa, stamp):
    entry = {"id": rule.pk, "tool": "refund", "title": "Refund by card", "spec": {"action": "Use the card."}}

    imported(qa, {"project": stamp, "rules": [entry]})

    assert opened(qa).kind == "add"


def test_a_rule_from_elsewhere_revises_the_one_with_its_tool_and_title(file, rule, qa):
    file["project"] = "staging@00000000"
    file["rules"][0] |= {"id": 999, "version": 7, "spec": {"action": "Refund half."}}

    imported(qa, file)

    assert (opened(qa).rule, opened(qa).spec) == (rule, sample.SPEC | {"action": "Refund half."})


def test_a_copied_id_an_unknown_id_and_an_ambiguous_title_are_reported(file, qa, reviewer):
    entry = file["rules"][0]
    for _ in range(2):
        sample.rule(qa, reviewer, title="Twin")
    file["rules"] += [entry | {"title": "Copy"}, entry | {"id": 999}, {"title": "Twin", "action": "Other."}]

    reasons = [each.reason for each in imported(qa, file).rejected]

    for reason, cause in zip(reasons, ["is also at rules.yaml, line", "no rule 999", "could mean any"], strict=True):
        assert cause in reason


def test_a_table_with_a_few_columns_changes_only_those(qa, reviewer):
    rule = sample.rule(qa, reviewer, mode="shadow")
    table = f"Our rules\n\nRule ID;Title;Key Insight;Owner\n{rule.pk}.0;Keep refunds small;Ask first.;Ann\nx;B;C;\n"

    result = imported(qa, table, name="rules.csv")

    assert [each.where for each in result.rejected] == ["rules.csv, row 5"]
    assert (opened(qa).mode, opened(qa).spec) == ("shadow", sample.SPEC | {"key_insight": "Ask first."})


@pytest.mark.parametrize("typed", ["no", "Yes", "off", "1.10", "007", "2024-05-01", "12:30", "1e3", "true"])
def test_text_that_looks_like_another_type_stays_as_typed(qa, typed):
    imported(qa, f"- title: {typed}\n  action: {typed}\n")

    assert (opened(qa).title, opened(qa).spec["action"]) == (typed, typed)


def test_an_examples_values_are_typed_as_in_json_and_anchors_work(qa):
    imported(
        qa,
        """
        tool: refund
        title: Small
        action: Refund it.
        mode: shadow
        constraint:
          require: args.amount <= 100
          message: Too much.
          examples:
            - {args: &usual {amount: 20, country: NO, zip: 01234, day: 2024-05-01, gift: true, n: "5"}, expect: allow}
            - {args: {<<: *usual, amount: 1e3}, expect: deny}
        """,
    )

    usual = {"amount": 20, "country": "NO", "zip": "01234", "day": "2024-05-01", "gift": True, "n": "5"}
    assert [each.content["args"] for each in Example.objects.order_by("pk")] == [usual, usual | {"amount": 1000.0}]


def test_an_anchor_may_be_used_again_and_the_first_merged_mapping_wins():
    [document] = read_yaml("[&a {n: 0}, &a {n: 1}, &b {<<: *a, n: 2}, {<<: [*a, *b]}, {<<: [*b, *a]}]", "file")

    assert [each["n"] for each in document.json()] == [0, 1, 2, 1, 2]


def test_yaml_pasted_with_its_code_fence_keeps_its_line_numbers(qa):
    imported(qa, f"```yaml\n{GOOD}```\n")

    assert opened(qa).reason == "From rules.yaml, line 2."


def test_json_is_read_with_its_escapes(qa):
    imported(qa, json.dumps([{"title": "Smile 😀", "spec": {"action": "a/b"}}], indent="\t"), name="rules.json")

    assert opened(qa).title == "Smile 😀"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{title: A, action: B, action: C}", "Line 2: the key action is given twice"),
        ("{title: A, spec: {acton: B}}", "Did you mean action?"),
        ("{title: A, action: [B]}", "action must be text"),
        ("{title: A, action: *B}", "names no anchor"),
        ("&loop {title: A, spec: *loop}", "names no anchor"),
        ("{title: A, action: !important B}", "starts with ! as a tag"),
        ("action: Refund order #W12 only\n  title: A", "drops what follows"),
        ("{action: B}", "title must not be empty"),
        ("{title: A}", "All five fields"),
        ("{title: A, action: B, mode: strict}", "mode must be one of"),
        ("{title: A, action: B, id: first}", "not a whole number"),
        ("{title: A, action: B, tool: t, mode: shadow, constraint: {require: 'a >', message: M}}", "Line 1, column"),
        ("{title: A, action: B, constraint: {examples: [3]}}", "examples must be a list"),
        ("just text", "must be a mapping"),
    ],
)
def test_a_bad_entry_is_reported_with_its_line_and_the_good_one_kept(qa, entry, cause):
    result = imported(qa, f"{GOOD}- {entry}\n")

    assert (result.proposals, [each.where for each in result.rejected]) == (1, ["rules.yaml, line 2"])
    assert cause in result.rejected[0].reason


LAUGHS = "a0: &a0 [ha]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("format: 2\nrules: []", "this release reads format 1"),
        ("rules: []\nrules: []", "the key rules is given twice"),
        ("rule: []", "no list under the key rules"),
        ("rules:\n  - title: a: b", "line 2, column 13"),
        ("rules:\n\t- title: a", "Line 2 is indented with a tab"),
        ("format:\xa01\nrules: []", "Line 1 has a no-break space"),
        ("rules: \x01", "control character"),
        ("[" * 200, "nested more than"),
        ("".join(f"- &a{n + 1} [*a{n}]\n" for n in range(100)), "nested more than"),
        (LAUGHS, "aliases expand"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_file_is_refused_whole(qa, text, cause):
    with pytest.raises(RefusedError, match=cause):
        imported(qa, text)
