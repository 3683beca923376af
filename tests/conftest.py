"""The fixed cast: one project with a member in each role, and an outsider who is the admin of another."""

import gc
import os
from pathlib import Path

import pytest
from rest_framework.test import APIClient

from governance.access.actors import shell
from governance.access.projects import create_project
from governance.access.tokens import issue_token
from memory.search import embeddings
from tests.sample import member
from tests.site_process import Site

ROOT = Path(__file__).parent.parent


def pytest_collection_modifyitems(config, items):
    """On PostgreSQL, run only the tests for which that makes a difference."""
    if os.environ.get("MPR_TEST_DATABASE_URL"):
        fixtures = {"db", "transactional_db"}
        kept = [item for item in items if item.get_closest_marker("django_db") or fixtures & set(item.fixturenames)]
        config.hook.pytest_deselected(items=list(set(items) - set(kept)))
        items[:] = kept


def pytest_collection_finish():
    """The frameworks that the tests import would otherwise be walked by every full garbage collection."""
    gc.freeze()


def unavailable(reason):
    """Skip, except in CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of public traces and cases, which is not part of the project."""
    folder = Path(os.environ.get("MPR_TEST_DATA", ROOT.parent / "shared")).resolve()
    if not (folder / "data").is_dir():
        unavailable(f"no public test data in {folder}; set MPR_TEST_DATA")
    return folder


@pytest.fixture
def local_embeddings(settings):
    """Turn the real embedding model on."""
    settings.MPR_EMBEDDINGS = "local"
    if embeddings.embed([]) is None:
        unavailable(f"{embeddings.REPOSITORY} cannot be downloaded")


@pytest.fixture
def project(db):
    return create_project(name="desk")


@pytest.fixture
def agent(project):
    return member(project, "agent", "agent")


@pytest.fixture
def qa(project):
    return member(project, "qa", "qa")


@pytest.fixture
def reviewer(project):
    return member(project, "reviewer", "reviewer")


@pytest.fixture
def admin(project):
    return member(project, "admin", "admin")


@pytest.fixture
def outsider(db):
    return member(create_project(name="elsewhere"), "outsider", "admin")


@pytest.fixture
def api():
    """`api(actor)` is an API client with a token of that actor's."""

    def client_of(actor):
        holder = actor.project.members.get(user=actor.user)
        client = APIClient()
        client.default_format = "json"
        secret = issue_token(actor=shell(actor.project), member=holder, role=actor.role)
        client.credentials(HTTP_AUTHORIZATION=f"Bearer {secret}")
        return client

    return client_of


@pytest.fixture
def site(tmp_path):
    """A new installation, driven through the real command. Its server runs once `site.start()` is called."""
    with Site(tmp_path / "site") as site:
        yield site
