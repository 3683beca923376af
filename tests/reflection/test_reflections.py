import json
from concurrent.futures import ThreadPoolExecutor
from io import StringIO
from threading import Barrier

import pytest
from django.core.management import call_command
from django.db import connection
from django.utils import timezone

from governance.confidence import nominees
from governance.expiry import renew_rules
from governance.models import Flag
from governance.review.drafts import Draft
from governance.review.evidence import evidence_for
from governance.review.proposals import edit_proposal, propose
from governance.review.reviews import review
from governance.staleness import stale_rules
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.jobs import runner
from reflection.ingest.erasure import erase_episode
from reflection.ingest.feedback import Comment, give_group_feedback, report_wrong_block
from reflection.ingest.intake import reflect_on_all_failed
from reflection.lessons.neighbours import neighbours_of
from reflection.lessons.overlaps import flag_overlapping_rules
from reflection.models import Reflection
from reflection.reflections import locked, propose_from_omit, similar_episodes
from reflection.reflectors.drafts import CORRECTION, QUOTED
from tests import sample
from tests.reflection.desk import WINDOW, figures, refunded, studied, taught, told, waiting, window_rule, words_of

TOO_OLD = "Never refund an order that was delivered more than 30 days ago."


def test_fifty_episodes_with_the_same_feedback_give_one_proposal_with_fifty_pieces_of_evidence(qa):
    reflections = [told(qa, TOO_OLD) for _ in range(50)]
    proposal = qa.project.proposals.get()
    assert proposal.evidence.count() == 50
    assert [(each.proposal, each.merged) for each in reflections] == [(proposal, False)] + [(proposal, True)] * 49


@pytest.mark.django_db(transaction=True)
def test_workers_that_race_on_one_lesson_open_one_proposal(qa, monkeypatch):
    reflections = [waiting(qa, TOO_OLD) for _ in range(4)]
    barrier = Barrier(4, timeout=60)

    def locked_once_all_have_decided(project):
        barrier.wait()
        return locked(project)

    def work(reflection):
        runner.finish(reflection)
        connection.close()

    monkeypatch.setattr("reflection.reflections.locked", locked_once_all_have_decided)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, reflections))
    assert qa.project.proposals.get().evidence.count() == 4


def test_the_same_lesson_in_other_words_joins_the_open_proposal(qa):
    first = told(qa, TOO_OLD)
    second = told(qa, "It paid out on day 41. Refund only within 30 days of delivery.")
    assert (second.proposal, second.merged, second.operation) == (first.proposal, True, "add")


@pytest.mark.parametrize(
    ("text", "why"),
    [(TOO_OLD.replace("30", "60"), "60 days against 30 days"), (TOO_OLD.replace("Never r", "R"), "negation")],
)
def test_a_changed_number_or_a_negation_is_kept_apart_and_shown_as_a_conflict(qa, text, why):
    first, second = taught(qa, TOO_OLD).proposal, taught(qa, text).proposal
    assert list(second.related.all()) == [first]
    (conflict,) = neighbours_of(second)
    assert (conflict.proposal, conflict.label) == (first, "Conflicts with")
    assert why in conflict.comparison.why
    assert why in second.reason
    assert taught(qa, text).proposal == second


def test_lessons_that_may_be_the_same_are_linked_and_not_joined(qa):
    first = told(qa, "Gold members can have a refund without a receipt.").proposal
    second = told(qa, "Silver members can have a refund without a receipt.").proposal
    assert [(each.proposal, each.label) for each in neighbours_of(first)] == [(second, "May say the same as")]


def test_feedback_does_not_join_a_proposal_that_was_edited_to_say_something_else(qa):
    first = taught(qa, TOO_OLD).proposal
    edit_proposal(
        actor=qa, proposal=first, draft=Draft(title="Old orders", spec={"action": TOO_OLD.replace("30", "45")})
    )
    assert told(qa, TOO_OLD).proposal != first


def test_whoever_gave_the_feedback_cannot_approve_its_proposal(reviewer):
    with pytest.raises(ForbiddenError):
        sample.approve(reviewer, told(reviewer, TOO_OLD).proposal)


