"""Replaying recorded episodes against a constraint, with the evaluator that agents run."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from governance.access.actors import Actor
from governance.constraints.compiler import compile_require
from governance.constraints.conjunction import conjunction
from governance.constraints.fields import fields_read
from governance.constraints.recorded_calls import EpisodeRow, RecordedCalls
from governance.constraints.tool_names import checked_tools
from governance.models import Backtest, BacktestPart, Role
from governance.review.constraint_gate import blocks
from memory import limits
from memory.episodes.records import Call
from memory.jobs import runner
from memory.jobs.parts import can_spread, finish_parts
from memory.models import Job, JobState, Outcome, Project, Run, ToolCall
from memory.text import checked_text
from memory.tools.catalogue import called_names
from mpr_client._engine import Condition

EPISODES_PER_QUERY = 500
EPISODES_PER_PART = 2500
EPISODES_IN_SAMPLE = 500
MOST_COMPANIONS = 7

Block = dict[str, Any]


@dataclass
class _Result:
    counts: Counter[str] = field(default_factory=Counter)
    blocked: list[Block] = field(default_factory=list)

    def totals(self) -> dict[str, int]:
        episodes = Counter({each["episode"]: each["outcome"] for each in self.blocked}.values())
        counts = self.counts | Counter({f"{outcome}_episodes_blocked": episodes[outcome] for outcome in Outcome.values})
        return {name: counts[name] for name in Backtest.COUNTS}


def start_backtest(
    *,
    actor: Actor,
    tool: str,
    require: str,
    tools: Sequence[str] = (),
    on_unknown: str = "deny",
    on_violation: str = "block",
    run: Run | None = None,
) -> Backtest:
    actor.require(Role.QA)
    tool = checked_text(tool, "tool", required=True, longest=limits.NAME_CHARACTERS)
    constraint = {"require": require, "program": compile_require(require), "on_unknown": on_unknown}
    optional = {"tools": checked_tools(tools, "tools"), "on_violation": on_violation}
    return runner.enqueue(new_backtest(actor.project, tool, constraint | optional, run))


def delete_draft_backtests(*, actor: Actor, ids: Collection[int]) -> list[int]:
    """Delete these backtests, except any that is unfinished or that a proposal shows. Returns the deleted ids."""
    actor.require(Role.QA)
    drafts = Backtest.objects.filter(project=actor.project, pk__in=ids, proposals=None, candidates=None)
    finished = list(drafts.exclude(state__in=runner.UNFINISHED).values_list("pk", flat=True))
    Backtest.objects.filter(pk__in=finished).delete()
    return finished


def new_backtest(project: Project, tool: str, constraint: Mapping[str, Any], run: Run | None = None) -> Backtest:
    """An unsaved backtest of a compiled constraint."""
    condition = {name: constraint[name] for name in ("require", "program", "on_unknown")}
    asks = constraint.get("on_violation") == "ask"
    return Backtest(project=project, tool=tool, tools=constraint.get("tools", []), asks=asks, run=run, **condition)


def sample_backtests(project: Project, tool: str, constraints: Sequence[Mapping[str, Any]]) -> list[Backtest]:
    """Run unsaved backtests now, on the tool's newest episodes. If it has no others, the backtests are done."""
    backtests = [new_backtest(project, tool, each) for each in constraints]
    if not backtests:
        return []
    newest = list(_episodes_in_scope(backtests[0]).reverse()[: EPISODES_IN_SAMPLE + 1])
    sample = sorted(newest[:EPISODES_IN_SAMPLE])
    for backtest, result in zip(backtests, _check(backtests, sample), strict=True):
        if len(sample) < len(newest):
            backtest.sample = result.totals() | {"episodes": len(sample)}
            continue
        for name, value in _finished(backtest, result, len(sample)).items():
            setattr(backtest, name, value)
    return backtests


def run_backtest(backtest: Backtest) -> None:
    episode_ids = list(_episodes_in_scope(backtest))
    backtest.total = len(episode_ids)
    with _companions_of(backtest) as companions:
        if can_spread() and len(episode_ids) > EPISODES_PER_PART:
            results = _check_in_parts(backtest, companions, episode_ids)
        else:
            group = [backtest, *companions]
            results = dict(zip(group, _check(group, episode_ids, job=backtest), strict=True))
        with runner.finishing(backtest):
            for name, value in _finished(backtest, results.pop(backtest), len(episode_ids)).items():
                setattr(backtest, name, value)
            for other, result in results.items():
                waiting = Backtest.objects.filter(pk=other.pk, state=JobState.WAITING)
                waiting.update(**_finished(other, result, len(episode_ids)))
            backtest.parts.all().delete()


def run_part(part: BacktestPart) -> None:
    episode_ids = _episodes_in_scope(part.backtest, episode__id__range=(part.first_episode, part.last_episode))
    group = [part.backtest, *Backtest.objects.filter(pk__in=part.companions)]
    results = zip(group, _check(group, list(episode_ids), job=part), strict=True)
    part.results = {str(backtest.pk): [result.counts, result.blocked] for backtest, result in results}


def has_passed_episodes(backtest: Backtest) -> bool:
    """Whether its scope has a passed episode. If not, blocking none of them proves nothing."""
    return _episodes_in_scope(backtest, episode__outcome=Outcome.PASSED).exists()


