"""Three-way merge of two changes to a rule: line by line in its spec, and part by part in its constraint."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from governance.constraints.tool_names import split_tools
from governance.review.drafts import OPTIONAL_PARTS, Draft
from memory.errors import RefusedError
from memory.models import SPEC_FIELDS, Mode, RuleContent

CONSTRAINT_PARTS = ("tools", "require", "message", "on_unknown", "on_violation")
PARTS = {
    "title": "Title",
    "tool": "Tool",
    "mode": "Mode",
    **{name: label.capitalize() for name, label in SPEC_FIELDS.items()},
    "tools": "Also covers",
    "require": "Condition",
    "message": "Message",
    "on_unknown": "If unknown",
    "on_violation": "If broken",
}
CHOICES = ("mode", "on_unknown", "on_violation")
OPENING, DIVIDER, CLOSING = "<<<<<<< current", "=======", ">>>>>>> proposed"

Parts = dict[str, str]


@dataclass(frozen=True)
class Merge:
    """The merged parts. A text in `conflicts` holds both sides between markers; a choice keeps the current value."""

    parts: Parts
    conflicts: list[str]


class _Edit(NamedTuple):
    """`lines` take the place of the base's from `start` up to `end`."""

    start: int
    end: int
    lines: tuple[str, ...]


def parts_of(content: RuleContent) -> Parts:
    """The rule's mergeable parts as text, by the names in `PARTS`."""
    constraint = {}
    if content.constraint:
        whole = OPTIONAL_PARTS | content.constraint
        constraint = {name: whole[name] for name in CONSTRAINT_PARTS} | {"tools": ", ".join(whole["tools"])}
    return {"title": content.title, "tool": content.tool, "mode": str(content.mode), **content.spec, **constraint}


def draft_of(parts: Mapping[str, str], **constraint: Any) -> Draft:
    """Turn parts into a draft, refusing conflict markers. `constraint` adds keys to the draft's constraint."""
    for name, text in parts.items():
        if OPENING in text or CLOSING in text:
            raise RefusedError(f"{PARTS[name]} still holds both sides of a conflict. Keep what is right.", field=name)
    checks = "require" in parts and parts.get("mode") != Mode.ADVICE
    constraint |= {name: parts[name] for name in CONSTRAINT_PARTS if name in parts}
    if "tools" in parts:
        constraint["tools"] = split_tools(parts["tools"])
    return Draft(
        tool=parts.get("tool"),
        title=parts.get("title"),
        spec={name: parts[name] for name in SPEC_FIELDS if name in parts},
        mode=parts.get("mode"),
        constraint=constraint if checks else None,
    )


def merge_parts(base: Mapping[str, str], current: Mapping[str, str], proposed: Mapping[str, str]) -> Merge:
    """Merge two changes to `base`. A part that a side lacks counts as unchanged by that side."""
    parts, conflicts = {}, []
    for name in (name for name in PARTS if name in current or name in proposed):
        old = base.get(name, "")
        theirs, ours = current.get(name, old), proposed.get(name, old)
        if name == "tools":
            parts[name] = ", ".join(merge_lists(*map(split_tools, (old, theirs, ours))))
            continue
        parts[name], clean = _merge_text(old, theirs, ours, by_line=name in SPEC_FIELDS)
        if not clean:
            conflicts.append(name)
            parts[name] = theirs if name in CHOICES else parts[name]
    changes_check = any(parts[name] != base.get(name) for name in CONSTRAINT_PARTS if name in parts)
    if changes_check and parts.get("mode") == Mode.ADVICE and "mode" not in conflicts:
        conflicts.append("mode")
    return Merge(parts, conflicts)


def merge_lists(base: list[str], current: list[str], proposed: list[str]) -> list[str]:
    """The items that either side added, and those that neither removed."""
    both = dict.fromkeys([*current, *proposed])
    return [each for each in both if each not in base or (each in current and each in proposed)]


def _merge_text(base: str, current: str, proposed: str, *, by_line: bool) -> tuple[str, bool]:
    """Return the merged text and whether it is clean. Unlike in diff3, edits of adjacent lines do not conflict."""
    if base in (current, proposed) or current == proposed:
        return (proposed if current == base else current), True
    old, *sides = (text.split("\n") if by_line else [text] for text in (base, current, proposed))
    theirs, ours = (_edits(old, side) for side in sides)
    groups: list[list[_Edit]] = []
    for edit in sorted(theirs | ours):
        if groups and edit.start < max(each.end for each in groups[-1]):
            groups[-1].append(edit)
        else:
            groups.append([edit])

    merged = []
    for group in groups:
        start, end = group[0].start, max(each.end for each in group)
        lines = list(group[0].lines)
        if len(group) > 1:
            one, other = (_applied(old, sorted(side.intersection(group)), start, end) for side in (theirs, ours))
            lines = [OPENING, *one, DIVIDER, *other, CLOSING]
        merged.append(_Edit(start, end, tuple(lines)))
    return "\n".join(_applied(old, merged, 0, len(old))), all(len(group) == 1 for group in groups)


def _edits(old: list[str], new: list[str]) -> set[_Edit]:
    edits = set()
    for tag, start, end, first, last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag == "replace" and end - start == last - first:
            edits |= {_Edit(place, place + 1, (line,)) for place, line in enumerate(new[first:last], start)}
        elif tag != "equal":
            edits.add(_Edit(start, end, tuple(new[first:last])))
    return edits


def _applied(old: list[str], edits: list[_Edit], start: int, end: int) -> list[str]:
    lines: list[str] = []
    for edit in edits:
        lines += [*old[start : edit.start], *edit.lines]
        start = edit.end
    return lines + old[start:end]
