"""Two guards against coincidence: the search is run again on shuffled outcomes, and with tasks left out."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from reflection.conditions.call_sets import CallSet, union
from reflection.mining.labels import Labeller, Labels
from reflection.mining.search import Clause, Demands, choose, is_precise, search
from reflection.mining.spaces import Scope
from reflection.mining.table import Table

SHUFFLES = 39
SIGNIFICANCE = 0.1
FOLDS = 5
HELD_OUT_TASKS = 2
HELD_OUT_PRECISION = 2 / 3


@dataclass(frozen=True, slots=True)
class Study:
    """All that a search needs but the outcomes."""

    table: Table
    scopes: Sequence[Scope]
    labeller: Labeller
    demands: Demands

    @property
    def outcomes(self) -> list[bool | None]:
        return [episode.passed for episode in self.table.rated]

    def findings(self, labels: Labels) -> list[Clause]:
        return list(choose(self.table, search(self.table, self.scopes, labels, self.demands), labels, self.demands))


def beyond_chance(study: Study, clauses: list[Clause]) -> list[Clause]:
    """The clauses whose score the same search seldom reaches on shuffled outcomes."""
    if not clauses:
        return []
    # Only a rival that scores as well as one of the clauses matters, which spares most of the search.
    demands = replace(study.demands, score=min(clause.score for clause in clauses) - 1e-9)
    best_by_chance = []
    for outcomes in _shuffles(study):
        rivals = search(study.table, study.scopes, study.labeller.label(outcomes), demands)
        best_by_chance += [rival.score for rival in rivals[:1]]
    return [
        clause
        for clause in clauses
        if 1 + sum(score >= clause.score for score in best_by_chance) <= SIGNIFICANCE * (1 + SHUFFLES)
    ]


def confirmed_on_other_tasks(study: Study, clauses: list[Clause], labels: Labels) -> Iterator[Clause]:
    """The clauses whose like is found without some tasks, and then proves right on those tasks."""
    if not clauses:
        return
    table = study.table
    folds = list(_folds(study))
    for clause in clauses:
        blocked = union(_counterpart(clause, found, labels.suspect & ~unseen) & unseen for unseen, found in folds)
        caught, harmed = blocked & labels.suspect, blocked & clause.innocent(labels)
        demands = replace(study.demands, precision=HELD_OUT_PRECISION)
        precise = is_precise(table.episodes.count(caught), table.episodes.count(harmed), demands)
        if precise and table.tasks.count(caught) >= HELD_OUT_TASKS:
            yield clause


def _shuffles(study: Study) -> Iterator[list[bool]]:
    """Outcomes move a task at a time. Hard tasks fail together, which flatters whatever else they have in common."""
    rated, shuffler = study.table.rated, random.Random(0)
    trials = defaultdict(list)
    for index, episode in enumerate(rated):
        trials[episode.task].append(index)
    tasks = list(trials.values())
    places = list(chain.from_iterable(tasks))
    for _ in range(SHUFFLES):
        donors = chain.from_iterable(shuffler.sample(task, len(task)) for task in shuffler.sample(tasks, len(tasks)))
        yield [rated[donor].passed for _, donor in sorted(zip(places, donors, strict=True))]


def _folds(study: Study) -> Iterator[tuple[CallSet, list[Clause]]]:
    """The calls of each group of tasks, and what the search finds without them."""
    table = study.table
    tasks = sorted({episode.task for episode in table.rated})
    random.Random(0).shuffle(tasks)
    # With fewer tasks to learn from, a real rule has less support too.
    demands = replace(study.demands, tasks=study.demands.tasks - 1, right_tasks=study.demands.right_tasks - 1)
    lesser = replace(study, demands=replace(demands, stands_out=False))
    for fold in range(FOLDS):
        left_out = set(tasks[fold::FOLDS])
        outcomes = [None if episode.task in left_out else episode.passed for episode in table.rated]
        yield union(table.of_task.get(task, 0) for task in left_out), lesser.findings(study.labeller.label(outcomes))


def _counterpart(clause: Clause, found: list[Clause], suspect: CallSet) -> CallSet:
    """What is blocked by the first of the found clauses to explain mostly the same failures."""
    ours = clause.fails & suspect
    for other in found:
        theirs = other.fails & suspect
        if 2 * (ours & theirs).bit_count() >= (ours | theirs).bit_count():
            return other.fails & clause.scope.calls
    return 0
