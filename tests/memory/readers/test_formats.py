import codecs
import copy
import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory.episodes.records import Rejected
from memory.episodes.transcripts import first_request, index_calls, text_of
from memory.errors import TooLargeError
from memory.readers import is_batch, read_batch, read_document, read_path
from tests.memory.readers import logs, shapes
from tests.memory.readers.shapes import CALLS, calls_of, lines, read, read_one, said, warnings_of

SHAPES = {
    "native": ("openai-chat", lambda: {"messages": shapes.chat()}),
    "bare list": ("openai-chat", shapes.chat),
    "logged pair": (
        "openai-chat",
        lambda: {
            "request": {"messages": shapes.chat()[:-1]},
            "response": {"choices": [{"message": shapes.chat()[-1]}]},
        },
    ),
    "tau": ("tau-bench", lambda: [shapes.tau_record()]),
    "tau2": ("tau2-bench", shapes.tau2_results),
    "responses": ("openai-responses", shapes.responses),
    "anthropic": ("anthropic", shapes.anthropic),
    "langgraph": ("langchain", shapes.langgraph_thread),
    "constructors": ("langchain", shapes.langchain_constructors),
    "envelopes": ("langchain", shapes.langchain_envelopes),
    "atif": ("atif", shapes.atif),
    "genai": ("otel-genai", shapes.genai),
    "genai indexed": ("otel-genai", shapes.genai_indexed),
    "genai events": ("otel-genai", shapes.genai_events),
    "genai otlp": ("otel-genai", lambda: shapes.otlp(shapes.genai())),
    "openinference": ("openinference", shapes.openinference),
    "langfuse": ("langfuse", shapes.langfuse),
    "langfuse rows": ("langfuse", shapes.langfuse_observations),
    "claude code": ("claude-code", logs.claude_code),
    "codex": ("codex", logs.codex),
    "pydantic ai": ("pydantic-ai", logs.pydantic_ai),
    "ui messages": ("parts", logs.ui_messages),
    "inspect": ("inspect", logs.inspect_log),
    "swe-agent": ("swe-agent", logs.swe_agent),
    "langsmith": ("langsmith", logs.langsmith),
    "langsmith tree": ("langsmith", logs.langsmith_tree),
    "jaeger": ("otel-genai", logs.jaeger),
    "request log": ("openai-chat", logs.request_log),
    "request log, newest first": ("openai-chat", lambda: logs.request_log()[::-1]),
    "response chain": ("openai-responses", logs.response_chain),
    "response chain, newest first": ("openai-responses", lambda: logs.response_chain()[::-1]),
    "checkpoints": ("langchain", logs.checkpoints),
    "graph run": ("openai-chat", logs.graph_run),
}
SAVINGS = {
    "indented": lambda value: json.dumps(value, indent=2, sort_keys=True),
    "lines": lambda value: lines(value if isinstance(value, list) else [value]),
    "array": lambda value: json.dumps(value if isinstance(value, list) else [value]),
    "crlf and bom": lambda value: codecs.BOM_UTF8 + json.dumps(value, indent=1).replace("\n", "\r\n").encode(),
    "utf-16": lambda value: json.dumps(value, ensure_ascii=False).encode("utf-16"),
    "utf-16 without bom": lambda value: json.dumps(value, ensure_ascii=False).encode("utf-16-be"),
    "windows-1252": lambda value: json.dumps(value, ensure_ascii=False).encode("cp1252"),
    "gzip": lambda value: gzip.compress(json.dumps(value).encode()),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_one_conversation_in_any_shape_saved_in_any_way_gives_the_same_calls(shape):
    name, make = SHAPES[shape]
    for record in (*read_document(make()), *(read_one(save(make())) for save in SAVINGS.values())):
        assert record.format == name
        assert calls_of(record) == CALLS
        assert warnings_of(record) == []
        assert first_request(record.messages) == shapes.ASK
        assert [text_of(record.messages[0]), text_of(record.messages[-1])] == [shapes.SYSTEM, shapes.SORRY]


@pytest.mark.parametrize("shape", SHAPES)
def test_reading_a_body_leaves_it_unchanged(shape):
    body = SHAPES[shape][1]()
    before = copy.deepcopy(body)
    read_document(body)
    assert body == before


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(inner)


ODD_VALUES = [
    None,
    True,
    -1,
    10**30,
    float("nan"),
    "",
    "x",
    "\x00\ud800",
    "[{",
    [],
    [None],
    [[]],
    [{}],
    {},
    {"type": []},
]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.sampled_from(list(SHAPES)), st.integers(0, 10**6), st.sampled_from(ODD_VALUES))
def test_a_record_with_any_odd_value_is_read_or_refused_and_never_crashes(shape, choice, odd):
    body = json.loads(json.dumps(SHAPES[shape][1]()))
    spots = list(places(body))
    holder, key = spots[choice % len(spots)]
    holder[key] = odd
    records, rejected = read(body)
    assert records or rejected
    assert all(isinstance(call.tool, str) for record in records for call in index_calls(record.messages))


