"""MPR's own episode body, and the requests and responses of model APIs, which have much the same shape."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from memory.episodes.records import EpisodeRecord, Message
from memory.errors import RefusedError
from memory.readers import chat, dialects, unread
from memory.readers.fields import (
    Json,
    a_count,
    a_flag,
    a_list,
    a_name,
    a_reward,
    a_task,
    a_time,
    an_object,
    decoded,
    dig,
    either,
    objects,
    present,
    refuse,
)
from memory.readers.traces.operations import messages_in

_CONVERSATION_KEYS = ("messages", "input", "contents")
# Logged requests, OpenAI batches, NeMo Gym rollouts, LangGraph's threads and checkpoints, and logged runs of a graph.
_NESTING_KEYS = (
    *("request", "body", "params", "responses_create_params", "values", "channel_values", "checkpoint"),
    *("outputs", "input", "output", "inputs"),
)
_KNOWN = frozenset({*_CONVERSATION_KEYS, *_NESTING_KEYS, "response", "choices", "tools", "metadata", "context"})
# Other programs give these names to other things, and an episode can do without them.
_OPTIONAL: dict[str, Callable[[Any, str], Any]] = {
    "run": a_name,
    "context": lambda value, field: an_object(decoded(value), field),
    "metadata": lambda value, field: an_object(decoded(value), field),
    "retrieved": lambda value, field: _retrieved(value),
}


def matches(record: Json) -> bool:
    return request_of(record) is not None or dialects.is_conversation(record.get("output"))


def check(record: Json) -> None:
    """Refuse a native body for a wrong field that `read` would leave out."""
    if "messages" in record:
        for field, convert in _OPTIONAL.items():
            convert(record.get(field), field)
        chat.declared_tools(decoded(record.get("tools") or record.get("functions")), "tools")


def read(record: Json, *, earlier: Sequence[Json] = ()) -> EpisodeRecord:
    """`earlier` holds the logged calls whose responses this one continues, oldest first."""
    request = request_of(record) or record
    requests = [request, *(request_of(each) or each for each in reversed(earlier))]
    field = _field(request)
    messages, dialect = dialects.convert([item for each in (*earlier, record) for item in _items(each)], field)
    messages, dialect = _with_graph_output(record, request, messages, dialect)
    if not messages:
        refuse(field, "must hold at least one message")
    if instructions := next(filter(None, map(dialects.system_message, requests)), None):
        messages.insert(0, instructions)
    chat.check_steps(len(messages), field)
    if earlier:
        chat.check_size(messages)
    optional, warnings = _optional_fields(record)
    return EpisodeRecord(
        messages=messages,
        format="openai-responses" if field in ("input", "output") else dialect,
        external_id=a_name(record.get("external_id"), "external_id"),
        task=a_task(record.get("task", record.get("task_id")), "task"),
        trial=a_count(record.get("trial"), "trial"),
        run=optional["run"],
        outcome=an_outcome(record.get("outcome"), "outcome"),
        reward=a_reward(record.get("reward"), "reward"),
        halted=a_flag(record.get("halted"), "halted"),
        now=a_time(record.get("now"), "now"),
        context=optional["context"],
        tools=chat.readable_tools(next(filter(None, map(_definitions, requests)), None)),
        expected_calls=_expected_calls(record.get("expected_calls")),
        bundle_revision=a_count(record.get("bundle_revision"), "bundle_revision"),
        retrieved=optional["retrieved"],
        metadata=present(model=request.get("model")) | optional["metadata"],
        can_grow=optional["metadata"].get("recorded_by") == "mpr-hook",  # Its session may be resumed.
        warnings=warnings + unread.in_fields(_skipped_fields(record), messages),
    )


def request_of(record: Json) -> Json | None:
    """The part that holds the conversation."""
    if "messages" in record or dialects.is_conversation(either(record, "input", "contents")):
        return record
    is_call = "model" in record or "previous_response_id" in record or dialects.is_conversation(record.get("output"))
    if is_call and isinstance(record.get("input"), str | list):
        return record
    parts = (decoded(record[key]) if key == "request" else record[key] for key in _NESTING_KEYS if key in record)
    return next(filter(None, (request_of(part) for part in parts if isinstance(part, dict))), None)


def response_of(record: Json) -> object:
    response = decoded(record.get("response"))
    return decoded(dig(response, "body")) or response or record


def _field(request: Json) -> str:
    return next((key for key in _CONVERSATION_KEYS if key in request), "output")


def _items(record: Json) -> list[object]:
    """What a call was given, and what it returned."""
    request = request_of(record) or record
    field = _field(request)
    given = [] if field == "output" else decoded(request[field]) if field == "messages" else request[field]
    if field == "input" and isinstance(given, str):
        given = [{"role": "user", "content": given}]
    replies = dialects.replies(response_of(record))
    if not replies and "messages" not in record:
        replies = dialects.replies(either(record, "output", "outputs"))
    return [*a_list(given, field), *replies]


def _with_graph_output(record: Json, request: Json, messages: list[Message], dialect: str) -> tuple[list[Message], str]:
    """Join a graph's input and output. The output is the full conversation, or only what the graph added."""
    output = either(record, "outputs", "output")
    if "messages" in record or not dig(output, "messages"):
        return messages, dialect
    if request is output:
        given, returned = _input_messages(either(record, "inputs", "input")), messages
    else:
        given, (returned, dialect) = messages, dialects.convert(output["messages"], "output.messages")
    has_user_message = any(message["role"] == "user" for message in returned)
    return (returned if has_user_message else given + returned), dialect


