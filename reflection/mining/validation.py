"""Two guards against coincidence: the search is run again on shuffled outcomes, and with tasks left out."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from reflection.conditions.call_sets import CallSet, union
from reflection.mining.labels import Labeller, Labels
from reflection.mining.search import Clause, Thresholds, choose, is_precise, search
from reflection.mining.search_spaces import SearchSpace
from reflection.mining.truth_table import Table

SHUFFLES = 39
SIGNIFICANCE = 0.1
FOLDS = 5
HELD_OUT_TASKS = 2
HELD_OUT_PRECISION = 2 / 3


@dataclass(frozen=True, slots=True)
class SearchSetup:
    """The inputs of a search, except for the outcomes."""

    table: Table
    spaces: Sequence[SearchSpace]
    labeller: Labeller
    thresholds: Thresholds

    def best_clauses(self, labels: Labels) -> list[Clause]:
        clauses = search(self.table, self.spaces, labels, self.thresholds)
        return list(choose(self.table, clauses, labels, self.thresholds))


def significant(setup: SearchSetup, clauses: list[Clause]) -> list[Clause]:
    """A permutation test: the clauses whose score the same search seldom reaches on shuffled outcomes."""
    if not clauses:
        return []
    # Only a shuffled result that scores as well as one of the clauses matters, which prunes most of the search.
    thresholds = replace(setup.thresholds, score=min(clause.score for clause in clauses) - 1e-9)
    best_by_chance = []
    for outcomes in _shuffles(setup):
        found = search(setup.table, setup.spaces, setup.labeller.label(outcomes), thresholds)
        best_by_chance += [each.score for each in found[:1]]
    return [
        clause
        for clause in clauses
        if 1 + sum(score >= clause.score for score in best_by_chance) <= SIGNIFICANCE * (1 + SHUFFLES)
    ]


def cross_validated(setup: SearchSetup, clauses: list[Clause], labels: Labels) -> Iterator[Clause]:
    """The clauses whose counterparts, found with some tasks left out, are precise on those tasks."""
    if not clauses:
        return
    table = setup.table
    folds = list(_folds(setup))
    for clause in clauses:
        blocked = union(_counterpart(clause, found, labels.suspect & ~unseen) & unseen for unseen, found in folds)
        caught, harmed = blocked & labels.suspect, blocked & clause.correct(labels)
        precise = is_precise(table.episodes.count(caught), table.episodes.count(harmed), HELD_OUT_PRECISION)
        if precise and table.tasks.count(caught) >= HELD_OUT_TASKS:
            yield clause


def _shuffles(setup: SearchSetup) -> Iterator[list[bool]]:
    """The outcomes, shuffled by whole tasks, since the trials of one task are not independent."""
    rated, shuffler = setup.table.rated, random.Random(0)
    trials = defaultdict(list)
    for index, episode in enumerate(rated):
        trials[episode.task].append(index)
    tasks = list(trials.values())
    places = list(chain.from_iterable(tasks))
    for _ in range(SHUFFLES):
        donors = chain.from_iterable(shuffler.sample(task, len(task)) for task in shuffler.sample(tasks, len(tasks)))
        yield [rated[donor].passed for _, donor in sorted(zip(places, donors, strict=True))]


def _folds(setup: SearchSetup) -> Iterator[tuple[CallSet, list[Clause]]]:
    """For each fold, the calls of its tasks and the clauses that are found without them."""
    table = setup.table
    tasks = sorted({episode.task for episode in table.rated})
    random.Random(0).shuffle(tasks)
    # With fewer tasks to learn from, a real rule has less support too.
    tasks_needed, right_tasks = setup.thresholds.tasks - 1, setup.thresholds.right_tasks - 1
    thresholds = replace(setup.thresholds, tasks=tasks_needed, right_tasks=right_tasks, stands_out=False)
    relaxed = replace(setup, thresholds=thresholds)
    for fold in range(FOLDS):
        left_out = set(tasks[fold::FOLDS])
        outcomes = [None if episode.task in left_out else episode.passed for episode in table.rated]
        held_out = union(table.of_task.get(task, 0) for task in left_out)
        yield held_out, relaxed.best_clauses(setup.labeller.label(outcomes))


def _counterpart(clause: Clause, found: list[Clause], suspect: CallSet) -> CallSet:
    """The calls blocked by the first found clause that blocks mostly the same suspect calls as this one."""
    ours = clause.fails & suspect
    for other in found:
        theirs = other.fails & suspect
        if 2 * (ours & theirs).bit_count() >= (ours | theirs).bit_count():
            return other.fails & clause.space.calls
    return 0
