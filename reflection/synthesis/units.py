"""Units, so that "4 hours" can be matched with a field that counts minutes."""

from collections.abc import Iterator
from typing import NamedTuple

from memory.tools.names import name_words
from reflection.conditions.field_names import singular

MINUTE, HOUR, DAY = 60, 3600, 86_400


class Unit(NamedTuple):
    dimension: str
    size: float


_SIZES: dict[str, dict[str, float]] = {
    "time": {
        "ms milli millisecond": 0.001,
        "s sec second": 1,
        "min minute": MINUTE,
        "h hr hour": HOUR,
        "d day night": DAY,
        "w wk week": 7 * DAY,
        "fortnight": 14 * DAY,
        "month": 30 * DAY,
        "yr year": 365 * DAY,
    },
    "money": {"cent pence penny minor": 0.01},
    "share": {"% pct percent percentage": 0.01, "bp": 0.0001},
    "data": {"byte": 1, "kb kib": 2**10, "mb mib": 2**20, "gb gib": 2**30, "tb tib": 2**40},
    "mass": {"mcg": 1e-6, "mg": 0.001, "g gram": 1, "kg kilo kilogram": 1000, "tonne": 1e6},
    "length": {"mm": 0.001, "cm": 0.01, "metre meter": 1, "km": 1000},
    "volume": {"ml": 0.001, "l litre liter": 1},
}
_UNITS = {
    name: Unit(dimension, size)
    for dimension, sizes in _SIZES.items()
    for names, size in sizes.items()
    for name in names.split()
}
SECONDS = _UNITS["second"]


def unit_named(word: str) -> Unit | None:
    return _UNITS.get(word) or _UNITS.get(singular(word))


def unit_of_field(name: str) -> Unit | None:
    """`ttlMinutes` counts minutes, but `min_order` does not."""
    words = name_words(name)
    named = [word for place, word in enumerate(words) if word != "min" or place == len(words) - 1]
    return next(filter(None, map(unit_named, reversed(named))), None)


def factors(written: Unit | None, stored: Unit | None) -> Iterator[tuple[float, float]]:
    """What a written number may have to be multiplied by to match a stored one, each with its cost."""
    if written and stored and written.dimension == stored.dimension:
        ratio = written.size / stored.size
        yield ratio, 0.0
        if written.dimension == "data" and ratio != 1:
            yield 1000 ** ((int(max(ratio, 1 / ratio)).bit_length() // 10) * (1 if ratio > 1 else -1)), 0.3
    elif written and stored:
        return
    elif stored and stored.dimension == "money":
        yield from ((100, 0.0), (1, 2.0))
    elif stored is SECONDS:
        yield from ((DAY, 1.5), (HOUR, 1.5), (MINUTE, 2.0), (1, 1.0))
    elif stored:
        yield 1, 0.5
    elif written and written.dimension == "time":
        yield 1, 1.5
        yield from ((written.size / size, 2.0) for size in (1, MINUTE, HOUR, DAY) if size < written.size)
    elif written:
        yield from ((1, 0.3), (written.size, 0.5))
    else:
        yield from ((1, 0.0), (100, 2.5))


def span_in_words(seconds: float) -> str:
    """Such as "14 days" or "2 hours 30 minutes"."""
    parts, left = [], int(abs(seconds))
    for name, size in (("day", DAY), ("hour", HOUR), ("minute", MINUTE), ("second", 1)):
        count, left = divmod(left, size)
        parts += [f"{count} {name}{'' if count == 1 else 's'}"] if count else []
    return " ".join(parts) or "0 seconds"


def duration(seconds: float) -> str:
    """The span in CEL."""
    unit, size = next(pair for pair in (("h", HOUR), ("m", MINUTE), ("s", 1)) if int(seconds) % pair[1] == 0)
    return f'duration("{int(seconds) // size}{unit}")'
