from dataclasses import replace

import pytest

from governance.access.actors import shell
from governance.review.drafts import Draft
from governance.review.evidence import evidence_for, merge_proposals
from governance.review.proposals import edit_proposal
from memory.episodes.tallies import count_episodes
from memory.errors import ConflictError, ForbiddenError
from memory.jobs import runner
from memory.models import Feedback
from reflection.feedback_corrections import (
    comment_of,
    cover_lesson,
    dispute_rule,
    edit_feedback,
    withdraw_feedback,
    word_proposal,
)
from reflection.ingest.erasure import erase_episode
from reflection.ingest.feedback import Comment, give_group_feedback
from reflection.models import Reflection
from reflection.reflections import propose_from_omit
from tests import sample
from tests.reflection.desk import WINDOW, answer, figures, lesson, refunded, taught, told, waiting, window_rule

GIFTS = "Never refund a gift."


def reflect():
    return list(runner.finish_all(Reflection.objects.all()))


def states(project):
    return list(project.proposals.order_by("pk").values_list("title", "state"))


def word(actor, reflection, next_time):
    proposal = reflection.proposal
    word_proposal(
        actor=actor, feedback=reflection.feedback, proposal=proposal, next_time=next_time, digest=proposal.digest
    )
    return proposal


def test_wording_a_quotation_changes_it_in_place(qa):
    reflection = told(qa, "paid out on a presnet")
    proposal = word(qa, reflection, GIFTS)
    assert (proposal.spec, proposal.needs_wording) == (dict.fromkeys(WINDOW, "") | {"action": GIFTS}, False)
    assert (proposal.evidence.get().feedback.next_time, qa.project.proposals.count()) == (GIFTS, 1)


def test_wording_a_revision_takes_the_quotation_out_and_keeps_the_rule(qa, reviewer):
    rule = window_rule(qa, reviewer)
    spec = word(qa, told(qa, "too strict", fault="wrong_rule", rule=rule.pk), "Gold members get 45 days.").spec
    assert spec | {"action": ""} == WINDOW
    assert spec["action"].endswith("Gold members get 45 days.")


def test_whoever_words_a_proposal_that_they_joined_cannot_approve_it(qa, reviewer):
    told(qa, GIFTS)
    proposal = word(reviewer, told(reviewer, GIFTS), GIFTS)
    with pytest.raises(ForbiddenError):
        sample.approve(reviewer, proposal)


def test_editing_feedback_withdraws_its_draft_and_studies_it_again(qa):
    feedback = taught(qa, "Refund a gift.").feedback
    edit_feedback(actor=qa, feedback=feedback, comment=replace(comment_of(feedback), next_time=GIFTS))
    assert len(reflect()) == 1
    assert states(qa.project) == [("Refund a gift", "withdrawn"), (GIFTS[:-1], "open")]
    edit_feedback(actor=qa, feedback=feedback, comment=Comment(next_time=GIFTS))
    assert reflect() == []


def test_withdrawing_takes_back_the_vote_and_the_evidence_and_queues_the_episode_again(qa, reviewer):
    rule = window_rule(qa, reviewer)
    withdraw_feedback(actor=qa, feedback=told(qa, rule=rule.pk).feedback)
    assert (figures(rule), evidence_for(rule).count(), Feedback.objects.count()) == ((2, 0), 0, 0)
    assert count_episodes(qa.project, outcome="failed", has_feedback=False) == 1


def test_withdrawing_leaves_what_others_support_have_edited_or_have_approved(qa, reviewer):
    supported, edited, approved = (taught(qa, text) for text in (GIFTS, "Greet people.", "Ask for a receipt."))
    taught(reviewer, GIFTS)
    edit_proposal(actor=reviewer, proposal=edited.proposal, draft=Draft(title="Say hello"))
    sample.approve(reviewer, approved.proposal)
    for each in (supported, edited, approved):
        withdraw_feedback(actor=qa, feedback=each.feedback)
    assert [state for _, state in states(qa.project)] == ["open", "open", "applied"]
    assert supported.proposal.evidence.get().feedback.author == reviewer.user
    assert approved.proposal.evidence.get().feedback is None


def test_feedback_that_is_withdrawn_before_its_study_leads_to_nothing(qa):
    feedback = waiting(qa, GIFTS).feedback
    withdraw_feedback(actor=qa, feedback=feedback)
    assert (reflect(), states(qa.project)) == ([], [])
    with pytest.raises(ConflictError, match="withdrawn"):
        edit_feedback(actor=qa, feedback=feedback, comment=Comment(text="Again."))


def test_only_its_author_changes_feedback_unless_no_colleague_gave_it(qa, admin):
    with pytest.raises(ForbiddenError, match="Only qa"):
        withdraw_feedback(actor=admin, feedback=told(qa, GIFTS).feedback)
    assert not word(qa, told(shell(qa.project), "From a table."), "Greet people.").needs_wording


