"""Reads OpenAI's two conversation formats, chat messages and Responses items, into one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mpr_client._checks.checker import ToolCall
from mpr_client._engine import block_text, is_summary, to_json_value
from mpr_client._recording.tool_results import as_text

CALL_ITEMS = ("function_call", "custom_tool_call")
_RESULT_ITEMS = ("function_call_output", "custom_tool_call_output")


@dataclass(frozen=True, slots=True)
class OpenAICall(ToolCall):
    kind: str = "function"
    """Its `type`: "function" or "custom" in a chat message, or one of CALL_ITEMS."""


@dataclass(slots=True)
class Message:
    role: str
    """Also "summary", for what a framework has put in place of earlier messages."""
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    answers: str | None = None
    """For a tool's result, the id of its call."""
    failed: bool = False
    artifact: object = None


def read_openai(items: Iterable[Any]) -> list[Message]:
    """Items are dicts, or the library's own objects. Reasoning and hosted tools' items are left out."""
    messages: list[Message] = []
    open_turn = False
    for item in map(_as_mapping, items):
        kind, role = item.get("type"), item.get("role")
        if kind in CALL_ITEMS:
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant"))
            messages[-1].calls.append(_call(item, item["call_id"], kind))
            open_turn = True
        elif kind in _RESULT_ITEMS:
            messages.append(Message("tool", as_text(item["output"]), answers=item["call_id"]))
        elif kind == "compaction":
            messages.append(Message("summary"))
        elif role == "tool":
            messages.append(Message(role, as_text(item.get("content") or ""), answers=item.get("tool_call_id")))
        elif role:
            text = _text_of(item.get("content") or item.get("refusal"))
            calls = [_chat_call(_as_mapping(call)) for call in item.get("tool_calls") or ()]
            if is_summary(text) and not calls:
                role = "summary"
            if open_turn and role == messages[-1].role == "assistant":  # A response may speak after it has called.
                messages[-1].text = "\n".join(filter(None, [messages[-1].text, text]))
                messages[-1].calls += calls
            else:
                messages.append(Message("system" if role == "developer" else role, text, calls))
                open_turn = False
    return messages


def _text_of(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(filter(None, map(block_text, to_json_value(list(content)))))


def _chat_call(call: Mapping[str, Any]) -> ToolCall:
    kind = "custom" if call.get("custom") else "function"
    return _call(_as_mapping(call[kind]), call["id"], kind)


def _call(fields: Mapping[str, Any], call_id: str, kind: str) -> ToolCall:
    return OpenAICall(fields["name"], fields.get("arguments") or fields.get("input") or "", call_id, kind)


def _as_mapping(item: Any) -> Mapping[str, Any]:
    mapping: Mapping[str, Any] = item if isinstance(item, Mapping) else item.model_dump()
    return mapping
