import io
import json

import pytest

from memory import limits
from memory.episodes.transcripts import first_request, index_calls, text_of, user_message_before
from memory.readers import read_path, sources
from tests.memory.readers import logs, shapes
from tests.memory.readers.logs import claude_line, codex_line, tool_use
from tests.memory.readers.shapes import ASK, CALLS, calls_of, lines, read, read_one, said, warnings_of


def statuses(record):
    return [(call.tool, call.status) for call in index_calls(record.messages)]


def sub_agent():
    side = {"isSidechain": True, "agentId": "a1", "timestamp": logs.at(4)}
    return [
        claude_line(40, "user", "Look it up.", **side),
        claude_line(41, "assistant", [tool_use("side", "search", {})], **side),
    ]


def test_claude_code_folder_puts_a_sub_agents_calls_in_its_session_and_passes_over_side_files(tmp_path):
    (tmp_path / "s1" / "subagents").mkdir(parents=True)
    (tmp_path / "s1.jsonl").write_text(lines(logs.claude_code()))
    (tmp_path / "s1" / "subagents" / "agent-a1.jsonl").write_text(lines(sub_agent()))
    (tmp_path / "s1" / "subagents" / "agent-a1.meta.json").write_text('{"agentType": "explorer"}')
    (tmp_path / "titles.jsonl").write_text(lines([{"type": "summary", "summary": "A refund", "leafUuid": "u1"}]))

    [record] = read_path(tmp_path)

    calls = index_calls(record.messages)
    assert [call.tool for call in calls] == ["get_order", "get_order", "search", "refund"]
    assert user_message_before(record.messages, calls[-1].step) == ASK


def test_claude_code_sub_agent_alone_keeps_its_prompt_and_a_session_without_it_says_so():
    progress = {"type": "progress", "sessionId": "s1", "data": {"message": sub_agent()[1]}}

    assert first_request(read_one(lines(sub_agent())).messages) == "Look it up."
    assert "sub-agent" in read_one(lines([*logs.claude_code(), progress])).warnings[0]


def test_claude_code_resumed_and_compacted_session_has_each_step_once_and_only_the_users_words_as_the_users():
    later = [
        claude_line(11, "user", "This session is continued.", isCompactSummary=True, sessionId="s2"),
        claude_line(12, "user", "<local-command-stdout>Compacted</local-command-stdout>", sessionId="s2"),
        claude_line(13, "assistant", [tool_use("c3", "refund", {})], sessionId="s2"),
    ]
    record = read_one(lines([*logs.claude_code(), *logs.claude_code(), *later]))

    assert calls_of(record) == CALLS
    assert [text_of(message) for message in record.messages if message["role"] == "user"] == [ASK]


def test_claude_codes_printed_stream_is_read_as_its_log_is():
    turns = [{"type": each["type"], "message": each["message"], "session_id": "s"} for each in logs.claude_code()[1:-1]]
    stream = [{"type": "system", "subtype": "init", "session_id": "s"}, *turns]
    assert calls_of(read_one(lines(stream))) == CALLS


def test_logs_that_are_joined_in_one_file_stay_apart_and_a_broken_line_is_named():
    other = json.loads(json.dumps(logs.claude_code()).replace('"s1"', '"s2"').replace('": "u', '": "v'))
    for log in (logs.claude_code(), logs.codex()):
        second = other if "snapshot" in log[0] else [codex_line("session_meta", id="s2"), *log[1:]]
        records, [rejected] = read(lines([*log, *second]) + '{"type": "us')
        assert [len(statuses(record)) for record in records] == [3, 3]
        assert rejected.where == f"file, line {len(log) + len(second) + 1}"