def explain_blocks(backtest: Backtest, blocked: Sequence[Block]) -> list[Block]:
    """These entries of `backtest.blocked`, each with its `call` and its `cause`.

    Causes quote episodes, so they are worked out when shown, and never stored. An erased episode has neither.
    """
    condition = Condition(backtest.program)
    episode_ids = [each["episode"] for each in blocked]
    details: dict[tuple[int, int], Block] = {(each["episode"], each["position"]): {} for each in blocked}
    names = called_names(backtest.project_id, backtest.scope)
    for row in ToolCall.objects.filter(episode__in=episode_ids, tool__in=names):
        details.get((row.episode_id, row.position), {})["call"] = row
    for episode, call, facts in RecordedCalls(backtest.scope, backtest.program).of(episode_ids):
        if (episode.id, call.position) in details:
            details[episode.id, call.position]["cause"] = condition.explain(facts)
    return [each | details[each["episode"], each["position"]] for each in blocked]


@contextmanager
def _companions_of(backtest: Backtest) -> Iterator[list[Backtest]]:
    """Claim other waiting backtests of the same calls, to share one pass: reading calls costs more than checking.

    They are only postponed meanwhile, so that each runs by itself if this attempt is lost.
    """
    scope = {"project": backtest.project_id, "tool": backtest.tool, "tools": backtest.tools, "run": backtest.run_id}
    waiting, now = Backtest.objects.filter(state=JobState.WAITING, **scope), timezone.now()
    # An earlier attempt that was killed has left its companions postponed.
    free = waiting if backtest.attempts > 1 else waiting.filter(due_at__lte=now)
    companions = list(free.order_by("pk")[:MOST_COMPANIONS])
    held = waiting.filter(pk__in=[each.pk for each in companions])
    held.update(due_at=now + timedelta(seconds=backtest.deadline_seconds))
    try:
        yield companions
    finally:
        held.update(due_at=now)


def _episodes_in_scope(backtest: Backtest, **narrowing: object) -> QuerySet[ToolCall, int]:
    names = called_names(backtest.project_id, backtest.scope)
    calls = ToolCall.objects.filter(project=backtest.project_id, tool__in=names, **narrowing)
    if backtest.run_id:
        calls = calls.filter(episode__run=backtest.run_id)
    return calls.order_by("episode_id").values_list("episode_id", flat=True).distinct()


def _finished(backtest: Backtest, result: _Result, episodes: int) -> dict[str, Any]:
    """The fields of a backtest that has ended with this result."""
    return result.totals() | {
        "blocked": result.blocked,
        "lacks_clock": result.counts["without_clock"] > 0 and fields_read(backtest.program).now,
        "sample": None,
        "progress": episodes,
        "total": episodes,
        "state": JobState.DONE,
        "finished_at": timezone.now(),
    }


def _check(backtests: Sequence[Backtest], episode_ids: list[int], *, job: Job | None = None) -> list[_Result]:
    calls = RecordedCalls(backtests[0].scope, *(each.program for each in backtests))
    checks = [(Condition(each.program).verdict, each.on_unknown, _Result()) for each in backtests]
    # Most calls satisfy every condition, which one combined check shows. The rest are checked against each.
    all_of_them = conjunction([each.program for each in backtests])
    checked = 0
    for start in range(0, len(episode_ids), EPISODES_PER_QUERY):
        if job:
            runner.report_progress(job, start)
        for episode, call, facts in calls.of(episode_ids[start : start + EPISODES_PER_QUERY]):
            checked += 1
            if all_of_them and all_of_them.verdict(facts) == "satisfied":
                continue
            for verdict_of, on_unknown, result in checks:
                if (verdict := verdict_of(facts)) != "satisfied":
                    _count(result, episode, call, verdict, on_unknown)
    for _, _, result in checks:
        result.counts["calls"] = checked
    return [result for _, _, result in checks]


def _count(result: _Result, episode: EpisodeRow, call: Call, verdict: str, on_unknown: str) -> None:
    result.counts[verdict] += 1
    if verdict == "unknown" and episode.now is None:
        result.counts["without_clock"] += 1
    if not blocks(verdict, on_unknown) or call.status == "blocked":
        return
    if call.status == "failed":
        result.counts["refused_anyway"] += 1
    else:
        place = {"episode": episode.id, "task": episode.task, "trial": episode.trial, "step": call.step}
        result.blocked.append(place | {"position": call.position, "outcome": episode.outcome, "verdict": verdict})


def _check_in_parts(backtest: Backtest, companions: list[Backtest], episode_ids: list[int]) -> dict[Backtest, _Result]:
    shares = (episode_ids[start : start + EPISODES_PER_PART] for start in range(0, len(episode_ids), EPISODES_PER_PART))
    common = {"project": backtest.project, "backtest": backtest, "companions": [each.pk for each in companions]}
    plan = (BacktestPart(first_episode=ids[0], last_episode=ids[-1], total=len(ids), **common) for ids in shares)
    finish_parts(backtest, backtest.parts.all(), plan=plan)
    parts = list(backtest.parts.order_by("first_episode"))
    # The parts may be an earlier attempt's, which had other companions.
    replayed = [each for each in (backtest, *companions) if all(str(each.pk) in part.results for part in parts)]
    results = {each: _Result() for each in replayed}
    for each, result in results.items():
        for counts, blocked in (part.results[str(each.pk)] for part in parts):
            result.counts.update(counts)
            result.blocked += blocked
    return results
