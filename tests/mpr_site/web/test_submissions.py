"""Forms that are sent twice, or after their session has ended."""

import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.db import connection
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from governance.access.members import invite
from governance.access.sign_in import setup_key
from governance.models import Invitation, Token
from memory.models import User
from mpr_site import tasks
from mpr_site.models import EncryptedValue
from mpr_site.web import submissions
from mpr_site.web.pages import tokens
from reflection.models import PolicyDocument
from tests import sample
from tests.mpr_site.web.visitors import Page, Visitor, file

PASSWORD = "correct horse battery"
REASON = "The offer ended on Größe day."


@pytest.fixture
def visit(db):
    def careful_visitor(actor=None):
        visitor = Visitor(actor)
        visitor.client.handler.enforce_csrf_checks = True
        return visitor

    return careful_visitor


def token_form(visitor, actor, **fields):
    return visitor.get("tokens").form("issue", holder=actor.project.members.get(user=actor.user).pk, role="qa") | fields


def sign_in(visitor, actor, to="/"):
    actor.user.set_password(PASSWORD)
    actor.user.save()
    visitor.client.cookies.pop("sessionid", None)
    form = visitor.get("/sign-in").form(None, username=actor.name, password=PASSWORD, next=to)
    return visitor.post("/sign-in", "", **form)


def stored():
    return str([*EncryptedValue.objects.values_list(), *(each.get_decoded() for each in Session.objects.all())])


def test_a_repeat_shows_the_same_token_which_is_not_stored(qa, visit):
    visitor = visit(qa)
    form = token_form(visitor, qa)

    first, second = (visitor.post("tokens", **form).secret for _ in range(2))

    assert (first, Token.objects.count()) == (second, 1)
    assert first.startswith("mpr_")
    assert first not in stored()
    assert form["nonce"] not in stored()


def test_other_values_or_another_copy_of_the_form_are_no_repeat(qa, visit):
    visitor = visit(qa)
    form = token_form(visitor, qa)

    for each in (form, form | {"name": "Laptop"}, token_form(visitor, qa)):
        visitor.post("tokens", **each)

    assert Token.objects.count() == 3


def test_files_are_told_apart_by_their_content(qa, visit):
    visitor = visit(qa)
    form = visitor.get("policies").form("upload")

    for limit in (100, 100, 200):
        visitor.post("policies", **form, file=file("policy.md", f"Never refund more than {limit}."))

    assert [each.text[-4:] for each in PolicyDocument.objects.order_by("pk")] == ["100.", "200."]


@pytest.mark.django_db(transaction=True)
def test_requests_that_come_together_act_once(qa, visit, monkeypatch):
    visitor, waiting = visit(qa), threading.Event()
    form, issue, sleep = token_form(visitor, qa), tokens.issue_token, submissions.time.sleep
    monkeypatch.setattr(submissions.time, "sleep", lambda seconds: waiting.set() or sleep(seconds))
    monkeypatch.setattr(tokens, "issue_token", lambda **arguments: waiting.wait(30) and issue(**arguments))

    def post(_):
        client = Client()
        client.cookies = deepcopy(visitor.client.cookies)
        try:
            return Page(client.post("/p/desk/tokens", form)).secret
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        (secret,) = set(pool.map(post, range(4)))

    assert secret.startswith(Token.objects.get().prefix)


@pytest.mark.parametrize("first_response", ["dropped", "received"])
def test_a_repeat_lands_where_the_first_did_and_says_so_once(first_response, project, qa, reviewer, visit):
    address, visitor = f"/p/desk/rules/{sample.rule(qa, reviewer).pk}", visit(qa)
    form = visitor.get(address).form("retire", reason=REASON)
    visitor.client.post(address, form)
    if first_response == "dropped":
        del visitor.client.cookies["messages"]

    page = visitor.post(address, **form)

    assert page.path == f"/p/desk/proposals/{project.proposals.get(kind='expire').pk}"
    assert page.text.count("Your proposal awaits review.") == 1


def test_leaving_a_project_twice_is_no_error(project, admin, visit):
    sample.member(project, "successor", "admin")
    visitor = visit(admin)
    form = visitor.get("members").form("remove", id=project.members.get(user=admin.user).pk)

    assert [visitor.post("members", **form).path for _ in range(2)] == ["/projects"] * 2


