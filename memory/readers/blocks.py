"""Messages whose calls and results are blocks of their content: Anthropic's, and the shapes modelled on it."""

from memory.episodes.records import Message
from memory.readers.chat import tool_call, tool_result
from memory.readers.fields import Json, as_list, dig, either, without

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call", "tool-call")
_RESULTS = ("tool_result", "tool_call_response", "tool-result", "tool-error")
# Gemini and Bedrock name a block by its only key.
_KEYED_CALLS = ("functionCall", "function_call", "toolUse")
_KEYED_RESULTS = ("functionResponse", "function_response", "toolResult")
_CALL_IDS = ("tool_use_id", "toolUseId", "toolCallId", "tool_call_id", "id")


def matches(message: Json) -> bool:
    content = as_list(message.get("content"))
    return "parts" in message or any(_call(part) or _result(part) or _is_approval(part) for part in content)


def append(messages: list[Message], source: Json) -> None:
    """Add a message as steps: one for each result, and one for the text and calls between results."""
    parts = either(source, "parts", "content")
    base = without(source, "parts", "content", "tool_calls")
    count = len(messages)
    content: list[object] = []
    calls: list[Json] = list(source.get("tool_calls") or [])

    def end_step() -> None:
        step = {**base, "content": content.copy() or None, **({"tool_calls": calls.copy()} if calls else {})}
        messages.append(step | {"role": "system"} if any(map(_is_approval, content)) and not calls else step)
        content.clear()
        calls.clear()

    for part in parts if isinstance(parts, list) else [parts]:
        if result := _result(part):
            if content or calls:
                end_step()
            messages.append(result)
        elif call := _call(part):
            # LangChain repeats a provider's blocks under `tool_calls`.
            if not source.get("tool_calls"):
                calls.append(call)
        else:
            content.append(_content(part))
    if content or calls or len(messages) == count:
        end_step()


def _is_approval(part: object) -> bool:
    """The AI SDK sends a person's decision in a tool's role, where it would pass for the call's result."""
    return bool(dig(part, "type") == "tool-approval-response")


def _call(part: object) -> Json | None:
    if not isinstance(part, dict):
        return None
    call = part if part.get("type") in _CALLS else either(part, *_KEYED_CALLS)
    if not isinstance(call, dict):
        return None
    arguments = either(call, "input", "arguments", "args")
    return tool_call(either(call, *_CALL_IDS), either(call, "name", "toolName"), arguments)


def _result(part: object) -> Message | None:
    if not isinstance(part, dict):
        return None
    result = part if str(part.get("type")).endswith(_RESULTS) else either(part, *_KEYED_RESULTS)
    if not isinstance(result, dict):
        return None
    content = either(result, "content", "response", "result", "output")
    failed = result.get("is_error") is True or result.get("isError") is True or result.get("status") == "error"
    if part.get("type") == "tool-error":
        failed, content = True, part.get("error")
    elif part.get("type") == "tool-result" and dig(content, "type") == "execution-denied":
        failed, content = True, content.get("reason")
    elif part.get("type") == "tool-result" and _is_typed_output(content):
        failed, content = failed or str(content["type"]).startswith("error"), content["value"]
    elif isinstance(content, dict):
        is_geminis = "response" in result and "type" not in part
        failed = failed or str(content.get("type")).endswith("_tool_result_error")
        failed = failed or (is_geminis and bool(content.get("error")))
    elif isinstance(content, list) and ("toolResult" in part or part.get("type") == "tool_call_response"):
        content = [_content(block) for block in content]
    return tool_result(either(result, *_CALL_IDS), content, failed=failed, name=either(result, "name", "toolName"))


def _is_typed_output(content: object) -> bool:
    return isinstance(content, dict) and content.keys() - {"providerOptions"} == {"type", "value"}


def _content(part: object) -> object:
    """A text block as OpenAI and Anthropic write it; any other block as it is."""
    if not isinstance(part, dict):
        return part
    if part.get("type") == "text" and "text" not in part and "content" in part:
        return {"type": "text", "text": part["content"]}
    if part.keys() in ({"text"}, {"json"}):
        return {"type": "text", "text": either(part, "text", "json")}
    return part
