"""Detecting a change to a number in a rule's words that its constraint does not follow, or the other way round."""

import re
from collections.abc import Iterable
from decimal import Decimal

from memory.models import RuleContent
from memory.models.rules import CORRECTION
from mpr_client._engine.tree import read_program

_FIGURE = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?")
# A check may count in cents, seconds, minutes or hours where the words use a larger unit.
_SCALES = (1, 24, 60, 100, 1440, 3600, 86400)


def drift(before: RuleContent | None, after: RuleContent) -> str:
    """A warning if the words and the constraint agreed on a number before the change and no longer do, else ""."""
    if before is None or not before.constraint or not after.constraint:
        return ""
    said, says = _in_words(before), _in_words(after)
    agreed, checked = _checked(said, before), _checked(said | says, after)
    if not agreed:
        return ""
    left_in_check, left_in_words = (agreed - says) & checked, (agreed & says) - checked
    corrected = _in_correction(after)
    if len(left_in_words) <= len(corrected & checked - agreed):
        left_in_words = set()
    unchecked = (says - said | corrected - _in_correction(before)) - checked
    if left_in_check:
        return f"The words no longer say {_listed(left_in_check)}, but the check still does."
    if left_in_words:
        return f"The words still say {_listed(left_in_words)}, but the check no longer does."
    if unchecked and agreed <= checked:
        return f"The words now say {_listed(unchecked)}, but the check knows only {_listed(agreed)}."
    return ""


def moves_a_limit(before: RuleContent, after: RuleContent) -> bool:
    """Whether the words replaced a number that the constraint checked before."""
    said, says = _in_words(before), _in_words(after)
    return bool(says - said and _checked(said - says, before))


def words_in_force(content: RuleContent) -> list[str]:
    """The title and spec. If a correction gives a number that the constraint lacks, the older numbers are cut."""
    texts, corrected = [content.title, *content.spec.values()], _in_correction(content)
    if not content.constraint or corrected <= _checked(corrected, content):
        return texts
    return [*(_FIGURE.sub("", text.partition(CORRECTION)[0]) for text in texts), _correction(content)]


def _correction(content: RuleContent) -> str:
    """The text of the latest correction in the rule's ACTION, or ""."""
    _, found, text = str(content.spec.get("action", "")).rpartition(CORRECTION)
    return text if found else ""


def _in_correction(content: RuleContent) -> set[Decimal]:
    return _figures(_correction(content))


def _in_words(content: RuleContent) -> set[Decimal]:
    return _figures("\n".join([content.title, *content.spec.values()]))


def _figures(text: str) -> set[Decimal]:
    return {Decimal(found.replace(",", "")) for found in _FIGURE.findall(text)}


def _checked(figures: set[Decimal], content: RuleContent) -> set[Decimal]:
    """The numbers among these that the condition contains, as a literal or inside one such as a duration."""
    literals = (node.value for node in read_program(content.constraint["program"]).walk() if node.op == "literal")
    held = _figures(" ".join(map(str, literals)))
    return {figure for figure in figures if any(figure * scale in held for scale in _SCALES)}


def _listed(figures: Iterable[Decimal]) -> str:
    return " and ".join(f"{figure:,}" for figure in sorted(figures))
