"""Refuses a constraint on a name that no call will have. It could be enforced, and would check nothing."""

import re

from governance.constraints.program_tree import suggestion
from memory import limits
from memory.errors import RefusedError
from memory.models import Mode, Project, RuleContent
from memory.text import checked_text
from mpr_client._engine import covers, names_of

MAX_TOOLS = 100
TOOLS_FIELD = "constraint.tools"
_SEVERAL_TOOLS = re.compile(r"[*?,;|]")
_SEPARATOR = re.compile(r"[,;|\r\n]")
_OTHER_WILDCARD = re.compile(r"[?\[\]{}]")
_MISSPELT = 0.75


class UnseenToolError(RefusedError):
    """The name may be a typo. The author can confirm that it is not."""

    confirmable = True


def split_tools(text: str) -> list[str]:
    """The names in a form's field or a table's cell."""
    return [name for each in _SEPARATOR.split(text) if (name := each.strip())]


def checked_tools(tools: object, field: str = TOOLS_FIELD) -> list[str]:
    """A constraint's `tools`, trimmed and without repeats."""
    if not isinstance(tools, list | tuple) or not all(isinstance(each, str) for each in tools):
        raise RefusedError("tools must be a list of names, or of patterns with *.", field=field)
    if len(tools) > MAX_TOOLS:
        raise RefusedError(f"tools takes up to {MAX_TOOLS} names. A pattern with * can stand for many.", field=field)
    names = [checked_text(each, field, longest=limits.NAME_CHARACTERS) for each in tools]
    for name in names:
        if not name or _SEPARATOR.search(name):
            raise RefusedError(f"Each item of tools is one name or pattern, and “{name}” is not.", field=field)
        if _OTHER_WILDCARD.search(name):
            raise RefusedError(f"{name} would match no call: the only wildcard is *.", field=field)
    return list(dict.fromkeys(names))


def check_tool_name(
    project: Project, content: RuleContent, *, before: tuple[tuple[str, ...], str], confirmed: bool | None
) -> None:
    """Refuse unknown tool names that are new to the rule, or all if its mode has risen from the one in `before`.

    `confirmed` is whether the author says that the tools exist, though they have not been seen. Where it is None they
    were not asked, and only a likely typo is refused. A project that knows no tool takes any name.
    """
    if content.mode == Mode.ADVICE:
        return
    old_scope, old_mode = before
    if Mode.values.index(content.mode) > Mode.values.index(old_mode):
        old_scope = ()
    known = {name for called in project.tools.values_list("name", flat=True) for name in names_of(called)}
    tool, *others = content.scope
    if (tool,) != old_scope[:1] and tool not in known:
        if _SEVERAL_TOOLS.search(tool):
            hint = suggestion(_SEVERAL_TOOLS.split(tool)[0].strip(), known) or "."
            remedy = "Name one tool here, and list other tools and patterns in the constraint."
            raise RefusedError(f"{tool} would match no call{hint} {remedy}", field="tool")
        if known and not confirmed:
            _refuse_unseen(tool, known, "tool", asked=confirmed is False)
    # A name that is near one which the rule covers already is that tool's sibling, and no typo of it.
    uncovered = {name for name in known if not content.covers(name)}
    for name in others:
        if known and not confirmed and name not in old_scope and not any(covers(name, each) for each in known):
            asked = confirmed is False
            _refuse_unseen(name, uncovered, TOOLS_FIELD, asked=asked, malformed=len(name.split()) > 1)


def _refuse_unseen(name: str, known: set[str], field: str, *, asked: bool, malformed: bool = False) -> None:
    """Where the author cannot be asked, only a name that is `malformed` or near a known one is refused."""
    hint = "" if "*" in name else suggestion(name, known) if asked else suggestion(name, known, likeness=_MISSPELT)
    if asked or malformed or hint:
        remedy = "say so below" if asked else "set unseen_tool to true"
        unseen = f"No tool {'that matches' if '*' in name else 'called'} {name} has been seen"
        raise UnseenToolError(f"{unseen}{hint or '.'} If the name is right, {remedy}.", field=field)