@pytest.mark.parametrize(
    ("output", "event", "status"),
    [
        ("Exit code: 0\nOutput:\nExit code: 2", {}, "ok"),
        ("Exit code: 2\nWall time: 1 seconds", {}, "failed"),
        ("Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code 1\n", {}, "failed"),
        ('{"output": "No.", "metadata": {"exit_code": 1}}', {}, "failed"),
        ("No.", {"type": "mcp_tool_call_end", "result": {"Ok": {"isError": True}}}, "failed"),
        ("No.", {"type": "patch_apply_end", "success": False}, "failed"),
        ("No.", {"type": "item_completed", "item": {"type": "McpToolCall", "id": "c", "status": "failed"}}, "failed"),
        ("Command: make\nChunk ID: 1f\nProcess exited with code 2\nOutput:\n", {}, "failed"),
        ("Wall time: 3 seconds\naborted by user", {}, "failed"),
        ("apply_patch verification failed: no such file", {}, "failed"),
        ("exec command rejected by user", {}, "failed"),
        ([{"type": "input_text", "text": "Script failed\nWall time 0.1 seconds\nOutput:\n"}], {}, "failed"),
        ([{"type": "input_text", "text": "Script completed\nOutput:\nScript failed\n"}], {}, "ok"),
    ],
)
def test_codex_call_fails_by_its_exit_code_or_its_event(output, event, status):
    log = [
        codex_line("response_item", role="user", content="<environment_context>/srv</environment_context>"),
        codex_line("response_item", role="user", content=ASK),
        codex_line("response_item", type="function_call", call_id="c", name="shell", arguments="{}"),
        codex_line("event_msg", call_id="c", **event),
        codex_line("response_item", type="function_call_output", call_id="c", output=output),
    ]
    record = read_one(lines(log))
    assert (first_request(record.messages), statuses(record)) == (ASK, [("shell", status)])


def test_codexs_first_format_and_its_printed_stream_are_read():
    early = [{"id": "s", "timestamp": logs.at(0), "instructions": "Hi"}, {"record_type": "state"}]
    command = {"id": "i", "type": "command_execution", "command": "ls", "aggregated_output": "No.", "exit_code": 2}
    stream = [{"type": "thread.started"}, *({"type": f"item.{s}", "item": command} for s in ("started", "completed"))]

    assert calls_of(read_one(lines([*early, *shapes.responses()["input"]]))) == CALLS
    assert calls_of(read_one(lines(stream))) == [(1, "shell", {"command": "ls"}, "No.", "failed")]


def test_gemini_cli_message_counts_as_last_written_in_either_layout():
    header, ask = {"sessionId": "s", "projectHash": "p"}, {"id": "1", "type": "user", "content": [{"text": ASK}]}
    reply = {"id": "2", "type": "gemini", "content": ""}
    done = {**reply, "toolCalls": [{"id": "c", "name": "pay", "args": {}, "status": "cancelled"}]}
    for saved in (lines([header, ask, reply, {"$set": {}}, done]), {**header, "messages": [ask, done]}):
        record = read_one(saved)
        assert (first_request(record.messages), statuses(record)) == (ASK, [("pay", "failed")])


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ({"role": "assistant", "message": {"content": [tool_use("c", "pay", {})]}}, "pending"),
        (
            {"info": {"role": "assistant"}, "parts": [{"type": "tool", "tool": "pay", "state": {"status": "error"}}]},
            "failed",
        ),
        ({"role": "assistant", "toolInvocations": [{"toolName": "pay", "state": "result", "result": 1}]}, "ok"),
        ({"role": "assistant", "parts": [{"type": "tool-pay", "toolCallId": "c", "state": "output-denied"}]}, "failed"),
        (
            {"role": "assistant", "parts": [{"type": "tool-pay", "toolCallId": "c", "state": "input-available"}]},
            "pending",
        ),
    ],
)
def test_messages_of_cursor_opencode_and_the_ai_sdk_give_their_calls(reply, status):
    assert statuses(read_one(lines([said("user", ASK), reply, {"type": "turn_ended"}]))) == [("pay", status)]


@pytest.mark.parametrize("failure", [{"part_kind": "retry-prompt"}, {"outcome": "retried"}, {"outcome": "denied"}])
def test_pydantic_ai_retry_or_denial_fails_its_call(failure):
    messages = logs.pydantic_ai()
    messages[3]["parts"][0] |= failure
    assert statuses(read_one(messages))[:2] == [("get_order", "failed"), ("get_order", "ok")]


