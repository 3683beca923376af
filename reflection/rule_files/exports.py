"""Writes a project's active rules as a file. The same rules always give the same bytes."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from governance.access.actors import Actor
from governance.constraints.examples import load_examples
from governance.models import Example, Role
from governance.review.drafts import OPTIONAL_PARTS
from memory.formats.tables import write_csv
from memory.models import SPEC_FIELDS, Project, RuleVersion
from memory.text import check_choice, is_storable
from reflection.rule_files.entries import CONSTRAINT_TEXTS, FORMAT, stamp_of
from reflection.rule_files.reader import MARKDOWN_EXPORT
from reflection.rule_files.yaml_text import write_yaml

Rules = list[dict[str, Any]]

COLUMNS = (
    *("id", "version", "tool", "title", "mode", *SPEC_FIELDS),
    *("require", "message", "on_unknown", "examples", "project", "tools", "on_violation"),
)
MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>#|~&]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?=\s|$)")


@dataclass(frozen=True)
class Format:
    extension: str
    content_type: str
    write: Callable[[Project, Rules], bytes]


def export_rules(*, actor: Actor, format: str, recorded_examples: bool = False) -> bytes:
    """Examples from episodes are customer data: without `recorded_examples`, only their digests are written."""
    actor.require(Role.QA)
    check_choice(format, FORMATS, "format")
    project = actor.project
    versions = list(RuleVersion.objects.active().filter(project=project).order_by("rule_id"))
    digests = [digest for version in versions if version.constraint for digest in version.constraint["examples"]]
    examples = load_examples(project.pk, digests)
    shown = {digest: row for digest, row in examples.items() if recorded_examples or row.episode_id is None}
    return FORMATS[format].write(project, [_exported(version, shown) for version in versions])


def _exported(version: RuleVersion, examples: dict[str, Example]) -> dict[str, Any]:
    rule = {
        "id": version.rule_id,
        "version": version.number,
        "tool": version.tool or None,
        "title": version.title,
        "mode": version.mode,
        "spec": {name: version.spec[name] for name in SPEC_FIELDS},
    }
    if constraint := version.constraint:
        written = [examples[digest].content if digest in examples else digest for digest in constraint["examples"]]
        filled = OPTIONAL_PARTS | constraint
        texts = {name: filled[name] for name in CONSTRAINT_TEXTS}
        rule["constraint"] = texts | {"tools": list(filled["tools"]), "examples": written}
    return rule


def _as_yaml(project: Project, rules: Rules) -> bytes:
    text = write_yaml({"format": FORMAT, "project": stamp_of(project), "rules": rules})
    return text.encode()


def _as_csv(project: Project, rules: Rules) -> bytes:
    def cells(rule: dict[str, Any]) -> list[object]:
        constraint = rule.get("constraint", {})
        examples = json.dumps(constraint["examples"], ensure_ascii=False) if constraint else ""
        if not is_storable(examples):
            examples = json.dumps(constraint["examples"])
        own = {"examples": examples, "project": stamp_of(project), "tools": ", ".join(constraint.get("tools", ()))}
        return list(map((rule | rule["spec"] | constraint | own).get, COLUMNS))

    data = "".join(write_csv(COLUMNS, map(cells, rules))).encode()
    # Without the mark, Excel reads UTF-8 as Windows-1252.
    return data if data.isascii() else codecs.BOM_UTF8 + data


def _as_markdown(project: Project, rules: Rules) -> bytes:
    blocks = [MARKDOWN_EXPORT + _escaped(project.name)]
    for tool, of_tool in groupby(sorted(rules, key=lambda rule: rule["tool"] or ""), key=lambda rule: rule["tool"]):
        blocks.append(f"## {_escaped(tool or 'The conversation')}")
        for rule in of_tool:
            blocks += _markdown_blocks(rule)
    return ("\n\n".join(blocks) + "\n").encode()


def _markdown_blocks(rule: dict[str, Any]) -> Iterator[str]:
    yield f"### {_escaped(rule['title'])}"
    yield f"Rule {rule['id']}, version {rule['version']}, {rule['mode']}."
    for name, label in SPEC_FIELDS.items():
        if rule["spec"][name]:
            yield f"**{label}:** {_escaped(rule['spec'][name])}"
    if constraint := rule.get("constraint"):
        yield f"**Constraint:** {_escaped(constraint['message'])} (On an unknown verdict: {constraint['on_unknown']}.)"
        if constraint["tools"]:
            yield f"**Also covers:** {_escaped(', '.join(constraint['tools']))}"
        if constraint["on_violation"] == "ask":
            yield "A call that breaks it waits for a person."
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", constraint["require"])))
        yield f"{fence}cel\n{constraint['require']}\n{fence}"


def _escaped(text: str) -> str:
    lines = [MARKDOWN_SYNTAX.sub(r"\\\g<0>", line.strip()) for line in text.splitlines() if line.strip()]
    return "\\\n".join(lines)


FORMATS = {
    "yaml": Format("yaml", "application/yaml", _as_yaml),
    "csv": Format("csv", "text/csv; charset=utf-8", _as_csv),
    "markdown": Format("md", "text/markdown; charset=utf-8", _as_markdown),
}
