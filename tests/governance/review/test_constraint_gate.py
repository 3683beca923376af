import pytest

from governance.constraints.examples import load_examples
from governance.expiry import expire_rules, suspend_rule
from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal, propose, rerun_backtest
from governance.review.reviews import review
from memory.errors import ConflictError, RefusedError
from memory.jobs import runner
from tests import sample


@pytest.fixture
def advice(qa, reviewer):
    return sample.rule(qa, reviewer)


@pytest.fixture
def enforced(qa, reviewer):
    return sample.rule(qa, reviewer, mode="enforced")


def promote(actor, rule, mode="shadow", **constraint):
    draft = Draft(mode=mode, constraint=sample.CONSTRAINT | constraint)
    return propose(actor=actor, kind="promote", rule=rule, draft=draft)


@pytest.mark.parametrize(
    ("constraint", "words"),
    [
        ({"require": "args.amount <="}, "Line 1"),
        ({"require": "args.ammount <= 100"}, "did you mean amount"),
        ({"message": ""}, "message must not be empty"),
        ({"examples": sample.CONSTRAINT["examples"][:1]}, "an example that it denies"),
        ({"examples": sample.CONSTRAINT["examples"][1:]}, "an example that it allows"),
        ({"require": "args.amount <= 1000"}, "Example 2 expects deny, but the verdict is satisfied"),
    ],
)
def test_promotion_is_refused_with_the_reason(project, qa, advice, constraint, words):
    sample.episode(project, sample.refund(20))

    with pytest.raises(RefusedError, match=f"(?i){words}"):
        promote(qa, advice, **constraint)
    assert not project.proposals.filter(kind="promote").exists()


def test_recorded_call_becomes_an_example_that_stays_out_of_the_version(project, qa, reviewer, advice):
    episode = sample.episode(
        project, ("get_order", {"order_id": "A1"}, {"owner": "secret-customer"}), sample.refund(900)
    )
    examples = [sample.CONSTRAINT["examples"][0], {"call": episode.calls.get(tool="refund").pk, "expect": "deny"}]

    version = sample.approve(reviewer, promote(qa, advice, examples=examples)).version

    recorded = list(load_examples(project.pk, version.constraint["examples"]).values())[1]
    assert (recorded.episode, recorded.content["args"]["amount"]) == (episode, 900)
    assert "secret-customer" in str(recorded.content)
    kept = [version.constraint, bytes(project.bundle.body), *project.audit_events.values_list("before", "after")]
    assert "secret-customer" not in str(kept)


def test_call_of_another_project_cannot_become_an_example(qa, advice, outsider):
    call = sample.episode(outsider.project, sample.refund(900)).calls.get()

    with pytest.raises(RefusedError, match="no recorded call"):
        promote(qa, advice, examples=[{"call": call.pk, "expect": "deny"}])


@pytest.mark.parametrize(("outcome", "refused"), [("passed", True), ("unrated", True), ("failed", False)])
def test_blocking_episodes_that_did_not_fail_takes_a_written_reason(project, qa, reviewer, advice, outcome, refused):
    sample.episode(project, sample.refund(900), outcome=outcome)
    proposal = promote(qa, advice)

    if refused:
        with pytest.raises(RefusedError, match="Give a reason"):
            sample.approve(reviewer, proposal, comment=" ")
    assert sample.approve(reviewer, proposal, comment="Meant." if refused else "").state == "applied"


def test_edit_of_the_constraint_needs_a_new_backtest(qa, reviewer, advice):
    proposal = promote(qa, advice)
    runner.finish(proposal.backtest)

    edit_proposal(actor=qa, proposal=proposal, draft=Draft(constraint={"require": "args.amount <= 50"}))

    with pytest.raises(ConflictError, match="still running"):
        review(actor=reviewer, proposal=proposal, action="approve", digest=proposal.digest)


def test_backtest_run_again_sees_episodes_that_came_since(project, qa, advice):
    proposal = promote(qa, advice)
    assert runner.finish(proposal.backtest).calls == 0
    sample.episode(project, sample.refund(900))

    assert runner.finish(rerun_backtest(actor=qa, proposal=proposal).backtest).violated == 1


