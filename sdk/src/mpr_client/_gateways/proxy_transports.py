"""The proxy's two connections: to the host over standard input and output, and to the upstream server."""

import asyncio
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from itertools import chain
from typing import Any

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCError

from mpr_client._client import Client
from mpr_client._episode import current_checker
from mpr_client._gateways.limits import fit_to_upload
from mpr_client._gateways.proxy_relay import Relay

CONNECT_SECONDS = 30.0
LAST_REPLIES_SECONDS = 1.0
LAST_UPLOAD_SECONDS = 1.5
"""Hosts kill a server about two seconds after they have told it to stop."""

Streams = tuple[Any, Any]
Upstream = AbstractAsyncContextManager[Streams]

log = logging.getLogger("mpr_client")


class NoReplyError(httpx2.RequestError):
    """The mcp package reports it as a lost connection. Left alone, it makes up an error like the server's own."""


def stdio_upstream(command: list[str]) -> Upstream:
    """The server gets the environment that the host gave the proxy, except for MPR's token."""
    environment = {name: value for name, value in os.environ.items() if name != "MPR_TOKEN"}
    return stdio_client(StdioServerParameters(command=command[0], args=command[1:], env=environment))


@asynccontextmanager
async def http_upstream(url: str, headers: dict[str, str]) -> AsyncIterator[Streams]:
    """Connect to a streamable HTTP server. Limits on a call's time and its result's size are left to the host."""

    async def report(response: httpx2.Response) -> None:
        if response.status_code in (401, 403):
            log.error("The upstream server answered %s. Give its credentials with --header.", response.status_code)
        elif await _has_unknown_outcome(response):
            log.error(
                "The upstream server answered a call with %s and no reply. It may have run.", response.status_code
            )
            raise NoReplyError(response.reason_phrase)

    timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": [report]}) as http,
        streamable_http_client(url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True) as both,
    ):
        yield both


async def _has_unknown_outcome(response: httpx2.Response) -> bool:
    """Whether a tool call was neither turned away nor answered in JSON-RPC, as when a gateway times out."""
    if response.request.method != "POST" or response.is_client_error or response.status_code in (307, 308):
        return False
    kind = response.headers.get("content-type", "").lower()
    if response.status_code == 200 and kind.startswith(("application/json", "text/event-stream")):
        return False
    if response.is_server_error and kind.startswith("application/json"):
        with suppress(ValueError):
            JSONRPCError.model_validate_json(await response.aread())
            return False
    return bool(json.loads(await response.request.aread()).get("method") == "tools/call")


def serve(client: Client, upstream: Upstream, wait_seconds: float) -> None:
    """Relay until the host hangs up or a signal comes. Raises ConnectionError if the upstream server ends first."""
    if anyio.run(_serve, client, upstream, wait_seconds) == "upstream":
        raise ConnectionError("The upstream server has ended.")


async def _serve(client: Client, upstream: Upstream, wait_seconds: float) -> str:
    endings: asyncio.Queue[str] = asyncio.Queue()
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, endings.put_nowait, "signal")

    async def follow_host() -> None:
        await _follow(from_host, relay.from_host)
        with anyio.move_on_after(LAST_REPLIES_SECONDS):
            await relay.drain()
        endings.put_nowait("host")

    async def follow_upstream() -> None:
        await _follow(from_upstream, relay.from_upstream)
        endings.put_nowait("upstream")

    episode = client.episode(metadata={"recorded_by": "mpr-proxy"})
    with episode.active():
        checker = current_checker()
    async with upstream as (from_upstream, to_upstream), _host() as (from_host, to_host):
        try:
            async with anyio.create_task_group() as tasks:
                relay = Relay(checker, to_host.send, to_upstream.send, tasks, wait_seconds)
                tasks.start_soon(follow_host)
                tasks.start_soon(follow_upstream)
                ended_by = await endings.get()
                tasks.cancel_scope.cancel()
        finally:
            # Before the upstream server is stopped, which may take all the time that the host allows.
            fit_to_upload(checker.recording)
            episode.finish()
            client.close(LAST_UPLOAD_SECONDS)
    return ended_by


async def _follow(messages: Any, take: Callable[[SessionMessage], Awaitable[None]]) -> None:
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        async for message in messages:
            if not isinstance(message, Exception):  # The transport has dealt with it, and none of it is passed on.
                await take(message)


@asynccontextmanager
async def _host() -> AsyncIterator[Streams]:
    pipes: Any = _Pipes()
    async with stdio_server(pipes, pipes) as (from_host, to_host), to_host:
        yield from_host, to_host
        pipes.stop_reading()
        async for _ in from_host:  # The reader ends only when what it holds has been taken.
            pass


class _Pipes:
    """Standard input and output, each on a thread of its own.

    The mcp package's reader cannot be cancelled, so with it the proxy could not end while the host is silent. Its
    writer waits for a thread twice for each message.
    """

    def __init__(self) -> None:
        self._lines: asyncio.Queue[str] = asyncio.Queue()
        self._writer = ThreadPoolExecutor(1, "mpr-stdout")
        threading.Thread(target=self._read, args=[asyncio.get_running_loop()], name="mpr-stdin", daemon=True).start()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._lines.get():
            yield line

    def stop_reading(self) -> None:
        self._lines.put_nowait("")

    async def write(self, text: str) -> None:
        self._writer.submit(self._write, text)

    async def flush(self) -> None:
        """Each write is flushed, and Python waits for the last before it exits."""

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with open(0, encoding="utf-8", errors="replace", closefd=False) as stdin, suppress(RuntimeError):
            for line in chain(stdin, [""]):
                loop.call_soon_threadsafe(self._lines.put_nowait, line)  # Raises once the loop has closed.

    def _write(self, text: str) -> None:
        with open(1, "wb", closefd=False) as stdout:
            stdout.write(text.encode())
