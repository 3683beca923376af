import json
import pickle
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governance.constraints.compiler import compile_require
from mpr_client._engine import MISSING_HISTORY, UNPARSED, Condition, Facts, History, history
from tests.sdk.engine.helpers import history_of, verdict

ORDER = "seen('id', args.id).status == 'new'"


def test_seen_gives_the_newest_result_and_its_first_object_in_document_order():
    older = {"id": 1, "status": "old"}
    newer = {"a": [{"b": {"id": 1, "status": "new", "copy": older}}], "z": older}
    assert verdict(ORDER, {"id": 1}, [("get", {}, older), ("list", {}, json.dumps(newer))]) == "satisfied"


@pytest.mark.parametrize("status", ["failed", "blocked", "pending"])
def test_seen_ignores_calls_that_are_not_ok(status):
    assert verdict("seen('id', 1) == null", calls=[("get", {"id": 1}, {"id": 1}, status)]) == "satisfied"


@pytest.mark.parametrize(
    ("held", "wanted", "found"), [(1, 1.0, True), (1, True, False), ("1", 1, False), ([1], [1.0], True)]
)
def test_seen_compares_as_cel_does(held, wanted, found):
    expected = "satisfied" if found else "violated"
    assert verdict("seen('id', args.id) != null", {"id": wanted}, [("get", {}, {"id": held})]) == expected


def test_seen_and_calls_take_computed_names():
    calls = [("get", {}, '{"code": "A"}')]
    assert verdict("['id', 'code'].exists(key, seen(key, 'A') != null)", calls=calls) == "satisfied"
    assert verdict("['put', 'get'].all(tool, size(calls(tool)) == 0)", calls=calls) == "violated"


def test_calls_lists_ok_and_pending_calls_oldest_first_with_results_parsed():
    calls = [
        ("pay", {"n": 1}, '{"paid": true}'),
        ("pay", {"n": 2}, "Error: declined"),
        ("pay", {"n": 3}, "denied", "blocked"),
        ("other", {"n": 4}),
        ("pay", {"n": 5}, "early", "pending"),
        ("pay", {"n": 6}, "done"),
    ]
    expected = [{"n": 1}, {"paid": True}], [{"n": 5}, None], [{"n": 6}, "done"]
    listed = [{"args": args, "result": result} for args, result in expected]
    assert verdict("calls('pay') == args.listed", {"listed": listed}, calls) == "satisfied"


def test_earlier_call_with_unparsed_arguments_counts_but_cannot_be_read():
    assert verdict("size(calls('pay')) == 1", calls=[("pay", UNPARSED)]) == "satisfied"
    assert verdict("!calls('pay').exists(c, has(c.args.id))", calls=[("pay", UNPARSED)]) == "unknown"
    assert pickle.loads(pickle.dumps(UNPARSED)) is UNPARSED


def test_pending_call_that_fails_stops_counting():
    calls = History()
    first, second = calls.add("pay", {"n": 1}, status="pending"), calls.add("pay", {"n": 2}, status="pending")
    calls.finish(first, "Error: declined")
    calls.finish(second, "paid")
    assert [call["args"] for call in calls.calls("pay")] == [{"n": 2}]


def test_unknown_status_or_a_second_finish_is_refused_and_changes_nothing():
    calls = History()
    with pytest.raises(ValueError, match="ok, failed, blocked, pending"):
        calls.add("pay", {}, status="done")
    with pytest.raises(ValueError, match="already finished"):
        calls.finish(calls.add("pay", {}), "Error")
    assert len(calls) == len(calls.calls("pay")) == 1


@pytest.mark.parametrize(("depth", "expected"), [(63, "satisfied"), (64, "unknown"), (100_000, "unknown")])
def test_result_nested_past_the_limit_cannot_be_read(depth, expected):
    assert verdict("seen('id', 1) != null", calls=[("get", {}, "[" * depth + '{"id": 1}' + "]" * depth)]) == expected


def test_results_that_cannot_hold_the_value_are_never_parsed():
    calls = [("get", {}, json.dumps({"id": f"order-{n}.", "status": "new"})) for n in range(100)]
    with patch.object(history, "ParsedResult", wraps=history.ParsedResult) as parse:
        assert verdict("size(calls('get')) == 100", calls=calls) == "satisfied"
        assert parse.call_count == 0
        assert verdict(ORDER, {"id": "order-7."}, calls) == "satisfied"
        assert parse.call_count == 1


def test_lookups_in_a_long_episode_visit_each_result_a_bounded_number_of_times():
    calls = History()
    with patch.object(history.Entry, "may_hold", autospec=True, return_value=True) as visit:
        for n in range(500):
            calls.add("get", {}, {"id": n})
            assert calls.seen("id", 0) == {"id": 0}
    assert visit.call_count < 600


