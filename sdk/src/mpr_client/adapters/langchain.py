"""For LangChain's `create_agent`, and for a LangGraph `ToolNode` in a graph of your own."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware.types import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from mpr_client._checks.checker import ToolCall
from mpr_client._engine import is_summary
from mpr_client._episode import current_checker
from mpr_client._recording.tool_results import as_text
from mpr_client._rules.advice import POLICY_INSTRUCTIONS, RETRIEVE_POLICY_TOOL, with_instructions
from mpr_client.adapters._conversation import Conversation, Ticket, running_tool_of
from mpr_client.adapters._messages import Message

__all__ = ["PolicyMiddleware", "policy_tool_node", "record_messages"]

ToolOutput = ToolMessage | Command[Any]


class PolicyMiddleware(AgentMiddleware[Any, Any, Any]):
    """Adds `retrieve_policy` and `POLICY_INSTRUCTIONS`, checks each call, and records the episode. Put it last."""

    def __init__(self) -> None:
        self.tools = [_retrieve_policy_tool()]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        request = _with_policy_instructions(request)
        prompt = _record_request(request)
        response = handler(request)
        record_messages([*prompt, *response.result])
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        request = _with_policy_instructions(request)
        prompt = _record_request(request)
        response = await handler(request)
        record_messages([*prompt, *response.result])
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolOutput]) -> ToolOutput:
        ticket = _admit(request).settled()
        if ticket.denial:
            return _denial(request, ticket.denial)
        with _running(ticket):
            return _recorded(ticket, handler(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolOutput]]
    ) -> ToolOutput:
        ticket = await _admit(request).asettled()
        if ticket.denial:
            return _denial(request, ticket.denial)
        with _running(ticket):
            return _recorded(ticket, await handler(request))


def policy_tool_node(tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
    """A `ToolNode` with `retrieve_policy` that checks each call. Bind its `tools_by_name.values()` to the model."""
    middleware = PolicyMiddleware()

    def prepared(request: ToolCallRequest) -> ToolCallRequest:
        _declare(list(node.tools_by_name.values()))
        if "messages_key" in options:
            _record_state(request.state, options["messages_key"])
        return request

    node = ToolNode(
        [*tools, *middleware.tools],
        wrap_tool_call=lambda request, handler: middleware.wrap_tool_call(prepared(request), handler),
        awrap_tool_call=lambda request, handler: middleware.awrap_tool_call(prepared(request), handler),
        **options,
    )
    return node


def record_messages(messages: Sequence[BaseMessage]) -> None:
    """Record whatever is new in a conversation. A graph of your own calls it at the end, for the last answer."""
    Conversation.current().follow([_read(message) for message in messages])


def _retrieve_policy_tool() -> BaseTool:
    def retrieve_policy(query: str) -> str:
        return current_checker().retrieve_policy(query)

    definition = RETRIEVE_POLICY_TOOL["function"]
    return StructuredTool.from_function(retrieve_policy, description=definition["description"])


def _with_policy_instructions(request: ModelRequest[Any]) -> ModelRequest[Any]:
    message = request.system_message or SystemMessage("")
    if POLICY_INSTRUCTIONS in message.text:
        return request
    if isinstance(message.content, str):
        content: str | list[Any] = with_instructions(message.content)
    else:  # Blocks keep their marks for a provider's prompt cache.
        content = [*message.content, {"type": "text", "text": f"\n\n{POLICY_INSTRUCTIONS}"}]
    return request.override(system_message=message.model_copy(update={"content": content}))


def _record_request(request: ModelRequest[Any]) -> Sequence[BaseMessage]:
    """Record the prompt from the state, since other middleware may have trimmed or masked what the model is sent."""
    _declare([tool for tool in request.tools if isinstance(tool, BaseTool)])
    prompt = [*filter(None, [request.system_message]), *request.state["messages"]]
    record_messages(prompt)
    return prompt


def _record_state(state: Any, key: str = "messages") -> None:
    """Record the graph's messages. A run that resumes in a new episode starts at its tools, with no model call."""
    if not isinstance(state, list):
        state = state.get(key, []) if isinstance(state, Mapping) else getattr(state, key, [])
    if messages := [message for message in state if isinstance(message, BaseMessage)]:
        record_messages(messages)


def _declare(tools: Sequence[BaseTool]) -> None:
    checker = current_checker()
    checker.declare(_definition(tool) for tool in tools if checker.lacks_tool(tool.name))


def _definition(tool: BaseTool) -> dict[str, Any]:
    """With the MCP annotations that `langchain.mcp` keeps in a tool's metadata."""
    definition: dict[str, Any] = convert_to_openai_tool(tool)["function"]
    match tool.metadata:
        case {"mcp": {"tool": {"annotations": annotations}}}:
            definition["annotations"] = annotations
    return definition


def _admit(request: ToolCallRequest) -> Ticket:
    _record_state(request.state)
    call = request.tool_call
    return Conversation.current().admit(ToolCall(call["name"], call["args"], call["id"]))


def _denial(request: ToolCallRequest, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=request.tool_call["id"], name=request.tool_call["name"], status="error")


@contextmanager
def _running(ticket: Ticket) -> Iterator[None]:
    token = running_tool_of.set(ticket.checker)
    try:
        yield
    except GraphBubbleUp:
        Conversation.current().keep(ticket)
        raise
    except Exception as error:
        ticket.complete(error, failed=True)
        raise
    finally:
        running_tool_of.reset(token)


def _recorded(ticket: Ticket, output: ToolOutput) -> ToolOutput:
    """Record a ToolMessage. A Command's result is in an update of the state, from which the next step records it."""
    if isinstance(output, ToolMessage):
        ticket.complete(output.content, failed=output.status == "error", artifact=output.artifact)
    return output


def _read(message: BaseMessage) -> Message:
    if isinstance(message, AIMessage):
        calls = [ToolCall(call["name"], call["args"], call["id"]) for call in message.tool_calls]
        return Message("assistant", str(message.text), calls)
    if isinstance(message, ToolMessage):
        failed = message.status == "error"
        return Message("tool", as_text(message.content), [], message.tool_call_id, failed, message.artifact)
    if source := message.additional_kwargs.get("lc_source"):  # LangChain wrote it, in the user's place.
        return Message("summary" if "summarization" in str(source) else "system", str(message.text))
    if is_summary(message.text):
        return Message("summary", str(message.text))
    if isinstance(message, ChatMessage):
        return Message(message.role, str(message.text))
    role = "user" if isinstance(message, HumanMessage) else "system" if isinstance(message, SystemMessage) else ""
    return Message(role, str(message.text))
