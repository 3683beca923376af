"""Validates the fields of a person's feedback."""

from dataclasses import dataclass, replace
from difflib import get_close_matches

from memory.errors import RefusedError
from memory.limits import NAME_CHARACTERS
from memory.models import Episode, Fault, Outcome, Project, RuleVersion
from memory.text import checked_text


@dataclass(frozen=True, kw_only=True)
class Comment:
    """The fields of a `Feedback` that its author fills in."""

    text: str = ""
    step: int | None = None
    fault: str = ""
    tool: str = ""
    rule_id: int | None = None
    next_time: str = ""


def checked_comment(comment: Comment, episode: Episode, *, outcome: str | None = None) -> Comment:
    """The comment as it is stored. With a passed outcome and no fault, rule or next_time, its fault is NONE."""
    next_time = checked_text(comment.next_time, "next_time")
    text_is_optional = bool(next_time) or comment.rule_id is not None or comment.fault == Fault.NONE
    text = checked_text(comment.text, "text", required=not text_is_optional)
    if comment.step is not None and not 1 <= comment.step <= episode.step_count:
        raise RefusedError(f"step must be from 1 to {episode.step_count}, the episode's last.", field="step")
    if comment.fault and comment.fault not in Fault.values:
        raise RefusedError(f"fault must be one of {', '.join(Fault.values)}.", field="fault")

    fault, tool = str(comment.fault), checked_text(comment.tool, "tool", longest=NAME_CHARACTERS)
    if comment.rule_id is not None:
        tool = active_rule(episode.project, comment.rule_id).tool
        if fault == Fault.NONE:
            raise RefusedError(
                "An agent that was not at fault ignored no rule. If the rule is wrong, say so in fault.", field="rule"
            )
    elif tool:
        _check_tool(episode.project, tool, may_be_new=fault == Fault.MISSING_CALL)
    if outcome == Outcome.PASSED and not fault and not text_is_optional:
        fault = Fault.NONE.value
    return replace(comment, text=text, fault=fault, tool=tool, next_time=next_time)


def active_rule(project: Project, rule_id: int) -> RuleVersion:
    version = RuleVersion.objects.active().filter(project=project, rule=rule_id).first()
    if version is None:
        raise RefusedError(f"This project has no active rule {rule_id}.", field="rule")
    return version


def known_tools(project: Project) -> list[str]:
    """The tools that episodes have called, declared or failed to call, and those that rules name."""
    names = {
        *project.tools.values_list("name", flat=True),
        *project.tallies.values_list("symptom_tool", flat=True).distinct(),
        *project.rule_versions.filter(retired_in=None).values_list("tool", flat=True).distinct(),
    }
    return sorted(names - {""})


def _check_tool(project: Project, tool: str, *, may_be_new: bool) -> None:
    """Refuse an unknown tool. `may_be_new` allows one, such as a tool never called, unless it looks misspelt."""
    if project.tools.filter(name=tool).exists() or tool in (known := known_tools(project)):
        return
    by_case = {name.casefold(): name for name in known}
    near = get_close_matches(tool.casefold(), by_case, n=1, cutoff=0.8)
    if near or not may_be_new:
        hint = f" Did you mean {by_case[near[0]]}?" if near else ""
        raise RefusedError(f"This project has no tool {tool}.{hint}", field="tool")
