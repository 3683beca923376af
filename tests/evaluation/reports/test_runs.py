import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from evaluation.reports.metrics import Tally
from evaluation.reports.runs import compare, report_on
from governance.expiry import expire_rules
from governance.review.drafts import Draft
from governance.review.proposals import propose
from memory.episodes.storage import store_episodes
from memory.errors import RefusedError
from memory.readers import read_path
from tests import sample

OUTCOMES = {"P": "passed", "F": "failed", "?": "unrated"}


def run(project, name, revision=None, **tasks):
    """A run whose tasks are written as their trials' outcomes, such as "PF?"."""
    for task, outcomes in tasks.items():
        for trial, letter in enumerate(outcomes):
            sample.episode(
                project, run=name, task=task, trial=trial, outcome=OUTCOMES[letter], bundle_revision=revision
            )
    return project.runs.get(name=name)


def mpr_report(*flags):
    output = StringIO()
    call_command("report", "--project", "desk", *flags, stdout=output)
    return output.getvalue()


def test_report_on_the_airline_results_gives_the_published_figures(project, shared):
    store_episodes(project=project, records=list(read_path(shared / "data/tau-bench-results/gpt-4o_airline.json")))

    document = json.loads(mpr_report("--json"))

    assert (document["episodes"], document["tasks"]) == (200, 50)
    assert document["pass_hat_k"] == pytest.approx({"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}, abs=0.0005)


def test_report_counts_unrated_episodes_and_leaves_them_out_of_the_figures(project):
    report = report_on(project, run(project, "one", a="PF?", b="?"))

    assert (report.episodes, report.unrated, report.tasks) == (4, 2, {"a": Tally(1, 2)})


def test_report_on_a_project_keeps_apart_tasks_of_different_runs_and_episodes_with_no_task(project):
    run(project, "airline", a="PP")
    run(project, "retail", a="F")
    for request in ("One.", "Two."):
        sample.episode(project, task="", request=request)

    assert list(report_on(project).tasks.values()) == [Tally(2, 2), Tally(0, 1), Tally(0, 1), Tally(0, 1)]


def test_report_splits_by_the_sisters_that_imported_metadata_names(project):
    sample.episode(project, task="gap", outcome="passed")
    sample.episode(project, task="hard", metadata={"parent": "gap", "sister": "complex"})
    sample.episode(project, task="easy", outcome="passed", metadata={"parent": "gap", "sister": "simplified"})
    sample.episode(project, task="odd", metadata={"sister": ["not", "a", "kind"]})

    sisters = json.loads(mpr_report("--json"))["sisters"]

    assert {kind: group["pass_hat_k"]["1"] for kind, group in sisters.items()} == {
        "parent": 1,
        "simplified": 1,
        "complex": 0,
        "other": 0,
    }


def test_csv_gives_the_cumulative_curve(project):
    run(project, "one", a="PF", b="FP", c="FF", d="FF")

    assert mpr_report("--csv").splitlines() == [
        "Trial,SuccessRate,FailRate,HaltedRate,AvgSteps",
        "0,0.25,0.75,0.0,3.0",
        "1,0.5,0.5,0.0,3.0",
    ]


def test_report_on_an_empty_project_says_so(project):
    assert mpr_report() == "0 episodes of 0 tasks.\n"


def test_comparison_gives_moved_tasks_changed_rules_and_the_gap_closed(project, qa, reviewer, admin):
    _, revised, expired = (sample.rule(qa, reviewer, title=title) for title in ("Kept", "Revised", "Expired"))
    run(project, "before", revision=3, a="FF", b="PP", c="FF")
    sample.approve(reviewer, propose(actor=qa, kind="revise", rule=revised, draft=Draft(spec={"action": "Ask."})))
    expire_rules(actor=admin, rules=[expired], reason="Gone.")
    sample.rule(qa, reviewer, title="Added")
    run(project, "after", revision=6, a="PP", b="PF", c="FF")
    run(project, "best", a="PP", b="PP", c="PP")
    sample.rule(qa, reviewer, title="Too late")
    flags = ("--run", "after", "--baseline", "before", "--oracle", "best")

    found = json.loads(mpr_report(*flags, "--json"))["comparison"]

    assert (found["fixed"], found["broken"], found["could_be_noise"], found["gap_closed"]) == (["a"], ["b"], True, 0.25)
    assert {rule["title"]: rule["change"] for rule in found["rules"]} == {
        "Revised": "changed",
        "Expired": "removed",
        "Added": "added",
    }
    for words in ("0.333 to 0.500. That could be noise", "a: 0/2 to 2/2", "closes 25% of the gap to best"):
        assert words in mpr_report(*flags)


def test_comparison_does_not_guess_where_runs_recorded_no_revision_and_share_no_task(project):
    comparison = compare(baseline=run(project, "before", a="F"), run=run(project, "after", b="P"))

    assert (comparison.difference, comparison.rules, comparison.gap_closed) == (None, None, None)
    assert "shares no rated task with before" in mpr_report("--run", "after", "--baseline", "before")


def test_comparison_across_projects_is_refused(project, outsider):
    with pytest.raises(RefusedError, match="one project"):
        compare(baseline=run(outsider.project, "theirs", a="F"), run=run(project, "ours", a="P"))


@pytest.mark.parametrize(
    ("flags", "status"),
    [(["--csv", "--json"], 2), (["--baseline", "a"], 2), (["--run", "a", "--oracle", "b"], 2), (["--run", "a"], 1)],
)
def test_wrong_flags_and_unknown_runs_end_with_their_status(project, flags, status):
    with pytest.raises(CommandError) as refusal:
        mpr_report(*flags)

    assert refusal.value.returncode == status
