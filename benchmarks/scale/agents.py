"""Agents that post, pull and check against a real server, as fast as it answers. Each has its own SDK client."""

import json
import logging
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import count
from statistics import quantiles

import requests

from benchmarks.scale.corpus import NOW, ORIGINALS
from benchmarks.scale.installation import Installation
from benchmarks.scale.tables import heading, row
from memory.episodes.transcripts import first_request, index_calls
from mpr_client import Client

AGENTS = 50


def measure_agents(site: Installation, seconds: float) -> None:
    # The SDK would warn of every pull and search that times out.
    logging.getLogger("mpr_client").setLevel(logging.ERROR)
    tokens = [site.call("probes.new_token") for _ in range(AGENTS)]
    with site.serving() as (url, log):
        until = time.monotonic() + seconds
        with ThreadPoolExecutor(AGENTS) as threads:
            agents = [threads.submit(_work, site, url, token, number, until) for number, token in enumerate(tokens)]
        sent = sum((agent.result() for agent in agents), Counter())

    stored = site.call("probes.stored_by_agents")
    lines = (json.loads(line) for line in log.read_text().splitlines() if line.startswith("{"))
    served = [line for line in lines if "seconds" in line and "status" in line]
    heading(f"{AGENTS} agents for {seconds:.0f} s", "what", "count")
    for name in stored:
        row(f"{name}, sent", sent[name])
        row(f"{name}, stored", stored[name])
    for name in ("pulls", "failed pulls", "failed uploads", "checks by HTTP"):
        row(name, sent[name])
    for status, times in sorted(Counter(line["status"] for line in served).items()):
        row(f"answered {status}", times)
    row("time in the server, 99th percentile, ms", 1000 * quantiles([line["seconds"] for line in served], n=100)[-1])


def _work(site: Installation, url: str, token: str, number: int, until: float) -> Counter[str]:
    """The SDK would mend a failed upload or pull in silence, so each is waited for and counted."""
    sent: Counter[str] = Counter()
    with Client(url, token, cache_dir=site.folder / "agents") as client, requests.Session() as http:
        http.trust_env = False
        http.headers["Authorization"] = f"Bearer {token}"
        for turn in count():
            if time.monotonic() > until:
                break
            sent["pulls" if client.refresh() else "failed pulls"] += 1
            name = f"agent-{number}-{turn}"
            sent["decisions"] += _replay(client, name, ORIGINALS[(number + turn * AGENTS) % len(ORIGINALS)])
            sent["episodes"] += 1
            sent["failed uploads"] += not client.flush(60)

            call = {"tool": "send_certificate", "args": {"amount": 50}, "episode": name}
            reply = http.post(f"{url}/api/v1/check", json=call, timeout=60)
            reply.raise_for_status()
            sent.update({"checks by HTTP": 1, "decisions": len(reply.json()["results"])})
    return sent


def _replay(client: Client, name: str, original: dict) -> int:
    """Act a recorded episode out again, and count the decisions that it leads to."""
    messages, decisions = original["traj"], 0
    calls = {call.step: call for call in index_calls(messages)}
    with client.episode(name, run="agents", external_id=name, now=datetime.fromisoformat(NOW)) as episode:
        say = {"system": episode.system_said, "user": episode.user_said, "assistant": episode.assistant_said}
        episode.retrieve_policy(first_request(messages))
        for step, message in enumerate(messages, 1):
            if call := calls.get(step):
                decision = episode.check(call.tool, call.args_text)
                decisions += len(decision.results)
                if decision.allowed:
                    episode.record(call.tool, call.args_text, call.result_text)
            elif message["role"] in say:
                say[message["role"]](message["content"] or "")
        episode.finish(passed=original["reward"] == 1)
    return decisions
