"""A constraint may read a result's envelope, as stored ones do, or the data inside it."""

import json

import pytest
from langchain_core.messages import ToolMessage
from mcp.types import CallToolResult

from governance.constraints.compiler import compile_require
from governance.constraints.replay import example_from, facts_from, replay
from memory.episodes.transcripts import index_calls
from mpr_client._engine import Condition
from mpr_client._recording.tool_results import as_text
from tests import sample
from tests.sdk.engine.helpers import explanation, verdict
from tests.sdk.engine.test_results import ORDER, TEXT, blocks, forms

BLOCK = {"type": "text", "text": TEXT}
FOUND = {"content": [BLOCK], "structuredContent": ORDER, "isError": False}
PAID = {"content": [{"type": "text", "text": "Paid."}]}
DECLINED = {"content": [{"type": "text", "text": "Declined."}], "isError": True}
R = "calls('get')[0].result"


@pytest.mark.parametrize(
    ("result", "require"),
    [
        (FOUND, f"{R}.content[0].text.contains('shipped')"),
        (FOUND, f"{R}.structuredContent.status == 'shipped' && {R}.status == 'shipped'"),
        (FOUND, f"!{R}.isError && has({R}.isError) && 'isError' in {R} && !calls('get')[0]['result']['isError']"),
        (FOUND, f"cel.bind(r, {R}, !r.isError && r.status == 'shipped')"),
        (FOUND, "calls('get').map(c, c.result).exists(r, r.content.exists(b, b.type == 'text'))"),
        (FOUND, "seen('isError', false).structuredContent.order_id == 'A1' && has(seen('type', 'text').text)"),
        (PAID | {"structuredContent": ORDER}, f"{R}.contains('Paid') && {R}.status == 'shipped'"),
        (PAID, f"!has({R}.isError) && {R}.content[0].text == 'Paid.' && {R} == 'Paid.'"),
        (CallToolResult(content=blocks(TEXT)), f"!{R}.is_error && !{R}.isError && {R}.order_id == 'A1'"),
        (ToolMessage(TEXT, tool_call_id="1"), f"{R}.status == 'success' && {R}.order_id == 'A1'"),
        ({"functionResponse": {"response": ORDER}}, f"{R}.functionResponse.response.status == {R}.status"),
        (BLOCK, f"{R}.text.contains('shipped') && {R}.status == 'shipped'"),
        (json.dumps([BLOCK]), f"{R}[0].text.contains('shipped') && {R}.status == 'shipped'"),
        (str(ORDER), f"{R}.contains('shipped') && {R}.status == 'shipped'"),
        ([BLOCK, BLOCK], f"{R}.contains('shipped') && size({R}) == 2"),
        ({"content": [], "structuredContent": {"result": [{"content": "a"}]}}, f"{R}[0].content == 'a'"),
    ],
)
def test_envelope_and_the_data_inside_can_both_be_read(result, require):
    for form in forms(result):
        assert verdict(require, calls=[("get", {}, form)]) == "satisfied"


@pytest.mark.parametrize(
    ("content", "require"),
    [("Found it.", f"{R} == 'Found it.'"), ('{"type": "gift"}', f"{R}.type == 'gift'")],
)
def test_artifact_does_not_hide_the_content(content, require):
    result = as_text(content, {"structured_content": ORDER})
    assert verdict(f"{require} && {R}.order_id == 'A1'", calls=[("get", {}, result)]) == "satisfied"


@pytest.mark.parametrize(
    ("result", "require", "expected"),
    [
        (DECLINED, "!calls('charge').exists(c, c.result.isError)", "violated"),
        (DECLINED, "!calls('charge').exists(c, c.result.content[0].text == 'Declined.')", "violated"),
        (DECLINED, "has(calls('charge')[size(calls('charge')) - 1].result.isError)", "satisfied"),
        ({"error": "Declined."}, "size(calls('charge').filter(c, has(c.result.error))) == 0", "violated"),
        (DECLINED, "size(calls('charge')) == 1 && calls('get').all(c, !c.result.isError)", "satisfied"),
        (DECLINED, "calls('charge').all(c, c.result == 'Paid.')", "satisfied"),
        ("Error: declined", "calls('charge').all(c, c.result.content[0].text == 'Paid.')", "satisfied"),
    ],
)
def test_failure_that_an_envelope_reports_is_listed_only_for_a_constraint_that_reads_it(result, require, expected):
    earlier = [("charge", {}, PAID), ("charge", {}, result)]
    calls = index_calls(sample.messages(*earlier, ("ship", {}, "OK")))
    [(call, backtested)] = replay(calls, tool="ship")
    condition = Condition(compile_require(require))

    assert verdict(require, calls=earlier) == expected
    assert condition.verdict(backtested) == condition.verdict(facts_from(example_from(calls, call))) == expected


def test_sdk_keeps_blocks_that_are_not_text():
    recorded = as_text([{"json": ORDER}])
    assert verdict(f"{R}[0].json.status == {R}.status", calls=[("get", {}, recorded)]) == "satisfied"


def test_catalogue_knows_the_fields_of_both(project):
    sample.episode(project, ("get", {}, FOUND), ("get", {}, {"error": "Down."}))
    assert {"status", "error", "isError", "content[].text"} <= project.tools.get(name="get").result_fields.keys()


def test_explanation_gives_the_envelopes_field():
    assert "isError is true" in explanation(f"!{R}.isError", calls=[("get", {}, DECLINED)])