def test_whoever_uploaded_the_episodes_cannot_approve_a_proposal_that_no_feedback_opened(qa, reviewer):
    episodes = [sample.episode(qa.project, *[sample.refund(40)] * 3) for _ in range(3)]
    for episode in episodes:
        episode.uploader = reviewer.user
        episode.save()
    with pytest.raises(ForbiddenError):
        sample.approve(reviewer, [studied(qa, episode) for episode in episodes][-1].proposal)
    assert sample.approve(reviewer, told(qa, TOO_OLD, episode=episodes[0]).proposal).state == "applied"


def test_feedback_on_an_episode_under_a_machine_draft_gets_a_proposal_in_its_own_words(agent, qa):
    episodes = [sample.episode(qa.project, *[sample.refund(40)] * 3) for _ in range(3)]
    draft = [studied(agent, episode) for episode in episodes][-1].proposal
    text = "Do not call refund again with the same arguments."
    reflection = taught(qa, text, episode=episodes[-1])
    assert reflection.proposal != draft
    assert reflection.proposal.spec["action"] == text
    assert draft in reflection.proposal.related.all()


def test_a_rejected_symptom_is_not_proposed_again_but_rejected_feedback_is(agent, qa, reviewer):
    def looped():
        return studied(agent, sample.episode(qa.project, *[sample.refund(40)] * 3))

    for proposal in ([looped() for _ in range(3)][-1].proposal, told(qa, TOO_OLD).proposal):
        review(actor=reviewer, proposal=proposal, action="reject", digest=proposal.digest)
    assert looped().operation == "omit"
    assert f"{proposal}, which was rejected" in told(qa, TOO_OLD).proposal.reason


def test_a_rule_that_was_ignored_is_counted_once_for_each_episode(qa, reviewer):
    rule, episode = window_rule(qa, reviewer), refunded(qa.project)
    reflection = told(qa, TOO_OLD, episode=episode, fault="wrong_call", rule=rule.pk)
    told(reviewer, episode=episode, rule=rule.pk)
    assert (reflection.operation, reflection.diagnosis, reflection.rule) == ("omit", "execution_error", rule)
    assert figures(rule) == (3, 1)
    assert {each.episode for each in evidence_for(rule)} == {episode}


def test_an_episode_that_ran_before_the_rule_existed_did_not_ignore_it(qa, reviewer):
    rule = window_rule(qa, reviewer)
    told(qa, TOO_OLD, episode=refunded(qa.project, bundle_revision=0), rule=rule.pk)
    assert figures(rule) == (3, 0)


def test_repeated_execution_errors_nominate_the_rule_until_a_promotion_is_open(qa, reviewer):
    rule, revision = window_rule(qa, reviewer), qa.project.bundle.digest
    for _ in range(3):
        assert not nominees(qa.project)
        told(qa, TOO_OLD, rule=rule.pk)
    assert [each.rule for each in nominees(qa.project)] == [rule]
    assert type(qa.project.bundle).objects.get().digest == revision
    propose(actor=qa, kind="promote", rule=rule, draft=Draft(mode="shadow", constraint=sample.CONSTRAINT))
    assert not nominees(qa.project)


def test_a_correction_is_added_to_the_rule_that_its_author_names_and_takes_nothing_away(qa, reviewer):
    rule, text = window_rule(qa, reviewer), "Refund within 45 days of delivery."
    reflection = taught(qa, text, fault="wrong_rule", rule=rule.pk)
    proposal = reflection.proposal
    assert (reflection.operation, reflection.diagnosis, proposal.rule) == ("revise", "policy_gap", rule)
    assert (proposal.spec, proposal.needs_wording) == (WINDOW | {"action": f"{CORRECTION} {text}"}, False)


def test_a_comment_on_a_wrong_rule_opens_a_revision_that_needs_wording(qa, reviewer):
    rule = window_rule(qa, reviewer)
    proposal = told(qa, "too strict", fault="wrong_rule", rule=rule.pk).proposal
    assert (proposal.kind, proposal.needs_wording) == ("revise", True)
    assert proposal.spec == WINDOW | {"key_insight": f"{QUOTED} “too strict”"}


