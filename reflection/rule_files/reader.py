"""Reads the entries of a rule file: YAML (and so JSON), CSV, TSV or xlsx."""

import difflib
import re
from collections.abc import Collection, Iterator
from pathlib import PurePath

from governance.constraints.tool_names import checked_tools
from memory import limits
from memory.episodes.records import Rejected
from memory.errors import RefusedError, TooLargeError
from memory.formats.json_values import parse_json
from memory.formats.tables import Row, read_table
from memory.formats.text import decode_text
from memory.models import SPEC_FIELDS
from reflection.rule_files.entries import CONSTRAINT_TEXTS, FORMAT, Entry, checked_examples, tools_in
from reflection.rule_files.yaml_text import Node, read_yaml

FILE_BYTES = 50 * limits.MEGABYTE
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
YAML_SUFFIXES = (".yaml", ".yml", ".json")
YAML_LINE = re.compile(r"\s*(#|---|%YAML|[\[{]|- |(format|project|rules):)")
CODE_FENCE = re.compile(r"```(?:ya?ml|json)?\n(.*\n)```\s*", re.DOTALL)
MARKDOWN_EXPORT = "# Rules of "
RULE_KEYS = ("id", "version", "tool", "title", "mode", "spec", "constraint", "unseen_tool")
COLUMNS: dict[str, Collection[str]] = {
    "id": ["rule id"],
    "tool": ["tool name"],
    "preconditions": ["precondition"],
    "key_insight": ["insight"],
    "require": ["constraint"],
}
CONSTRAINT_KEYS = (*CONSTRAINT_TEXTS, "tools", "examples")
OPTIONAL_COLUMNS = {
    name: COLUMNS.get(name, ())
    for name in ("id", "version", "tool", "mode", *SPEC_FIELDS, *CONSTRAINT_KEYS, "project", "unseen_tool")
}


def read_entries(data: bytes, name: str) -> list[Entry | Rejected]:
    if len(data) > FILE_BYTES:
        raise TooLargeError(f"{name} is larger than a rule file's limit of {FILE_BYTES // limits.MEGABYTE} MB.")
    suffix = PurePath(name).suffix.lower()
    if data.startswith(WORKBOOK_SIGNATURES) or suffix in TABLE_SUFFIXES:
        return list(_table_entries(data, name))
    text = decode_text(data).rstrip("\x1a")
    if fenced := CODE_FENCE.fullmatch(text):
        return list(_yaml_entries(f"\n{fenced[1]}", name))
    if suffix == ".md" or text.startswith(MARKDOWN_EXPORT):
        raise RefusedError(f"{name} is Markdown, which is for reading. Import YAML, CSV or xlsx, or import a policy.")
    if suffix in YAML_SUFFIXES or YAML_LINE.match(text):
        return list(_yaml_entries(text, name))
    return list(_table_entries(data, name))


def _table_entries(data: bytes, name: str) -> Iterator[Entry | Rejected]:
    for row in read_table(data, name, required={"title": ["rule title", "name"]}, optional=OPTIONAL_COLUMNS):
        try:
            yield _from_row(row)
        except RefusedError as error:
            yield Rejected(row.where, error.message)


def _from_row(row: Row) -> Entry:
    entry = Entry(
        where=row.where,
        project=row["project"],
        id=row.integer("id"),
        version=row.integer("version"),
        tool=row.cells.get("tool"),
        title=row["title"],
        mode=row["mode"].lower() or None,
        unseen_tool=_confirmation(row["unseen_tool"]),
        spec={name: row[name] for name in SPEC_FIELDS if name in row.cells},
    )
    if any(row[name] for name in ("require", "message")) or ("require" in row.cells and entry.mode != "advice"):
        entry.constraint = {name: row[name] for name in ("require", "message") if name in row.cells}
    if entry.constraint and row["on_unknown"]:
        entry.constraint["on_unknown"] = row["on_unknown"].lower()
    # A sheet may widen a rule, or have it ask, without repeating its condition.
    checks = bool(entry.constraint) or entry.mode != "advice"
    if checks and row["on_violation"]:
        entry.constraint["on_violation"] = row["on_violation"].lower()
    if "tools" in row.cells and (entry.constraint or (checks and row["tools"])):
        try:
            entry.constraint["tools"] = tools_in(row["tools"])
        except RefusedError as error:
            raise RefusedError(f"In the tools column: {error.message}") from None
    if entry.constraint and row["examples"]:
        try:
            entry.constraint["examples"] = checked_examples(parse_json(row["examples"]))
        except RefusedError as error:
            raise RefusedError(f"In the examples column: {error.message}") from None
    if entry.mode is None and not any(entry.constraint.values()):
        entry.constraint = {}
    return entry


