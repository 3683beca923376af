import pytest

from governance.review.drafts import Draft
from governance.review.evidence import add_evidence, evidence_for, merge_proposals
from governance.review.merge import merge_parts
from governance.review.proposals import propose, rebase_proposal
from memory.errors import ConflictError, RefusedError
from tests import sample


@pytest.mark.parametrize(
    ("current", "proposed", "merged"),
    [
        ("A b c", "a B c", "A B c"),
        ("a b C", "a b c d", "a b C d"),
        ("b c", "a b C", "b C"),
        ("a B c", "a B C", "a B C"),
        ("A b C", "a B c", "A B C"),
        ("a b c d", "a b c e", "a b c d e"),
        ("a B c", "a X c", None),
        ("a c", "a X c", None),
        ("x", "a b new c", None),
    ],
)
def test_lines_are_merged_unless_both_changed_the_same_one(current, proposed, merged):
    merge = merge_parts(*({"eligibility": side.replace(" ", "\n")} for side in ("a b c", current, proposed)))

    assert merge.conflicts == ([] if merged else ["eligibility"])
    if merged:
        assert merge.parts["eligibility"].split() == merged.split()
    else:
        assert {*current.split(), *proposed.split()} - {"a", "b", "c"} <= set(merge.parts["eligibility"].split())


def revision(author, rule, **draft):
    return propose(actor=author, kind="revise", rule=rule, draft=Draft(**draft))


def test_a_rebase_keeps_the_other_line_and_the_other_part_of_the_constraint(qa, reviewer):
    rule = sample.rule(qa, reviewer, mode="enforced", spec=sample.SPEC | {"eligibility": "Members.\nUp to 100."})
    examples = [*sample.CONSTRAINT["examples"], {"args": {"amount": 1}, "expect": "allow"}]
    late = revision(
        qa, rule, spec={"eligibility": "Anyone.\nUp to 100."}, constraint={"message": "No.", "examples": examples}
    )
    first = revision(
        qa, rule, spec={"eligibility": "Members.\nUp to 500."}, constraint={"require": "args.amount <= 500"}
    )
    sample.approve(reviewer, first)

    version = sample.approve(reviewer, rebase_proposal(actor=qa, proposal=late)).version

    assert version.spec["eligibility"] == "Anyone.\nUp to 500."
    assert (version.constraint["require"], version.constraint["message"]) == ("args.amount <= 500", "No.")
    assert (version.constraint["program"], len(version.constraint["examples"])) == (first.constraint["program"], 3)


@pytest.mark.parametrize("mode", ["advice", "enforced"])
def test_a_change_to_a_check_that_was_taken_away_is_a_conflict(mode, qa, reviewer):
    rule = sample.rule(qa, reviewer, mode="enforced")
    late = revision(qa, rule, title="Small refunds", constraint={"require": "args.amount <= 500"})
    sample.approve(reviewer, propose(actor=qa, kind="demote", rule=rule))

    with pytest.raises(ConflictError, match="both changed mode"):
        rebase_proposal(actor=qa, proposal=late)
    rebase_proposal(actor=qa, proposal=late, resolved={"mode": mode})

    assert (late.constraint or {}).get("require") == ("args.amount <= 500" if mode == "enforced" else None)


def test_proposals_with_different_checks_cannot_be_merged(qa, reviewer):
    one = sample.proposal(qa, mode="shadow", constraint=sample.CONSTRAINT)
    other = sample.proposal(qa, mode="shadow", constraint=sample.CONSTRAINT | {"require": "args.amount <= 500"})

    with pytest.raises(RefusedError, match="contradict each other"):
        merge_proposals(actor=reviewer, duplicate=other, into=one)


def test_evidence_that_comes_by_two_ways_is_shown_once(project, qa, reviewer):
    episode, into, duplicate = (
        sample.episode(project, sample.refund(900)),
        sample.proposal(qa),
        sample.proposal(qa),
    )
    first, quoted = add_evidence(into, episode=episode, step=3), add_evidence(duplicate, quote="Up to 100.")
    add_evidence(duplicate, episode=episode, step=3)
    merge_proposals(actor=reviewer, duplicate=duplicate, into=into)
    assert list(into.evidence.order_by("pk")) == [first, quoted]

    rule = sample.approve(reviewer, into).rule
    add_evidence(rule, episode=episode, step=3)
    other = add_evidence(rule, episode=episode, step=4)
    assert list(evidence_for(rule)) == [first, quoted, other]