@pytest.mark.parametrize("data", ['{"name": "x"}', "task,feedback\n1,Wrong\n2,Late\n", "[]", "", "[1]"])
def test_a_file_in_no_known_format_is_told_which_ones_are(data):
    records, [rejected] = read(data)
    assert records == []
    assert "OpenAI chat" in rejected.reason
    assert "Langfuse" in rejected.reason


def test_a_batch_keeps_its_good_episodes_and_names_the_bad_one():
    body = [{"messages": shapes.chat()}, {"messages": 3}, shapes.anthropic()]
    first, second, third = read_batch(body)
    assert second == Rejected("episode 2", "messages must be a list.")
    assert calls_of(first) == calls_of(third) == CALLS
    assert is_batch(body)
    assert not any(map(is_batch, (shapes.chat(), shapes.genai(), [shapes.otlp(shapes.genai())], shapes.anthropic())))


def test_a_batch_past_its_limit_is_too_large():
    with pytest.raises(TooLargeError, match="1,000 episodes"):
        read_batch([0] * 1001)


def test_tau_record_keeps_its_task_and_expected_calls_and_has_no_external_id():
    record = read_one(shapes.tau_record(task=41.0))
    assert (record.task, record.trial, record.reward, record.external_id, record.halted) == ("41", 0, 0.0, "", False)
    assert record.expected_calls == [{"tool": "get_order", "args": {"id": "A"}}]
    assert record.metadata["instruction"] == "Ask for a refund."


def test_tau_trial_that_was_never_graded_is_halted_and_one_that_crashed_is_kept():
    ungraded, crashed = shapes.tau_record(), {**shapes.tau_record(), "traj": [], "info": {"error": "Rate limit"}}
    ungraded["info"]["reward_info"] = None
    assert read_one(ungraded).halted
    assert read_one(crashed).metadata["error"] == "Rate limit"


def test_tau2_simulation_keeps_policy_assertions_and_the_agents_expected_calls():
    results = shapes.tau2_results()
    results["simulations"][0]["termination_reason"] = "max_steps"
    results["simulations"][0]["messages"][3]["error"] = True
    record = read_one(results)
    assert record.metadata["policy"] == "No late refunds."
    assert record.assertions == [{"text": "Refuses", "met": False, "reason": "Tried"}]
    assert record.expected_calls == [{"tool": "get_order", "args": {"id": "A"}}]
    assert (record.external_id, record.halted, index_calls(record.messages)[0].status) == ("s0", True, "failed")


def test_anthropic_error_flag_fails_the_call_and_text_beside_a_result_stays_the_users():
    body = shapes.anthropic()
    body["messages"][2]["content"][0]["is_error"] = True
    body["messages"][2]["content"].append({"type": "text", "text": "Hurry."})
    record = read_one(body)
    assert index_calls(record.messages)[0].status == "failed"
    assert (record.messages[5]["role"], text_of(record.messages[5])) == ("user", "Hurry.")


