import pytest

from memory.episodes.transcripts import first_request, index_calls, text_of, user_message_before


def asks(*calls, role="assistant"):
    return {"role": role, "tool_calls": [{"id": i, "function": {"name": t, "arguments": "{}"}} for i, t in calls]}


def answers(call_id, text, **more):
    return {"role": "tool", "tool_call_id": call_id, "content": text, **more}


def pairs(*messages):
    return [(call.tool, call.result_text) for call in index_calls(messages)]


def test_parallel_calls_answered_out_of_order_get_their_own_results():
    first, second = index_calls([asks(("1", "a"), ("2", "b")), answers("2", "B"), answers("1", "A")])
    assert (first.position, first.step, first.result_text, first.result_step) == (0, 1, "A", 3)
    assert (second.position, second.step, second.result_text, second.result_step) == (1, 1, "B", 2)


def test_reused_id_answers_the_newest_turn_and_leaves_the_older_call_pending():
    older, newer = index_calls([asks(("1", "a")), asks(("1", "b")), answers("1", "B")])
    assert (older.status, newer.result_text) == ("pending", "B")


def test_id_reused_within_a_turn_is_answered_in_order_unless_the_result_names_its_tool():
    turn = asks(("1", "a"), ("1", "b"))
    assert pairs(turn, answers("1", "A"), answers("1", "B")) == [("a", "A"), ("b", "B")]
    assert pairs(turn, answers("1", "B", name="b"), answers("1", "A", name="a")) == [("a", "A"), ("b", "B")]


def test_result_with_a_strangers_id_or_a_second_result_answers_nothing():
    assert pairs(asks(("1", "a")), answers("9", "X")) == [("a", None)]
    assert pairs(asks(("1", "a"), ("2", "b")), answers("1", "A"), answers("1", "X")) == [("a", "A"), ("b", None)]


@pytest.mark.parametrize("marks", [{}, {"requestor": "user"}])
def test_users_call_is_not_indexed_and_its_result_does_not_answer_the_agent(marks):
    transcript = [asks(("1", "a")), asks(("1", "restart"), role="user"), answers("1", "Restarted", **marks)]
    assert pairs(*transcript) == [("a", None)]
    assert pairs(*transcript, answers("1", "A")) == [("a", "A")]


def test_legacy_function_call_is_paired_with_its_function_message():
    call = {"role": "assistant", "function_call": {"name": "a", "arguments": "{}"}}
    assert pairs(call, {"role": "function", "name": "a", "content": "A"}) == [("a", "A")]


@pytest.mark.parametrize("text", ["{oops", "[1]", "null", '{"a":' * 70 + "1" + "}" * 70])
def test_arguments_that_are_no_json_object_keep_their_text_and_are_not_read_as_empty(text):
    [call] = index_calls([{"role": "assistant", "tool_calls": [{"function": {"name": "a", "arguments": text}}]}])
    assert (call.args, call.args_text) == (None, text)


@pytest.mark.parametrize(
    ("result", "status"),
    [
        (answers("1", "No Error"), "ok"),
        (answers("1", None), "ok"),
        (answers("1", "Error: gone"), "failed"),
        (answers("1", "Gone", status="failed"), "failed"),
        (answers("1", "Error: denied", status="blocked"), "blocked"),
    ],
)
def test_status_comes_from_the_flag_or_from_text_that_starts_with_error(result, status):
    assert index_calls([asks(("1", "a")), result])[0].status == status


@pytest.mark.parametrize(
    ("role", "content", "text"),
    [
        ("assistant", None, ""),
        ("user", [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {}}], "See\n[image_url]"),
        ("assistant", [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Yes"}], "Yes"),
        ("tool", [{"type": "text", "text": "{}"}], "{}"),
        ("tool", [{"type": "file", "name": "a.txt"}], '[{"type": "file", "name": "a.txt"}]'),
        ("tool", [], "[]"),
        ("tool", {"é": 1}, '{"é": 1}'),
    ],
)
def test_text_of_reads_blocks_and_keeps_a_tools_own_data_as_json(role, content, text):
    assert text_of({"role": role, "content": content}) == text


def test_user_message_before_a_step_is_the_latest_one_with_words():
    said = [("system", "S"), ("user", "one"), ("assistant", "A"), ("user", "two"), ("user", None), ("assistant", "B")]
    messages = [{"role": role, "content": text} for role, text in said]
    assert first_request(messages) == "one"
    assert [user_message_before(messages, step) for step in (2, 3, 4, 6, 99)] == [None, "one", "one", "two", "two"]


def test_summary_that_langchain_wrote_is_not_the_users_message():
    summary = {"role": "user", "content": "They said yes.", "additional_kwargs": {"lc_source": "summarization"}}
    assert user_message_before([{"role": "user", "content": "no"}, summary], 3) == "no"
