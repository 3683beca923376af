"""Calls to ask about, made by changing one value of a recorded call so that a test's verdict flips."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, pairwise
from typing import Any

from memory.formats.times import EPOCH
from mpr_client._engine.tree import Node
from reflection.conditions.field_names import identifies, is_key
from reflection.conditions.values import as_instant, is_number
from reflection.synthesis.cases import CallCase, LabelledCases
from reflection.synthesis.paths import ABSENT, Path, Reads, earlier_calls, reads_of, value_at, with_value
from reflection.synthesis.programs import compiled
from reflection.synthesis.terms import as_decimal, as_minute, clock_text
from reflection.synthesis.texts import WORD

MAX_PROBES_PER_CASE = 120
MAX_VALUES = 8
MAX_LIST = 60
UNSEEN_VALUE = "other"

_EITHER = re.compile(r"[(:]((?:[\w-]+\|)+[\w-]+)\)")


@dataclass(frozen=True, slots=True, eq=False)
class Probe:
    case: CallCase
    changed: Path = ()
    realism: float = 1.0
    """How readily a person can judge it, from 1 for a call that was really made."""


@dataclass(frozen=True, slots=True)
class _Scale:
    """Maps a value to whole steps and back, so that a boundary can be found by bisection."""

    grid: list[int]
    value: Callable[[int], Any]


class Prober:
    def __init__(self, evidence: LabelledCases, conditions: Sequence[str]) -> None:
        """`conditions` are the tests whose verdicts should flip, the most important first."""
        self._evidence, self._conditions = evidence, conditions
        self._observed: dict[tuple[Any, ...], list[Any]] = {}

    def around(self, base: CallCase) -> list[Probe]:
        made: dict[tuple[Path, str], Probe] = {}

        def probe(path: Path, value: Any, realism: float = 0.9) -> Probe:
            key = (path, repr(value) if path != ("history",) else str(list(map(id, value))))
            if key not in made:
                made[key] = Probe(base.changed_to(with_value(base.call, path, value)), path, realism)
            return made[key]

        chosen: dict[Probe, None] = {}
        for require in self._conditions:
            _, condition, tree = compiled(require)
            reads, before = reads_of(tree, base), condition.verdict(base.facts)
            for path in reads.values:
                if scale := self._scale(base, path):
                    realism = 0.9 if path[0] == "args" else 0.85

                    def verdict_at(step: int) -> str:
                        return condition.verdict(probe(path, scale.value(step), realism).case.facts)  # noqa: B023

                    chosen |= {probe(path, scale.value(step)): None for step in _boundaries(scale.grid, verdict_at)}
                if not scale or is_key(str(path[-1])):
                    tried = [probe(path, *change) for change in self._changes(base, path, reads, tree)]
                    turned = [each for each in tried if condition.verdict(each.case.facts) != before]
                    chosen |= dict.fromkeys(turned[:MAX_VALUES] if len(tried) > MAX_VALUES + 2 else tried)
            chosen |= {probe(("history",), history, 0.8): None for history in _histories(base, reads)}
            if len(chosen) >= MAX_PROBES_PER_CASE:
                break
        return list(chosen)

    def _values_like(self, base: CallCase, path: Path) -> list[Any]:
        """The values that other cases have in that place."""
        tool = value_at(base.call, (*path[:2], "tool")) if path[0] == "history" and len(path) > 1 else ""
        shape = (tool, *(0 if isinstance(step, int) else step for step in path[2 if tool else 0 :]))
        if shape not in self._observed:
            calls = [case.call for case in self._evidence.cases.values()]
            values = [item for call in calls for item in call["history"] if item["tool"] == tool] if tool else calls
            for step in shape[1:]:
                if step == 0:
                    values = [item for value in values if isinstance(value, list) for item in value[:MAX_VALUES]]
                else:
                    values = [found for value in values if (found := value_at(value, (step,))) is not ABSENT]
            self._observed[shape] = list({repr(value): value for value in values[:400]}.values())
        return self._observed[shape]

    def _comparable(self, base: CallCase, path: Path, values: list[Any]) -> list[Any]:
        """The value or items at a path, if some case has one of `values` there, so that the two are comparable."""

        def spread(found: list[Any]) -> list[Any]:
            return [item for each in found for item in (each if isinstance(each, list | dict) else [each])]

        is_comparable = any(other in values for other in spread(self._values_like(base, path))[:200])
        return spread([value_at(base.call, path)]) if is_comparable else []

    def _scale(self, base: CallCase, path: Path) -> _Scale | None:
        value = value_at(base.call, path)
        if isinstance(value, list):
            lists = [other for other in self._values_like(base, path) if isinstance(other, list)]
            return _list_scale(value, list(chain(*lists)))
        if time := as_instant(value) or (path == ("now",) and base.facts.now):
            return _time_scale(time, value)
        if as_minute(value) is not None:
            return _Scale([*range(0, 1440, 60), 1439], clock_text)
        if is_key(str(path[-1])):
            return None
        if is_number(value):
            return _number_scale(value, list(filter(is_number, self._values_like(base, path))), lambda number: number)
        if (decimal := as_decimal(value)) is not None and not identifies(str(path[-1])):
            return _number_scale(decimal, [0.5 * ("." in value)], lambda n: f"{n:.2f}" if "." in value else str(n))
        return None

    def _changes(self, base: CallCase, path: Path, reads: Reads, tree: Node) -> Iterator[tuple[Any, float]]:
        value = value_at(base.call, path)
        if isinstance(value, bool):
            yield not value, 0.9
            return
        if not isinstance(value_at(base.call, path[:-1]), dict | list):
            return
        observed = [other for other in self._values_like(base, path) if other != value and not isinstance(other, dict)]
        if value is ABSENT or value is None:
            yield from ((other, 0.8) for other in observed[:3] if isinstance(value_at(base.call, path[:-1]), dict))
            return
        others = [other for other in reads.values if other != path]
        compared = [item for other in others for item in self._comparable(base, other, [value, *observed])]
        literals = [node.text for node in tree.walk() if node.text and node.text not in reads.calls]
        is_choice = isinstance(value, str) and len(observed) <= MAX_VALUES and not identifies(str(path[-1]))
        # Another id would leave the look-ups in the history about something else.
        realism = 0.6 if path[0] == "args" and identifies(str(path[-1])) and base.call["history"] else 0.85
        alike = [other for other in compared[:MAX_VALUES] if type(other) is type(value) and other != value]
        yield from ((other, realism) for other in alike + observed[: MAX_VALUES if is_choice else 2])
        if not isinstance(value, str):
            return
        operators = {node.op for node in tree.walk()}
        if is_choice and not operators & {"matches", "contains", "startsWith", "endsWith"}:
            listed = [item.text for node in tree.walk() if node.op in ("list", "==", "!=") for item in node.operands]
            yield from ((text, 0.85) for text in listed if text and text != value and len(reads.values) == 1)
            yield from [(UNSEEN_VALUE, 0.5)] if any(listed) else []
            return
        yield from ((other, 0.8) for other in observed[2:40] if operators & {"contains", "startsWith", "endsWith"})
        yield from (
            (value.replace(old, new), 0.75)
            for old in literals
            for new in literals
            if old != new and old in value and "matches" not in operators and not reads.keys
        )
        if "matches" in operators:
            yield from ((text, 0.55) for text in _reworded(value, literals))
        elif "size" in operators and len(value) < 5000:
            sizes = [node.value + more for node in tree.walk() if type(node.value) is int for more in (-1, 0, 1)]
            yield from ((((value + " ") * size)[:size], 0.6) for size in sizes if 1 < size < 5000)


def _boundaries(grid: list[int], verdict_at: Callable[[int], str]) -> Iterator[int]:
    """The steps on both sides of each point where the verdict flips, found by bisection."""
    for low, high in pairwise(sorted(set(grid))):
        if (below := verdict_at(low)) != verdict_at(high):
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if verdict_at(middle) == below else (low, middle)
            yield from (low, high)


def _number_scale(value: float, others: list[float], written: Callable[[Any], Any]) -> _Scale:
    values = [value, *others]
    per_unit = 1 if all(float(each).is_integer() for each in values) else 100
    top = max(map(abs, values))
    # An amount of zero makes no sense to ask about, unless one is on record.
    least = min(values) if min(values) <= 0 else 1 / per_unit
    grid = [round(each * per_unit) for each in (least, value, max(values), 20 * top + 20)]
    return _Scale(grid, lambda step: written(step // per_unit if step % per_unit == 0 else step / per_unit))


def _time_scale(time: datetime, text: str) -> _Scale:
    if len(text) == len("2024-05-15"):
        start = time.toordinal()
        grid = [start + days for days in (-800, *range(-3, 4), 800)]
        return _Scale(grid, lambda day: datetime.fromordinal(day).date().isoformat())
    start = (time - EPOCH) // timedelta(minutes=1)
    midnight = start - 60 * time.hour - time.minute
    same_day = [*range(midnight, midnight + 1440, 180), midnight + 1439]
    other_days = [start + 1440 * days for days in (-800, -7, -2, 0, 2, 7, 800)]

    def written(minute: int) -> str:
        iso = (EPOCH + timedelta(minutes=minute, seconds=time.second)).astimezone(time.tzinfo).isoformat()
        return iso.replace("+00:00", "Z" if text.endswith("Z") else "+00:00" if text.endswith("+00:00") else "")

    return _Scale(same_day + other_days, written)


def _list_scale(items: list[Any], others: list[Any]) -> _Scale | None:
    pool = list({repr(item): item for item in [*items, *others]}.values())
    if not pool:
        return None
    grown = [*items, *(pool[(len(items) + place) % len(pool)] for place in range(MAX_LIST))]
    return _Scale([min(1, len(items)), len(items), len(items) + 1, len(grown)], lambda size: grown[:size])


def _histories(base: CallCase, reads: Reads) -> Iterator[list[Any]]:
    """The history with one of the calls that are read left out, or made once more."""
    history = base.call["history"]
    for tool in dict.fromkeys(reads.calls):
        places = [int(path[1]) for path in earlier_calls(base.call, tool)][-3:]
        yield from (history[:place] + history[place + 1 :] for place in places)
        if places and tool == base.call["tool"]:
            yield [*history, history[places[-1]]]
    for place in (int(path[1]) for path in reads.history[-3:]):
        yield history[:place] + history[place + 1 :]
        yield [*history, history[place]]


def _reworded(text: str, patterns: list[str]) -> Iterator[str]:
    """The text with one word in place of another that a pattern lists with it."""
    for words in (either.split("|") for pattern in patterns for either in _EITHER.findall(pattern)):
        for found in WORD.finditer(text[:500]):
            if found[0] in words or found[0].lower() in words:
                others = (word.upper() if found[0].isupper() else word for word in words)
                yield from (text[: found.start()] + word + text[found.end() :] for word in others if word != found[0])
