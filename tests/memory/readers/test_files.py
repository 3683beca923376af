import gzip
import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory import limits
from memory.episodes.records import Rejected
from memory.formats.json_stream import Scanner
from memory.readers import read_path, read_stream
from memory.readers.splitter import split_text
from tests.memory.readers import shapes
from tests.memory.readers.shapes import CALLS, calls_of, lines, read, read_one, said


def episode(task, text="Hi"):
    return {"task": task, "messages": [said("user", text)]}


def tasks(records):
    return [record.task for record in records]


class Pipe:
    """Has only `read`, and makes its bytes as they are asked for."""

    def __init__(self, pieces):
        self.pieces = iter(pieces)
        self.current = io.BytesIO()

    def read(self, size):
        while not (data := self.current.read(size)) and (piece := next(self.pieces, None)) is not None:
            self.current = io.BytesIO(piece)
        return data


@pytest.mark.parametrize(
    "bad",
    ['{"messages": [', '{"messages": [{"role": "us', '[{"role": "user"},', "[", "not json", "7", "{}", '{"a": 1}}'],
)
@pytest.mark.parametrize("line", [1, 2, 3])
def test_bad_line_is_rejected_by_its_number_and_the_others_are_kept(bad, line):
    rows = [json.dumps(episode("a")), json.dumps(episode("b"))]
    rows.insert(line - 1, bad)
    records, rejected = read("\n".join(rows) + "\n")
    assert tasks(records) == ["a", "b"]
    assert rejected
    assert all(each.where.startswith(f"file, line {line}") or bad == "[" for each in rejected)


@pytest.mark.parametrize("indent", [None, 2])
def test_broken_record_in_an_array_costs_only_itself(indent):
    text = json.dumps([episode("a"), episode("b", "BROKEN"), episode("c")], indent=indent).replace('"BROKEN"', "oops")
    records, [rejected] = read(text)
    assert tasks(records) == ["a", "c"]
    assert rejected.where == "file, record 2"
    assert "column" in rejected.reason


@pytest.mark.parametrize("whole", [[episode(n) for n in range(3)], shapes.tau2_results(3)])
def test_truncated_file_keeps_its_complete_records_and_says_that_it_is_cut_short(whole):
    records, [rejected] = read(json.dumps(whole)[:-20])
    assert len(records) == 2
    assert rejected.where.endswith(" 3")
    assert "cut short" in rejected.reason


def test_file_cut_at_any_place_is_never_taken_for_complete():
    for whole in ([episode("a"), episode("b")], {"tasks": [], "info": {}, "episodes": [episode("a")], "n": 1}):
        text = json.dumps(whole)
        assert all(read(text[:length])[1] for length in range(len(text)))


@pytest.mark.parametrize("opening", ["", '{"messages": '])
def test_line_of_brackets_that_never_close_costs_only_that_line(opening):
    records, [rejected] = read(opening + "[" * 5000 + "\n" + lines([episode("a")]))
    assert (tasks(records), rejected.where) == (["a"], "file, line 1")


def test_conversation_with_a_message_on_each_line_is_refused_whole_where_one_is_broken():
    records, [rejected] = read(lines(shapes.chat()).replace('"c2", "content"', "oops"))
    assert (records, rejected.where) == ([], "file, line 5")


def test_cut_line_of_a_collectors_file_costs_only_that_line():
    document = json.dumps(shapes.otlp(shapes.genai()))
    [record], [rejected] = read(f"{document[:200]}\n{document}\n")
    assert (calls_of(record), rejected.where) == (CALLS, "file, line 1")


def test_truncated_gzip_keeps_what_it_held():
    records, rejected = read(gzip.compress(lines(episode(n) for n in range(2000)).encode())[:-200])
    assert len(records) > 1000
    assert rejected[-1] == Rejected("file", "The gzip data is damaged or cut short.")


def test_odd_values_survive_a_file():
    context = {"nul": "a\x00b", "half": "\ud83d", "big": 10**30 + 1, "nan": float("nan")}
    assert json.dumps(read_one([{**episode("a"), "context": context}]).context) == json.dumps(context)


