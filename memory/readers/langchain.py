"""LangChain and LangGraph messages: plain, or in a constructor or `{type, data}` envelope."""

from memory.episodes.records import Message
from memory.readers.chat import tool_call
from memory.readers.fields import Json, an_object, dig, objects, without

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "function",
    "chat": "user",
    "remove": "system",
}


def matches(item: Json) -> bool:
    if "subtype" in item:
        return False  # A notice in Claude Code's log, which has the type "system" too.
    kind, fields = _unwrap(item)
    return kind in _ROLES and ("role" not in item or kind == "chat") and ("content" in fields or "tool_calls" in fields)


def from_pair(item: object) -> Message | None:
    """The message that a pair such as `["user", "Hello"]` stands for."""
    match item:
        case ["user" | "human" | "assistant" | "ai" | "system" as role, str(text)]:
            return {"role": _ROLES.get(role, role), "content": text}
    return None


def convert(item: Json, field: str) -> Message:
    kind, fields = _unwrap(item)
    message = without(fields, "type", "tool_calls", "invalid_tool_calls")
    message.setdefault("role", _ROLES[kind])
    if fields.get("status") == "error":
        message["status"] = "failed"
    # An invalid call is one whose arguments are not JSON. The agent still made it.
    calls = [
        call if "function" in call else tool_call(call.get("id"), call.get("name"), call.get("args"))
        for key in ("tool_calls", "invalid_tool_calls")
        for call in objects(fields.get(key), f"{field}.{key}")
        if key == "tool_calls" or call.get("name")
    ]
    if calls := calls or dig(fields, "additional_kwargs", "tool_calls"):
        message["tool_calls"] = calls
    elif legacy := dig(fields, "additional_kwargs", "function_call"):
        message["function_call"] = an_object(legacy, f"{field}.additional_kwargs.function_call")
    return message


def _unwrap(item: Json) -> tuple[str, Json]:
    """A message's kind, such as "ai", and its fields."""
    kind, fields = item.get("type"), item
    if kind == "constructor" and isinstance(item.get("id"), list) and isinstance(item.get("kwargs"), dict):
        kind, fields = item["id"][-1] if item["id"] else "", item["kwargs"]
    elif isinstance(item.get("data"), dict) and "content" not in item:
        fields = item["data"]
    return str(kind).removesuffix("Chunk").removesuffix("Message").lower(), fields
