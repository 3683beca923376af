"""Asking a person about a call, and waiting a bounded time for the answer."""

import json
import time
from dataclasses import asdict, dataclass
from typing import Any

from mpr_client._engine import Decision, Hold, abridged, asking_rules, with_hold, without_hold
from mpr_client._recording.transcript import RecordedCall
from mpr_client._server.transport import Transport, TransportError, UnavailableError

LONGEST_WAIT = 86_400
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 1.0
BODY_BYTES = 5 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class HoldRequest:
    """A call that only rules which ask have denied. `args` is JSON text, and `messages` are those before the call."""

    tool: str
    args: str
    episode: str | None
    decision: Decision
    messages: list[dict[str, Any]]

    def to_json(self) -> bytes:
        results = [asdict(each) for each in self.decision.results if each.asks]
        call = {"tool": self.tool, "args": self.args, "episode": self.episode, "results": results}
        body = json.dumps(call | {"messages": abridged(self.messages)}, default=RecordedCall.as_tool_call)
        if len(body) > BODY_BYTES:
            note = {"role": "system", "content": "(The transcript is too large to be sent.)"}
            body = json.dumps(call | {"messages": [note]})
        return body.encode()


@dataclass(frozen=True, slots=True)
class Answer:
    """What came of asking: the hold, or else the `fault` that left the call without one."""

    request: HoldRequest
    hold: Hold | None
    fault: str = ""

    def applied_to(self, decision: Decision) -> Decision:
        """The final decision, given a check of the same call that was made after the wait."""
        if not decision.asks:
            if decision.allowed and self.hold and self.hold.state == "denied":
                return with_hold(decision, self.hold)
            return decision
        if self.hold is None:
            return without_hold(decision, self.fault)
        if self.hold.state == "allowed" and not asking_rules(decision) <= asking_rules(self.request.decision):
            return without_hold(decision, "Another rule began to apply while it waited. Make the call again.")
        return with_hold(decision, self.hold)


class HoldPoller:
    """Opens a hold and polls it, without raising. The state "allowed" means that this call has used the approval."""

    def __init__(self, transport: Transport | None, request: HoldRequest, seconds: float) -> None:
        self.answer = Answer(request, None, "This client has no server through which to ask.")
        self._transport = transport
        self._deadline = time.monotonic() + seconds
        self._pause = FIRST_PAUSE

    def poll(self) -> float:
        """Ask the server once. Gives the pause before the next time, or 0 where the answer is final."""
        if self._transport is None:
            return 0
        request, hold = self.answer.request, self.answer.hold
        try:
            hold = hold and self._transport.fetch_hold(hold.id)
            # Reading "allowed" is not enough, for another process may be waiting to make the same call.
            if hold is None or hold.state == "allowed":
                hold = self._transport.post_hold(request.to_json())
            self.answer = Answer(request, hold)
        except TransportError as error:
            # A hold that is open outlasts a restart of the server.
            if self.answer.hold is None or not isinstance(error, UnavailableError):
                self.answer = Answer(request, None, str(error))
        if self.answer.hold is None or self.answer.hold.state != "waiting":
            return 0
        self._pause = min(self._pause * 1.5, LONGEST_PAUSE)
        return max(min(self._pause, self._deadline - time.monotonic()), 0)


def checked_wait(seconds: float) -> float:
    if not (isinstance(seconds, int | float) and 0 <= seconds <= LONGEST_WAIT):
        raise ValueError(f"wait_seconds must be a number from 0 to {LONGEST_WAIT:,}, not {seconds!r}.")
    return seconds
