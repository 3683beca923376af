"""Pydantic AI's requests and responses, as `all_messages_json()` writes them."""

from memory.episodes.records import Message
from memory.readers.chat import tool_call, tool_result
from memory.readers.fields import Json, dig, either, objects

# A retry that names no tool is the framework's complaint about a reply, and not the user's words.
_ROLES = {"user-prompt": "user", "system-prompt": "system", "retry-prompt": "system", "retry-feedback": "system"}


def matches(item: Json) -> bool:
    return item.get("kind") in ("request", "response") and isinstance(item.get("parts"), list) and "role" not in item


def append(messages: list[Message], item: Json, field: str) -> None:
    if not messages and item.get("instructions"):
        messages.append({"role": "system", "content": item["instructions"]})
    turn: Message = {}
    for part in objects(item["parts"], f"{field}.parts"):
        kind = str(part.get("part_kind"))
        if kind.endswith("tool-return") or (kind == "retry-prompt" and part.get("tool_name")):
            failed = kind == "retry-prompt" or part.get("outcome") not in (None, "success")
            call_id, name = part.get("tool_call_id"), part.get("tool_name")
            messages.append(tool_result(call_id, part.get("content"), failed=failed, name=name))
            turn = {}
        elif kind in _ROLES:
            messages.append({"role": _ROLES[kind], "content": _content(part.get("content"))})
        elif item["kind"] == "response":
            if not turn:
                messages.append(turn := {"role": "assistant", "content": []})
            if kind.endswith("tool-call"):
                call = tool_call(part.get("tool_call_id"), part.get("tool_name"), _arguments(part.get("args")))
                turn.setdefault("tool_calls", []).append(call)
            else:
                turn["content"].append({"type": kind, kind: part.get("content")})


def _content(content: object) -> object:
    """A prompt's attachments say what they are under `kind`."""
    if not isinstance(content, list):
        return content
    return [{"type": part["kind"], **part} if dig(part, "kind") else part for part in content]


def _arguments(args: object) -> object:
    """Early releases wrapped the arguments in an object that named their form."""
    if isinstance(args, dict) and args.keys() in ({"args_json"}, {"args_dict"}):
        return either(args, "args_json", "args_dict")
    return args
