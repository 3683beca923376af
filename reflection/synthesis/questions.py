"""Chooses the next question: the call on which the hypotheses disagree most."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from governance.constraints.compiler import CompileError
from memory.models import Outcome
from reflection.conditions.call_sets import CallSet
from reflection.synthesis.cases import CallCase, LabelledCases
from reflection.synthesis.display import shown_for
from reflection.synthesis.edits import neighbours, written_atom
from reflection.synthesis.hypotheses import Hypothesis, VersionSpace
from reflection.synthesis.lessons import NextQuestion
from reflection.synthesis.probes import Probe, Prober
from reflection.synthesis.programs import compiled
from reflection.synthesis.texts import WORD

MAX_HYPOTHESES = 150
MAX_TESTS = 60
PROBED_TESTS = 20
MAX_BASES = 7
MAX_RECORDED = 80
DISSENT_SHARE = 0.012
"""While hypotheses with this share of the odds disagree with the leader on a call, nothing is settled."""
NEIGHBOUR_COST = 3.2

_VERDICTS = {"satisfied": 1, "unknown": 0, "violated": -1}


def _contenders(
    hypotheses: Sequence[Hypothesis], leader: Hypothesis, evidence: LabelledCases, space: VersionSpace
) -> list[Hypothesis]:
    """The leader, those whose boundary is one step from its own, and the likeliest others."""
    contenders = [leader]
    for require in neighbours(leader.require):
        with suppress(CompileError):
            cost = NEIGHBOUR_COST - leader.merit
            neighbour = space.weigh(Hypothesis(((written_atom(require, evidence),),), cost, excused=leader.excused))
            contenders += [neighbour] if neighbour else []
    tests = {atom.cel for atom in leader.atoms}
    for hypothesis in hypotheses:
        if len(contenders) == MAX_HYPOTHESES:
            break
        own = {atom.cel for atom in hypothesis.atoms}
        if hypothesis is not leader and len(tests | own) <= MAX_TESTS:
            with suppress(CompileError):
                for cel in own:
                    compiled(cel)
                tests |= own
                contenders.append(hypothesis)
    return contenders


class QuestionChooser:
    def __init__(
        self, ranked: Sequence[Hypothesis], leader: Hypothesis, evidence: LabelledCases, space: VersionSpace
    ) -> None:
        """`leader` is the hypothesis that is offered first, or else the likeliest."""
        hypotheses = _contenders(ranked, leader, evidence, space)
        self._hypotheses, self._leader, self._evidence = hypotheses, leader, evidence
        top = max(hypothesis.score for hypothesis in hypotheses)
        odds = np.array([math.exp(hypothesis.score - top) for hypothesis in hypotheses])
        self._odds = odds / odds.sum()
        mass: dict[str, float] = {}
        for hypothesis, share in zip(hypotheses, self._odds, strict=True):
            for atom in hypothesis.atoms:
                mass[atom.cel] = mass.get(atom.cel, 0.0) + share + (hypothesis is self._leader)
        self._tests = sorted(mass, key=lambda cel: -mass[cel])
        self._asked = evidence.among(evidence.allowed | evidence.denied | evidence.skipped)

    def next_question(self) -> tuple[NextQuestion | None, bool]:
        """The next question, if any, and whether the leader is settled."""
        evidence = self._evidence
        prober = Prober(evidence, self._tests[:PROBED_TESTS])
        recorded = self._distinct(evidence.recorded, self._hypotheses, MAX_RECORDED)
        probes = [Probe(case) for case in recorded] + [probe for base in self._bases() for probe in prober.around(base)]
        skipped = self._verdicts(evidence.among(evidence.skipped))
        verdicts = self._verdicts([probe.case for probe in probes])

        allow, deny = self._odds @ (verdicts > 0), self._odds @ (verdicts < 0)
        dissent = self._odds @ (verdicts * verdicts[0] < 0)
        # A call like a skipped one would get the same answer.
        is_open = np.array([not (skipped == column[:, None]).all(axis=0).any() for column in verdicts.T], dtype=bool)
        realism = np.array([probe.realism for probe in probes])
        worth = np.minimum(allow, deny) * realism * is_open * (verdicts[0] != 0)
        if (dissent * is_open).max(initial=0) >= DISSENT_SHARE:
            for place in np.argsort(-worth.round(9), kind="stable")[:20]:
                if worth[place] > 0 and self._is_new(probes[place].case):
                    return self._question(probes[place], verdicts[:, place]), False
        for probe in self._checks(probes, verdicts[0] * is_open):
            if self._is_new(probe.case):
                return self._question(probe, self._verdicts([probe.case])[:, 0]), False
        is_two_sided = bool(evidence.allowed) and bool(evidence.wrong)
        return None, is_two_sided and dissent.max(initial=0) < DISSENT_SHARE

    def _checks(self, probes: list[Probe], verdicts: Sequence[int]) -> Iterator[Probe]:
        """Calls to ask about though the hypotheses agree, since the right condition may be none of them."""
        evidence, holds = self._evidence, self._leader.holds
        failed = evidence.of_outcome[Outcome.FAILED] | evidence.of_outcome[Outcome.UNRATED]
        answered = evidence.answered_as
        if not answered[Outcome.PASSED] & evidence.denied:
            yield from map(Probe, evidence.among(evidence.passed & ~holds))
        if not (answered[Outcome.FAILED] | answered[Outcome.UNRATED]) & evidence.allowed:
            yield from map(Probe, self._by_likeness(failed & holds))
        if not evidence.answers & evidence.denied:
            yield from map(Probe, reversed(self._by_likeness(failed & ~holds)))
            yield from (probe for probe, verdict in zip(probes, verdicts, strict=True) if verdict < 0)
        if not evidence.answers & evidence.allowed:
            yield from (probe for probe, verdict in zip(probes, verdicts, strict=True) if verdict > 0)

    def _by_likeness(self, calls: CallSet) -> list[CallCase]:
        """The cases, most like a faulted call first: many hypotheses stop them, or they share its words."""
        cases = self._evidence.cases
        faulted = {word for case in self._evidence.among(self._evidence.faulted) for word in _words_in(case)}

        def distance(bit: CallSet) -> tuple[int, int]:
            allowing = sum(bool(hypothesis.holds & bit) for hypothesis in self._hypotheses)
            return allowing, -len(faulted & _words_in(cases[bit]))

        return [cases[bit] for bit in sorted(self._evidence.bits(calls), key=distance)]

    def _bases(self) -> list[CallCase]:
        """The calls to make probes from: the faulted one, and one for each pattern of the likeliest tests' verdicts."""
        evidence = self._evidence
        usable = evidence.recorded | (evidence.inherited if evidence.recorded.bit_count() > 3 else evidence.everything)
        bases = self._distinct(evidence.faulted & ~self._leader.holds, [self._leader], 2)
        for count in (1, 4, 12, 40):
            bases += self._distinct(usable, self._hypotheses[:count], MAX_BASES)
        return list(dict.fromkeys(bases))[:MAX_BASES]

    def _distinct(self, calls: CallSet, hypotheses: list[Hypothesis], limit: int) -> list[CallCase]:
        """One case for each combination of verdicts, and those first that pass the most tests."""
        atoms = list({atom.cel: atom for hypothesis in hypotheses for atom in hypothesis.atoms}.values())
        kinds: dict[tuple[bool, ...], CallCase] = {}
        for bit, case in self._evidence.cases.items():
            if bit & calls:
                kinds.setdefault(tuple(bool(atom.holds & bit) for atom in atoms), case)
        return [kinds[kind] for kind in sorted(kinds, key=lambda kind: -sum(kind))[:limit]]

    def _verdicts(self, cases: list[CallCase]) -> np.ndarray:
        """For each hypothesis and case: 1 where it is satisfied, -1 where it is violated, and 0 where it is unknown."""
        of_test = {}
        for cel in self._tests:
            verdict = compiled(cel).condition.verdict
            of_test[cel] = np.array([_VERDICTS[verdict(case.facts)] for case in cases], dtype=np.int8)
        return np.array(
            [
                np.max([np.min([of_test[atom.cel] for atom in group], axis=0) for group in hypothesis.groups], axis=0)
                for hypothesis in self._hypotheses
            ]
        )

    def _is_new(self, case: CallCase) -> bool:
        """Whether it differs from every answered call, in its arguments or in some hypothesis's verdict."""
        twins = [asked for asked in self._asked if asked.call.get("args") == case.call.get("args")]
        verdicts = self._verdicts([case, *twins])
        return not (verdicts[:, 1:] == verdicts[:, :1]).all(axis=0).any()

    def _question(self, probe: Probe, verdicts: np.ndarray) -> NextQuestion:
        dissenters = [place for place in np.argsort(-self._odds, kind="stable") if verdicts[place] != verdicts[0]]
        weighty = [
            place for place in dissenters if self._odds[place] >= max(DISSENT_SHARE, self._odds[dissenters[0]] / 4)
        ]
        conditions = [atom.cel for place in (0, *weighty[:2]) for atom in self._hypotheses[place].atoms]
        shown = shown_for(probe, [self._leader.require, *conditions])
        return NextQuestion(probe.case.call, shown, probe.case.episode)


def _words_in(case: CallCase) -> set[str]:
    return set(WORD.findall(str(case.call.get("args"))))