def adk_events():
    def event(author, *parts, **more):
        return {
            "author": author,
            "invocationId": "i",
            "content": {"parts": list(parts)},
            "timestamp": 1715774400.5,
            **more,
        }

    call = {"text": None, "functionCall": {"id": "c", "name": "pay", "args": {"sum": 1}}}
    return [
        event("user", {"text": ASK, "function_call": None}),
        event("desk", call, partial=True),
        event("desk", {"text": "Hm.", "thought": True}, call),
        event("desk", {"functionResponse": {"id": "c", "name": "pay", "response": {"error": "Late", "code": 3}}}),
        {"author": "desk", "invocationId": "i", "actions": {}},
    ]


def test_adk_events_give_one_call_in_a_session_a_list_an_evaluation_result_or_a_case():
    ask, *events = adk_events()
    result = {"evalId": "late", "finalEvalStatus": 2, "sessionDetails": {"events": adk_events()}}
    turn = {"user_content": ask["content"], "intermediate_data": {"invocation_events": events}}
    savings = [
        {"events": adk_events()},
        adk_events(),
        lines(adk_events()),
        {"eval_cases": [{"eval_id": "late", "conversation": [turn]}]},
        json.dumps(json.dumps({"evalCaseResults": [result]})),
    ]
    for record in map(read_one, savings):
        assert [text_of(message) for message in record.messages[:2]] == [ASK, ""]
        assert calls_of(record) == [(2, "pay", {"sum": 1}, '{"error": "Late", "code": 3}', "failed")]
    assert (record.task, record.outcome, record.now.year) == ("late", "failed", 2024)


@pytest.mark.parametrize(
    ("values", "reward"), [(["C"], 1.0), (["C", "P"], 0.5), ([0.2, "C"], 1.0), ([0.2], 0.2), ([7], None), ([], None)]
)
def test_inspect_scores_become_the_reward(values, reward):
    log = logs.inspect_log()
    log["samples"][0]["scores"] = {f"s{number}": {"value": value} for number, value in enumerate(values)}
    assert read_one(log).reward == reward


