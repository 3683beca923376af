"""OpenAI chat messages: the shape that every other format is turned into."""

import json
from contextlib import suppress

from memory import limits
from memory.episodes.records import Message
from memory.episodes.transcripts import as_text
from memory.errors import RefusedError, TooLargeError
from memory.readers.fields import Json, a_list, a_name, an_object, as_list, decoded, dig, either, present, refuse

ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def tool_call(call_id: object, name: object, arguments: object) -> Json:
    text = "{}" if arguments is None else as_text(arguments)
    return {"id": call_id or "", "type": "function", "function": {"name": name, "arguments": text}}


def tool_result(call_id: object, content: object, *, failed: bool = False, name: object = None) -> Message:
    extras = present(name=name, status="failed" if failed else None)
    return {"role": "tool", "tool_call_id": call_id or "", "content": content, **extras}


def check_steps(count: int, field: str) -> None:
    if count > limits.EPISODE_STEPS:
        raise TooLargeError(f"The episode has more than the limit of {limits.EPISODE_STEPS:,} steps.", field=field)


def json_bytes(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode("utf-8", "surrogatepass"))


def check_size(messages: list[Message]) -> None:
    """Refuse a transcript that was put together from many records, and has outgrown the limit on one."""
    if json_bytes(messages) > limits.EPISODE_BYTES:
        raise TooLargeError(f"The episode is larger than the limit of {limits.EPISODE_BYTES // limits.MEGABYTE} MB.")


def check_messages(messages: list[Message], field: str, *, required: bool = False) -> None:
    """Refuse a transcript whose calls could not be indexed, or an empty one that is `required`."""
    if required and not messages:
        refuse(field, "must hold at least one message")
    check_steps(len(messages), field)
    for index, message in enumerate(messages):
        if message.get("role") not in ROLES:
            refuse(f"{field}[{index}].role", f"must be one of {', '.join(ROLES)}")
        if calls := message.get("tool_calls"):
            place = f"{field}[{index}].tool_calls"
            for number, call in enumerate(a_list(calls, place)):
                _check_call(call, f"{place}[{number}]")
        elif call := message.get("function_call"):
            _check_call(call, f"{field}[{index}].function_call")


def _check_call(value: object, field: str) -> None:
    call = an_object(value, field)
    function = an_object(call.get("function") or call.get("custom") or call, f"{field}.function")
    # Small models do send an empty name. That is the agent's failure, and no error in the record.
    if "name" not in function or not isinstance(function["name"], str | None):
        refuse(field, "must name its tool")
    a_name(function["name"], f"{field}.name")


def readable_tools(value: object) -> list[Json]:
    """As `declared_tools`, but a definition that cannot be read is skipped."""
    definitions = decoded(value)
    if isinstance(definitions, dict):
        definitions = [{"name": name, **tool} for name, tool in definitions.items() if isinstance(tool, dict)]
    tools = []
    for definition in as_list(definitions):
        with suppress(RefusedError):
            tools += declared_tools([decoded(definition)], "tools")
    return tools


def declared_tools(value: object, field: str) -> list[Json]:
    """Tool definitions in any provider's shape, as `{name, description, parameters, read_only?}`."""
    tools = []
    for index, item in enumerate(a_list(value, field)):
        place = f"{field}[{index}]"
        tool = {"name": item} if isinstance(item, str) else an_object(item, place)
        if group := either(tool, "function_declarations", "functionDeclarations"):
            tools.extend(declared_tools(group, place))
            continue
        tool = an_object(tool.get("function") or tool.get("custom") or tool.get("toolSpec") or tool, place)
        name = a_name(tool.get("name"), f"{place}.name")
        if not name and (tool.get("type", "function") != "function" or all(map(_is_settings, tool.values()))):
            continue  # A provider's own tool, such as web search, has a type or settings, and no definition.
        if not name:
            refuse(place, "must have a name")
        schema = decoded(either(tool, "parameters", "input_schema", "inputSchema") or None)
        if isinstance(schema, dict) and schema.keys() == {"json"}:
            schema = decoded(schema["json"])  # Bedrock's wrapper.
        description = as_text(tool.get("description") or "")
        declared = {"name": name, "description": description, "parameters": an_object(schema, f"{place}.parameters")}
        tools.append(declared | _read_only_hint(tool.get("annotations") or dig(item, "annotations")))
    return tools


def _read_only_hint(annotations: object) -> Json:
    """MCP's `destructiveHint` counts only without `readOnlyHint`. Python's MCP types dump both in snake case."""
    hints = annotations if isinstance(annotations, dict) else {}
    if isinstance(read_only := either(hints, "readOnlyHint", "read_only_hint"), bool):
        return {"read_only": read_only}
    return {"read_only": False} if either(hints, "destructiveHint", "destructive_hint") is True else {}


def _is_settings(value: object) -> bool:
    return isinstance(value, dict | None)
