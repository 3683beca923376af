"""The truth table of every atom on every call."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from memory.episodes.records import Call
from memory.tools.effects import BY_NAME, Effects
from reflection.conditions.call_sets import CallSet, Groups, union
from reflection.conditions.episodes import RatedEpisode
from reflection.mining.call_facts import CallFacts, facts_before_calls
from reflection.mining.comparisons import comparisons
from reflection.mining.guidance import Guidance
from reflection.mining.survey import survey
from reflection.mining.term_values import term_values
from reflection.mining.terms import Operand, Predicate

TASKS_PER_CHOICE = 3
"""A value that occurs in fewer tasks than this may be a person's name, and is not quoted."""


@dataclass(frozen=True, slots=True)
class TableAtom:
    """A predicate, with the calls that satisfy it and those that violate it. For the rest it is unknown."""

    predicate: Predicate
    term: Predicate | Operand
    rank: int
    """Its place among the comparisons on its term, from 1 for the simplest."""
    holds: CallSet
    fails: CallSet


class Table:
    """The answered calls of the given tools, and those expected but missed. Nothing in it depends on an outcome."""

    def __init__(
        self,
        episodes: Sequence[RatedEpisode],
        tools: Collection[str],
        guidance: Guidance,
        *,
        min_tasks: int,
        effects: Effects = BY_NAME,
    ) -> None:
        self.rated, self._guidance = episodes, guidance
        self.rows: defaultdict[int, list[tuple[CallSet, Call]]] = defaultdict(list)
        """For an episode's index, each of its calls with its bit."""
        self.of_tool: defaultdict[str, CallSet] = defaultdict(int)
        self.of_task: defaultdict[str, CallSet] = defaultdict(int)
        self.missed_in: defaultdict[int, CallSet] = defaultdict(int)
        self.refused: CallSet = 0
        """Calls that the tool failed, or that a rule blocked."""
        self.episodes, self.tasks = Groups(), Groups()
        columns = self._read(tools, effects)
        self.missed = union(self.missed_in.values())
        self.atoms = [atom for term, column in columns.items() for atom in self._atoms(term, column, min_tasks)]

    def _read(self, tools: Collection[str], effects: Effects) -> dict[Predicate | Operand, dict[Any, CallSet]]:
        surveyed = survey(self.rated, tools, effects)
        columns: defaultdict[Predicate | Operand, dict[Any, CallSet]] = defaultdict(lambda: defaultdict(int))
        place = 0
        by_task = sorted(enumerate(self.rated), key=lambda pair: pair[1].task)
        for _, trials in groupby(by_task, key=lambda pair: pair[1].task):
            task_start = place
            for index, episode in trials:
                start = place
                for facts in facts_before_calls(episode, tools):
                    bit, place = 1 << place, place + 1
                    self._add_row(index, facts, bit)
                    for term, value in term_values(facts, surveyed):
                        columns[term][value] |= bit
                if place > start:
                    self.episodes.add(start, place)
                    place += 1
            if place > task_start:
                self.tasks.add(task_start, place - 1)
        return columns

    def _add_row(self, index: int, facts: CallFacts, bit: CallSet) -> None:
        self.of_tool[facts.tool] |= bit
        self.of_task[facts.episode.task] |= bit
        if facts.call is None:
            self.missed_in[index] |= bit
            return
        self.rows[index].append((bit, facts.call))
        if facts.call.status != "ok":
            self.refused |= bit

    def _atoms(self, term: Predicate | Operand, column: dict[Any, CallSet], min_tasks: int) -> Iterator[TableAtom]:
        known = union(column.values())
        if self.tasks.count(known) < min_tasks:
            return
        if isinstance(term, Predicate):
            yield TableAtom(term, term, 1, column[True], column[False])
            return
        values = {value for values in column for value in values}
        for rank, comparison in enumerate(comparisons(term, values, self._guidance), start=1):
            holds = union(calls for values, calls in column.items() if comparison.holds(values))
            if isinstance(comparison.constant, str) and not self._guidance.passages_with(comparison.predicate.cue):
                quoting = union(calls for values, calls in column.items() if comparison.constant in values)
                if self.tasks.count(quoting) < TASKS_PER_CHOICE:
                    continue
            yield TableAtom(comparison.predicate, term, rank, holds, known & ~holds)