def test_responses_hosted_and_custom_calls_are_indexed():
    output = [
        {"type": "mcp_call", "id": "m", "name": "find", "arguments": '{"q": 1}', "error": "Down"},
        {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "SELECT 1"},
    ]
    record = read_one({"input": "Find it.", "output": output})
    assert calls_of(record) == [(2, "find", {"q": 1}, "Down", "failed"), (4, "sql", None, None, "pending")]


def test_langchain_call_that_is_also_a_content_block_counts_once_and_an_invalid_one_keeps_its_text():
    message = {
        "type": "ai",
        "content": [{"type": "tool_use", "id": "a", "name": "find", "input": {}}],
        "tool_calls": [{"id": "a", "name": "find", "args": {}}],
        "invalid_tool_calls": [{"id": "b", "name": "refund", "args": "{oops"}],
    }
    result = {"type": "tool", "tool_call_id": "a", "content": "Down", "status": "error"}
    calls = index_calls(read_one([message, result]).messages)
    assert [(call.tool, call.args_text, call.status) for call in calls] == [
        ("find", "{}", "failed"),
        ("refund", "{oops", "pending"),
    ]


def test_atif_embedded_subagent_stands_before_the_result_that_refers_to_it():
    outer = shapes.atif()
    outer["subagent_trajectories"] = [{**shapes.atif(), "trajectory_id": "helper"}]
    outer["steps"][3]["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_id": "helper"}]
    calls = index_calls(read_one(outer).messages)
    assert len(calls) == 6
    assert calls[2].step < calls[3].step < calls[5].result_step < calls[2].result_step


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", "function": {"name": "find", "description": "Finds.", "parameters": {"type": "object"}}},
        {"type": "function", "name": "find", "description": "Finds.", "parameters": {"type": "object"}},
        {"name": "find", "description": "Finds.", "input_schema": {"type": "object"}},
    ],
)
def test_declared_tools_of_any_provider_take_one_shape(tool):
    record = read_one({"messages": [said("user", "Hi")], "tools": [tool, {"type": "web_search"}]})
    assert record.tools == [{"name": "find", "description": "Finds.", "parameters": {"type": "object"}}]


@pytest.mark.parametrize(
    ("path", "episodes", "calls", "failed"),
    [
        ("tau-bench-results/gpt-4o_airline.json", 200, 1164, 116),
        ("tau-bench-results/agentrx_retail_full.json", 100, 793, 27),
        ("tau2-results/gpt-4.1_airline.json", 20, 148, 10),
        ("tau2-results/gpt-4.1_retail.json", 40, 299, 6),
        ("tau2-results/activegraph_2026_schema.json", 1, 1, 1),
        ("openai-chat/zava_retail_sft_first30.jsonl", 30, 175, 0),
        ("openai-chat/lingua_parallel_request.json", 1, 2, 0),
        ("openai-responses/nemo-gym_workplace.jsonl", 5, 8, 1),
        ("openai-responses/lingua_parallel_request.json", 1, 2, 0),
        ("anthropic/lingua_parallel_request.json", 1, 2, 0),
        ("langchain/deer-flow_moe_thread.json", 1, 8, 0),
        ("otel-genai/strands_openai_agents_spans.json", 1, 5, 0),
        ("openinference/strands_openai_agents_spans.json", 1, 4, 0),
        ("openinference/agent-prism_smolagents_otlp.json", 1, 2, 0),
        ("langfuse/ui_openai-agents-2025-09-30.json", 1, 1, 0),
        ("langfuse/ui_claude-agent-2025-12-22.json", 1, 2, 1),
        ("langfuse/sdk_clear_4c354cfb.json", 1, 5, 0),
        ("atif/openhands.json", 1, 2, 0),
    ],
)
def test_public_trace_file_gives_its_counts(shared, path, episodes, calls, failed):
    records = list(read_path(shared / "data" / path))
    assert len(records) == episodes
    assert sum(len(index_calls(record.messages)) for record in records) == calls
    assert sum(record.reward is not None and record.reward < 1 for record in records) == failed
