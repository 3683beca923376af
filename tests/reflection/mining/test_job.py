import pytest

from governance.models import Backtest, Proposal
from governance.review.reviews import review
from governance.tools import correct_tool_effect
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.jobs import runner
from memory.models import Run
from reflection.conditions.sample import load_sample
from reflection.mining.job import start_mining
from reflection.mining.proposals import propose_suggestion
from tests import sample
from tests.reflection.mining.stored import advice, store

LOAN = 'seen("loan_id", args.loan_id)'


def not_heavy(visit):
    return visit.grade != "heavy"


def mined(actor, **options):
    mining = runner.finish(start_mining(project=actor.project, actor=actor, **options))
    assert mining.state == "done", mining.error
    return mining


def test_a_suggestion_comes_with_its_real_backtest(project, qa):
    stored = store(project, not_heavy)

    [suggestion] = mined(qa).suggestions

    backtest = Backtest.objects.get(pk=suggestion["backtest"])
    assert suggestion["require"] == backtest.require == f'{LOAN}.grade != "heavy"'
    assert backtest.failed_episodes_blocked == sum(not not_heavy(visit) for visit in stored)
    assert (backtest.passed_episodes_blocked, suggestion["validated"]) == (0, True)


def test_a_tool_that_a_reviewer_calls_read_only_is_not_mined(project, qa, reviewer):
    store(project, not_heavy)

    correct_tool_effect(actor=reviewer, tool=project.tools.get(name="grant_credit"), read_only=True)

    assert mined(qa).suggestions == []


def test_a_project_without_failures_is_told_what_mining_needs(project, qa):
    store(project, lambda visit: True, count=5)

    mining = mined(qa)

    assert mining.suggestions == []
    assert mining.note == "Mining needs failed episodes from at least 3 tasks, and found them in 0."


def test_mining_reads_neither_other_runs_nor_other_projects(project, qa, outsider):
    store(project, not_heavy, run="old")
    store(outsider.project, not_heavy, run="new")
    store(project, lambda visit: visit.inspected, run="new")

    [suggestion] = mined(qa, run=Run.objects.get(project=project, name="new")).suggestions

    assert "inspect_loan" in suggestion["require"]


def test_the_sample_is_bounded_and_takes_the_newest(project, monkeypatch):
    monkeypatch.setattr("reflection.conditions.sample.EPISODES_PER_OUTCOME", 2)
    stored = list(store(project, lambda visit: visit.number % 2, count=10).values())

    sample = load_sample(project)

    assert {each.calls[0].episode_id for each in sample} == {episode.pk for episode in stored[-4:]}


def test_a_condition_that_only_the_sample_favours_is_dropped(project, qa, monkeypatch):
    monkeypatch.setattr("reflection.conditions.sample.EPISODES_PER_OUTCOME", 15)
    store(project, lambda visit: True, count=60)
    store(project, not_heavy)

    assert mined(qa).suggestions == []
    assert Backtest.objects.get().passed_episodes_blocked > 10


def test_a_search_under_way_is_not_started_twice(project, qa):
    assert start_mining(project=project, actor=qa) == start_mining(project=project, actor=qa)


def test_mining_is_refused_to_agents_outsiders_and_rules_without_a_tool(project, agent, qa, reviewer, outsider):
    with pytest.raises(ForbiddenError):
        start_mining(project=project, actor=agent)
    with pytest.raises(RefusedError, match="this project"):
        start_mining(project=outsider.project, actor=outsider, rule=sample.rule(qa, reviewer))
    with pytest.raises(RefusedError, match="stays advice"):
        start_mining(project=project, actor=qa, rule=sample.rule(qa, reviewer, tool=""))


def test_a_proposed_suggestion_passes_the_gate_and_is_not_proposed_again(project, qa, reviewer):
    store(project, not_heavy)
    mining = mined(qa)

    proposal = propose_suggestion(actor=qa, mining=mining, index=0)

    assert (proposal.kind, proposal.mode, proposal.origin) == ("add", "shadow", "miner")
    assert {evidence.episode.outcome for evidence in proposal.evidence.all()} == {"failed"}
    with pytest.raises(ConflictError, match="is open"):
        propose_suggestion(actor=qa, mining=mining, index=0)
    sample.approve(reviewer, proposal)
    with pytest.raises(ConflictError, match=f"rule {proposal.rule_id} has it"):
        propose_suggestion(actor=qa, mining=mining, index=0)


def test_a_rejected_suggestion_is_not_proposed_again(project, qa, reviewer):
    store(project, not_heavy)
    proposal = propose_suggestion(actor=qa, mining=mined(qa), index=0)
    review(actor=reviewer, proposal=proposal, action="reject", digest=proposal.digest, comment="Not our policy.")

    with pytest.raises(ConflictError, match="was rejected"):
        propose_suggestion(actor=qa, mining=mined(qa), index=0)
    assert Proposal.objects.count() == 1


def test_a_rule_with_one_failure_gets_the_condition_in_its_words_labelled_as_thin(project, qa, reviewer):
    stored = store(project, lambda visit: visit.credit <= 450, count=4)
    failures = [episode for episode in stored.values() if episode.outcome == "failed"]
    rule = advice(qa, reviewer, "Grant no more than 450.", failures[:1])

    mining = mined(qa, rule=rule)

    best = mining.suggestions[0]
    assert (best["require"], best["evidence_blocked"], mining.evidence_count) == ("args.credit <= 450", 1, 1)
    assert not best["validated"]
    assert "too little to rule out coincidence" in best["support"]


def test_a_rule_gets_the_condition_for_its_own_evidence_not_the_commonest_failure(project, qa, reviewer):
    stored = store(project, lambda visit: not_heavy(visit) and visit.inspected)
    evidence = [episode for visit, episode in stored.items() if not_heavy(visit) and not visit.inspected][:3]

    mining = mined(qa, rule=advice(qa, reviewer, "Inspect it before any credit.", evidence))

    assert "inspect_loan" in mining.suggestions[0]["require"]
    assert all(suggestion["evidence_blocked"] for suggestion in mining.suggestions)
    proposal = propose_suggestion(actor=qa, mining=mining, index=0)
    assert (proposal.kind, proposal.mode, proposal.rule) == ("promote", "shadow", mining.rule)


def test_a_rule_whose_evidence_the_tool_refused_still_gets_a_condition(project, qa, reviewer):
    store(project, lambda visit: True, count=6)
    refused = sample.episode(project, ("grant_credit", {"loan_id": "L1", "credit": 5000}, "Error: too much."))

    mining = mined(qa, rule=advice(qa, reviewer, "Credit stops at 1,000.", [refused]))

    assert mining.suggestions[0]["require"] == "args.credit <= 1000"


def test_a_rule_whose_tool_was_never_called_gets_a_note(qa, reviewer):
    mining = mined(qa, rule=advice(qa, reviewer, "Grant no more than 450."))

    assert mining.suggestions == []
    assert "grant_credit" in mining.note


def test_a_rule_with_exceptions_gets_all_that_its_words_name(project, qa, reviewer):
    def allowed(visit):
        return visit.grade == "hand" or visit.insured or visit.days_out < 7

    failures = [episode for visit, episode in store(project, allowed, count=60).items() if not allowed(visit)]
    words = "An uninsured loan that is not of a hand tool earns credit only within 7 days."

    best = mined(qa, rule=advice(qa, reviewer, words, failures[:1])).suggestions[0]

    assert all(part in best["require"] for part in ('== "hand"', ".insured", '<= duration("168h")')), best["require"]
