"""The layout of charts. Coordinates are percentages of the plot, which templates/charts/ draws as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

MOST_LABELS = 5


@dataclass(frozen=True)
class Point:
    x: float
    y: float = 0
    text: str = ""

    @property
    def value(self) -> str:
        """The percentage that this point shows, in a chart of shares."""
        return f"{100 - self.y:.0f}%"


@dataclass(frozen=True)
class Share:
    """A share from 0 to 1, or None for a slot that has none."""

    label: str
    value: float | None
    note: str = ""
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Segment:
    x: float
    y: float
    width: float
    height: float
    series: str
    text: str


@dataclass(frozen=True)
class Chart:
    gridlines: list[Point]
    labels: list[Point]
    points: Sequence[Point] = ()
    marks: Sequence[Point] = ()
    intervals: Sequence[tuple[Point, Point]] = ()
    segments: Sequence[Segment] = ()


def share_chart(shares: Sequence[Share], marks: Sequence[tuple[float, str]] = ()) -> Chart:
    """A line chart from 0 to 100%. Each mark is a position on the x axis, which may be fractional, and a text."""

    def point(index: float, share: float, text: str = "") -> Point:
        return Point(_centre(index, len(shares)), round(100 - share * 100, 2), text)

    return Chart(
        gridlines=[Point(0, 100 - share, f"{share}%") for share in (0, 50, 100)],
        labels=_labels([each.label for each in shares]),
        points=[
            point(index, each.value, f"{each.label}: {each.value:.0%} {each.note}".strip())
            for index, each in enumerate(shares)
            if each.value is not None
        ],
        marks=[point(index, 1, text) for index, text in marks],
        intervals=[
            (point(index, each.interval[0]), point(index, each.interval[1]))
            for index, each in enumerate(shares)
            if each.interval
        ],
    )


def column_chart(labels: Sequence[str], series: Sequence[tuple[str, str, Sequence[int]]]) -> Chart:
    """Stacked columns. A series is its colour, its name, and a count for each label."""
    totals = [sum(counts[index] for _, _, counts in series) for index in range(len(labels))]
    top = _round_up(max(totals))
    width = 70 / len(labels)
    segments = []
    for index, label in enumerate(labels):
        x, y = round(_centre(index, len(labels)) - width / 2, 2), 100.0
        for colour, name, counts in series:
            if counts[index]:
                height = round(100 * counts[index] / top, 2)
                y = round(y - height, 2)
                segments.append(Segment(x, y, round(width, 2), height, colour, f"{label}: {counts[index]:,} {name}"))
    gridlines = [Point(0, 100 - share, _short(top * share // 100)) for share in (0, 50, 100)]
    return Chart(gridlines, _labels(labels), segments=segments)


def _centre(index: float, slots: int) -> float:
    return round(100 * (index + 0.5) / slots, 2)


def _labels(labels: Sequence[str]) -> list[Point]:
    """A few evenly spaced labels for the x axis, the last among them."""
    stride = math.ceil(len(labels) / MOST_LABELS) or 1
    return [Point(_centre(index, len(labels)), text=labels[index]) for index in range(len(labels) - 1, -1, -stride)]


def _round_up(count: int) -> int:
    """The smallest even, round number that is at least `count`, for the top of the y axis."""
    unit: int = 10 ** (len(str(count)) - 1)
    return next(step * unit for step in (2, 4, 6, 8, 10) if step * unit >= count)


def _short(count: int) -> str:
    return f"{count // 1000:,}k" if count >= 1000 else str(count)
