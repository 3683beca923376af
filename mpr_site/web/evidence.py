"""Evidence as a reviewer reads it: the feedback, the steps that it points to, and the reflection on them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from governance.models import Evidence
from memory.models import Episode, ToolCall, Transcript
from mpr_site.web.steps import Step, steps_of
from reflection.models import Reflection

STEPS_BEFORE = 2


@dataclass(frozen=True)
class EvidenceRow:
    evidence: Evidence
    steps: list[Step]
    reflection: Reflection | None


def evidence_rows_of(evidence: Sequence[Evidence], reflections: Sequence[Reflection]) -> list[EvidenceRow]:
    pinned = {each.episode_id for each in evidence if each.episode_id and _step_of(each)}
    messages = dict(Transcript.objects.filter(pk__in=pinned).values_list("pk", "messages"))
    calls = defaultdict(list)
    for call in ToolCall.objects.filter(episode__in=pinned).order_by("episode_id", "position"):
        calls[call.episode_id].append(call)
    by_source = {(each.episode_id, each.feedback_id): each for each in reflections}

    evidence_rows = []
    for each in evidence:
        episode = each.episode_id or 0
        transcript = messages.get(episode, [])
        last = min(_step_of(each), len(transcript))
        steps = steps_of(transcript, calls[episode], range(max(last - STEPS_BEFORE, 1), last + 1))
        evidence_rows.append(EvidenceRow(each, steps, by_source.get((episode, each.feedback_id))))
    return evidence_rows


def similar_episodes(reflection: Reflection) -> list[Episode]:
    """The episodes that the reflector was given for comparison, in the same order."""
    found = Episode.objects.filter(project=reflection.project_id).in_bulk(reflection.similar_episodes)
    return [found[pk] for pk in reflection.similar_episodes if pk in found]


def _step_of(evidence: Evidence) -> int:
    return evidence.step or (evidence.feedback and evidence.feedback.step) or 0
