"""An episode as the miner and synthesis read it, with no need for a database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from memory.episodes.records import Call, Message


@dataclass(frozen=True, slots=True, kw_only=True)
class RatedEpisode:
    task: str
    """Episodes of one task are not independent evidence. An episode that has no task needs a name of its own."""
    passed: bool
    calls: Sequence[Call]
    messages: Sequence[Message] = ()
    now: datetime | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    expected_calls: Sequence[Mapping[str, Any]] | None = None
    pinned_steps: frozenset[int] = frozenset()
    """The steps at which feedback places the fault."""

    def expects(self, call: Call) -> bool:
        return any(one.get("tool") == call.tool and one.get("args") == call.args for one in self.expected_calls or [])

    def pins(self, call: Call) -> bool:
        return call.step in self.pinned_steps or call.result_step in self.pinned_steps
