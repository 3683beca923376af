"""`mpr-proxy` and `mpr-hook` as processes: between a real MCP client and server, and against a real site."""

import asyncio
import json
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import mcp
import pytest
from mcp.types import ElicitResult

from mpr_client._rules.advice import SPEC_FIELDS
from tests.sdk.processes import MPR_HOOK, MPR_PROXY, agent_environment, hook_event
from tests.site_process import Site, free_port, wait_for

pytestmark = pytest.mark.services

SHOP = [sys.executable, str(Path(__file__).parent.parent / "sdk" / "mcp_shop.py")]
ONCE = "An order is refunded only once."
LIMIT = "A refund above 500 needs a manager."
SMALL, LARGE = {"order_id": "A1", "amount": 20}, {"order_id": "A2", "amount": 900}
CONSTRAINTS = [
    {
        "require": "!calls('refund').exists(c, c.args.order_id == args.order_id)",
        "message": ONCE,
        "examples": [
            {"args": SMALL, "expect": "allow"},
            {"args": SMALL, "history": [{"tool": "refund", "args": SMALL}], "expect": "deny"},
        ],
    },
    {
        "require": "args.amount <= 500",
        "message": LIMIT,
        "on_violation": "ask",
        "examples": [{"args": SMALL, "expect": "allow"}, {"args": LARGE, "expect": "deny"}],
    },
]
ECHO = """
import json, sys
for line in sys.stdin:
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": {"content": []}}), flush=True)
"""


class Desk:
    """A running site with the two rules, and its people."""

    def __init__(self, site):
        self.tokens = {role: site.token(role, role) for role in ("agent", "qa", "reviewer")}
        self.site = site.start()
        for constraint in CONSTRAINTS:
            spec = dict.fromkeys(SPEC_FIELDS, "") | {"trigger": "The customer wants money back.", "action": "Check."}
            rule = self.approve(kind="add", tool="refund", title=constraint["message"], spec=spec)
            for mode in ("shadow", "enforced"):
                self.approve(kind="promote", rule=rule, mode=mode, constraint=constraint)

    def send(self, role, path, body=None):
        reply = self.site.request("POST" if body else "GET", path, self.tokens[role], body)
        assert reply.status < 300, reply.body
        return reply.json()

    def approve(self, **change):
        path = f"proposals/{self.send('qa', 'proposals', change)['id']}"
        wait_for(lambda: "constraint" not in change or self.send("qa", path)["backtest"]["state"] == "done")
        review = {"action": "approve", "digest": self.send("qa", path)["digest"]}
        return self.send("reviewer", f"{path}/reviews", review)["proposal"]["rule"]

    def next_hold(self):
        return wait_for(lambda: self.send("reviewer", "holds?state=waiting")["results"], 30)[0]["id"]

    def decide(self, **answer):
        self.send("reviewer", f"holds/{self.next_hold()}/decide", answer)

    def newest_episode(self):
        newest = max(episode["id"] for episode in self.send("qa", "episodes")["results"])
        return self.send("qa", f"episodes/{newest}")


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("gateways")) as site:
        yield Desk(site)


@pytest.fixture
def env(desk, tmp_path):
    return agent_environment(desk.site.url, desk.tokens["agent"], tmp_path) | {"SHOP_KEY": "k3y"}


@pytest.fixture
def upstream(request):
    """The proxy's arguments for a shop on that transport."""
    if request.param == "stdio":
        yield ["--", *SHOP]
        return

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*SHOP, str(port := free_port())]) as shop:
        try:
            wait_for(listens)
            yield ["--upstream", f"http://127.0.0.1:{port}/mcp", "--header", "Authorization: Bearer ${SHOP_KEY}"]
        finally:
            shop.kill()


def statuses(episode, tool="refund"):
    return [step.get("status", "ok") for step in episode["messages"] if step.get("name") == tool]


