"""What a reflector is given, and what it gives back."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from memory.episodes.records import Message
from memory.episodes.symptoms import Symptom, find_symptoms
from memory.episodes.transcripts import text_of
from memory.models import Episode, Feedback, Outcome, RuleVersion, Tool, ToolCall
from memory.tools.effects import Effects
from reflection.reflectors.personal_data import SEARCHED_CHARACTERS, personal_values
from reflection.reflectors.similar_episodes import recent_callers

CALLS_SAMPLED = 200
PASSES_SAMPLED = 40
USUAL_SHARE = 0.8
POLICY_CHARACTERS = 60_000


class Case:
    """An episode, and perhaps a person's words on it."""

    def __init__(self, episode: Episode, feedback: Feedback | None) -> None:
        self.episode = episode
        self.project = episode.project
        self.feedback = feedback
        self.messages: list[Message] = episode.transcript.messages
        self.calls = list(episode.calls.order_by("position"))
        self.effects = Effects.of(self.project)

    @cached_property
    def symptoms(self) -> list[Symptom]:
        return find_symptoms(self.calls, self.episode.transcript, self.effects, halted=self.episode.halted)

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """The catalogue, and the tools that this episode should have called."""
        tools = {tool.name: tool for tool in self.project.tools.order_by("name")}
        expected = {symptom.tool for symptom in self.symptoms if symptom.tool.isprintable()}
        if self.feedback:
            expected.add(self.feedback.tool)
        return {name: Tool(name=name) for name in sorted(expected) if 0 < len(name) <= 255} | tools

    @cached_property
    def written_policy(self) -> str:
        """The episode's system and developer messages."""
        told = [text_of(each) for each in self.messages if each.get("role") in ("system", "developer")]
        return "\n".join(told)[:POLICY_CHARACTERS]

    @cached_property
    def user_text(self) -> str:
        return " ".join(text_of(each) for each in self.messages if each.get("role") == "user")[:SEARCHED_CHARACTERS]

    @cached_property
    def calls_text(self) -> str:
        return " ".join(f"{call.args_text} {call.result_text}" for call in self.calls)[:SEARCHED_CHARACTERS]

    @cached_property
    def personal_values(self) -> set[str]:
        return personal_values(self.user_text, self.calls)

    def usual_lookups(self, tool: str, *, least: int = 1) -> list[str]:
        """The look-ups that most passing episodes made before they first called the tool, in their usual order."""
        callers = Episode.objects.filter(pk__in=recent_callers(self.episode, tool, CALLS_SAMPLED))
        passed = list(callers.filter(outcome=Outcome.PASSED).order_by("-pk").values_list("pk", flat=True))
        calls = ToolCall.objects.filter(episode__in=passed[:PASSES_SAMPLED], status=ToolCall.Status.OK)
        sequences = defaultdict(list)
        for pk, name in calls.order_by("episode_id", "position").values_list("episode_id", "tool"):
            sequences[pk].append(name)
        before = [list(dict.fromkeys(names[: names.index(tool)])) for names in sequences.values() if tool in names]
        counts = Counter(name for names in before for name in names if self._is_lookup(name))
        usual = [name for name, count in counts.items() if count >= max(least, USUAL_SHARE * len(before))]
        return sorted(usual, key=lambda name: sum(each.index(name) for each in before if name in each) / counts[name])

    def _is_lookup(self, tool: str) -> bool:
        return self.effects.is_read_only(tool) and not self.effects.is_scratchpad(tool) and tool != "retrieve_policy"


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A reflector's view of one lesson in an episode."""

    diagnosis: str
    gap: str = ""
    reason: str
    """Unlike the title and the spec, it may quote the episode."""
    tool: str = ""
    step: int | None = None
    title: str = ""
    spec: dict[str, str] = field(default_factory=dict)
    """The lesson as a rule. Even an omit has one where it can, for a person who disagrees."""
    lesson: str = ""
    """The words by which it is compared. Empty where there is nothing to learn."""
    needs_wording: bool = False
    """The spec only quotes a comment."""
    unsourced: list[str] = field(default_factory=list)
    """The figures in a model's draft that none of its sources holds."""
    pattern: str = ""
    """Set for a lesson drawn from a symptom alone, which is proposed only once it recurs."""
    vague: bool = False
    """The symptom shows which call was wrong, but not why."""
    passage: str = ""
    """The sentence of the agent's written policy that comes nearest."""
    rule: RuleVersion | None = None
    """The rule that the feedback's author named. Unless it agrees, `spec` is that rule as revised."""
    vote: str = ""
