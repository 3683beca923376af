import base64
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory.episodes.records import Remark
from memory.episodes.storage import outcome_of
from memory.episodes.transcripts import index_calls, text_of
from tests.memory.readers import logs, shapes
from tests.memory.readers.shapes import CALLS, calls_of, chat_call, genai_model, genai_tool, read, read_one, said, span


def asks(*calls):
    return {"role": "assistant", "tool_calls": [chat_call(*call) for call in calls]}


def results(record):
    return [(call.args, call.result_text) for call in index_calls(record.messages)]


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.permutations(shapes.genai() * 2))
def test_spans_in_any_order_and_twice_give_the_same_episode(spans):
    record = read_one(spans)
    assert record.messages == read_one(shapes.genai()).messages
    assert (record.external_id, record.now) == (shapes.TRACE, datetime(2024, 5, 15, 12, 0, 1, tzinfo=UTC))


@pytest.mark.parametrize("lost", range(7))
def test_trace_that_lost_any_one_span_still_has_every_call_and_result(lost):
    spans = shapes.genai()
    del spans[lost]
    assert calls_of(read_one(spans)) == CALLS


def test_interleaved_traces_become_one_episode_each_and_an_unrelated_trace_is_passed_over():
    other = [{**each, "trace_id": "b" * 32} for each in shapes.genai()]
    health_check = span(1, {"http.route": "/healthz"}, trace="c" * 32)
    records, rejected = read(
        [health_check, *(each for pair in zip(shapes.genai(), other, strict=True) for each in pair)]
    )
    assert ([calls_of(record) for record in records], rejected) == ([CALLS, CALLS], [])
    assert "no model spans" in read([health_check])[1][0].reason


def test_model_spans_without_content_are_rejected_with_the_fix():
    assert "content capture" in read([span(2, {"gen_ai.operation.name": "chat"})])[1][0].reason


def test_base64_ids_name_the_same_trace_as_hex_ones():
    spans = shapes.genai()
    spans[2]["trace_id"] = base64.b64encode(bytes.fromhex(shapes.TRACE)).decode()
    assert calls_of(read_one(shapes.otlp(spans))) == CALLS


def test_same_call_made_twice_under_one_id_counts_twice_with_its_own_results():
    ask, call = said("user", "Pay."), asks(("0", "pay", {}))
    first = {"role": "tool", "tool_call_id": "0", "content": "busy"}
    spans = shapes.spans_of(
        [
            genai_model([ask], call),
            genai_tool("", "pay", {}, "busy"),
            genai_model([ask, call, first], call),
            genai_tool("", "pay", {}, "paid"),
        ]
    )
    assert results(read_one(spans)) == [({}, "busy"), ({}, "paid")]


@pytest.mark.parametrize("wrap", [lambda args: args, lambda args: {"input": args}, lambda a: {"args": [], "kwargs": a}])
def test_tool_spans_without_ids_find_their_calls_by_arguments_whatever_their_order(wrap):
    turn = genai_model([said("user", "Both.")], asks(("1", "get", {"id": "A"}), ("2", "get", {"id": "B"})))
    spans = shapes.spans_of(
        [turn, genai_tool("", "get", wrap({"id": "B"}), "b"), genai_tool("", "get", wrap({"id": "A"}), "a")]
    )
    assert results(read_one(spans)) == [({"id": "A"}, "a"), ({"id": "B"}, "b")]


@pytest.mark.parametrize("parent", [1, 2])
def test_turn_that_two_tracers_recorded_counts_once(parent):
    turn = genai_model([said("user", "Pay.")], asks(("1", "pay", {})))
    assert len(results(read_one([span(2, turn), span(3, turn, start=2.1, end=2.4, parent=parent)]))) == 1


def test_tool_span_alone_is_a_call_whose_unrecorded_arguments_are_unknown_and_whose_error_fails_it():
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}
    record = read_one([span(2, attributes, status={"code": 2, "message": "Declined"})])
    assert calls_of(record) == [(1, "pay", None, "Declined", "failed")]


