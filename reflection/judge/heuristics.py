"""Screening without a model: a violated shadow rule, a loop, or repeated tool errors."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

from governance.constraints.replay import replay
from governance.enforcement.decisions import decisions_of
from governance.models import Verdict
from memory.episodes.records import Call
from memory.episodes.symptoms import Kind, find_symptoms
from memory.models import Episode, Mode, Suspicion, ToolCall, Transcript
from memory.tools.effects import Effects
from mpr_client._engine import Ruleset
from reflection.models import Sign

ERRORS_OF_ONE_TOOL = 2
ERRORS_OF_ANY = 3


def screen_episode(episode: Episode, ruleset: Ruleset, effects: Effects) -> Sign | None:
    """The first of those that the episode shows, as an unsaved row."""
    calls = list(episode.calls.order_by("position"))
    violation = _logged_violation(episode, calls) or _violation(episode, calls, ruleset)
    return violation or _loop(calls, effects) or _errors(calls)


def _logged_violation(episode: Episode, calls: Sequence[ToolCall]) -> Sign | None:
    """The first violation that the agent's own checks logged. They may have had facts that the episode lacks."""
    if not episode.external_id:
        return None
    logged = (each for each in decisions_of(episode).filter(mode=Mode.SHADOW) if each.verdict == Verdict.VIOLATED)
    decision = min(logged, key=lambda each: each.pk, default=None)
    if decision is None:
        return None
    same = (each for each in calls if each.call_id == decision.call_id != "" or each.args == decision.args)
    step = next((each.step for each in same if each.tool == decision.tool), None)
    return Sign(kind=Suspicion.VIOLATION, tool=decision.tool, step=step, rule_id=decision.rule_id)


def _violation(episode: Episode, calls: Sequence[ToolCall], ruleset: Ruleset) -> Sign | None:
    if not any(rule["mode"] == Mode.SHADOW for rule in ruleset.rules):
        return None
    transcript, rows = episode.transcript, cast(Sequence[Call], calls)
    for call, facts in replay(rows, context=transcript.context, now=episode.now, messages=transcript.messages):
        for result in ruleset.check(call.tool, facts).results:
            if (result.mode, result.verdict) == (Mode.SHADOW, Verdict.VIOLATED):
                return Sign(kind=Suspicion.VIOLATION, tool=call.tool, step=call.step, rule_id=result.rule)
    return None


def _loop(calls: Sequence[ToolCall], effects: Effects) -> Sign | None:
    symptoms = find_symptoms(calls, Transcript(), effects, halted=False)
    loop = next((each for each in symptoms if each.kind == Kind.LOOP), None)
    return Sign(kind=Suspicion.LOOP, tool=loop.tool, step=loop.step) if loop else None


def _errors(calls: Sequence[ToolCall]) -> Sign | None:
    errors: Counter[str] = Counter()
    for call in (each for each in calls if each.status == ToolCall.Status.FAILED):
        errors[call.tool] += 1
        if errors[call.tool] == ERRORS_OF_ONE_TOOL or errors.total() == ERRORS_OF_ANY:
            return Sign(kind=Suspicion.TOOL_ERRORS, tool=call.tool, step=call.step)
    return None
