"""Results as the real libraries write them. Each is read live, as JSON over HTTP, and from a transcript."""

import json
import sqlite3
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from typing import NamedTuple
from uuid import UUID

import attrs
import pydantic
import pydantic.v1
import pytest
from agents import ToolOutputText, default_tool_error_function
from agents.tool import DEFAULT_APPROVAL_REJECTION_MESSAGE, default_tool_timeout_error_message
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.load import dumpd
from langchain_core.messages import ToolMessage, message_to_dict
from mcp.types import CallToolResult, EmbeddedResource, ImageContent, TextContent, TextResourceContents

from memory.episodes.transcripts import index_calls
from mpr_client._engine import MISSING_HISTORY, ParsedResult, has_failed, result_text, to_json_value
from mpr_client._engine.python_text import parse_python
from mpr_client._recording.tool_results import as_text
from tests.sdk.engine.helpers import explanation, history_of, verdict

ORDER = {"order_id": "A1", "status": "shipped"}
OTHER = {"order_id": "B2", "status": "new"}
TEXT = json.dumps(ORDER)
OLDER = ("get", {}, {"order_id": "A1", "status": "new"})
SHIPPED = "seen('order_id', 'A1').status == 'shipped'"
PICTURE = ImageContent(type="image", data="AAAA", mime_type="image/png")


def blocks(*texts):
    return [TextContent(type="text", text=text) for text in texts]


def on_the_wire(result):
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


class Order(pydantic.BaseModel):
    order_id: str
    status: str = "shipped"


class OldOrder(pydantic.v1.BaseModel):
    order_id: str
    status: str = "shipped"


class OrderTuple(NamedTuple):
    order_id: str
    status: str


@attrs.define
class AttrsOrder:
    order_id: str
    status: str


class State(Enum):
    SHIPPED = "shipped"


@dataclass
class DataOrder:
    order_id: str
    status: State


class Opaque:
    def __init__(self):
        self.order_id, self.status = "A1", "shipped"


class Named(Opaque):
    def __str__(self):
        return "Order one"


def row():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    found = connection.execute("select 'A1' as order_id, 'shipped' as status").fetchone()
    connection.close()
    return found


def forms(result):
    """The result as the SDK records it, as a program would send it over HTTP, and as an import indexes it."""
    value = to_json_value(result)
    asks = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "get"}}]}
    [call] = index_calls([asks, {"role": "tool", "tool_call_id": "1", "content": value}])
    return [as_text(result), value, value if isinstance(value, str) else json.dumps(value), call.result_text]


