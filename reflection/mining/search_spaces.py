"""The search spaces: for each tool or set of tools, the atoms to try and the prior cost of each.

A cost is in nats: the log of the number of equally plausible atoms. A clause's evidence must exceed its cost.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from reflection.conditions.call_sets import CallSet, union
from reflection.mining.guidance import Guidance
from reflection.mining.terms import Aspect, Operand, Predicate
from reflection.mining.truth_table import Table, TableAtom

MAX_OPTIONS = 1000
ASPECT_COST = math.log(len(Aspect))
FREE_CONSTANT_COST = 3.0
"""A threshold can be tuned until it fits, so it costs more than a choice or a relation."""
UNUSUAL_LIMIT_COST = 1.0


@dataclass(frozen=True, slots=True)
class Option:
    atom: TableAtom
    cost: float
    passages: frozenset[int]
    """The passages of the guidance that may state it."""


@dataclass(frozen=True, slots=True)
class SearchSpace:
    """The atoms to try on one tool, or on several whose evidence is pooled because they share those atoms."""

    tools: tuple[str, ...]
    calls: CallSet
    options: list[Option]


def search_spaces(table: Table, guidance: Guidance) -> Iterator[SearchSpace]:
    sharing = defaultdict(list)
    for atom in table.atoms:
        sharing[_tools_for(atom, table)].append(atom)
    for tool in sorted(table.of_tool):
        atoms = [atom for tools, shared in sharing.items() if tool in tools for atom in shared]
        yield _space_of(table, (tool,), atoms, guidance)
    for tools in sorted(sharing):
        if len(tools) > 1:
            yield _space_of(table, tools, sharing[tools], guidance)


def _space_of(table: Table, tools: tuple[str, ...], atoms: list[TableAtom], guidance: Guidance) -> SearchSpace:
    calls = union(table.of_tool.get(tool, 0) for tool in tools)
    atoms = [atom for atom in atoms if atom.holds & calls and atom.fails & calls]
    said = [guidance.passages_with(atom.predicate.cue) for atom in atoms]
    if len(tools) == 1:
        about = guidance.about(tools[0], table.of_tool)
        said = [passages & about for passages in said]
    written_count = sum(map(bool, said))

    options = []
    for atom, cost, passages in zip(atoms, _costs(atoms), said, strict=True):
        if passages:
            cost = min(cost, math.log(2 * written_count))
        elif written_count:
            cost += math.log(2)
        options.append(Option(atom, cost, passages))

    distinct: dict[tuple[CallSet, CallSet], Option] = {}
    for option in sorted(options, key=lambda option: (option.cost, option.atom.rank, len(option.atom.predicate.cel))):
        distinct.setdefault((option.atom.holds & calls, option.atom.fails & calls), option)
    return SearchSpace(tools, calls, list(distinct.values())[:MAX_OPTIONS])


def _tools_for(atom: TableAtom, table: Table) -> tuple[str, ...]:
    """The tools for most of whose calls the atom is known."""
    made = {tool: calls & ~table.missed for tool, calls in sorted(table.of_tool.items())}
    known = atom.holds | atom.fails
    return tuple(tool for tool, calls in made.items() if 2 * (known & calls).bit_count() > calls.bit_count())


def _costs(atoms: list[TableAtom]) -> Iterator[float]:
    comparisons: Counter[Predicate | Operand] = Counter(atom.term for atom in atoms)
    terms = Counter(term.aspect for term in comparisons)
    for atom in atoms:
        predicate = atom.predicate
        cost = ASPECT_COST + math.log(terms[predicate.aspect])
        if predicate.aspect is Aspect.CHOICE:
            cost += math.log(comparisons[atom.term])
        elif isinstance(atom.term, Operand):
            cost += math.log(atom.rank) + (0 if predicate.aspect is Aspect.ORDER else FREE_CONSTANT_COST)
        if predicate.aspect is Aspect.AMOUNT:
            # Policies cap what the agent asks for far more often than they set floors, or test what it looked up.
            cost += UNUSUAL_LIMIT_COST * ((" >= " in predicate.cel) + any(source.alias for source in predicate.sources))
        yield cost
