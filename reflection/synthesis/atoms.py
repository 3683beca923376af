"""The single tests of which a condition is made, and how plausible each is for a lesson."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

from reflection.conditions.call_sets import CallSet
from reflection.synthesis.mentions import Credit
from reflection.synthesis.programs import operand
from reflection.synthesis.terms import Term


class Family(Enum):
    """The kinds of test. Each has the same prior, however many members it has."""

    LIMIT = auto()
    LOOKED_UP_LIMIT = auto()
    CHOICE = auto()
    BOUND = auto()
    AGREEMENT = auto()
    MEMBERSHIP = auto()
    ARITHMETIC = auto()
    SPAN = auto()
    CLOCK = auto()
    ORDER = auto()
    RESULT = auto()
    REPEAT = auto()
    TOTAL = auto()
    WORDS = auto()
    WRITTEN = auto()


FAMILY_COST = math.log(len(Family))


@dataclass(frozen=True, eq=False)
class Atom:
    """A test, with the cases that pass it. A cost is in nats: the log of how many others were as likely."""

    family: Family
    cel: str
    words: str
    holds: CallSet
    cost: float = 0.0
    credit: Credit = field(default_factory=dict)
    subject: str = ""
    """What it tests. Two tests of one subject are only joined where their `side` differs."""
    side: str = ""
    known: CallSet = -1

    @property
    def is_written(self) -> bool:
        """Whether a person or a model wrote it."""
        return self.family is Family.WRITTEN

    @cached_property
    def merit(self) -> float:
        return sum(self.credit.values()) - self.cost


def with_prior_costs(atoms: Iterable[Atom]) -> list[Atom]:
    """The atoms, with the cost of their family and of their subject within it added."""
    atoms = list(atoms)
    subjects = Counter(family for family, _ in {(atom.family, atom.subject) for atom in atoms})
    return [replace(atom, cost=atom.cost + FAMILY_COST + math.log(subjects[atom.family])) for atom in atoms]


def as_call_tests(term: Term, atom: Atom, failing: CallSet, opposite: tuple[str, str]) -> list[Atom]:
    """Turn a test of one value into tests of the call: over a loop's items, or guarded for an optional argument.

    `atom.holds` has the cases in which some value passes, and `failing` those in which some value does not.
    `opposite` is the reverse test, in CEL and in words.
    """
    atom = replace(atom, cost=atom.cost + term.cost, subject=atom.subject or subject_of(term), known=term.known)
    loop = term.loop
    if loop is None:
        test, absent = term.absence
        if not absent:
            return [atom]
        words = f"{atom.words}, if it is given"
        guarded = replace(atom, cel=f"{test} || {operand(atom.cel)}", words=words, holds=atom.holds | absent)
        return [replace(guarded, known=term.known | absent), replace(atom, cost=atom.cost + 1.0)]
    all_pass = term.known & ~failing & ~term.gaps
    if loop.tool:
        some = f"there is an {loop.words} where {atom.words}"
        none = f"there is no {loop.words} where {opposite[1]}"
        atom = replace(atom, family=Family.RESULT)
        return [
            replace(atom, cel=loop.exists(atom.cel), words=some),
            replace(atom, cel=f"!{loop.exists(opposite[0])}", words=none, holds=all_pass, cost=atom.cost + 2.0),
        ]
    each, some = f"for each of {loop.words}, {atom.words}", f"for one of {loop.words}, {atom.words}"
    is_argument = loop.cel.startswith("args")
    return [
        replace(atom, cel=f"{loop.cel}.all(x, {atom.cel})", words=each, holds=all_pass, cost=atom.cost + 0.3),
        replace(atom, cel=loop.exists(atom.cel), words=some, cost=atom.cost + (2.0 if is_argument else 0.5)),
    ]


def subject_of(term: Term) -> str:
    return f"{term.loop.filter()} {term.cel}" if term.loop else term.cel
