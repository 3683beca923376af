import pytest
import requests
from django.contrib.auth import get_user
from django.test import Client

from memory.models import User
from mpr_site.models import Identity
from tests.mpr_site.auth.provider import CLIENT_ID, CLIENT_SECRET, OTHER_KEY, Provider

PASSWORD = "correct horse battery"


@pytest.fixture
def provider(db, settings):
    server = Provider()
    settings.OIDC_ENABLED, settings.OIDC_ISSUER = True, server.issuer
    settings.OIDC_RP_CLIENT_ID, settings.OIDC_RP_CLIENT_SECRET = CLIENT_ID, CLIENT_SECRET
    yield server
    server.close()


def way_back(browser, start="/oidc/authenticate"):
    """Where the provider sends a browser that has started to sign in."""
    return requests.get(browser.get(start).url, allow_redirects=False, timeout=10).headers["Location"]


def sign_in(browser=None):
    browser = browser or Client()
    browser.get(way_back(browser))
    return get_user(browser)


def link(user):
    browser = Client()
    browser.force_login(user)
    start = browser.post("/oidc/link", {"do": "link"})["Refresh"].partition("url=")[2]
    return browser.get(way_back(browser, start))


def test_first_sign_in_makes_an_account_with_no_access_and_leads_where_the_person_was_going(provider, client, project):
    assert "/oidc/authenticate?next=%2Faccount" in client.get("/account", follow=True).text

    arrived = client.get(way_back(client, "/oidc/authenticate?next=%2Faccount"))

    user = get_user(client)
    assert (arrived.url, user.username, user.has_usable_password()) == ("/account", "grace", False)
    assert client.get("/p/desk").status_code == 404


@pytest.mark.parametrize(
    ("address", "verified", "kept"), [("g@desk.test", True, True), ("g@desk.test", False, False), ("g\n", True, False)]
)
def test_a_new_account_takes_an_address_that_the_provider_has_verified(provider, address, verified, kept):
    provider.claims |= {"email": address, "email_verified": verified}

    assert sign_in().email == (address if kept else "")


def test_account_follows_the_subject_and_not_the_name(provider):
    first = sign_in()
    provider.claims = {"sub": "1001", "preferred_username": "admiral"}
    renamed = sign_in()
    provider.claims = {"sub": "2002", "preferred_username": "Grace"}

    assert (renamed, sign_in().username) == (first, "Grace-2")


def test_matching_name_and_address_do_not_reach_an_existing_account(provider):
    owner = User.objects.create_superuser("grace", "grace@example.com", PASSWORD)
    provider.claims |= {"email": owner.email, "email_verified": True}

    user = sign_in()

    assert (user.username, user.is_superuser) == ("grace-2", False)


def test_same_subject_from_another_issuer_is_another_person(provider, admin):
    Identity.objects.create(user=admin.user, issuer="https://former.example.com", subject="1001")

    assert sign_in().username == "grace"


def test_name_comes_from_the_profile_where_the_token_has_none_and_is_made_valid(provider):
    provider.claims, provider.profile = {"sub": "1001"}, {"preferred_username": "<Grace Hopper>\x00"}

    assert sign_in().username == "Grace-Hopper"


@pytest.mark.parametrize(
    "claims", [{"aud": "another-site"}, {"iss": "https://other.example.com"}, {"exp": 1}, {"nonce": "old"}, {"sub": ""}]
)
def test_token_with_a_wrong_claim_signs_nobody_in(provider, client, claims):
    provider.claims |= claims

    assert client.get(way_back(client)).status_code == 403
    assert not User.objects.exists()


@pytest.mark.parametrize(
    "signing", [(OTHER_KEY, "RS256"), (CLIENT_SECRET, "HS256"), (None, "none")], ids=lambda s: s[1]
)
def test_token_without_the_providers_signature_signs_nobody_in(provider, client, signing):
    provider.signing = signing

    assert client.get(way_back(client)).status_code == 403
    assert not User.objects.exists()


def test_way_back_works_once_and_only_in_the_browser_that_set_out(provider, client):
    address, other = way_back(client), Client()
    other.get("/oidc/authenticate")

    assert [each.get(address).status_code for each in (Client(), other, client, client)] == [403, 403, 302, 403]


def test_closed_account_cannot_sign_in_and_loses_its_session(provider, client):
    sign_in(client)
    User.objects.update(is_active=False)

    assert not get_user(client).is_authenticated
    assert not sign_in().is_authenticated


def test_member_links_their_account_and_their_password_stops_working(provider, client, qa):
    qa.user.set_password(PASSWORD)
    qa.user.save()
    assert sign_in().username == "grace"

    assert link(qa.user).url == "/oidc/link"

    assert sign_in() == qa.user
    assert qa.project.audit_events.filter(action="account.linked").count() == 1
    assert not client.login(username="qa", password=PASSWORD)
    User.objects.filter(username="qa").update(is_superuser=True)
    assert client.login(username="qa", password=PASSWORD)


def test_identity_is_linked_only_on_request_and_never_taken_from_a_member(provider, client, qa, admin):
    client.force_login(admin.user)
    assert sign_in(client).username == "grace"

    link(qa.user)

    assert link(admin.user).status_code == 403
    assert sign_in() == qa.user


def test_provider_that_is_down_is_explained_and_passwords_still_work(provider, client):
    User.objects.create_user("ada", password=PASSWORD)
    provider.close()

    reply = client.get("/oidc/authenticate")

    assert (reply.status_code, "cannot be reached" in reply.text) == (502, True)
    assert client.post("/sign-in", {"username": "ada", "password": PASSWORD}).status_code == 302


def test_issuer_that_differs_from_the_providers_own_is_refused_with_the_fix(provider, client, settings):
    settings.OIDC_ISSUER += "/"

    assert "Set MPR_OIDC_ISSUER" in client.get("/oidc/authenticate").text


@pytest.mark.parametrize(
    ("offered", "setting", "used"),
    [("post basic", "auto", "basic"), ("post", "auto", "post"), ("basic post", "client_secret_post", "post")],
)
def test_secret_goes_in_a_basic_header_where_the_provider_offers_that(offered, setting, used, provider, settings):
    provider.metadata = {"token_endpoint_auth_methods_supported": [f"client_secret_{each}" for each in offered.split()]}
    provider.client_method, settings.OIDC_AUTH_METHOD = f"client_secret_{used}", setting

    assert sign_in().username == "grace"


def test_another_case_of_a_linked_name_is_no_way_round_the_provider(provider, client):
    link(User.objects.create_user("ada", password=PASSWORD))

    assert "do not match" in client.post("/sign-in", {"username": "ADA", "password": PASSWORD}).text
