"""How two runs differ on the tasks that they share, and whether that could be noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from evaluation.reports.metrics import Tally
from memory.natural_sort import natural_key

NOISE_LEVEL = 0.05
_EXACT_UP_TO = 200
_GRID = 840  # Any pass rate over 1 to 8 trials is a whole number of 840ths; others are rounded to one.

Tallies = Mapping[str, Tally]


@dataclass(frozen=True, slots=True)
class TaskChange:
    """A task whose pass rate moved."""

    task: str
    before: Tally
    after: Tally


@dataclass(frozen=True, slots=True)
class Difference:
    """Two runs, task by task."""

    tasks: int
    """How many tasks both runs have. The rest take no part."""
    before: float
    after: float
    fixed: list[TaskChange]
    """Failed at least once before, and now always pass."""
    broken: list[TaskChange]
    """Always passed before, and now fail at least once."""
    better: list[TaskChange]
    """Pass more often, but still not always."""
    worse: list[TaskChange]
    """Failed before too, and now fail more often."""
    p_value: float

    @property
    def change(self) -> float:
        return self.after - self.before

    @property
    def could_be_noise(self) -> bool:
        return self.p_value >= NOISE_LEVEL


def difference(before: Tallies, after: Tallies) -> Difference | None:
    """Compare two runs, or return None if they share no task."""
    pairs = [TaskChange(task, before[task], after[task]) for task in sorted(before, key=natural_key) if task in after]
    if not pairs:
        return None
    risen = [pair for pair in pairs if pair.after.rate > pair.before.rate]
    fallen = [pair for pair in pairs if pair.after.rate < pair.before.rate]
    return Difference(
        tasks=len(pairs),
        before=fmean(pair.before.rate for pair in pairs),
        after=fmean(pair.after.rate for pair in pairs),
        fixed=[pair for pair in risen if pair.after.rate == 1],
        broken=[pair for pair in fallen if pair.before.rate == 1],
        better=[pair for pair in risen if pair.after.rate < 1],
        worse=[pair for pair in fallen if pair.before.rate < 1],
        p_value=sign_flip_test([pair.after.rate - pair.before.rate for pair in pairs]),
    )


def sign_flip_test(changes: Sequence[float]) -> float:
    """Give the chance of a total change this large, either way, if each task's change had a random sign.

    With one trial a task this is McNemar's exact test. Past 200 changed tasks the normal approximation serves.
    """
    moves = [move for change in changes if (move := round(change * _GRID))]
    if not moves:
        return 1.0
    if len(moves) > _EXACT_UP_TO:
        return math.erfc(abs(sum(moves)) / math.sqrt(2 * sum(move**2 for move in moves)))
    unit = math.gcd(*moves)
    chances = np.ones(1)  # chances[n] is the chance that the moves given a plus sign add up to n units.
    for move in moves:
        size = abs(move) // unit
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    smaller_side = (sum(abs(move) for move in moves) - abs(sum(moves))) // (2 * unit)
    return min(1.0, 2 * float(chances[: smaller_side + 1].sum()))


def gap_closed(*, baseline: Tallies, run: Tallies, oracle: Tallies) -> float | None:
    """Give the run's share of the way from baseline to oracle, or None if the oracle is no better than the baseline."""
    shared = [task for task in run if task in baseline and task in oracle]
    gap = math.fsum(oracle[task].rate - baseline[task].rate for task in shared)
    if gap < 1e-9:
        return None
    return math.fsum(run[task].rate - baseline[task].rate for task in shared) / gap
