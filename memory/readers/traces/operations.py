"""What a span did, whichever convention recorded it, and the payloads that frameworks put in spans."""

import ast
import warnings
from dataclasses import dataclass, field
from typing import Any, Literal

from memory.episodes.records import Message
from memory.episodes.transcripts import as_text
from memory.errors import RefusedError
from memory.readers import chat, dialects, langchain
from memory.readers.fields import Json, as_dict, decoded, dig, either

_LONGEST_LITERAL = 100_000


@dataclass(slots=True, kw_only=True)
class Operation:
    """A model's turn, a tool's run, or something around them. Times are Unix nanoseconds."""

    id: str
    parent: str
    start: int
    end: int
    kind: Literal["model", "tool", "other"] = "other"
    convention: str = ""
    """The tracing convention, which tells two tracers of one run apart."""
    inputs: list[Message] = field(default_factory=list)
    outputs: list[Message] = field(default_factory=list)
    tools: list[Json] = field(default_factory=list)
    tool: str = ""
    call_id: str = ""
    arguments: Any = None
    """None where they were not recorded."""
    result: Any = None
    artifact: Any = None
    failed: bool = False
    event: str = ""
    """Set where a tool's span records only one event of its run, such as "start"."""
    is_truncated: bool = False
    """A tracer's limit has dropped some of its messages."""

    def set_exchange(self, request: object, response: object) -> None:
        """Take the messages and the declared tools from a request and a response in any dialect."""
        request, response = decoded(request), decoded(response)
        try:
            inputs, self.outputs = messages_in(request, "user"), messages_in(response, "assistant")
        except RefusedError as error:
            if self.kind == "model":
                raise type(error)(f"A model span's messages cannot be read: {error.message}") from None
            return  # Any other span holds its application's own data, which may only look like messages.
        if self.kind == "model" and response and not self.outputs:
            # Structured output, which a tracer records in place of the message.
            self.outputs = [{"role": "assistant", "content": as_text(response)}]
        for message in inputs:
            # Langfuse's LangChain handler lists the declared tools as tool messages.
            if message["role"] == "tool" and "tool_call_id" not in message and _is_definition(message.get("content")):
                self.add_tools([message["content"]])
            else:
                self.inputs.append(message)
        for side in (request, response):
            if isinstance(side, dict):
                self.add_tools(side.get("tools") or dig(side, "config", "tools"))
                config = as_dict(side.get("config"))
                self.add_system_message(dialects.system_message(side) or dialects.system_message(config))

    def add_system_message(self, system: Message | None) -> None:
        if system and not any(message["role"] == "system" for message in self.inputs[:1]):
            self.inputs.insert(0, system)

    def add_tools(self, definitions: object) -> None:
        self.tools += chat.readable_tools(definitions)

    def set_run(self, name: object, arguments: object, result: object) -> None:
        """Make this a tool's run, with its arguments and result taken out of their frameworks' wrappers."""
        self.kind, self.tool = "tool", as_text(name or "")
        self.arguments = parse_arguments(arguments)
        if isinstance(wrapper := self.arguments, dict):
            if wrapper.get("type") == "tool_call" and "args" in wrapper:
                self.arguments, self.call_id = wrapper["args"], self.call_id or as_text(wrapper.get("id") or "")
            elif "input_str" in wrapper:
                self.arguments = parse_arguments(wrapper.get("inputs") or wrapper["input_str"])
            elif wrapper.get("args") == [] and isinstance(wrapper.get("kwargs"), dict):
                self.arguments = wrapper["kwargs"]
        self.result = result
        value = decoded(result)
        if isinstance(value, dict):
            self._unwrap_result(value["output"] if value.keys() == {"output", "kwargs"} else value)

    def _unwrap_result(self, value: object) -> None:
        if not isinstance(value, dict):
            return
        if langchain.matches(value) and "tool_call_id" in (message := langchain.convert(value, "result")):
            self.result, self.artifact = message.get("content"), message.get("artifact")
            self.call_id = self.call_id or as_text(message["tool_call_id"] or "")
            self.failed = self.failed or message.get("status") == "failed"
        elif _is_mcp_result(value):
            self.result = value if either(value, "structuredContent", "structured_content") else value["content"]
            self.failed = self.failed or either(value, "isError", "is_error") is True


def messages_in(payload: object, role: str) -> list[Message]:
    """The messages in a span's input or output. Plain text counts as one message from `role`."""
    if isinstance(payload, str):
        return [{"role": role, "content": payload}] if payload else []
    messages, _ = dialects.translate([_with_role(item, role) for item in _items(payload)], "messages")
    for index, message in enumerate(messages):
        if message["role"] not in chat.ROLES:
            # Some tracers write a tool's or an agent's name where the role belongs.
            after_call = index > 0 and (messages[index - 1].get("tool_calls") or messages[index - 1]["role"] == "tool")
            answers = after_call or "tool_call_id" in message or message["role"].startswith("tool")
            messages[index] = {"name": message["role"], **message, "role": "tool" if answers else role}
    chat.check_messages(messages, "messages")
    return messages


def _items(payload: object) -> list[Json]:
    if isinstance(payload, list):
        if pair := langchain.from_pair(payload):
            return [pair]
        if payload and all(dig(part, "toolName") for part in payload):
            return [{"content": [{"type": "tool-call", **part} for part in payload]}]
        if any(dig(part, "type") in ("text", "tool_use") and "role" not in part for part in payload):
            return [{"content": payload}]
        return [item for part in payload for item in _items(part) if "content" in item or dialects.is_message(item)]
    if not isinstance(payload, dict):
        return []
    if replies := dialects.replies(payload):
        return [reply for reply in replies if isinstance(reply, dict)]
    for key in ("messages", "contents", "generations", "input", "message", "content"):
        if isinstance(payload.get(key), dict | list) and (items := _items(payload[key])):
            return items
    if "tool_calls" in payload or "toolCalls" in payload:
        return [{"content": either(payload, "content", "completion", "text"), **payload}]
    prompt = either(payload, "prompt", "question", "query")
    return [{"content": prompt}] if isinstance(prompt, str) else []


def _with_role(item: Json, role: str) -> Json:
    if not dialects.is_message(item):
        item = {**item, "role": role}
    if isinstance(item.get("tool_calls"), str):
        item = {**item, "tool_calls": decoded(item["tool_calls"])}
    return item


def _is_definition(content: object) -> bool:
    return isinstance(content, dict) and ("function" in content or "input_schema" in content or "parameters" in content)


def _is_mcp_result(value: Json) -> bool:
    known = {"content", "isError", "is_error", "structuredContent", "structured_content", "meta", "_meta"}
    blocks = value.get("content")
    return value.keys() <= known and isinstance(blocks, list) and all(dig(block, "type") for block in blocks)


def parse_arguments(arguments: object) -> Any:
    """Arguments from JSON text, or from the Python literal that LangChain's callbacks record."""
    value = decoded(arguments)
    if not isinstance(value, str) or not value.startswith("{'") or len(value) > _LONGEST_LITERAL:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return decoded(as_text(ast.literal_eval(value)))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return value
