"""Learning a project's tools and their fields, from declared schemas and from calls."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any

from django.dispatch import Signal
from django.utils import timezone

from memory.episodes.records import Call
from memory.jobs import runner
from memory.models import JobState, Mode, Project, Regrouping, Tool
from memory.readers.fields import as_dict, as_list, dig
from memory.text import storable
from memory.tools.effects import effect_of
from mpr_client._engine import MISSING_HISTORY, ParsedResult, Scope, covers, items_of, names_of

MAX_FIELDS = 500
MAX_DEPTH = 6
# Walking every result would cost more than the rest of an import, so a well-known tool's results are sampled.
WELL_KNOWN_AFTER = 1000
SAMPLE_PER_BATCH = 10
LIKE_NAMED = 0.75

LOOKS_LIKE_AN_ID = re.compile(r"\d{3}|^\d|@|\s|^.{65}")
# Unlike `name_words`, this keeps digits, which tell `s3_delete` from `ec2_delete`.
WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W_][^\W_A-Z]*")
JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}

tools_added = Signal()
"""Sent with `project` and `names`, under the project's lock, when tools enter its catalogue."""


def learn_tools(*, project: Project, calls: Iterable[Call], declared: Iterable[dict[str, Any]] = ()) -> None:
    """Update the catalogue from calls and declared tools. The caller holds the project's lock."""
    calls_of = defaultdict(list)
    for call in calls:
        if call.tool != MISSING_HISTORY:
            calls_of[storable(call.tool)].append(call)
    declarations: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for each in declared:
        declarations[storable(each["name"])] |= each

    for tool in find_or_add_tools(project=project, names=[*declarations, *calls_of]):
        if declaration := declarations.get(tool.name):
            _learn_from_declaration(tool, declaration)
        _learn_from_calls(tool, calls_of[tool.name])
        tool.last_seen_at = timezone.now()
        tool.save()


def find_or_add_tools(*, project: Project, names: Sequence[str]) -> list[Tool]:
    """The catalogue's rows for these names, added where missing. A new tool that may escape a rule gets an alert."""
    tools = {tool.name: tool for tool in project.tools.filter(name__in=names)}
    if new := [name for name in dict.fromkeys(names) if name not in tools]:
        enforced, now = _enforced_scopes(project), timezone.now()
        for name in new:
            alert = _may_escape(name, enforced)
            tools[name] = project.tools.create(name=name, first_seen_at=now, last_seen_at=now, alert=alert)
        tools_added.send(Tool, project=project, names=new)
    return list(tools.values())


def start_regrouping(project: Project) -> None:
    """Have stored episodes grouped again, after a tool's effect has changed. The caller holds the project's lock."""
    # The update locks a waiting job's row, so no worker starts on it before the change is committed.
    if not Regrouping.objects.filter(project=project, state=JobState.WAITING).update(progress=0):
        runner.enqueue(Regrouping(project=project))


def end_alerts(project: Project, scope: Scope) -> None:
    """Clear the alert on each tool in this scope that enforced rules now cover."""
    alerted = project.tools.filter(alert=True)
    if names := [name for name in alerted.values_list("name", flat=True) if covers(scope, name)]:
        enforced = _enforced_scopes(project)
        alerted.filter(name__in=[name for name in names if not _may_escape(name, enforced)]).update(alert=False)


def like_named(name: str, scope: tuple[str, ...]) -> str | None:
    """The tool in `scope` that `name` may be a renaming of. None if none is alike, or the scope covers `name`."""
    if covers(scope, name):
        return None
    likeness = {each: _likeness(name, each) for each in scope if "*" not in each}
    return max((each for each in likeness if likeness[each] >= LIKE_NAMED), key=likeness.__getitem__, default=None)


def called_names(project_id: int, scope: Scope) -> set[str]:
    """The names in a scope, plus the catalogue's names that it covers by a pattern or with an MCP server's prefix."""
    others = Tool.objects.filter(project=project_id).values_list("name", flat=True)
    if not any("*" in each for each in items_of(scope)):
        others = others.filter(name__startswith="mcp_")
    return {*items_of(scope), *(name for name in others if covers(scope, name))}


def _enforced_scopes(project: Project) -> set[tuple[str, ...]]:
    enforced = project.rule_versions.filter(retired_in=None, mode=Mode.ENFORCED)
    return {version.scope for version in enforced.only("tool", "constraint", "project")}


