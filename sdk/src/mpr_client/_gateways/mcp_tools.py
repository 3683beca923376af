"""The MCP tools. `check_action` keeps no state, and takes what the HTTP check takes."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from mpr_client._checks.backend import SEARCH_LIMIT, Backend
from mpr_client._checks.hold_requests import HoldRequest
from mpr_client._engine import Facts, History, Hold, read_arguments, transcript_of
from mpr_client._engine.times import in_utc
from mpr_client._recording.transcript import RecordedCall
from mpr_client._rules.advice import POLICY_INSTRUCTIONS, RETRIEVE_POLICY_TOOL

INSTRUCTIONS = (
    f"{POLICY_INSTRUCTIONS}\n\n"
    "Call retrieve_policy when the user makes a new request. Call check_action before any tool call that changes "
    "data, with the earlier calls and their results as its history, and do not make a call that it denies."
)
READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)


class EarlierCall(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tool: str
    args: dict[str, Any] | str = {}
    result: Any = None
    status: Literal["ok", "failed", "blocked", "pending"] | None = None
    call_id: str | None = Field(None, validation_alias=AliasChoices("call_id", "id"), description="Not read.")


class Result(BaseModel):
    rule: int
    version: int
    mode: str
    verdict: str
    message: str
    blocks: bool


class CheckReply(BaseModel):
    allowed: bool
    revision: int
    message: str
    results: list[Result]
    hold: Hold | None = Field(None, exclude_if=lambda hold: hold is None)


def build_server(backend: Backend) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer("mpr", instructions=INSTRUCTIONS, log_level="WARNING")

    @server.tool(
        description=RETRIEVE_POLICY_TOOL["function"]["description"], annotations=READ_ONLY, structured_output=False
    )
    def retrieve_policy(
        query: Annotated[str, Field(description="What the user wants, or what you are about to do.")],
        tool: Annotated[str, Field(description="Only rules about this tool.")] = "",
        limit: Annotated[int, Field(ge=1, le=SEARCH_LIMIT)] = 5,
    ) -> str:
        return backend.advice(backend.search(query, tool or None, limit))

    @server.tool(annotations=READ_ONLY)
    def check_action(
        tool: Annotated[str, Field(description="The name of the tool that you are about to call.")],
        args: Annotated[dict[str, Any] | str, Field(description="Its arguments.")],
        history: Annotated[list[EarlierCall] | None, Field(description="The earlier calls, oldest first.")] = None,
        context: Annotated[dict[str, Any] | None, Field(description="Facts that the application supplies.")] = None,
        user_message: Annotated[str | None, Field(description="The user's latest message.")] = None,
        now: Annotated[datetime | None, Field(description="The time, if not the present.")] = None,
    ) -> CheckReply:
        """Check a tool call against the rules before you make it. If it is not allowed, the message says why."""
        earlier = History()
        for entry in history or ():
            earlier.add(entry.tool, read_arguments(entry.args), entry.result, entry.status or "ok")
        call = RecordedCall("", tool, read_arguments(args), args)
        facts = Facts(call.args, earlier, context, user_message, in_utc(now) if now else datetime.now(UTC))
        decision = backend.check(call, facts)
        if decision.asks:
            messages = transcript_of([entry.model_dump() for entry in history or ()], user_message)
            request = HoldRequest(tool, call.arguments_text(), None, decision, messages)
            decision = backend.ask(request, 0).applied_to(decision)
        backend.log_decision(decision, call, None)
        return CheckReply.model_validate(decision, from_attributes=True)

    return server
