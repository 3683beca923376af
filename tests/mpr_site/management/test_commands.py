import json
import re
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from governance.access.tokens import authenticate
from tests import sample
from tests.site_process import wait_for


def command(*args):
    output = StringIO()
    call_command(*args, stdout=output, stderr=StringIO())
    return output.getvalue()


def test_token_creates_what_is_missing_and_never_lowers_a_member(db):
    reviewer, agent = (
        command("token", "--project=Desk", "--user=ada", f"--role={role}") for role in ("reviewer", "agent")
    )

    assert (authenticate(reviewer.strip()).role, authenticate(agent.strip()).role) == ("reviewer", "agent")


def test_missing_project_or_run_is_named_with_those_that_exist(project):
    sample.episode(project, run="monday")

    with pytest.raises(CommandError, match="The projects are: desk"):
        command("backtest", "--project=dsk", "--tool=t", "--require=true")
    with pytest.raises(CommandError, match="monday"):
        command("backtest", "--project=desk", "--tool=t", "--require=true", "--run=tuesday")


def test_backtest_prints_the_json_that_the_api_gives(api, project, qa):
    sample.episode(project, sample.refund(900), run="monday")

    flags = ["--project=desk", "--tool=refund", "--require=args.amount < 5", "--run=monday", "--json"]
    printed = json.loads(command("backtest", *flags))

    assert len(printed["blocked"]) == 1
    assert printed == api(qa).get(f"/api/v1/backtests/{printed['id']}").json()


def test_backtest_prints_causes_or_says_that_nothing_was_in_scope(project):
    sample.episode(project, sample.refund(900))

    assert "step 3: amount is 900" in command(
        "backtest", "--project=desk", "--tool=refund", "--require=args.amount < 5"
    )
    assert "No recorded call of credit" in command("backtest", "--project=desk", "--tool=credit", "--require=true")


@pytest.mark.services
def test_commands_that_start_together_on_a_new_folder_agree_and_give_exit_statuses(site):
    lines = "\n".join([json.dumps(sample.body(sample.refund(20), outcome="failed")), "{broken"])

    with ThreadPoolExecutor() as pool:
        runs = list(
            pool.map(lambda _: site.run("import", "-", "--project=desk", "--json", stdin=lines, check=False), "12")
        )

    summaries = [json.loads(run.stdout) for run in runs]
    assert [run.returncode for run in runs] == [1, 1]
    assert sorted(summary["created"] for summary in summaries) == [0, 1]
    assert "line 2" in summaries[0]["rejected"][0]["where"]
    assert site.run("import", "--project=desk", check=False).returncode == 2

    assert site.json("audit", "verify")["intact"]
    with sqlite3.connect(site.folder / "data/mpr.sqlite3") as database:
        database.execute("UPDATE governance_auditevent SET actor = 'nobody'")
    tampered = site.run("audit", "verify", check=False)
    assert (tampered.returncode, tampered.stdout) == (1, "desk: Event 1 was changed.\n")


def test_wrong_setting_stops_start_up_with_its_fix(site):
    site.env["MPR_EMBEDDINGS"] = "maybe"

    done = site.run("serve", check=False)

    assert (done.returncode, done.stderr) == (2, "mpr: MPR_EMBEDDINGS is 'maybe'. Set it to local or off.\n")


def test_feedback_from_the_shell_becomes_a_rule_that_an_agent_pulls_from_the_running_server(site):
    site.start()
    setup_link = re.search(r"Create the admin.*\n\s*http://[^/]+(\S+)", site.log.read_text())[1]
    assert site.request("GET", setup_link).status == 200
    assert "in use" in site.run("serve", "--port", site.port, check=False).stderr
    agent, reviewer = site.token("robot", "agent"), site.token("rita", "reviewer")

    chunked = HTTPConnection("127.0.0.1", site.port)
    body = json.dumps(sample.body(sample.refund(900), external_id="t1")).encode()
    chunked.request("POST", "/api/v1/episodes", iter([body[:50], body[50:]]), {"Authorization": f"Bearer {agent}"})
    assert chunked.getresponse().status == 201
    chunked.close()
    site.run("feedback", "-", "--project=desk", stdin="episode,step,feedback\nt1,3,Never refund more than 100.\n")

    [proposal] = wait_for(lambda: site.request("GET", "proposals?state=open", reviewer).json()["results"])
    site.request(
        "POST", f"proposals/{proposal['id']}/reviews", reviewer, {"action": "approve", "digest": proposal["digest"]}
    )
    [rule] = site.request("GET", "bundle", agent).json()["rules"]
    assert (rule["tool"], "more than 100" in str(rule["spec"])) == ("refund", True)

    site.process.send_signal(signal.SIGINT)
    assert site.process.wait(30) == 0
    assert "Traceback" not in site.log.read_text()
