"""Chromium, and one running site that the browser journeys share. Each journey works in a project of its own."""

import re
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import unavailable
from tests.journeys.browser import Person
from tests.site_process import Site, wait_for

PATIENCE = 30_000
PASSWORD = "correct horse battery"

_numbers = count(1)


@pytest.fixture(scope="module")
def chromium():
    """Playwright keeps an event loop in this thread, which Django's database tests must not find running."""
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        unavailable("no chromium on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


@pytest.fixture
def arrive(chromium):
    """`arrive(url)` is a new person, with their own cookies, at that address."""
    faults = []
    with ExitStack() as contexts:

        def person_at(url):
            context = contexts.enter_context(chromium.new_context(viewport={"width": 1360, "height": 900}))
            context.set_default_timeout(PATIENCE)
            person = Person(context, faults)
            person.page.goto(url)
            return person

        yield person_at
    assert not faults, "\n".join(faults)


@pytest.fixture(scope="session")
def demo_site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("demo")) as site:
        yield site.start("--demo")


@pytest.fixture
def printed_link(demo_site):
    """`printed_link(role)` is the sign-in link that the server printed for the demo's user in that role."""
    return lambda role: wait_for(lambda: re.search(rf"{role} +(http\S+/sign-in/\S+)", demo_site.log.read_text()))[1]


@dataclass
class Team:
    """A new project, set up in the browser by its admin."""

    site: Site
    admin: Person
    slug: str
    arrive: object

    def invite(self, role):
        self.admin.open("Members")
        self.admin.page.locator("#invite-role").select_option(role)
        self.admin.press("Make an invitation link")
        person = self.arrive(self.admin.secret)
        person.fill("User name", f"{self.slug}-{role}")
        person.fill("Password", PASSWORD)
        person.press("Create an account and join")
        person.sees("You have joined")
        return person

    def token(self, role):
        self.admin.open("Tokens")
        self.admin.page.locator("#issue-role").select_option(role)
        self.admin.press("Issue the token")
        return self.admin.secret

    def post(self, token, path, body):
        reply = self.site.request("POST", path, token, body)
        assert reply.status < 300, reply.body
        return reply.json()


@pytest.fixture
def team(demo_site, printed_link, arrive):
    slug = f"shop-{next(_numbers)}"
    admin = arrive(printed_link("admin"))
    admin.page.goto(f"{demo_site.url}/projects")
    admin.fill("Name", slug)
    admin.press("Create the project")
    admin.sees("Get started")
    return Team(demo_site, admin, slug, arrive)
