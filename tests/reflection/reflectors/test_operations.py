from django.utils import timezone

from governance.review.proposals import withdraw_proposal
from reflection.lessons.neighbours import neighbours_of
from tests import sample
from tests.reflection.desk import WINDOW, figures, refunded, taught, told, window_rule


def rule_saying(qa, reviewer, text, **content):
    spec = dict.fromkeys(WINDOW, "") | {"eligibility": text}
    return sample.rule(qa, reviewer, title=text.rstrip("."), spec=spec, **content)


def flagged_by(rule):
    episode = refunded(rule.project, external_id="e1")
    values = {"version": 1, "revision": 1, "mode": "shadow", "verdict": "violated", "blocked": False, "tool": "refund"}
    rule.decisions.create(project=rule.project, check_id="c", episode_key="e1", checked_at=timezone.now(), **values)
    return episode


def test_a_rules_own_sentence_counts_against_it_and_other_words_are_linked_for_their_author(qa, reviewer):
    rule = window_rule(qa, reviewer)
    repeat = told(qa, "never refund a clearance order", step=5)
    assert (repeat.operation, repeat.diagnosis, repeat.rule) == ("omit", "execution_error", rule)
    assert f"Says the same as {rule}." in told(qa, "Clearance orders cannot be refunded.", step=5).proposal.reason


def test_a_new_limit_that_names_no_rule_is_shown_as_a_conflict_and_changes_none(qa, reviewer):
    rule = window_rule(qa, reviewer)
    proposal = taught(qa, "Refund an order only within 45 days of delivery.").proposal
    assert (proposal.kind, figures(rule)) == ("add", (2, 0))
    assert f"Conflicts with {rule}." in proposal.reason


def test_a_comment_joins_a_worded_proposal_and_a_wording_never_joins_a_quotation(qa):
    text = "Never refund a gift order."
    quotation, worded = told(qa, text).proposal, taught(qa, text).proposal
    assert list(worded.related.all()) == [quotation]
    withdraw_proposal(actor=qa, proposal=quotation)
    assert told(qa, text).proposal == worded


def test_only_feedback_that_names_the_rule_joins_its_revision(qa, reviewer):
    rule, text = window_rule(qa, reviewer), "Gold members get 45 days."
    revision = taught(qa, text, fault="wrong_rule", rule=rule.pk).proposal
    assert taught(qa, text, fault="wrong_rule", rule=rule.pk).proposal == revision
    assert taught(qa, text).proposal.kind == "add"


def test_a_new_lesson_names_the_rule_that_flagged_the_same_tool(qa, reviewer):
    rule = rule_saying(qa, reviewer, "Refund only within 30 days of delivery.", mode="shadow")
    proposal = told(qa, "Never refund stale purchases.", episode=flagged_by(rule), step=5).proposal
    assert f"May say the same as {rule}." in proposal.reason


def test_a_comment_that_quotes_a_rule_and_says_more_is_not_dropped(qa, reviewer):
    rule = window_rule(qa, reviewer)
    reflection = told(qa, "Never refund a clearance order. It refused a broken lamp over that.", step=5)
    assert (reflection.proposal.needs_wording, figures(rule)) == (True, (2, 0))


def test_an_instruction_with_a_further_sentence_does_not_vanish_in_a_shorter_one(qa):
    first = taught(qa, "Never refund a gift order.").proposal
    assert taught(qa, "Never refund a gift order. Two photos were always due.").proposal != first


def test_the_first_releases_framing_makes_no_rules_alike(qa, reviewer):
    framing = {"action": "Check this before calling refund, and make no call that goes against it."}
    first, _ = (
        sample.proposal(qa, title=title, spec=dict.fromkeys(WINDOW, "") | framing | {"eligibility": text})
        for title, text in (("Gifts", "Never refund a gift."), ("Photos", "Ask for two photos."))
    )
    assert neighbours_of(first) == []


def test_an_instruction_keeps_its_hosts_commands_and_limits_and_loses_the_customers_details(qa):
    call = ("refund", {"host": "eu-west-1", "amount": "5000", "command": "git push --force"}, "Done.")
    episode = sample.episode(qa.project, call, request="I am Noor Haddad, noor@example.org.")
    kept = 'On eu-west-1 refund at most 5000, never run "git push --force", and copy in audit@example.com'
    proposal = taught(qa, f"{kept}, not Noor Haddad at noor@example.org.", episode=episode).proposal
    assert proposal.spec["action"] == f"{kept}, not [customer detail] at [e-mail]."
    assert "details of the episode" in proposal.reason


def test_a_revision_of_a_full_field_loses_no_word(qa, reviewer):
    rule = sample.rule(qa, reviewer, spec=WINDOW | {"action": "Wait. " * 1665 + "Stop."})
    proposal = taught(qa, "Gold members get 45 days.", fault="wrong_rule", rule=rule.pk).proposal
    assert proposal.spec["action"] == proposal.base.spec["action"]
    assert "Gold members get 45 days." in proposal.text
