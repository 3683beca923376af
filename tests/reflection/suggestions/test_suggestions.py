import pytest
from django.utils import timezone

from governance import audit, backtests
from governance.access.actors import shell
from governance.access.projects import change_settings
from governance.constraints.examples import load_examples
from governance.models import Backtest, Example
from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal, propose, withdraw_proposal
from governance.review.reviews import review
from governance.staleness import stale_rules
from memory import tasks
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.jobs import runner
from reflection import synthesis
from reflection.feedback_corrections import withdraw_feedback
from reflection.ingest.erasure import erase_episode
from reflection.ingest.feedback import give_feedback, report_wrong_block
from reflection.ingest.retention import prune
from reflection.models import CandidateSearch, ModelDraft, Question
from reflection.suggestions.answers import answer_question, relabel_episode
from reflection.suggestions.status import hurry, start_suggestions, suggestions_for
from tests import sample
from tests.reflection.suggestions.refunds import among_limits, answer, blocked, proposal_from, requires


@pytest.fixture(autouse=True)
def foreseeable_search(monkeypatch):
    monkeypatch.setattr(synthesis, "synthesise", among_limits)


@pytest.fixture
def proposal(qa, fault):
    return proposal_from(qa, fault)


def approve(reviewer, proposal, mode="enforced", place=0, comment="", candidate=None):
    candidate = candidate or suggestions_for(proposal).candidates[place].pk
    choice = {"mode": mode, "candidate": candidate, "comment": comment}
    review(actor=reviewer, proposal=proposal, action="approve", digest=proposal.digest, **choice)


def examples_of(content):
    stored = load_examples(content.project_id, content.constraint["examples"]).values()
    return {(row.content["args"]["amount"], row.content["expect"]) for row in stored}


def test_answers_narrow_the_candidates_and_become_examples(qa, reviewer, proposal):
    digest = proposal.digest
    assert (len(requires(proposal)), suggestions_for(proposal).settled) == (3, False)

    answer(qa, proposal, "deny")
    assert (requires(proposal), suggestions_for(proposal).settled) == (["args.amount <= 100"], True)
    approve(reviewer, proposal)

    assert (proposal.digest, proposal.version.mode) == (digest, "enforced")
    assert {(900, "deny"), (101, "deny"), (90, "allow")} <= examples_of(proposal.version)
    assert list(audit.verify(qa.project)) == []


def test_approving_as_before_changes_only_advice(reviewer, proposal):
    sample.approve(reviewer, proposal)

    assert (proposal.version.mode, proposal.version.constraint) == ("advice", None)
    assert not Backtest.objects.exists()


def test_a_reviewer_who_answers_may_approve_and_the_author_may_not(qa, reviewer, proposal):
    answer(reviewer, proposal, "deny")
    author = sample.member(qa.project, "qa", "reviewer")

    with pytest.raises(ForbiddenError):
        approve(author, proposal)
    approve(reviewer, proposal, "shadow")
    assert proposal.version.mode == "shadow"


def test_a_call_that_is_not_the_rules_business_is_no_example_and_is_not_asked_again(qa, proposal):
    answer(qa, proposal, "skip")

    assert (len(requires(proposal)), suggestions_for(proposal).question) == (3, None)


def test_only_whoever_gave_an_answer_can_change_it(qa, reviewer, proposal):
    asked = {"proposal": proposal, "question": suggestions_for(proposal).question.pk}
    answer(qa, proposal, "deny")

    answer_question(actor=reviewer, expect="deny", **asked)
    with pytest.raises(ConflictError, match="qa has answered “No”"):
        answer_question(actor=reviewer, expect="allow", **asked)
    answer_question(actor=qa, expect="allow", **asked)
    sample.finish_jobs()
    assert requires(proposal) == ["args.amount <= 200", "args.amount <= 500"]


def test_an_answer_binds_before_the_next_search(qa, reviewer, proposal):
    before = suggestions_for(proposal)
    answer_question(actor=qa, proposal=proposal, question=before.question.pk, expect="deny")

    with pytest.raises(ConflictError, match="not on offer"):
        approve(reviewer, proposal, candidate=before.candidates[0].pk)
    approve(reviewer, proposal, candidate=before.candidates[1].pk)
    assert (101, "deny") in examples_of(proposal.version)


def test_new_words_withdraw_the_candidates_and_start_a_search(qa, reviewer, proposal):
    old = suggestions_for(proposal).candidates[0].pk
    edit_proposal(actor=qa, proposal=proposal, draft=Draft(title="Small refunds only"))

    assert (suggestions_for(proposal).state, requires(proposal)) == ("waiting", [])
    with pytest.raises(ConflictError, match="not on offer"):
        approve(reviewer, proposal, candidate=old)
    sample.finish_jobs()
    assert len(requires(proposal)) == 3


def test_withdrawn_feedback_no_longer_guides_the_search(project, qa, proposal):
    withdraw_feedback(actor=qa, feedback=project.feedback.get())

    assert suggestions_for(proposal).state == "running"