@pytest.mark.parametrize("save", [lines, json.dumps])
@pytest.mark.parametrize(
    ("value", "limit"),
    [
        (lambda: json.dumps("x" * limits.EPISODE_BYTES), "20 MB"),
        (lambda: '"' + "€" * (limits.EPISODE_BYTES // 3) + '"', "20 MB"),
        (lambda: "[" * 62 + "]" * 62, "64 deep"),
        (lambda: "[" * 5000 + "]" * 5000, "64 deep"),
        (lambda: "1" * 5000, "digits"),
    ],
)
def test_record_past_a_limit_is_rejected_by_that_limit_and_its_neighbours_are_kept(save, value, limit):
    records, [rejected] = read(save([episode("a"), episode("b", "HERE"), episode("c")]).replace('"HERE"', value()))
    assert tasks(records) == ["a", "c"]
    assert limit in rejected.reason


def test_record_nested_exactly_to_the_limit_is_read():
    assert read_one(json.dumps([episode("a", "HERE")]).replace('"HERE"', "[" * 61 + "]" * 61)).task == "a"


def test_wrappers_nested_without_end_are_refused():
    records, rejected = read('{"data": [' * 3000 + "]}" * 3000)
    assert records == []
    assert "64 deep" in rejected[0].reason


@pytest.mark.parametrize(
    ("opening", "between", "closing"),
    [("", "\n", ""), ("[", ",", "]"), ('{"simulations": [', ",", '], "info": {}, "tasks": []}')],
)
def test_file_larger_than_an_episode_streams_in_little_memory(opening, between, closing):
    record = json.dumps(episode("a", "x" * 100_000))
    pieces = (piece.encode() for piece in (opening, *[record, between] * 299, record, closing))
    tracemalloc.start()
    try:
        count = sum(not isinstance(item, Rejected) for item in read_stream(Pipe(pieces), "pipe"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 300
    assert peak < 8 * limits.MEGABYTE


def test_large_tau2_file_with_its_tasks_last_still_joins_them():
    results = shapes.tau2_results(1500)
    records, rejected = read({key: results[key] for key in ("simulations", "tasks", "info")})
    assert (len(records), rejected) == (1500, [])
    assert records[-1].expected_calls == [{"tool": "get_order", "args": {"id": "A"}}]
    assert records[-1].metadata["policy"] == "No late refunds."
    assert records[-1].metadata["source"] == "file, simulation 1500"


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('"\\[]{},\né😀'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(JSON, max_size=4), st.integers(1, 7), st.sampled_from([None, 1]))
def test_scanner_reads_and_skips_the_same_values_wherever_the_chunks_end(values, size, indent):
    text = json.dumps([{"a": value} for value in values], indent=indent)

    def scanner():
        return Scanner(text[at : at + size] for at in range(0, len(text), size))

    assert [item.value["a"] for item in split_text(scanner(), "file")] == values
    skipping = scanner()
    assert skipping.skip_value()
    assert skipping.peek() == ""


def test_pipe_that_gives_a_byte_at_a_time_is_read():
    data = gzip.compress(json.dumps(shapes.chat()).encode("utf-16"))
    [record] = read_stream(Pipe(bytes([byte]) for byte in data), "stdin")
    assert calls_of(record) == CALLS


def test_folder_gives_its_json_files_and_joins_a_trace_that_is_spread_over_them(tmp_path):
    (tmp_path / "day").mkdir()
    (tmp_path / "a.JSON").write_text(json.dumps(episode("a")))
    (tmp_path / "b.jsonl").write_text(lines(shapes.genai()[:3]))
    (tmp_path / "day" / "c.jsonl.gz").write_bytes(gzip.compress(lines(shapes.genai()[3:]).encode()))
    (tmp_path / "._a.json").write_bytes(b"\x00\x05")
    (tmp_path / "notes.txt").write_text("Not an episode.")
    plain, traced = read_path(tmp_path)
    assert plain.metadata["source"] == f"{tmp_path.name}/a.JSON, line 1"
    assert calls_of(traced) == CALLS


def test_missing_file_and_empty_folder_are_rejected_with_the_cause(tmp_path):
    assert "No such file" in next(read_path(tmp_path / "gone.json")).reason
    assert "no .json" in next(read_path(tmp_path)).reason