def test_tool_span_that_failed_fails_the_call_that_the_model_span_shows():
    spans = shapes.genai()
    spans[2]["status"] = {"code": "STATUS_CODE_ERROR"}
    assert [call[-1] for call in calls_of(read_one(spans))] == ["failed", "ok", "failed"]


def test_agent_span_gives_the_request_where_there_are_no_model_spans():
    agent = {"openinference.span.kind": "AGENT", "input.value": "Pay.", "output.value": "Paid."}
    record = read_one([span(1, agent, end=9, parent=None), span(2, genai_tool("", "pay", {}, "ok"))])
    assert [text_of(message) for message in record.messages] == ["Pay.", "", "ok", "Paid."]


def test_model_that_is_shown_only_the_latest_words_keeps_a_repeated_yes():
    turns = [genai_model([said("user", text)], said("assistant", "And?")) for text in ("yes", "no", "yes")]
    record = read_one(shapes.spans_of(turns))
    assert [text_of(message) for message in record.messages[::2]] == ["yes", "no", "yes"]


def test_span_attributes_name_the_task_and_an_evaluation_event_rates_it():
    spans = shapes.genai()
    spans[0]["attributes"] = {"mpr.task": "refund", "mpr.trial": 3, "mpr.run": "nightly"}
    verdict = {"gen_ai.evaluation.name": "policy", "gen_ai.evaluation.score.label": "fail"}
    spans[0]["events"] = [{"name": "gen_ai.evaluation.result", "attributes": verdict}]
    record = read_one(spans)
    assert (record.task, record.trial, record.run, record.reward) == ("refund", 3, "nightly", 0.0)


def test_gemini_request_and_response_in_a_span_give_their_calls():
    attributes = {
        "gen_ai.system": "gemini",
        "gcp.vertex.agent.llm_request": json.dumps({"contents": [{"role": "user", "parts": [{"text": "Pay."}]}]}),
        "gcp.vertex.agent.llm_response": json.dumps(
            {"content": {"role": "model", "parts": [{"function_call": {"name": "pay", "args": {"sum": 1}}}]}}
        ),
    }
    assert calls_of(read_one([span(2, attributes)])) == [(2, "pay", {"sum": 1}, None, "pending")]


def score(name, value, source="API", **more):
    return {"name": name, "value": value, "source": source, "dataType": "NUMERIC", "traceId": shapes.TRACE, **more}


@pytest.mark.parametrize(
    ("scores", "reward"),
    [
        ([score("toxicity", 0), score("hallucination", 1)], None),
        ([score("correctness", 0.5), score("task-success", 1)], 0.5),
        ([score("correctness", 1, "ANNOTATION"), score("accuracy", 0, "EVAL")], 1.0),
        ([score("userFeedback", -1)], 0.0),
        ([score("quality", 4)], None),
        ([score("review", 3, dataType="CATEGORICAL", stringValue="Incorrect")], 0.0),
        ([score("passed", 1, timestamp="2024-05-16"), score("passed", 0, timestamp="2024-05-15")], 1.0),
    ],
)
def test_langfuse_scores_that_are_verdicts_become_the_reward(scores, reward):
    assert read_one(shapes.langfuse(scores=scores)).reward == reward
    assert read_one([*scores, *shapes.langfuse_observations()]).reward == reward


@pytest.mark.parametrize(
    "output",
    [
        [{"toolCallId": "1", "toolName": "pay", "input": '{"sum": 1}'}],
        [{"type": "text", "text": "Paying."}, {"type": "tool_use", "id": "1", "name": "pay", "input": {"sum": 1}}],
        {"index": 0, "message": asks(("1", "pay", {"sum": 1}))},
        {"output": [{"type": "function_call", "call_id": "1", "name": "pay", "arguments": '{"sum": 1}'}]},
    ],
)
def test_langfuse_generation_gives_its_call_in_any_frameworks_shape(output):
    generation = {"id": "g", "type": "GENERATION", "input": '"Pay."', "output": json.dumps(output)}
    record = read_one({"id": "t", "observations": [generation]})
    assert (text_of(record.messages[0]), calls_of(record)) == ("Pay.", [(2, "pay", {"sum": 1}, None, "pending")])


