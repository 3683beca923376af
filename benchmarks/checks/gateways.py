"""What `mpr-proxy`, `mpr-hook` and a check cost. Run `python -m benchmarks.checks.gateways --baseline CHECKOUT`."""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import mcp

from benchmarks.checks.scenario import CALLS, RULES, TOOL, history
from benchmarks.checks.sdk import bundle, medians, show, sink
from mpr_client._gateways.hook_session import handle

ROOT = Path(__file__).parent.parent.parent
ECHO = [sys.executable, "-m", "benchmarks.checks.echo"]
HOOK, PROXY = (str(Path(sys.executable).with_name(name)) for name in ("mpr-hook", "mpr-proxy"))
PROXIED_CALLS = 50

call_ids = map(str, count())


@contextmanager
def http_echo() -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    with subprocess.Popen([*ECHO, str(address[1])]) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(address) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{address[1]}/mcp"
        finally:
            server.kill()


def over_stdio(command: str, *args: str) -> mcp.StdioServerParameters:
    return mcp.StdioServerParameters(command=command, args=list(args), env=dict(os.environ))


async def time_calls(client: mcp.Client) -> float:
    start = time.perf_counter()
    for _ in range(PROXIED_CALLS):
        assert not (await client.call_tool(TOOL, CALLS["allowed"][0])).is_error
    return (time.perf_counter() - start) / PROXIED_CALLS * 1e6


async def compare_calls(transport: str, direct: Any, *upstream: str) -> None:
    loop = asyncio.get_running_loop()

    def measure(client: mcp.Client) -> float:
        return asyncio.run_coroutine_threadsafe(time_calls(client), loop).result()

    async with AsyncExitStack() as stack:
        measures: dict[str, Callable[[], float]] = {}
        for name, server in {"direct": direct, "through mpr-proxy": over_stdio(PROXY, *upstream)}.items():
            client = await stack.enter_async_context(mcp.Client(server))
            await client.list_tools()
            await client.call_tool("get_order", {"order_id": CALLS["allowed"][0]["order_id"]})
            measures[name] = partial(measure, client)
        show(f"A call over {transport}, three rules, wall time", await asyncio.to_thread(medians, measures))


def python(checkout: Path, program: str) -> bytes:
    """Run a program on that checkout's SDK."""
    env = os.environ | {"PYTHONPATH": str(checkout / "sdk" / "src")}
    return subprocess.run([sys.executable, "-c", program], env=env, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout


def wall_time(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e6


def event(name: str, session: str, tool: str, args: object, result: object = None) -> dict[str, Any]:
    call = {"tool_name": tool, "tool_input": args, "tool_use_id": next(call_ids), "tool_response": result}
    return {"hook_event_name": name, "session_id": session} | call


def send(event: dict[str, Any]) -> None:
    handle(event, os.environ["MPR_URL"], os.environ["MPR_TOKEN"])


def time_hook(name: str, session: str, case: str, *, refreshes: bool = False) -> float:
    """A new process, as the host starts one. Untimed, the rules are first fetched, or made due."""
    send({"hook_event_name": "SessionStart", "session_id": session})
    args, broken = CALLS[case]
    stdin = json.dumps(event(name, f"new {next(call_ids)}" if refreshes else session, TOOL, args)).encode()
    start = time.perf_counter()
    reply = subprocess.run([HOOK], input=stdin, check=True, stdout=subprocess.PIPE).stdout
    cost = (time.perf_counter() - start) * 1e6
    assert (b'"deny"' in reply) == bool(broken)
    return cost


def compare_hooks(baseline: Path) -> None:
    measures = {"importing the baseline's SDK": partial(wall_time, partial(python, baseline, "import mpr_client"))}
    for length in (10, 1000):
        session = f"{length:,} earlier calls"
        for call in history(length):
            send(event("PostToolUse", session, call["tool"], call["args"], call["result"]))
        measures |= {
            f"allowed, {session}": partial(time_hook, "PreToolUse", session, "allowed"),
            f"denied, {session}": partial(time_hook, "PreToolUse", session, "not delivered"),
            f"recorded, {session}": partial(time_hook, "PostToolUse", session, "allowed"),
        }
    measures["denied, after fetching the rules"] = partial(time_hook, "PreToolUse", "-", "too much", refreshes=True)
    show("A hook, three rules, wall time", medians(measures))


def compare_checks(baseline: Path) -> None:
    def measure(checkout: Path, case: str) -> float:
        return float(python(checkout, f"from benchmarks.checks.timing import time_case; print(time_case({case!r}))"))

    for case in ("allowed", "not delivered"):
        measures = {"the baseline's SDK": partial(measure, baseline, case), "this SDK": partial(measure, ROOT, case)}
        show(f"A check, three rules, 10 earlier calls, {case}, CPU time", medians(measures))


def compare_proxies(_: Path) -> None:
    asyncio.run(compare_calls("stdio", over_stdio(*ECHO), "--", *ECHO))
    with http_echo() as url:
        asyncio.run(compare_calls("HTTP", url, "--upstream", url))


def main() -> None:
    parts = {"proxy": compare_proxies, "hook": compare_hooks, "check": compare_checks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, default=ROOT, help="the checkout whose SDK is the baseline")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    if not (options.baseline / "sdk" / "src" / "mpr_client").is_dir():
        parser.error(f"{options.baseline} has no sdk/src/mpr_client")
    with sink(bundle(list(RULES))) as url, tempfile.TemporaryDirectory() as folder:
        # Both SDKs run from compiled files, as installed ones do.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ |= {"MPR_URL": url, "MPR_TOKEN": "t", "MPR_DATA_DIR": folder, "PYTHONPYCACHEPREFIX": folder}
        for name in [options.only] if options.only else parts:
            parts[name](options.baseline.absolute())


if __name__ == "__main__":
    main()
