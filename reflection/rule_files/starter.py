"""Proposes the starter rules, which are an ordinary rule file, for a project's own shell or SQL tool."""

import json
from importlib.resources import files
from typing import NamedTuple

import yaml

from governance.access.actors import Actor
from governance.constraints.observed_fields import field_step
from governance.constraints.program_tree import suggestion
from governance.models import Role
from memory import limits
from memory.errors import RefusedError
from memory.models import Project
from memory.text import checked_text
from reflection.rule_files.imports import RuleImport, import_rules

FILE = files(__package__) / "starter.yaml"
NAME = "the starter rules"
_MISSPELT = 0.75


class ToolKind(NamedTuple):
    """A kind of tool, and the names that the file uses for it."""

    label: str
    tool: str
    argument: str


KINDS = {"shell": ToolKind("Shell", "bash", "command"), "sql": ToolKind("SQL", "run_sql", "query")}


def propose_starter_rules(*, actor: Actor, kind: str, tool: str, argument: str = "") -> RuleImport:
    """`argument` names the one that holds the shell line or the query. By default it comes from the catalogue."""
    actor.require(Role.QA)
    written = KINDS[kind]
    tool = checked_text(tool, "tool", required=True, longest=limits.NAME_CHARACTERS)
    known = set(actor.project.tools.values_list("name", flat=True))
    if tool not in known and (hint := suggestion(tool, known, likeness=_MISSPELT)):
        message = f"No tool called {tool} has been seen{hint} If the name is right, record a call of it first."
        raise RefusedError(message, field="tool")
    argument = checked_text(argument, "argument", longest=limits.NAME_CHARACTERS)
    argument = argument or _text_argument(actor.project, tool, usual=written.argument)

    rules = [rule for rule in yaml.safe_load(FILE.read_bytes())["rules"] if rule["tool"] == written.tool]
    for rule in rules:
        rule |= {"tool": tool, "unseen_tool": True}
        constraint = rule["constraint"]
        constraint["require"] = constraint["require"].replace(f"args.{written.argument}", f"args{field_step(argument)}")
        for example in constraint["examples"]:
            example["args"] = {argument: example["args"][written.argument]}
    return import_rules(actor=actor, name=NAME, data=json.dumps(rules, indent=1).encode())


def _text_argument(project: Project, tool: str, *, usual: str) -> str:
    known = project.tools.filter(name=tool).first()
    fields: dict[str, str] = known.argument_fields if known else {}
    texts = [name for name, kind in fields.items() if kind == "string" and name.isidentifier()]
    if not fields or usual in texts:
        return usual
    if len(texts) != 1:
        choice = f"Say which argument to check: {', '.join(texts)}." if texts else "These rules check text."
        raise RefusedError(f"{tool} has no text argument called {usual}. {choice}", field="argument")
    return texts[0]
