import itertools
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluation.reports.metrics import Tally
from evaluation.reports.run_comparison import difference, gap_closed, sign_flip_test


def run(**passes):
    return {task: Tally(passed, 4) for task, passed in passes.items()}


def test_difference_sorts_shared_tasks_by_how_they_moved_and_ignores_the_others():
    before = run(fixed=1, broken=4, better=0, worse=3, same=2, dropped=4)
    after = run(fixed=4, broken=3, better=2, worse=0, same=2, new=0)

    found = difference(before, after)

    for kind in ("fixed", "broken", "better", "worse"):
        assert [change.task for change in getattr(found, kind)] == [kind]
    assert (found.tasks, found.before, found.after) == (5, 0.5, 0.55)
    assert found.could_be_noise


def test_difference_of_runs_with_no_shared_task_is_none():
    assert difference(run(a=1), run(b=1)) is None


@pytest.mark.parametrize(("fixed", "noise"), [(5, True), (6, False)])
def test_difference_takes_six_fixed_tasks_to_rule_out_noise(fixed, noise):
    tasks = [f"task{number}" for number in range(fixed)]

    assert difference(run(**dict.fromkeys(tasks, 0)), run(**dict.fromkeys(tasks, 4))).could_be_noise is noise


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(-12, 12), max_size=8))
def test_sign_flip_test_equals_trying_every_choice_of_signs(twelfths):
    totals = (sum(choice) for choice in itertools.product(*((move, -move) for move in twelfths)))
    expected = fmean(abs(total) >= abs(sum(twelfths)) for total in totals)

    assert sign_flip_test([move / 12 for move in twelfths]) == pytest.approx(expected)


def test_sign_flip_test_on_many_tasks_stays_near_the_exact_binomial():
    assert sign_flip_test([1] * 530 + [-1] * 470) == pytest.approx(0.0620, abs=0.005)


def test_gap_closed_is_the_share_of_the_way_to_the_oracle_on_tasks_that_all_three_have():
    assert gap_closed(baseline=run(a=0, b=4), run=run(a=3, b=4, c=0), oracle=run(a=4, b=4, c=4)) == 0.75


def test_gap_closed_is_none_when_the_oracle_is_no_better():
    assert gap_closed(baseline=run(a=2), run=run(a=3), oracle=run(a=2)) is None
