"""The package as users get it: built, installed outside the checkout, and run from an empty folder."""

import re
import subprocess
import sys
import urllib.request
from http.cookiejar import CookieJar

import pytest

from tests import sample, site_process
from tests.conftest import ROOT
from tests.site_process import wait_for

pytestmark = [pytest.mark.installed, pytest.mark.timeout(900)]


def pip(environment, *args):
    command = [environment / "bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check", *args]
    subprocess.run(command, check=True, cwd=environment)


def new_environment(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = new_environment(tmp_path_factory.mktemp("installed"))
    pip(folder, "wheel", "--no-deps", ROOT)
    pip(folder, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", *folder.glob("mpr-*.whl"))
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_serves_its_pages_and_turns_feedback_into_a_rule(environment, site, monkeypatch, source):
    if source == "git":
        pip(environment, "install", "--no-deps", "--force-reinstall", f"git+{ROOT.as_uri()}")
    monkeypatch.setattr(site_process, "MPR", str(environment / "bin/mpr"))
    site.start("--demo")

    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(CookieJar()))
    page = browser.open(re.search(r"reviewer +(http\S+)", site.log.read_text())[1]).read().decode()
    assert "synthetic" in page.lower()
    assets = re.findall(r'(?:href|src)="(/static/[^"]+)"', page)
    assert {site.request("GET", asset).status for asset in assets} == {200}

    agent, qa, reviewer = (site.token(role, role) for role in ("agent", "qa", "reviewer"))
    episode = site.request("POST", "episodes", agent, sample.body(sample.refund(900))).json()["id"]
    site.request("POST", f"episodes/{episode}/feedback", qa, {"text": "Never refund more than 100.", "step": 3})
    [proposal] = wait_for(lambda: site.request("GET", "proposals", reviewer).json()["results"])
    approval = {"action": "approve", "digest": proposal["digest"]}
    assert site.request("POST", f"proposals/{proposal['id']}/reviews", reviewer, approval).status == 201
    assert [rule["tool"] for rule in site.request("GET", "rules/search?q=refund", agent).json()["results"]] == [
        "refund"
    ]


def test_sdk_installs_alone_and_brings_no_django(tmp_path):
    folder = new_environment(tmp_path)
    pip(folder, "install", "--constraint", ROOT / "constraints.txt", ROOT / "sdk")

    program = "import importlib.util, mpr_client; print(mpr_client.Client.__name__, importlib.util.find_spec('django'))"
    done = subprocess.run([folder / "bin/python", "-c", program], capture_output=True, text=True, cwd=folder)

    assert done.stdout == "Client None\n"