def _input_messages(state: object) -> list[Message]:
    """The messages of a graph's input, which is its application's own data and may hold none."""
    try:
        return messages_in(state, "user")
    except RefusedError:
        return []


def _definitions(request: Json) -> object:
    return request.get("tools") or request.get("functions") or dig(request, "toolConfig", "tools")


def _optional_fields(record: Json) -> tuple[Json, list[str]]:
    values, warnings = {}, []
    for field, convert in _OPTIONAL.items():
        try:
            values[field] = convert(record.get(field), field)
        except RefusedError as error:
            values[field] = convert(None, field)
            warnings.append(f"{error.message} The episode was read without {field}.")
    return values, warnings


def _skipped_fields(record: Json) -> Json:
    """The fields that may hold calls which were made and not read. An answer key holds calls that were not made."""
    fields = {key: record[key] for key in record if key not in _KNOWN and not key.startswith(("expected", "reference"))}
    for key in ("output", "outputs", "response"):
        if isinstance(value := decoded(record.get(key)), dict | list | str) and not dialects.replies(value):
            is_read = dig(value, "messages") or dig(value, "body") or dialects.is_conversation(value)
            fields |= {} if is_read and "messages" not in record else {key: value}
    return fields


def an_outcome(value: object, field: str) -> Literal["passed", "failed"] | None:
    word = value.strip().lower() if isinstance(value, str) else value
    if word not in ("passed", "failed", "unrated", None):
        refuse(field, "must be passed, failed or unrated")
    return "passed" if word == "passed" else "failed" if word == "failed" else None


def _expected_calls(value: object) -> list[Json] | None:
    if value is None:
        return None
    calls = []
    for index, call in enumerate(objects(value, "expected_calls")):
        field = f"expected_calls[{index}]"
        tool = a_name(call.get("tool"), f"{field}.tool") or refuse(f"{field}.tool", "is required")
        calls.append({"tool": tool, "args": an_object(call.get("args"), f"{field}.args")})
    return calls


def _retrieved(value: object) -> list[Json]:
    given = []
    for index, item in enumerate(objects(value, "retrieved")):
        field = f"retrieved[{index}]"
        rule = a_count(item.get("rule"), f"{field}.rule")
        if rule is None:
            refuse(f"{field}.rule", "is required")
        given.append({"rule": rule, "step": a_count(item.get("step"), f"{field}.step")})
    return given