def test_a_search_that_an_answer_overtakes_is_thrown_away(monkeypatch, qa, proposal):
    question = suggestions_for(proposal).question.pk

    def overtaken(lesson, drafts):
        answer_question(actor=qa, proposal=proposal, question=question, expect="deny")
        return among_limits(lesson)

    monkeypatch.setattr(synthesis, "synthesise", overtaken)
    start_suggestions(proposal)
    runner.run_next(CandidateSearch.objects.all())

    assert (suggestions_for(proposal).state, requires(proposal)) == ("running", ["args.amount <= 100"])


@pytest.mark.parametrize(("mode", "place"), [("shadow", 0), ("enforced", 1)])
def test_a_quorum_must_approve_the_same_thing(qa, reviewer, admin, proposal, mode, place):
    change_settings(actor=admin, quorum=2)
    approve(reviewer, proposal)
    approve(admin, proposal, mode, place)
    sample.approve(sample.member(qa.project, "third", "reviewer"), proposal)
    assert proposal.state == "open"

    start_suggestions(proposal)
    sample.finish_jobs()
    approve(admin, proposal)
    assert (proposal.version.mode, proposal.version.constraint["require"]) == ("enforced", "args.amount <= 200")


def test_lowering_the_quorum_applies_what_was_approved(reviewer, admin, proposal):
    change_settings(actor=admin, quorum=2)
    approve(reviewer, proposal, "shadow")

    change_settings(actor=admin, quorum=1)

    proposal.refresh_from_db()
    assert proposal.version.mode == "shadow"


@pytest.mark.parametrize(
    ("choice", "complaint"),
    [
        ({"mode": "enforced"}, "needs a candidate"),
        ({"candidate": 1}, "Advice has no constraint"),
        ({"mode": "enforced", "candidate": 10**6}, "not on offer"),
        ({"mode": "shadow", "action": "reject"}, "Only an approval"),
    ],
)
def test_a_choice_that_makes_no_sense_is_refused(reviewer, proposal, choice, complaint):
    with pytest.raises(RefusedError, match=complaint):
        review(actor=reviewer, proposal=proposal, digest=proposal.digest, **{"action": "approve", **choice})


def test_blocking_a_passed_episode_takes_a_reason_or_a_new_label(project, qa, reviewer, fault):
    mislabelled = sample.episode(project, sample.refund(800), outcome="passed")
    proposal = proposal_from(qa, fault)

    with pytest.raises(RefusedError, match="1 passed"):
        approve(reviewer, proposal)
    relabel_episode(actor=reviewer, proposal=proposal, episode=mislabelled)
    sample.finish_jobs()
    approve(reviewer, proposal)
    assert proposal.backtest.failed_episodes_blocked == 2


def test_a_large_project_gets_a_sample_first_and_one_pass_in_full(monkeypatch, qa, reviewer, proposal):
    monkeypatch.setattr(backtests, "EPISODES_IN_SAMPLE", 2)
    edit_proposal(actor=qa, proposal=proposal, draft=Draft(title="Small refunds only"))
    runner.run_next(CandidateSearch.objects.all())

    sample = suggestions_for(proposal).candidates[0].backtest.sample
    assert (sample["episodes"], sample["calls"], sample["failed_episodes_blocked"]) == (2, 2, 1)
    with pytest.raises(ConflictError, match="still running"):
        approve(reviewer, proposal)
    assert len(list(runner.finish_all(Backtest.objects.all()))) == 1
    assert [each.backtest.calls for each in suggestions_for(proposal).candidates] == [5, 5, 5]


def test_the_model_is_asked_once_and_again_only_when_no_draft_fits(monkeypatch, settings, qa, fault):
    settings.MPR_MODEL, limits = "a-model", iter([150, 120])
    monkeypatch.setattr(synthesis, "ask_model", lambda lesson, earlier: [*earlier, {"limit": next(limits)}])
    proposal = proposal_from(qa, fault)
    assert requires(proposal)[0] == "args.amount <= 150"

    answer(qa, proposal, "deny")
    assert ModelDraft.objects.count() == 1
    answer(qa, proposal, "deny")
    assert [each.drafts for each in ModelDraft.objects.order_by("pk")][1] == [{"limit": 150}, {"limit": 120}]
    assert (requires(proposal), ModelDraft.objects.count()) == (["args.amount <= 100"], 2)


def test_a_model_that_fails_leaves_the_searchs_candidates(monkeypatch, settings, qa, fault):
    def refuse(lesson, earlier):
        raise RefusedError("The budget is spent.")

    settings.MPR_MODEL = "a-model"
    monkeypatch.setattr(synthesis, "ask_model", refuse)
    found = suggestions_for(proposal_from(qa, fault))

    assert (found.state, len(found.candidates), found.note) == (
        "done",
        3,
        "The model gave no draft. The budget is spent.",
    )


def test_what_someone_is_looking_at_goes_ahead_of_any_backlog(project, qa, proposal):
    backlog = backtests.start_backtest(actor=shell(project), tool="refund", require="true")
    start_suggestions(sample.proposal(qa, title="Another"))
    start_suggestions(proposal)
    hurry(proposal)

    tasks.work("governance.Backtest")

    backlog.refresh_from_db()
    assert (suggestions_for(proposal).state, backlog.state) == ("done", "waiting")


