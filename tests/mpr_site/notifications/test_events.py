"""Who hears of what, and how often."""

from datetime import timedelta
from itertools import count

import pytest
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from governance.access.members import remove_member
from governance.access.projects import change_settings
from governance.enforcement.decisions import record_decisions
from governance.expiry import renew_rules, set_expiry
from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal, propose, withdraw_proposal
from governance.review.reviews import review
from mpr_site.models import Delivery, Event, Notification
from mpr_site.notifications.alerts import check_alerts
from mpr_site.notifications.batches import delete_old
from mpr_site.notifications.events import inbox_of
from mpr_site.notifications.messages import sentence
from reflection.ingest.feedback import give_feedback
from tests import sample
from tests.mpr_site.web.visitors import Visitor

_numbers = count()


def unread(actor):
    return [sentence(each.event) for each in inbox_of(actor).filter(unread=True).order_by("pk")]


def decide(actor, proposal, action):
    review(actor=actor, proposal=proposal, action=action, digest=proposal.digest, comment="See the manual.")


def block(rules, calls, *, minutes_ago=0, blocks=True):
    results = [{"rule": each.pk, "version": 1, "mode": "enforced", "verdict": "violated"} for each in rules]
    check = {"tool": "refund", "revision": 1, "at": timezone.now() - timedelta(minutes=minutes_ago)}
    check["results"] = [each | {"blocks": blocks} for each in results]
    record_decisions(project=rules[0].project, checks=[check | {"id": str(next(_numbers))} for _ in range(calls)])


def pass_time(**span):
    Event.objects.update(created_at=F("created_at") - timedelta(**span))


def test_a_proposal_waits_for_those_who_may_review_it_until_they_have(project, agent, qa, reviewer, admin, outsider):
    second = sample.member(project, "second", "reviewer")
    change_settings(actor=admin, quorum=2)
    proposal = sample.proposal(admin)
    waiting = [f"Proposal {proposal.pk} (add a rule on refund) waits for review."]
    assert set(Notification.objects.values_list("user__username", flat=True)) == {"reviewer", "second"}

    decide(reviewer, proposal, "approve")
    assert (unread(reviewer), unread(second)) == ([], waiting)

    edit_proposal(actor=admin, proposal=proposal, draft=Draft(title="Another title"))
    assert (unread(reviewer), unread(second)) == (waiting, waiting)

    decide(reviewer, proposal, "reject")
    assert (unread(reviewer), unread(second)) == ([], [])


def test_an_author_is_asked_to_review_only_in_solo_mode(admin):
    sample.proposal(admin)
    change_settings(actor=admin, solo_mode=True)
    solo = sample.proposal(admin)

    assert [each.event.proposal for each in inbox_of(admin)] == [solo]


def test_the_author_hears_each_decision_of_another(qa, reviewer, admin):
    proposals = [sample.proposal(qa) for _ in range(5)]
    for proposal, action in zip(proposals, ["approve", "reject", "request_changes"], strict=False):
        decide(reviewer, proposal, action)
    withdraw_proposal(actor=admin, proposal=proposals[3])
    withdraw_proposal(actor=qa, proposal=proposals[4])

    assert [each.partition(") was ")[2] for each in unread(qa)] == [
        "approved by reviewer.",
        "rejected by reviewer.",
        "sent back for changes by reviewer.",
        "withdrawn by admin.",
    ]


def test_everyone_whose_feedback_is_behind_a_proposal_hears_its_decision(project, qa, reviewer, admin):
    gone = sample.member(project, "gone", "qa")
    for author in (qa, admin, gone):
        episode = sample.episode(project, sample.refund(900))
        give_feedback(actor=author, episode=episode, text="Never refund more than 100.", step=3)
        sample.finish_jobs()
    remove_member(actor=admin, user=gone.user)

    decide(reviewer, project.proposals.get(), "reject")

    told = Notification.objects.filter(event__kind=Event.Kind.DECISION)
    assert set(told.values_list("user__username", flat=True)) == {"qa", "admin"}


def test_someone_who_is_barred_after_a_proposal_opens_is_not_asked(qa, reviewer, admin):
    sample.proposal(qa).contributors.add(reviewer.user)

    assert (len(unread(reviewer)), len(unread(admin))) == (0, 1)


def test_an_event_is_undone_with_its_transaction(qa, reviewer):
    with transaction.atomic():
        sample.proposal(qa)
        assert unread(reviewer)
        transaction.set_rollback(True)

    assert not Event.objects.exists()


def test_an_outdated_proposal_no_longer_waits(qa, reviewer):
    rule = sample.rule(qa, reviewer)
    first, _ = (propose(actor=qa, kind="revise", rule=rule, draft=Draft(title=title)) for title in ("One", "Two"))
    sample.approve(reviewer, first)
    assert len(unread(reviewer)) == 1

    check_alerts()
    assert unread(reviewer) == []