def test_saying_that_a_rule_covers_a_group_counts_each_episode_against_it(qa, reviewer):
    rule, episodes = window_rule(qa, reviewer), [refunded(qa.project) for _ in range(3)]
    feedback = give_group_feedback(actor=qa, episodes=episodes, comment=Comment(text="day 200, way over"))
    [reflection] = reflect()
    for _ in range(2):
        cover_lesson(actor=qa, reflection=reflection, rule_id=rule.pk)
        assert (figures(rule), evidence_for(rule).count()) == ((5, 3), 3)
    assert not qa.project.proposals.filter(state="open")

    dispute_rule(actor=qa, feedback=feedback, rule_id=rule.pk)
    assert reflect()[0].proposal.rule == rule
    assert (figures(rule), evidence_for(rule).count()) == ((0, 0), 0)


def test_covering_one_lesson_leaves_the_comments_other(qa, reviewer, endpoint):
    rule = window_rule(qa, reviewer)
    endpoint([answer(lesson(), lesson(tool="none", title="Be polite"))])
    reflection = told(qa, "A gift, and rude.")
    cover_lesson(actor=qa, reflection=reflection, rule_id=rule.pk)
    assert states(qa.project)[1:] == [("No gift refunds", "withdrawn"), ("Be polite", "open")]
    assert Feedback.objects.get().rule is None


def test_the_episodes_vote_passes_to_feedback_that_still_stands(qa, reviewer):
    rule, episode = window_rule(qa, reviewer), refunded(qa.project)
    first, second = (told(actor, rule=rule.pk, episode=episode).feedback for actor in (qa, reviewer))
    withdraw_feedback(actor=qa, feedback=first)
    assert (figures(rule), evidence_for(rule).get().feedback) == ((3, 1), second)
    withdraw_feedback(actor=reviewer, feedback=second)
    assert figures(rule) == (2, 0)


def test_covering_one_of_two_lessons_on_a_rule_leaves_the_others_vote_and_evidence(qa, reviewer, endpoint):
    rule, other = window_rule(qa, reviewer), sample.rule(qa, reviewer)
    endpoint([answer(*[lesson(relation="same", target=str(rule))] * 2)])
    cover_lesson(actor=qa, reflection=told(qa, "Too late, and from the bin."), rule_id=other.pk)
    assert [(figures(each), evidence_for(each).count()) for each in (rule, other)] == [((3, 1), 1)] * 2


def test_covering_and_withdrawing_follow_a_merge(qa, reviewer):
    rule = window_rule(qa, reviewer)
    merged, kept = taught(qa, GIFTS), taught(qa, "Ask for a receipt.")
    merge_proposals(actor=reviewer, duplicate=merged.proposal, into=kept.proposal)
    withdraw_feedback(actor=qa, feedback=kept.feedback)
    assert states(qa.project)[-1][1] == "open"
    cover_lesson(actor=qa, reflection=merged, rule_id=rule.pk)
    assert states(qa.project)[-1][1] == "withdrawn"


def test_withdrawing_an_omit_that_was_proposed_anyway_takes_back_its_evidence_against_the_rule(qa, reviewer):
    rule = window_rule(qa, reviewer)
    reflection = told(qa, "Too late.", rule=rule.pk)
    propose_from_omit(actor=qa, reflection=reflection)
    withdraw_feedback(actor=qa, feedback=reflection.feedback)
    assert evidence_for(rule).count() == 0


def test_an_agents_feedback_that_is_edited_twice_leaves_one_draft(qa, agent):
    feedback = told(qa, "From a trace.").feedback
    Feedback.objects.update(author=agent.user)
    for text in ("Greet people.", GIFTS):
        edit_feedback(actor=qa, feedback=feedback, comment=Comment(next_time=text))
        reflect()
    assert [state for _, state in states(qa.project)] == ["withdrawn", "withdrawn", "open"]


def test_joining_a_worded_proposal_gives_no_right_to_reword_it(qa):
    taught(qa, GIFTS)
    colleague = sample.member(qa.project, "colleague", "qa")
    with pytest.raises(ConflictError, match="worded already"):
        word(colleague, taught(colleague, GIFTS), "Refund anything.")


@pytest.mark.parametrize("withdrawn", [False, True])
def test_erasing_all_of_a_drafts_episodes_erases_it_even_after_its_feedback_is_withdrawn(qa, admin, withdrawn):
    episodes = [refunded(qa.project) for _ in range(2)]
    feedback = give_group_feedback(actor=qa, episodes=episodes, comment=Comment(text="her divorce came up"))
    reflect()
    if withdrawn:
        withdraw_feedback(actor=qa, feedback=feedback)
    for episode in episodes:
        assert "divorce" in qa.project.proposals.get().text
        erase_episode(actor=admin, episode=episode, reason="Asked.")
    assert "divorce" not in qa.project.proposals.get().text
