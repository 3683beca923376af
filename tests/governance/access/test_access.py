from contextlib import nullcontext
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import pytest
from django.apps import apps
from django.utils import timezone

from governance.access import accounts, members, sign_in
from governance.access.actors import actor_for, projects_of, shell
from governance.access.projects import change_settings, create_project, find_or_create_project
from governance.access.tokens import authenticate, issue_token, revoke_token, visible_holders
from governance.models import Token
from governance.review import permissions
from governance.review.reviews import review
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.models import Project
from tests import sample


def membership(actor):
    return actor.project.members.get(user=actor.user)


def own_token(actor):
    return issue_token(actor=actor, member=membership(actor), role=actor.role)


def test_token_is_stored_only_as_a_digest_and_stops_when_revoked(reviewer):
    secret = own_token(reviewer)

    assert authenticate(secret) == reviewer
    assert secret not in str([Token.objects.values().get(), *reviewer.project.audit_events.values()])
    revoke_token(actor=reviewer, token=Token.objects.get())
    assert authenticate(secret) is None


def test_token_follows_its_member_down_and_out(reviewer, admin):
    secret = own_token(reviewer)

    members.set_role(actor=admin, user=reviewer.user, role="qa")
    assert authenticate(secret).role == "qa"
    members.remove_member(actor=admin, user=reviewer.user)
    assert authenticate(secret) is None


def test_only_agent_tokens_are_issued_for_someone_else_except_by_the_shell(project, qa, reviewer, admin):
    holder = membership(reviewer)

    with pytest.raises(ForbiddenError, match="Only agent tokens"):
        issue_token(actor=admin, member=holder, role="reviewer")
    with pytest.raises(ForbiddenError, match="admin"):
        issue_token(actor=qa, member=holder, role="agent")
    with pytest.raises(RefusedError, match="up to the qa role"):
        issue_token(actor=qa, member=membership(qa), role="admin")
    assert authenticate(issue_token(actor=admin, member=holder, role="agent")).role == "agent"
    assert authenticate(issue_token(actor=shell(project), member=holder, role="reviewer")).role == "reviewer"


def test_last_admin_cannot_leave_or_step_down(admin):
    with pytest.raises(ConflictError, match="only admin"):
        members.remove_member(actor=admin, user=admin.user)
    with pytest.raises(ConflictError, match="only admin"):
        members.set_role(actor=admin, user=admin.user, role="qa")


def test_only_another_admin_of_the_same_project_frees_the_last_one(reviewer, admin):
    members.set_role(actor=shell(create_project(name="Other")), user=reviewer.user, role="admin")
    assert "only admin" in members.demotion_refusal(membership(admin)).message
    assert members.demotion_refusal(membership(reviewer)) is None

    members.set_role(actor=admin, user=reviewer.user, role="admin")
    assert members.demotion_refusal(membership(admin)) is None


def test_invitation_works_once_and_never_lowers_a_role(project, reviewer, admin):
    secret = members.invite(actor=admin, role="qa")
    invitation = members.find_invitation(secret)

    assert members.accept_invitation(invitation=invitation, user=reviewer.user).role == "reviewer"
    assert members.find_invitation(secret) is None
    with pytest.raises(ConflictError):
        members.accept_invitation(invitation=invitation, user=members.find_or_create_user("late"))


def test_invitation_lapses(project, admin):
    secret = members.invite(actor=admin, role="qa")
    project.invitations.update(expires_at=timezone.now() - timedelta(seconds=1))

    assert members.find_invitation(secret) is None


def test_outsider_has_no_actor_and_the_sites_owner_is_an_admin_everywhere(project, outsider):
    assert actor_for(outsider.user, project) is None
    assert project not in projects_of(outsider.user)

    outsider.user.is_superuser = True
    assert actor_for(outsider.user, project).role == "admin"


def test_sign_in_key_ends_when_the_password_changes(qa):
    key = sign_in.sign_in_key(qa.user)
    assert (sign_in.user_of_key(key), sign_in.user_of_key(key + "x")) == (qa.user, None)

    qa.user.set_password("a new password")
    qa.user.save()

    assert sign_in.user_of_key(key) is None


