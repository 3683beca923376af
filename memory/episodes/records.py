"""The one shape of an episode, which every reader produces and everything else consumes."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

Message = dict[str, Any]
CallStatus = Literal["ok", "failed", "blocked", "pending"]


@dataclass(frozen=True, slots=True)
class Remark:
    """A person's comment that travelled in a trace file."""

    text: str
    step: int | None = None


@dataclass(slots=True, kw_only=True)
class EpisodeRecord:
    """An episode that has been read and checked, but not stored.

    `messages` are OpenAI chat messages, one for each step, with whatever other keys the source gave them.
    A tool message may carry `status`: "failed" where the source flags an error, "blocked" where a rule denied the call.
    Its `content` is the result whole, in whatever wrapping, and LangChain's `artifact` may stand beside it.
    """

    messages: list[Message]
    format: str = "openai-chat"
    external_id: str = ""
    can_grow: bool = False
    """It is a session's log, which a later import may bring again with more steps."""
    task: str = ""
    trial: int | None = None
    run: str = ""
    outcome: Literal["passed", "failed"] | None = None
    """As the source states it. Without it, `reward` is compared with the pass threshold."""
    reward: float | None = None
    graded: bool = False
    """The reward is a judge's score, which becomes an outcome only if the importer sets a pass threshold."""
    halted: bool = False
    now: datetime | None = None
    context: dict[str, Any] = field(default_factory=dict)
    tools: list[dict[str, Any]] = field(default_factory=list)
    """Declared tools, each `{name, description, parameters}`, with `read_only` where MCP annotations tell."""
    expected_calls: list[dict[str, Any]] | None = None
    """Each `{tool, args}`. None means unknown; an empty list means that no call was expected."""
    assertions: list[dict[str, Any]] = field(default_factory=list)
    """Judged assertions, each `{text, met, reason}`."""
    remarks: list[Remark] = field(default_factory=list)
    bundle_revision: int | None = None
    retrieved: list[dict[str, Any]] = field(default_factory=list)
    """The rules that the agent was given, each `{rule, step}`."""
    metadata: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """Notes on content that could not be read, or that the source has lost."""


@dataclass(slots=True, kw_only=True)
class Call:
    """One tool call by the agent, paired with its result."""

    position: int
    """Its place among the episode's calls, from 0."""
    step: int
    tool: str
    call_id: str = ""
    args: dict[str, Any] | None
    """None where the arguments are not a JSON object; `args_text` still has them."""
    args_text: str
    result_text: str | None = None
    result_step: int | None = None
    status: CallStatus = "pending"
    """A call that was never answered stays pending."""


@dataclass(frozen=True, slots=True)
class Rejected:
    """A record or row that was refused, with its place and the cause."""

    where: str
    reason: str
