"""Loads a bounded sample of a project's episodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Prefetch

from memory.episodes.records import Message
from memory.episodes.transcripts import text_of
from memory.models import Episode, Outcome, Project, Run, ToolCall
from memory.tools.catalogue import called_names
from mpr_client._engine import Scope
from reflection.conditions.episodes import RatedEpisode

EPISODES_PER_OUTCOME = 500
CALLS_PER_OUTCOME = 5_000
CHARACTERS_PER_OUTCOME = 30_000_000
CALLS_PER_EPISODE = 500
EVIDENCE_EPISODES = 20
NEWEST_CALLS = 2_000
TOOL_EPISODES = {Outcome.PASSED: 100, Outcome.FAILED: 40, Outcome.UNRATED: 40}
EPISODES_PER_QUERY = 20

_UNREAD: Message = {"role": "assistant"}


@dataclass(frozen=True, slots=True, kw_only=True)
class SampledEpisode(RatedEpisode):
    pk: int
    outcome: str
    calls: Sequence[Any]
    """Its `ToolCall` rows."""


Sample = list[SampledEpisode]


def load_sample(project: Project, *, run: Run | None = None) -> Sample:
    """The newest failed and passed episodes."""
    stored = Episode.objects.filter(project=project, erased_at=None, call_count__lte=CALLS_PER_EPISODE)
    stored = stored.filter(run=run) if run else stored
    sample: Sample = []
    for outcome in (Outcome.FAILED, Outcome.PASSED):
        newest = stored.filter(outcome=outcome).order_by("-pk").values_list("pk", flat=True)
        for episode in _within_budget(list(newest[:EPISODES_PER_OUTCOME])):
            sample.append(_sampled(episode, {feedback.step for feedback in episode.feedback.all() if feedback.step}))
    return sample


def load_tool_sample(project: Project, tool: Scope, *, evidence: Mapping[int, set[int]]) -> tuple[Sample, Sample]:
    """The episodes in evidence, each with its pinned steps, and the newest others of each outcome that call the tool.

    Only the tool's newest calls are looked through, so the cost does not grow with the project.
    """
    in_scope = ToolCall.objects.filter(project=project, tool__in=called_names(project.pk, tool))
    calls = in_scope.order_by("-episode").values_list("episode", flat=True)
    wanted = set(calls.filter(episode__in=sorted(evidence)[-EVIDENCE_EPISODES:]))
    # Without the project in it, the query goes by the key and not by an index of all the project's episodes.
    rows = Episode.objects.filter(pk__in=wanted | set(calls[:NEWEST_CALLS]), erased_at=None)
    outcomes = dict(rows.filter(call_count__lte=CALLS_PER_EPISODE).order_by("-pk").values_list("pk", "outcome"))

    faulted = [_sampled(each, evidence[each.pk]) for each in _within_budget([pk for pk in outcomes if pk in wanted])]
    others: Sample = []
    for outcome, limit in TOOL_EPISODES.items():
        ids = [pk for pk in outcomes if outcomes[pk] == outcome and pk not in wanted]
        others += [_sampled(episode, set()) for episode in _within_budget(ids[:limit])]
    return faulted, others


def _within_budget(ids: list[int]) -> Iterator[Episode]:
    call_count = characters = 0
    calls = Prefetch("calls", ToolCall.objects.order_by("position"))
    for start in range(0, len(ids), EPISODES_PER_QUERY):
        rows = Episode.objects.filter(pk__in=ids[start : start + EPISODES_PER_QUERY], transcript__isnull=False)
        for episode in rows.order_by("-pk").select_related("transcript").prefetch_related(calls, "feedback"):
            yield episode
            call_count += len(episode.calls.all())
            characters += sum(len(text_of(message)) for message in episode.transcript.messages)
            characters += sum(len(call.args_text) for call in episode.calls.all())
            if call_count >= CALLS_PER_OUTCOME or characters >= CHARACTERS_PER_OUTCOME:
                return


def _sampled(episode: Episode, pinned_steps: set[int]) -> SampledEpisode:
    transcript = episode.transcript
    return SampledEpisode(
        pk=episode.pk,
        outcome=episode.outcome,
        task=f"task {episode.task}" if episode.task else f"episode {episode.pk}",
        passed=episode.outcome == Outcome.PASSED,
        calls=list(episode.calls.all()),
        # The calls hold all that is read of the agent's and the tools' steps.
        messages=[_UNREAD if step.get("role") in ("assistant", "tool") else step for step in transcript.messages],
        now=episode.now,
        context=transcript.context,
        expected_calls=transcript.expected_calls,
        pinned_steps=frozenset(pinned_steps),
    )
