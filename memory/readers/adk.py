"""Google ADK: sessions and their events, evaluation results, and the cases of evaluation sets."""

from typing import Any

from memory.episodes.records import EpisodeRecord, Message
from memory.episodes.transcripts import stated_calls
from memory.readers import blocks, chat
from memory.readers.fields import Json, a_count, a_log_time, a_task, as_dict, as_list, dig, objects, present

_PASSED, _FAILED = 1, 2


def is_event(item: Json) -> bool:
    return "author" in item and "role" not in item and not item.keys().isdisjoint({"invocation_id", "invocationId"})


def matches(record: Json) -> bool:
    if isinstance(events := record.get("events"), list):
        return "messages" not in record and any(dig(event, "author") and dig(event, "content") for event in events)
    return not record.keys().isdisjoint(("eval_id", "evalId")) and bool(_session(record) or _invocations(record))


def read(record: Json) -> EpisodeRecord:
    session = _session(record) or record
    events = objects(session.get("events"), "events")
    events = events or [event for invocation in _invocations(record) for event in _events_of(invocation)]
    messages: list[Message] = []
    for event in events:
        append(messages, event)
    keep_last_results(messages)
    chat.check_messages(messages, "events", required=True)
    status = _get(record, "final_eval_status")
    return EpisodeRecord(
        messages=messages,
        format="google-adk",
        task=a_task(_get(record, "eval_id"), "eval_id"),
        trial=a_count(_get(record, "repetition_index"), "repetition_index"),
        outcome="passed" if status == _PASSED else "failed" if status == _FAILED else None,
        now=a_log_time(events[0].get("timestamp")),
        expected_calls=_expected_calls(record),
        metadata=present(session_id=session.get("id"), agent=_get(session, "app_name")),
    )


def append(messages: list[Message], event: Json) -> None:
    """Add an event's steps. A partial event is repeated by a later one, and one without content has none."""
    parts = as_list(dig(event, "content", "parts"))
    if parts and not event.get("partial"):
        role = "user" if event.get("author") == "user" else "assistant"
        name = present(name=None if role == "user" else event.get("author"))
        blocks.append(messages, {"role": role, **name, "parts": [_part(part) for part in parts]})


def keep_last_results(messages: list[Message]) -> None:
    """Turn all but a call's last result into system steps. ADK answers a slow or unconfirmed call twice."""
    answers: dict[str, int] = {}
    for index, message in enumerate(messages):
        for call in as_list(message.get("tool_calls")):
            answers.pop(str(dig(call, "id")), None)
        if message.get("role") == "tool" and (call_id := str(message.get("tool_call_id") or "")):
            if (earlier := answers.get(call_id)) is not None:
                messages[earlier] = {"role": "system", "content": messages[earlier].get("content")}
            answers[call_id] = index


def _part(part: object) -> object:
    if isinstance(part, dict) and part.get("text") is not None:
        return {"type": "thinking", "thinking": part["text"]} if part.get("thought") else {"text": part["text"]}
    if isinstance(part, dict) and (media := _get(part, "inline_data") or _get(part, "file_data")):
        return {"type": "file", "file": media}
    return present(**part) if isinstance(part, dict) else part


def _invocations(record: Json, side: str = "actual") -> list[Json]:
    """The turns of an evaluation case, or one side of a result's turns."""
    results = objects(_get(record, "eval_metric_result_per_invocation"), "eval_metric_result_per_invocation")
    turns = [turn for result in results if isinstance(turn := _get(result, f"{side}_invocation"), dict)]
    return turns or (objects(record.get("conversation"), "conversation") if side == "actual" else [])


def _expected_calls(result: Json) -> list[Json] | None:
    """The expected calls, or None if none are listed: a case that is judged by its answers lists none."""
    turns = [turn for turn in _invocations(result, "expected") if _get(turn, "intermediate_data")]
    messages: list[Message] = []
    for event in (event for turn in turns for event in _events_of(turn)):
        append(messages, event)
    return [{"tool": call.tool, "args": call.args or {}} for call in stated_calls(messages)] or None


def _events_of(invocation: Json) -> list[Json]:
    """One turn of an evaluation case, which keeps its events or, in early releases, only its calls and results."""
    between = _get(invocation, "intermediate_data")
    runs = [{"function_call": call} for call in objects(_get(between, "tool_uses"), "tool_uses")]
    runs += [{"function_response": each} for each in objects(_get(between, "tool_responses"), "tool_responses")]
    return [
        {"author": "user", "content": _get(invocation, "user_content")},
        *objects(_get(between, "invocation_events"), "invocation_events"),
        {"content": {"parts": runs}},
        {"content": _get(invocation, "final_response")},
    ]


def _session(result: Json) -> Json:
    return as_dict(_get(result, "session_details"))


def _get(holder: object, name: str) -> Any:
    """A field, whose name ADK writes in snake case or in camel case."""
    first, *others = name.split("_")
    value = dig(holder, name)
    return dig(holder, first + "".join(map(str.title, others))) if value is None else value
