"""Figures for one set of episodes: pass^k with its interval, and the learning curve."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from statistics import NormalDist, fmean

MAX_K = 16
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, slots=True)
class Trial:
    """What the metrics need to know of one rated episode."""

    task: str
    passed: bool
    number: int | None = None
    halted: bool = False
    steps: int = 0


@dataclass(frozen=True, slots=True)
class Tally:
    """How often one task passed."""

    passed: int
    trials: int

    def __str__(self) -> str:
        return f"{self.passed}/{self.trials}"

    @property
    def rate(self) -> float:
        return self.passed / self.trials


@dataclass(frozen=True, slots=True)
class PassK:
    """The chance that k trials of a task all pass, with its 95% interval, over the tasks that have k trials."""

    k: int
    value: float
    low: float
    high: float
    tasks: int


@dataclass(frozen=True, slots=True)
class CurvePoint:
    """Where the tasks stand after one trial. The three rates add up to 1."""

    trial: int
    solved: int
    """Tasks that have passed in this trial or an earlier one."""
    success_rate: float
    fail_rate: float
    halted_rate: float
    """Unsolved tasks whose latest episode was halted."""
    average_steps: float
    """Of this trial's episodes."""


def tally(trials: Iterable[Trial]) -> dict[str, Tally]:
    """Count each task's trials and passes."""
    outcomes = defaultdict(list)
    for trial in trials:
        outcomes[trial.task].append(trial.passed)
    return {task: Tally(sum(passes), len(passes)) for task, passes in outcomes.items()}


def pass_hat_k(tallies: Collection[Tally]) -> list[PassK]:
    """Estimate pass^k for each k as tau-bench does: the mean over tasks of C(passed, k) / C(trials, k)."""
    estimates = []
    most_trials = max((each.trials for each in tallies), default=0)
    for k in range(1, min(most_trials, MAX_K) + 1):
        chances = [math.comb(each.passed, k) / math.comb(each.trials, k) for each in tallies if each.trials >= k]
        value = fmean(chances)
        estimates.append(PassK(k, value, *wilson_interval(value, len(chances)), tasks=len(chances)))
    return estimates


def wilson_interval(share: float, tasks: int) -> tuple[float, float]:
    """Give the 95% interval of a mean over tasks.

    Trials of one task are not independent, so each task counts once. A score between 0 and 1 varies no more than a
    coin with the same mean, so with several trials the interval errs on the wide side.
    """
    pull = _Z**2 / tasks
    centre = (share + pull / 2) / (1 + pull)
    reach = _Z * math.sqrt((share * (1 - share) + pull / 4) / tasks) / (1 + pull)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))


def learning_curve(trials: Iterable[Trial]) -> list[CurvePoint]:
    """Follow the tasks from trial to trial. A trial with no number comes after its task's previous one."""
    rounds = defaultdict(list)
    latest: dict[str, int] = {}
    for trial in trials:
        number = latest.get(trial.task, -1) + 1 if trial.number is None else trial.number
        latest[trial.task] = number
        rounds[number].append(trial)

    tasks = len(latest)
    solved: set[str] = set()
    halted: set[str] = set()
    curve = []
    for number, episodes in sorted(rounds.items()):
        for trial in episodes:
            if trial.passed:
                solved.add(trial.task)
            if trial.halted and trial.task not in solved:
                halted.add(trial.task)
            else:
                halted.discard(trial.task)
        point = CurvePoint(
            trial=number,
            solved=len(solved),
            success_rate=len(solved) / tasks,
            fail_rate=(tasks - len(solved) - len(halted)) / tasks,
            halted_rate=len(halted) / tasks,
            average_steps=fmean(trial.steps for trial in episodes),
        )
        curve.append(point)
    return curve
