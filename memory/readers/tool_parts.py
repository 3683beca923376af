"""Messages in which one part is both a call and its result: the AI SDK's UI messages, and opencode's."""

from memory.readers.fields import Json, as_list, dig, either, without

_BOUNDARIES = ("step-start", "step-finish")


def matches(message: Json) -> bool:
    if as_list(message.get("toolInvocations")):
        return True
    return any(_call_and_result(part) or dig(part, "type") in _BOUNDARIES for part in as_list(message.get("parts")))


def convert(message: Json) -> Json:
    """The message with a block for each call and for each result, in the order in which they came."""
    parts = message.get("parts")
    if not isinstance(parts, list) or not any(map(_call_and_result, parts)):
        invocations = as_list(message.get("toolInvocations"))
        text = parts if isinstance(parts, list) else [message["content"]] if message.get("content") else []
        parts = [*({"type": "tool-invocation", "toolInvocation": each} for each in invocations), *text]
    # Calls between two boundaries ran in parallel. Without boundaries, each is taken to follow the last result.
    has_boundaries = any(dig(part, "type") in _BOUNDARIES for part in parts)
    blocks: list[object] = []
    results: list[Json] = []
    for part in parts:
        run = _call_and_result(part)
        if not (run and has_boundaries):
            blocks += results
            results = []
        if run:
            blocks.append(run[0])
            results += run[1:]
        elif dig(part, "type") not in _BOUNDARIES:
            blocks.append(part)
    return without(message, "toolInvocations") | {"parts": blocks + results}


def _call_and_result(part: object) -> list[Json]:
    """The blocks for a part's call, and for its result if it has one. Empty for any other part."""
    if not isinstance(part, dict):
        return []
    match part:
        case {"type": "tool-invocation", "toolInvocation": dict(run)}:
            name, call_id, state = run.get("toolName"), run.get("toolCallId"), run.get("state")
        case {"type": "tool", "tool": name, "state": dict(run)}:
            call_id, state = part.get("callID"), run.get("status")
        case {"type": str(kind), "toolCallId": call_id, "state": state} if kind.startswith(("tool-", "dynamic-tool")):
            run, name = part, part.get("toolName") or kind.removeprefix("tool-")
        case _:
            return []
    call = {"type": "tool_use", "id": call_id, "name": name, "input": either(run, "input", "args", "rawInput")}
    failed = state in ("output-error", "output-denied", "error")
    if not failed and state not in ("output-available", "result", "completed") and "result" not in run:
        return [call]
    error = either(run, "errorText", "error") or dig(run, "approval", "reason")
    content = error if failed else either(run, "output", "result")
    return [call, {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": failed}]
