"""The OpenTelemetry GenAI conventions: message attributes, and the events and indexed attributes before them."""

import re
from typing import Any

from memory.readers.chat import tool_call
from memory.readers.fields import Json, as_list, decoded, dig, present
from memory.readers.traces.operations import Operation, messages_in
from memory.readers.traces.spans import Attributes, Span

# Each fact under its standard name, then as OpenLLMetry, Google ADK, the AI SDK, Pydantic AI and Langfuse name it.
_TOOL_NAME = ("gen_ai.tool.name", "traceloop.entity.name", "ai.toolCall.name")
_CALL_ID = ("gen_ai.tool.call.id", "ai.toolCall.id")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "traceloop.entity.input", "gcp.vertex.agent.tool_call_args"),
    *("ai.toolCall.args", "ai.toolCall.input", "tool_arguments", "langfuse.observation.input"),
)
_RESULT = (
    *("gen_ai.tool.call.result", "traceloop.entity.output", "gcp.vertex.agent.tool_response"),
    *("ai.toolCall.result", "ai.toolCall.output", "tool_response", "langfuse.observation.output"),
)
_REQUEST = ("gcp.vertex.agent.llm_request", "ai.prompt.messages", "langfuse.observation.input")
_RESPONSE = ("gcp.vertex.agent.llm_response", "langfuse.observation.output")
_KIND = ("gen_ai.operation.name", "traceloop.span.kind", "langfuse.observation.type", "llm.request.type")

_MODEL_KINDS = ("chat", "generate_content", "text_completion", "completion", "generation")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


def describe(span: Span, operation: Operation) -> None:
    attributes = span.attributes
    kind = attributes.get(*_KIND)
    operation.convention = "genai"
    if kind in ("execute_tool", "tool") or (kind is None and attributes.get("gen_ai.tool.name", "ai.toolCall.name")):
        _describe_run(span, operation)
    elif kind not in ("embeddings", "embedding"):
        if kind in _MODEL_KINDS or (kind is None and attributes.get("gen_ai.system", "gen_ai.request.model")):
            operation.kind = "model"
        if span.at_attribute_limit and (attributes.each("gen_ai.prompt") or attributes.each("gen_ai.completion")):
            operation.kind, operation.is_truncated = "model", True
        if any(isinstance(decoded(attributes.get(f"gen_ai.{side}.messages")), str) for side in ("input", "output")):
            operation.is_truncated = operation.kind == "model"
        operation.set_exchange(*_exchange(span))
        if parts := _anywhere(span, "gen_ai.system_instructions"):
            operation.add_system_message(messages_in([{"role": "system", "parts": decoded(parts)}], "system")[0])
        operation.add_tools(attributes.get("gen_ai.tool.definitions", "ai.prompt.tools"))
        operation.add_tools(
            [
                {key: function.get(key) for key in ("name", "description", "parameters")}
                for function in attributes.each("llm.request.functions")
            ]
        )


def _describe_run(span: Span, operation: Operation) -> None:
    attributes = span.attributes
    arguments, result = attributes.get(*_ARGUMENTS), attributes.get(*_RESULT)
    for name, event in span.events:
        if name == "gen_ai.tool.message" and arguments is None:
            arguments = event.get("content")
        elif name == "gen_ai.choice" and result is None:
            result = _event_content(event.get("message"))
    operation.call_id = str(attributes.get(*_CALL_ID) or "")
    operation.failed = operation.failed or attributes.get("gen_ai.tool.status") == "error"
    operation.set_run(attributes.get(*_TOOL_NAME) or span.name.removeprefix("execute_tool "), arguments, result)


def _exchange(span: Span) -> tuple[object, object]:
    attributes = span.attributes
    inputs, outputs = _from_events(span)
    request = (
        _listed(_anywhere(span, "gen_ai.input.messages"))
        or [_indexed_message(item, "user") for item in _complete_items(span, "gen_ai.prompt")]
        or inputs
        or attributes.get(*_REQUEST)
        or _anywhere(span, "gen_ai.prompt")
    )
    response = (
        _listed(_anywhere(span, "gen_ai.output.messages"))
        or [_indexed_message(item, "assistant") for item in attributes.each("gen_ai.completion")]
        or outputs
        or attributes.get(*_RESPONSE)
        or _anywhere(span, "gen_ai.completion")
        or _ai_sdk_reply(attributes)
    )
    return request, response


def _complete_items(span: Span, name: str) -> list[Attributes]:
    """Indexed messages, less one whose role the attribute limit has dropped."""
    return [item for item in span.attributes.each(name) if not span.at_attribute_limit or item.get("role")]


def _anywhere(span: Span, name: str) -> Any:
    """An attribute of the span, or of one of its events."""
    places = (span.attributes, *(event for _, event in span.events))
    return next(filter(None, (place.get(name) for place in places)), None)


def _listed(value: object) -> list[Any]:
    """A list of messages. One that an attribute limit has cut is no longer JSON, and is left to the other spans."""
    return as_list(decoded(value))


def _indexed_message(item: Attributes, role: str) -> Json:
    requests = item.each("tool_calls") or [Attributes(item.get("function_call"))]
    return {
        "role": item.get("role") or role,
        "content": _event_content(item.get("content")),
        **present(tool_calls=_calls(requests), tool_call_id=item.get("tool_call_id")),
    }


def _calls(requests: list[Attributes]) -> list[Json]:
    return [
        tool_call(call.get("id", "toolCallId"), name, call.get("arguments", "function.arguments", "args", "input"))
        for call in requests
        if (name := call.get("name", "function.name", "toolName"))
    ]


def _from_events(span: Span) -> tuple[list[Json], list[Json]]:
    logged = [(str(dig(body, "event.name")), Attributes(body)) for body in _listed(span.attributes.get("events"))]
    inputs, outputs = [], []
    for name, event in (*span.events, *logged):
        if content := event.get("gen_ai.event.content"):
            event = Attributes(decoded(content))
        if match := _MESSAGE_EVENT.fullmatch(name):
            message = _indexed_message(event, match[1])
            inputs.append(present(tool_call_id=event.get("id")) | message if match[1] == "tool" else message)
        elif name == "gen_ai.choice" and not event.get("index"):
            body = decoded(event.get("message"))
            fields = Attributes(body if isinstance(body, dict) else {"content": event.get("message", "content")})
            outputs.append(_indexed_message(fields, "assistant"))
    return inputs, outputs


def _event_content(content: object) -> object:
    """Text, or the content blocks that an attribute could hold only as JSON."""
    blocks = decoded(content)
    if not isinstance(blocks, list) or not blocks or not all(isinstance(block, dict) for block in blocks):
        return content
    if all(block.keys() == {"text"} for block in blocks):
        return [{"type": "text", **block} for block in blocks]
    kinds = {str(block.get("type", next(iter(block), ""))) for block in blocks}
    return blocks if kinds & {"text", "tool_use", "tool_result", "toolUse", "toolResult"} else content


def _ai_sdk_reply(attributes: Attributes) -> list[Json]:
    reply = present(
        content=attributes.get("ai.response.text"), tool_calls=_calls(attributes.each("ai.response.toolCalls"))
    )
    return [{"role": "assistant", **reply}] if reply else []
