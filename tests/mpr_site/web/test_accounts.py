import io

import pytest
from django.core.management import call_command
from django.urls import reverse

from governance.access.members import accept_invitation, cancel_invitation, find_invitation, invite, remove_member
from governance.access.sign_in import setup_key, sign_in_key
from memory.errors import ConflictError
from memory.models import Project, User
from mpr_site.auth.identities import link_account
from mpr_site.web.pages import accounts
from tests import sample

PASSWORD = "correct horse battery"


def sign_in(visit, name, password):
    visitor = visit()
    return visitor, visitor.post("/sign-in", "", username=name, password=password)


def member_id(actor):
    return actor.project.members.get(user=actor.user).pk


def reset_link(visit, admin, colleague):
    return visit(admin).post("members", "reset", id=member_id(colleague))


def test_setup_link_creates_the_owner_and_a_project_once(visit):
    link = reverse("setup", args=[setup_key()])
    assert "open the link that mpr serve printed" in visit().get("/").text

    page = visit().post(link, "create", username="ada", password=PASSWORD, name="Shop agent")

    assert page.path == "/p/shop-agent"
    assert User.objects.get().is_superuser
    assert visit().post(link, "create", username="eve", password=PASSWORD).status == 404
    assert User.objects.count() == 1


def test_setup_without_the_key_creates_nobody(visit):
    assert visit().post("/setup/guess", "create", username="eve", password=PASSWORD).status == 404
    assert not User.objects.exists()


def test_setup_with_a_weak_password_keeps_the_input_and_stores_nothing(visit):
    page = visit().post(reverse("setup", args=[setup_key()]), "create", username="ada", password="short", name="Shop")

    assert "too short" in page.text
    assert page.find("input", name="username", value="ada")
    assert not page.find("input", value="short")
    assert not User.objects.exists()
    assert not Project.objects.exists()


def test_setup_claims_an_account_only_if_it_has_no_password(qa, admin, visit):
    link = reverse("setup", args=[setup_key()])
    qa.user.set_password(PASSWORD)
    qa.user.save()

    assert "is taken" in visit().post(link, "create", username="qa", password="another long one").text
    visit().post(link, "create", username="admin", password=PASSWORD)

    assert list(User.objects.filter(is_superuser=True)) == [admin.user]
    assert admin.project.audit_events.filter(action="account.claimed").exists()


def test_sign_in_link_signs_in_and_sign_out_takes_a_post(qa, visit):
    visitor = visit()
    assert visitor.get("/sign-in/guess").status == 404
    assert visitor.get(reverse("sign-in-link", args=[sign_in_key(qa.user)])).path == "/p/desk"
    assert visitor.client.get("/sign-out").status_code == 405
    assert visitor.post("/sign-out", "").path == "/sign-in"


def test_only_an_owner_creates_projects(admin, visit):
    assert visit(admin).post("/projects", "create", name="Mine").status == 403
    User.objects.filter(pk=admin.user.pk).update(is_superuser=True)
    assert visit(admin).post("/projects", "create", name="Mine").path == "/p/mine"


def test_an_invitation_makes_one_member_and_never_takes_an_existing_name(admin, outsider, visit):
    link = visit(admin).post("members", "invite", role="reviewer").secret.removeprefix("http://testserver")

    assert "is taken" in visit().post(link, "join", username="Outsider", password=PASSWORD).text
    assert visit().post(link, "join", username="rae", password=PASSWORD).path == "/p/desk"
    assert admin.project.members.get(user__username="rae").role == "reviewer"
    assert visit(outsider).post(link, "join").status == 404


def test_an_agent_cannot_be_added_under_the_name_of_an_existing_account(admin, outsider, visit):
    assert "is taken" in visit(admin).post("members", "agent", username="outsider").text
    assert admin.project.members.count() == 1


def test_changing_a_password_takes_the_current_one(qa, visit):
    visitor = visit(qa)
    visitor.post("/account", "password", password=PASSWORD)

    assert "not your current" in visitor.post("/account", "password", current="x", password="a new long one").text
    assert sign_in(visit, "qa", PASSWORD)[1].path == "/p/desk"
    assert "do not match" in sign_in(visit, "qa", "a new long one")[1].text


