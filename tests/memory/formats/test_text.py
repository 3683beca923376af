import json

import pytest

from memory import limits
from memory.formats.json_values import parse_json
from memory.formats.tables import read_table
from memory.formats.text import decode_chunks, decode_text
from tests.memory.readers.shapes import read, said

PROMPT = "You are a support agent. Check the order before you refund it. " * 1000
COMMENTS = [
    ("utf-8", "José was not verified."),
    ("cp1252", "José was not verified."),
    ("cp1252", "It shouldn’t have refunded €25."),
    ("cp1251", "Агент не должен был отменять бронирование."),
    ("cp932", "予約をキャンセルすべきではなかった。表示も違う。"),
    ("gbk", "客服不应该取消这个订单。"),
    ("big5", "客服不應該取消這個訂單。"),
    ("cp949", "상담원이 예약을 취소하지 말았어야 합니다."),
]


def line(*texts):
    return json.dumps({"messages": [said("user", text) for text in texts]}, ensure_ascii=False) + "\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_text_in_any_usual_encoding_reads_the_same(encoding):
    assert decode_text("Café – 5 €\r\nnaïve\rend".encode(encoding)) == "Café – 5 €\nnaïve\nend"


@pytest.mark.parametrize(("encoding", "comment"), COMMENTS)
def test_table_body_and_trace_give_the_same_words(encoding, comment):
    [row] = read_table(f"task,feedback\n1,{comment}".encode(encoding), "file", required=["feedback"])
    data = line(PROMPT, comment).encode(encoding)
    [record], _ = read(data)
    assert row["feedback"] == parse_json(data)["messages"][1]["content"] == record.messages[1]["content"] == comment


@pytest.mark.parametrize(("encoding", "comment"), COMMENTS)
def test_first_letter_outside_ascii_may_come_megabytes_into_a_file(encoding, comment):
    text = line(PROMPT) * (5 * limits.MEGABYTE // len(PROMPT)) + line(comment)
    records, _ = read(text.encode(encoding))
    assert records[-1].messages[0]["content"] == comment
    assert decode_text(text.encode(encoding)).endswith(line(comment))


@pytest.mark.parametrize(("encoding", "comment"), COMMENTS)
def test_chunk_may_end_at_any_byte(encoding, comment):
    data = line(PROMPT[:100], comment).encode(encoding)
    readings = {"".join(decode_chunks([data[:end], data[end:]])) for end in range(len(data))}
    assert readings == {line(PROMPT[:100], comment)}


def test_nul_padding_that_a_crash_left_does_not_decide_the_encoding():
    chunks = [line("Hi").encode() + b"\0" * 10, *[line("Hi").encode()] * 10, line("José").encode()]
    assert "".join(decode_chunks(chunks)).endswith(line("José"))


def test_stray_byte_far_into_a_utf_8_file_costs_only_itself():
    text = line("José était là.") * 1000
    assert decode_text(text.encode() + b"\xff" + text.encode()) == f"{text}\ufffd{text}"