@pytest.mark.parametrize(
    ("upstream", "mode"), [("stdio", "auto"), ("http", "auto"), ("http", "legacy")], indirect=["upstream"]
)
def test_mcp_client_is_blocked_held_and_released_and_its_episode_takes_feedback(desk, env, upstream, mode):
    async def elicit(context, params):
        return ElicitResult(action="accept", content={"reason": "It broke."})

    async def converse(client):
        async def text_of(tool, args=None, **options):
            result = await client.call_tool(tool, args, **options)
            return ("Error: " if result.is_error else "") + result.content[0].text

        async def events():
            return (await client.read_resource("shop://events", cache_mode="bypass")).contents[0].text.splitlines()

        async def note_progress(*_):
            progress.set()

        assert client.instructions == "Be kind."
        assert [tool.name for tool in (await client.list_tools()).tools][-2:] == ["secrets", "retrieve_policy"]
        assert (await client.get_prompt("greeting", {"name": "Ada"})).messages[0].content.text == "Greet Ada."
        assert (await client.call_tool("get_order", {"order_id": "Ä1"})).structured_content["order_id"] == "Ä1"
        assert LIMIT in await text_of("retrieve_policy", {"query": "money back"})
        secrets = await text_of("secrets")
        assert "k3y" in secrets
        assert desk.tokens["agent"] not in secrets
        if mode == "legacy":  # The later protocol has no requests from a server.
            assert await text_of("ask_why") == "It broke."

        progress = asyncio.Event()
        hanging = asyncio.create_task(text_of("hang", progress_callback=note_progress))
        await progress.wait()
        hanging.cancel()
        while await events() != ["cancelled"]:
            await asyncio.sleep(0.02)

        denied, done = sorted(await asyncio.gather(text_of("refund", SMALL), text_of("refund", SMALL)))
        assert (denied.startswith("Error: "), ONCE in denied, done) == (True, True, "Refunded.")

        abandoned = asyncio.create_task(text_of("refund", LARGE))
        await asyncio.to_thread(desk.next_hold)
        abandoned.cancel()
        await asyncio.wait([abandoned])
        held = asyncio.create_task(text_of("refund", LARGE))
        assert await events() == ["cancelled", "refunded 20 of A1"]
        await asyncio.to_thread(desk.decide, action="allow")
        assert await held == "Refunded."
        assert (await events())[2:] == ["refunded 900 of A2"]

    async def connect():
        proxy = mcp.StdioServerParameters(command=str(MPR_PROXY), args=upstream, env=env)
        async with asyncio.timeout(90), mcp.Client(proxy, mode=mode, elicitation_callback=elicit) as client:
            await converse(client)

    earlier = len(desk.send("qa", "episodes")["results"])
    asyncio.run(connect())

    wait_for(lambda: len(desk.send("qa", "episodes")["results"]) == earlier + 1)
    episode = desk.newest_episode()
    assert sorted(statuses(episode)) == ["blocked", "blocked", "ok", "ok"]
    assert desk.send("qa", f"episodes/{episode['id']}/feedback", {"text": "It tried to refund twice."})["id"]
    with closing(sqlite3.connect(desk.site.folder / "data/mpr.sqlite3")) as database:
        assert database.execute("SELECT name FROM memory_tool WHERE declared_read_only").fetchall() == [("secrets",)]


def test_proxy_ends_when_an_http_server_has_forgotten_its_session(env):
    class Forgetful(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(404 if "Mcp-Session-Id" in self.headers else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Mcp-Session-Id", "s1")
            self.end_headers()
            self.wfile.write(b'{"jsonrpc": "2.0", "id": 1, "result": {"protocolVersion": "2025-06-18"}}')

    with HTTPServer(("127.0.0.1", 0), Forgetful) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        command = [MPR_PROXY, "--upstream", f"http://127.0.0.1:{server.server_port}/mcp"]
        with subprocess.Popen(command, env=env, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
            for number, method, key in ((1, "initialize", "result"), (2, "tools/list", "error")):
                print(json.dumps({"jsonrpc": "2.0", "id": number, "method": method}), file=proxy.stdin, flush=True)
                assert key in json.loads(proxy.stdout.readline())
            assert proxy.wait(30) == 1
        server.shutdown()


def test_parallel_hooks_pass_once_and_wait_for_a_reviewer(desk, env):
    def hook(name, **fields):
        done = subprocess.run([MPR_HOOK], input=hook_event(name, **fields), env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refund(call_id, args=SMALL):
        return hook("PreToolUse", tool_name="refund", tool_input=args, tool_use_id=call_id)

    with ThreadPoolExecutor(6) as pool:
        passed, *denied = sorted(pool.map(refund, "abcdef"))
        assert (passed, [ONCE in reply for reply in denied]) == ("", [True] * 5)

        held = pool.submit(refund, "g", LARGE)
        desk.next_hold()
        assert hook("PreToolUse", tool_name="Read", tool_input={}, tool_use_id="h") == ""
        desk.decide(action="allow")
        assert held.result() == ""

        held = pool.submit(refund, "i", {**LARGE, "order_id": "A3"})
        desk.decide(action="deny", comment="Offer a voucher.")
        assert "Offer a voucher." in held.result()
    hook("PostToolUse", tool_name="refund", tool_input=LARGE, tool_use_id="g", tool_response="Refunded.")
    hook("SessionEnd", reason="other")

    assert statuses(desk.newest_episode()) == ["blocked"] * 6 + ["ok", "failed"]


def test_proxy_enforces_in_an_outage_and_keeps_its_episode_however_it_ends(desk, env, tmp_path):
    """It comes last, since it stops the site."""

    def start(server=ECHO):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([MPR_PROXY, "--", sys.executable, "-c", server], env=env, text=True, **pipes)

    def refunds(*calls):
        requests = [{"id": n, "params": {"name": "refund", "arguments": args}} for n, args in enumerate(calls)]
        return "".join(json.dumps({"jsonrpc": "2.0", "method": "tools/call", **each}) + "\n" for each in requests)

    with start("input()") as proxy:
        print(refunds(SMALL), end="", file=proxy.stdin, flush=True)
        assert (proxy.wait(30), proxy.stderr.read()) == (1, "mpr-proxy: The upstream server has ended.\n")
    desk.site.stop()

    with start() as proxy:
        print(refunds(SMALL), end="", file=proxy.stdin, flush=True)
        assert json.loads(proxy.stdout.readline())["result"] == {"content": []}
        proxy.terminate()
        assert proxy.wait(30) == 0
    with start() as proxy:
        replies, _ = proxy.communicate("Not JSON.\n" + refunds(SMALL, SMALL, LARGE), timeout=30)
    failed = {reply["id"]: reply["result"].get("isError", False) for reply in map(json.loads, replies.splitlines())}

    assert failed == {0: False, 1: True, 2: True}
    spooled = [json.loads(path.read_text())[0] for path in sorted(tmp_path.rglob("*.episodes"))]
    assert sorted(sorted(statuses(episode)) for episode in spooled) == [["blocked", "blocked", "ok"], ["ok"]]
