"""What the logs of coding agents have in common."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from memory.episodes.records import EpisodeRecord, Message
from memory.errors import TooLargeError
from memory.readers import chat, dialects
from memory.readers.fields import Json, a_log_time, a_name, dig, present
from memory.readers.traces.assembly import UnrelatedTraceError

# Such as <environment_context> or <local-command-stdout>. The separator keeps pasted HTML out.
_OPENING_TAG = re.compile(r"\s*<([a-z]+[_-][a-z_-]+|skill)(?: [^<>]*)?>")
_NOTICES = ("# AGENTS.md instructions", "[Request interrupted by user")
_TYPED = re.compile(r"<command-args>\s*[^<\s]|<user_query>")


def episode(items: list[Json], format_name: str, started: object, copied: int = 0, **metadata: object) -> EpisodeRecord:
    """A session's episode. The first `copied` items are a fork's copy of its parent, and their calls do not count."""
    inherited, own = _messages(items[:copied]), _messages(items[copied:])
    messages = [*map(_as_context, inherited), *own]
    if all(message["role"] in ("system", "developer") for message in messages):
        raise UnrelatedTraceError("The log holds no conversation.")
    chat.check_steps(len(messages), "messages")
    record = EpisodeRecord(messages=messages, format=format_name, now=a_log_time(started), metadata=present(**metadata))
    try:
        chat.check_size(messages)
    except TooLargeError:
        record.messages = _without_attachments(messages)
        chat.check_size(record.messages)
        record.warnings.append("Its images and files were left out, to keep it within the limit on an episode's size.")
    if count := sum(len(message.get("tool_calls") or ()) for message in inherited):
        record.warnings.append(f"The session is a fork. Calls that count only in its parent's log: {count:,}.")
    if record.now and (session_id := metadata.get("session_id")):
        # A sub-agent's log has its session's id, and a start of its own.
        record.external_id = a_name(f"{format_name} {session_id} {record.now.isoformat()}", "The session's id")
        record.can_grow = True
    return record


def _messages(items: list[Json]) -> list[Message]:
    messages, _ = dialects.convert(items, "messages")
    return [step for message in messages for step in _by_author(message)]


def _by_author(message: Message) -> Iterator[Message]:
    """A user's message, with what the agent's program added to it as system steps."""
    content = message.get("content")
    if message["role"] != "user" or not content:
        yield message
    elif isinstance(content, list):
        for is_injected, blocks in groupby(content, lambda block: _is_injected(dig(block, "text"))):
            yield {**message, "role": "system" if is_injected else "user", "content": list(blocks)}
    else:
        yield {**message, "role": "system"} if _is_injected(content) else message


def _is_injected(text: object) -> bool:
    """Whether text is a program's notice, or nothing but its tagged sections."""
    if not isinstance(text, str) or _TYPED.search(text):
        return False
    end = 0
    while (tag := _OPENING_TAG.match(text, end)) and (closing := text.find(f"</{tag[1]}>", tag.end())) >= 0:
        end = closing + len(f"</{tag[1]}>")
    return text.startswith(_NOTICES) or (end > 0 and not text[end:].strip())


def _without_attachments(messages: list[Message]) -> list[Message]:
    def emptied(block: Any) -> Any:
        return block | {key: "" for key in ("source", "image_url") if key in block} if dig(block, "type") else block

    return [
        {**message, "content": list(map(emptied, blocks))}
        if isinstance(blocks := message.get("content"), list)
        else message
        for message in messages
    ]


def _as_context(message: Message) -> Message:
    if message["role"] == "tool":
        return {"role": "system", "content": message["content"]}
    return {"copied" if key == "tool_calls" else key: value for key, value in message.items()}