def test_revised_advice_keeps_its_constraint_and_needs_no_backtest(qa, reviewer, enforced):
    proposal = propose(actor=qa, kind="revise", rule=enforced, draft=Draft(spec={"eligibility": "Up to 500."}))

    assert proposal.backtest is None
    version = sample.approve(reviewer, proposal).version
    assert (version.mode, version.constraint["require"]) == ("enforced", sample.CONSTRAINT["require"])


@pytest.mark.parametrize(
    ("kind", "draft"),
    [
        ("revise", Draft(tool="credit")),
        ("revise", Draft(constraint={"on_unknown": "allow"})),
        ("demote", Draft(mode="shadow")),
    ],
)
def test_any_change_that_leaves_a_check_active_is_backtested(qa, enforced, kind, draft):
    assert propose(actor=qa, kind=kind, rule=enforced, draft=draft).backtest is not None


def test_move_to_a_tool_without_those_fields_is_refused(project, qa, enforced):
    sample.episode(project, ("credit", {"points": 3}, "Done."))

    with pytest.raises(RefusedError, match="amount"):
        propose(actor=qa, kind="revise", rule=enforced, draft=Draft(tool="credit"))


def test_demotion_to_advice_drops_the_constraint(qa, reviewer, enforced):
    version = sample.approve(reviewer, propose(actor=qa, kind="demote", rule=enforced)).version

    assert (version.mode, version.constraint) == ("advice", None)


def test_restore_of_an_enforced_rule_goes_through_the_gate(qa, reviewer, admin, enforced):
    expire_rules(actor=admin, rules=[enforced], reason="A mistake.")
    with pytest.raises(ConflictError, match="restore it instead"):
        propose(actor=qa, kind="revise", rule=enforced, draft=Draft(title="Again"))

    proposal = propose(actor=qa, kind="restore", rule=enforced)

    assert proposal.backtest is not None
    version = sample.approve(reviewer, proposal).version
    assert (version.number, version.mode, version.rule.state) == (2, "enforced", "active")


def test_suspended_rule_is_enforced_again_only_by_a_proposal(qa, reviewer, admin, enforced):
    suspend_rule(actor=admin, rule=enforced, reason="It blocks good calls.")

    proposal = propose(actor=qa, kind="restore", rule=enforced, version=1)

    assert (proposal.mode, proposal.backtest is not None) == ("enforced", True)
    assert enforced.versions.get(is_latest=True).mode == "shadow"


def test_backtest_that_missed_most_calls_is_run_again_before_an_approval(project, qa, reviewer, advice):
    proposal = promote(qa, advice)
    runner.finish(proposal.backtest)
    sample.episode(project, sample.refund(900), outcome="passed")

    with pytest.raises(ConflictError, match="a new one is running"):
        sample.approve(reviewer, proposal, comment="")
    with pytest.raises(RefusedError, match="Give a reason"):
        sample.approve(reviewer, proposal, comment="")
    sample.episode(project, sample.refund(20))
    assert sample.approve(reviewer, proposal).state == "applied"


def test_field_that_the_catalogue_has_since_shown_to_be_misspelt_stops_the_approval(project, qa, reviewer, advice):
    examples = [{"args": {"ammount": 1}, "expect": "allow"}, {"args": {"ammount": 900}, "expect": "deny"}]
    proposal = promote(qa, advice, require="args.ammount <= 100", examples=examples)
    sample.episode(project, ("refund", {"amount": 5, "iso4217": "EUR"}, "Refunded."))

    with pytest.raises(RefusedError, match="did you mean amount"):
        sample.approve(reviewer, proposal)


def test_recorded_example_that_is_edited_stays_tied_to_its_episode(project, qa, advice):
    episode = sample.episode(project, sample.refund(900))
    examples = [sample.CONSTRAINT["examples"][0], {"call": episode.calls.get().pk, "expect": "deny"}]
    proposal = promote(qa, advice, examples=examples)
    loosened = [episode.examples.get().content | {"expect": "allow"}, {"args": {"amount": 5000}, "expect": "deny"}]

    draft = Draft(constraint={"require": "args.amount <= 1000", "examples": loosened})
    edit_proposal(actor=qa, proposal=proposal, draft=draft)

    assert [row.episode for row in load_examples(project.pk, proposal.constraint["examples"]).values()] == [
        episode,
        None,
    ]
