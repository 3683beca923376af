"""Passes MCP messages between a host and a server as they are, except that it checks and records tool calls."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
import httpx2
from anyio.abc import TaskGroup
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import (
    INVALID_PARAMS,
    PARSE_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
)

from mpr_client._checks.checker import DENIED, Checker
from mpr_client._checks.hold_requests import Answer
from mpr_client._engine import Decision, block_text
from mpr_client._gateways.proxy_headers import Headers
from mpr_client._recording.transcript import RecordedCall
from mpr_client._rules.advice import RETRIEVE_POLICY_TOOL

Json = dict[str, Any]
Send = Callable[[SessionMessage], Awaitable[None]]

POLICY_TOOL = RETRIEVE_POLICY_TOOL["function"]
WITHDRAWN = "It was cancelled while it waited."
AUTHORITY = (
    "The operator's reviewers have approved these rules. Where one differs from your written policy, it prevails."
)


class Relay:
    """It runs on one event loop, and checks calls in the order in which the host sent them."""

    def __init__(self, checker: Checker, to_host: Send, to_upstream: Send, tasks: TaskGroup, wait: float) -> None:
        self._checker = checker
        self._to_host = to_host
        self._to_upstream = to_upstream
        self._tasks = tasks
        self._wait = wait
        self._headers = Headers()
        self._upstream_tools: set[str] = set()
        self._sent: dict[RequestId, tuple[JSONRPCRequest, RecordedCall | None]] = {}
        self._deferred: dict[RequestId, anyio.CancelScope] = {}
        """Requests that wait in the proxy: for a reviewer, or for a search."""
        self._awaiting_input: list[RecordedCall] = []
        self._as_tasks: dict[str, RecordedCall] = {}

    async def from_host(self, item: SessionMessage) -> None:
        match message := item.message:
            case JSONRPCRequest(method="tools/call"):
                await self._call(message)
            case JSONRPCNotification(method="tools/call"):
                pass  # With no id it could not be denied, and a lenient server would run it.
            case JSONRPCNotification(method="notifications/cancelled", params={"requestId": int(key) | str(key)}):
                if key in self._deferred:
                    self._deferred[key].cancel()
                else:
                    self._sent.pop(key, None)  # The call stays pending: it may have run, whatever the server then says.
                    await self._forward(message)
            case JSONRPCRequest() | JSONRPCNotification():
                await self._forward(message)
            case _:
                await self._to_upstream(item)

    async def from_upstream(self, item: SessionMessage) -> None:
        message = item.message
        if isinstance(message, JSONRPCResponse | JSONRPCError) and message.id in self._sent:
            request, call = self._sent.pop(message.id)
            if isinstance(message, JSONRPCResponse):
                self._read_result(request, call, message.result)
            elif call and not _may_have_run(message.error, item.metadata):
                self._checker.complete(call, f"Error: {message.error.message}", "failed")
        await self._to_host(item)
        if getattr(item.metadata, "error_type", None) is SessionNotFoundError:
            # The host cannot see the 404 that tells a client to begin again, but it can see the proxy end.
            raise anyio.BrokenResourceError

    async def drain(self) -> None:
        """Wait until every request has been answered."""
        while self._sent or self._deferred:
            await anyio.sleep(0.01)

    async def _call(self, request: JSONRPCRequest) -> None:
        params = request.params or {}
        tool, args = params.get("name"), params.get("arguments")
        if not isinstance(tool, str) or not isinstance(args, dict | None):
            error = ErrorData(code=INVALID_PARAMS, message="A tool's name must be text, and its arguments an object.")
            await self._to_host(SessionMessage(JSONRPCError(jsonrpc="2.0", id=request.id, error=error)))
            return
        args = args or {}
        if ("inputResponses" in params or "requestState" in params) and (call := self._continued(tool, args)):
            await self._forward(request, call)
            return
        call, decision = self._checker.try_check(tool, args, None)
        if decision.asks:
            self._defer(request, lambda: self._wait_for_reviewer(request, call, decision))
        else:
            await self._dispatch(request, call, decision)

    async def _wait_for_reviewer(self, request: JSONRPCRequest, call: RecordedCall, decision: Decision) -> None:
        try:
            call, decision = await self._checker.aask(call, decision, self._wait)
        except anyio.get_cancelled_exc_class():
            answer = Answer(self._checker.hold_request(call, decision), None, WITHDRAWN)
            call, decision = self._checker.try_check(call.tool, call.given, None, answer)
            if decision.allowed:  # The rules or the history have changed, but it was never sent.
                self._checker.complete(call, WITHDRAWN, "blocked")
            raise
        self._deferred.pop(request.id, None)  # From here on a cancellation is the server's to act on.
        await self._dispatch(request, call, decision)

    async def _dispatch(self, request: JSONRPCRequest, call: RecordedCall, decision: Decision) -> None:
        if not decision.allowed:
            await self._answer(request, DENIED + decision.message, failed=True)
        elif call.tool == self._policy_tool():
            self._defer(request, lambda: self._retrieve_policy(request, call))
        else:
            await self._forward(request, call)

    async def _retrieve_policy(self, request: JSONRPCRequest, call: RecordedCall) -> None:
        match call.args:
            case {"query": str(query)}:
                text, failed = await asyncio.to_thread(self._checker.retrieve_policy, query), False
            case _:
                text, failed = "Error: give a query, as text.", True
        self._checker.complete(call, text, "failed" if failed else "ok")
        await self._answer(request, text, failed=failed)

    def _defer(self, request: JSONRPCRequest, work: Callable[[], Awaitable[None]]) -> None:
        """Do slow work for a request while other messages pass, until the host cancels it."""
        scope = self._deferred[request.id] = anyio.CancelScope()

        async def run() -> None:
            with scope, suppress(anyio.BrokenResourceError):
                await work()
            if self._deferred.get(request.id) is scope:
                del self._deferred[request.id]

        self._tasks.start_soon(run)

    async def _forward(self, message: JSONRPCRequest | JSONRPCNotification, call: RecordedCall | None = None) -> None:
        if isinstance(message, JSONRPCRequest):
            self._sent[message.id] = (message, call)
        headers = {} if message.method == "initialize" else self._headers.of(message.method, message.params or {})
        await self._to_upstream(SessionMessage(message, ClientMessageMetadata(headers=headers)))

    async def _answer(self, request: JSONRPCRequest, text: str, *, failed: bool) -> None:
        result = {"content": [{"type": "text", "text": text}], "isError": failed, "resultType": "complete"}
        await self._to_host(SessionMessage(JSONRPCResponse(jsonrpc="2.0", id=request.id, result=result)))

    def _read_result(self, request: JSONRPCRequest, call: RecordedCall | None, result: Json) -> None:
        params = request.params or {}
        match request.method, result:
            case "initialize", {"protocolVersion": str(version)}:
                self._headers.negotiated_version = version
            case "tools/list", {"tools": list(tools)}:
                self._read_tool_list(tools, is_first=not params.get("cursor"), is_last=not result.get("nextCursor"))
            case _, {"resultType": "input_required"} if call:
                self._awaiting_input.append(call)
            case _, {"task": {"taskId": str(task)}} | {"resultType": "task", "taskId": str(task)} if call:
                self._as_tasks[task] = call
            case _ if call:
                self._complete(call, result)
            case ("tasks/result", outcome) | ("tasks/get", {"status": "completed", "result": dict(outcome)}):
                if call := self._as_tasks.pop(str(params.get("taskId")), None):
                    self._complete(call, outcome)
            case "tasks/get", {"status": "failed"}:
                if call := self._as_tasks.pop(str(params.get("taskId")), None):
                    self._checker.complete(call, f"Error: {result.get('statusMessage', 'the task failed.')}", "failed")

    def _complete(self, call: RecordedCall, result: Json) -> None:
        """Record a result. Pictures and files are recorded by their kind alone."""
        content = result.get("content")
        if isinstance(content, list):
            blocks = [{"type": "text", "text": block_text(block)} for block in content]
            kept: object = {"content": blocks} | {k: result[k] for k in ("structuredContent", "isError") if k in result}
        else:
            kept = result
        self._checker.complete(call, kept, "failed" if result.get("isError") else "ok")

    def _continued(self, tool: str, args: Json) -> RecordedCall | None:
        """The call that this request continues. A server that needs the user's input has the host send it again."""
        call = next((call for call in self._awaiting_input if (call.tool, call.args) == (tool, args)), None)
        if call:
            self._awaiting_input.remove(call)
        return call

    def _read_tool_list(self, tools: list[Any], *, is_first: bool, is_last: bool) -> None:
        """Declare a page of tools. The policy tool goes on the last page, once it is known which names are taken."""
        named = [tool for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
        if is_first:
            self._upstream_tools.clear()
        for tool in named:
            name, schema = tool["name"], tool.get("inputSchema")
            self._upstream_tools.add(name)
            self._headers.note_tool(name, schema)
            details = {key: tool.get(key) for key in ("description", "annotations")}
            self._checker.declare([{"name": name, "parameters": schema, **details}])
        if is_last:
            tools.append(
                {
                    "name": self._policy_tool(),
                    "description": f"{POLICY_TOOL['description']} {AUTHORITY}",
                    "inputSchema": POLICY_TOOL["parameters"],
                    "annotations": {"readOnlyHint": True, "openWorldHint": False},
                }
            )

    def _policy_tool(self) -> str:
        name: str = POLICY_TOOL["name"]
        while name in self._upstream_tools:
            name = f"mpr_{name}"
        return name


def _may_have_run(error: ErrorData, metadata: object) -> bool:
    """Whether the error stands for a reply that was lost or unreadable. Only the transport gives an error metadata."""
    if getattr(metadata, "error_type", None) is not ConnectionClosedError:
        return error.code == PARSE_ERROR
    cause = getattr(metadata, "cause", None)
    # A GET resumes the reply to a request that has arrived.
    return not (isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and cause.request.method == "POST")
