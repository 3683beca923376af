import pytest

from memory.episodes.transcripts import index_calls, text_of
from tests.memory.readers.shapes import chat_call, lines, read, read_one, said, warnings_of

TRIMMINGS = {
    "window": lambda history: history[:1] + history[1:][-5:],
    "opening kept": lambda history: history[:2] + history[2:][-3:],
    "now and then": lambda history: history[:1] + history[1 + (len(history) - 2) // 8 * 4 :],
}


def conversation(name, prefix="c"):
    messages = [said("system", "Help.")]
    for turn in range(4):
        call_id = f"{prefix}{name}{turn}"
        messages += [
            said("user", f"Pay {name}{turn}."),
            {"role": "assistant", "tool_calls": [chat_call(call_id, "pay", {"id": f"{name}{turn}"})]},
            {"role": "tool", "tool_call_id": call_id, "content": f"Paid {name}{turn}."},
            said("assistant", "Done."),
        ]
    return messages


def logged(messages, trim=list):
    return [
        {"request": {"messages": trim(messages[:index])}, "response": {"choices": [{"message": message}]}}
        for index, message in enumerate(messages)
        if message["role"] == "assistant"
    ]


@pytest.mark.parametrize("trimming", TRIMMINGS)
@pytest.mark.parametrize("order", [1, -1])
def test_trimmed_requests_of_two_conversations_give_each_one_in_full(trimming, order):
    first, second = (logged(conversation(name), TRIMMINGS[trimming]) for name in "AB")
    log = [record for pair in zip(first, second, strict=True) for record in pair]

    records, rejected = read(lines([log[2], *log][::order]))

    assert [record.messages for record in records][::order] == [conversation("A"), conversation("B")]
    assert (rejected, warnings_of(records[0])) == ([], [])


def test_request_after_a_summary_is_joined_by_its_calls_id():
    messages = conversation("A", "call_" + "x" * 20)
    log = logged(messages, lambda history: history if len(history) < 8 else [said("user", "So far."), *history[6:]])
    assert read_one(lines(log)).messages == messages


def test_requests_that_share_a_call_and_cannot_be_joined_say_so():
    messages = conversation("A", "call_" + "x" * 20)
    other = [*messages[:4], said("assistant", "It is paid.")]
    records, _ = read(lines([logged(messages)[-1], logged(other)[-1]]))
    assert [len(record.warnings) for record in records] == [0, 1]


def test_requests_with_the_same_examples_or_the_same_stock_reply_stay_apart():
    examples = [said("user", "Good"), said("assistant", "yes"), said("user", "Bad"), said("assistant", "no")]
    asked = [[*examples, said("user", word), said("assistant", "no")] for word in ("Poor", "Weak")]
    thanked = [said("assistant", "no"), said("user", "Thanks"), said("assistant", "Bye")]
    assert len(read(lines(logged(each)[-1] for each in (*asked, thanked)))[0]) == 3


def test_requests_that_continue_each_other_in_a_circle_are_not_lost():
    one, other = [said("user", "a"), said("assistant", "b")], [said("user", "c"), said("assistant", "d")]
    record = read_one(lines([logged(one + other)[-1], logged(other + one)[-1]]))
    assert ("".join(map(text_of, record.messages)), index_calls(record.messages)) == ("cdabcd", [])
