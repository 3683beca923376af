"""Conditions that differ from a written one in one place: a number, a comparison, a listed value or a part."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reflection.conditions.values import literal
from reflection.synthesis.atoms import Atom, Family
from reflection.synthesis.cases import LabelledCases
from reflection.synthesis.limits import number_text
from reflection.synthesis.mentions import Credit, Mentions
from reflection.synthesis.programs import TOKEN, in_words, parts_of
from reflection.synthesis.units import DAY, HOUR, MINUTE, SECONDS, Unit, duration, factors, unit_of_field

_SPAN_UNITS = {"h": HOUR, "m": MINUTE, "s": 1}


class Edit(NamedTuple):
    require: str
    cost: float
    credit: Credit


def written_atom(require: str, evidence: LabelledCases, *, credit: Credit | None = None) -> Atom:
    """A written condition as one atom."""
    return Atom(Family.WRITTEN, require, in_words(require), evidence.satisfying(require), 0.0, credit or {}, require)


def neighbours(require: str) -> Iterator[str]:
    """The condition with one comparison moved a step either way, to find calls at its boundary."""
    tokens = list(TOKEN.finditer(require))
    for token, following, after in zip(tokens, tokens[1:], [*tokens[2:], None], strict=False):
        if token.lastgroup != "order" or (following[0] == "0" and token[0] == ">" and "size(" in require):
            continue
        yield _replaced(require, token, token[0][0] if token[0][1:] else f"{token[0]}=")
        step = 1 if token[0] in ("<=", ">") else -1
        if after and after[0] in "+-*/":
            continue
        if following.lastgroup == "number":
            size = 0.01 if "." in following[0] else 1
            yield _replaced(require, following, number_text(round(float(following[0]) + step * size, 6)))
        elif following.lastgroup == "span":
            yield _replaced(require, following, duration(_seconds(following["span"]) + step * HOUR))


def renumbered(require: str, mentions: Mentions) -> tuple[list[Edit], bool]:
    """Edits that put the lesson's new numbers in the condition, and whether it has a number that the lesson lacks."""
    options: list[tuple[re.Match[str], str, float, str, float]] = []
    kept: set[str] = set()
    has_drifted = False
    for token, old, unit, names in _constants(require):
        own = [
            (number.token, number.credit, round(number.value * factor, 6), cost)
            for number in mentions.numbers
            for factor, cost in factors(number.unit, unit)
        ]
        if "getHours" in names:
            own += [(written, 3.0, minute / 60, 0.0) for written, minute in mentions.clock.items() if minute % 60 == 0]
        same = {written for written, _, value, _ in own if value == old}
        kept |= same
        has_drifted |= not same and old != 0
        for written, credit, value, cost in own:
            if value != old and old / 50 <= value <= 50 * old + 50:
                text = duration(value) if token.lastgroup == "span" else number_text(value)
                far = 1.0 * (not old / 5 <= value <= 5 * old)
                options.append((token, text, cost + far + (1.5 if same or old == 0 else 0.0), written, credit))
    options = [option for option in options if option[3] not in kept]
    edits = [
        Edit(_replaced(require, token, text), 1.0 + cost, {word: credit}) for token, text, cost, word, credit in options
    ]
    for first in options[:12]:
        for second in options[:12]:
            if first[0].start() < second[0].start() and first[3] != second[3]:
                both = _replaced(_replaced(require, second[0], second[1]), first[0], first[1])
                edits.append(Edit(both, 2.0 + first[2] + second[2], {first[3]: first[4], second[3]: second[4]}))
    return edits, has_drifted and bool(edits)


def loosened(require: str, values: list[str], numbers: list[float], mentions: Mentions) -> Iterator[Edit]:
    """Small edits that may let a wrongly blocked call pass. `values` and `numbers` are the ones to try."""
    tokens = list(TOKEN.finditer(require))
    yield from (Edit(neighbour, 3.5, {}) for neighbour in neighbours(require))
    for token, old, _, _ in _constants(require):
        if token.lastgroup == "span":
            yield from (Edit(_replaced(require, token, duration(old + more)), 5.0, {}) for more in (DAY, old))
        else:
            yield from (Edit(_replaced(require, token, number_text(new)), 5.0, {}) for new in numbers if new != old)
    for place, token in enumerate(tokens):
        before, after = tokens[place - 1], tokens[(place + 1) % len(tokens)]
        if token.lastgroup != "text":
            continue
        is_listed = before[0] in "[," and after[0] in "]," and tokens[place - 2].lastgroup != "name"
        is_listed |= before[0] == "[" and tokens[place - 2][0] == "in"
        if is_listed and "," in (before[0], after[0]):
            start, end = (before.start(), token.end()) if before[0] == "," else (token.start(), after.end())
            yield Edit(require[:start] + require[end:].lstrip(), 3.0, mentions.of_value(token[0], 1.0))
        for value in values:
            credit = mentions.of_value(value)
            if literal(value) in require:
                continue
            if is_listed and after[0] == "]":
                yield Edit(_replaced(require, token, f"{token[0]}, {literal(value)}"), 3.0, credit)
            elif before[0] == "==":
                yield Edit(
                    f"{require[: before.start()]}in [{token[0]}, {literal(value)}]{require[token.end() :]}", 3.0, credit
                )
    for joint in ("&&", "||"):
        parts = parts_of(require, joint)
        for place in range(len(parts) if len(parts) > 1 else 0):
            yield Edit(f" {joint} ".join(parts[:place] + parts[place + 1 :]), 4.0, {})


def _constants(require: str) -> Iterator[tuple[re.Match[str], float, Unit | None, list[str]]]:
    """Each number or duration: its token, its value, its unit, and the names before it that give that unit."""
    names: list[str] = []
    for token in TOKEN.finditer(require):
        if token.lastgroup == "span":
            yield token, _seconds(token["span"]), SECONDS, names
        elif token.lastgroup == "number":
            unit = next(filter(None, map(unit_of_field, names[-1:])), None)
            yield token, float(token[0]), None if "getHours" in names else unit, names
        elif token.lastgroup == "name":
            names = [*names, token[0]]
        elif token[0] in ("&&", "||"):
            names = []


def _seconds(span: str) -> int:
    return sum(int(count) * _SPAN_UNITS[unit] for count, unit in re.findall(r"(\d+)([hms])", span))


def _replaced(require: str, token: re.Match[str], text: str) -> str:
    return require[: token.start()] + text + require[token.end() :]
