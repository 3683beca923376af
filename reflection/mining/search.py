"""A beam search for clauses: up to three atoms, of which a call must satisfy one."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from reflection.conditions.call_sets import CallSet
from reflection.mining.labels import Labels
from reflection.mining.search_spaces import Option, SearchSpace
from reflection.mining.terms import Aspect
from reflection.mining.truth_table import Table

MAX_ATOMS = 3
BEAM_WIDTH = 15
RELIABILITY = 0.9
"""The assumed share of a real rule's violations that are wrong calls."""
COST_WEIGHT = 0.75
"""Atoms overlap, so there are fewer real choices than their costs count."""
SAME_PASSAGE_COST = 2.0
OTHER_SOURCE_COST = 2.0

# An expected call shows that its arguments were right, but not what had to come before it.
_ABOUT_HISTORY = (Aspect.CONSENT, Aspect.LOOKUP, Aspect.ORDER)


@dataclass(frozen=True, slots=True)
class Thresholds:
    """The least support that a clause needs."""

    tasks: int
    """In how many tasks it must block a suspect call."""
    right_tasks: int
    """In how many it must allow a right one. What a few right calls have in common is mostly chance."""
    exception_tasks: int
    """In how many tasks each further atom must save a right call."""
    precision: float
    score: float
    stands_out: bool = True
    """Whether the calls that it blocks must be suspect more often than the other calls of the same tools."""


@dataclass(frozen=True, slots=True)
class Clause:
    space: SearchSpace
    options: tuple[Option, ...]
    holds: CallSet
    fails: CallSet
    cost: float
    score: float = 0.0

    def correct(self, labels: Labels) -> CallSet:
        """The calls that it would be wrong to block."""
        about_history = all(option.atom.predicate.aspect in _ABOUT_HISTORY for option in self.options)
        return labels.right if about_history else labels.right | labels.excused


def search(table: Table, spaces: Sequence[SearchSpace], labels: Labels, thresholds: Thresholds) -> list[Clause]:
    """The clauses that meet the thresholds, the best first."""
    clauses = [clause for space in spaces for clause in _Search(table, space, labels, thresholds).clauses()]
    return sorted(clauses, key=lambda clause: -clause.score)


def choose(table: Table, clauses: Sequence[Clause], labels: Labels, thresholds: Thresholds) -> Iterator[Clause]:
    """Greedy cover: each clause that meets the thresholds on the suspect calls that better clauses leave."""
    left = labels.suspect
    for clause in clauses:
        caught = table.episodes.count(clause.fails & left)
        harmed = table.episodes.count(clause.fails & clause.correct(labels))
        is_new = 2 * caught >= table.episodes.count(clause.fails & labels.suspect)
        has_support = table.tasks.count(clause.fails & left) >= thresholds.tasks
        if is_new and has_support and is_precise(caught, harmed, thresholds.precision):
            yield clause
            left &= ~clause.fails


def is_precise(caught: int, harmed: int, precision: float) -> bool:
    return caught > 0 and caught >= precision * (caught + harmed)