def test_a_rule_that_is_revised_while_the_feedback_waits_is_revised_as_it_then_stands(qa, reviewer):
    rule = window_rule(qa, reviewer)
    reflection = waiting(qa, next_time="Gold members get 45 days.", fault="wrong_rule", rule=rule.pk)
    sample.approve(reviewer, propose(actor=qa, kind="revise", rule=rule, draft=Draft(title="A month")))
    assert runner.finish(reflection).proposal.title == "A month"


def test_votes_against_spend_a_rules_confidence_and_flag_it_without_removing_it(qa, reviewer):
    rule = window_rule(qa, reviewer)
    for _ in range(3):
        proposal = taught(qa, "A clearance order can be refunded.", fault="wrong_rule", rule=rule.pk).proposal
    assert proposal.evidence.count() == 3
    assert (figures(rule), rule.state) == ((0, 0), "active")
    assert [reason.kind for reason in stale_rules(qa.project)[0].reasons] == ["confidence_spent"]


def test_a_groups_comment_is_studied_once_and_each_episode_has_its_say(qa, reviewer):
    rule, episodes = window_rule(qa, reviewer), [refunded(qa.project) for _ in range(3)]
    for comment in (Comment(text="Too generous.", tool="get_order"), Comment(rule_id=rule.pk)):
        give_group_feedback(actor=qa, episodes=episodes, comment=comment)
        assert reflect_on_all_failed(actor=qa) == 0
        assert len(list(runner.finish_all(Reflection.objects.all()))) == 1
    proposal = qa.project.proposals.get(state="open")
    assert (proposal.tool, {each.episode for each in proposal.evidence.all()}) == ("get_order", set(episodes))
    assert figures(rule) == (5, 3)


def test_a_group_whose_first_episode_is_erased_before_its_study_is_studied_once_on_request(qa, admin):
    episodes = [refunded(qa.project) for _ in range(3)]
    give_group_feedback(actor=qa, episodes=episodes, comment=Comment(text="Too generous."))
    erase_episode(actor=admin, episode=episodes[0], reason="On request.")
    assert reflect_on_all_failed(actor=qa) == 1
    sample.finish_jobs()
    assert qa.project.proposals.get().evidence.count() == 2


def test_new_feedback_is_studied_before_a_table_and_a_table_before_bare_failures(qa):
    for _ in range(3):
        refunded(qa.project)
    reflect_on_all_failed(actor=qa)
    row, typed = waiting(qa, "From a table.", from_table=True), waiting(qa, "Typed.")
    assert list(runner.finish_all(Reflection.objects.all()))[:2] == [typed, row]


def test_a_wrong_call_with_no_feedback_counts_against_the_tools_only_rule(agent, qa, reviewer):
    rule = window_rule(qa, reviewer)
    assert studied(agent, refunded(qa.project, expected_calls=[])).rule == rule
    sample.rule(qa, reviewer)
    assert studied(agent, refunded(qa.project, expected_calls=[])).rule is None
    assert figures(rule) == (3, 1)


def test_a_new_lesson_on_a_tool_that_has_a_rule_is_a_new_rule(qa, reviewer):
    rule = window_rule(qa, reviewer)
    assert told(qa, "Refunds go to the original payment method.").operation == "add"
    assert figures(rule) == (2, 0)


def violation(rule, episode):
    values = {"version": 1, "revision": 1, "mode": "enforced", "verdict": "violated", "blocked": True, "tool": "refund"}
    return rule.decisions.create(
        project=rule.project, check_id="c", episode_key=episode.external_id, checked_at=timezone.now(), **values
    )


def test_a_report_of_a_wrong_block_takes_over_the_episodes_vote(agent, qa, reviewer):
    rule, episode = window_rule(qa, reviewer, mode="enforced"), refunded(qa.project, external_id="e1")
    decision = violation(rule, episode)
    assert studied(agent, episode).rule == rule
    assert figures(rule) == (3, 1)

    flag = report_wrong_block(actor=qa, decision=decision, text="A manager had signed this one off.")
    reflection = runner.finish(flag.feedback.reflections.get())
    assert (reflection.operation, reflection.rule, reflection.vote) == ("revise", rule, "against")
    assert figures(rule) == (1, 0)


