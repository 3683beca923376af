"""An SDK check beside other engines. Run `python -m benchmarks.checks.sdk`, with invariant-ai installed."""

import json
import multiprocessing
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from statistics import median
from typing import Any

from benchmarks.checks import rivals
from benchmarks.checks.scenario import CALLS, RULES, TOOL, Json, history
from benchmarks.checks.timing import CHECKS, episode_after, microseconds, time_sdk
from governance.constraints.compiler import compile_require
from mpr_client import Client

ROUNDS = 21
RIVALS = {"hand-written Python": 2000, "cel-expr-python": 300, "invariant-ai": 5}


def bundle(names: list[str], *, other_rules: int = 0) -> bytes:
    programs = {name: compile_require(RULES[name]) for name in names}
    rules = [(TOOL, name) for name in names] + [(f"tool_{number}", names[0]) for number in range(other_rules)]
    entries = [
        {"id": number, "version": 1, "tool": tool, "title": name, "spec": {}, "mode": "enforced", "expires_at": None}
        | {"constraint": {"require": RULES[name], "message": name, "language": 1, "program": programs[name]}}
        for number, (tool, name) in enumerate(rules)
    ]
    return json.dumps({"format": 1, "project": "bench", "revision": 1, "rules": entries}).encode()


@contextmanager
def sink(body: bytes) -> Iterator[str]:
    """The address of a server in another process, which serves the bundle and discards uploads."""

    class Sink(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.reply(body)

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(b'{"created": 0, "ids": [], "rejected": []}')

        def reply(self, content: bytes) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Sink) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        yield f"http://127.0.0.1:{server.server_port}"
        process.terminate()


@contextmanager
def client_of(body: bytes) -> Iterator[Client]:
    with (
        sink(body) as url,
        tempfile.TemporaryDirectory() as folder,
        Client(url, "t", cache_dir=folder, refresh_seconds=3600) as client,
    ):
        yield client
        assert client.status.dropped == 0


def time_record(client: Client, calls: list[Json]) -> float:
    return microseconds(lambda: episode_after(client, calls).finish(), len(calls))


def time_rival(check: rivals.Checker, args: Json, count: int) -> float:
    return microseconds(lambda: [check(args) for _ in range(count)], count)


def medians(measures: dict[Any, Callable[[], float]]) -> dict[Any, float]:
    """The measures take turns, so that a busy moment falls on all of them."""
    samples = defaultdict(list)
    for _ in range(ROUNDS):
        for name, measure in measures.items():
            samples[name].append(measure())
    return {name: median(values) for name, values in samples.items()}


def compare_engines() -> None:
    calls, names = history(10), list(RULES)
    makers = (rivals.by_hand, rivals.cel_expr_python, rivals.invariant)
    checkers = {name: make(calls) for name, make in zip(RIVALS, makers, strict=True)}
    with client_of(bundle(names)) as client:
        for args, broken in CALLS.values():
            results = episode_after(client, calls).check(TOOL, args).results
            assert {names[result.rule] for result in results if result.blocks} == broken
            assert all(check(args) == broken for check in checkers.values())

        for case in ("allowed", "not delivered"):
            args = CALLS[case][0]
            measures: dict[str, Callable[[], float]] = {
                "SDK": partial(time_sdk, client, calls, args),
                "SDK, an episode's first check": partial(time_sdk, client, calls, args, episodes=CHECKS),
            }
            measures |= {name: partial(time_rival, checkers[name], args, count) for name, count in RIVALS.items()}
            show(f"Three rules, 10 earlier calls, {case}", medians(measures))


def compare_sizes() -> None:
    args, short, long = CALLS["allowed"][0], history(10), history(1000)
    with client_of(bundle(["delivered"])) as client, client_of(bundle(["delivered"], other_rules=10_000)) as crowded:
        measures: dict[str, Callable[[], float]] = {
            "10 earlier calls": partial(time_sdk, client, short, args),
            "1,000 earlier calls": partial(time_sdk, client, long, args),
            "10,000 rules on other tools": partial(time_sdk, crowded, short, args),
        }
        show("One `seen` rule", medians(measures))
        print(f"\nRecording a call, with the indexing of its result: {time_record(client, long):.0f} µs")


def show(title: str, costs: dict[str, float]) -> None:
    print(f"\n{title}")
    base = next(iter(costs.values()))
    for name, cost in costs.items():
        print(f"  {name:<44}{cost:>10,.1f} µs{cost / base:>10,.2f} x")


if __name__ == "__main__":
    compare_engines()
    compare_sizes()
