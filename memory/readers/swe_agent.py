"""SWE-agent's trajectory files."""

from memory.episodes.records import EpisodeRecord
from memory.readers import dialects
from memory.readers.fields import Json, dig, objects, present


def matches(record: Json) -> bool:
    return "trajectory" in record and dialects.is_conversation(record.get("history"))


def read(record: Json) -> EpisodeRecord:
    history = [_with_call_id(item) for item in objects(record["history"], "history") if not item.get("is_demo")]
    messages, _ = dialects.convert(history, "history", required=True)
    return EpisodeRecord(
        messages=messages,
        format="swe-agent",
        metadata=present(termination_reason=dig(record, "info", "exit_status")),
    )


def _with_call_id(message: Json) -> Json:
    match message.get("tool_call_ids"):
        case [call_id]:
            return {"tool_call_id": call_id, **message}
    return message