def _may_escape(name: str, enforced: set[tuple[str, ...]]) -> bool:
    """Whether a new tool may escape enforced rules: none covers it, or one covers a like-named tool and not it."""
    if not enforced or any(scope[0] in names_of(name) for scope in enforced):
        return False
    return not any(covers(scope, name) for scope in enforced) or any(like_named(name, scope) for scope in enforced)


def _likeness(one: str, other: str) -> float:
    """From 0 to 1. A name that only adds words to the other, as `issue_refund_v2` does to `refund`, is alike."""
    ours, theirs = ([word.casefold() for word in WORD.findall(names_of(name)[-1])] for name in (one, other))
    spelling = SequenceMatcher(None, "".join(sorted(ours)), "".join(sorted(theirs))).ratio()
    fewer, more = sorted((set(ours), set(theirs)), key=len)
    return max(spelling, LIKE_NAMED) if fewer and fewer <= more else spelling


def _learn_from_declaration(tool: Tool, declaration: dict[str, Any]) -> None:
    tool.description = storable(declaration.get("description") or tool.description)
    tool.parameters = declaration.get("parameters") or tool.parameters
    _add_declared_fields(tool.argument_fields, tool.parameters, tool.parameters)
    was_read_only = effect_of(tool).read_only
    tool.declared_read_only = declaration.get("read_only", tool.declared_read_only)
    if effect_of(tool).read_only != was_read_only and tool.project.episodes.exists():
        start_regrouping(tool.project)


def _learn_from_calls(tool: Tool, calls: list[Call]) -> None:
    # The arguments of a refused call may be the agent's invention.
    accepted = [call for call in calls if call.status in ("ok", "pending")]
    for call in accepted:
        _add_fields(tool.argument_fields, call.args)
    for call in accepted[: max(SAMPLE_PER_BATCH, WELL_KNOWN_AFTER - tool.call_count)]:
        reading = ParsedResult(call.result_text)
        for value in (reading.value, *reading.beside, reading.envelope):
            _add_fields(tool.result_fields, value)
    failed = [call for call in calls if call.status == "failed"]
    for call in failed[:SAMPLE_PER_BATCH]:
        if (reading := ParsedResult(call.result_text)).failed:  # A constraint may read the flag that says so.
            _add_fields(tool.result_fields, reading.envelope)
    tool.call_count += len(calls)
    tool.error_count += len(failed)


def _add_fields(fields: dict[str, str], value: Any, path: str = "", depth: int = 0) -> None:
    if path:
        _add_field(fields, path, JSON_TYPES.get(type(value), "null"))
    if depth == MAX_DEPTH:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            child = _child(path, key)
            if child not in fields and LOOKS_LIKE_AN_ID.search(key):
                child = _child(path, "*")
            _add_fields(fields, item, child, depth + 1)
    elif isinstance(value, list):
        for item in value:
            _add_fields(fields, item, f"{path}[]", depth + 1)


def _add_declared_fields(fields: dict[str, str], schema: Any, root: Any, path: str = "", depth: int = 0) -> None:
    if not isinstance(schema, dict) or depth > MAX_DEPTH * 2 or len(fields) >= MAX_FIELDS:
        return
    if path:
        kind = str(schema.get("type")).replace("integer", "number")
        _add_field(fields, path, kind if kind in JSON_TYPES.values() else "null")

    children = [(f"{path}[]", schema.get("items")), (_child(path, "*"), schema.get("additionalProperties"))]
    children += [(_child(path, name), item) for name, item in as_dict(schema.get("properties")).items()]
    for keyword in ("anyOf", "oneOf", "allOf"):
        children += [(path, option) for option in as_list(schema.get(keyword))]
    for child_path, child in children:
        _add_declared_fields(fields, _resolved(child, root, child_path, fields), root, child_path, depth + 1)


def _resolved(schema: Any, root: Any, path: str, fields: dict[str, str]) -> Any:
    """Follow a local `$ref`, once for each path, so that a schema that refers to itself ends."""
    if not isinstance(schema, dict) or not isinstance(reference := schema.get("$ref"), str):
        return schema
    if fields.get(path, "null") != "null":
        return None
    target = dig(root, *reference.split("/")[1:])
    return {"type": "object", **target} if isinstance(target, dict) else {}


def _add_field(fields: dict[str, str], path: str, kind: str) -> None:
    known = fields.get(path)
    if known == "null" or (known is None and len(fields) < MAX_FIELDS):
        fields[path] = kind


def _child(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
