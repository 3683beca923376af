"""What an entry of a rule file would change in a rule."""

from typing import Any

from governance.constraints.examples import example_digest
from governance.review.drafts import OPTIONAL_PARTS, Draft
from memory.errors import ConflictError
from memory.models import SPEC_FIELDS, Mode, RuleContent, RuleVersion
from reflection.rule_files.entries import CONSTRAINT_TEXTS, Entry, normalized_text

Parts = dict[str, Any]
"""A rule's content by the name of each part, without the nesting, in a form that can be compared."""


def parts_of(content: RuleContent) -> Parts:
    constraint = OPTIONAL_PARTS | content.constraint if content.constraint else {}
    texts = {"tool": content.tool, "title": content.title, "mode": content.mode, **content.spec}
    texts |= {name: constraint.get(name, "") for name in CONSTRAINT_TEXTS}
    lists = {name: set(constraint.get(name, ())) for name in ("tools", "examples")}
    return {name: normalized_text(name, text) for name, text in texts.items()} | lists


def parts_in(entry: Entry) -> Parts:
    """Only the parts that the entry gives."""
    texts = {"tool": entry.tool, "title": entry.title and " ".join(entry.title.split()), "mode": entry.mode}
    texts |= entry.spec | {name: entry.constraint.get(name) for name in CONSTRAINT_TEXTS}
    parts: Parts = {name: normalized_text(name, text) for name, text in texts.items() if text is not None}
    if "tools" in entry.constraint:
        parts["tools"] = set(entry.constraint["tools"])
    if "examples" in entry.constraint:
        parts["examples"] = {_digest(each, entry) for each in entry.constraint["examples"]}
    return parts


def _digest(example: dict[str, Any] | str, entry: Entry) -> str:
    return example if isinstance(example, str) else example_digest(example, tool=entry.tool or "")


def differing(parts: Parts, content: RuleContent) -> set[str]:
    held = parts_of(content)
    return {name for name, value in parts.items() if value != held[name]}


def edited_parts(entry: Entry, *, exported: RuleVersion, current: RuleVersion) -> set[str]:
    """What was edited in the file. A file that is merely old does not undo what has been approved since."""
    parts = parts_in(entry)
    edited = differing(parts, exported) & differing(parts, current)
    if clashes := edited & differing(parts_of(exported), current):
        raise ConflictError(
            f"The file edits {', '.join(sorted(clashes))} in version {exported.number} of rule {current.rule_id}, and "
            f"so did a later version. Export again, or set version to {current.number} to overwrite that."
        )
    return edited


def draft_from(entry: Entry, names: set[str], current: RuleVersion | None) -> Draft:
    """The named parts of the entry, as a draft over `current`."""
    parts = {name: value for name, value in parts_in(entry).items() if name in names}
    constraint = {name: parts[name] for name in CONSTRAINT_TEXTS if name in parts}
    if "tools" in parts:
        constraint["tools"] = entry.constraint["tools"]
    if "examples" in parts:
        # An example that the rule has goes by its digest, so that an old file cannot bring back one that was erased.
        held = parts_of(current)["examples"] if current else set()
        given = entry.constraint["examples"]
        constraint["examples"] = [digest if (digest := _digest(each, entry)) in held else each for each in given]
    if current and current.constraint and parts.get("mode") == Mode.ADVICE:
        constraint = {}
    return Draft(
        tool=parts.get("tool"),
        title=parts.get("title"),
        mode=parts.get("mode"),
        spec={name: parts[name] for name in SPEC_FIELDS if name in parts},
        constraint=constraint,
        unseen_tool=entry.unseen_tool,
    )
