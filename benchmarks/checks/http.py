"""The server's CPU for `POST check`, beside OPA's.

Run `python -m benchmarks.checks.http` on Linux, with `opa` on PATH.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.checks.rivals import REGO
from benchmarks.checks.scenario import CALLS, RULES, TOOL, Json, history
from tests.site_process import Site, free_port, wait_for

ROUNDS = 15
REQUESTS = 2000
BREAKERS = {"small": "too much", "delivered": "not delivered", "once": "exchanged"}


@dataclass
class Server:
    pid: int
    port: int
    path: str
    token: str = ""

    def post(self, body: Json, times: int = 1) -> Any:
        content = json.dumps(body if self.token else {"input": body}).encode()
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            for _ in range(times):
                connection.request("POST", self.path, content, {"Authorization": f"Bearer {self.token}"})
                response = connection.getresponse()
                reply = response.read()
                assert response.status == 200, reply
        return json.loads(reply)

    def microseconds(self, body: Json, times: int = REQUESTS) -> float:
        before = cpu_seconds(self.pid)
        self.post(body, times)
        return (cpu_seconds(self.pid) - before) / times * 1e6


def cpu_seconds(pid: int) -> float:
    """User and system time of a process and its children, the embedded workers included."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, map(int, children)))


def call(case: str) -> Json:
    return {"tool": TOOL, "args": CALLS[case][0], "history": history(10)}


@contextmanager
def mpr(folder: Path) -> Iterator[Server]:
    with Site(folder) as site:
        site.start()
        author, reviewer = site.token("author", "qa"), site.token("reviewer", "reviewer")
        for name, require in RULES.items():
            examples = [call("allowed") | {"expect": "allow"}, call(BREAKERS[name]) | {"expect": "deny"}]
            spec = dict.fromkeys(("trigger", "preconditions", "eligibility", "action", "key_insight"), name)
            rule = {"kind": "add", "tool": TOOL, "title": name, "spec": spec, "mode": "enforced"}
            rule |= {"constraint": {"require": require, "message": name, "examples": examples}}
            proposal = site.request("POST", "proposals", author, rule).json()
            path, approval = f"proposals/{proposal['id']}/reviews", {"action": "approve", "digest": proposal["digest"]}
            wait_for(lambda: site.request("POST", path, reviewer, approval).status == 201)  # noqa: B023
        yield Server(site.process.pid, site.port, "/api/v1/check", site.token("agent", "agent"))


@contextmanager
def opa(folder: Path) -> Iterator[Server]:
    """OPA neither authenticates nor logs here, which is in its favour."""
    policy, port = folder / "rules.rego", free_port()
    policy.write_text(REGO)
    flags = ["--server", "--addr", f"127.0.0.1:{port}", "--log-level", "error", "--skip-version-check"]
    with subprocess.Popen(["opa", "run", *flags, policy]) as process:
        server = Server(process.pid, port, "/v1/data/mpr/broken")

        def answers() -> bool:
            try:
                return "result" in server.post(call("allowed"))
            except OSError:
                return False

        try:
            wait_for(answers)
            yield server
        finally:
            process.terminate()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, mpr(Path(folder)) as ours, opa(Path(folder)) as theirs:
        for case, (_, broken) in CALLS.items():
            results = ours.post(call(case), 200)["results"]
            assert {result["message"].split()[0] for result in results if result["blocks"]} == broken
            assert set(theirs.post(call(case), 200)["result"]) == broken
        for case in ("allowed", "not delivered"):
            rounds = [(ours.microseconds(call(case)), theirs.microseconds(call(case))) for _ in range(ROUNDS)]
            mine, other = (median(costs) for costs in zip(*rounds, strict=True))
            print(f"{case:<14} MPR {mine:,.0f} µs   OPA {other:,.0f} µs   {mine / other:.2f} x")


if __name__ == "__main__":
    main()
