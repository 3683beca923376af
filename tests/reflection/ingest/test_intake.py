import pytest

from governance.access.actors import shell
from memory.episodes.records import Remark
from memory.episodes.storage import ImportOptions
from memory.episodes.tallies import count_episodes
from memory.readers import read_document, read_path
from reflection.ingest import intake
from reflection.ingest.feedback import give_feedback, rate_episode
from reflection.ingest.feedback_tables import import_feedback
from reflection.models import Reflection
from tests import sample


def test_import_waits_to_be_asked_and_then_reflects_once_on_each_failure_and_remark(project, qa):
    records = [read_document(sample.body(outcome=outcome))[0] for outcome in ("failed", "failed", "passed", "passed")]
    records[0].remarks = records[2].remarks = [Remark("It was rude.")]

    summary = intake.import_episodes(actor=qa, items=records)

    assert (summary.created, summary.failed, project.feedback.count(), Reflection.objects.count()) == (4, 2, 2, 0)
    assert [intake.reflect_on_all_failed(actor=qa) for _ in range(2)] == [3, 0]
    assert Reflection.objects.filter(feedback=None).count() == 1


def test_repeat_with_a_threshold_rates_again_what_no_person_has_judged(project, qa):
    records = [read_document(sample.body(reward=reward))[0] for reward in (0.6, 0.6, 0.6, 0.2)]
    intake.import_episodes(actor=qa, items=records)
    _, rated, criticised, _ = project.episodes.order_by("pk")
    rate_episode(actor=qa, episode=rated, outcome="unrated")
    give_feedback(actor=qa, episode=criticised, text="It was rude.")

    summary = intake.import_episodes(actor=qa, items=records, options=ImportOptions(pass_threshold=0.5))
    intake.import_episodes(actor=qa, items=records)

    assert [each.outcome for each in project.episodes.order_by("pk")] == ["passed", "unrated", "failed", "failed"]
    assert (summary.created, summary.failed, count_episodes(project, outcome="passed")) == (0, 2, 1)


def test_feedback_table_finds_episodes_and_refuses_rows_that_fit_none_or_several(project, qa):
    first, second = (sample.episode(project, task="41", trial=trial) for trial in (0, 1))
    named = sample.episode(project, external_id="ticket-9")
    table = f"""episode,task,trial,step,feedback
,41.0,1,2,By task and trial
ticket-9,,,,By external id
{first.pk},,,,By id
,41,,,Several
,7,,,None
,41,0,99,Bad step
,41,0,,
"""

    summary = import_feedback(actor=qa, data=table.encode(), name="notes.csv")

    assert [(each.episode, each.step) for each in project.feedback.order_by("pk")] == [
        (second, 2),
        (named, None),
        (first, None),
    ]
    assert [each.reason.split(".")[0] for each in summary.rejected] == [
        "2 episodes have task 41",
        "No episode has task 7",
        "step must be from 1 to 3, the episode's last",
        "The feedback cell is empty",
    ]
    assert import_feedback(actor=qa, data=table.encode(), name="notes.csv").created == 0


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("tau-bench-results/gpt-4o_airline.json", (200, 1164, 116)),
        ("tau2-results/gpt-4.1_airline.json", (20, 148, 10)),
        ("openai-chat/zava_retail_sft_first30.jsonl", (30, 175, 0)),
    ],
)
def test_public_file_is_stored_with_its_counts_and_a_repeat_adds_nothing(project, shared, name, counts):
    first, again = (intake.import_episodes(actor=shell(project), items=read_path(shared / "data" / name)) for _ in "12")

    assert (first.created, first.tool_calls, first.failed) == counts
    assert (again.episodes, again.created, again.rejected) == (counts[0], 0, [])


def test_conflict_says_how_to_replace_and_replacing_keeps_feedback_and_a_persons_rating(project, qa):
    def reading(*texts, outcome):
        messages = [{"role": "user", "content": text} for text in texts]
        return [read_document({"external_id": name, "messages": messages, "outcome": outcome})[0] for name in "abc"]

    intake.import_episodes(actor=qa, items=reading("Hi", outcome="failed"))
    _, rated, criticised = project.episodes.order_by("pk")
    rate_episode(actor=qa, episode=rated, outcome="unrated")
    give_feedback(actor=qa, episode=criticised, text="It was rude.", step=1)
    fuller = reading("Hello", "Hi", outcome="passed")

    assert "--replace" in intake.import_episodes(actor=qa, items=fuller).rejected[0].reason
    summary = intake.import_episodes(actor=shell(project), items=fuller, replace=True)

    assert (summary.episodes, summary.created, summary.rejected) == (3, 0, [])
    stored = project.episodes.order_by("pk").values_list("step_count", "outcome")
    assert list(stored) == [(2, "passed"), (2, "unrated"), (2, "failed")]
    assert project.feedback.get().step == 2
    assert project.audit_events.filter(action="episodes.replaced").count() == 1
