"""Keeping the record of checks, whether the SDK made them or the server did."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from governance.models import Decision, Verdict
from memory.database.inserts import insert_rows
from memory.database.locks import locked
from memory.episodes.records import Rejected
from memory.episodes.storage import find_by_external_id, identity_of
from memory.models import Episode, Mode, Project, ToolCall
from memory.redaction.values import MARKER
from memory.search.retrieval import note_use
from memory.text import excerpt, storable_name

MESSAGE_CHARACTERS = 2000

Check = dict[str, Any]
"""`{id, tool, args?, episode?, call_id?, revision, at, hold?: {id}, results}`. A result is as in a check's reply."""


def record_decisions(
    *, project: Project, checks: Sequence[Check], retrieved: Iterable[int] = ()
) -> tuple[int, list[Rejected]]:
    """Store the checks that an agent made, and count the new ones.

    `retrieved` names rules that the agent was given from its own copy of the bundle.
    """
    named = {result["rule"] for check in checks for result in check["results"]}
    rules = set(project.rules.filter(pk__in=named).values_list("pk", flat=True))
    cited = [check["hold"]["id"] for check in checks if "hold" in check]
    with locked(project):
        holds = {pk: {"id": pk} for pk in project.holds.filter(pk__in=cited).values_list("pk", flat=True)}
        stored = Decision.objects.filter(rule__in=rules, check_id__in=[check["id"] for check in checks])
        known = set(stored.values_list("check_id", flat=True))
        new, rejected = [], []
        for number, check in enumerate(checks, 1):
            results = {result["rule"]: result for result in check["results"]}
            for rule in results.keys() - rules:
                rejected.append(Rejected(f"decision {number}", f"This project has no rule {rule}."))
                del results[rule]
            if results and check["id"] not in known:
                known.add(check["id"])
                new.append(check | {"results": results.values(), "hold": holds.get(check.get("hold", {}).get("id"))})
        insert_decisions(project.pk, new)
    note_use(project, rules.union(retrieved))
    return len(new), rejected


def insert_decisions(project_id: int, checks: Iterable[Check], *, is_live: bool = False) -> None:
    """Store checks that are known to be new, and to name this project's rules.

    With `is_live`, the caller holds the lock on their live episode, which has been neither screened nor erased.
    """
    now = timezone.now()
    rows = [_row(project_id, check, result, now) for check in checks for result in check["results"]]
    quoting = [row for row in rows if row["episode_key"] and (row["args"] is not None or row["message"])]
    if quoting and not is_live:
        with transaction.atomic():
            _blank_erased(project_id, quoting)
            _screen_again(project_id, quoting)
            _insert(rows)
    elif rows:
        _insert(rows)


def decisions_of(episode: Episode) -> QuerySet[Decision]:
    # Repeating the index's own condition lets the database use it.
    return Decision.objects.exclude(episode_key="").filter(project=episode.project_id, episode_key=episode.external_id)


def place_of(decision: Decision) -> tuple[Episode | None, int | None]:
    """The episode and step of the checked call, once the agent has posted that episode."""
    episode, call = call_of(decision)
    return episode, call.step if call else None


def episode_with_key(project: Project, key: str) -> Episode | None:
    """The episode with this external id, which may since have been redacted."""
    if MARKER.search(key):
        return project.episodes.filter(external_id=key).first()
    return find_by_external_id(project, key) if key else None


def call_of(decision: Decision) -> tuple[Episode | None, ToolCall | None]:
    episode = episode_with_key(decision.project, decision.episode_key)
    if episode is None:
        return None, None
    calls = episode.calls.filter(tool=decision.tool).order_by("position")
    call = calls.filter(call_id=decision.call_id).first() if decision.call_id else None
    return episode, call or calls.filter(status="blocked").first()


def erased_episodes(project_id: int, keys: Iterable[str]) -> dict[str, str]:
    """The stored external id of each erased episode among these. The lock on its row holds off an erasure under way."""
    identities = {identity_of(key): key for key in keys}
    episodes = Episode.objects.filter(project=project_id, identity__in=identities).order_by("pk")
    found = episodes.select_for_update(no_key=True).values_list("identity", "external_id", "erased_at")
    return {identities[identity]: external_id for identity, external_id, erased_at in found if erased_at}


def _blank_erased(project_id: int, rows: Sequence[dict[str, Any]]) -> None:
    """Leave out what a late check says of an erased episode."""
    erased = erased_episodes(project_id, {row["episode_key"] for row in rows})
    for row in rows:
        if row["episode_key"] in erased:
            row.update(args=None, message="", episode_key=erased[row["episode_key"]])


def _screen_again(project_id: int, rows: Sequence[dict[str, Any]]) -> None:
    """Mark for screening again the episodes whose shadow violations arrive after they were screened."""
    violations = [row for row in rows if (row["mode"], row["verdict"]) == (Mode.SHADOW, Verdict.VIOLATED)]
    identities = [identity_of(row["episode_key"]) for row in violations]
    Episode.objects.filter(project=project_id, identity__in=identities, screened=True).update(screened=False)


def _insert(rows: Sequence[dict[str, Any]]) -> None:
    insert_rows(Decision, tuple(rows[0]), [tuple(row.values()) for row in rows])


def _row(project_id: int, check: Check, result: dict[str, Any], now: datetime) -> dict[str, Any]:
    return {
        "project": project_id,
        "check_id": check["id"],
        "rule": result["rule"],
        "version": result["version"],
        "revision": check["revision"],
        "mode": result["mode"],
        "verdict": result["verdict"],
        "blocked": result["blocks"],
        "hold": check["hold"]["id"] if check.get("hold") else None,
        "tool": storable_name(check["tool"]),
        "episode_key": storable_name(check.get("episode") or ""),
        "call_id": storable_name(check.get("call_id") or ""),
        "message": excerpt(result.get("message") or "", MESSAGE_CHARACTERS),
        "args": None if result["verdict"] == "satisfied" else check.get("args"),
        "checked_at": check["at"],
        "received_at": now,
    }
