"""Loads a bounded sample of a project's episodes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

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


@dataclass(slots=True)
class Sample:
    episodes: list[RatedEpisode] = field(default_factory=list)
    rows: list[list[ToolCall]] = field(default_factory=list)
    """The stored calls of each episode."""
    evidence: set[int] = field(default_factory=set)
    """The indexes of the episodes that were asked for as evidence."""
    outcomes: list[str] = field(default_factory=list)

    def add(self, episode: Episode, calls: list[ToolCall], pinned_steps: set[int]) -> None:
        self.episodes.append(_rated(episode, calls, pinned_steps))
        self.rows.append(calls)
        self.outcomes.append(episode.outcome)


def load_sample(project: Project, *, run: Run | None = None) -> Sample:
    """The newest failed and passed episodes."""
    stored = Episode.objects.filter(project=project, erased_at=None, call_count__lte=CALLS_PER_EPISODE)
    stored = stored.filter(run=run) if run else stored
    sample = Sample()
    for outcome in (Outcome.FAILED, Outcome.PASSED):
        newest = stored.filter(outcome=outcome).order_by("-pk").values_list("pk", flat=True)
        for episode, calls in _within_budget(list(newest[:EPISODES_PER_OUTCOME])):
            sample.add(episode, calls, {feedback.step for feedback in episode.feedback.all() if feedback.step})
    return sample


def load_tool_sample(project: Project, tool: Scope, *, evidence: Mapping[int, set[int]]) -> Sample:
    """The episodes in evidence, each with its pinned steps, and the newest others of each outcome that call the tool.

    Only the tool's newest calls are looked through, so the cost does not grow with the project.
    """
    in_scope = ToolCall.objects.filter(project=project, tool__in=called_names(project.pk, tool))
    calls = in_scope.order_by("-episode").values_list("episode", flat=True)
    wanted = set(calls.filter(episode__in=sorted(evidence)[-EVIDENCE_EPISODES:]))
    # Without the project in it, the query goes by the key and not by an index of all the project's episodes.
    rows = Episode.objects.filter(pk__in=wanted | set(calls[:NEWEST_CALLS]), erased_at=None)
    outcomes = dict(rows.filter(call_count__lte=CALLS_PER_EPISODE).order_by("-pk").values_list("pk", "outcome"))

    sample = Sample()
    for episode, own in _within_budget([pk for pk in outcomes if pk in wanted]):
        sample.evidence.add(len(sample.episodes))
        sample.add(episode, own, evidence[episode.pk])
    for outcome, limit in TOOL_EPISODES.items():
        others = [pk for pk in outcomes if outcomes[pk] == outcome and pk not in wanted]
        for episode, own in _within_budget(others[:limit]):
            sample.add(episode, own, set())
    return sample


def _within_budget(ids: list[int]) -> Iterator[tuple[Episode, list[ToolCall]]]:
    call_count = characters = 0
    for start in range(0, len(ids), EPISODES_PER_QUERY):
        batch = ids[start : start + EPISODES_PER_QUERY]
        calls_of = defaultdict(list)
        for call in ToolCall.objects.filter(episode__in=batch).order_by("position"):
            calls_of[call.episode_id].append(call)
        rows = Episode.objects.filter(pk__in=batch, transcript__isnull=False).order_by("-pk")
        for episode in rows.select_related("transcript").prefetch_related("feedback"):
            calls = calls_of[episode.pk]
            yield episode, calls
            call_count += len(calls)
            characters += sum(len(text_of(message)) for message in episode.transcript.messages)
            characters += sum(len(call.args_text) for call in calls)
            if call_count >= CALLS_PER_OUTCOME or characters >= CHARACTERS_PER_OUTCOME:
                return


def _rated(episode: Episode, calls: list[Any], pinned_steps: set[int]) -> RatedEpisode:
    transcript = episode.transcript
    return RatedEpisode(
        task=f"task {episode.task}" if episode.task else f"episode {episode.pk}",
        passed=episode.outcome == Outcome.PASSED,
        calls=calls,
        # The calls hold all that is read of the agent's and the tools' steps.
        messages=[_UNREAD if step.get("role") in ("assistant", "tool") else step for step in transcript.messages],
        now=episode.now,
        context=transcript.context,
        expected_calls=transcript.expected_calls,
        pinned_steps=frozenset(pinned_steps),
    )
