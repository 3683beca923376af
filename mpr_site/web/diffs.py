"""A rule's fields, and the word-level differences between two states of it."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from governance.review.merge import PARTS, parts_of
from memory.models import SPEC_FIELDS, RuleContent

WORDS = re.compile(r"\s+|\w+|.", re.DOTALL)
CODE_FIELDS = ("Tool", "Also covers", "Condition")
# Past this many tokens difflib may skip the commonest ones, which keeps it from going quadratic.
EXACT_UP_TO = 600

Piece = tuple[Literal["same", "removed", "added"], str]


@dataclass(frozen=True)
class FieldDiff:
    label: str
    pieces: list[Piece]

    @property
    def changed(self) -> bool:
        return any(kind != "same" for kind, _ in self.pieces)

    @property
    def is_code(self) -> bool:
        return self.label in CODE_FIELDS


def spec_rows(content: RuleContent) -> list[tuple[str, str]]:
    return [(label.capitalize(), content.spec[name]) for name, label in SPEC_FIELDS.items()]


def compare(before: RuleContent, after: RuleContent) -> list[FieldDiff]:
    """A diff of each field that is not empty in both."""
    old, new = _all_parts(before), _all_parts(after)
    return [
        FieldDiff(label, word_diff(old[name], new[name])) for name, label in PARTS.items() if old[name] or new[name]
    ]


def three_way(base: RuleContent, current: RuleContent, proposed: RuleContent) -> list[dict[str, object]]:
    """The fields that either side changed since the base."""
    old, theirs, ours = _all_parts(base), _all_parts(current), _all_parts(proposed)
    return [
        {
            "name": name,
            "label": label,
            "base": old[name],
            "current": _without_removed(word_diff(old[name], theirs[name])),
            "proposed": _without_removed(word_diff(old[name], ours[name])),
        }
        for name, label in PARTS.items()
        if len({old[name], theirs[name], ours[name]}) > 1
    ]


def word_diff(before: str, after: str) -> list[Piece]:
    old, new = WORDS.findall(before), WORDS.findall(after)
    opcodes = SequenceMatcher(None, old, new, autojunk=len(new) > EXACT_UP_TO).get_opcodes()
    pieces: list[Piece] = []
    removed = added = ""
    for index, (kind, old_start, old_end, new_start, new_end) in enumerate(opcodes):
        old_text, new_text = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        # A space between two changes joins them, so that a rewritten phrase reads as one.
        if kind != "equal" or (old_text.isspace() and 0 < index < len(opcodes) - 1):
            removed, added = removed + old_text, added + new_text
        else:
            pieces += [("removed", removed), ("added", added), ("same", old_text)]
            removed = added = ""
    pieces += [("removed", removed), ("added", added)]
    return [piece for piece in pieces if piece[1]]


def _all_parts(content: RuleContent) -> dict[str, str]:
    return dict.fromkeys(PARTS, "") | parts_of(content)


def _without_removed(pieces: list[Piece]) -> list[Piece]:
    """Drop the removed words, which the base's column shows, unless nothing was added."""
    has_added = any(kind == "added" for kind, _ in pieces)
    return [piece for piece in pieces if piece[0] != "removed" or not has_added]
