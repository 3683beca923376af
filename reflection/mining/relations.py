"""Predicates that compare two fields, and so need no constant."""

from collections.abc import Iterator
from itertools import combinations, permutations, product

from reflection.conditions.field_names import identifies, is_key, name_in_words, same_subject
from reflection.conditions.values import OPERATORS, as_instant, is_number, select
from reflection.mining.terms import ARGS, Aspect, Field, Predicate, TermValue, columns_of

MAX_KEYS_COMPARED = 3


def among_arguments(arguments: list[Field]) -> Iterator[TermValue]:
    for one, other in combinations(sorted(arguments, key=lambda field: field.cel), 2):
        if isinstance(one.value, list) and isinstance(other.value, list) and same_subject(one.name, other.name):
            yield _same_size(one, other)
    for one, other in permutations(arguments, 2):
        yield from _bounds(one, other)


def between(fields: list[Field], others: list[Field]) -> Iterator[TermValue]:
    """Predicates across two sources. If one source is the arguments, it must be `fields`."""
    for one, other in product(fields, others):
        if one.name == other.name:
            yield from _same_named(one, other)
        elif one.source is ARGS:
            yield from _bounds(one, other)
        if one.source is ARGS and is_key(one.name) and isinstance(other.value, list):
            yield from _membership(one, other)


def _bounds(one: Field, other: Field) -> Iterator[TermValue]:
    if _is_amount(one) and _is_amount(other):
        yield _compared(Aspect.BOUND, one, "<=", other)
    elif (first := as_instant(one.value)) and (second := as_instant(other.value)):
        cel, words = f"timestamp({one.cel}) <= timestamp({other.cel})", f"{one.words} is not after {other.words}"
        yield Predicate(Aspect.BOUND, cel, words, (other.source,)), first <= second


def _same_named(one: Field, other: Field) -> Iterator[TermValue]:
    if isinstance(one.value, list) and isinstance(other.value, list):
        yield _same_size(one, other)
        yield from _kept_items(one, other)
        return
    yield _compared(Aspect.AGREEMENT, one, "==", other)
    if _is_amount(one) and _is_amount(other):
        yield _compared(Aspect.AGREEMENT, one, "<=", other)
        yield _compared(Aspect.AGREEMENT, one, ">=", other)
    elif one.source is ARGS:
        yield _compared(Aspect.AGREEMENT, one, "!=", other)


def _same_size(one: Field, other: Field) -> TermValue:
    cel, words = f"size({one.cel}) == size({other.cel})", f"{one.words} are as many as {other.words}"
    predicate = Predicate(Aspect.AGREEMENT, cel, words, (one.source, other.source), f"number {one.name}")
    return predicate, len(one.value) == len(other.value)


def _kept_items(one: Field, other: Field) -> Iterator[TermValue]:
    theirs = columns_of(other.value)
    keys = sorted((key for key in columns_of(one.value) if key in theirs), key=lambda key: not is_key(key))
    if keys := keys[:MAX_KEYS_COMPARED]:
        same = " && ".join(f"{select('y', key)} == {select('x', key)}" for key in keys)
        cel, words = f"{one.cel}.all(x, {other.cel}.exists(y, {same}))", f"{one.words} are all among {other.words}"
        known = [[item[key] for key in keys] for item in other.value]
        kept = all([item[key] for key in keys] in known for item in one.value)
        yield Predicate(Aspect.AGREEMENT, cel, words, (one.source, other.source), one.name), kept


def _membership(one: Field, other: Field) -> Iterator[TermValue]:
    several = isinstance(one.value, list)
    for key, known in columns_of(other.value).items():
        if not same_subject(one.name, key):
            continue
        cel = f"{other.cel}.exists(y, {select('y', key)} == {'x' if several else one.cel})"
        words = f"{one.words} is the {name_in_words(key)} of an entry in {other.words}"
        if several:
            cel, words = f"{one.cel}.all(x, {cel})", f"each of {words}"
        among = all(value in known for value in (one.value if several else [one.value]))
        yield Predicate(Aspect.AGREEMENT, cel, words, (other.source,)), among


def _compared(aspect: Aspect, one: Field, symbol: str, other: Field) -> TermValue:
    compare, verb, _ = OPERATORS[symbol]
    cel, words = f"{one.cel} {symbol} {other.cel}", f"{one.words} {verb} {other.words}"
    predicate = Predicate(aspect, cel, words, (one.source, other.source), f"{one.name} {other.name}")
    return predicate, compare(one.value, other.value)


def _is_amount(field: Field) -> bool:
    return is_number(field.value) and not identifies(field.name)
