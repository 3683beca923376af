"""Finding the figures in a model's draft that it may have made up."""

import re
from collections.abc import Iterable

from reflection.lessons.words import NUMBER_WORDS, words_in

FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
LIST_NUMBER = re.compile(r"(?:^|(?<=\s))\(?\d\)|^\s*\d+\.(?=\s)", re.MULTILINE)
GROUP_SPACE = re.compile(r"(?<=\d)[ '’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}](?=\d{3}\b)")


def unsourced_figures(draft: str, sources: Iterable[str]) -> list[str]:
    """The draft's figures whose value is in no source. 0 and 1 always pass, as "never" and "once" explain them."""
    known = {0.0, 1.0}
    for source in sources:
        known.update(NUMBER_WORDS[word] for word in words_in(source) if word in NUMBER_WORDS)
        for figure in FIGURE.findall(f"{source} {GROUP_SPACE.sub('', source)}"):
            known |= _values(figure) | {float(part) for part in figure.split(",") if part.isdecimal()}
    figures = FIGURE.findall(GROUP_SPACE.sub("", LIST_NUMBER.sub("", draft)))
    return [figure for figure in dict.fromkeys(figures) if known.isdisjoint(_values(figure))]


def _values(figure: str) -> set[float]:
    """The figure's values with a decimal point and with a decimal comma. A version or a date counts by its digits."""
    readings = [re.fullmatch(rf"(\d+(?:\{group}\d{{3}})*)(?:\{point}(\d+))?", figure) for group, point in (",.", ".,")]
    values = {float(f"{re.sub('[.,]', '', match[1])}.{match[2] or 0}") for match in readings if match}
    return values or {float(re.sub("[.,]", "", figure))}