def revision(qa, rule, **spec):
    proposal = propose(actor=qa, kind="revise", rule=rule, draft=Draft(spec=spec))
    sample.finish_jobs()
    return proposal


def test_a_revision_that_moves_the_limit_overturns_only_the_examples_in_its_way(qa, reviewer, fault):
    examples = [{"args": {"amount": n}, "expect": "allow" if n <= 100 else "deny"} for n in (20, 150, 900)]
    rule = sample.rule(qa, reviewer, mode="enforced", constraint=sample.CONSTRAINT | {"examples": examples})
    proposal = revision(qa, rule, eligibility="Refunds go up to 200.")

    approve(reviewer, proposal, mode=None)

    assert (proposal.version.mode, proposal.version.constraint["require"]) == ("enforced", "args.amount <= 200")
    assert examples_of(proposal.version) == {(20, "allow"), (900, "deny")}
    assert stale_rules(qa.project) == []


def test_words_approved_without_their_check_put_the_rule_in_the_stale_queue(qa, reviewer):
    rule = sample.rule(qa, reviewer, mode="enforced")

    sample.approve(reviewer, revision(qa, rule, eligibility="Refunds go up to 200."))
    sample.approve(reviewer, propose(actor=qa, kind="revise", rule=rule, draft=Draft(title="Small refunds")))

    [stale] = stale_rules(qa.project)
    assert [reason.detail for reason in stale.reasons] == ["The words no longer say 100, but the check still does."]


@pytest.mark.parametrize("posted", [True, False])
def test_a_wrong_block_gets_candidates_that_let_it_through(project, qa, reviewer, fault, posted):
    rule = sample.rule(qa, reviewer, mode="enforced")
    if posted:
        sample.episode(project, sample.refund(300), external_id="blocked")
    flag = report_wrong_block(actor=qa, decision=blocked(project, rule, 300, "blocked"), text="That one was fine.")
    sample.finish_jobs()

    proposal = rule.proposals.get(state="open")
    assert requires(proposal) == ["args.amount <= 500"]
    approve(reviewer, proposal)
    flag.refresh_from_db()
    assert flag.settled_at
    assert {(20, "allow"), (300, "allow"), (900, "deny")} <= examples_of(proposal.version)


@pytest.mark.parametrize("step", [3, None])
def test_feedback_that_a_rule_is_wrong_lets_the_call_that_it_blocked_through(project, qa, reviewer, step):
    rule = sample.rule(qa, reviewer, mode="enforced")
    episode = sample.episode(project, sample.refund(300, "Error: Refunds go up to 100."), sample.refund(100))

    give_feedback(actor=qa, episode=episode, text="That was fine.", step=step, fault="wrong_rule", rule=rule.pk)
    sample.finish_jobs()

    assert requires(rule.proposals.get(state="open")) == ["args.amount <= 500"]


def test_a_wrong_block_stays_open_while_the_call_is_blocked(project, qa, reviewer):
    rule = sample.rule(qa, reviewer, mode="enforced")
    flag = report_wrong_block(actor=qa, decision=blocked(project, rule, 300), text="That one was fine.")

    with pytest.raises(RefusedError, match="change nothing"):
        sample.approve(reviewer, rule.proposals.get(state="open"))
    sample.approve(reviewer, revision(qa, rule, action="Refund what was paid."))

    flag.refresh_from_db()
    assert flag.settled_at is None


def test_erasure_reaches_questions_answers_and_candidates(qa, admin, fault, proposal):
    answer(qa, proposal, "allow")

    erase_episode(actor=admin, episode=fault, reason="They asked.")

    assert (Question.objects.count(), requires(proposal), suggestions_for(proposal).state) == (0, [], "waiting")
    assert {row.content["args"]["amount"] for row in Example.objects.all()} <= {20, 35, 60, 90}


def test_erasure_reaches_a_call_that_was_reported_before_its_episode_came(project, qa, reviewer, admin, fault):
    rule = sample.rule(qa, reviewer, mode="enforced")
    report_wrong_block(actor=qa, decision=blocked(project, rule, 150, "late"), text="That one was fine.")
    sample.finish_jobs()
    answer(qa, rule.proposals.get(state="open"), "allow")

    erase_episode(actor=admin, episode=sample.episode(project, sample.refund(150), external_id="late"), reason="Asked.")

    assert not Question.objects.exists()
    assert not {150, 201} & {row.content["args"]["amount"] for row in Example.objects.all()}


def test_pruning_keeps_what_an_open_proposals_candidates_rest_on(qa, reviewer, admin, proposal):
    prune(actor=admin, before=timezone.now())
    approve(reviewer, proposal)

    assert proposal.state == "applied"


def test_a_withdrawn_proposal_keeps_no_candidates(qa, proposal):
    withdraw_proposal(actor=qa, proposal=proposal)

    assert (suggestions_for(proposal).state, proposal.candidates.count(), Backtest.objects.count()) == ("none", 0, 0)