KEYS = st.sampled_from(["id", "é"])
SCALARS = st.sampled_from([None, True, False, 0, 1, 1.0, "a", "é", 'a"/\n'])
RESULTS = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=4)
FORMS = st.sampled_from([lambda value: value, json.dumps, lambda value: json.dumps(value, ensure_ascii=False)])


def first_holder(value, key, wanted):
    held = value.get(key, ...) if isinstance(value, dict) else ...
    if held == wanted and isinstance(held, bool) == isinstance(wanted, bool):
        return value
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return next(filter(None, (first_holder(child, key, wanted) for child in children)), None)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(RESULTS, FORMS), max_size=8), st.randoms(use_true_random=True))
def test_seen_agrees_with_a_plain_search_in_whatever_order_calls_finish(results, random):
    calls = History()
    waiting = [(place, calls.add("get", {}, status="pending")) for place in range(len(results))]
    random.shuffle(waiting)
    finished = {}
    for place, handle in waiting:
        value, form = results[place]
        finished[place] = {"place": place, "id": random.choice([1, "a", True]), "inner": value}
        calls.finish(handle, form(finished[place]))
        newest_first = [finished[place] for place in sorted(finished, reverse=True)]
        for _ in range(6):
            key, wanted = random.choice(["id", "é"]), random.choice([None, True, 1, "a", "é", 'a"/\n'])
            assert calls.seen(key, wanted) == first_holder(newest_first, key, wanted)


def test_history_indexed_as_results_come_in_answers_without_reading_them_again():
    indexed = History()
    for status in ("old", "new"):
        indexed.add("get", {}, json.dumps({"orders": [{"id": 1, "status": status}]}))
        indexed.index(["id"])

    with patch.object(history.Entry, "objects", side_effect=AssertionError):
        assert indexed.seen("id", 1)["status"] == "new"


def test_history_has_every_call_in_order_with_its_status():
    calls = [
        ("a", {"n": 1}, '{"ok": true}'),
        ("b", {}, "Error: no"),
        ("c", {}, "No.", "blocked"),
        ("d", {}, 1, "pending"),
    ]
    due = [
        {"tool": "a", "args": {"n": 1}, "result": {"ok": True}, "status": "ok"},
        {"tool": "b", "args": {}, "result": "Error: no", "status": "failed"},
        {"tool": "c", "args": {}, "result": None, "status": "blocked"},
        {"tool": "d", "args": {}, "result": None, "status": "pending"},
    ]
    assert verdict("history == args.due", {"due": due}, calls) == "satisfied"


def test_history_that_was_read_follows_calls_as_they_start_and_finish():
    statuses = Condition(compile_require("history.map(c, c.status) == args.due"))
    earlier = History()
    first = earlier.start("a", {})
    assert statuses.verdict(Facts({"due": ["pending"]}, earlier)) == "satisfied"

    denied = earlier.block("a", {})
    earlier.finish(first, "Error: no")
    assert statuses.verdict(Facts({"due": ["failed", "blocked"]}, earlier)) == "satisfied"
    assert (
        statuses.verdict(Facts({"due": ["pending", "blocked"]}, earlier.rewound(pending={first, denied}, unmade=())))
        == "satisfied"
    )


@pytest.mark.parametrize(
    ("require", "expected"),
    [
        ("history.exists(c, c.tool == 'get')", "satisfied"),
        ("history.all(c, c.tool != 'get')", "violated"),
        ("!history.exists(c, c.tool == 'pay')", "unknown"),
        ("size(history) < 9", "unknown"),
        ("size(history.filter(c, c.status == 'failed')) < 3", "unknown"),
        ("seen('id', 1, 'get') != null", "satisfied"),
        ("seen('id', 1, 'list') == null", "unknown"),
    ],
)
def test_what_lost_calls_could_decide_is_unknown(require, expected):
    assert verdict(require, calls=[(MISSING_HISTORY, {}), ("get", {}, {"id": 1})]) == expected


@pytest.mark.parametrize("written", ["refund", "mcp_shop__refund"])
def test_tool_with_two_names_goes_by_the_one_that_the_condition_has(written):
    require = f"tool == '{written}' && history[0].tool == tool"
    assert verdict(require, calls=[("mcp_shop__refund", {})], tool="mcp_shop__refund") == "satisfied"


def test_tool_is_unknown_where_none_was_supplied():
    assert verdict("tool != 'refund'") == "unknown"


@pytest.mark.parametrize("indexed", [[], [("id", "get"), "id"]])
@pytest.mark.parametrize("tool", ["'get'", "args.tool"])
def test_seen_in_one_tools_results_is_not_hidden_by_anothers(indexed, tool):
    earlier = history_of(("get", {}, {"id": 1, "total": 5}), ("tag", {}, {"id": 1}), ("tag", {}, '{"id": 2, "cut'))
    earlier.index(indexed)
    require = f"seen('id', 1, {tool}).total == 5 && seen('id', 2, {tool}) == null && !has(seen('id', 1).total)"
    assert Condition(compile_require(require)).verdict(Facts({"tool": "get"}, earlier)) == "satisfied"
