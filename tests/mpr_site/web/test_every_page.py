"""What must hold for every page of a project."""

import re

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from mpr_site.web.urls import in_project
from tests.mpr_site.web.sample_project import MARKUP, SampleProject

PARAMETERS = "q page sort step run rule tool task state symptom subject baseline oracle require example holder for"
FOR_AGENTS = {"overview", "rules", "rule", "tokens"}
FOR_ADMINS = {"erasure", "members", "settings", "deliveries"}


def _route(address):
    return re.sub(r"\d+|[?#].*", "", address)


@pytest.fixture
def populated(qa, reviewer, admin):
    return SampleProject(qa, reviewer, admin)


def test_every_page_shows_markup_as_text_and_has_no_inline_script_or_style(populated, admin, visit):
    visitor = visit(admin)
    for name, address in populated.addresses().items():
        page = visitor.get(address)

        assert page.status == 200, name
        assert "default-src 'self'" in page.response["Content-Security-Policy"]
        assert "unsafe" not in page.response["Content-Security-Policy"]
        if not page.elements:
            assert page.response["X-Content-Type-Options"] == "nosniff"
            continue
        assert MARKUP in page.text, name
        assert "\x00" not in page.source
        for tag, attributes in page.elements:
            assert tag != "style", name
            assert not any(key == "style" or key.startswith(("on", "hx-on")) for key in attributes), name
            assert tag not in ("script", "img") or attributes["src"].startswith("/static/"), name


def test_no_page_makes_more_queries_with_more_rows(populated, admin, visit):
    def queries_by_page():
        counts = {}
        for name, address in populated.addresses().items():
            with CaptureQueriesContext(connection) as queries:
                visitor.get(address)
            counts[name] = len(queries)
        return counts

    visitor = visit(admin)
    populated.grow()
    before = queries_by_page()
    populated.grow()
    populated.grow()

    assert {name: (before[name], count) for name, count in queries_by_page().items() if count > before[name]} == {}


def test_every_page_ignores_parameters_that_make_no_sense(populated, admin, visit):
    visitor = visit(admin)
    for name, address in populated.addresses().items():
        for value in ("9" * 18, "-1 \x00%²"):
            assert visitor.get(address, **dict.fromkeys(PARAMETERS.split(), value)).status == 200, (name, value)


def test_every_page_admits_only_the_roles_that_it_should(populated, agent, qa, outsider, visit):
    nobody, stranger, machine, tester = visit(), visit(outsider), visit(agent), visit(qa)
    for name, address in populated.addresses().items():
        assert nobody.get(address, follow=False).response.url.startswith("/sign-in?next="), name
        assert stranger.get(address).status == 404, name
        assert machine.get(address).status == (200 if name in FOR_AGENTS else 403), name
        if name in FOR_ADMINS:
            assert tester.get(address).status == 403, name
        if address.rpartition("/")[2].isdecimal():
            assert stranger.get(address.replace("/desk/", "/elsewhere/")).status == 404, name


def test_no_page_offers_a_link_or_a_form_that_the_role_is_refused(populated, agent, qa, reviewer, visit):
    for actor in (agent, qa, reviewer):
        visitor = visit(actor)
        pages = {address: visitor.get(address) for address in populated.addresses().values()}
        closed = {_route(address) for address, page in pages.items() if page.status == 403}
        for address, page in pages.items():
            assert not closed & set(map(_route, page.links)), (actor.role, address)
            row = {"id": [each["value"] for each in page.find("button", name="id")], "reason": "Because."}
            for action, form in {form["do"]: form for form in page.forms if "do" in form}.items():
                with transaction.atomic():
                    assert visitor.client.post(address, row | form).status_code != 403, (actor.role, address, action)
                    transaction.set_rollback(True)


def test_rule_page_shows_the_agent_role_nothing_from_episodes_and_lets_it_do_nothing(populated, agent, visit):
    address = populated.addresses()["rule"]
    page = visit(agent).get(address)

    assert "args.amount <= 100" in page.text
    assert not [link for link in page.links if any(part in link for part in ("episodes", "proposals", "decisions"))]
    for action in ("demote", "retire", "restore", "suspend", "expire", "renew", "date", "suggest"):
        assert visit(agent).post(address, action, reason="Because.").status == 403, action


def test_every_list_of_an_empty_sandbox_opens_and_is_labelled(project, admin, visit):
    project.sandbox = project.synthetic = True
    project.save()
    visitor = visit(admin)
    for name in ["overview", *(route.name for route in in_project if route.name and not route.pattern.converters)]:
        page = visitor.get(reverse(name, args=["desk"]))

        assert page.status == 200, name
        assert not page.elements or ("Synthetic." in page.text and "Sandbox." in page.text), name


@pytest.mark.parametrize("path", ["/nowhere", "/p/%00", "/p/desk/episodes/7", f"/p/desk/rules/{'9' * 30}"])
def test_an_address_that_names_nothing_gets_the_not_found_page(path, qa, visit):
    page = visit(qa).get(path)

    assert (page.status, "There is no such page" in page.text) == (404, True)


def test_a_post_that_names_no_action_of_its_page_is_refused(qa, visit):
    assert visit(qa).post("uploads", "launch").status == 400
    assert visit(qa).post("episodes", "launch").status == 405


def test_a_crash_and_a_forged_form_get_pages_of_our_own(qa, visit, monkeypatch):
    visitor = visit(qa)
    visitor.client.raise_request_exception = False
    monkeypatch.setattr("mpr_site.web.trends.rules_by_mode", lambda project: 1 / 0)
    assert "Something went wrong on our side" in visitor.get("").text

    visitor.client.handler.enforce_csrf_checks = True
    page = visitor.post("audit", "verify")
    assert (page.status, "That form has expired" in page.text) == (403, True)


def test_the_api_page_lists_every_route_for_anyone(visit):
    visitor = visit()
    paths = visitor.client.get("/api/v1/schema").json()["paths"]
    page = visitor.get("/api/docs")

    assert "/api/v1/bundle" in paths
    assert all(path in page.text for path in paths)
    assert "`" not in page.text.partition("Rules in the prompt")[0]
    assert "* " not in page.text
    anchors = {f"#{found['id']}" for found in page.find("section") if "id" in found}
    assert {link for link in page.links if link.startswith("#")} <= anchors
