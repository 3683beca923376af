"""Every route in the URL configuration, with every role, an outsider and nobody."""

import inspect
import json
import re
import uuid
from contextlib import contextmanager
from itertools import product

import pytest
from django.db import transaction
from django.test import Client
from django.utils import timezone
from rest_framework.test import APIClient

from governance.access.actors import shell
from governance.access.members import invite
from governance.backtests import start_backtest
from governance.enforcement.decisions import record_decisions
from memory.episodes.storage import ImportOptions
from mpr_site.api.schema import document
from reflection.ingest.feedback import give_feedback
from reflection.ingest.uploads import start_upload
from reflection.mining.job import start_mining
from reflection.models import ModelCall
from reflection.policies.imports import start_policy_import
from tests import sample
from tests.mpr_site.routes import (
    DRAFTING_FORMS,
    FORMS,
    NOBODY,
    OPEN,
    OUTSIDER,
    OWNER_FORMS,
    PROJECT,
    PROJECT_PAGES,
    ROLES,
    SIGNED_IN_PAGES,
    TOKEN_ROUTES,
    all_routes,
)

METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
PRIVATE = "only_the_desk_knows"
HUGE = 10**30
BODY = {"reason": "A reason.", "text": "A remark.", "action": "approve", "digest": "0", "q": "refund"}


@pytest.fixture
def ids(project, agent, qa, reviewer, admin):
    """One of everything, by the word that stands before its id in a route. All of it holds the word `PRIVATE`."""
    episode = sample.episode(project, sample.refund(900), (PRIVATE, {}, "Done."), task=PRIVATE, run=PRIVATE)
    give_feedback(actor=qa, episode=episode, text=PRIVATE)
    rule = sample.rule(qa, reviewer, mode="enforced", title=PRIVATE)
    result = {"rule": rule.pk, "version": 1, "mode": "enforced", "verdict": "violated", "blocks": True}
    check = {"id": uuid.uuid4().hex, "tool": "refund", "revision": 1, "at": timezone.now(), "results": [result]}
    record_decisions(project=project, checks=[check])
    invite(actor=admin, role="qa", note=PRIVATE)
    rows = {
        "episodes": episode,
        "runs": episode.run,
        "tools": project.tools.get(name=PRIVATE),
        "feedback": episode.feedback.get(),
        "reflections": episode.reflections.get(),
        "model-calls": ModelCall.objects.create(project=project, reply=PRIVATE),
        "rules": rule,
        "proposals": sample.proposal(qa, title=f"More of {PRIVATE}"),
        "decisions": project.decisions.get(),
        "holds": sample.hold(agent, rule, {"note": PRIVATE}),
        "backtests": start_backtest(actor=shell(project), tool=PRIVATE, require="true"),
        "suggestions": start_mining(project=project, actor=qa),
        "policies": start_policy_import(actor=qa, name=PRIVATE, data=b"Never refund more than 100."),
        "uploads": start_upload(actor=qa, name=PRIVATE, chunks=[b"[]"], options=ImportOptions()),
    }
    return {word: row.pk for word, row in rows.items()}


@pytest.fixture
def cast(agent, qa, reviewer, admin, outsider):
    return {"agent": agent, "qa": qa, "reviewer": reviewer, "admin": admin, OUTSIDER: outsider}


@pytest.fixture
def tokens(cast, api):
    return {NOBODY: APIClient(), **{name: api(actor) for name, actor in cast.items()}}


@pytest.fixture
def browsers(cast):
    clients = {name: Client() for name in [NOBODY, *cast]}
    for name, actor in cast.items():
        clients[name].force_login(actor.user)
    return clients


def address(route, ids, slug="desk"):
    route = re.sub(r"([\w-]+)/<\w+:(?:id|pk)>", lambda found: f"{found[1]}/{ids[found[1]]}", route)
    values = {"slug": slug, "number": "1", "kind": "yaml", "key": "made-up", "secret": "made-up"}
    values["external_id"] = "made-up"
    return "/" + re.sub(r"<\w+:(\w+)>", lambda found: values[found[1]], route)


def has_id(route):
    return bool(re.search(r":(id|pk)>", route))


def forms_of(route):
    view = all_routes()[route]
    answer = inspect.getclosurevars(view).nonlocals.get("answer", view)
    return list(inspect.getclosurevars(answer).nonlocals.get("actions", {}))


def lesser_roles(role):
    return ROLES[: ROLES.index(role)]


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def call(client, method, path, body=BODY):
    with undone():
        return client.get(path, body) if method == "GET" else getattr(client, method.lower())(path, body, format="json")


def submit(browser, path, form, **fields):
    with undone():
        return browser.post(path, {"do": form, **BODY, **fields})


def text_of(response):
    return response.getvalue().decode()


def test_every_route_has_its_audience_written_down():
    written = {*(key.split()[1] for key in TOKEN_ROUTES), *PROJECT_PAGES, *SIGNED_IN_PAGES, *OPEN}

    assert set(all_routes()) == written
    assert all(form in forms_of(PROJECT + page) for page, form in FORMS)


