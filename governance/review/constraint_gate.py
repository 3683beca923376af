"""The gate that every new or changed check passes: known fields, examples on both sides, and a backtest."""

from collections.abc import Mapping
from typing import Any

from governance.constraints.examples import load_examples
from governance.constraints.fields import check_fields, fields_read
from governance.constraints.replay import facts_from
from governance.models import Proposal
from memory.errors import RefusedError
from memory.models import Mode, Project, ToolCall
from memory.redaction.values import MARKER
from memory.tools.catalogue import called_names
from mpr_client._engine import Condition, Scope
from mpr_client._engine.tree import read_program

MOST_WARNINGS = 5


def is_gated(proposal: Proposal) -> bool:
    """Whether the proposal adds, changes or restores a check, and so must pass the gate."""
    if proposal.mode == Mode.ADVICE or proposal.kind == Proposal.Kind.EXPIRE:
        return False
    base = proposal.base
    if base is None or proposal.kind == Proposal.Kind.RESTORE:
        return True
    return (proposal.tool, proposal.mode, proposal.constraint) != (base.tool, base.mode, base.constraint)


def has_outgrown_its_backtest(proposal: Proposal) -> bool:
    """Whether the calls in scope have doubled since the backtest. A stricter test would stall a busy project."""
    backtest = proposal.backtest
    if backtest is None or backtest.calls is None:
        return False
    names = called_names(proposal.project_id, backtest.scope)
    calls = ToolCall.objects.filter(project=proposal.project_id, tool__in=names)
    return calls[2 * backtest.calls :].exists()


def blocks(verdict: str, on_unknown: str) -> bool:
    """Whether an enforced rule stops a call with this verdict."""
    return verdict == "violated" or (verdict == "unknown" and on_unknown != "allow")


def allows(constraint: Mapping[str, Any], call: Mapping[str, Any]) -> bool:
    """Whether the constraint, if enforced, allows a call that is given in the shape of an example."""
    return not blocks(Condition(constraint["program"]).verdict(facts_from(dict(call))), constraint["on_unknown"])


def check_known_fields(project: Project, scope: Scope, program: dict[str, Any]) -> None:
    check_fields(program, tool=scope, catalogue={known.name: known for known in project.tools.all()})


def missing_arguments(project: Project, scope: tuple[str, ...], program: dict[str, Any]) -> list[str]:
    """For a constraint on several tools, a warning for each that lacks an argument which the condition reads."""
    if len(scope) == 1 or any(node.op in ("tool", "has") for node in read_program(program).walk()):
        return []
    read = {path for path in fields_read(program).args if path.isidentifier()}
    warnings = []
    for tool in project.tools.filter(name__in=called_names(project.pk, scope)).order_by("name"):
        if tool.argument_fields and (missing := sorted(read - tool.argument_fields.keys())):
            warnings.append(f"{tool.name} has no argument {', '.join(missing)}, so its verdict may be unknown.")
    return warnings[:MOST_WARNINGS]


def check_constraint(proposal: Proposal) -> None:
    constraint = proposal.constraint
    if MARKER.search(str(constraint["program"])):
        raise RefusedError("Part of this condition was redacted. Write it anew.", field="constraint.require")
    check_known_fields(proposal.project, proposal.scope, constraint["program"])

    condition = Condition(constraint["program"])
    examples = [row.content for row in load_examples(proposal.project_id, constraint["examples"]).values()]
    for index, example in enumerate(examples):
        call = {"tool": proposal.tool} | example
        if not proposal.covers(call["tool"]):
            message = f"Example {index + 1} calls {call['tool']}, which the rule does not cover."
            raise RefusedError(message, field=f"constraint.examples[{index}]")
        facts = facts_from(call)
        verdict = condition.verdict(facts)
        outcome = "deny" if blocks(verdict, constraint["on_unknown"]) else "allow"
        if outcome != example["expect"]:
            cause = "" if verdict == "satisfied" else f": {condition.explain(facts)}"
            message = f"Example {index + 1} expects {example['expect']}, but the verdict is {verdict}{cause}."
            raise RefusedError(message, field=f"constraint.examples[{index}]")
    for expect, verb in (("deny", "denies"), ("allow", "allows")):
        if not any(example["expect"] == expect for example in examples):
            raise RefusedError(f"The constraint needs an example that it {verb}.", field="constraint.examples")
