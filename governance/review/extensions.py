"""Extending a tool's rules to a new tool with a similar name, which may be the same tool renamed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from governance.access.actors import Actor
from governance.models import Proposal, Role
from governance.review.drafts import Draft
from governance.review.proposals import propose
from memory.database.locks import locked
from memory.errors import ConflictError
from memory.models import Mode, Project, RuleVersion, Tool
from memory.tools.catalogue import like_named
from mpr_client._engine.tree import read_program


@dataclass
class Extension:
    """The `rules` that could be extended to a new tool, and the open `proposals` that extend others already."""

    rules: list[RuleVersion] = field(default_factory=list)
    proposals: list[Proposal] = field(default_factory=list)


def extensions_for(project: Project, tools: Sequence[Tool]) -> dict[str, dict[str, Extension]]:
    """Map each of these tools that has an alert to its similarly named tools, and what each could extend to it."""
    found: dict[str, dict[str, Extension]] = {tool.name: defaultdict(Extension) for tool in tools if tool.alert}
    if not found:
        return {}
    waiting = list(project.proposals.filter(state=Proposal.State.OPEN).exclude(rule=None).exclude(mode=Mode.ADVICE))
    for version in RuleVersion.objects.active().filter(project=project).exclude(mode=Mode.ADVICE).order_by("rule_id"):
        for name, extensions in found.items():
            if like := like_named(name, version.scope):
                opened = [each for each in waiting if each.rule_id == version.rule_id and each.covers(name)]
                extensions[like].proposals += opened
                extensions[like].rules += [] if opened else [version]
    return {name: dict(extensions) for name, extensions in found.items()}


def propose_extension(*, actor: Actor, tool: Tool, like: str) -> list[Proposal]:
    """For each constraint on the tool `like`, open a proposal to make it cover `tool` too."""
    actor.require(Role.QA)
    with locked(actor.project):
        extension = extensions_for(actor.project, [tool]).get(tool.name, {}).get(like)
        if extension is None or not extension.rules:
            raise ConflictError(f"No rule of {like} is left to extend to {tool.name}.")
        return [
            propose(
                actor=actor,
                kind=Proposal.Kind.REVISE,
                rule=version.rule,
                draft=Draft(constraint={"tools": [*version.scope[1:], tool.name]}),
                reason=_reason(version, tool.name, like),
            )
            for version in extension.rules
        ]


def _reason(version: RuleVersion, name: str, like: str) -> str:
    reason = f"{name} is a new tool, and may do what {like} does."
    if any(node.text == like for node in read_program(version.constraint["program"]).walk()):
        reason += f" The condition names {like}, and not {name}. Edit it if it should name both."
    return reason