def test_api_admits_each_role_as_written_and_nobody_without_a_token(ids, tokens, browsers):
    for route in {key.split()[1] for key in TOKEN_ROUTES}:
        path = address(route, ids)
        for method in METHODS:
            least = TOKEN_ROUTES.get(f"{method} {route}")
            if least is None:
                assert call(tokens["admin"], method, path).status_code == 405, (method, route)
                continue
            assert call(tokens[NOBODY], method, path).status_code == 401, (method, route)
            assert browsers["admin"].generic(method, path).status_code == 401, (method, route)
            for role in ROLES:
                reply = call(tokens[role], method, path)
                # A reviewer has the role for this, and may still not touch a colleague's proposal.
                personal = route.endswith("withdraw") and role == "reviewer"
                expected = {403} if role in lesser_roles(least) or personal else {200, 201, 202, 400, 409}
                assert reply.status_code in expected, (method, route, role, reply.content)


def test_api_shows_an_outsider_nothing_of_another_project(ids, tokens):
    for method, route in map(str.split, TOKEN_ROUTES):
        reply = call(tokens[OUTSIDER], method, address(route, ids))

        assert (reply.status_code == 404) == has_id(route), (method, route)
        assert PRIVATE not in text_of(reply), (method, route)
    assert PRIVATE in text_of(call(tokens["agent"], "GET", "/api/v1/bundle"))
    foreign = {"kind": "revise", "rule": ids["rules"], "title": "Theirs"}
    assert call(tokens[OUTSIDER], "POST", "/api/v1/proposals", foreign).status_code == 400


def fields_of(method, route):
    """The names that the schema gives for an operation's query or body."""
    schema = document()
    operation = schema["paths"].get("/" + re.sub(r"<\w+:(\w+)>", r"{\1}", route), {}).get(method.lower(), {})
    body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    shape = schema["components"]["schemas"].get(body.get("$ref", "").rpartition("/")[2], {})
    return [*shape.get("properties", []), *(p["name"] for p in operation.get("parameters", []) if p["in"] == "query")]


def test_api_meets_huge_numbers_and_unstorable_text_without_a_server_error(ids, api, admin):
    client = api(admin)
    sound = sample.body(sample.refund(5)) | BODY | {"kind": "revise", "rule": ids["rules"], "tool": "refund"}
    sound |= {"require": "true", "args": {}, "decisions": []}
    for method, route in map(str.split, TOKEN_ROUTES):
        path = address(route, ids)
        if has_id(route):
            assert call(client, method, address(route, dict.fromkeys(ids, HUGE))).status_code == 404
        for name, value in product(fields_of(method, route), [HUGE, "a\x00b", "\ud800"]):
            if method == "GET":
                reply = client.get(path, BODY | {name: str(value).encode(errors="surrogatepass")})
            else:
                with undone():
                    reply = client.generic(method, path, json.dumps(sound | {name: value}), "application/json")
            assert reply.status_code < 500, (method, route, name, value)


def test_pages_admit_each_role_as_written(ids, browsers):
    for route, least in PROJECT_PAGES.items():
        path = address(route, ids)
        assert browsers[NOBODY].get(path, follow=True).request["PATH_INFO"] == "/sign-in", route
        assert browsers[OUTSIDER].get(path, follow=True).status_code == 404, route
        for role in ROLES:
            status = browsers[role].get(path, follow=True).status_code
            assert status == (403 if role in lesser_roles(least) else 200), (route, role)


def test_forms_admit_each_role_as_written(ids, browsers):
    for route, least_for_page in PROJECT_PAGES.items():
        path = address(route, ids)
        for form in forms_of(route):
            least = FORMS.get((route.removeprefix(PROJECT), form), least_for_page)
            fields = {"rule": ids["rules"], "expires_at": "2099-01-01", "run": "moved"}
            assert submit(browsers[NOBODY], path, form).url.startswith("/sign-in?"), (route, form)
            assert submit(browsers[OUTSIDER], path, form).status_code == 404, (route, form)
            for role in lesser_roles(least):
                assert submit(browsers[role], path, form, **fields).status_code == 403, (route, form, role)
            expected = [403] if (route.removeprefix(PROJECT), form) in OWNER_FORMS else [200, 302, 404]
            assert submit(browsers[least], path, form, **fields).status_code in expected, (route, form)


def test_pages_of_ones_own_project_reach_nothing_of_another(ids, browsers, project):
    outsider = browsers[OUTSIDER]
    theirs = {"run": ids["runs"], "rule": ids["rules"], "episode": ids["episodes"]}
    theirs |= {"baseline": ids["runs"], "holder": project.members.first().pk, "id": project.invitations.get().pk}
    for route in PROJECT_PAGES:
        path = address(route, ids, slug="elsewhere")
        replies = {form: submit(outsider, path, form, **theirs) for form in forms_of(route)}
        for name, reply in (replies | {"GET": outsider.get(path, theirs)}).items():
            assert PRIVATE not in text_of(reply), (route, name)
            assert reply.status_code == 404 or not has_id(route) or name in DRAFTING_FORMS, (route, name)


def test_pages_outside_projects_are_open_or_take_a_sign_in_as_written(ids, browsers, settings):
    for name, browser in browsers.items():
        for route, status in OPEN.items():
            reply = browser.get(address(route, ids))
            assert (reply.status_code, PRIVATE in text_of(reply)) == (status, False), (route, name)

    settings.OIDC_ENABLED = True
    for name, browser in browsers.items():
        for route in SIGNED_IN_PAGES:
            reply = browser.get(f"/{route}", follow=True)
            assert (reply.status_code, reply.request["PATH_INFO"] == "/sign-in") == (200, name == NOBODY), (route, name)
    assert submit(browsers["admin"], "/projects", "create", name="Another").status_code == 403
