"""Chooses the call on which the rivals differ most, and says when none is left."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from governance.constraints.compiler import CompileError
from memory.models import Outcome
from reflection.conditions.call_sets import CallSet
from reflection.synthesis.cases import Case, Evidence
from reflection.synthesis.display import shown_for
from reflection.synthesis.edits import given, neighbours
from reflection.synthesis.hypotheses import Rival, VersionSpace
from reflection.synthesis.lessons import Question
from reflection.synthesis.probes import Probe, Prober
from reflection.synthesis.programs import compiled
from reflection.synthesis.texts import WORD

MAX_RIVALS = 150
MAX_TESTS = 60
PROBED_TESTS = 20
MAX_BASES = 7
MAX_RECORDED = 80
DOUBT = 0.012
"""While rivals with this share of the odds dissent on some call, the lesson is not settled."""
NEIGHBOUR_COST = 3.2

_VERDICTS = {"satisfied": 1, "unknown": 0, "violated": -1}


@dataclass(frozen=True, slots=True)
class Inquiry:
    question: Question | None
    settled: bool


def inquire(rivals: Sequence[Rival], leader: Rival, evidence: Evidence, space: VersionSpace) -> Inquiry:
    """The next question. `leader` is the rival that is offered first, or else the likeliest."""
    return _Inquirer(_contenders(rivals, leader, evidence, space), evidence).inquire()


def _contenders(rivals: Sequence[Rival], leader: Rival, evidence: Evidence, space: VersionSpace) -> list[Rival]:
    """The leader, those whose boundary is one step from its own, and the likeliest others."""
    contenders = [leader]
    for require in neighbours(leader.require):
        with suppress(CompileError):
            cost = leader.cost - leader.credit + NEIGHBOUR_COST
            neighbour = space.weigh(Rival(((given(require, evidence),),), cost, excused=leader.excused))
            contenders += [neighbour] if neighbour else []
    tests = {atom.cel for atom in leader.atoms}
    for rival in rivals:
        if len(contenders) == MAX_RIVALS:
            break
        own = {atom.cel for atom in rival.atoms}
        if rival is not leader and len(tests | own) <= MAX_TESTS:
            with suppress(CompileError):
                for cel in own:
                    compiled(cel)
                tests |= own
                contenders.append(rival)
    return contenders


class _Inquirer:
    def __init__(self, rivals: list[Rival], evidence: Evidence) -> None:
        self._rivals, self._leader, self._evidence = rivals, rivals[0], evidence
        top = max(rival.score for rival in rivals)
        odds = np.array([math.exp(rival.score - top) for rival in rivals])
        self._odds = odds / odds.sum()
        mass: dict[str, float] = {}
        for rival, share in zip(rivals, self._odds, strict=True):
            for atom in rival.atoms:
                mass[atom.cel] = mass.get(atom.cel, 0.0) + share + (rival is self._leader)
        self._tests = sorted(mass, key=lambda cel: -mass[cel])
        self._asked = evidence.among(evidence.allowed | evidence.denied | evidence.skipped)

    def inquire(self) -> Inquiry:
        evidence = self._evidence
        prober = Prober(evidence, self._tests[:PROBED_TESTS])
        recorded = self._distinct(evidence.recorded, self._rivals, MAX_RECORDED)
        probes = [Probe(case) for case in recorded] + [probe for base in self._bases() for probe in prober.around(base)]
        skipped = self._verdicts(evidence.among(evidence.skipped))
        verdicts = self._verdicts([probe.case for probe in probes])

        allow, deny = self._odds @ (verdicts > 0), self._odds @ (verdicts < 0)
        dissent = self._odds @ (verdicts * verdicts[0] < 0)
        # A call like a skipped one would get the same answer.
        is_open = np.array([not (skipped == column[:, None]).all(axis=0).any() for column in verdicts.T], dtype=bool)
        realism = np.array([probe.realism for probe in probes])
        worth = np.minimum(allow, deny) * realism * is_open * (verdicts[0] != 0)
        if (dissent * is_open).max(initial=0) >= DOUBT:
            for place in np.argsort(-worth.round(9), kind="stable")[:20]:
                if worth[place] > 0 and self._is_new(probes[place].case):
                    return Inquiry(self._question(probes[place], verdicts[:, place]), settled=False)
        for probe in self._checks(probes, verdicts[0] * is_open):
            if self._is_new(probe.case):
                return Inquiry(self._question(probe, self._verdicts([probe.case])[:, 0]), settled=False)
        is_two_sided = bool(evidence.allowed) and bool(evidence.wrong)
        return Inquiry(None, settled=is_two_sided and dissent.max(initial=0) < DOUBT)

    def _checks(self, probes: list[Probe], verdicts: Sequence[int]) -> Iterator[Probe]:
        """The right condition may be none of the rivals. These are the calls on which that would most likely show."""
        evidence, holds = self._evidence, self._leader.holds
        failed = evidence.of_outcome[Outcome.FAILED] | evidence.of_outcome[Outcome.UNRATED]
        told = evidence.answered_as
        if not told[Outcome.PASSED] & evidence.denied:
            yield from map(Probe, evidence.among(evidence.passed & ~holds))
        if not (told[Outcome.FAILED] | told[Outcome.UNRATED]) & evidence.allowed:
            yield from map(Probe, self._by_likeness(failed & holds))
        if not evidence.answers & evidence.denied:
            yield from map(Probe, reversed(self._by_likeness(failed & ~holds)))
            yield from (probe for probe, verdict in zip(probes, verdicts, strict=True) if verdict < 0)
        if not evidence.answers & evidence.allowed:
            yield from (probe for probe, verdict in zip(probes, verdicts, strict=True) if verdict > 0)

    def _by_likeness(self, calls: CallSet) -> list[Case]:
        """Those first that are most like a faulted call: many rivals stop them, or they share its words."""
        cases = self._evidence.cases
        faulted = {word for case in self._evidence.among(self._evidence.faulted) for word in _words_in(case)}

        def distance(bit: CallSet) -> tuple[int, int]:
            return sum(bool(rival.holds & bit) for rival in self._rivals), -len(faulted & _words_in(cases[bit]))

        return [cases[bit] for bit in sorted(self._evidence.bits(calls), key=distance)]

    def _bases(self) -> list[Case]:
        """The calls to change a value in: the faulted one, and one for each way in which the likeliest tests fall."""
        evidence = self._evidence
        usable = evidence.recorded | (evidence.inherited if evidence.recorded.bit_count() > 3 else evidence.everything)
        bases = self._distinct(evidence.faulted & ~self._leader.holds, [self._leader], 2)
        for count in (1, 4, 12, 40):
            bases += self._distinct(usable, self._rivals[:count], MAX_BASES)
        return list(dict.fromkeys(bases))[:MAX_BASES]

    def _distinct(self, calls: CallSet, rivals: list[Rival], limit: int) -> list[Case]:
        """One case for each combination of verdicts, and those first that pass the most tests."""
        atoms = list({atom.cel: atom for rival in rivals for atom in rival.atoms}.values())
        kinds: dict[tuple[bool, ...], Case] = {}
        for bit, case in self._evidence.cases.items():
            if bit & calls:
                kinds.setdefault(tuple(bool(atom.holds & bit) for atom in atoms), case)
        return [kinds[kind] for kind in sorted(kinds, key=lambda kind: -sum(kind))[:limit]]

    def _verdicts(self, cases: list[Case]) -> np.ndarray:
        """For each rival and case: 1 where it is satisfied, -1 where it is violated, and 0 where it is unknown."""
        of_test = {}
        for cel in self._tests:
            verdict = compiled(cel).condition.verdict
            of_test[cel] = np.array([_VERDICTS[verdict(case.facts)] for case in cases], dtype=np.int8)
        return np.array(
            [
                np.max([np.min([of_test[atom.cel] for atom in group], axis=0) for group in rival.groups], axis=0)
                for rival in self._rivals
            ]
        )

    def _is_new(self, case: Case) -> bool:
        """Whether it differs from every call that has been judged, in its arguments or to some rival."""
        twins = [asked for asked in self._asked if asked.call.get("args") == case.call.get("args")]
        verdicts = self._verdicts([case, *twins])
        return not (verdicts[:, 1:] == verdicts[:, :1]).all(axis=0).any()

    def _question(self, probe: Probe, verdicts: np.ndarray) -> Question:
        dissenters = [place for place in np.argsort(-self._odds, kind="stable") if verdicts[place] != verdicts[0]]
        weighty = [place for place in dissenters if self._odds[place] >= max(DOUBT, self._odds[dissenters[0]] / 4)]
        conditions = [atom.cel for place in (0, *weighty[:2]) for atom in self._rivals[place].atoms]
        shown = shown_for(probe, [self._leader.require, *conditions])
        return Question(probe.case.call, shown, probe.case.episode)


def _words_in(case: Case) -> set[str]:
    return set(WORD.findall(str(case.call.get("args"))))
