import json
from collections import Counter
from datetime import UTC, datetime

import pytest

from governance.constraints.compiler import compile_require
from governance.constraints.replay import example_from, facts_from, replay
from memory.episodes.records import Call
from memory.episodes.transcripts import index_calls
from memory.errors import RefusedError
from memory.formats.times import parse_time
from memory.readers import read_path
from mpr_client._engine import UNPARSED, Condition

NOW = datetime(2024, 5, 15, 15, tzinfo=UTC)


def call(position, step, result_step, status="ok", tool="get", args=...):
    args = {"n": position} if args is ... else args
    result = None if result_step is None else json.dumps({"kind": "order", "n": position})
    fields = {"args": args, "args_text": "{oops", "result_text": result, "result_step": result_step}
    return Call(position=position, step=step, tool=tool, status=status, **fields)


CALLS = [
    call(0, 2, 3),
    call(1, 2, 4, "failed"),
    call(2, 2, 5, "blocked"),
    call(3, 2, 9),
    call(4, 7, None, "pending"),
    call(5, 10, 11, tool="put", args=None),
    call(6, 12, 13),
]
MESSAGES = [{"role": "user" if step in (1, 8) else "assistant", "content": f"step {step}"} for step in range(1, 14)]


def summary(facts):
    """Each earlier `get` with whether its result is known, the newest result seen, and the other facts."""
    earlier = {entry["args"]["n"]: entry["result"].resolve() is not None for entry in facts.history.calls("get")}
    newest = facts.history.seen("kind", "order")
    return earlier, newest and newest["n"], facts.args, facts.user_message, facts.context, facts.now


def test_each_call_sees_only_the_results_that_came_before_its_step():
    assert [summary(facts)[:2] for _, facts in replay(CALLS)] == [
        ({}, None),
        ({0: False}, None),
        ({0: False, 1: False}, None),
        ({0: False, 1: False}, None),
        ({0: True, 3: False}, 0),
        ({0: True, 3: True, 4: False}, 3),
        ({0: True, 3: True, 4: False}, 5),
    ]


def test_replay_of_one_tool_gives_its_calls_with_the_facts_of_the_whole_episode():
    replayed = replay(CALLS, tool="put", context={"tier": 1}, now=NOW, messages=MESSAGES)
    assert [(each.position, summary(facts)) for each, facts in replayed] == [
        (5, ({0: True, 3: True, 4: False}, 3, UNPARSED, "step 8", {"tier": 1}, NOW))
    ]


def test_user_message_is_the_latest_before_each_call():
    assert [facts.user_message for _, facts in replay(CALLS, messages=MESSAGES)] == ["step 1"] * 5 + ["step 8"] * 2
    assert {facts.user_message for _, facts in replay(CALLS)} == {None}


def test_example_from_a_recorded_call_gives_the_facts_that_replay_gave():
    given = {"context": {"tier": 1}, "now": NOW, "messages": MESSAGES}
    for each, facts in replay(CALLS, **given):
        example = json.loads(json.dumps(example_from(CALLS, each, **given)))
        assert summary(facts_from(example)) == summary(facts)


@pytest.mark.parametrize(
    ("payload", "args"),
    [
        ({}, {}),
        ({"args": '{"n": 1}'}, {"n": 1}),
        ({"args": "{oops"}, UNPARSED),
        ({"args": "[]"}, UNPARSED),
        ({"args": None}, UNPARSED),
    ],
)
def test_arguments_may_be_absent_or_the_models_own_text(payload, args):
    assert facts_from(payload).args == args


@pytest.mark.parametrize(
    ("payload", "field"),
    [
        ([], ""),
        ({"args": [1]}, "args"),
        ({"context": []}, "context"),
        ({"user_message": 1}, "user_message"),
        ({"now": "soon"}, "now"),
        ({"history": {}}, "history"),
        ({"history": [{"tool": "a"}, 1]}, "history[1]"),
        ({"history": [{"args": {}}]}, "history[0].tool"),
        ({"history": [{"tool": "a", "args": 1}]}, "history[0].args"),
        ({"history": [{"tool": "a", "status": ["ok"]}]}, "history[0].status"),
    ],
)
def test_malformed_payload_is_refused_with_its_field(payload, field):
    with pytest.raises(RefusedError) as refusal:
        facts_from(payload)
    assert refusal.value.field == field


def backtest(constraint, episodes, now):
    condition = Condition(compile_require(constraint["require"]))
    counts = Counter()
    for passed, calls in episodes:
        blocked = False
        for each, facts in replay(calls, tool=constraint["tool"], now=now):
            verdict = condition.verdict(facts)
            assert condition.verdict(facts_from(example_from(calls, each, now=now))) == verdict
            counts.update(["calls", verdict])
            if verdict != "satisfied":
                assert condition.explain(facts)
                counts["refused_anyway"] += each.status == "failed"
                blocked = blocked or each.status != "failed"
        counts[f"{'passed' if passed else 'failed'}_episodes_blocked"] += blocked
    return {name: counts[name] for name in constraint["expect"]}


def test_replay_of_public_episodes_gives_the_counts_that_cel_gave(shared):
    for case in json.loads((shared / "cases/backtests.json").read_text("utf-8")):
        episodes = [
            (record.reward >= 1, index_calls(record.messages)) for record in read_path(shared / case["episodes"])
        ]
        for constraint in case["constraints"]:
            assert backtest(constraint, episodes, parse_time(case["now"])) == constraint["expect"], constraint["name"]
