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
class Exhibit:
    evidence: Evidence
    steps: list[Step]
    reflection: Reflection | None


def exhibits_of(evidence: Sequence[Evidence], reflections: Sequence[Reflection]) -> list[Exhibit]:
    pinned = {each.episode_id for each in evidence if each.episode_id and _step_of(each)}
    messages = dict(Transcript.objects.filter(pk__in=pinned).values_list("pk", "messages"))
    calls = defaultdict(list)
    for call in ToolCall.objects.filter(episode__in=pinned).order_by("episode_id", "position"):
        calls[call.episode_id].append(call)
    studies = {(each.episode_id, each.feedback_id): each for each in reflections}

    exhibits = []
    for each in evidence:
        episode = each.episode_id or 0
        transcript = messages.get(episode, [])
        last = min(_step_of(each), len(transcript))
        steps = steps_of(transcript, calls[episode], range(max(last - STEPS_BEFORE, 1), last + 1))
        exhibits.append(Exhibit(each, steps, studies.get((episode, each.feedback_id))))
    return exhibits


def similar_episodes(reflection: Reflection) -> list[Episode]:
    """Those that the reflector was given for contrast, in its order."""
    found = Episode.objects.filter(project=reflection.project_id).in_bulk(reflection.similar_episodes)
    return [found[pk] for pk in reflection.similar_episodes if pk in found]


def _step_of(evidence: Evidence) -> int:
    return evidence.step or (evidence.feedback and evidence.feedback.step) or 0
