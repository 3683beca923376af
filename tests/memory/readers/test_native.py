import json
from datetime import UTC, datetime

import pytest

from memory.episodes.transcripts import index_calls
from memory.errors import RefusedError, TooLargeError
from memory.readers import read_document
from tests.memory.readers.shapes import chat, said


def test_native_body_keeps_every_field_and_its_messages_as_they_came():
    body = {
        "external_id": "ticket-8",
        "task": "refund",
        "trial": 2,
        "run": "nightly",
        "outcome": "failed",
        "halted": True,
        "context": {"tier": "gold"},
        "expected_calls": [{"tool": "get_order", "args": {"id": "A"}}],
        "bundle_revision": 4,
        "retrieved": [{"rule": 9, "step": 2}],
        "metadata": {"region": "eu"},
        "messages": [{**message, "note": 1} for message in chat()],
    }
    [record] = read_document({**body, "now": "2024-05-15T17:00:00+02:00"})
    assert {field: getattr(record, field) for field in body} == body
    assert record.now == datetime(2024, 5, 15, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"messages": []}, "messages"),
        ({"messages": "Hi"}, "messages"),
        ({"messages": ["Hi"]}, "messages[0]"),
        ({"messages": [{"content": "Hi"}]}, "messages[0].role"),
        ({"messages": [said("robot", "Hi")]}, "messages[0].role"),
        ({"messages": [{"role": "assistant", "tool_calls": "x"}]}, "messages[0].tool_calls"),
        ({"messages": [{"role": "assistant", "tool_calls": [{"id": "1"}]}]}, "messages[0].tool_calls[0]"),
        ({"external_id": "x" * 256}, "external_id"),
        ({"task": "a\x00b"}, "task"),
        ({"run": ["a"]}, "run"),
        ({"trial": 2**31}, "trial"),
        ({"trial": 10**400}, "trial"),
        ({"trial": 1.5}, "trial"),
        ({"trial": True}, "trial"),
        ({"bundle_revision": -1}, "bundle_revision"),
        ({"outcome": "great"}, "outcome"),
        ({"reward": float("inf")}, "reward"),
        ({"halted": "no"}, "halted"),
        ({"now": "01/02/2024"}, "now"),
        ({"context": []}, "context"),
        ({"metadata": "x"}, "metadata"),
        ({"tools": [{"description": "Nameless"}]}, "tools[0]"),
        ({"expected_calls": [{"args": {}}]}, "expected_calls[0].tool"),
        ({"retrieved": [{"rule": "first"}]}, "retrieved[0].rule"),
    ],
)
def test_native_body_with_a_wrong_field_is_refused_by_that_field(change, field):
    with pytest.raises(RefusedError) as refusal:
        read_document({"messages": chat(), **change})
    assert refusal.value.field == field
    assert field in refusal.value.message


def test_fields_that_an_export_wrote_as_json_text_are_decoded():
    body = {"messages": chat(), "tools": [{"name": "refund"}], "context": {"tier": "gold"}, "metadata": {"shard": 1}}
    flat = [each | {"tool_calls": json.dumps(each["tool_calls"])} if "tool_calls" in each else each for each in chat()]

    assert flat != chat()
    assert read_document({key: json.dumps(value) for key, value in body.items()}) == read_document(body)
    assert read_document(body | {"messages": flat}) == read_document(body)


@pytest.mark.parametrize("repeats_its_input", [True, False])
def test_logged_input_and_output_make_one_conversation(repeats_its_input):
    start = next(place for place, message in enumerate(chat()) if message["role"] == "assistant")
    whole = [each for place, each in enumerate(chat()) if place < start or each["role"] != "user"]
    returned = whole if repeats_its_input else whole[start:]

    [record] = read_document({"input": {"messages": whole[:start]}, "output": {"messages": returned}})

    assert record.messages == whole


@pytest.mark.parametrize("name", ["", " ", None])
def test_call_with_an_empty_name_is_kept_under_a_stand_in(name):
    [record] = read_document([{"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": name}}]}])

    assert [call.tool for call in index_calls(record.messages)] == ["(unnamed)"]


def test_long_tasks_are_shortened_and_stay_apart():
    first, again, other = (read_document({"messages": chat(), "task": "Go. " * 100 + end})[0].task for end in "aab")

    assert (len(first), first[:8]) == (255, "Go. Go. ")
    assert first == again != other


def test_episode_at_the_step_limit_is_read_and_one_past_it_is_too_large():
    assert len(read_document([said("user", "Hi")] * 10_000)[0].messages) == 10_000
    with pytest.raises(TooLargeError, match="10,000 steps"):
        read_document([said("user", "Hi")] * 10_001)
