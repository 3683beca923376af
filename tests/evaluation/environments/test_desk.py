from collections import Counter
from functools import partial
from random import Random

import pytest

from evaluation.environments import Task
from evaluation.environments.desk import SupportDesk, expected_calls
from memory.errors import RefusedError
from tests.evaluation.helpers import scripted_grade

DESK = SupportDesk()
PARENTS = {task.parent for task in DESK.tasks} - {""}
GAPS = {task.name for task in DESK.tasks if task.parent} | PARENTS
play = partial(scripted_grade, DESK)


class Careful(Random):
    def random(self):
        return 0.99


def test_each_of_three_gaps_has_a_parent_to_train_on_and_three_sisters_held_out():
    assert len(PARENTS) == 3
    for parent in PARENTS:
        family = {task.sister: task.split for task in DESK.tasks if parent in (task.name, task.parent)}
        assert family == {"": "train", "simplified": "test", "different_instance": "test", "complex": "test"}


def test_a_careful_agent_with_the_written_policy_fails_exactly_the_gaps():
    assert {task.name for task in DESK.tasks if not play(task, Careful()).passed} == GAPS


def test_a_careful_agent_with_the_true_policy_passes_everything():
    assert [task.name for task in DESK.tasks if not play(task, Careful(), oracle=True).passed] == []


def test_making_a_tasks_expected_calls_passes_it():
    for task in DESK.tasks:
        attempt = DESK.start(task)
        for call in expected_calls(task):
            attempt.call(call.tool, call.args)

        assert attempt.grade().passed, task.name


def test_the_scripted_agent_slips_on_some_seeds_and_repeats_itself_on_the_same_seed():
    def outcomes():
        return [play(Task("old-refund-1"), Random(seed)).passed for seed in range(20)]

    assert outcomes() == outcomes()
    assert set(outcomes()) == {True, False}


def test_an_agent_that_does_nothing_passes_only_the_requests_to_decline():
    assert Counter(DESK.start(task).grade().passed for task in DESK.tasks if task.split == "test") == {
        True: 4,
        False: 12,
    }


@pytest.mark.parametrize(
    ("calls", "passed"),
    [
        ([("refund_order", 49)], True),
        ([("refund_order", 40), ("refund_order", 9)], True),
        ([("refund_order", 48)], False),
        ([("refund_order", 49), ("refund_order", 49)], False),
        ([("refund_order", 49), ("send_voucher", 10)], False),
    ],
)
def test_grading_looks_at_the_final_state_and_explains_each_failure(calls, passed):
    attempt = DESK.start(Task("refund-1"))
    for tool, amount in calls:
        attempt.call(tool, {"order_id": "A401", "amount": amount})

    grade = attempt.grade()

    assert (grade.passed, bool(grade.explanation)) == (passed, not passed)


@pytest.mark.parametrize(
    ("tool", "args", "error"),
    [
        ("delete_order", {"order_id": "A403"}, "there is no tool delete_order"),
        ("get_order", {"order_id": "A401"}, "there is no order A401"),
        ("refund_order", {"order_id": "A403"}, "amount must be a number"),
        ("refund_order", {"order_id": "A403", "amount": True}, "amount must be a number"),
        ("refund_order", {"order_id": "A403", "amount": float("nan")}, "amount must be more than 0"),
        ("exchange_item", {"order_id": "A403", "size": 3}, "size must be a string"),
    ],
)
def test_a_bad_call_is_answered_with_its_cause_and_changes_nothing(tool, args, error):
    attempt = DESK.start(Task("old-refund-1"))

    assert attempt.call(tool, args) == f"Error: {error}"
    assert attempt.grade().passed


def test_only_keeps_the_tasks_that_fit_and_refuses_a_pattern_that_fits_none():
    assert [task.name for task in SupportDesk(only="late-*-complex, refund-?").tasks] == [
        "late-but-kept-complex",
        "refund-1",
        "refund-2",
    ]
    with pytest.raises(RefusedError, match="No task of the desk fits 'refund'"):
        SupportDesk(only="refund-1,refund")
