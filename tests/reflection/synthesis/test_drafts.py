import json
from dataclasses import replace

import pytest

from governance.models import Backtest
from memory.jobs import runner
from reflection.mining.job import start_mining
from reflection.mining.proposals import propose_suggestion
from reflection.models import ModelCall
from reflection.synthesis import Lesson, ask_model, synthesise
from tests import sample
from tests.reflection.mining.stored import advice, store
from tests.reflection.synthesis.helpers import call, refunds
from tests.scripted_model import ScriptedModel, refusal, status, text

RIGHT = 'args.credit * 2 <= seen("loan_id", args.loan_id).deposit'


def draft(require, message="Grant at most half of the deposit.", mislabelled=()):
    return text({"require": require, "message": message, "mislabelled": list(mislabelled)})


@pytest.fixture
def suggest(project, qa, reviewer, settings):
    """`suggest(*replies)` gives the finished search and the model's requests."""
    stored = store(project, lambda visit: visit.credit * 2 <= visit.deposit, count=16)
    source = min((visit for visit in stored if stored[visit].outcome == "failed"), key=lambda visit: visit.credit)
    rule = advice(qa, reviewer, "Credit is at most half of the deposit.", [stored[source]])

    def with_replies(*replies):
        with ScriptedModel(replies) as model:
            settings.MPR_MODEL, settings.OPENAI_BASE_URL, settings.OPENAI_API_KEY = "scripted", model.url, "unused"
            mining = runner.finish(start_mining(project=project, actor=qa, rule=rule))
        assert mining.state == "done", mining.error
        return mining, [request["messages"][-1]["content"] for request in model.requests]

    with_replies.source = source
    return with_replies


def drafts(mining):
    return [suggestion["require"] for suggestion in mining.suggestions if suggestion["source"] == "model"]


def test_a_good_draft_is_offered_after_one_request_and_can_be_proposed(suggest, qa):
    mining, [question] = suggest(draft(RIGHT))

    assert "half of the deposit" in question
    assert "deposit (" in question
    assert drafts(mining) == [RIGHT]
    assert Backtest.objects.get(pk=mining.suggestions[0]["backtest"]).passed_episodes_blocked == 0
    assert propose_suggestion(actor=qa, mining=mining, index=0).origin == "model"


def test_a_draft_is_repaired_from_the_compilers_and_the_catalogues_complaints(suggest):
    mining, questions = suggest(draft("args.credit <="), draft("args.credti <= 5"), draft(RIGHT))

    assert "Line 1" in questions[1]
    assert "did you mean credit" in questions[2].lower()
    assert drafts(mining) == [RIGHT]


def test_a_draft_is_repaired_from_counterexamples_whose_episodes_are_on_record(suggest):
    mining, questions = suggest(draft("args.credit <= 690"), draft("args.credit <= 10"), draft(RIGHT))

    assert "was wrong, so the condition must be false" in questions[1]
    assert f"L{suggest.source.number:04}" in questions[1]
    assert "probably right" in questions[2]
    assert [call.episodes.exists() for call in ModelCall.objects.order_by("pk")] == [True, True, True]
    assert drafts(mining) == [RIGHT]


def test_a_draft_that_spares_its_own_source_episode_is_not_offered(suggest):
    mining, questions = suggest(*[draft(f"{RIGHT} || args.credit == {suggest.source.credit}")] * 5)

    assert (drafts(mining), len(questions)) == ([], 2)


def test_a_draft_that_quotes_an_id_is_not_offered(suggest):
    loan = f"L{suggest.source.number:04}"

    mining, _ = suggest(draft(f'args.loan_id != "{loan}"'), draft(RIGHT, f"Remember {loan}."), draft("false"))

    assert drafts(mining) == []


@pytest.mark.parametrize(("reply", "note"), [(status(401), "answered 401"), (refusal(), "could not be used")])
def test_a_failing_model_leaves_the_miners_suggestions(suggest, reply, note):
    mining, _ = suggest(reply)

    assert {suggestion["source"] for suggestion in mining.suggestions} == {"miner"}
    assert note in mining.note


@pytest.fixture
def ask(settings):
    """`ask(lesson, *replies)` gives the drafts, and the last message of each request."""

    def with_replies(lesson, *replies, earlier=()):
        with ScriptedModel(replies) as model:
            settings.MPR_MODEL, settings.OPENAI_BASE_URL, settings.OPENAI_API_KEY = "scripted", model.url, "unused"
            return ask_model(lesson, earlier), [request["messages"][-1]["content"] for request in model.requests]

    return with_replies


def test_the_model_may_say_that_a_passed_episode_broke_the_rule(project, ask):
    mislabelled = sample.episode(project, sample.refund(30), outcome="passed")
    lesson = refunds(project, "Keep it small.")

    made, questions = ask(lesson, draft("args.amount <= 20"), draft("args.amount <= 20", mislabelled=[2, 99]))

    assert "Call 2 is from an episode that passed" in questions[1]
    assert (len(questions), made[-1]["suspects"]) == (2, [mislabelled.pk])
    found = synthesise(lesson, json.loads(json.dumps(made)))
    assert (found.candidates[0].source, found.suspects, found.settled) == ("model", [mislabelled.pk], False)


def test_the_model_is_told_of_context_other_tools_values_and_its_earlier_drafts(project, ask):
    calls = [("verify", {"order_id": "A1", "method": "post_code"}, "MATCH"), sample.refund(35)]
    episode = sample.episode(project, *calls, context={"desk": {"grade": "junior"}})
    earlier = [{"require": "args.amount < 7", "message": "Small.", "suspects": [], "outdated": []}]

    lesson = Lesson(project, "refund", "Not that much.", [(episode.pk, None)])
    made, [question] = ask(lesson, draft("args.amount <= 20"), earlier=earlier)

    assert all(part in question for part in ("context: .desk.grade", ".args.method", "post_code", "MATCH", "< 7"))
    assert [each["require"] for each in made] == ["args.amount < 7", "args.amount <= 20"]


def test_an_answer_rules_a_draft_out(project, ask):
    lesson = refunds(project, "The amount is 20 at most.")
    made, _ = ask(lesson, draft("args.amount <= 25"))

    found = synthesise(replace(lesson, examples=[(call(24), False)]), made)

    assert synthesise(lesson, made).candidates[0].require == "args.amount <= 25"
    assert "model" not in {candidate.source for candidate in found.candidates}


def test_where_the_model_finds_nothing_to_check_nothing_is_offered(project, ask):
    lesson = refunds(project, "Tell the customer the amount within 20 words.")

    found = synthesise(lesson, ask(lesson, draft("", ""))[0])

    assert (found.candidates, found.question) == ([], None)
    assert "model found nothing" in found.note
