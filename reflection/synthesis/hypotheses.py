"""The version space: the conditions that fit every example, each weighed by the lesson and the recorded calls."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import takewhile
from operator import and_

from memory.models import Outcome
from reflection.conditions.call_sets import CallSet, union
from reflection.synthesis.atoms import FAMILY_COST, Atom, Family
from reflection.synthesis.cases import LabelledCases
from reflection.synthesis.mentions import merged
from reflection.synthesis.programs import operand

MAX_ATOMS = 4
BEAM_WIDTH = 40
ALTERNATIVES = 100
CONJUNCTS = 50
MARGIN = 7.5
"""A hypothesis that is this far behind the best, in nats, is dropped until an answer rules the best out."""

OR_COST, AND_COST = 1.3, 2.2
FURTHER_SHARE, FURTHER_NUMBER_SHARE = 0.6, 0.85
"""A comment also tells what happened, so the words that only a further atom accounts for count for less."""
MISSED_FAULT_COST = 3.5
SKIPPED_COST = 2.5
"""For stopping a call that the rule does not apply to."""
RELATED = 1.3
"""The least credit at which an atom counts as related to the lesson."""


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A condition in disjunctive normal form: a call must pass every atom of some group."""

    groups: tuple[tuple[Atom, ...], ...]
    cost: float
    source: str = "search"
    message: str = ""
    excused: CallSet = 0
    """Recorded calls and inherited examples that do not count against it."""
    score: float = 0.0
    """The log of its odds, up to a constant."""

    @property
    def atoms(self) -> list[Atom]:
        return [atom for group in self.groups for atom in group]

    @cached_property
    def holds(self) -> CallSet:
        return union(reduce(and_, (atom.holds for atom in group)) for group in self.groups)

    @cached_property
    def credit(self) -> float:
        return _credit(self.atoms)

    @property
    def merit(self) -> float:
        return self.credit - self.cost

    @property
    def is_related(self) -> bool:
        return all(atom.is_written or sum(atom.credit.values()) >= RELATED for atom in self.atoms)

    @cached_property
    def require(self) -> str:
        if len(self.atoms) == 1:
            return self.atoms[0].cel
        groups = [" && ".join(operand(atom.cel) for atom in group) for group in self.groups]
        return " || ".join(map(operand, groups)) if groups[1:] else groups[0]

    def message_for(self, tool: str) -> str:
        words = ", or ".join(" and ".join(atom.words for atom in group) for group in self.groups)
        return self.message or f"Call {tool} only if {words}."


