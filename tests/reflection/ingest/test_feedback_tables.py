import pytest

from reflection.ingest.feedback_tables import import_feedback
from tests import sample


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        ("run,task,trial,feedback\nnew,41,0,x", "No episode has task 41, trial 0, run new."),
        ("task,Trial Number,QA Feedback\n41,3,x", "No episode has task 41, trial 3."),
        ("episode,task,feedback\nt1,42,x", "No episode has the id or external id t1, task 42."),
        ("Run,Task ID,Step No,Feedback\nbase,41,2,x", None),
    ],
)
def test_everything_that_a_row_says_of_its_episode_must_fit(project, qa, table, reason):
    sample.episode(project, run="base", task="41", trial=0, external_id="t1")

    summary = import_feedback(actor=qa, data=table.encode(), name="notes.csv")

    assert [each.reason for each in summary.rejected] == ([reason] if reason else [])
    assert [each.step for each in project.feedback.all()] == ([] if reason else [2])


def test_a_table_gives_the_fault_the_tool_the_rule_and_next_time(qa, reviewer):
    rule, episode = sample.rule(qa, reviewer), sample.episode(qa.project, sample.refund(40))
    rows = [
        "Wrong rule,,Rule {},Refund up to 200.,",
        "wrong_call,refund,,,Too much.",
        "None,,,,",
        "oops,,,,Hm.",
        ",,999,,Hm.",
    ]
    table = "\n".join(["episode,Fault,Tool,Rule,Next time,feedback", *(f"{episode.pk},{row}" for row in rows)])
    summary = import_feedback(actor=qa, data=table.format(rule.pk).encode(), name="notes.csv")

    assert list(episode.feedback.order_by("pk").values_list("fault", "tool", "rule", "next_time")) == [
        ("wrong_rule", "refund", rule.pk, "Refund up to 200."),
        ("wrong_call", "refund", None, ""),
        ("none", "", None, ""),
    ]
    assert [each.reason[:24] for each in summary.rejected] == ["fault must be one of wro", "This project has no acti"]


def test_a_colleagues_upload_of_the_same_table_adds_nothing(qa, reviewer):
    table = f"episode,feedback\n{sample.episode(qa.project).pk},Too curt.".encode()
    assert [import_feedback(actor=each, data=table, name="notes.csv").created for each in (qa, reviewer)] == [1, 0]


@pytest.mark.parametrize("cell", ["#{}", "Episode {}", "episode #{}"])
def test_an_episode_is_named_as_pages_name_it(qa, cell):
    episode = sample.episode(qa.project)

    import_feedback(actor=qa, data=f"episode,feedback\n{cell.format(episode.pk)},Too curt.".encode(), name="notes.csv")

    assert episode.feedback.count() == 1