def test_inspect_archive_gives_its_samples_with_their_errors_limits_and_unlisted_calls():
    [sample] = logs.inspect_log()["samples"]
    sample |= {"limit": {"type": "message"}, "events": [{"event": "tool", "id": each} for each in ("c1", "inner")]}
    sample["messages"][3] |= {"content": "", "error": {"type": "timeout", "message": "Too slow"}}
    data = io.BytesIO()
    with sources.zipfile.ZipFile(data, "w", sources.zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("_journal/start.json", "{}")
        archive.writestr("samples/7_epoch_2.json", json.dumps(sample))

    record = read_one(data.getvalue())

    assert (record.task, record.trial, record.halted) == ("7", 2, True)
    assert calls_of(record)[0][3:] == ("Too slow", "failed")
    assert "1 were not read" in warnings_of(record)[0]
    assert "damaged" in read(data.getvalue()[:-30])[1][0].reason


def test_zstd_file_is_read():
    assert calls_of(read_one(sources.zstd.compress(lines(logs.codex()).encode()))) == CALLS


def test_langsmith_error_fails_the_call_and_a_persons_feedback_outranks_the_totals():
    runs = logs.langsmith()
    runs[-1]["feedback_stats"] = {"accuracy": {"n": 1, "avg": 1.0}}
    runs[-3]["error"] = "Timeout"
    note = {"run_id": "r2", "trace_id": "r", "key": "correctness", "score": 0, "comment": "Wrong order."}

    assert read_one(runs).reward == 1.0
    record = read_one([{**note, "feedback_source": {"type": "app"}}, *runs])
    assert (record.reward, record.external_id, statuses(record)[0][1]) == (0.0, "r", "failed")
    assert [(remark.text, remark.step) for remark in record.remarks] == [("Wrong order.", 4)]


def test_request_log_keeps_conversations_apart_that_differ_in_a_call_a_trial_or_a_rating():
    first, second, last = logs.request_log()
    other = json.loads(json.dumps(first).replace('"c1"', '"other"'))

    assert len(read(lines([first, other, second, last]))[0]) == 2
    assert len(read(lines([{**first, "trial": 1}, second, last]))[0]) == 2
    assert len(read(lines([{**first, "outcome": "failed"}, second, last]))[0]) == 2
    assert read_one(lines([first, second, {**last, "outcome": "failed"}])).outcome == "failed"
    assert len(read(lines(each["request"] for each in (first, second, last)))[0]) == 3


def test_request_log_is_joined_though_the_system_prompt_changes_and_the_client_rewrites_the_reply():
    log = json.loads(json.dumps(logs.request_log()))
    log[0]["request"]["messages"][0]["content"] = "It is noon."
    log[0]["response"]["choices"][0]["message"] |= {"content": "", "refusal": None}
    log[0]["response"]["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = '{"id":"A"}'
    assert calls_of(read_one(lines(log))) == CALLS


def test_response_chain_without_its_start_says_so_and_one_that_loops_is_still_read():
    chain = logs.response_chain()
    assert "first steps are missing" in read_one(lines(chain[1:])).warnings[0]
    chain[0]["request"]["previous_response_id"] = "r1"
    assert len(statuses(read_one(lines(chain)))) == 3


def codex_call(name, second=0, **more):
    call = codex_line("response_item", type="function_call", call_id="own", name=name, arguments="{}", **more)
    return call | {"timestamp": logs.at(second)}


def test_codex_fork_counts_only_its_own_calls_whether_a_pause_or_an_ordinal_marks_them():
    copied = [*logs.codex(), logs.codex()[0]]
    paused = [codex_line("session_meta", id="s2", forked_from_id="s1"), *copied, codex_call("pay", 3)]
    header = codex_line("session_meta", id="s2", parent_thread_id="s1", subagent_history_start_ordinal=len(copied) + 1)
    numbered = [line | {"ordinal": number} for number, line in enumerate([header, *copied, codex_call("pay")])]

    for record in (read_one(lines(paused)), read_one(lines(numbered))):
        assert statuses(record) == [("pay", "pending")]
        assert warnings_of(record) == ["The session is a fork. Calls that count only in its parent's log: 3."]


def test_codex_fork_that_only_refers_to_its_past_says_so():
    fork = codex_line("session_meta", id="s2", forked_from_id="s1", history_base={"thread_id": "s1"})
    record = read_one(lines([fork, codex_call("pay")]))
    assert statuses(record) == [("pay", "pending")]
    assert "first steps are missing" in record.warnings[0]


def test_codex_header_that_is_written_again_starts_no_session():
    again = codex_line("session_meta", id="s1", memory_mode="disabled")
    assert len(statuses(read_one(lines([*logs.codex(), again, codex_call("pay")])))) == 4


def test_codex_mcp_call_has_its_servers_name_and_its_bare_result_and_a_scripts_tools_are_reported():
    output = codex_line("response_item", type="function_call_output", call_id="own")
    output["payload"]["output"] = 'Wall time: 0.2 seconds\nOutput:\n{"paid": true}'
    inner = codex_line("event_msg", type="item_completed", item={"type": "CommandExecution", "id": "inner"})

    record = read_one(lines([codex_call("pay", namespace="mcp__bank"), output, inner]))

    assert calls_of(record) == [(1, "mcp__bank__pay", {}, '{"paid": true}', "ok")]
    assert record.warnings == ["Tools that a script or the user ran were not read as calls: 1."]


def test_claude_code_side_question_that_repeats_the_session_changes_nothing(tmp_path):
    (tmp_path / "s1" / "subagents" / "workflows" / "wf_1").mkdir(parents=True)
    (tmp_path / "s1" / "subagents" / "workflows" / "wf_1" / "journal.jsonl").write_text('{"type": "started"}')
    (tmp_path / "s1.jsonl").write_text(lines(logs.claude_code()))
    replay = [line | {"isSidechain": True, "agentId": "aside"} for line in logs.claude_code()]
    renamed = [line | {"uuid": "new"} for line in replay if "tool_result" in str(line)]
    (tmp_path / "s1" / "subagents" / "agent-aside.jsonl").write_text(lines(replay + renamed))

    [record] = read_path(tmp_path)

    assert (first_request(record.messages), calls_of(record), warnings_of(record)) == (ASK, CALLS, [])


def test_claude_code_users_words_are_told_from_the_notices_around_them():
    texts = ("<ide_selection>a.py</ide_selection>", ASK, "<system-reminder>Be brief.</system-reminder>")
    log = [
        claude_line(1, "user", [{"type": "text", "text": text} for text in texts]),
        claude_line(2, "user", [{"type": "text", "text": "[Request interrupted by user for tool use]"}]),
        claude_line(3, "user", " ".join(texts)),
    ]
    said_by_user = [text_of(message) for message in read_one(lines(log)).messages if message["role"] == "user"]
    assert said_by_user == [ASK, " ".join(texts)]


def test_claude_code_fork_counts_only_its_own_calls_and_an_unmarked_copy_is_reported(tmp_path):
    copied = [line | {"forkedFrom": {"sessionId": "s0"}} for line in logs.claude_code()]
    own = claude_line(30, "assistant", [tool_use("toolu_" + "a" * 20, "pay", {})])
    assert statuses(read_one(lines([*copied, own]))) == [("pay", "pending")]

    for name in ("s1", "s2"):
        (tmp_path / f"{name}.jsonl").write_text(lines([own | {"sessionId": name}]))
    assert [len(record.warnings) for record in read_path(tmp_path)] == [0, 1]


def test_claude_code_result_of_a_sub_agent_whose_log_is_missing_is_reported():
    log = logs.claude_code()
    log[-3]["toolUseResult"] = {"agentId": "a1", "totalToolUseCount": 1}
    assert "sub-agent" in read_one(lines(log)).warnings[0]
    assert read_one(lines([*log, *sub_agent()])).warnings == []


def test_claude_code_stream_that_ran_out_of_turns_is_halted():
    end = {"type": "result", "subtype": "error_max_turns", "session_id": "s1"}
    assert [read_one(lines(logs.claude_code() + more)).halted for more in ([], [end])] == [False, True]


def test_session_that_screenshots_make_too_large_is_read_without_them(monkeypatch):
    monkeypatch.setattr(limits, "EPISODE_BYTES", 10_000)
    shots = [claude_line(n, "user", [{"type": "image", "source": {"data": "A" * 4000}}]) for n in (20, 21, 22)]
    record = read_one(lines(logs.claude_code() + shots))
    assert (calls_of(record), text_of(record.messages[-1])) == (CALLS, "[image]")
    assert "images" in record.warnings[0]


def test_adk_call_that_waited_for_confirmation_has_its_last_result():
    paid = {"functionResponse": {"id": "c", "name": "pay", "response": {"paid": True}}}
    events = [*adk_events(), {"author": "desk", "invocationId": "i", "content": {"parts": [paid]}}]
    for record in (read_one({"events": events}), read_one(events)):
        assert (calls_of(record), warnings_of(record)) == ([(2, "pay", {"sum": 1}, '{"paid": true}', "ok")], [])


def test_adk_result_without_its_session_gives_the_calls_made_and_those_expected():
    def turn(tool):
        calls = {"tool_uses": [{"name": tool, "args": {"id": "A"}}]}
        return {"user_content": {"parts": [{"text": ASK}]}, "intermediate_data": calls}

    result = {"eval_id": "late", "final_eval_status": 2, "session_details": None, "repetition_index": 1}
    result["eval_metric_result_per_invocation"] = [
        {"actual_invocation": turn("pay"), "expected_invocation": turn("ask")}
    ]

    record = read_one({"eval_case_results": [result]})

    assert (statuses(record), record.outcome, record.trial) == ([("pay", "pending")], "failed", 1)
    assert record.expected_calls == [{"tool": "ask", "args": {"id": "A"}}]


def test_inspect_sample_has_its_attached_descriptions_its_one_score_and_no_warning_of_submit():
    [sample] = logs.inspect_log()["samples"]
    events = [{"tools": [{"name": "pay", "description": "attachment://1f"}]}, {"event": "tool", "function": "submit"}]
    record = read_one(
        sample | {"scores": None, "score": {"value": "I"}, "events": events, "attachments": {"1f": "Pays."}}
    )
    assert (record.tools[0]["description"], record.reward, record.warnings) == ("Pays.", 0.0, [])


def test_jaeger_span_that_dropped_attributes_is_reported():
    download = logs.jaeger()
    tags = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": ASK} | {f"k{n}": n for n in range(126)}
    tags |= {"otel.scope.name": "openai", "span.kind": "client"}
    span = {"traceID": shapes.TRACE, "spanID": "ab" * 8, "tags": [{"key": k, "value": v} for k, v in tags.items()]}
    download["data"][0]["spans"] = [span]
    assert "limit has cut" in read_one(download).warnings[0]


def test_langsmith_model_call_copied_from_its_page_is_read_and_a_root_run_alone_is_reported():
    *given, reply = shapes.chat()
    copied = {"inputs": {"messages": [given]}, "outputs": {"generations": [[{"message": reply}]]}}
    root = {"id": "r", "run_type": "chain", "inputs": {"input": ASK}, "outputs": {"output": "Done."}}
    assert calls_of(read_one(copied)) == CALLS
    assert "not in the export" in read_one(root).warnings[0]


def test_langsmith_export_without_its_root_says_so():
    assert "not in the export" in read_one(logs.langsmith()[:-1]).warnings[0]


@pytest.mark.parametrize(
    "result",
    [
        {"type": "tool-result", "output": {"type": "execution-denied", "reason": "No."}},
        {"type": "tool-result", "output": {"type": "error-text", "value": "No.", "providerOptions": {}}},
        {"type": "tool-error", "error": "No."},
    ],
)
def test_ai_sdk_call_that_was_denied_or_raised_fails_and_a_decision_is_not_its_result(result):
    messages = [
        said("assistant", [{"type": "tool-call", "toolCallId": "c", "toolName": "pay", "input": {}}]),
        said("tool", [{"type": "tool-approval-response", "approvalId": "a", "approved": False}]),
        said("tool", [{"toolCallId": "c", **result}]),
    ]
    assert calls_of(read_one(messages)) == [(1, "pay", {}, "No.", "failed")]


@pytest.mark.parametrize("aside", [said("data", "{}"), {"type": "remove", "id": "1", "content": ""}])
def test_message_for_the_application_costs_no_episode(aside):
    assert calls_of(read_one([*shapes.chat(), aside])) == CALLS


def test_claude_code_array_that_opens_with_a_notice_is_a_session():
    notice = {"type": "system", "subtype": "compact_boundary", "content": "Compacted", "sessionId": "s1"}
    assert calls_of(read_one([notice, *logs.claude_code()])) == CALLS


@pytest.mark.parametrize("key", ["result", "trace"])
def test_otlp_document_from_a_trace_stores_api_is_read(key):
    assert calls_of(read_one({key: shapes.otlp(shapes.genai())})) == CALLS


def test_logged_response_that_is_an_event_stream_is_reported_if_it_makes_a_call():
    def warnings(delta):
        stream = f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\ndata: [DONE]"
        return read_one({"request": {"messages": [said("user", ASK)]}, "response": stream}).warnings

    assert warnings({"tool_calls": [shapes.chat_call("c", "pay", {})]}) == [
        "response holds tool calls that were not read."
    ]
    assert warnings({"content": "Hello", "tool_calls": None, "function_call": None}) == []
