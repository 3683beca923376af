import itertools
import json
from random import Random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluation.reports.metrics import MAX_K, Tally, Trial, learning_curve, pass_hat_k, tally, wilson_interval


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=1, max_size=6))
def test_pass_hat_k_equals_the_share_of_trial_subsets_that_all_pass(outcomes):
    trials = [Trial(str(task), passed) for task, passes in enumerate(outcomes) for passed in passes]

    estimates = pass_hat_k(tally(trials).values())

    assert [estimate.k for estimate in estimates] == list(range(1, max(map(len, outcomes)) + 1))
    for estimate in estimates:
        long_enough = [passes for passes in outcomes if len(passes) >= estimate.k]
        shares = [fmean(map(all, itertools.combinations(passes, estimate.k))) for passes in long_enough]
        assert estimate.value == pytest.approx(fmean(shares))
        assert estimate.tasks == len(long_enough)
        assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1


def test_pass_hat_k_of_nothing_is_empty_and_of_many_trials_is_capped():
    assert pass_hat_k([]) == []
    assert len(pass_hat_k([Tally(900, 1000)])) == MAX_K


def test_wilson_interval_matches_the_textbook_and_stays_open_when_every_task_passes():
    assert wilson_interval(81 / 263, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(1, 10) == pytest.approx((0.7225, 1), abs=1e-4)


def test_interval_covers_the_truth_when_tasks_differ_widely_in_difficulty():
    random = Random(1)
    truth = 3 / 8  # The mean of p squared, where p follows Beta(0.5, 0.5).

    def covered():
        chances = [random.betavariate(0.5, 0.5) for _ in range(30)]
        estimate = pass_hat_k([Tally(sum(random.random() < p for _ in range(4)), 4) for p in chances])[1]
        return estimate.low <= truth <= estimate.high

    assert fmean(covered() for _ in range(400)) >= 0.95


def test_curve_keeps_a_solved_task_solved_and_splits_the_rest_by_their_latest_episode():
    trials = [
        Trial("a", True, 0, steps=4),
        Trial("b", False, 0, halted=True, steps=10),
        Trial("c", False, 0, steps=4),
        Trial("d", False, 0, halted=True, steps=10),
        Trial("a", False, 1, halted=True, steps=9),
        Trial("b", True, 1, steps=3),
        Trial("d", False, 1, steps=6),
    ]

    rows = [(p.trial, p.success_rate, p.fail_rate, p.halted_rate, p.average_steps) for p in learning_curve(trials)]

    assert rows == [(0, 0.25, 0.25, 0.5, 7), (1, 0.5, 0.5, 0, 6)]


def test_curve_orders_numbered_trials_numerically_and_unnumbered_ones_by_arrival():
    trials = [Trial("a", True, 10), Trial("a", False, 2), Trial("b", False), Trial("b", True)]

    assert [(point.trial, point.solved) for point in learning_curve(trials)] == [(0, 0), (1, 1), (2, 1), (10, 2)]


def test_curve_of_the_reflexion_logs_gives_the_published_counts(shared):
    trials = [
        Trial(game["name"], game["is_success"], int(path.stem.rpartition("_")[2]))
        for path in (shared / "data/reflexion/alfworld_reflexion").glob("*.json")
        for game in json.loads(path.read_text())
    ]

    curve = learning_curve(trials)

    assert [point.solved for point in curve[:3]] == [84, 103, 111]
    assert (curve[10].trial, curve[10].solved, curve[10].success_rate) == (10, 130, 130 / 134)