class _Search:
    def __init__(self, table: Table, space: SearchSpace, labels: Labels, thresholds: Thresholds) -> None:
        self._space, self._thresholds, self._labels = space, thresholds, labels
        self._episodes, self._tasks = table.episodes.count, table.tasks.count
        self._suspect = labels.suspect & space.calls
        self._good = (labels.right | labels.excused) & space.calls
        self._suspects_here, self._suspects_anywhere = self._episodes(self._suspect), self._episodes(labels.suspect)

    def clauses(self) -> Iterator[Clause]:
        options = [
            option
            for option in self._space.options
            if self._tasks(option.atom.fails & self._suspect) >= self._thresholds.tasks
            and self._tasks(option.atom.holds & self._good) >= self._thresholds.exception_tasks
        ]
        cheapest = min([SAME_PASSAGE_COST, *(option.cost for option in options)])
        beam = [Clause(self._space, (), holds=0, fails=self._space.calls, cost=0.0)]
        for _ in range(MAX_ATOMS):
            promising = []
            for clause in self._extensions(beam, options):
                score, best_case, acceptable = self._weigh(clause)
                if acceptable:
                    yield replace(clause, score=score)
                if best_case > max(score, self._thresholds.score + COST_WEIGHT * cheapest):
                    promising.append((score + best_case, clause))
            beam = [clause for _, clause in heapq.nlargest(BEAM_WIDTH, promising, key=lambda pair: pair[0])]

    def _extensions(self, beam: list[Clause], options: list[Option]) -> list[Clause]:
        """The beam's clauses with one more atom each, keeping the cheapest for each set of blocked calls."""
        cheapest: dict[CallSet, Clause] = {}
        for clause in beam:
            suspect, good = clause.fails & self._suspect, clause.fails & self._good
            for option in options:
                if self._tasks(suspect & option.atom.fails) < self._thresholds.tasks:
                    continue
                if self._tasks(good & option.atom.holds) < self._thresholds.exception_tasks:
                    continue
                holds, fails = clause.holds | option.atom.holds, clause.fails & option.atom.fails
                cost = clause.cost + _added_cost(clause, option)
                if fails not in cheapest or cost < cheapest[fails].cost:
                    cheapest[fails] = Clause(self._space, (*clause.options, option), holds, fails, cost)
        return list(cheapest.values())

    def _weigh(self, clause: Clause) -> tuple[float, float, bool]:
        """The clause's score, its best score with further exceptions, and whether it meets the thresholds."""
        correct = clause.correct(self._labels)
        caught, harmed = self._episodes(clause.fails & self._suspect), self._episodes(clause.fails & correct)
        correct_anywhere = self._labels.passed_count + self._episodes(correct & ~self._labels.right)
        # Trials of one task repeat each other in part.
        independence = math.sqrt(self._tasks(clause.fails & self._suspect) / caught)
        cost = COST_WEIGHT * clause.cost
        score = independence * _log_likelihood_ratio(caught, harmed, self._suspects_anywhere, correct_anywhere) - cost
        best_case = independence * _log_likelihood_ratio(caught, 0, self._suspects_anywhere, correct_anywhere) - cost
        if score <= self._thresholds.score or not is_precise(caught, harmed, self._thresholds.precision):
            return score, best_case, False
        # Any subset of a tool that often fails scores well against all episodes, so compare within the tool too.
        correct_here = self._episodes(correct & self._space.calls)
        stands_out = _log_likelihood_ratio(caught, harmed, self._suspects_here, correct_here) > cost
        allows_enough = 2 * harmed <= correct_here and self._allows_enough_tasks(clause)
        return score, best_case, allows_enough and (stands_out or not self._thresholds.stands_out)

    def _allows_enough_tasks(self, clause: Clause) -> bool:
        """Whether it allows right calls in enough tasks. The more calls it blocks, the more tasks it needs."""
        made = self._suspect | self._good
        breadth = (made & clause.fails).bit_count() / max(1, (made & clause.holds).bit_count())
        return self._tasks(self._good & clause.holds) >= self._thresholds.right_tasks * min(2, max(1, 2 * breadth))


def _added_cost(clause: Clause, option: Option) -> float:
    """The cost of adding an atom: less if one passage states both, and more if it reads another object."""
    if not clause.options:
        return option.cost
    if option.passages.intersection(*(other.passages for other in clause.options)):
        return min(option.cost, SAME_PASSAGE_COST)
    same_source = option.atom.predicate.sources == clause.options[0].atom.predicate.sources
    return option.cost + (0 if same_source else OTHER_SOURCE_COST)


@lru_cache(maxsize=65_536)
def _log_likelihood_ratio(caught: int, harmed: int, suspects: int, correct_count: int) -> float:
    """The log of the outcomes' likelihood if the clause is a real rule, over that if it is not."""
    if caught * correct_count <= harmed * suspects:
        return -1.0 - harmed
    blocked = caught * math.log(RELIABILITY) + harmed * math.log(1 - RELIABILITY)
    allowed = _max_log_likelihood(suspects - caught, correct_count - harmed)
    return blocked + allowed - _max_log_likelihood(suspects, correct_count)


def _max_log_likelihood(one: int, other: int) -> float:
    if one <= 0 or other <= 0:
        return 0.0
    return one * math.log(one / (one + other)) + other * math.log(other / (one + other))
