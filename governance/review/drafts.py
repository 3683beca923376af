"""The content that someone proposes for a rule, and its validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from governance.constraints.compiler import compile_require
from governance.constraints.examples import store_examples
from governance.constraints.tool_names import checked_tools
from memory import limits
from memory.errors import RefusedError
from memory.models import SPEC_FIELDS, Mode, Project, RuleContent
from memory.models.rules import TITLE_CHARACTERS
from memory.text import check_choice, checked_text

CONTENT_FIELDS = ("tool", "title", "spec", "mode", "constraint")
ON_UNKNOWN = ("deny", "allow")
ON_VIOLATION = ("block", "ask")
OPTIONAL_PARTS: dict[str, Any] = {"tools": [], "on_violation": "block"}
"""A constraint's parts that are stored only where they differ from these, since digests cover what is stored."""
MESSAGE_CHARACTERS = 1000


@dataclass(frozen=True, kw_only=True)
class Draft:
    """What is to change. A part that is None, and a key that `spec` or `constraint` leaves out, stays as it is."""

    tool: str | None = None
    title: str | None = None
    spec: Mapping[str, str] | None = None
    mode: str | None = None
    constraint: Mapping[str, Any] | None = None
    """`{require, message, on_unknown, on_violation, tools, examples}`. See `constraints/examples.py` for the last."""
    unseen_tool: bool | None = None
    """Whether the author confirms a tool that has not been seen yet; None where they were not asked."""


NO_CHANGE = Draft()


def content_of(content: RuleContent) -> dict[str, Any]:
    return {name: getattr(content, name) for name in CONTENT_FIELDS}


def set_content(content: RuleContent, values: Mapping[str, Any]) -> None:
    for name in CONTENT_FIELDS:
        setattr(content, name, values[name])


def apply_draft(content: RuleContent, draft: Draft, project: Project) -> None:
    """Apply the draft's changes to `content`, and refuse if the result is not a valid rule."""
    if draft.tool is not None:
        content.tool = checked_text(draft.tool, "tool", longest=limits.NAME_CHARACTERS)
    title = content.title if draft.title is None else " ".join(draft.title.split())
    content.title = checked_text(title, "title", required=True, longest=TITLE_CHARACTERS)
    content.spec = _checked_spec({**(content.spec or {}), **(draft.spec or {})})
    if draft.mode is not None:
        check_choice(draft.mode, Mode.values, "mode")
        content.mode = str(draft.mode)

    if content.mode == Mode.ADVICE:
        if draft.constraint:
            raise RefusedError("Advice has no constraint. Set mode to shadow or enforced.", field="mode")
        content.constraint = None
    elif not content.tool:
        raise RefusedError("A rule with no tool is about the conversation, and stays advice.", field="tool")
    elif draft.constraint:
        content.constraint = _checked_constraint(content, draft.constraint, project)
    elif content.constraint is None:
        raise RefusedError(f"A rule in {content.mode} mode needs a constraint.", field="constraint")


def _checked_spec(spec: Mapping[str, str]) -> dict[str, str]:
    if unknown := spec.keys() - SPEC_FIELDS:
        raise RefusedError(f"A spec has {', '.join(SPEC_FIELDS)}, and no {min(unknown)}.", field="spec")
    checked = {name: checked_text(spec.get(name, ""), f"spec.{name}") for name in SPEC_FIELDS}
    if not any(checked.values()):
        raise RefusedError("All five fields of the spec are empty.", field="spec")
    return checked


def _checked_constraint(content: RuleContent, given: Mapping[str, Any], project: Project) -> dict[str, Any]:
    current = content.constraint or {}
    merged = {"require": "", "message": "", "on_unknown": "deny", "examples": [], **OPTIONAL_PARTS, **current, **given}
    if merged["on_violation"] not in ON_VIOLATION:
        raise RefusedError("on_violation must be block or ask.", field="constraint.on_violation")
    merged["tools"] = checked_tools(merged["tools"])
    if merged["on_unknown"] not in ON_UNKNOWN:
        raise RefusedError("on_unknown must be deny or allow.", field="constraint.on_unknown")
    require = merged["require"].replace("\r\n", "\n").rstrip()
    program = current["program"] if require == current.get("require") else compile_require(require)
    return {
        "require": require,
        "message": checked_text(merged["message"], "constraint.message", required=True, longest=MESSAGE_CHARACTERS),
        "on_unknown": merged["on_unknown"],
        **{name: merged[name] for name, default in OPTIONAL_PARTS.items() if merged[name] != default},
        "language": program["language"],
        "program": program,
        "examples": store_examples(
            project, merged["examples"], tool=content.tool, replacing=current.get("examples", ())
        ),
    }
