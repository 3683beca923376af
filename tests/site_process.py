"""The installed `mpr` command and its server, as real processes on a data folder of their own."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

MPR = os.environ.get("MPR_TEST_COMMAND") or str(Path(sys.executable).with_name("mpr"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.1)
    return value


@dataclass
class Reply:
    status: int
    headers: object
    body: bytes

    def json(self):
        return json.loads(self.body)


class Site:
    """One installation. As a context manager it stops its server on the way out."""

    def __init__(self, folder, **variables):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.folder / "server.log"
        self.process = None
        self.env = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
        self.env |= {
            "MPR_DATA_DIR": str(self.folder / "data"),
            "DATABASE_URL": "",
            "MPR_EMBEDDINGS": "off",
            **variables,
        }

    def run(self, *args, stdin=None, check=True):
        command = [MPR, *map(str, args)]
        done = subprocess.run(command, env=self.env, cwd=self.folder, input=stdin, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def json(self, *args, check=True):
        return json.loads(self.run(*args, "--json", check=check).stdout)

    def token(self, user, role, project="desk"):
        return self.run("token", "--project", project, "--user", user, "--role", role).stdout.strip()

    def start(self, *flags):
        command = [MPR, "serve", "--port", str(self.port), *flags]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=log, stderr=log)
        wait_for(self._answers, 120)
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(30)
            self.process = None

    def request(self, method, path, token=None, body=None, headers=None):
        """`path` is under /api/v1/ unless it starts with a slash."""
        url = self.url + (path if path.startswith("/") else f"/api/v1/{path}")
        headers = {"Content-Type": "application/json", **(headers or {})}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            response = urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method), timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Reply(response.status, response.headers, response.read())

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.request("GET", "/healthz").status == 200
        except OSError:
            return False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