def test_a_reset_works_once_signs_the_member_out_and_is_shown_to_them(admin, reviewer, visit):
    earlier_session = visit(reviewer)
    link = reset_link(visit, admin, reviewer).secret.removeprefix("http://testserver")

    page = visit().post(link, "reset", password=PASSWORD)

    assert "Your password was reset just now, through a link from admin" in page.text
    assert earlier_session.get("").path == "/sign-in"
    assert visit().get(link).status == 404
    events = admin.project.audit_events.filter(action__startswith="password").order_by("sequence")
    assert list(events.values_list("actor", "action")) == [
        ("admin", "password.reset_issued"),
        ("a link from admin", "password.reset"),
    ]


@pytest.mark.parametrize("reach", ["another project", "the site"])
def test_an_admin_gets_no_reset_for_an_account_that_reaches_further(reach, admin, reviewer, outsider, visit):
    earlier_link = reset_link(visit, admin, reviewer).secret.removeprefix("http://testserver")
    if reach == "the site":
        User.objects.filter(pk=reviewer.user.pk).update(is_superuser=True)
    else:
        sample.member(outsider.project, "reviewer", "qa")

    page = reset_link(visit, admin, reviewer)

    assert (page.status, page.secret) == (403, "")
    assert visit().get(earlier_link).status == 404


def test_the_only_admin_cannot_step_down(admin, visit):
    assert "is the only admin" in visit(admin).post("members", "role", id=member_id(admin), role="qa").text


def test_a_token_is_shown_once_and_a_member_reaches_only_their_own(qa, reviewer, visit):
    secret = visit(qa).post("tokens", "issue", holder=member_id(qa), role="qa", name="Laptop").secret
    token = qa.project.members.get(user=qa.user).tokens.get()

    def status():
        return visit().client.get("/api/v1/bundle", headers={"Authorization": f"Bearer {secret}"}).status_code

    assert status() == 200
    assert secret not in visit(qa).get("tokens").source
    assert "Laptop" not in visit(reviewer).get("tokens").text
    assert visit(reviewer).post("tokens", "revoke", id=token.pk).status == 404
    assert visit(reviewer).post("tokens", "issue", holder=member_id(qa), role="agent").status == 404
    visit(qa).post("tokens", "revoke", id=token.pk)
    assert status() == 401


def test_a_reset_link_ends_when_its_maker_is_no_longer_an_admin(project, admin, reviewer, visit):
    link = reset_link(visit, admin, reviewer).secret.removeprefix("http://testserver")
    assert visit().get(link).status == 200

    visit(sample.member(project, "successor", "admin")).post("members", "role", id=member_id(admin), role="qa")

    assert visit().post(link, "reset", password=PASSWORD).status == 404


def test_a_member_who_uses_single_sign_on_is_offered_no_password(admin, reviewer, visit, settings):
    settings.OIDC_ENABLED, settings.OIDC_ISSUER = True, "http://127.0.0.1:9"
    assert visit(reviewer).get("/account").find("input", name="password")
    link_account(user=reviewer.user, subject="r")

    page = reset_link(visit, admin, reviewer)

    assert "uses single sign-on" in page.text
    assert not page.secret
    assert not visit(reviewer).get("/account").find("input", name="password")


@pytest.mark.parametrize("action", ["remove", "role"])
def test_an_admins_invitations_end_with_their_role(action, project, admin, visit):
    successor = sample.member(project, "successor", "admin")
    own, others = (visit(each).post("members", "invite", role="admin").secret for each in (admin, successor))

    visit(successor).post("members", action, id=member_id(admin), role="qa")

    assert visit(admin).post(own.removeprefix("http://testserver"), "join").status == 404
    assert visit().get(others.removeprefix("http://testserver")).status == 200
    assert project.audit_events.get(action="invitation.cancelled").actor == "successor"


