"""Turns a list of messages, each in any known dialect, into OpenAI chat messages."""

from typing import Any

from memory.episodes.records import Message
from memory.readers import adk, blocks, chat, langchain, pydantic_ai, responses, tool_parts
from memory.readers.fields import Json, a_list, as_list, decoded, dig, either, objects, without

_OTHER_ROLES = {
    "human": "user",
    "ipython": "tool",
    "data": "system",
    **dict.fromkeys(("ai", "model", "agent"), "assistant"),
}


def is_message(value: object) -> bool:
    if not isinstance(value, dict) or "messages" in value:
        return False
    if "role" in value or dig(value, "info", "role"):
        return True
    return any(matches(value) for matches in (langchain.matches, responses.matches, pydantic_ai.matches, adk.is_event))


def is_conversation(value: object) -> bool:
    return is_message(next((item for item in as_list(value) if is_message(item) or not _is_unknown_item(item)), None))


def _is_unknown_item(item: object) -> bool:
    """Whether it has only a type to go by. Content or messages would make it a message or a record."""
    return isinstance(item, dict) and responses.is_item(item) and item.keys().isdisjoint({"messages", "message"})


def convert(value: object, field: str, *, required: bool = False) -> tuple[list[Message], str]:
    """The checked messages, and the name of their dialect."""
    items = [(isinstance(item, list) and langchain.from_pair(item)) or item for item in a_list(decoded(value), field)]
    messages, dialect = translate(objects(items, field), field)
    chat.check_messages(messages, field, required=required)
    return messages, dialect


def translate(items: list[Json], field: str) -> tuple[list[Message], str]:
    """As `convert`, without the check. A message that is already in OpenAI's shape is left as it is."""
    messages: list[Message] = []
    dialect = ""
    in_responses = field in ("input", "output") or any(
        "type" in item and (item["type"] == "message" or responses.matches(item)) for item in items
    )
    for index, item in enumerate(items):
        chat.check_steps(len(messages), field)
        if item.get("role") not in chat.ROLES:
            if name := _append_item(messages, item, f"{field}[{index}]", in_responses=in_responses):
                dialect = dialect or name
                continue
            if langchain.matches(item):
                item = langchain.convert(item, f"{field}[{index}]")
                dialect = dialect or "langchain"
            role = str(item.get("role") or dig(item, "info", "role")).strip().lower()
            item = {**item, "role": _OTHER_ROLES.get(role, role)}
        if "content" not in item and isinstance(item.get("message"), dict):
            item = {**item["message"], "role": item["role"]}  # Cursor keeps the role outside the message.
        if tool_parts.matches(item):
            item = tool_parts.convert(item)
        if isinstance(calls := item.get("tool_calls"), str):
            item = {**item, "tool_calls": decoded(calls)}
        if blocks.matches(item):
            a_list(item.get("tool_calls"), f"{field}[{index}].tool_calls")
            blocks.append(messages, item)
            dialect = dialect or ("parts" if "parts" in item else "anthropic")
        elif dialect == "openai-responses" and responses.continues_turn(messages, item):
            messages[-1] = item | without(messages[-1], "content")
        else:
            messages.append(item)
    if dialect == "google-adk":
        adk.keep_last_results(messages)
    return messages, dialect or "openai-chat"


def _append_item(messages: list[Message], item: Json, field: str, *, in_responses: bool) -> str:
    """Add an item of a dialect that has no roles, and return the dialect's name. Returns "" for any other item."""
    if responses.matches(item) or (in_responses and responses.is_item(item) and not langchain.matches(item)):
        responses.append(messages, item)
        return "openai-responses"
    if pydantic_ai.matches(item):
        pydantic_ai.append(messages, item, field)
        return "pydantic-ai"
    if adk.is_event(item):
        adk.append(messages, item)
        return "google-adk"
    return ""


def system_message(request: Json) -> Message | None:
    """The system prompt of an API that takes it beside the messages."""
    prompt = either(request, "system", "instructions", "system_instruction", "systemInstruction")
    prompt = dig(prompt, "parts") or prompt
    return {"role": "system", "content": prompt} if prompt and isinstance(prompt, str | list) else None


def replies(response: object) -> list[Any]:
    """What a model's response adds to the conversation. Of several choices, the first counts."""
    if not isinstance(response, dict):
        return []
    choices = either(response, "choices", "candidates")
    if isinstance(choices, list) and choices and isinstance(choices[0], dict):
        response = either(choices[0], "message", "content")
    elif is_conversation(response.get("output")):
        return list(response["output"])
    elif dig(response, "output", "message", "role"):
        response = response["output"]["message"]  # Bedrock's Converse.
    return [response] if is_message(response) else []