def _yaml_entries(text: str, name: str) -> Iterator[Entry | Rejected]:
    documents = [document for document in read_yaml(text, name) if not document.is_null]
    if not documents:
        raise RefusedError(f"{name} is empty.")
    for document in documents:
        try:
            project, nodes = _rules_in(document)
        except RefusedError as error:
            raise RefusedError(f"{name}: {error.message}") from None
        for node in nodes:
            where = f"{name}, line {node.line}"
            try:
                yield _from_node(node, where, project)
            except RefusedError as error:
                yield Rejected(where, error.message)


def _rules_in(document: Node) -> tuple[str, list[Node]]:
    """The project's stamp and the rules, from an exported file, a bare list, or a single rule."""
    if document.is_list:
        return "", document.items("The file")
    top = document.mapping("A rule file")
    if "rules" not in top and "title" in top:
        return "", [document]
    if "format" in top and (version := top["format"].text("format")) not in (str(FORMAT), f"{FORMAT}.0"):
        raise RefusedError(f"Its format is {version[:20]}, and this release reads format {FORMAT}.")
    if "rules" not in top:
        raise RefusedError("It has no list under the key rules.")
    return top["project"].text("project") if "project" in top else "", top["rules"].items("rules")


def _from_node(node: Node, where: str, project: str) -> Entry:
    keys = _known_keys(node, "A rule", (*RULE_KEYS, *SPEC_FIELDS))
    texts: dict[str, str] = {
        name: keys[name].text(name)
        for name in ("id", "version", "tool", "title", "mode", "unseen_tool")
        if name in keys
    }
    spec = _known_keys(keys["spec"], "spec", SPEC_FIELDS) if "spec" in keys else {}
    if twice := spec.keys() & keys.keys():
        raise RefusedError(f"{min(twice)} stands both inside spec and beside it.")
    spec |= {name: keys[name] for name in SPEC_FIELDS if name in keys}
    parts = _known_keys(keys["constraint"], "constraint", CONSTRAINT_KEYS) if "constraint" in keys else {}

    numbers = Row(where, texts)
    entry = Entry(
        where=where,
        project=project,
        id=numbers.integer("id"),
        version=numbers.integer("version"),
        tool=texts.get("tool"),
        title=texts.get("title"),
        mode=texts.get("mode", "").lower() or None,
        unseen_tool=_confirmation(texts.get("unseen_tool", "")),
        spec={name: value.text(name) for name, value in spec.items()},
        constraint={name: parts[name].text(name) for name in CONSTRAINT_TEXTS if name in parts},
    )
    if tools := parts.get("tools"):
        entry.constraint["tools"] = (
            checked_tools([each.text("A tool") for each in tools.items("tools")])
            if tools.is_list
            else tools_in(tools.text("tools"))
        )
    if "examples" in parts:
        entry.constraint["examples"] = checked_examples([each.json() for each in parts["examples"].items("examples")])
    return entry


def _confirmation(text: str) -> bool | None:
    if text.lower() not in ("", "true", "yes", "false", "no"):
        raise RefusedError("unseen_tool must be true or false.")
    return text.lower() in ("true", "yes") or None


def _known_keys(node: Node, name: str, known: Collection[str]) -> dict[str, Node]:
    """A mapping with its keys normalised. An unknown key is refused, since ignoring a misspelt one would lose it."""
    keys: dict[str, Node] = {}
    for typed, value in node.mapping(name).items():
        key = re.sub(r"[\s-]+", "_", typed.strip().lower())
        if key in keys:
            raise RefusedError(f"Line {value.line}: the key {key} is given twice.")
        if key not in known:
            near = difflib.get_close_matches(key, known, n=1)
            hint = f"Did you mean {near[0]}?" if near else f"Its keys are {', '.join(known)}."
            raise RefusedError(f"Line {value.line}: {name} has no key {typed[:40]}. {hint}")
        keys[key] = value
    return keys
