"""A site with members, other processes beside its server, a model that can hang, and a view into its database."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import psycopg
import requests

from tests import sample
from tests.reflection.desk import answer
from tests.scripted_model import ScriptedModel, delayed, text
from tests.site_process import MPR, Site, wait_for

ROOT = Path(__file__).parent.parent.parent
UPLOADED = 6000

_numbers = count(1)


class Model(ScriptedModel):
    """Answers at once, unless `hangs` was true when a reflection asked. It drafts no constraint."""

    hangs = False

    def __init__(self):
        super().__init__(self._reply)
        self.reflections = []

    def _reply(self, body):
        if "require" in body["response_format"]["json_schema"]["schema"]["properties"]:
            return {"require": "", "message": "", "mislabelled": []}
        seconds = 600 if self.hangs else 0
        self.reflections.append(body)
        return delayed(seconds, text(answer()))

    @contextmanager
    def hanging(self):
        """Whatever the block sets off is left waiting for its answer. Gives a function that says if it has asked."""
        before, self.hangs = len(self.reflections), True
        try:
            yield lambda: len(self.reflections) > before
            wait_for(lambda: len(self.reflections) > before)
        finally:
            self.hangs = False


class Deployment(Site):
    def __init__(self, folder, model=None, **variables):
        if model:
            variables |= {"MPR_MODEL": "scripted", "OPENAI_BASE_URL": model.url}
        super().__init__(folder, **variables)
        self.model = model
        cast = [sys.executable, "-m", "tests.services.cast"]
        self.keys = json.loads(subprocess.run(cast, env=self.env, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)

    @contextmanager
    def running(self, *arguments, faulty=False, **variables):
        """Another command of this site, whose log is at `.log`."""
        command = [sys.executable, "-m", "tests.services.faulty"] if faulty else [MPR]
        path = self.folder / f"{arguments[0]}-{next(_numbers)}.log"
        with path.open("w") as log:
            process = subprocess.Popen([*command, *arguments], env=self.env | variables, cwd=ROOT, stderr=log)
        process.log = path
        try:
            yield process
        finally:
            process.terminate()
            process.wait(30)
            print(path.read_text()[-5000:])

    def call(self, method, path, body=None, user="qa"):
        reply = self.request(method, path, self.keys[user], body)
        assert reply.status < 300, reply.body
        return reply.json()

    def submit(self, page, files=None, status=302, **fields):
        """Post a form of the dashboard, as the admin. Returns the page that answers."""
        csrf = "c" * 32
        reply = requests.post(
            f"{self.url}/p/desk/{page}",
            data=fields | {"csrfmiddlewaretoken": csrf},
            files=files,
            cookies={"sessionid": self.keys["session"], "csrftoken": csrf},
            allow_redirects=False,
            timeout=60,
        )
        assert reply.status_code == status, reply.text
        return reply.text

    def refuses_connections(self):
        try:
            self.request("GET", "/healthz")
        except OSError:
            return True
        return False

    def give_feedback(self):
        """Post an episode and feedback on it. Returns the id of the reflection that follows."""
        episode = self.call("POST", "episodes", sample.body(sample.refund(900), outcome="passed"))["id"]
        self.call("POST", f"episodes/{episode}/feedback", {"text": "Never refund more than 100.", "step": 3})
        return self.call("GET", f"reflections?episode={episode}")["results"][0]["id"]

    def enforce(self, tool, constraint):
        rule = {"kind": "add", "tool": tool, "title": constraint["message"], "spec": sample.SPEC, "mode": "enforced"}
        proposal = self.call("POST", "proposals", rule | {"constraint": constraint})
        path, approval = f"proposals/{proposal['id']}/reviews", {"action": "approve", "digest": proposal["digest"]}
        wait_for(lambda: self.request("POST", path, self.keys["rita"], approval).status == 201)

    def backtest(self, tool="refund"):
        return self.call("POST", "backtests", {"tool": tool, "require": "args.amount <= 100"})["id"]

    def upload(self, run):
        """Send a file through the dashboard, and return once its import is under way."""
        lines = (json.dumps(sample.body(("look_up", {"order": number}, "Found."))) for number in range(UPLOADED))
        self.submit("uploads", {"file": ("traces.jsonl", "\n".join(lines))}, do="traces", run=run)
        wait_for(lambda: self.episodes_in(run))
        return self.value("SELECT max(id) FROM reflection_upload")

    def episodes_in(self, run):
        runs = f"SELECT id FROM memory_run WHERE name = '{run}'"
        return self.value(f"SELECT count(*) FROM memory_episode WHERE run_id IN ({runs})")

    def job(self, kind, pk):
        """Its state and its attempts."""
        table = "governance_backtest" if kind == "backtest" else f"reflection_{kind}"
        return self.rows(f"SELECT state, attempts FROM {table} WHERE id = {pk}")[0]

    def resumes_within_a_minute(self, **jobs):
        wait_for(lambda: all(self.job(kind, pk)[1] > 1 for kind, pk in jobs.items()), 60)

    def finished(self, kind, pk):
        """Its state and its attempts, once it has ended."""
        wait_for(lambda: self.job(kind, pk)[0] in ("done", "failed"), 150)
        return self.job(kind, pk)

    def is_idle(self, table):
        return not self.value(f"SELECT count(*) FROM {table} WHERE state IN ('waiting', 'running')")

    def times_applied(self, reflection):
        episode = f"SELECT episode_id FROM reflection_reflection WHERE id = {reflection}"
        return self.value(f"SELECT count(*) FROM governance_evidence WHERE episode_id IN ({episode})")

    def value(self, sql):
        return self.rows(sql)[0][0]

    def rows(self, sql):
        url = self.env["DATABASE_URL"]
        connection = psycopg.connect(url) if url else sqlite3.connect(self.folder / "data/mpr.sqlite3", timeout=30)
        with closing(connection), connection:
            return connection.execute(sql).fetchall()