def test_only_the_newest_reset_link_works(admin, reviewer, visit):
    links = [reset_link(visit, admin, reviewer).secret.removeprefix("http://testserver") for _ in range(2)]

    assert [visit().get(link).status for link in links] == [404, 200]


def test_an_agent_gets_no_reset_link_and_keeps_none(admin, reviewer, visit):
    link = reset_link(visit, admin, reviewer).secret.removeprefix("http://testserver")
    visit(admin).post("members", "role", id=member_id(reviewer), role="agent")

    page = reset_link(visit, admin, reviewer)

    assert (page.secret, "reviewer is an agent" in page.text) == ("", True)
    assert visit().get(link).status == 404


def test_a_removed_agent_can_be_added_again_and_a_removed_person_cannot(project, admin, agent, qa, visit):
    visitor = visit(admin)
    visitor.post("tokens", "issue", holder=member_id(agent), role="agent")
    for each in (agent, qa):
        visitor.post("members", "remove", id=member_id(each))

    assert "agent is a member" in visitor.post("members", "agent", username="Agent").text
    assert not project.members.get(user=agent.user).tokens.exists()
    assert "is taken" in visitor.post("members", "agent", username="qa").text


def test_a_name_signs_in_in_any_case(project, visit):
    user = sample.member(project, "Émile.Zola", "qa").user
    user.set_password(PASSWORD)
    user.save()

    assert sign_in(visit, "émile.zola", PASSWORD)[1].path == "/p/desk"
    assert "do not match" in sign_in(visit, "émile-zola", PASSWORD)[1].text


@pytest.mark.parametrize("in_time", [True, False])
def test_a_link_from_the_server_sets_a_forgotten_password(in_time, qa, visit, monkeypatch):
    visit(qa).post("/account", "password", password="the forgotten one")
    monkeypatch.setattr("mpr_site.management.base.prepare_database", lambda: None)
    call_command("link", user="QA", url="", stdout=(printed := io.StringIO()))
    visitor = visit()
    assert "forgotten your password" in visitor.get(printed.getvalue().strip()).text
    if not in_time:
        monkeypatch.setattr(accounts, "RECOVERY_SECONDS", 0)

    assert bool(visitor.get("/account").find("input", name="current")) != in_time
    visitor.post("/account", "password", password=PASSWORD)

    assert (sign_in(visit, "qa", PASSWORD)[1].path == "/p/desk") == in_time
    assert "not your current" in visitor.post("/account", "password", password="yet another one").text


@pytest.mark.parametrize("action", ["remove", "role"])
def test_the_owner_is_neither_demoted_nor_removed(action, project, admin, visit):
    owner = sample.member(project, "owner", "admin")
    User.objects.filter(pk=owner.user.pk).update(is_superuser=True)

    assert "owner owns the site" in visit(admin).post("members", action, id=member_id(owner), role="qa").text
    assert project.members.get(user=owner.user).role == "admin"


def test_members_page_has_no_button_that_would_be_refused(project, admin, agent, qa, reviewer, outsider, visit):
    sample.member(outsider.project, "reviewer", "qa")
    User.objects.filter(pk=sample.member(project, "owner", "qa").user.pk).update(is_superuser=True)
    page = visit(admin).get("members")

    def offered(kind):
        return {int(each["value"]) for each in page.find("button", name="id", **{"class": kind})}

    assert offered("small") == {member_id(qa)}
    assert offered("small danger") == {member_id(each) for each in (agent, qa, reviewer)}
    assert len(page.find("select", **{"class": "small"})) == 3


def test_a_page_that_others_have_overtaken_says_what_is_gone(project, admin, qa, outsider, visit):
    invitation = find_invitation(invite(actor=admin, role="qa"))
    removed = member_id(qa)
    accept_invitation(invitation=invitation, user=outsider.user)
    remove_member(actor=admin, user=qa.user)

    assert "accepted or cancelled already" in visit(admin).post("members", "cancel", id=invitation.pk).text
    assert "no longer a member" in visit(admin).post("members", "role", id=removed, role="admin").text
    with pytest.raises(ConflictError):
        cancel_invitation(actor=admin, invitation=invitation)