def test_a_held_call_waits_for_reviewers_until_one_decides(agent, qa, reviewer, admin, api):
    sample.rule(qa, reviewer, mode="enforced", constraint=sample.CONSTRAINT | {"on_violation": "ask"})
    hold = api(agent).post("/api/v1/check", {"tool": "refund", "args": {"amount": 900}}).json()["hold"]["id"]
    check_alerts()
    assert unread(admin) == unread(reviewer)
    assert unread(admin)[0].startswith(f"Hold {hold}: a call of refund waits")

    assert api(reviewer).post(f"/api/v1/holds/{hold}/decide", {"action": "deny"}).status_code == 200
    check_alerts()
    assert unread(admin) == []


def test_each_expiry_date_is_reported_once_when_it_is_near(qa, reviewer, admin):
    rule, told = sample.rule(qa, reviewer), []
    for days in (30, 10, 3):
        set_expiry(actor=admin, rules=[rule], expires_at=timezone.now() + timedelta(days=days))
        check_alerts()
        check_alerts()
        told.append(Event.objects.filter(kind=Event.Kind.EXPIRY).count())
    assert told == [0, 1, 2]
    assert (unread(admin), unread(reviewer)) == ([f"Rule {rule.pk} expires on {rule.expires_at:%F %R} UTC."], [])

    renew_rules(actor=admin, rules=[rule])
    check_alerts()
    assert unread(admin) == []


@pytest.mark.parametrize(
    ("now", "hour_before", "two_days_ago", "rises"),
    [(9, 0, 0, False), (10, 0, 0, True), (12, 8, 0, True), (12, 12, 0, False), (12, 0, 300, False), (20, 0, 300, True)],
)
def test_blocks_rise_only_against_what_is_usual(qa, reviewer, now, hour_before, two_days_ago, rises):
    rules = [sample.rule(qa, reviewer) for _ in range(2)]
    block(rules, now)
    block(rules, 30, blocks=False)
    block(rules, hour_before, minutes_ago=40)
    block(rules, two_days_ago, minutes_ago=2 * 24 * 60)

    check_alerts()

    assert len(unread(reviewer)) == rises


def test_a_rise_in_blocks_is_reported_once_and_names_its_rule(project, qa, reviewer):
    quiet, loud = (sample.rule(qa, reviewer) for _ in range(2))
    block([quiet], 2)
    for _ in range(3):
        block([loud], 10)
        check_alerts()
        pass_time(hours=2)

    assert unread(reviewer) == [
        f"12 calls were blocked in 15 minutes, far more than usual. Rule {loud.pk} blocked the most."
    ]


def test_a_failing_model_is_reported_once_for_each_outage(project, admin, settings):
    def alerts_after(*errors):
        for error in errors:
            project.model_calls.create(error=error, seconds=1)
        project.model_calls.create(error="No reply has come.")
        check_alerts()
        return len(unread(admin))

    settings.MPR_MODEL = "scripted"
    assert alerts_after("Down.", "Down.", "", "Down.", "Down.", "Down.") == 0
    assert alerts_after("Down.") == 1
    assert alerts_after("") == alerts_after(*["Down."] * 4) == 1
    pass_time(hours=2)
    assert alerts_after("Down.") == alerts_after("") == 1
    assert alerts_after(*["Down."] * 4) == 2


def test_old_notifications_go_unless_they_still_wait_or_are_being_delivered(project, qa, reviewer):
    sample.rule(qa, reviewer)
    sample.proposal(qa)
    asked, decided, waiting = Event.objects.order_by("pk")
    Delivery.objects.create(project=project, finished_at=timezone.now() - timedelta(days=91)).events.add(asked)
    unsent = Delivery.objects.create(project=project)
    unsent.events.add(decided)
    pass_time(days=91)
    sample.rule(qa, reviewer)

    delete_old()

    assert list(Event.objects.order_by("pk"))[:2] == [decided, waiting]
    assert (Event.objects.count(), Notification.objects.count(), Delivery.objects.get()) == (4, 4, unsent)


def test_the_inbox_is_ones_own_and_reading_it_spares_what_came_later(qa, reviewer, admin):
    first, _ = sample.proposal(qa, title="Ask for a receipt"), sample.proposal(qa)
    visitor = Visitor(reviewer)
    [link] = visitor.get("inbox", q="receipt").items
    assert Visitor(admin).get(link).path == "/p/desk/inbox"
    assert "Inbox 2" in visitor.get("").text

    assert visitor.get(link).path == f"/p/desk/proposals/{first.pk}"
    page = visitor.get("inbox", state="unread")
    assert ("Inbox 1" in page.text, len(page.items)) == (True, 1)

    later = sample.proposal(qa)
    visitor.post("inbox", "read", newest=page.find("button", name="newest")[0]["value"])
    assert unread(reviewer) == [f"Proposal {later.pk} (add a rule on refund) waits for review."]
    assert len(unread(admin)) == 3
