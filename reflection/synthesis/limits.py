"""Tests of an amount, a span of time or the time of day against a constant."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import combinations, permutations
from statistics import median
from typing import NamedTuple

from django.utils.text import get_text_list

from reflection.conditions.call_sets import CallSet
from reflection.conditions.values import ORDERINGS, round_numbers
from reflection.synthesis.atoms import Atom, Family, as_call_tests
from reflection.synthesis.cases import LabelledCases
from reflection.synthesis.mentions import NUMBER_CREDIT, Credit, Mentions, merged, quote_key
from reflection.synthesis.terms import Origin, Term, clock_text
from reflection.synthesis.units import DAY, HOUR, SECONDS, duration, factors, span_in_words

FREE_CONSTANTS = 6
FREE_COST = 2.5
"""For a constant that the lesson does not give, since it can be tuned until it fits."""
STRICT_COST = 1.2
UNIT_CREDIT = 1.0

_MIRRORED = {"<=": ">=", "<": ">", ">=": "<=", ">": "<"}
_WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")


class Constant(NamedTuple):
    value: float
    cost: float
    credit: Credit


class Limits:
    def __init__(self, evidence: LabelledCases, mentions: Mentions) -> None:
        self._evidence, self._mentions = evidence, mentions
        self.quoted: set[str] = set()
        """The credit keys of the numbers found to quote the faulted call. Such a number is seldom the limit too."""

    def with_quote_credit(self, term: Term) -> Term:
        """The term, with credit for the lesson's numbers that quote its value in the faulted call."""
        quoted = {
            quote_key(number.token): 0.6 if abs(number.value) < 5 else 2.0
            for value in term.values_in(self._evidence.faulted)
            for number in self._mentions.numbers
            for factor, cost in factors(number.unit, term.unit)
            if cost < 2 and abs(number.value * factor - value) < (factor if term.unit is SECONDS else 1e-6)
        }
        if term.credit or term.origin is Origin.ARGS:
            self.quoted |= {key for key, credit in quoted.items() if credit > 1}
        return replace(term, credit=merged(term.credit, quoted))

    def on_amount(self, term: Term, family: Family, *, symbols: str = "<= >=", free: bool = True) -> Iterator[Atom]:
        constants = self._written(term) + (self._free(term, 1) if free else [])
        for symbol, constant in self._comparisons(constants, symbols):
            # Policies cap what the agent asks for far more often than they set floors.
            floor = 0.7 * (symbol[0] == ">" and term.origin is Origin.ARGS)
            text = number_text(constant.value)
            phrases = {
                each: (f"{term.cel} {each} {text}", f"{term.words} {ORDERINGS[each][1]} {text}") for each in ORDERINGS
            }
            yield from self._atoms(term, family, symbol, constant._replace(cost=constant.cost + floor), phrases)

    def on_span(self, later: Term, earlier: Term) -> Iterator[Atom]:
        """Tests of the time between two timestamps. Either may be `now`."""
        base = later if later.loop or earlier.cel == "now" else earlier if earlier.loop or later.cel == "now" else later
        values = {
            bit: [(one - other).total_seconds() for one in ones for other in earlier.values[bit]]
            for bit, ones in later.values.items()
            if bit in earlier.values
        }
        spans = [span for spans in values.values() for span in spans]
        if not spans:
            return
        if median(spans) < 0:
            later, earlier, values = earlier, later, {bit: [-span for span in own] for bit, own in values.items()}
        credit, cost = merged(later.credit, earlier.credit), later.cost + earlier.cost
        cel = f"{later.cel} - {earlier.cel}"
        term = self.with_quote_credit(replace(base, cel=cel, values=values, unit=SECONDS, credit=credit, cost=cost))
        written = [constant for constant in self._written(term) if constant.value >= 1]
        constants = [*written, Constant(0, 1.0, self._mentions.of_cue("past future expired overdue", 1.5))]
        scale = DAY if max(map(abs, spans)) > 4 * DAY else HOUR
        comparisons = list(self._comparisons(constants + self._free(term, scale)))
        # Where one side is a bare date, a limit in days may take in the whole of its last day.
        if any(all(time.hour == time.minute == 0 for time in side.column) for side in (later, earlier)):
            for value, cost, credit in [constant for constant in constants if constant.value % DAY == 0]:
                comparisons += [("<", Constant(value + DAY, cost + 1.5, credit))]
                comparisons += [(">", Constant(value - DAY, cost + 1.5, credit))]
        for symbol, constant in comparisons:
            phrases = {each: _span_phrase(later, earlier, each, constant.value) for each in ORDERINGS}
            yield from self._atoms(term, Family.SPAN, symbol, constant, phrases)

    def on_time_of_day(self, time: Term) -> Iterator[Atom]:
        """Tests of a timestamp's hour and weekday, in UTC or in the zone that all of its values have."""
        offsets = {value.strftime("%z") for value in time.column}
        zones = [f"{offset[:3]}:{offset[3:]}" for offset in offsets if len(offsets) == 1 and offset != "+0000"]
        zone = f'"{zones[0]}"' if zones else ""

        def local(value: datetime) -> datetime:
            return value if zones else value - (value.utcoffset() or timedelta())

        minutes = replace(time, values=time.mapped(lambda value: 60 * local(value).hour + local(value).minute))
        hours = f"{time.cel}.getHours({zone})"

        def bound(symbol: str, minute: int) -> str:
            if minute % 60 == 0 and symbol != "<=":
                return f"{hours} {symbol} {minute // 60}"
            return f"{hours} * 60 + {time.cel}.getMinutes({zone}) {symbol} {minute}"

        if len(minutes.column) > 1:
            yield from self.on_clock(minutes, bound, f" {zones[0] if zones else 'UTC'}")
        days = replace(time, values=time.mapped(lambda value: local(value).isoweekday() % 7))
        yield from self._on_weekday(days, f"{time.cel}.getDayOfWeek({zone})")

    def on_clock(self, term: Term, bound: Callable[[str, int], str], zone: str = "") -> Iterator[Atom]:
        """Tests of the time of day. `term` gives the minute of the day, and `bound` writes a comparison in CEL."""
        faulted = term.values_in(self._evidence.faulted)
        quoted = {quote_key(token): 2.0 for token, minute in self._mentions.clock.items() if minute in faulted}
        self.quoted |= quoted.keys()
        points = [Constant(minute, 0.0, {token: NUMBER_CREDIT}) for token, minute in self._mentions.clock.items()]
        for number in self._mentions.numbers:
            if number.value in range(1, 25) and (number.unit is None or number.unit.size == HOUR):
                hours = [number.value, number.value + 12] if number.value < 12 else [number.value]
                points += [Constant(60 * hour, 1.2, {number.token: number.credit}) for hour in hours]
        right = term.values_in(self._evidence.right)
        edges = (
            {minute // 60 + shift for minute in (min(right), max(right)) for shift in (-1, 0, 1, 2)} if right else ()
        )
        points += [Constant(60 * hour, FREE_COST + 0.7, {}) for hour in sorted(edges) if 0 < hour < 24]

        def phrase(symbol: str, point: Constant) -> tuple[str, str, Callable[[int], bool]]:
            at, compare = int(point.value), ORDERINGS[symbol][0]
            words = {">=": "no earlier than", "<": "before", "<=": "no later than"}[symbol]
            return bound(symbol, at), f"{words} {clock_text(at)}", lambda minute: compare(minute, at)

        choices: list[tuple[str, list[tuple[str, Constant]]]] = [
            ("&&", [(symbol, point)]) for point in points for symbol in (">=", "<", "<=")[: 2 + bool(point.credit)]
        ]
        for start, end in permutations(points, 2):
            if start.value != end.value and not start.credit.keys() & end.credit.keys():
                joint = "&&" if start.value < end.value else "||"
                choices += [(joint, [(">=", start), (symbol, end)]) for symbol in ("<", "<=")[: 1 + bool(end.credit)]]
        for joint, bounds in choices:
            cels, words, tests = zip(*(phrase(*each) for each in bounds), strict=True)
            join = all if joint == "&&" else any
            inside = {minute for minute in term.column if join(test(minute) for test in tests)}
            cel = f" {joint} ".join(cels)
            said = f"{term.words} is {(' and ' if joint == '&&' else ' or ').join(words)}{zone}"
            cost = sum(point.cost + 1.5 * (symbol == "<=") for symbol, point in bounds) + 0.5 * (joint == "||")
            credit = merged(term.credit, quoted, *(point.credit for _, point in bounds))
            atom = Atom(Family.CLOCK, cel, said, term.where(inside.__contains__), cost, credit)
            outside = term.where((term.column.keys() - inside).__contains__)
            yield from as_call_tests(term, atom, outside, (f"!({cel})", f"not: {said}"))

    def _on_weekday(self, term: Term, cel: str) -> Iterator[Atom]:
        named = {day: credit for day, name in enumerate(_WEEKDAYS) if (credit := self._mentions.of_value(name))}
        weekend = self._mentions.of_cue("weekend weekday workday", NUMBER_CREDIT)
        closed: dict[tuple[int, ...], float] = {(0, 6): 0.0 if weekend or named else 1.5}
        for size in (1, 2, 3):
            for days in combinations(named, size):
                closed.setdefault(days, 0.7 * size)
                closed.setdefault(tuple(sorted({*days, 0, 6})), 1.5 * size)
                closed.setdefault(tuple(day for day in range(7) if day not in days), 1.5 * size)
        for first, last in combinations(named, 2):
            closed[tuple(day for day in range(7) if not first <= day <= last)] = 0.0
        for days, cost in closed.items():
            edges = [day for day in named if day in days or (day + 1) % 7 in days or (day - 1) % 7 in days]
            credit = merged(term.credit, weekend if {0, 6} <= set(days) else {}, *(named[day] for day in edges))
            names, among = get_text_list([_WEEKDAYS[day] for day in days or [0]], "or"), f"{cel} in {list(days)}"
            holds, failing = term.where(lambda day: day not in days), term.where(days.__contains__)  # noqa: B023
            atom = Atom(Family.CLOCK, f"!({among})", f"{term.words} is not on a {names}", holds, cost, credit, cel)
            yield from as_call_tests(term, atom, failing, (among, f"{term.words} is on a {names}"))

    def _atoms(
        self, term: Term, family: Family, symbol: str, constant: Constant, phrases: dict[str, tuple[str, str]]
    ) -> list[Atom]:
        compare, _, opposite = ORDERINGS[symbol]
        holds = term.where(lambda value: compare(value, constant.value))
        failing: CallSet = term.where(lambda value: not compare(value, constant.value)) if term.loop else 0
        credit = merged(term.credit, constant.credit)
        atom = Atom(family, *phrases[symbol], holds, constant.cost, credit, side=symbol[0])
        return as_call_tests(term, atom, failing, phrases[opposite])

    def _comparisons(self, constants: list[Constant], symbols: str = "<= >=") -> Iterator[tuple[str, Constant]]:
        for constant in constants:
            for symbol in symbols.split():
                yield symbol, constant
                if constant.credit or constant.value == 0:
                    yield symbol[0], constant._replace(cost=constant.cost + STRICT_COST)

    def _written(self, term: Term) -> list[Constant]:
        """The lesson's numbers in the term's unit, except for those far from all of its values."""
        sizes = [abs(value) for value in term.column]
        low, high = min(sizes, default=0), max(sizes, default=0)
        return [
            Constant(
                value,
                cost + 2.5 * (not low / 5 <= abs(value) <= 5 * high + 5),
                {number.token: number.credit + UNIT_CREDIT * bool(number.unit and term.unit)},
            )
            for number in self._mentions.numbers
            for factor, cost in factors(number.unit, term.unit)
            if low / 30 <= abs(value := round(number.value * factor, 6)) <= 100 * high + 100
        ]

    def _free(self, term: Term, scale: int) -> list[Constant]:
        """Round numbers between a wrong call's value and the nearest right one. Answers narrow the gap."""
        evidence = self._evidence
        found: dict[float, float] = {}
        answered, denied = term.values_in(evidence.allowed), term.values_in(evidence.denied)
        for wrong in term.values_in(evidence.wrong)[:12]:
            for right in (answered, term.values_in(evidence.passed)):
                below, above = [v for v in right if v < wrong], [v for v in right if v > wrong]
                for nearest in ([max(below)] if below else []) + ([min(above)] if above else []):
                    if any(min(nearest, wrong) < other < max(nearest, wrong) for other in denied):
                        continue
                    low, high = sorted((nearest / scale, wrong / scale))
                    between = [low + (high - low) * step / 8 for step in range(1, 8)]
                    if all(float(value).is_integer() for value in term.column) or scale > 1:
                        between = [round(value) for value in between]
                    numbers = round_numbers(sorted({*between, *([low, high] if scale == 1 else [])}))
                    numbers = [number for number in numbers if low <= number <= high and number * scale != wrong]
                    for rank, number in enumerate(numbers[:FREE_CONSTANTS]):
                        found.setdefault(number * scale, FREE_COST + 0.3 * rank)
                    if right is answered:
                        found.setdefault(nearest, FREE_COST + 2.5)
        return [Constant(value, cost, {}) for value, cost in found.items()]


def number_text(value: float) -> str:
    return str(int(value)) if float(value).is_integer() else repr(value)


def _span_phrase(later: Term, earlier: Term, symbol: str, seconds: float) -> tuple[str, str]:
    if seconds < 0:
        return _span_phrase(earlier, later, _MIRRORED[symbol], -seconds)
    if seconds == 0:
        relation = {"<=": "is not after", "<": "is before", ">=": "is not before", ">": "is after"}[symbol]
        other = "now" if earlier.cel == "now" else earlier.words
        return f"{later.cel} {symbol} {earlier.cel}", f"{later.words} {relation} {other}"
    cel = f"{later.cel} - {earlier.cel} {symbol} {duration(seconds)}"
    span = f"{ORDERINGS[symbol][1]} {span_in_words(seconds)}"
    if later.cel == "now":
        return cel, f"{earlier.words} {span} ago"
    return cel, f"{later.words} {span} {'from now' if earlier.cel == 'now' else f'after {earlier.words}'}"
