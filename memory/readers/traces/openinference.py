"""The OpenInference conventions."""

import re

from memory.episodes.transcripts import calls_in, text_of
from memory.errors import RefusedError
from memory.readers.chat import tool_call
from memory.readers.fields import Json, decoded, present
from memory.readers.traces.operations import Operation, messages_in
from memory.readers.traces.spans import Attributes, Span

# BeeAI writes a span for each event of a tool's run, and names it by the event's path and a counter.
_EVENT_NAME = re.compile(r"tool\.(.+)\.(start|success|error|retry|finish)-\d+")


def matches(span: Span) -> bool:
    return _kind(span) in ("LLM", "TOOL", "AGENT", "CHAIN")


def _kind(span: Span) -> str:
    """The span's kind. It is inferred for a model span that has lost it to the attribute limit."""
    has_lost_kind = span.at_attribute_limit and span.attributes.each("llm.input_messages")
    return str(span.attributes.get("openinference.span.kind") or ("LLM" if has_lost_kind else "")).upper()


def describe(span: Span, operation: Operation) -> None:
    attributes = span.attributes
    kind = _kind(span)
    operation.convention = "openinference"
    if kind == "TOOL":
        operation.call_id = str(attributes.get("tool.id", "tool_call.id", "gen_ai.tool.call.id") or "")
        name = attributes.get("tool.name") or span.name
        arguments = attributes.get("input.value")
        if event := _EVENT_NAME.fullmatch(span.name):
            name, operation.event, arguments = event[1], event[2], attributes.get("tool.parameters")
        operation.set_run(name, arguments, attributes.get("output.value"))
        return
    if kind == "LLM":
        operation.kind = "model"
    operation.set_exchange(_side(span, "input", operation), _side(span, "output", operation))
    operation.add_tools([tool.get("tool.json_schema") for tool in attributes.each("llm.tools")])


def _side(span: Span, side: str, operation: Operation) -> object:
    """The request or the response. An attribute limit drops indexed messages, so the raw value may hold more."""
    items = span.attributes.each(f"llm.{side}_messages")
    indexed = [_message(item) for item in items if not span.at_attribute_limit or item.get("message.role")]
    value = span.attributes.get(f"{side}.value")
    value_texts, value_calls = _counts(decoded(value)) if indexed and value else (0, 0)
    if value_calls or (span.at_attribute_limit and value_texts):
        texts, calls = _counts(indexed)
        return value if value_calls > calls or (span.at_attribute_limit and value_texts > texts) else indexed
    if span.at_attribute_limit and (side == "input" or not indexed) and (indexed or not value):
        operation.is_truncated = operation.kind == "model"
    return indexed or value


def _counts(payload: object) -> tuple[int, int]:
    """How many messages have text, and how many calls they make."""
    try:
        messages = messages_in(payload, "assistant") if isinstance(payload, dict | list) else []
    except RefusedError:
        return 0, 0
    return sum(bool(text_of(message)) for message in messages), sum(len(calls_in(message)) for message in messages)


def _message(item: Attributes) -> Json:
    calls = [
        tool_call(
            call.get("tool_call.id"),
            call.get("tool_call.function.name"),
            call.get("tool_call.function.arguments"),
        )
        for call in item.each("message.tool_calls")
        if call.get("tool_call.function.name")
    ]
    if not calls and (name := item.get("message.function_call_name")):
        calls = [tool_call("", name, item.get("message.function_call_arguments_json"))]
    blocks = [
        {"type": part.get("message_content.type") or "text", "text": part.get("message_content.text") or ""}
        for part in item.each("message.contents")
        if part.get("message_content.type") != "tool_use"
    ]
    call_id = item.get("message.tool_call_id")
    return {
        # Anthropic's results are user messages, and some instrumentations keep that role.
        "role": "tool" if call_id and not calls else item.get("message.role") or ("assistant" if calls else "user"),
        "content": item.get("message.content", "message.content.0") or blocks or None,
        **present(tool_calls=calls, tool_call_id=call_id, name=item.get("message.name")),
    }
