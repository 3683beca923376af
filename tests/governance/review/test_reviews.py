import json

import pytest

from governance import audit
from governance.access.members import remove_member
from governance.access.projects import change_settings, create_project
from governance.models import Bundle
from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal, propose, rebase_proposal, withdraw_proposal
from governance.review.reviews import approve_in_sandbox, approvers, checklist, review
from memory.errors import ConflictError, ForbiddenError, RefusedError
from tests import sample


def bundle(project):
    return json.loads(bytes(Bundle.objects.get(project=project).body))


def revision_of(rule, actor, **spec):
    return propose(actor=actor, kind="revise", rule=rule, draft=Draft(spec=spec))


def test_approval_writes_the_version_the_bundle_and_the_audit_event(project, qa, reviewer):
    proposal = sample.proposal(qa)
    assert bundle(project)["rules"] == []

    sample.approve(reviewer, proposal)

    assert (proposal.state, proposal.version.number) == ("applied", 1)
    assert bundle(project)["revision"] == 1
    assert [(rule["id"], rule["spec"]) for rule in bundle(project)["rules"]] == [(proposal.rule_id, sample.SPEC)]
    assert project.audit_events.get(action="rule.published").after["approved_by"] == ["reviewer"]
    assert list(audit.verify(project)) == []


def test_approval_that_fails_midway_leaves_nothing(project, qa, reviewer, monkeypatch):
    proposal = sample.proposal(qa)
    events = project.audit_events.count()
    monkeypatch.setattr("governance.review.publication.write_bundle", lambda project: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        sample.approve(reviewer, proposal)

    proposal.refresh_from_db()
    project.refresh_from_db()
    assert (proposal.state, project.revision, project.audit_events.count()) == ("open", 0, events)
    assert not project.rules.exists()
    assert not proposal.reviews.exists()


def test_author_cannot_approve_and_the_checklist_says_why(reviewer):
    proposal = sample.proposal(reviewer)

    with pytest.raises(ForbiddenError, match="someone else must review"):
        sample.approve(reviewer, proposal)
    assert [line.label for line in checklist(reviewer, proposal) if line.refusal] == [
        "You may review its authors' work"
    ]


def test_editor_cannot_approve(qa, reviewer):
    proposal = edit_proposal(actor=reviewer, proposal=sample.proposal(qa), draft=Draft(title="Mine now"))

    with pytest.raises(ForbiddenError):
        sample.approve(reviewer, proposal)


def test_qa_cannot_review(qa, reviewer):
    with pytest.raises(ForbiddenError, match="reviewer"):
        sample.approve(qa, sample.proposal(reviewer))


def test_solo_mode_lets_an_author_approve_and_is_audited(project, admin):
    change_settings(actor=admin, solo_mode=True)

    assert sample.approve(admin, sample.proposal(admin)).state == "applied"
    assert project.audit_events.get(action="project.changed").after == {"solo_mode": True}
    assert project.audit_events.get(action="proposal.reviewed").after["solo_mode"] == "on"


def test_quorum_counts_people_and_not_approvals(qa, reviewer, admin):
    change_settings(actor=admin, quorum=2)
    proposal = sample.proposal(qa)

    sample.approve(reviewer, proposal)
    assert sample.approve(reviewer, proposal).state == "open"
    assert sample.approve(admin, proposal).state == "applied"


def test_approval_of_a_removed_member_no_longer_counts(qa, reviewer, admin):
    change_settings(actor=admin, quorum=2)
    proposal = sample.approve(reviewer, sample.proposal(qa))

    remove_member(actor=admin, user=reviewer.user)

    assert sample.approve(admin, proposal).state == "open"


def test_request_for_changes_takes_back_an_approval(qa, reviewer, admin):
    change_settings(actor=admin, quorum=2)
    proposal = sample.approve(reviewer, sample.proposal(qa))

    review(actor=reviewer, proposal=proposal, action="request_changes", digest=proposal.digest)

    assert (proposal.state, approvers(proposal)) == ("open", [])


def test_edit_voids_approvals_even_when_it_is_undone(qa, reviewer, admin):
    change_settings(actor=admin, quorum=2)
    proposal = sample.approve(reviewer, sample.proposal(qa))
    digest, title = proposal.digest, proposal.title

    edit_proposal(actor=qa, proposal=proposal, draft=Draft(title="Another"))
    edit_proposal(actor=qa, proposal=proposal, draft=Draft(title=title))

    assert approvers(proposal) == []
    with pytest.raises(ConflictError, match="changed since"):
        review(actor=admin, proposal=proposal, action="approve", digest=digest)


def test_edit_that_changes_nothing_keeps_the_digest_and_the_right_to_review(qa, reviewer):
    proposal = sample.proposal(qa)
    digest = proposal.digest

    edit_proposal(actor=reviewer, proposal=proposal, draft=Draft(spec=sample.SPEC))

    assert proposal.digest == digest
    assert sample.approve(reviewer, proposal).state == "applied"


def test_second_change_to_one_version_is_outdated_and_can_be_rebased(qa, reviewer):
    rule = sample.rule(qa, reviewer)
    first, second = revision_of(rule, qa, trigger="First."), revision_of(rule, qa, action="Second.")

    sample.approve(reviewer, first)
    with pytest.raises(ConflictError, match="outdated"):
        sample.approve(reviewer, second)
    sample.approve(reviewer, rebase_proposal(actor=qa, proposal=second))

    assert second.version.number == 3
    assert second.version.spec == sample.SPEC | {"trigger": "First.", "action": "Second."}
    assert rule.versions.get(number=1).spec == sample.SPEC


def test_proposal_against_a_version_that_has_moved_on_is_refused(qa, reviewer):
    rule = sample.rule(qa, reviewer)
    sample.approve(reviewer, revision_of(rule, qa, action="New."))

    with pytest.raises(ConflictError, match="now at version 2"):
        propose(actor=qa, kind="revise", rule=rule, base=1, draft=Draft(title="Late"))


def test_rejected_proposal_is_closed_and_never_published(project, qa, reviewer):
    proposal = sample.proposal(qa)

    review(actor=reviewer, proposal=proposal, action="reject", digest=proposal.digest, comment="Too broad.")

    with pytest.raises(ConflictError, match="rejected already"):
        sample.approve(reviewer, proposal)
    assert bundle(project)["rules"] == []


def test_only_authors_and_admins_withdraw(qa, reviewer, admin):
    with pytest.raises(ForbiddenError):
        withdraw_proposal(actor=reviewer, proposal=sample.proposal(qa))
    assert withdraw_proposal(actor=qa, proposal=sample.proposal(qa)).state == "withdrawn"
    assert withdraw_proposal(actor=admin, proposal=sample.proposal(qa)).state == "withdrawn"


def test_rule_of_another_project_cannot_be_revised(qa, reviewer, outsider):
    with pytest.raises(RefusedError, match="this project's rules"):
        revision_of(sample.rule(qa, reviewer), outsider, action="Mine.")


@pytest.mark.parametrize(
    ("content", "field"),
    [
        ({"title": " "}, "title"),
        ({"spec": {}}, "spec"),
        ({"spec": {"trigger": "x" * 10_001}}, "spec.trigger"),
        ({"spec": {"triger": "x"}}, "spec"),
        ({"mode": "enforced"}, "constraint"),
        ({"constraint": sample.CONSTRAINT}, "mode"),
        ({"tool": "", "mode": "shadow", "constraint": sample.CONSTRAINT}, "tool"),
    ],
)
def test_draft_that_is_not_a_whole_rule_is_refused_by_field(qa, content, field):
    with pytest.raises(RefusedError) as refusal:
        sample.proposal(qa, **content)
    assert refusal.value.field == field


def test_experiment_approves_itself_only_in_a_sandbox(qa):
    with pytest.raises(ForbiddenError, match="not a sandbox"):
        approve_in_sandbox(actor=qa, proposal=sample.proposal(qa))

    experiment = sample.member(create_project(name="trial", sandbox=True), "experiment", "qa")
    proposal = sample.proposal(experiment)
    approve_in_sandbox(actor=experiment, proposal=proposal)

    assert proposal.state == "applied"
    assert experiment.project.audit_events.filter(action="proposal.self_approved_in_sandbox").exists()
