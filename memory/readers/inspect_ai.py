"""The samples of an Inspect evaluation log."""

from memory.episodes.records import EpisodeRecord, Message
from memory.episodes.transcripts import calls_in
from memory.readers import chat
from memory.readers.fields import Json, a_count, a_log_time, a_name, a_task, as_list, dig, objects, present, without

# As Inspect's own metrics count them: correct, partly correct, incorrect and no answer.
_GRADES = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def matches(record: Json) -> bool:
    return {"id", "epoch", "messages"} <= record.keys() and not record.keys().isdisjoint({"input", "target", "scores"})


def read(record: Json) -> EpisodeRecord:
    sources = objects(record["messages"], "messages")
    messages = [_message(source, f"messages[{index}]") for index, source in enumerate(sources)]
    # A sample that crashed before its first step still counts in its run.
    chat.check_messages(messages, "messages", required=not record.get("error"))
    events = [each for each in as_list(record.get("events")) if isinstance(each, dict)]
    scores = record["scores"] if isinstance(record.get("scores"), dict) else present(score=record.get("score"))
    values = {name: dig(score, "value") for name, score in scores.items()}
    tools = {tool["name"]: tool for event in events for tool in chat.readable_tools(event.get("tools"))}
    for tool in tools.values():
        # An event holds a long text as a reference to an attachment.
        attached = dig(record, "attachments", tool["description"].removeprefix("attachment://"))
        tool["description"] = attached if isinstance(attached, str) else tool["description"]
    return EpisodeRecord(
        messages=messages,
        format="inspect",
        external_id=a_name(record.get("uuid"), "uuid"),
        task=a_task(record["id"], "id"),
        trial=a_count(record["epoch"], "epoch"),
        reward=_reward(list(values.values())),
        halted=bool(record.get("limit")),
        now=a_log_time(record.get("started_at") or next((event.get("timestamp") for event in events), None)),
        tools=list(tools.values()),
        metadata=present(
            model=dig(record, "output", "model"),
            target=record.get("target"),
            error=dig(record, "error", "message"),
            scores=[{"name": name, "value": value, "comment": ""} for name, value in values.items()],
        ),
        warnings=_unlisted_calls(events, messages),
    )


def _message(source: Json, field: str) -> Message:
    message = without(source, "tool_calls", "function")
    if calls := objects(source.get("tool_calls"), f"{field}.tool_calls"):
        message["tool_calls"] = [
            chat.tool_call(call.get("id"), call.get("function"), call.get("arguments")) for call in calls
        ]
    if source.get("role") == "tool" and (error := source.get("error") or source.get("tool_error")):
        message |= {"status": "failed", "content": source.get("content") or dig(error, "message") or error}
    return message


def _reward(values: list[object]) -> float | None:
    """The lowest grade. Without one, the first scorer's number, which is the log's headline, if it is from 0 to 1."""
    values = [inner for value in values for inner in (value.values() if isinstance(value, dict) else [value])]
    if grades := [_GRADES[word] for value in values if (word := str(value).lower()) in _GRADES]:
        return min(grades)
    return next((float(value) for value in values[:1] if isinstance(value, int | float) and 0 <= value <= 1), None)


def _unlisted_calls(events: list[Json], messages: list[Message]) -> list[str]:
    listed = {call[0] for message in messages for call in calls_in(message) if message["role"] == "assistant"}
    # Inspect's agents end with a call to submit, which they then rewrite as the text of the last message.
    runs = [event for event in events if event.get("event") == "tool" and event.get("function") != "submit"]
    count = sum(str(run.get("id")) not in listed for run in runs)
    reason = f"The events have tool calls that the messages lack, such as a sub-agent's. {count:,} were not read."
    return [reason] if count else []