def test_a_person_can_turn_an_omit_into_a_proposal_once(qa, reviewer, agent, outsider):
    reflection = told(qa, "The payment gateway was down.", fault="none")
    with pytest.raises(ForbiddenError):
        propose_from_omit(actor=agent, reflection=reflection)
    with pytest.raises(RefusedError, match="this project's"):
        propose_from_omit(actor=outsider, reflection=reflection)

    proposal = propose_from_omit(actor=reviewer, reflection=reflection)
    assert "payment gateway was down" in words_of(proposal)
    assert proposal.needs_wording
    assert proposal.evidence.get().feedback == reflection.feedback
    assert set(proposal.contributors.all()) == {qa.user, reviewer.user}
    with pytest.raises(ConflictError, match="already"):
        propose_from_omit(actor=qa, reflection=reflection)


def test_an_omit_with_nothing_to_go_on_can_be_proposed_too(agent, qa):
    assert propose_from_omit(actor=qa, reflection=studied(agent, refunded(qa.project))).state == "open"


def test_an_episode_that_is_erased_while_it_is_studied_leaves_no_proposal(qa, admin, monkeypatch):
    reflection = waiting(qa, TOO_OLD)

    def erase_meanwhile(episode, tool):
        erase_episode(actor=admin, episode=reflection.episode, reason="On request.")
        return similar_episodes(episode, tool=tool)

    monkeypatch.setattr("reflection.reflections.similar_episodes", erase_meanwhile)
    assert (runner.finish(reflection).state, reflection.reason) == ("failed", "")
    assert not qa.project.proposals.exists()


@pytest.mark.parametrize(
    ("eligibility", "kinds"),
    [
        (TOO_OLD, ["duplicate"]),
        ("Refund an order only within 14 days of delivery.", ["contradiction"]),
        ("Refunds go to the original payment method.", []),
    ],
)
def test_active_rules_that_overlap_are_flagged_once(qa, reviewer, admin, eligibility, kinds):
    first = window_rule(qa, reviewer)
    second = sample.rule(qa, reviewer, title="Refunds", spec=WINDOW | {"eligibility": eligibility})
    flag_overlapping_rules()
    assert list(Flag.objects.values_list("rule", "other_rule", "kind")) == [(second.pk, first.pk, k) for k in kinds]

    renew_rules(actor=admin, rules=[second])
    flag_overlapping_rules()
    promotion = Draft(mode="shadow", constraint=sample.CONSTRAINT)
    sample.approve(reviewer, propose(actor=qa, kind="promote", rule=second, draft=promotion))
    flag_overlapping_rules()
    assert not Flag.objects.filter(settled_at=None)


def reflect(*flags):
    output = StringIO()
    call_command("reflect", "--project", "desk", "--json", *flags, stdout=output, stderr=StringIO())
    return json.loads(output.getvalue())


def test_the_command_counts_what_was_unfinished_when_it_began(qa, reviewer):
    rule = window_rule(qa, reviewer)
    told(qa, "Say how long the bank takes.")
    for choices in ({}, {}, {"rule": rule.pk}, {"rule": rule.pk, "fault": "wrong_rule"}):
        waiting(qa, "Never refund in cash.", **choices)
    refunded(qa.project)
    assert reflect() == {"add": 1, "revise": 1, "omit": 1, "merged": 1, "failed": 0}
    assert reflect("--all-failed") == {"add": 0, "revise": 0, "omit": 1, "merged": 0, "failed": 0}


def test_the_command_counts_what_a_worker_finishes_beside_it(qa, monkeypatch):
    first, _ = waiting(qa, TOO_OLD), waiting(qa, TOO_OLD)
    finish_all = runner.finish_all

    def after_a_worker(reflections):
        runner.run_next(Reflection.objects.filter(pk=first.pk))
        return finish_all(reflections)

    monkeypatch.setattr(runner, "finish_all", after_a_worker)
    assert reflect() == {"add": 1, "revise": 0, "omit": 0, "merged": 1, "failed": 0}
