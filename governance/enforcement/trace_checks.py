"""Checking the calls in trace files against a project's shadow and enforced rules. Nothing is stored."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from governance.constraints.replay import replay
from governance.models import Bundle
from governance.review.constraint_gate import blocks
from memory.episodes.records import EpisodeRecord, Rejected
from memory.episodes.transcripts import index_calls
from memory.errors import RefusedError
from memory.models import Mode, Project
from memory.readers import unread
from mpr_client._engine import MISSING_HISTORY, Ruleset


@dataclass(frozen=True, kw_only=True)
class Violation:
    """A call that a rule stops, or would stop if it were enforced. `status` is what became of the call."""

    where: str
    external_id: str
    task: str
    trial: int | None
    step: int
    tool: str
    status: str
    rule: int
    version: int
    title: str
    mode: str
    verdict: str
    message: str


@dataclass
class CheckedEpisode:
    where: str
    task: str
    tool_calls: int = 0
    calls_in_scope: int = 0
    violations: list[Violation] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What the file holds, or has lost, that was not checked."""


@dataclass
class TraceCheck:
    revision: int
    rules: int
    episodes: list[CheckedEpisode] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)


def check_traces(*, project: Project, items: Iterable[EpisodeRecord | Rejected], now: datetime | None) -> TraceCheck:
    """Check each call as its agent would have, with the bundle of today. `now` overrides the episodes' clocks."""
    ruleset = Ruleset(json.loads(bytes(Bundle.objects.get(project=project).body)))
    checked = sum(rule["mode"] != Mode.ADVICE for rule in ruleset.active_rules())
    if not checked:
        raise RefusedError(f"{project.slug} has no shadow or enforced rule, so there is nothing to check against.")
    result = TraceCheck(ruleset.revision, checked)
    rules = {rule["id"]: rule for rule in ruleset.rules}
    for item in items:
        if isinstance(item, Rejected):
            result.rejected.append(item)
        else:
            result.episodes.append(_check_episode(item, ruleset, rules, now or item.now))
    return result


def _check_episode(
    record: EpisodeRecord, ruleset: Ruleset, rules: Mapping[int, Mapping[str, Any]], now: datetime | None
) -> CheckedEpisode:
    calls = index_calls(record.messages)
    warnings = [*record.warnings, *unread.in_steps(record.messages, calls)]
    episode = CheckedEpisode(record.metadata["source"], record.task, warnings=warnings)
    for call, facts in replay(calls, context=record.context, now=now, messages=record.messages):
        if call.tool == MISSING_HISTORY:
            continue
        results = ruleset.check(call.tool, facts).results
        episode.tool_calls += 1
        episode.calls_in_scope += bool(results)
        episode.violations += [
            Violation(
                where=episode.where,
                external_id=record.external_id,
                task=record.task,
                trial=record.trial,
                step=call.step,
                tool=call.tool,
                status=call.status,
                rule=each.rule,
                version=each.version,
                title=rules[each.rule]["title"],
                mode=each.mode,
                verdict=each.verdict,
                message=each.message,
            )
            for each in results
            if blocks(each.verdict, rules[each.rule]["constraint"]["on_unknown"])
        ]
    return episode
