import io
import json

import pytest
from django.core.management import CommandError, call_command

from memory.models import Project
from tests import sample


def mpr(*args, status=0):
    output = io.StringIO()
    try:
        call_command(*map(str, args), stdout=output, stderr=io.StringIO())
        ended = 0
    except CommandError as error:
        ended = error.returncode
    assert ended == status
    return output.getvalue()


def test_policy_lists_the_unplaced_sentences_each_time(db, tmp_path):
    file = tmp_path / "policy.txt"
    file.write_text("Never refund twice.\n\nRefunds take a signature.")

    assert "line 3: Refunds take a signature." in mpr("policy", file, "--project", "new")
    assert json.loads(mpr("policy", file, "--project", "new", "--json"))["unplaced"] == ["Refunds take a signature."]


def test_policy_creates_the_project_and_counts_only_new_proposals(db, tmp_path):
    file = tmp_path / "policy.txt"
    file.write_text("Never refund twice.")

    counts = [json.loads(mpr("policy", file, "--project", "new", "--user", "ann", "--json"))["proposals"] for _ in "12"]

    assert counts == [1, 0]
    assert Project.objects.get(slug="new").proposals.get().author_name == "ann"


@pytest.mark.parametrize(
    ("name", "flags", "start"),
    [
        ("rules.yml", [], "format: 1"),
        ("rules.CSV", ["--output"], "id,version"),
        ("rules.md", [], "# Rules of desk"),
        ("rules.txt", ["--format", "csv"], "id,version"),
    ],
)
def test_export_takes_its_format_from_the_flag_or_the_extension(project, tmp_path, name, flags, start):
    mpr("rules", "export", "--project", "desk", *flags, tmp_path / name)

    assert (tmp_path / name).read_text().startswith(start)


def test_export_refuses_a_format_that_it_does_not_write_and_a_missing_folder(project, tmp_path):
    mpr("rules", "export", "--project", "desk", tmp_path / "rules.xlsx", status=2)
    mpr("rules", "export", "--project", "desk", tmp_path / "absent" / "rules.yaml", status=1)

    assert not list(tmp_path.iterdir())


def test_import_keeps_the_good_entries_and_ends_with_status_1(qa, reviewer, tmp_path):
    sample.rule(qa, reviewer)
    file = tmp_path / "rules.yaml"
    file.write_text(
        mpr("rules", "export", "--project", "desk") + "  - {title: New, action: Do it.}\n  - {title: Bad}\n"
    )

    result = json.loads(mpr("rules", "import", file, "--project", "desk", "--json", status=1))

    assert (result["unchanged"], result["proposals"]) == (1, 1)
    assert result["rejected"] == [{"where": "rules.yaml, line 16", "reason": "All five fields of the spec are empty."}]
