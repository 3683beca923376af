"""Finding a rule's mistake in episodes: by replaying its constraint, or else in feedback and the judge's verdicts."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from django.db.models import Q

from evaluation.effects.periods import Timeline
from evaluation.models import StaleShard
from governance.constraints.fields import FieldsRead, fields_read
from governance.constraints.recorded_calls import RecordedCalls
from governance.models import Evidence, Hold, Proposal
from governance.review.constraint_gate import blocks
from memory.episodes.records import Call
from memory.episodes.transcripts import UNRECORDED_ARGUMENTS
from memory.models import Fault, Feedback, Outcome, Project, RuleVersion, ToolCall
from mpr_client._engine import Condition, Facts
from reflection.models import Judgement

NOT_A_MISTAKE = (Fault.NONE, Fault.WRONG_RULE)
TAKES_BACK = (Proposal.Kind.EXPIRE, Proposal.Kind.DEMOTE)

Result = Literal["kept", "ran", "blocked", "refused", "left_out"]
Reaction = Literal["corrected", "gave_up", "retried"]
WORST_FIRST: tuple[Result, ...] = ("ran", "blocked", "refused", "left_out", "kept")


class EpisodeRow(NamedTuple):
    id: int
    external_id: str
    outcome: str
    has_feedback: bool | None
    bundle_revision: int | None
    now: datetime | None
    created_at: datetime


class Finding(NamedTuple):
    """Whether one episode kept or broke a rule that applied to it, and what followed."""

    episode: EpisodeRow
    result: Result
    reaction: Reaction | None = None
    called: bool = True


class Denials:
    """Recognises a blocked call by a rule's message in its result, since few trace formats can mark one."""

    def __init__(self, timelines: Sequence[Timeline]) -> None:
        versions = (period.version for timeline in timelines for period in timeline.periods)
        self._versions = [each for each in versions if each and each.constraint]
        self._by_tool: dict[str, set[str]] = {}

    def stopped(self, call: Call) -> bool:
        return call.status == "blocked" or any(text in (call.result_text or "") for text in self._texts(call.tool))

    def _texts(self, tool: str) -> set[str]:
        if tool not in self._by_tool:
            plain = {each.constraint["message"] for each in self._versions if each.covers(tool)}
            quoted = {json.dumps(text, ensure_ascii=escapes)[1:-1] for text in plain for escapes in (True, False)}
            self._by_tool[tool] = plain | quoted
        return self._by_tool[tool]


