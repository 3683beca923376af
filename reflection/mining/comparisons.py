"""Comparisons of a quantity with constants: its recorded choices, round amounts, and common spans of time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from reflection.conditions.values import OPERATORS, literal, round_numbers
from reflection.mining.guidance import Guidance
from reflection.mining.terms import Family, Predicate, Quantity

MAX_THRESHOLDS = 30

_DAY = 24
_SPANS = (0, _DAY, 30 * _DAY, 7 * _DAY, 1, 2 * _DAY, 14 * _DAY, 365 * _DAY, 90 * _DAY, 60 * _DAY, 3 * _DAY, 12, 2, 6)
_MORE_SPANS = tuple(days * _DAY for days in (5, 10, 15, 21, 28, 45, 120, 180, 2 * 365))


@dataclass(frozen=True, slots=True)
class Comparison:
    predicate: Predicate
    symbol: str
    constant: Any

    def holds(self, values: tuple[Any, ...]) -> bool:
        compare = OPERATORS[self.symbol][0]
        return all(compare(value, self.constant) for value in values)


def comparisons(quantity: Quantity, values: set[Any], guidance: Guidance) -> Iterator[Comparison]:
    """The comparisons that split the recorded values, the simplest first."""
    if quantity.family is Family.CHOICE:
        symbols = ["=="] if len(values) <= 2 and not quantity.each else ["==", "!="]
        yield from (_plain(quantity, symbol, value) for value in sorted(values, key=str) for symbol in symbols)
        return

    ordered = sorted(values)
    timed = quantity.family is Family.TIME
    constants = _spans(ordered, guidance) if timed else _amounts(quantity, ordered, guidance)
    if quantity.family is Family.ORDER:
        constants = [constant for constant in constants if constant > 0]  # "Not called yet" is a separate predicate.
    # A count of calls or a running total can only be too high.
    symbols = ["<="] if quantity.family in (Family.ORDER, Family.BOUND) else ["<=", ">="]
    cuts: set[tuple[str, int]] = set()
    for constant in constants:
        for symbol in symbols:
            cut = bisect_right(ordered, constant) if symbol == "<=" else bisect_left(ordered, constant)
            if 0 < cut < len(ordered) and (symbol, cut) not in cuts and len(cuts) < 2 * MAX_THRESHOLDS:
                cuts.add((symbol, cut))
                yield _timed(quantity, symbol, constant) if timed else _plain(quantity, symbol, constant)


def _spans(ages: list[float], guidance: Guidance) -> list[float]:
    """Spans in hours: back from now for times that are mostly past, and ahead for the others."""
    sign = 1 if ages[len(ages) // 2] > 0 else -1
    return [sign * span for span in (*guidance.hours, *_SPANS, *_MORE_SPANS)]


def _amounts(quantity: Quantity, ordered: list[float], guidance: Guidance) -> list[float]:
    written = [number for number in guidance.numbers if guidance.passages_with(_amount_cue(quantity, number))]
    return [*written, *round_numbers(ordered)]


def _amount_cue(quantity: Quantity, number: float) -> str:
    """The words to look for in the policy. Small numbers are common, so they count only beside the field's name."""
    return str(number) if abs(number) >= 100 else f"{quantity.cue} {number}"


def _plain(quantity: Quantity, symbol: str, constant: Any) -> Comparison:
    text = literal(constant)
    cel = f"{quantity.cel} {symbol} {text}"
    if isinstance(constant, bool) and symbol == "==":
        cel = quantity.cel if constant else f"!{quantity.cel}"
    if str(constant).lower() in ("true", "false", "yes", "no"):
        cue = quantity.cue
    else:
        cue = constant if isinstance(constant, str) else _amount_cue(quantity, constant)
    verb = {"==": "is", "!=": "is not"}.get(symbol, OPERATORS[symbol][1])
    return Comparison(_predicate(quantity, cel, f"{verb} {text}", cue), symbol, constant)


def _timed(quantity: Quantity, symbol: str, age: float) -> Comparison:
    time, hours, recent = f"timestamp({quantity.cel})", int(abs(age)), symbol == "<="
    span = f"{hours // _DAY} days" if hours > 2 * _DAY else f"{hours} hours" if hours > 1 else "an hour"
    if age == 0:
        cel, words = (f"{time} >= now", "is not in the past") if recent else (f"{time} <= now", "is not in the future")
    elif age > 0:
        cel, words = f'now - {time} {symbol} duration("{hours}h")', f"{OPERATORS[symbol][1]} {span} ago"
    else:
        mirrored = ">=" if recent else "<="
        cel, words = f'{time} - now {mirrored} duration("{hours}h")', f"{OPERATORS[mirrored][1]} {span} from now"
    return Comparison(_predicate(quantity, cel, words, span if age else "past|already"), symbol, age)


def _predicate(quantity: Quantity, cel: str, words: str, cue: str) -> Predicate:
    if quantity.each:
        cel = f"{quantity.each}.all(x, {cel})"
    return Predicate(quantity.family, cel, f"{quantity.words} {words}", quantity.sources, cue)
