"""The tutorial's commands, taken from its page, print what the page shows."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.site_process import Site, wait_for

pytestmark = pytest.mark.services

COMMANDS_AND_OUTPUT = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
END = "the commands have ended\n"


def run(terminal, commands):
    """Type the commands into the shell, and return what they print."""
    terminal.stdin.write(f"{commands}echo {END}")
    terminal.stdin.flush()
    printed = ""
    while (line := terminal.stdout.readline()) != END:
        assert line, f"These commands failed:\n{commands}\n{printed}"
        printed += line
    return printed


def is_idle(site):
    try:
        metrics = site.request("GET", "/metrics").body.decode()
    except OSError:
        return False
    return not re.search(r'^mpr_jobs\{.*state="(waiting|running)"\} [1-9]', metrics, re.MULTILINE)


def test_the_tutorial_leads_from_an_empty_site_to_a_blocked_call(tmp_path):
    site = Site(tmp_path, HOME=str(tmp_path))
    page = (ROOT / "docs/tutorial.md").read_text("utf-8").replace("8000", str(site.port))
    (install, _), (serve, _), *steps = COMMANDS_AND_OUTPUT.findall(page)
    # The environment that runs this test stands in for a new installation.
    assert install == "make install\n"
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/activate").write_text(f'PATH="{Path(sys.executable).parent}:$PATH"')
    options = {"cwd": tmp_path, "env": site.env, "text": True, "stderr": subprocess.STDOUT}

    with site, site.log.open("w") as log:
        # With `exec`, stopping the site signals the server and not its shell.
        site.process = subprocess.Popen(
            ["bash", "-ec", serve.replace("mpr serve", "exec mpr serve")], stdout=log, **options
        )
        with subprocess.Popen(["bash", "-e"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as terminal:
            for commands, shown in steps:
                # Background work ends while a person reads the next paragraph.
                wait_for(lambda: is_idle(site))
                assert run(terminal, commands) == shown

    assert "Blocked" in shown
    assert "Create the admin and a project" in site.log.read_text()