def test_langfuse_comments_become_remarks_pinned_to_their_step_and_a_judges_praise_does_not():
    scores = [
        score("tone", 0.2, "ANNOTATION", comment="Too curt."),
        score("toxicity", 0, "EVAL", comment="Polite."),
        score("correctness", 0, "EVAL", comment="No refund."),
    ]
    record = read_one(shapes.langfuse(scores=scores, comments=[{"content": "Check the date.", "objectId": "o3"}]))
    assert record.remarks == [
        Remark("Too curt."),
        Remark("correctness, judged by a model: No refund."),
        Remark("Check the date.", 6),
    ]


def test_langfuse_table_row_without_observations_gives_its_conversation_and_its_score_column():
    row = {"id": "t", "timestamp": "2024-05-15 12:00:00+00:00", "sessionId": None, "correctness": [0]}
    record = read_one({**row, "input": {"messages": shapes.chat()[:2]}, "output": {"messages": shapes.chat()}})
    assert (calls_of(record), record.reward, record.external_id) == (CALLS, 0.0, "t")


def without_ids(spans):
    return [
        {**each, "attributes": {k: v for k, v in each["attributes"].items() if "id" not in k[-2:]}} for each in spans
    ]


def second_tracer(spans):
    return [{**each, "span_id": "f" + each["span_id"][1:], "start_time": each["start_time"] + 9} for each in spans[1:]]


@pytest.mark.parametrize("first", [shapes.genai, shapes.openinference, lambda: without_ids(shapes.openinference())])
@pytest.mark.parametrize("second", [shapes.openinference, lambda: without_ids(shapes.openinference())])
def test_two_tracers_side_by_side_give_each_call_once(first, second):
    assert calls_of(read_one([*first(), *second_tracer(second())])) == CALLS


def test_like_calls_at_once_stay_two_where_one_tracer_recorded_both():
    runs = [span(number, genai_tool("", "pay", {}, "ok"), start=3) for number in (3, 4)]
    turn = span(2, genai_model([said("user", "Twice.")], asks(("1", "pay", {}), ("2", "pay", {}))))
    agents = [span(n, genai_model([said("user", f"Task {n}")], asks(("", "pay", {}))), start=2) for n in (5, 6)]
    assert [len(results(read_one(spans))) for spans in (runs, [turn, *runs], agents)] == [2, 2, 2]


def test_spans_that_mark_a_runs_events_or_sum_up_parallel_runs_are_no_calls_of_their_own():
    events = [("start-1", 1), ("error-1", 1), ("retry-1", 1), ("start-2", 2), ("success-1", 2), ("finish-1", None)]
    spans = [
        span(number, {"openinference.span.kind": "TOOL", "tool.parameters": {"n": n}}, name=f"tool.pay.{event}")
        for number, (event, n) in enumerate(events, 2)
    ]
    record = read_one([*spans, span(9, genai_tool("", "(merged tools)", {}, ""))])
    assert [(c[1], c[2], c[4]) for c in calls_of(record)] == [("pay", {"n": 1}, "failed"), ("pay", {"n": 2}, "ok")]


