"""The text that Reflexion and ExpeL add to the system prompt."""

from collections.abc import Mapping

from django.db.models import QuerySet

from evaluation.experiments.agent_loop import Slot
from memory.models import Episode, JobState, Outcome, Project, RuleVersion
from memory.search.bm25 import Bm25
from memory.text import excerpt
from reflection.models import Reflection

REFLECTIONS = 3
INSIGHTS = 20
SUCCESSES = 2
SUCCESS_CHARACTERS = 2000


def last_reflections(project: Project, slot: Slot) -> str:
    """What was concluded from this run's latest failures at the task, oldest first."""
    reflections = Reflection.objects.filter(
        project=project, episode__run__name=slot.run, episode__task=slot.task.name, state=JobState.DONE
    ).select_related("episode")
    lines = [
        f"Trial {each.episode.trial}: {each.reason} {_lesson(each.draft['spec']) if each.draft else ''}".strip()
        for each in reversed(reflections.order_by("-pk")[:REFLECTIONS])
    ]
    return _section("Reflections on your earlier attempts at this task:", lines)


class Experience:
    """ExpeL's two memories: the insights that still have votes, and the successes nearest to a request."""

    def __init__(self, project: Project, gathered: QuerySet[Episode]) -> None:
        versions = RuleVersion.objects.active().filter(project=project, rule__confidence__gt=0)
        best = versions.order_by("-rule__confidence", "rule_id")[:INSIGHTS]
        self.insights = _section(
            "Approved rules, drawn from experience:", [f"- {_lesson(version.spec)}" for version in best]
        )
        self.successes = list(gathered.filter(outcome=Outcome.PASSED).order_by("pk"))
        self.index = Bm25([episode.request for episode in self.successes])

    def for_request(self, request: str) -> str:
        nearest = (-self.index.scores(request)).argsort(kind="stable")[:SUCCESSES]
        successes = _section("Similar tasks that went well:", [_outline(self.successes[row]) for row in nearest])
        return "\n\n".join(filter(None, [self.insights, successes]))


def _lesson(spec: Mapping[str, str]) -> str:
    parts = (spec.get(name) for name in ("trigger", "eligibility", "action", "key_insight"))
    return " ".join(dict.fromkeys(filter(None, parts)))


def _outline(episode: Episode) -> str:
    calls = [f"{call.tool}({call.args_text}) -> {call.result_text}" for call in episode.calls.order_by("position")]
    return f"- {excerpt(' | '.join([episode.request, *calls]), SUCCESS_CHARACTERS)}"


def _section(heading: str, lines: list[str]) -> str:
    return "\n".join([heading, *lines]) if lines else ""
