"""OpenAI Responses items."""

from memory.episodes.records import Message
from memory.readers.chat import tool_call, tool_result
from memory.readers.fields import Json, as_list, dig, either

_OTHER_ITEMS = (
    "reasoning",
    "item_reference",
    "compaction",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
)
_NAMED = ("function_call", "custom_tool_call", "mcp_call", "hosted_tool_call")
# OpenAI runs these itself, so one item is both the call and its result.
_HOSTED = (
    "mcp_call",
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "hosted_tool_call",
)


def matches(item: Json) -> bool:
    kind = item.get("type")
    return is_item(item) and (kind in _OTHER_ITEMS or str(kind).endswith("_call") or _is_result(item))


def is_item(item: object) -> bool:
    """Whether it could be an item, perhaps of a kind that is newer than this reader."""
    return isinstance(item, dict) and "role" not in item and isinstance(item.get("type"), str)


def _is_result(item: Json) -> bool:
    kind: str = item["type"]
    return kind.endswith(("_call_output", "_call_result")) or (kind.endswith("_output") and "call_id" in item)


def append(messages: list[Message], item: Json) -> None:
    """Add an item. The reasoning, text and calls of one turn make one step, as they do in a chat."""
    kind = item["type"]
    call_id = either(item, "call_id", "callId", "id")
    failed = item.get("status") == "failed" or bool(item.get("error"))
    if _is_result(item):
        output = either(item, "output", "tools")
        is_block = kind.endswith("_result") and dig(output, "type") == "text"
        messages.append(tool_result(call_id, [output] if is_block else output, failed=failed))
        return
    turn = _turn(messages)
    if not kind.endswith("_call"):
        turn["items"].append(item)
        return
    name = item.get("name") if kind in _NAMED else kind.removesuffix("_call")
    arguments = either(item, "arguments", "input", "action", "operation")
    if arguments is None:
        arguments = {key: item[key] for key in ("queries", "code", "actions") if key in item}
    turn["tool_calls"].append(tool_call(call_id, name, arguments))
    if kind in _HOSTED:
        messages.append(tool_result(call_id, either(item, "error", "output", "outputs", "results"), failed=failed))


def continues_turn(messages: list[Message], message: Json) -> bool:
    """Whether a message is the text of a turn that has so far only reasoned or called."""
    last = messages[-1] if messages else {}
    opened_by_item = "items" in last and last.get("role") == "assistant" and last.get("content") is None
    return opened_by_item and message.get("role") == "assistant" and not message.get("tool_calls")


def _turn(messages: list[Message]) -> Message:
    if not messages or messages[-1].get("role") != "assistant":
        messages.append({"role": "assistant", "content": None, "tool_calls": [], "items": []})
    elif not all(isinstance(messages[-1].get(key), list) for key in ("items", "tool_calls")):
        messages[-1] = {**messages[-1], "tool_calls": [*as_list(messages[-1].get("tool_calls"))], "items": []}
    return messages[-1]