RECORDS = [
    Order(order_id="A1"),
    OldOrder(order_id="A1"),
    OrderTuple(**ORDER),
    AttrsOrder(**ORDER),
    DataOrder("A1", State.SHIPPED),
    SimpleNamespace(**ORDER),
    ORDER,
]
WRAPPED = [
    CallToolResult(content=blocks(TEXT)),
    on_the_wire(CallToolResult(content=blocks(TEXT))),
    str(CallToolResult(content=blocks(TEXT))),
    on_the_wire(CallToolResult(content=blocks("Found it."), structured_content=ORDER)),
    CallToolResult(content=[], structured_content=ORDER),
    CallToolResult(content=blocks(TEXT), structured_content={"result": TEXT}),
    [EmbeddedResource(type="resource", resource=TextResourceContents(uri="shop://A1", text=TEXT))],
    ToolOutputText(text=TEXT),
    ToolMessage(TEXT, tool_call_id="1"),
    dumpd(ToolMessage(TEXT, tool_call_id="1")),
    message_to_dict(ToolMessage([], artifact=ORDER, tool_call_id="1")),
    ToolMessage("Found it.", artifact={"structured_content": ORDER}, tool_call_id="1"),
    {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": TEXT}]},
    {"type": "function_call_output", "call_id": "1", "output": TEXT},
    {"functionResponse": {"name": "get", "response": ORDER}},
    {"type": "json", "value": ORDER},
    [{"json": ORDER}],
    "\ufeff" + TEXT,
    json.dumps(TEXT),
]


@pytest.mark.parametrize("result", [*RECORDS, *map(str, RECORDS), row(), *WRAPPED])
def test_result_is_read_as_the_data_inside_it(result):
    for form in forms(result):
        assert verdict(f"{SHIPPED} && calls('get')[1].result == args", ORDER, [OLDER, ("get", {}, form)]) == "satisfied"


@pytest.mark.parametrize(
    "result",
    [
        CallToolResult(content=blocks(json.dumps(OTHER, indent=2), json.dumps(ORDER, indent=2))),
        CallToolResult(content=blocks("Two orders"), structured_content={"result": [OTHER, ORDER]}),
        [*blocks("Found:", TEXT), PICTURE],
        ToolMessage('{"count": 1}', artifact=[ORDER], tool_call_id="1"),
        {"result": TEXT},
        {"result": on_the_wire(CallToolResult(content=blocks(TEXT)))},
        [{"type": "image", "source": "camera", **ORDER}],
        {1: ORDER}.values(),
        {**ORDER, "connection": Opaque()},
    ],
)
def test_seen_finds_an_object_in_any_part_of_a_result(result):
    for form in forms(result):
        assert verdict(SHIPPED, calls=[OLDER, ("get", {}, form)]) == "satisfied"


@pytest.mark.parametrize(
    "result",
    [
        CallToolResult(content=blocks("Declined."), is_error=True),
        on_the_wire(CallToolResult(content=[], is_error=True)),
        str(CallToolResult(content=blocks("Declined."), is_error=True)),
        ToolMessage("Declined.", status="error", tool_call_id="1"),
        {"error": "Declined."},
        {"functionResponse": {"name": "charge", "response": {"error": {"code": 402}}}},
        {"type": "error-text", "value": "Declined."},
        blocks("Error: declined", "{}"),
        default_tool_error_function(None, ValueError()),
        default_tool_timeout_error_message(tool_name="charge", timeout_seconds=0.5),
        DEFAULT_APPROVAL_REJECTION_MESSAGE,
    ],
)
def test_formats_own_failure_flag_fails_the_call(result):
    for form in forms(result)[1:]:
        assert verdict("size(calls('charge')) > 0", calls=[("charge", {}, form)]) == "violated"
    assert has_failed(as_text(result))


@pytest.mark.parametrize(
    "result",
    [
        {"error": None},
        {"paid": True, "error": "The receipt was not sent."},
        {"content": "Error handling, chapter 2", "page": 3},
        {"type": "text", "text": "Hello", "sender": "A"},
        {"result": 5},
        {"content": []},
        [{"type": "file", "name": "a.txt"}],
        "No Error",
        "[see note] (555) a=b",
        "<p>Hello</p>",
    ],
)
def test_tools_own_data_is_left_as_it_is(result):
    for form in forms(result):
        assert (ParsedResult(form).value, has_failed(form)) == (result, False)


@pytest.mark.parametrize(
    "result",
    [
        Opaque(),
        Named(),
        "<shop.Order object at 0x7f7f40a4c4d0>",
        {"orders": [Named()]},
        iter([ORDER]),
        TEXT[:-5],
        f"Here it is: {ORDER}.",
    ],
)
@pytest.mark.parametrize("indexed", [False, True])
def test_result_that_cannot_be_read_hides_older_data_and_not_newer(result, indexed):
    for form in forms(result):
        history = history_of(OLDER, ("get", {}, form))
        history.index(["order_id"] * indexed)
        with pytest.raises(Exception, match="a result of get cannot be read"):
            history.seen("order_id", "A1")
        history.add("get", {}, ORDER)
        assert history.seen("order_id", "A1") == ORDER
        computed = "['order_id'].all(key, seen(key, 'A1').status == 'new')"
        assert verdict(computed, calls=[OLDER, ("get", {}, form)]) == "unknown"


def test_text_that_was_cut_short_says_nothing_of_other_objects():
    assert verdict("seen('order_id', 'B2').status == 'new'", calls=[("get", {}, OTHER), ("get", {}, TEXT[:-5])]) == (
        "satisfied"
    )


@pytest.mark.parametrize(
    ("require", "expected"),
    [
        ("!calls('refund').exists(c, c.args.id == 1)", "unknown"),
        ("!calls('refund').exists(c, c.args.id == 2)", "violated"),
        ("size(calls('refund')) < 3", "unknown"),
        ("calls('refund').filter(c, c.args.id == 1) == []", "unknown"),
        ("seen('order_id', 'A1').status == 'new'", "unknown"),
        ("seen('order_id', 'C3') == null", "unknown"),
        ("seen('order_id', 'B2').status == 'new'", "satisfied"),
    ],
)
def test_missing_history_is_unknown_where_it_could_change_the_answer(require, expected):
    calls = [OLDER, (MISSING_HISTORY, {}), ("refund", {"id": 2}), ("get", {}, OTHER)]
    assert verdict(require, calls=calls) == expected
    assert ("earlier calls are not known" in explanation(require, calls=calls)) is (expected == "unknown")


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.sampled_from([Decimal("1.5"), UUID(int=1), State.SHIPPED, date(2024, 5, 1), datetime(2024, 5, 1, tzinfo=UTC)]),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(VALUES)
def test_pythons_text_for_a_value_reads_as_the_value(value):
    assert parse_python(str([value])) == to_json_value([value])


@pytest.mark.parametrize(
    "text", ["[" * 100_000, "{'a': " * 70 + "1" + "}" * 70, "['\\q']", "[Decimal([])]", "[<" * 50_000]
)
def test_broken_text_stays_text(text):
    assert ParsedResult(text).value == result_text(text) == text
