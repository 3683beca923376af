"""Finds content that looks like a tool call and was not read as one, so that an import can report it."""

import re
from collections.abc import Iterator, Sequence

from memory.episodes.records import Call, Message
from memory.episodes.transcripts import calls_in, text_of
from memory.readers.fields import as_list
from memory.text import excerpt

_CALL_NAME = re.compile(r"(tool|function)[-_]?(call|use|invocation|request)s?$|^tool$|^executable_?code$", re.I)
# Chat templates, ReAct prompts, a client library's object as text, and a call as bare JSON.
_CALL_TEXT = re.compile(
    r"<(?:tool_call|tool_use|function_calls|function=|invoke name=|\|python_tag\|)|\[TOOL_CALLS\]|Action Input:"
    r"|(?:ToolCall|ToolUse|FunctionCall)\w{0,20}\(\w+="
)
_CALL_JSON = re.compile(r'[\s\[]*\{\s*"(?:name|tool|tool_name)"\s*:\s*"[^"]+"\s*,\s*"(?:arguments|args|parameters)"')

_STREAMED_CALL = re.compile(
    r'(?:data|event): .*?"(?:tool_calls"\s*:\s*\[|(?:tool_use|function_call)"\s*[,}])', re.DOTALL
)


def in_steps(messages: Sequence[Message], calls: Sequence[Call]) -> list[str]:
    """A warning about the steps that seem to make a call, and one about the results that answer none."""
    answers = {call.result_step for call in calls}
    suspects, orphans = [], []
    user_called = False
    for step, message in enumerate(messages, 1):
        role = message.get("role")
        if role == "assistant":
            if description := _unread_call(message):
                suspects.append((step, description))
        elif role in ("tool", "function"):
            if step not in answers and not user_called:
                orphans.append(step)
        elif message.get("tool_calls"):
            user_called = True
    warnings = []
    if suspects:
        steps = _steps([step for step, _ in suspects])
        warnings.append(f"Content that looks like a tool call was not read as one, at {steps}: {suspects[0][1]}")
    if orphans:
        warnings.append(f"A tool result answers no call that was read, at {_steps(orphans)}.")
    return warnings


def in_fields(fields: dict[str, object], messages: Sequence[Message]) -> list[str]:
    """A warning for each field, of those that a reader skipped, that holds a call which the messages lack."""
    found = {name: ids for name, value in fields.items() if (ids := set(_call_ids(value, name)))}
    known = {call[0] for message in messages for call in calls_in(message)} if found else set()
    return [f"{name} holds tool calls that were not read." for name, ids in found.items() if not ids <= known]


def _steps(steps: list[int]) -> str:
    return f"step {steps[0]}" + (f" and {len(steps) - 1:,} more" if len(steps) > 1 else "")


def _unread_call(message: Message) -> str:
    """Describes what in a step looks like an unread call. Empty if nothing does."""
    for key in ("content", "items"):
        for part in as_list(message.get(key)):
            if isinstance(part, dict) and _is_call(part):
                return f"a part of type {excerpt(str(part.get('type') or next(iter(part))), 60)}"
    if message.get("tool_calls") or message.get("function_call"):
        return ""
    for key, value in message.items():
        if value and key not in ("role", "content") and (key == "action" or _CALL_NAME.search(key)):
            return f"the field {excerpt(key, 60)}"
    text = text_of(message)
    match = _CALL_TEXT.search(text) or _CALL_JSON.match(text)
    return f"text with {excerpt(match[0], 60)}" if match else ""


def _is_call(part: dict[str, object]) -> bool:
    if part.get("type") == "mcp_approval_request":
        return False  # The call follows as an item of its own, if it is approved.
    names = [str(part["type"])] if "type" in part else [key for key, value in part.items() if value]
    return any(map(_CALL_NAME.search, names)) or ("name" in part and "arguments" in part)


def _call_ids(value: object, key: str) -> Iterator[str]:
    if isinstance(value, str) and _STREAMED_CALL.match(value):
        yield "streamed"
    elif isinstance(value, list):
        for item in value:
            yield from _call_ids(item, key)
    elif isinstance(value, dict):
        is_named_as_call = _CALL_NAME.search(str(value.get("type"))) or (key != "tool" and _CALL_NAME.search(key))
        if is_named_as_call and not value.keys().isdisjoint({"name", "function", "toolName"}):
            yield str(value.get("call_id") or value.get("id") or "")
            return
        for name, inner in value.items():
            yield from _call_ids(inner, name)
