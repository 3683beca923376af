"""Something that a condition can read, with its value in every case."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

from reflection.conditions.call_sets import CallSet, union
from reflection.conditions.field_names import is_key
from reflection.synthesis.mentions import Credit
from reflection.synthesis.programs import operand
from reflection.synthesis.units import Unit

MAX_CHOICES = 12

_CLOCK = re.compile(r"([01]\d|2[0-3]):[0-5]\d")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,11})(\.\d+)?")


class DataType(Enum):
    OBJECT = auto()
    LIST = auto()
    FLAG = auto()
    NUMBER = auto()
    TIME = auto()
    CLOCK = auto()
    TEXT = auto()


class Origin(Enum):
    ARGS = auto()
    CONTEXT = auto()
    LOOKUP = auto()
    EARLIER = auto()
    USER = auto()


@dataclass(frozen=True, slots=True)
class Loop:
    """The items of a list, or the earlier calls of a tool that meet `link`."""

    cel: str
    variable: str
    words: str
    link: str = ""
    tool: str = ""
    credit: Credit = field(default_factory=dict, compare=False)

    def exists(self, test: str) -> str:
        return f"{self.cel}.exists({self.variable}, {self._linked(test)})"

    def some_and_none(self) -> tuple[str, str]:
        """The tests that it has an item, and that it has none."""
        some = self.exists("")
        return (some, f"!{some}") if self.link else (f"size({self.cel}) > 0", f"size({self.cel}) == 0")

    def filter(self, test: str = "") -> str:
        return f"{self.cel}.filter({self.variable}, {self._linked(test)})" if test or self.link else self.cel

    def _linked(self, test: str) -> str:
        return " && ".join(filter(None, (self.link, operand(test) if self.link else test)))


@dataclass(frozen=True, eq=False)
class Term:
    cel: str
    words: str
    name: str
    origin: Origin
    values: Mapping[CallSet, list[Any]]
    """For each case in which it is known, its one value; or in a loop, its value for each item."""
    kind: DataType = DataType.OBJECT
    credit: Credit = field(default_factory=dict)
    cost: float = 0.0
    loop: Loop | None = None
    unit: Unit | None = None
    absence: tuple[str, CallSet] = ("", 0)
    """For an optional argument, the test that it is left out, and the cases in which it is."""
    gaps: CallSet = 0
    """The cases in which some item of its loop lacks the field, so that a test of all items is unknown."""
    declared: tuple[str, ...] = ()
    """The values that the tool's schema lists."""

    @cached_property
    def known(self) -> CallSet:
        return union(self.values)

    @cached_property
    def column(self) -> dict[Any, CallSet]:
        """The cases that have each value. Only for scalars."""
        column: defaultdict[Any, CallSet] = defaultdict(int)
        for bit, values in self.values.items():
            for value in values:
                column[value] |= bit
        return dict(column)

    @property
    def is_id(self) -> bool:
        return self.kind is DataType.TEXT or (self.kind is DataType.NUMBER and is_key(self.name))

    @property
    def is_amount(self) -> bool:
        return self.kind is DataType.NUMBER and not is_key(self.name)

    def where(self, test: Callable[[Any], bool]) -> CallSet:
        """The cases with a value that passes the test."""
        return union(calls for value, calls in self.column.items() if test(value))

    def values_in(self, calls: CallSet) -> list[Any]:
        return [value for value, having in self.column.items() if having & calls]

    def mapped(self, change: Callable[[Any], Any]) -> dict[CallSet, list[Any]]:
        """Its values with `change` applied. A result of None leaves a value out."""
        changed = {bit: [new for old in olds if (new := change(old)) is not None] for bit, olds in self.values.items()}
        return {bit: values for bit, values in changed.items() if values or self.loop}


def as_minute(value: object) -> int | None:
    """The minute of the day, for text such as "09:30"."""
    return 60 * int(value[:2]) + int(value[3:]) if isinstance(value, str) and _CLOCK.fullmatch(value) else None


def clock_text(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"


def as_decimal(value: object) -> float | None:
    return float(value) if isinstance(value, str) and _DECIMAL.fullmatch(value) else None
