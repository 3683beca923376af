"""Checking a call on the server, for agents that do not run the SDK. A check costs one read and one write."""

import json
import secrets
import time
from dataclasses import asdict
from functools import cache, lru_cache
from typing import Any, NamedTuple

from django.core.cache.backends.locmem import LocMemCache
from django.db import connection
from django.utils import timezone

from governance.access.tokens import authenticate, digest_of_secret, usable_tokens
from governance.constraints.replay import facts_from
from governance.enforcement.decisions import insert_decisions
from governance.enforcement.holds import HeldCall, apply_hold
from governance.models import Bundle
from memory import limits
from memory.database.locks import locked
from memory.errors import RefusedError
from memory.search.retrieval import note_use
from memory.text import digest_of, is_storable
from memory.tools.catalogue import find_or_add_tools
from mpr_client._engine import Decision, Ruleset, transcript_of

# Noting activity on every check would cost several times the check, and queue all checks on the project's lock.
_noted_activity = LocMemCache("activity", {"TIMEOUT": 600, "OPTIONS": {"MAX_ENTRIES": 4096}})


class Caller(NamedTuple):
    """The holder of a usable token. Every role may check."""

    secret: str
    project_id: int
    bundle_digest: str
    user_id: int


def find_caller(secret: str) -> Caller | None:
    """Read afresh each time, so that a revoked token or a suspended rule stops at once."""
    with connection.cursor() as cursor:
        cursor.execute(_caller_query(), [digest_of_secret(secret)])
        row = cursor.fetchone()
    return Caller(secret, *row) if row else None


def check_call(*, caller: Caller, call: Any) -> dict[str, Any]:
    """Check `{tool, args, history?, context?, user_message?, now?, episode?, call_id?}`, and log the decision."""
    facts = facts_from(call)
    tool = tool_in(call)
    place = {"episode": name_in(call, "episode"), "call_id": name_in(call, "call_id")}
    now = timezone.now()
    facts.now = facts.now or now

    decision = ruleset_of(caller).check(tool, facts)
    note_activity(caller, tool, decision)
    if decision.asks:
        held = HeldCall(
            project_id=caller.project_id,
            user_id=caller.user_id,
            tool=tool,
            args=call["args"],
            episode=place["episode"],
            messages=transcript_of(call.get("history") or (), facts.user_message),
        )
        decision = apply_hold(decision, held)
    answer = as_json(decision)
    log_check(caller, {"tool": tool, "args": call["args"], "at": now} | place | answer)
    return answer


def tool_in(call: dict[str, Any]) -> str:
    """The tool that a body names. It must give the arguments too."""
    tool = name_in(call, "tool")
    if not tool:
        raise RefusedError("tool must be a tool's name.", field="tool")
    if "args" not in call:
        raise RefusedError("args is required.", field="args")
    return tool


def ruleset_of(caller: Caller) -> Ruleset:
    return published_ruleset(caller.project_id, caller.bundle_digest)


def note_activity(caller: Caller, tool: str, decision: Decision) -> None:
    """Update when the token, the rules and the tool were last used, and add the tool to the catalogue if it is new."""
    rules = [result.rule for result in decision.results]
    key = digest_of([caller.secret, tool, rules])
    if key not in _noted_activity and (actor := authenticate(caller.secret)):
        note_use(actor.project, rules)
        with locked(actor.project):
            find_or_add_tools(project=actor.project, names=[tool])
            actor.project.tools.filter(name=tool).update(last_seen_at=timezone.now())
        _noted_activity.set(key, True)


def log_check(caller: Caller, check: dict[str, Any], *, is_live: bool = False) -> None:
    insert_decisions(caller.project_id, [{"id": _new_id()} | check], is_live=is_live)


def _new_id() -> str:
    """Ids that rise with time go to one end of their index, where random ones would touch a new page each."""
    return f"{time.time_ns():x}{secrets.token_hex(8)}"


def as_json(decision: Decision) -> dict[str, Any]:
    results = [
        {name: getattr(result, name) for name in ("rule", "version", "mode", "verdict", "message", "blocks")}
        for result in decision.results
    ]
    answer = {
        "allowed": decision.allowed,
        "revision": decision.revision,
        "message": decision.message,
        "results": results,
    }
    return answer | {"hold": asdict(decision.hold)} if decision.hold else answer


def name_in(call: dict[str, Any], field: str) -> str:
    value = call.get(field) or ""
    if not isinstance(value, str) or len(value) > limits.NAME_CHARACTERS or not is_storable(value):
        raise RefusedError(f"{field} must be text of up to {limits.NAME_CHARACTERS} characters.", field=field)
    return value


@cache
def _caller_query() -> str:
    """Compiling a query costs several times as much as running this one."""
    rows = (
        usable_tokens()
        .filter(digest="")
        .values_list("member__project", "member__project__bundle__digest", "member__user")
    )
    return rows.query.sql_with_params()[0]


@lru_cache(maxsize=32)
def published_ruleset(project_id: int, digest: str) -> Ruleset:
    """The project's rules as agents run them. `digest` is its bundle's, and keeps the cache fresh."""
    return Ruleset(json.loads(bytes(Bundle.objects.get(pk=project_id).body)))
