"""Comparisons of an operand with constants: its recorded choices, round amounts, and common spans of time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from reflection.conditions.values import OPERATORS, literal, round_numbers
from reflection.mining.guidance import Guidance
from reflection.mining.terms import Aspect, Operand, Predicate

MAX_THRESHOLDS = 30

_DAY = 24
_SPANS = (0, _DAY, 30 * _DAY, 7 * _DAY, 1, 2 * _DAY, 14 * _DAY, 365 * _DAY, 90 * _DAY, 60 * _DAY, 3 * _DAY, 12, 2, 6)
_MORE_SPANS = tuple(days * _DAY for days in (5, 10, 15, 21, 28, 45, 120, 180, 2 * 365))


@dataclass(frozen=True, slots=True)
class Split:
    """A comparison with a constant, which splits an operand's recorded values."""

    predicate: Predicate
    symbol: str
    constant: Any

    def holds(self, values: tuple[Any, ...]) -> bool:
        compare = OPERATORS[self.symbol][0]
        return all(compare(value, self.constant) for value in values)


def comparisons(operand: Operand, values: set[Any], guidance: Guidance) -> Iterator[Split]:
    """The comparisons that split the recorded values, the simplest first."""
    if operand.aspect is Aspect.CHOICE:
        symbols = ["=="] if len(values) <= 2 and not operand.each else ["==", "!="]
        yield from (_plain(operand, symbol, value) for value in sorted(values, key=str) for symbol in symbols)
        return

    ordered = sorted(values)
    timed = operand.aspect is Aspect.TIME
    constants = _spans(ordered, guidance) if timed else _amounts(operand, ordered, guidance)
    if operand.aspect is Aspect.ORDER:
        constants = [constant for constant in constants if constant > 0]  # "Not called yet" is a separate predicate.
    # A count of calls or a running total can only be too high.
    symbols = ["<="] if operand.aspect in (Aspect.ORDER, Aspect.BOUND) else ["<=", ">="]
    cuts: set[tuple[str, int]] = set()
    for constant in constants:
        for symbol in symbols:
            cut = bisect_right(ordered, constant) if symbol == "<=" else bisect_left(ordered, constant)
            if 0 < cut < len(ordered) and (symbol, cut) not in cuts and len(cuts) < 2 * MAX_THRESHOLDS:
                cuts.add((symbol, cut))
                yield _timed(operand, symbol, constant) if timed else _plain(operand, symbol, constant)


def _spans(ages: list[float], guidance: Guidance) -> list[float]:
    """Spans in hours: back from now for times that are mostly past, and ahead for the others."""
    sign = 1 if ages[len(ages) // 2] > 0 else -1
    return [sign * span for span in (*guidance.hours, *_SPANS, *_MORE_SPANS)]


def _amounts(operand: Operand, ordered: list[float], guidance: Guidance) -> list[float]:
    written = [number for number in guidance.numbers if guidance.passages_with(_amount_cue(operand, number))]
    return [*written, *round_numbers(ordered)]


def _amount_cue(operand: Operand, number: float) -> str:
    """The words to look for in the policy. Small numbers are common, so they count only beside the field's name."""
    return str(number) if abs(number) >= 100 else f"{operand.cue} {number}"


def _plain(operand: Operand, symbol: str, constant: Any) -> Split:
    text = literal(constant)
    cel = f"{operand.cel} {symbol} {text}"
    if isinstance(constant, bool) and symbol == "==":
        cel = operand.cel if constant else f"!{operand.cel}"
    if str(constant).lower() in ("true", "false", "yes", "no"):
        cue = operand.cue
    else:
        cue = constant if isinstance(constant, str) else _amount_cue(operand, constant)
    verb = {"==": "is", "!=": "is not"}.get(symbol, OPERATORS[symbol][1])
    return Split(_predicate(operand, cel, f"{verb} {text}", cue), symbol, constant)


def _timed(operand: Operand, symbol: str, age: float) -> Split:
    time, hours, recent = f"timestamp({operand.cel})", int(abs(age)), symbol == "<="
    span = f"{hours // _DAY} days" if hours > 2 * _DAY else f"{hours} hours" if hours > 1 else "an hour"
    if age == 0:
        cel, words = (f"{time} >= now", "is not in the past") if recent else (f"{time} <= now", "is not in the future")
    elif age > 0:
        cel, words = f'now - {time} {symbol} duration("{hours}h")', f"{OPERATORS[symbol][1]} {span} ago"
    else:
        mirrored = ">=" if recent else "<="
        cel, words = f'{time} - now {mirrored} duration("{hours}h")', f"{OPERATORS[mirrored][1]} {span} from now"
    return Split(_predicate(operand, cel, words, span if age else "past|already"), symbol, age)


def _predicate(operand: Operand, cel: str, words: str, cue: str) -> Predicate:
    if operand.each:
        cel = f"{operand.each}.all(x, {cel})"
    return Predicate(operand.aspect, cel, f"{operand.words} {words}", operand.sources, cue)