@pytest.mark.parametrize("first_response", ["dropped", "received"])
@pytest.mark.parametrize("action", ["create", "join", "password", "sign in"])
def test_a_repeat_of_a_form_that_signs_in_is_signed_in(action, first_response, admin, visit):
    address = {
        "create": reverse("setup", args=[setup_key()]),
        "join": reverse("invitation", args=[invite(actor=admin, role="qa")]),
        "password": "/account",
        "sign in": "/sign-in",
    }[action]
    if action == "sign in":
        User.objects.create_user("ada", password=PASSWORD)
    visitor = visit(admin if action == "password" else None)
    form = visitor.get(address).form(None if action == "sign in" else action, username="ada", password=PASSWORD)
    cookies = deepcopy(visitor.client.cookies)
    first = visitor.client.post(address, form)
    if first_response == "dropped":
        visitor.client.cookies = cookies

    second = visitor.client.post(address, form)

    assert (second.status_code, second["Location"]) == (302, first["Location"])
    assert visitor.get("/account").path == "/account"


def test_a_refused_form_can_be_sent_again_as_it_is(admin, visit):
    visitor, namesake = visit(admin), User.objects.create_user("bot")
    form = visitor.get("members").form("agent", username="bot")
    assert "is taken" in visitor.post("members", **form).text
    namesake.delete()

    assert "bot is a member" in visitor.post("members", **form).text


@pytest.mark.parametrize("since", ["time has passed", "they signed out"])
def test_a_secret_is_not_shown_again_once(since, admin, visit, monkeypatch):
    visitor = visit(admin)
    form = visitor.get("members").form("invite", role="qa")
    assert visitor.post("members", **form).secret
    if since == "time has passed":
        monkeypatch.setattr(submissions, "REPLAY_SECONDS", 0)
    else:
        Session.objects.all().delete()

    page = visitor.post("members", **form)

    assert "sent already" in page.text
    assert (page.secret, Invitation.objects.count()) == ("", 1)


def test_a_repeat_does_not_wait_for_ever_for_a_process_that_died(qa, visit, monkeypatch):
    visitor = visit(qa)
    form = token_form(visitor, qa)
    with monkeypatch.context() as patched:
        patched.setattr(submissions.Entry, "replace", lambda *_: None)
        visitor.post("tokens", **form)
    monkeypatch.setattr(submissions, "WAIT_SECONDS", 0)

    assert (visitor.post("tokens", **form).status, Token.objects.count()) == (409, 1)


def test_submissions_are_forgotten_when_their_sessions_have_ended(qa, visit):
    visitor = visit(qa)
    visitor.post("tokens", **token_form(visitor, qa))
    EncryptedValue.objects.update(created_at=timezone.now() - timedelta(days=15))
    visitor.post("tokens", **token_form(visitor, qa))

    tasks.clear_expired_sessions()

    assert EncryptedValue.objects.count() == 1


@pytest.mark.parametrize("ended", ["session", "token", "all cookies"])
def test_a_form_comes_back_filled_in_after_signing_in_again(ended, project, qa, reviewer, visit):
    address, visitor = f"/p/desk/rules/{sample.rule(qa, reviewer).pk}", visit(qa)
    form = visitor.get(address).form("retire", reason=REASON)
    if ended == "session":
        Session.objects.all().delete()
    elif ended == "token":
        sign_in(visitor, qa)
    else:
        visitor.client.cookies.clear()

    page = visitor.post(address, **form)
    if ended != "token":
        assert "offer" not in stored()
        page = sign_in(visitor, qa, to=page.find("input", name="next")[0]["value"])

    assert (page.path, "nothing was saved" in page.text, REASON in page.text) == (address, True, True)
    assert not project.proposals.filter(kind="expire").exists()
    assert REASON not in visitor.get(address).text
    assert "awaits review" in visitor.post(address, **page.form("retire", reason=REASON)).text


def test_an_unsent_form_is_shown_to_its_author_alone(qa, reviewer, visit):
    address, visitor = f"/p/desk/rules/{sample.rule(qa, reviewer).pk}", visit(qa)
    form = visitor.get(address).form("retire", reason=REASON)
    Session.objects.all().delete()
    visitor.post(address, **form)

    assert REASON not in sign_in(visitor, reviewer, to=address).text
    assert REASON in sign_in(visitor, qa, to=address).text


def test_a_form_that_the_site_did_not_draw_is_not_kept(qa, visit):
    page = visit(qa).post("tokens", "issue", nonce="made up", name="Planted")

    assert (page.status, EncryptedValue.objects.count()) == (403, 0)


def test_a_page_that_updates_itself_is_not_reloaded_when_the_session_ends(qa, visit):
    response = visit().get("uploads", htmx=True).response

    assert "HX-Refresh" not in response
    assert (response["HX-Reswap"], "signed-out" in response["HX-Trigger"]) == ("none", True)


def test_text_is_shown_when_its_form_has_left_the_page(qa, reviewer, admin, visit):
    address, visitor, colleague = f"/p/desk/rules/{sample.rule(qa, reviewer).pk}", visit(qa), visit(admin)
    form = visitor.get(address).form("retire", reason=REASON)
    colleague.post(address, **colleague.get(address).form("expire", reason="Gone."))

    assert f"What you wrote{REASON}" in visitor.post(address, **form).text
