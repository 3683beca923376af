"""What a search for a constraint starts from, and what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from memory.models import Project

CallJson = Mapping[str, Any]
"""The facts of a check: `{tool?, args, history?, context?, user_message?, now?}`."""

Drafts = Sequence[Mapping[str, Any]]
"""What a model drafted, as JSON values. They name episodes by id, and quote none."""


@dataclass(frozen=True, slots=True)
class Lesson:
    project: Project
    tool: str
    words: str
    """The rule's title and spec, and the comments behind it."""
    faults: Sequence[tuple[int, int | None]] = ()
    """The evidence: an episode's id, and the step if one was pinned. A written policy has none."""
    examples: Sequence[tuple[CallJson, bool]] = ()
    """Calls with whether the rule allows them: old examples first, then a wrong block or answers."""
    skipped: Sequence[CallJson] = ()
    """Calls that a person has said the rule does not apply to."""
    current: str = ""
    """The rule's present condition."""
    inherited: int = 0
    """How many of the examples are the present condition's. Only those can be outdated by a new number."""
    tools: tuple[str, ...] = ()
    """The other tools that the rule covers: names, and patterns with `*`."""

    @property
    def scope(self) -> tuple[str, ...]:
        return (self.tool, *self.tools)


class FoundCondition(NamedTuple):
    require: str
    message: str
    source: str
    """`search`, `model` or `current`."""


class NextQuestion(NamedTuple):
    """Should the rule let this call through?"""

    call: dict[str, Any]
    shown: list[tuple[str, str]]
    """The few values that matter, each with its label."""
    episode: int | None
    """The episode that it quotes. None where it was made from an example."""


class RecordedExample(NamedTuple):
    episode: int
    position: int
    allow: bool


@dataclass(frozen=True, slots=True)
class Synthesis:
    candidates: list[FoundCondition] = field(default_factory=list)
    """The best first."""
    question: NextQuestion | None = None
    settled: bool = False
    note: str = ""
    """Why nothing fits, or what is still in doubt."""
    examples: list[RecordedExample] = field(default_factory=list)
    """Recorded calls for the first candidate to carry into the gate, beside the lesson's examples."""
    suspects: list[int] = field(default_factory=list)
    """The ids of episodes that passed, but break the first candidate."""