def test_setup_key_works_until_there_is_an_owner(django_user_model):
    key = sign_in.setup_key()
    assert (sign_in.is_setup_key(key), sign_in.is_setup_key("guess")) == (True, False)

    django_user_model.objects.create_superuser("owner", password="a long password")

    assert not sign_in.is_setup_key(key)


def test_project_is_found_by_any_spelling_of_its_name(db):
    project = create_project(name="Support Desk")

    assert find_or_create_project("support-desk") == project
    with pytest.raises(ConflictError):
        create_project(name="support desk")
    with pytest.raises(RefusedError, match="letter or a digit"):
        create_project(name="???")


def test_settings_take_an_admin_and_sane_values(reviewer, admin):
    with pytest.raises(ForbiddenError):
        change_settings(actor=reviewer, solo_mode=True)
    with pytest.raises(RefusedError, match="quorum must be from 1"):
        change_settings(actor=admin, quorum=0)
    with pytest.raises(RefusedError, match="not a setting"):
        change_settings(actor=admin, sandbox=True)


def test_name_in_another_case_is_the_same_user(reviewer):
    assert members.find_or_create_user("Reviewer") == reviewer.user


def test_upgrade_ends_the_invitations_of_former_admins_and_names_the_makers_of_the_rest(project, admin):
    (migration,) = (Path(members.__file__).parents[1] / "migrations").glob("*_invitation_inviter.py")
    former = sample.member(project, "former", "admin")
    for actor in (former, admin):
        members.invite(actor=actor, role="admin")
    project.invitations.update(inviter=None)
    project.members.filter(user=former.user).delete()

    import_module(f"governance.migrations.{migration.stem}").name_inviters(apps, None)

    assert project.invitations.get().inviter == admin.user


def test_only_the_sites_owner_creates_a_project(admin):
    with pytest.raises(ForbiddenError, match="site's owner"):
        create_project(name="Mine", owner=admin.user)
    assert not Project.objects.filter(slug="mine").exists()

    admin.user.is_superuser = True
    assert create_project(name="Mine", owner=admin.user).members.get().user == admin.user


def test_only_an_admin_gets_a_reset_link_and_none_that_bypasses_single_sign_on(qa, reviewer, admin):
    with pytest.raises(ForbiddenError, match="admin role"):
        accounts.issue_reset(actor=reviewer, user=qa.user, single_sign_on=False)
    with pytest.raises(RefusedError, match="uses single sign-on"):
        accounts.issue_reset(actor=admin, user=qa.user, single_sign_on=True)
    assert not admin.project.audit_events.filter(action="password.reset_issued").exists()

    key = accounts.issue_reset(actor=admin, user=qa.user, single_sign_on=False)
    assert accounts.find_reset(key).user == qa.user


def test_only_an_admin_sees_the_tokens_of_others(qa, reviewer, admin):
    assert list(visible_holders(reviewer)) == [membership(reviewer)]
    assert set(visible_holders(admin)) == {membership(each) for each in (qa, reviewer, admin)}


@pytest.mark.parametrize(("solo_mode", "entitled"), [(False, ["admin"]), (True, ["reviewer", "admin"])])
def test_a_proposal_awaits_exactly_those_who_may_review_it(solo_mode, entitled, project, qa, reviewer, admin):
    change_settings(actor=admin, solo_mode=solo_mode, quorum=3)
    proposal, everyone = sample.proposal(reviewer), [qa, reviewer, admin, shell(project)]

    def awaited():
        return [each.name for each in everyone if project.proposals.filter(permissions.awaiting_review(each)).exists()]

    assert awaited() == entitled
    for actor in everyone:
        with nullcontext() if actor.name in entitled else pytest.raises(ForbiddenError):
            review(actor=actor, proposal=proposal, action="approve", digest=proposal.digest)
    assert awaited() == []
