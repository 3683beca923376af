import csv
import io
import json
import math

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from governance.access.projects import create_project
from governance.models import Example
from memory.errors import ForbiddenError, RefusedError
from reflection.rule_files.exports import export_rules
from reflection.rule_files.imports import import_rules
from reflection.rule_files.yaml_text import read_yaml, write_yaml
from tests import sample

ODD_TEXTS = [
    *("=SUM(A1)", "'=quoted", "-1", "@home", "no", "null", "~", "1.10", "1e3", "007", "2024-05-01", "41.0", "#1: a"),
    *("a\nb\n\n  c \nd", 'say "hi", ok; then\ttab', "a\rb", "a\x85b\u2028c", "é 退款 😀", "\ufeffmark", "a\x1b[0m\x7f"),
    *("*star & !bang", "- dash", "{a: 1}", "\\ud83d"),
]
ODD_ARGS = {
    "amount": 20,
    "no": "no",
    "1": "1e3",
    "big": 10**30,
    "tiny": 1e-9,
    "nul": "\x00\ud800",
    "none": None,
    "": [],
}
ODD_CONSTRAINT = {
    "require": '  !(args.amount > 100)\n// a "comment"\n&& true',
    "message": "=Too much",
    "on_unknown": "allow",
    "examples": [{"args": ODD_ARGS, "now": "2024-05-01", "expect": "allow"}, sample.CONSTRAINT["examples"][1]],
}


@pytest.fixture
def odd_rules(qa, reviewer):
    for number, text in enumerate(ODD_TEXTS):
        spec = sample.SPEC | {"action": text, "preconditions": ""}
        sample.rule(qa, reviewer, tool="refund" if number % 2 else "", title=text, spec=spec)
    sample.rule(qa, reviewer, mode="enforced", constraint=ODD_CONSTRAINT)


def as_workbook(data):
    book = openpyxl.Workbook()
    for row in csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")):
        book.active.append([int(cell) if cell.isdigit() else cell for cell in row])
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("format", ["yaml", "csv"])
@pytest.mark.parametrize("name", ["rules.{}", "standard input"])
def test_export_then_import_changes_nothing(odd_rules, qa, format, name):
    result = import_rules(actor=qa, name=name.format(format), data=export_rules(actor=qa, format=format))

    assert (result.rejected, result.proposals, result.unchanged) == ([], 0, len(ODD_TEXTS) + 1)


def test_an_export_saved_as_a_workbook_changes_nothing(qa, reviewer):
    sample.rule(qa, reviewer, mode="shadow", spec=sample.SPEC | {"action": "=1+1\nThen stop."})

    result = import_rules(actor=qa, name="rules.xlsx", data=as_workbook(export_rules(actor=qa, format="csv")))

    assert (result.rejected, result.proposals, result.unchanged) == ([], 0, 1)


@pytest.mark.parametrize("format", ["yaml", "csv"])
def test_a_file_moves_to_another_project_with_its_constraint(qa, reviewer, outsider, format):
    sample.rule(qa, reviewer, mode="enforced", constraint=ODD_CONSTRAINT)
    sample.rule(qa, reviewer, spec=sample.SPEC | {"action": "A second rule of the same title."})
    data, colleague = export_rules(actor=qa, format=format), sample.member(outsider.project, "colleague", "reviewer")

    assert import_rules(actor=outsider, name="rules", data=data).proposals == 2
    assert not outsider.project.rules.exists()
    moved, _ = (sample.approve(colleague, each) for each in outsider.project.proposals.order_by("pk"))

    original = qa.project.rule_versions.get(mode="enforced")
    assert (moved.origin, moved.mode, moved.spec) == ("file", "enforced", original.spec)
    assert moved.constraint == original.constraint | {"require": ODD_CONSTRAINT["require"].strip()}
    assert import_rules(actor=outsider, name="rules", data=data).unchanged == 2