@pytest.mark.parametrize("kept", [slice(128), slice(-128, None)], ids=["oldest kept", "newest kept"])
def test_messages_past_the_attribute_limit_come_from_the_raw_value_or_are_reported(kept):
    messages = [said("user", "Go.")]
    for number in map(str, range(30)):
        messages += [asks((number, "get", {"n": number})), {"role": "tool", "tool_call_id": number, "content": "ok"}]
    indexed = [*shapes.openinference_model(messages, said("assistant", "Done.")).items()]
    values = [("input.value", json.dumps({"messages": messages})), ("output.value", "Done.")]

    whole = read_one([span(2, dict((values + indexed if kept.stop else indexed + values)[kept]))])
    cut = read_one([span(2, dict(indexed[kept]))])

    assert (len(results(whole)), whole.warnings) == (30, [])
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in cut.warnings[0]
    assert {text_of(message) for message in cut.messages if message["role"] == "user"} <= {"Go."}


def test_tool_spans_keep_structured_content_and_an_artifact():
    envelope = {"content": [], "structuredContent": {"total": 5}}
    message = {"type": "tool", "tool_call_id": "1", "content": "Found.", "artifact": {"total": 7}}
    record = read_one([span(n, genai_tool("", "get", {}, json.dumps(r))) for n, r in enumerate((envelope, message), 2)])
    assert (record.messages[1]["content"], record.messages[3]["artifact"]) == (envelope, {"total": 7})


def test_jaegers_error_tag_fails_the_call():
    download = logs.jaeger()
    download["data"][0]["spans"][2]["tags"].append({"key": "error", "type": "bool", "value": True})
    assert calls_of(read_one(download))[0][-1] == "failed"


@pytest.mark.parametrize("is_later", [False, True])
def test_openinference_annotation_rates_the_trace_from_its_span_or_from_a_later_one_that_links_to_it(is_later):
    spans = shapes.openinference()
    note = {"name": "correctness", "label": "so-so", "score": 0, "annotator_kind": "HUMAN", "explanation": "Late."}
    attributes = shapes.flattened("annotations.0.annotation", note)
    if is_later:
        link = {key: spans[2][key] for key in ("trace_id", "span_id")}
        spans.append(span(99, attributes, trace="d" * 32, links=[link]))
    else:
        spans[2]["attributes"] |= attributes
    spans[0]["attributes"] = shapes.flattened("trace.evaluations.0.evaluation", {"name": "quality", "score": 1})
    record = read_one(spans)
    assert (record.reward, record.remarks, calls_of(record)) == (0.0, [Remark("Late.", 4)], CALLS)


@pytest.mark.parametrize(
    ("scores", "threshold", "outcome"),
    [
        ([score("user-feedback", 1), score("correctness", 0, "EVAL")], 1.0, "passed"),
        ([score("thumbs", 1), score("correctness", 0, "ANNOTATION")], 1.0, "failed"),
        ([score("success", 1), score("helpfulness", 0.9, "EVAL")], 1.0, "passed"),
        ([score("helpfulness", 0.9, "EVAL")], 1.0, "unrated"),
        ([score("helpfulness", 0.9, "EVAL")], 0.8, "passed"),
        ([score("helpfulness", 0.9, "EVAL")], 0.95, "failed"),
        ([score("helpfulness", 0.2, "EVAL")], 1.0, "failed"),
    ],
)
def test_person_outranks_a_judge_whose_good_mark_is_no_failure(scores, threshold, outcome):
    assert outcome_of(read_one(shapes.langfuse(scores=scores)), threshold) == outcome


def test_langfuse_score_finds_its_trace_and_its_step_by_its_subject_or_says_that_it_cannot():
    row = {"id": "s", "name": "passed", "value": False, "source": "ANNOTATION", "dataType": "BOOLEAN", "comment": "No."}
    subjects = {
        None: {"kind": "trace", "id": shapes.TRACE},
        6: {"kind": "observation", "id": "o3", "traceId": shapes.TRACE},
    }
    for step, subject in subjects.items():
        record = read_one([{**row, "subject": subject}, *shapes.langfuse_observations()])
        assert (record.reward, record.remarks) == (0.0, [Remark("No.", step)])
    assert "subject" in read([row, *shapes.langfuse_observations()])[1][0].reason
