"""Tests that compare two values."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

from reflection.conditions.call_sets import CallSet
from reflection.conditions.field_names import same_subject
from reflection.conditions.values import OPERATORS
from reflection.synthesis.atoms import Atom, Family, as_call_tests, subject_of
from reflection.synthesis.limits import STRICT_COST, number_text
from reflection.synthesis.mentions import Credit, Mentions, merged
from reflection.synthesis.terms import DataType, Origin, Term

MAX_TERMS = 24

_BOUND_COSTS = {"<=": 0.0, ">=": 0.7, "<": STRICT_COST + 0.5, ">": STRICT_COST + 1.2, "==": 1.5}


def bounds(amounts: list[Term], mentions: Mentions) -> Iterator[Atom]:
    """Tests of one amount against another, or against a share of it that the lesson gives."""
    shares = {
        (number.value * (0.01 if number.unit and number.unit.dimension == "share" else 1), number.token, number.credit)
        for number in mentions.numbers
        if (number.unit.dimension == "share" if number.unit else 0 < number.value <= 5 and number.value != 1)
        or number.is_rate
    }
    shares |= {
        (1 + sign * share, token, credit - 0.5) for share, token, credit in shares if share < 1 for sign in (1, -1)
    }
    for one, other in _pairs(amounts):
        cost = 0.7 * (not _are_alike(one, other)) + 2.0 * (one.origin is not Origin.ARGS)
        for share, token, credit in sorted(shares) if other.credit or _are_alike(one, other) else []:
            for symbol, extra in (("<=", 1.0), (">=", 1.5), ("<", 1.0 + STRICT_COST)):
                yield from compared(Family.BOUND, one, symbol, _times(other, share), cost + extra, {token: credit})
        if one.unit and other.unit and one.unit != other.unit:
            if one.unit.dimension != other.unit.dimension:
                continue
            other = _times(other, other.unit.size / one.unit.size)
        for symbol, extra in _BOUND_COSTS.items():
            yield from compared(Family.BOUND, one, symbol, other, cost + extra)


def agreements(texts: list[Term], mentions: Mentions) -> Iterator[Atom]:
    """Tests that two values are equal, or differ, for terms that have a value in common."""
    cue = mentions.of_cue("own same match another different other else themselves", 1.2)
    for one, other in _pairs(texts, limit=4 * MAX_TERMS):
        is_link = other.cel.startswith("c.args") and one.origin is Origin.ARGS and one.name == other.name
        if one.kind is other.kind and not is_link and not one.column.keys().isdisjoint(other.column):
            cost = 0.5 * (not _are_alike(one, other)) + 0.5 * (one.origin is not Origin.ARGS)
            if Origin.EARLIER in (one.origin, other.origin):
                cost += 1.0
            yield from compared(Family.AGREEMENT, one, "==", other, cost, cue)
            yield from compared(Family.AGREEMENT, one, "!=", other, cost + 0.5, cue)


def memberships(texts: list[Term]) -> Iterator[Atom]:
    """Tests that a value, or each item of a list, is or is not among the items of another list."""
    columns = [term for term in texts if term.loop and not term.loop.tool]
    for items in columns:
        assert items.loop
        known = items.loop.cel if items.cel == "x" else f"{items.loop.cel}.map(x, {items.cel})"
        words = (
            items.loop.words if items.cel == "x" else f"the {items.words.removeprefix('its ')}s of {items.loop.words}"
        )
        lists = {bit: [values] for bit, values in items.values.items()}
        for one in texts:
            if one.loop == items.loop or one.origin is Origin.EARLIER or one.column.keys().isdisjoint(items.column):
                continue
            inside, outside, both = _split(one, lists, lambda value, values: value in values)
            among = (f"{one.cel} in {known}", f"{one.words} is among {words}")
            absent = (f"!({among[0]})", f"{one.words} is not among {words}")
            cost, subject = items.cost + 1.0 * (one.origin is not Origin.ARGS), f"{subject_of(one)} {known}"
            credit = merged(one.credit, items.credit, items.loop.credit)
            base = replace(one, values=both)
            is_in = Atom(Family.MEMBERSHIP, *among, inside, cost, credit, subject)
            is_out = Atom(Family.MEMBERSHIP, *absent, outside, cost, credit, subject)
            yield from as_call_tests(base, is_in, outside, absent) + as_call_tests(base, is_out, inside, among)


def combinations_of(amounts: list[Term]) -> Iterator[Term]:
    """Sums, differences and products of an argument and another amount, where the lesson points at either."""
    plain = [term for term in amounts if not term.loop or term.origin is Origin.ARGS]
    for one, other in _pairs(plain, limit=8):
        if one.origin is Origin.ARGS and (one.credit or other.credit):
            yield combined(one, "+", other)
            yield combined(one, "*", other)
            yield combined(other, "-", one)
            yield combined(one, "-", other)


def combined(one: Term, symbol: str, other: Term) -> Term:
    operation, words = {"+": (operator.add, "plus"), "-": (operator.sub, "minus"), "*": (operator.mul, "times")}[symbol]
    values = {
        bit: [operation(a, b) for a, b in _aligned(ours, other.values[bit])]
        for bit, ours in one.values.items()
        if bit in other.values
    }
    return Term(
        f"{one.cel} {symbol} {other.cel}",
        f"{one.words} {words} {other.words}",
        one.name,
        Origin.ARGS,
        values,
        DataType.NUMBER,
        merged(one.credit, other.credit),
        one.cost + other.cost,
        one.loop or other.loop,
        one.unit or other.unit,
    )


def compared(
    family: Family, one: Term, symbol: str, other: Term, cost: float, credit: Credit | None = None
) -> list[Atom]:
    compare, _, opposite = OPERATORS[symbol]
    holds, failing, both = _split(one, other.values, compare)
    (cel, words), reverse = (
        (f"{one.cel} {each} {other.cel}", f"{one.words} {OPERATORS[each][1]} {other.words}")
        for each in (symbol, opposite)
    )
    credit = merged(one.credit, other.credit, credit or {})
    atom = Atom(family, cel, words, holds, cost, credit, f"{subject_of(one)} {subject_of(other)}", symbol[0])
    loop, gaps = one.loop or other.loop, one.gaps | other.gaps
    base = replace(one, values=both, loop=loop, cost=one.cost + other.cost, gaps=gaps)
    return as_call_tests(base, atom, failing, reverse)


def _split(
    one: Term, others: Any, test: Callable[[Any, Any], bool]
) -> tuple[CallSet, CallSet, dict[CallSet, list[Any]]]:
    """The cases in which a pair passes the test, those in which one fails it, and those in which both are known."""
    passing = failing = 0
    both = {bit: ours for bit, ours in one.values.items() if bit in others}
    for bit, ours in both.items():
        for pair in _aligned(ours, others[bit]):
            if test(*pair):
                passing |= bit
            else:
                failing |= bit
    return passing, failing, both


def _aligned(ones: list[Any], others: list[Any]) -> list[tuple[Any, Any]]:
    """The values of two terms, of which either is single or both are in one loop."""
    if len(ones) == len(others):
        return list(zip(ones, others, strict=True))
    return [(one, other) for one in ones for other in others]


def _pairs(terms: list[Term], limit: int = MAX_TERMS) -> Iterator[tuple[Term, Term]]:
    """Pairs that one test can read together, among the terms with the most credit. An argument comes first."""
    best = sorted(terms, key=lambda term: term.cost - sum(term.credit.values()) - 2 * (term.origin is Origin.ARGS))
    for one, other in combinations(sorted(best[:limit], key=lambda term: term.origin.value), 2):
        is_readable = not (one.loop and other.loop) or one.loop == other.loop
        if is_readable and one.origin is not Origin.EARLIER and one.cel not in other.cel.split(" "):
            yield one, other


def _are_alike(one: Term, other: Term) -> bool:
    return same_subject(one.name, other.name) or not one.credit.keys().isdisjoint(other.credit)


def _times(term: Term, factor: float) -> Term:
    factor = round(factor, 6)
    text = number_text(factor)
    words = f"{text} times {term.words}" if factor > 1 else f"{number_text(round(100 * factor, 4))}% of {term.words}"
    return replace(term, cel=f"{term.cel} * {text}", words=words, values=term.mapped(lambda value: value * factor))