@pytest.fixture
def recorded(project, qa, reviewer):
    calls = sample.episode(project, sample.refund(20, "Paid to Ada."), sample.refund(900)).calls.order_by("position")
    examples = [{"call": call.pk, "expect": expect} for call, expect in zip(calls, ["allow", "deny"], strict=True)]
    sample.rule(qa, reviewer, mode="shadow", constraint=sample.CONSTRAINT | {"examples": examples})


@pytest.mark.parametrize("format", ["yaml", "csv"])
def test_examples_from_episodes_leave_only_on_request(recorded, qa, outsider, format):
    discreet, full = (export_rules(actor=qa, format=format, recorded_examples=each) for each in (False, True))

    assert b"Ada" not in discreet
    assert [import_rules(actor=qa, name="rules", data=each).unchanged for each in (discreet, full)] == [1, 1]
    assert "--recorded-examples" in import_rules(actor=outsider, name="rules", data=discreet).rejected[0].reason
    assert import_rules(actor=outsider, name="rules", data=full).proposals == 1


def test_an_old_file_does_not_bring_back_an_erased_example(recorded, qa):
    data = export_rules(actor=qa, format="yaml", recorded_examples=True)
    Example.objects.all().delete()

    import_rules(actor=qa, name="rules", data=data.replace(b"Refund the amount paid.", b"Refund it."))

    assert not Example.objects.exists()


def test_approving_one_change_moves_two_lines_of_the_yaml(qa, reviewer):
    sample.rule(qa, reviewer, spec=sample.SPEC | {"action": "First this.\nThen that.\n" + "And so on. " * 30})
    before = export_rules(actor=qa, format="yaml")
    import_rules(actor=qa, name="rules", data=before.replace(b"Then that.", b"Then the other."))
    sample.approve(reviewer, qa.project.proposals.get(state="open"))

    lines = zip(before.splitlines(), export_rules(actor=qa, format="yaml").splitlines(), strict=True)
    assert [new.strip() for old, new in lines if old != new] == [b"version: 2", b"Then the other."]


def test_no_csv_cell_is_a_formula(odd_rules, qa):
    rows = csv.reader(io.StringIO(export_rules(actor=qa, format="csv").decode("utf-8-sig"), newline=""))

    assert not [cell for row in rows for cell in row if cell.startswith(("=", "+", "-", "@"))]


def test_markdown_shows_text_as_text_and_is_not_imported(qa, reviewer):
    action = "<b>x</b> *y* [z](u) get_order\n# no heading\n1. no list"
    sample.rule(qa, reviewer, mode="shadow", spec=sample.SPEC | {"action": action})
    data = export_rules(actor=qa, format="markdown")

    html = MarkdownIt().render(data.decode())
    assert "&lt;b&gt;x&lt;/b&gt; *y* [z](u) get_order<br />\n# no heading<br />\n1. no list" in html
    assert "args.amount &lt;= 100" in html
    with pytest.raises(RefusedError, match="is Markdown"):
        import_rules(actor=qa, name="standard input", data=data)


def test_an_empty_project_round_trips(db):
    actor = sample.member(create_project(name="empty"), "qa", "qa")

    for format in ("yaml", "csv"):
        assert import_rules(actor=actor, name="rules", data=export_rules(actor=actor, format=format)).rules == 0


def test_an_agent_may_neither_export_nor_import(agent):
    with pytest.raises(ForbiddenError):
        export_rules(actor=agent, format="yaml")
    with pytest.raises(ForbiddenError):
        import_rules(actor=agent, name="rules.yaml", data=b"rules: []")


TEXTS = (
    st.text(st.characters(max_codepoint=0x2100))
    | st.text("no01e.:-#'\" \n\t\x85<=")
    | st.sampled_from(["<<", "true", ".nan", "=", "y"])
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.just(math.nan) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@given(JSON)
@settings(derandomize=True, max_examples=100, deadline=None)
def test_any_json_value_survives_yaml_here_and_in_pyyaml(value):
    text = write_yaml({"value": value})

    assert json.dumps(read_yaml(text, "file")[0].json()) == json.dumps({"value": value})
    assert json.dumps(yaml.safe_load(text)) == json.dumps({"value": value})
