"""Puts a check before each tool and handoff of the OpenAI Agents SDK."""

import copy
import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agents import (
    CustomTool,
    FunctionTool,
    Handoff,
    RunContextWrapper,
    Tool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    default_tool_error_function,
)
from agents.tool_context import ToolContext

from mpr_client._checks.checker import ToolCall
from mpr_client._engine import ParsedResult
from mpr_client._episode import BlockedError
from mpr_client._recording.tool_results import as_text
from mpr_client.adapters._conversation import Conversation, Ticket, running_tool_of

_MARK = "mpr_guarded"


@dataclass(slots=True)
class _Outcome:
    """What the Agents SDK knows of a running call, and leaves out of its output."""

    over_mcp: bool = False
    mcp_result: object = None
    failed: bool = False


_outcome: ContextVar[_Outcome | None] = ContextVar("mpr_outcome", default=None)


def is_guarded(tool: Tool) -> bool:
    if isinstance(tool, FunctionTool):
        return _RECORD in (tool.tool_output_guardrails or ())
    return isinstance(tool, CustomTool) and hasattr(tool.on_invoke_tool, _MARK)


def guarded(tool: Tool) -> Tool:
    """A copy that checks and records its calls, since an agent that is not governed may share the tool."""
    if not isinstance(tool, FunctionTool | CustomTool) or is_guarded(tool):
        return tool
    tool = copy.copy(tool)
    if isinstance(tool, CustomTool):
        tool.on_invoke_tool = _guarded_custom_tool(tool.on_invoke_tool)
        return tool
    # Nearest to the tool on both sides, so that what is recorded is what really ran.
    tool.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), _CHECK_MCP if mcp_name_of(tool) else _CHECK]
    tool.tool_output_guardrails = [_RECORD, *(tool.tool_output_guardrails or ())]
    for name in ("_failure_error_function", "timeout_error_function"):
        if callable(describe := getattr(tool, name, None)) and describe is not default_tool_error_function:
            setattr(tool, name, _noting_failure(describe))
    if getattr(tool, "_agent_instance", None):
        tool.on_invoke_tool = _nested(tool.on_invoke_tool)
    return tool


def mcp_name_of(tool: FunctionTool) -> str | None:
    """The name under which an MCP server offers the tool, if one does."""
    binding = getattr(tool, "_mcp_tool_binding", None)
    return binding[1] if binding else None


def watch_mcp_server(server: Any) -> None:
    """Keep each full result, of which the Agents SDK passes on neither `isError` nor, by default, the structure."""
    call_tool = server.call_tool
    if hasattr(call_tool, _MARK):
        return

    async def watched(*args: Any, **kwargs: Any) -> Any:
        result = await call_tool(*args, **kwargs)
        if (outcome := _outcome.get()) and outcome.over_mcp:  # A function tool may use the server too.
            outcome.mcp_result = result
        return result

    server.call_tool = _marked(watched)


def guarded_handoff(handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
    """A copy that is checked before its `on_handoff` runs."""
    invoke = handoff.on_invoke_handoff
    if hasattr(invoke, _MARK):
        return handoff

    async def checked(context: RunContextWrapper[Any], arguments: str) -> Any:
        ticket = await admit_handoff({handoff.tool_name}, handoff.tool_name, arguments)
        try:
            agent = await invoke(context, arguments)
        except Exception as error:
            ticket.complete(error)
            raise
        Conversation.current().keep(ticket)
        return agent

    copied = copy.copy(handoff)
    copied.on_invoke_handoff = _marked(checked)
    return copied


async def admit_handoff(names: set[str], name: str, arguments: str | None = None) -> Ticket:
    """Raises BlockedError for a denial, since a handoff has no way to answer the model."""
    conversation = Conversation.current()
    if waiting := conversation.waiting(names):
        name, arguments = waiting.call.tool, waiting.call.arguments_text()
    call = ToolCall(name, arguments or "", waiting.call.given_id if waiting else None)
    ticket = await conversation.admit(call).asettled()
    if ticket.denial:
        raise BlockedError(ticket.decision)
    return ticket


async def admit(context: ToolContext[Any]) -> Ticket:
    """Decide on a call that is about to run, and keep the decision for `record`."""
    conversation = Conversation.current()
    if not (conversation.has_begun or conversation.is_nested):
        conversation.checker.note_missing_history("The run began before this episode did.")
    call = ToolCall(context.tool_name, context.tool_arguments or "", context.tool_call_id)
    ticket = await conversation.admit(call).asettled()
    conversation.keep(ticket)
    return ticket


def record(context: ToolContext[Any], result: object, *, failed: bool = False) -> None:
    if ticket := Conversation.current().take(context.tool_name, context.tool_call_id):
        ticket.complete(result, failed=failed)


async def _check(data: ToolInputGuardrailData, *, over_mcp: bool = False) -> ToolGuardrailFunctionOutput:
    ticket = await admit(data.context)
    if ticket.denial:
        return ToolGuardrailFunctionOutput.reject_content(ticket.denial, output_info=ticket.decision)
    # Each call is a task, with a context of its own.
    running_tool_of.set(ticket.checker)
    _outcome.set(_Outcome(over_mcp))
    return ToolGuardrailFunctionOutput.allow(ticket.decision)


def _record(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    outcome = _outcome.get() or _Outcome()
    record(data.context, _result_of(outcome, data.output), failed=outcome.failed)
    return ToolGuardrailFunctionOutput.allow()


def _result_of(outcome: _Outcome, output: object) -> object:
    """An MCP server's full result, unless that would hide a field of the data, named `content`, behind its own."""
    if outcome.mcp_result is None:
        return output
    parsed = ParsedResult(as_text(outcome.mcp_result))
    hides_a_field = isinstance(parsed.value, dict) and "content" in parsed.value and not parsed.failed
    return parsed.value if hides_a_field else outcome.mcp_result


def _guarded_custom_tool(invoke: Callable[..., Any]) -> Callable[..., Any]:
    async def checked(context: ToolContext[Any], text: str) -> Any:
        ticket = await admit(context)
        if ticket.denial:
            return ticket.denial
        token = running_tool_of.set(ticket.checker)
        try:
            result = invoke(context, text)
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            record(context, error)
            raise
        finally:
            running_tool_of.reset(token)
        record(context, result)
        return result

    return _marked(checked)


def _noting_failure(describe: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(describe)
    def noted(*args: Any) -> Any:
        if outcome := _outcome.get():
            outcome.failed = True
        return describe(*args)

    return noted


def _nested(invoke: Callable[..., Any]) -> Callable[..., Any]:
    """Mark an agent that is a tool as nested. After an approval it resumes without passing the guardrails again."""

    async def run_agent(context: ToolContext[Any], arguments: str) -> Any:
        token = running_tool_of.set(Conversation.current().checker)
        try:
            return await invoke(context, arguments)
        finally:
            running_tool_of.reset(token)

    return run_agent


def _marked(function: Callable[..., Any]) -> Callable[..., Any]:
    setattr(function, _MARK, True)
    return function


_CHECK: ToolInputGuardrail[Any] = ToolInputGuardrail(_check, name="mpr_check")
_CHECK_MCP: ToolInputGuardrail[Any] = ToolInputGuardrail(functools.partial(_check, over_mcp=True), name="mpr_check")
_RECORD: ToolOutputGuardrail[Any] = ToolOutputGuardrail(_record, name="mpr_record")
