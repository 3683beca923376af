"""Gemini CLI's sessions: one document, or a header and then a line for each message."""

from collections.abc import Callable, Iterable

from memory.episodes.records import EpisodeRecord
from memory.readers.fields import Json, as_list, dig, objects
from memory.readers.logs import session

_ROLES = {"user": "user", "gemini": "assistant"}


def matches(line: Json) -> bool:
    if "sessionId" not in line:
        return False
    messages = as_list(line.get("messages"))
    return "projectHash" in line or any(dig(message, "type") == "gemini" for message in messages)


def sessions(file: str) -> Callable[[Json], str]:
    current = file

    def session_of(line: Json) -> str:
        nonlocal current
        current = f"{file} {line['sessionId']}" if "sessionId" in line else current
        return current

    return session_of


def read(lines: Iterable[Json]) -> EpisodeRecord:
    """The last copy of each message counts. Messages that the user has rewound are kept, since they happened."""
    header: Json = {}
    latest: dict[object, Json] = {}
    for line in lines:
        header = header or line
        listed = line.get("messages") or dig(line, "$set", "messages")
        for message in objects(listed, "messages") or [line]:
            if str(message.get("type")) in _ROLES:
                latest[str(message["id"]) if "id" in message else len(latest)] = message
    answered: set[str] = set()
    items = [_message(message, answered) for message in latest.values()]
    return session.episode(
        [item for item in items if item["parts"]],
        "gemini-cli",
        header.get("startTime"),
        session_id=header.get("sessionId"),
    )


def _message(source: Json, answered: set[str]) -> Json:
    """Newer releases also keep the calls and their results among the parts, where they must not count again."""
    content = source.get("content")
    calls = objects(source.get("toolCalls"), "toolCalls")
    answered.update(str(call.get("id")) for call in calls)
    parts = [
        part
        for part in (content if isinstance(content, list) else [content])
        if part
        and not (calls and dig(part, "functionCall"))
        and str(dig(part, "functionResponse", "id") or "") not in answered
    ]
    parts += [{"functionCall": {key: call.get(key) for key in ("id", "name", "args")}} for call in calls]
    parts += [_result(call) for call in calls if call.get("result") or call.get("status") in ("error", "cancelled")]
    return {"role": _ROLES[source["type"]], "parts": parts}


def _result(call: Json) -> Json:
    result = call.get("result")
    responses = (
        dig(part, "functionResponse", "response") for part in (result if isinstance(result, list) else [result])
    )
    return {
        "functionResponse": {
            "id": call.get("id"),
            "response": next(filter(None, responses), result),
            "is_error": call.get("status") in ("error", "cancelled"),
        }
    }
