import json
from datetime import timedelta

import pytest
from django.utils import timezone

from governance import expiry, tasks
from governance.models import Bundle
from governance.review.drafts import Draft
from governance.review.proposals import propose
from governance.staleness import expiring_soon, flag_rule, stale_rules
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.models import Rule
from reflection.ingest.feedback import report_wrong_block
from tests import sample


def days(number):
    return timezone.now() + timedelta(days=number)


def published(project):
    return json.loads(bytes(Bundle.objects.get(project=project).body))["rules"]


def reasons(project):
    return [reason.kind for stale in stale_rules(project) for reason in stale.reasons]


def test_several_rules_expire_in_one_revision_and_their_proposals_become_outdated(project, qa, reviewer, admin):
    rules = [sample.rule(qa, reviewer, title=title) for title in ("One", "Two", "Three")]
    proposal = propose(actor=qa, kind="revise", rule=rules[0], draft=Draft(title="Uno"))

    expiry.expire_rules(actor=admin, rules=rules[:2], reason="The policy changed.")

    proposal.refresh_from_db()
    assert ([rule["title"] for rule in published(project)], project.revision) == (["Three"], 4)
    assert proposal.state == "outdated"
    assert [project.rule_versions.in_revision(revision).count() for revision in range(5)] == [0, 1, 2, 3, 1]


def test_expiry_takes_an_admin_a_reason_and_an_active_rule(qa, reviewer, admin):
    rule = sample.rule(qa, reviewer)

    with pytest.raises(ForbiddenError):
        expiry.expire_rules(actor=reviewer, rules=[rule], reason="Mine to say.")
    with pytest.raises(RefusedError, match="reason"):
        expiry.expire_rules(actor=admin, rules=[rule], reason=" ")
    with pytest.raises(ConflictError, match="only an enforced rule"):
        expiry.suspend_rule(actor=admin, rule=rule, reason="Why not.")
    sample.approve(reviewer, propose(actor=qa, kind="expire", rule=rule))
    with pytest.raises(ConflictError, match="not active"):
        expiry.expire_rules(actor=admin, rules=[rule], reason="Again.")


def test_dated_rule_is_announced_and_the_scheduled_task_expires_it_on_its_date(project, qa, reviewer, admin):
    rule = sample.rule(qa, reviewer)
    expiry.set_expiry(actor=admin, rules=[rule], expires_at=days(3))
    tasks.expire_due_rules()
    assert published(project)[0]["expires_at"].startswith(f"{days(3):%Y-%m-%d}")
    assert [version.rule for version in expiring_soon(project)] == [rule]

    Rule.objects.update(expires_at=days(-1))
    tasks.expire_due_rules()

    assert published(project) == []
    assert project.audit_events.get(action="rule.expired").actor == "the scheduler"


@pytest.mark.parametrize(
    ("figures", "reason"),
    [
        (lambda: {"review_at": days(-1)}, "review_due"),
        (lambda: {"confirmed_at": days(-31)}, "unused"),
        (lambda: {"confirmed_at": days(-31), "last_used_at": days(0)}, "never_fires"),
        (lambda: {"confidence": 0}, "confidence_spent"),
    ],
)
def test_stale_rule_is_queued_with_its_reason_and_stays_active_until_renewed(
    project, qa, reviewer, admin, figures, reason
):
    rule = sample.rule(qa, reviewer, mode="enforced")
    assert reasons(project) == []
    Rule.objects.update(**figures())

    tasks.expire_due_rules()
    assert (reasons(project), len(published(project))) == ([reason], 1)

    expiry.renew_rules(actor=admin, rules=[rule])
    assert reasons(project) == []


def test_enforced_rule_that_blocked_lately_is_not_stale(api, project, qa, reviewer):
    sample.rule(qa, reviewer, mode="enforced")
    Rule.objects.update(confirmed_at=days(-31))

    api(qa).post("/api/v1/check", {"tool": "refund", "args": {"amount": 900}})

    assert reasons(project) == []


def test_tool_is_gone_only_when_others_are_still_seen(project, qa, reviewer):
    sample.rule(qa, reviewer)
    sample.episode(project, sample.refund(20))
    Rule.objects.update(confirmed_at=days(-60), last_used_at=days(0))
    project.tools.update(last_seen_at=days(-60))
    assert reasons(project) == []

    sample.episode(project, ("refund_v2", {}, "Done."))

    assert reasons(project) == ["tool_gone"]


def test_flag_is_raised_once_and_settled_when_the_other_rule_goes(project, qa, reviewer, admin):
    first, second = sample.rule(qa, reviewer), sample.rule(qa, reviewer)
    for _ in range(2):
        flag_rule(first, "duplicate", other_rule=second)
    assert reasons(project) == ["duplicate"]

    expiry.expire_rules(actor=admin, rules=[second], reason="A duplicate.")

    assert reasons(project) == []


def test_block_reported_as_wrong_flags_the_rule_and_is_feedback_on_the_call(api, project, qa, reviewer):
    rule = sample.rule(qa, reviewer, mode="enforced")
    api(qa).post("/api/v1/check", {"tool": "refund", "args": {"amount": 900}, "episode": "e1", "call_id": "c1"})
    episode = sample.episode(project, sample.refund(20), sample.refund(900), external_id="e1")

    flag = report_wrong_block(actor=qa, decision=rule.decisions.get(), text="A manager had agreed.")

    assert reasons(project) == ["wrong_block"]
    assert (flag.feedback.episode, flag.feedback.step, flag.feedback.reflections.count()) == (episode, 5, 1)
