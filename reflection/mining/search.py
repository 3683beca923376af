"""A beam search for clauses: up to three atoms, of which a call must satisfy one."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from reflection.conditions.call_sets import CallSet
from reflection.mining.labels import Labels
from reflection.mining.spaces import Option, Scope
from reflection.mining.table import Table
from reflection.mining.terms import Family

MAX_ATOMS = 3
BEAM_WIDTH = 15
RELIABILITY = 0.9
"""The hypothesis that is weighed for each clause: a call that violates it is wrong this often."""
COST_WEIGHT = 0.75
"""Atoms overlap, so there are fewer real choices than their costs count."""
SAME_PASSAGE_COST = 2.0
OTHER_SOURCE_COST = 2.0

# An expected call vouches for its arguments, not for what was said and done before it.
_ABOUT_CONDUCT = (Family.CONSENT, Family.LOOKUP, Family.ORDER)


@dataclass(frozen=True, slots=True)
class Demands:
    """What a clause must show before it is considered at all."""

    tasks: int
    """In how many tasks it must block a suspect call."""
    right_tasks: int
    """In how many it must allow a right one. What a few right calls have in common is mostly chance."""
    exception_tasks: int
    """In how many tasks each further atom must save a right call."""
    precision: float
    score: float
    stands_out: bool = True
    """Whether the calls that it blocks must fare worse than the other calls of their own tools."""


@dataclass(frozen=True, slots=True)
class Clause:
    scope: Scope
    options: tuple[Option, ...]
    holds: CallSet
    fails: CallSet
    cost: float
    score: float = 0.0

    def innocent(self, labels: Labels) -> CallSet:
        """The calls that it would be wrong to block."""
        about_conduct = all(option.atom.claim.family in _ABOUT_CONDUCT for option in self.options)
        return labels.right if about_conduct else labels.right | labels.excused


def search(table: Table, scopes: Sequence[Scope], labels: Labels, demands: Demands) -> list[Clause]:
    """The clauses that meet the demands, the best first."""
    clauses = [clause for scope in scopes for clause in _Search(table, scope, labels, demands).clauses()]
    return sorted(clauses, key=lambda clause: -clause.score)


def choose(table: Table, clauses: Sequence[Clause], labels: Labels, demands: Demands) -> Iterator[Clause]:
    """Each clause that still meets the demands on the failures which better ones leave unexplained."""
    left = labels.suspect
    for clause in clauses:
        caught = table.episodes.count(clause.fails & left)
        harmed = table.episodes.count(clause.fails & clause.innocent(labels))
        is_new = 2 * caught >= table.episodes.count(clause.fails & labels.suspect)
        if is_new and table.tasks.count(clause.fails & left) >= demands.tasks and is_precise(caught, harmed, demands):
            yield clause
            left &= ~clause.fails


def is_precise(caught: int, harmed: int, demands: Demands) -> bool:
    return caught > 0 and caught >= demands.precision * (caught + harmed)


class _Search:
    def __init__(self, table: Table, scope: Scope, labels: Labels, demands: Demands) -> None:
        self._scope, self._demands, self._labels = scope, demands, labels
        self._episodes, self._tasks = table.episodes.count, table.tasks.count
        self._suspect = labels.suspect & scope.calls
        self._good = (labels.right | labels.excused) & scope.calls
        self._suspects_here, self._suspects_anywhere = self._episodes(self._suspect), self._episodes(labels.suspect)

    def clauses(self) -> Iterator[Clause]:
        options = [
            option
            for option in self._scope.options
            if self._tasks(option.atom.fails & self._suspect) >= self._demands.tasks
            and self._tasks(option.atom.holds & self._good) >= self._demands.exception_tasks
        ]
        cheapest = min([SAME_PASSAGE_COST, *(option.cost for option in options)])
        beam = [Clause(self._scope, (), holds=0, fails=self._scope.calls, cost=0.0)]
        for _ in range(MAX_ATOMS):
            promising = []
            for clause in self._extensions(beam, options):
                score, best_case, acceptable = self._weigh(clause)
                if acceptable:
                    yield replace(clause, score=score)
                if best_case > max(score, self._demands.score + COST_WEIGHT * cheapest):
                    promising.append((score + best_case, clause))
            beam = [clause for _, clause in heapq.nlargest(BEAM_WIDTH, promising, key=lambda pair: pair[0])]

    def _extensions(self, beam: list[Clause], options: list[Option]) -> list[Clause]:
        """The cheapest way to each set of blocked calls that one more atom can reach."""
        cheapest: dict[CallSet, Clause] = {}
        for clause in beam:
            suspect, good = clause.fails & self._suspect, clause.fails & self._good
            for option in options:
                if self._tasks(suspect & option.atom.fails) < self._demands.tasks:
                    continue
                if self._tasks(good & option.atom.holds) < self._demands.exception_tasks:
                    continue
                holds, fails = clause.holds | option.atom.holds, clause.fails & option.atom.fails
                cost = clause.cost + _added_cost(clause, option)
                if fails not in cheapest or cost < cheapest[fails].cost:
                    cheapest[fails] = Clause(self._scope, (*clause.options, option), holds, fails, cost)
        return list(cheapest.values())

    def _weigh(self, clause: Clause) -> tuple[float, float, bool]:
        """Its score, the score that it would have if exceptions saved every right call, and whether it will do."""
        innocent = clause.innocent(self._labels)
        caught, harmed = self._episodes(clause.fails & self._suspect), self._episodes(clause.fails & innocent)
        innocents_anywhere = self._labels.passed_count + self._episodes(innocent & ~self._labels.right)
        # Trials of one task repeat each other in part.
        independence = math.sqrt(self._tasks(clause.fails & self._suspect) / caught)
        cost = COST_WEIGHT * clause.cost
        score = independence * _evidence(caught, harmed, self._suspects_anywhere, innocents_anywhere) - cost
        best_case = independence * _evidence(caught, 0, self._suspects_anywhere, innocents_anywhere) - cost
        if score <= self._demands.score or not is_precise(caught, harmed, self._demands):
            return score, best_case, False
        # Any slice of a tool that usually goes wrong looks good against all episodes. It must beat that tool's own.
        innocents_here = self._episodes(innocent & self._scope.calls)
        stands_out = _evidence(caught, harmed, self._suspects_here, innocents_here) > cost
        allows_enough = 2 * harmed <= innocents_here and self._has_met_enough_right_calls(clause)
        return score, best_case, allows_enough and (stands_out or not self._demands.stands_out)

    def _has_met_enough_right_calls(self, clause: Clause) -> bool:
        """The more a clause forbids, the likelier it is to forbid some kind of right call that is not yet on record."""
        made = self._suspect | self._good
        breadth = (made & clause.fails).bit_count() / max(1, (made & clause.holds).bit_count())
        return self._tasks(self._good & clause.holds) >= self._demands.right_tasks * min(2, max(1, 2 * breadth))


def _added_cost(clause: Clause, option: Option) -> float:
    """An exception is more plausible where it is written beside the rest, or reads the same object."""
    if not clause.options:
        return option.cost
    if option.passages.intersection(*(other.passages for other in clause.options)):
        return min(option.cost, SAME_PASSAGE_COST)
    same_source = option.atom.claim.sources == clause.options[0].atom.claim.sources
    return option.cost + (0 if same_source else OTHER_SOURCE_COST)


@lru_cache(maxsize=65_536)
def _evidence(caught: int, harmed: int, suspects: int, innocents: int) -> float:
    """The log of how much likelier the outcomes are if the clause is a real rule than if it means nothing."""
    if caught * innocents <= harmed * suspects:
        return -1.0 - harmed
    blocked = caught * math.log(RELIABILITY) + harmed * math.log(1 - RELIABILITY)
    return blocked + _best_fit(suspects - caught, innocents - harmed) - _best_fit(suspects, innocents)


def _best_fit(one: int, other: int) -> float:
    if one <= 0 or other <= 0:
        return 0.0
    return one * math.log(one / (one + other)) + other * math.log(other / (one + other))