class Shard:
    """A project's episodes in one range of ids, read once for all rules. Erased ones are left out."""

    def __init__(self, project: Project, number: int, denials: Denials, since: datetime | None) -> None:
        self.project, self.number, self._denials = project, number, denials
        self._bounds = number * StaleShard.EPISODES, (number + 1) * StaleShard.EPISODES - 1
        rows = project.episodes.filter(pk__range=self._bounds, erased_at=None).values_list(*EpisodeRow._fields)
        rows = rows.filter(created_at__gte=since) if since else rows
        self.episodes = {row.id: row for row in map(EpisodeRow._make, rows)}

    def findings(self, timeline: Timeline) -> Iterator[Finding]:
        """Each episode's finding for this rule. Its latest version defines the mistake, so that periods compare."""
        return self._replayed(timeline.latest) if timeline.latest.constraint else self._reported(timeline)

    def _replayed(self, version: RuleVersion) -> Iterator[Finding]:
        if not (ids := sorted(self._calling(version))):
            return
        program, on_unknown = version.constraint["program"], version.constraint["on_unknown"]
        condition, reads = Condition(program), fields_read(program)
        calls = RecordedCalls(version.scope, program).of(ids)
        for pk, own in groupby(calls, lambda each: each[0].id):
            allowed = self._allowed.get((version.rule_id, self.episodes[pk].external_id), [])
            results: list[tuple[Call, Result]] = []
            for _, call, facts in own:
                is_allowed = (call.tool, call.args) in allowed
                breaks = False if is_allowed else _breaks(call, facts, condition, on_unknown, reads)
                if breaks and self._denials.stopped(call):
                    call.status = "blocked"  # The replay reads this next, and keeps the call out of later checks.
                results.append((call, _result(call, breaks)))
            worst = min((result for _, result in results), key=WORST_FIRST.index)
            yield Finding(self.episodes[pk], worst, _reaction(results, self._denials))

    def _reported(self, timeline: Timeline) -> Iterator[Finding]:
        """Findings for a rule with no constraint, from feedback and the judge. A rule with no tool applies to all."""
        version = timeline.latest
        named, calling = self._named.get(version.rule_id, set()), self._calling(version)
        for pk in named | (calling if version.tool else self.episodes.keys()):
            episode, judged_at = self.episodes[pk], self._judged_at.get(pk)
            # The judge is shown only the rules that are active.
            is_judged = judged_at is not None and timeline.at(judged_at).is_active
            is_examined = is_judged or episode.has_feedback or episode.outcome == Outcome.PASSED
            result: Result = "ran" if pk in named else "kept" if is_examined else "left_out"
            yield Finding(episode, result, called=pk in calling)

    def _calling(self, version: RuleVersion) -> set[int]:
        return {pk for tool, callers in self._callers.items() if version.covers(tool) for pk in callers}

    @cached_property
    def _own(self) -> Q:
        # Without the range, PostgreSQL scans the whole table for as long as it has no statistics.
        return Q(episode__in=list(self.episodes), episode__id__range=self._bounds)

    @cached_property
    def _callers(self) -> dict[str, set[int]]:
        callers = defaultdict(set)
        for tool, pk in ToolCall.objects.filter(self._own).values_list("tool", "episode"):
            callers[tool].add(pk)
        return callers

    @cached_property
    def _allowed(self) -> dict[tuple[int, str], list[tuple[str, object]]]:
        """By rule and external id, the held calls that a person let through."""
        keys = [each.external_id for each in self.episodes.values() if each.external_id]
        # With the answer in the query, SQLite would go through every allowed hold.
        holds = self.project.holds.filter(episode_key__in=keys)
        allowed = defaultdict(list)
        for rule, key, tool, args, answer in holds.values_list("rules", "episode_key", "tool", "args", "answer"):
            if answer == Hold.State.ALLOWED:
                allowed[rule, key].append((tool, args))
        return allowed

    @cached_property
    def _judged_at(self) -> dict[int, datetime | None]:
        return dict(Judgement.objects.filter(self._own).exclude(outcome="").values_list("episode", "finished_at"))

    @cached_property
    def _named(self) -> dict[int, set[int]]:
        """By rule, the episodes with feedback that names it or led to it, or with a verdict that nobody overruled."""
        feedback = Feedback.objects.filter(self._own).exclude(fault__in=NOT_A_MISTAKE)
        evidence = Evidence.objects.filter(feedback__in=feedback)
        applied = evidence.filter(proposal__state=Proposal.State.APPLIED).exclude(proposal__kind__in=TAKES_BACK)
        named = defaultdict(set)
        for rule, pk in (
            *feedback.values_list("rule", "episode"),
            *evidence.values_list("rule", "feedback__episode"),
            *applied.values_list("proposal__rule", "feedback__episode"),
        ):
            named[rule].add(pk)
        cleared = set(Feedback.objects.filter(self._own, fault__in=NOT_A_MISTAKE).values_list("episode", flat=True))
        for rule, pk in Judgement.objects.filter(self._own, outcome=Outcome.FAILED).values_list("rule", "episode"):
            if self.episodes[pk].outcome != Outcome.PASSED and pk not in cleared:
                named[rule].add(pk)
        return named


def _breaks(call: Call, facts: Facts, condition: Condition, on_unknown: str, reads: FieldsRead) -> bool | None:
    """Whether the call breaks the rule, or None if the recording cannot tell. A skipped look-up breaks it."""
    verdict = condition.verdict(facts)
    lacks_facts = (reads.now and facts.now is None) or (reads.context and not facts.context)
    if verdict == "unknown" and call.status != "blocked" and (lacks_facts or call.args_text == UNRECORDED_ARGUMENTS):
        return None
    return blocks(verdict, on_unknown)


def _result(call: Call, breaks: bool | None) -> Result:
    # Unanswered calls that keep the rule go too, or a trace without results would show no mistake.
    if breaks is None or call.status == "pending":
        return "left_out"
    if not breaks:
        return "kept"
    return "blocked" if call.status == "blocked" else "refused" if call.status == "failed" else "ran"


def _reaction(results: Sequence[tuple[Call, Result]], denials: Denials) -> Reaction | None:
    """What the agent did after its first block, not counting calls that it made before it read the denial."""
    block = next((call for call, result in results if result == "blocked"), None)
    if block is None:
        return None
    later = [(call, result) for call, result in results if call.step > (block.result_step or block.step)]
    if any(result not in ("kept", "left_out") for _, result in later):
        return "retried"
    unblocked = {result for call, result in later if not denials.stopped(call)}
    return "corrected" if "kept" in unblocked else None if unblocked else "gave_up"