class VersionSpace:
    def __init__(self, evidence: LabelledCases, current: CallSet | None = None) -> None:
        """`current` has the cases that the rule's present condition allows."""
        self._evidence, self._current = evidence, current
        # That the present condition would have stopped a passed episode is known, and no fault of its successor.
        spared = -1 if current is None else current
        self._passed, self._unrated = evidence.passed & spared, evidence.of_outcome[Outcome.UNRATED] & spared
        self._count = evidence.episodes.count
        self._passed_count, self._unrated_count = self._count(self._passed), self._count(self._unrated)

    def search(self, atoms: Sequence[Atom], seeds: Sequence[Hypothesis] = ()) -> list[Hypothesis]:
        """Every fitting hypothesis that a beam search reaches from the atoms and the seeds, the best first."""
        evidence = self._evidence
        by_merit = sorted(atoms, key=lambda atom: -atom.merit)
        alternatives = [atom for atom in by_merit if not atom.holds & evidence.denied]
        if self._current is None and evidence.faults:
            alternatives = [atom for atom in alternatives if any(fault & ~atom.holds for fault in evidence.faults)]
        conjuncts = [atom for atom in by_merit if atom.credit or evidence.denied & ~atom.holds]

        found: dict[frozenset[frozenset[Atom]], Hypothesis] = {}
        floor = -math.inf
        level = [*seeds, *(Hypothesis(((atom,),), atom.cost) for atom in by_merit)]
        for size in range(1, MAX_ATOMS + 1):
            for hypothesis in level:
                if (weighed := self.weigh(hypothesis)) is not None:
                    found[_key(hypothesis)] = weighed
                    floor = max(floor, weighed.score - MARGIN)
            if size < MAX_ATOMS:
                width = BEAM_WIDTH // size**2
                grown = list(self._loosened(level, alternatives, width, floor))
                grown += self._tightened(level, conjuncts, width, floor)
                level = list({_key(each): each for each in sorted(grown, key=lambda each: -each.cost)}.values())
        kept = [hypothesis for hypothesis in found.values() if hypothesis.score >= floor]
        return sorted(kept, key=lambda each: (-round(each.score, 6), sum(len(atom.cel) for atom in each.atoms)))

    def weigh(self, hypothesis: Hypothesis) -> Hypothesis | None:
        """The hypothesis with its score, or None where it contradicts an example or stops no faulted call."""
        evidence, holds = self._evidence, hypothesis.holds
        contradicted = holds & evidence.denied | evidence.allowed & ~holds
        if contradicted & ~hypothesis.excused or not holds & evidence.everything:
            return None
        missed = self._missed(holds)
        if self._current is None and evidence.faults and missed == MISSED_FAULT_COST * len(evidence.faults):
            return None
        return replace(hypothesis, score=hypothesis.merit - missed - self._harm(holds | hypothesis.excused))

    def _missed(self, holds: CallSet) -> float:
        missed = [fault for fault in self._evidence.faults if not fault & ~holds]
        if self._current is None:
            return MISSED_FAULT_COST * len(missed)
        # A fault that the present condition stops may be just what the revision now allows.
        return min(MISSED_FAULT_COST, sum(0.5 if fault & ~self._current else MISSED_FAULT_COST for fault in missed))

    def _harm(self, holds: CallSet) -> float:
        """The cost of stopping calls that were probably right. A few cost little, since outcomes can be mislabelled."""
        harm = SKIPPED_COST * (self._evidence.skipped & ~holds).bit_count()
        if stopped := self._count(self._passed & ~holds):
            harm += 1.3 * math.log2(1 + stopped) + 13 * stopped / max(10, self._passed_count)
        if stopped := self._count(self._unrated & ~holds):
            harm += 6 * stopped / max(10, self._unrated_count)
        return harm

    def _loosened(self, level: list[Hypothesis], atoms: list[Atom], width: int, floor: float) -> Iterator[Hypothesis]:
        """The likeliest hypotheses that stop every denied call, each with one more `||` alternative."""
        evidence = self._evidence

        def promise(each: Hypothesis) -> float:
            stopped = (evidence.allowed & ~each.holds).bit_count()
            return each.merit - self._missed(each.holds) - 0.25 * self._harm(each.holds) - 0.3 * stopped

        for hypothesis in heapq.nlargest(width, (h for h in level if not h.holds & evidence.denied), key=promise):
            needed, tried = evidence.allowed & ~hypothesis.holds, 0
            alone = [group[0] for group in hypothesis.groups if len(group) == 1]
            for atom in _within_margin(atoms, floor - hypothesis.merit + OR_COST):
                if atom in hypothesis.atoms or (needed & ~atom.holds and tried > ALTERNATIVES // 8):
                    continue
                stops_a_fault = evidence.faulted & ~hypothesis.holds & ~atom.holds
                if self._current is None and evidence.faulted and not stops_a_fault:
                    continue
                is_useful = atom.holds & ~hypothesis.holds or _adds_credit(hypothesis, atom)
                if is_useful and not _is_redundant(atom, alone, "||"):
                    cost = hypothesis.cost + OR_COST + _added_cost(hypothesis, atom)
                    yield Hypothesis((*hypothesis.groups, (atom,)), cost, excused=hypothesis.excused)
                    if (tried := tried + 1) == ALTERNATIVES:
                        break

    def _tightened(self, level: list[Hypothesis], atoms: list[Atom], width: int, floor: float) -> Iterator[Hypothesis]:
        """The likeliest hypotheses that pass every allowed call, each with one more `&&` test."""
        evidence = self._evidence

        def promise(each: Hypothesis) -> float:
            return each.merit - 0.5 * self._missed(each.holds) - self._harm(each.holds)

        for hypothesis in heapq.nlargest(width, (h for h in level if not evidence.allowed & ~h.holds), key=promise):
            missed = [fault for fault in evidence.faults if not fault & ~hypothesis.holds]
            for place, group in enumerate(hypothesis.groups):
                others = Hypothesis(hypothesis.groups[:place] + hypothesis.groups[place + 1 :], 0.0).holds
                own, tried = Hypothesis((group,), 0.0).holds & ~others, 0
                kept, stopped = own & evidence.allowed, own & evidence.denied
                for atom in _within_margin(atoms, floor - hypothesis.merit + AND_COST):
                    if kept & ~atom.holds or stopped & atom.holds or not own & atom.holds or atom in hypothesis.atoms:
                        continue
                    is_needed = stopped or any(fault & ~atom.holds for fault in missed)
                    if (is_needed or _adds_credit(hypothesis, atom)) and not _is_redundant(atom, group, "&&"):
                        groups = (*hypothesis.groups[:place], (*group, atom), *hypothesis.groups[place + 1 :])
                        cost = hypothesis.cost + AND_COST + _added_cost(hypothesis, atom)
                        yield Hypothesis(groups, cost, excused=hypothesis.excused)
                        if (tried := tried + 1) == CONJUNCTS:
                            break


def _within_margin(atoms: list[Atom], least: float) -> Iterator[Atom]:
    """The leading atoms, of a list sorted by merit, that could keep a hypothesis within the margin."""
    return takewhile(lambda atom: atom.merit >= least, atoms)


def _key(hypothesis: Hypothesis) -> frozenset[frozenset[Atom]]:
    return frozenset(map(frozenset, hypothesis.groups))


def _adds_credit(hypothesis: Hypothesis, atom: Atom) -> bool:
    return _credit([*hypothesis.atoms, atom]) >= hypothesis.credit + FURTHER_SHARE * RELATED


def _credit(atoms: list[Atom]) -> float:
    first = max((atom.credit for atom in atoms), key=lambda credit: sum(credit.values()))
    return sum(first.values()) + sum(
        (FURTHER_NUMBER_SHARE if token.startswith("#") else FURTHER_SHARE) * (weight - first.get(token, 0.0))
        for token, weight in (merged(*(atom.credit for atom in atoms)) if atoms[1:] else {}).items()
    )


def _is_redundant(atom: Atom, beside: Sequence[Atom], joint: str) -> bool:
    """Whether another atom tests the same subject already. A range's two ends, or different words, may be joined."""
    return any(
        atom.subject == other.subject
        and (atom.side == other.side or (joint == "||" and atom.family is not Family.WORDS))
        for other in beside
    )


def _added_cost(hypothesis: Hypothesis, atom: Atom) -> float:
    """The atom's cost, less its family's if the hypothesis tests that subject already."""
    return atom.cost - FAMILY_COST * any(atom.subject == other.subject for other in hypothesis.atoms)
