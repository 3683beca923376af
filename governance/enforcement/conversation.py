"""A live episode's events, read into the same history and transcript that the SDK keeps.

An event has one key, which says what happened:

    {"user_message": text}
    {"context": object}
    {"call": {tool, args, call_id, answer}}     `answer` is the check's, or null for a call that ran unchecked
    {"return": {place, call_id, result, status}}     `place` counts the calls from 0, and `result` is text
"""

from dataclasses import dataclass
from typing import Any

from memory.episodes.records import Message
from memory.text import digest_of
from mpr_client._engine import MISSING_HISTORY, UNPARSED, abridged, is_summary, read_arguments
from mpr_client._recording.transcript import RecordedCall, Recording

Event = dict[str, Any]


@dataclass(slots=True)
class Attempt:
    """One call, with its check's answer and what it returned."""

    place: int
    call: RecordedCall
    answer: dict[str, Any] | None
    returned: tuple[str, str] | None = None
    """Its result and status."""

    @property
    def is_blocked(self) -> bool:
        return self.answer is not None and not self.answer["allowed"]

    def is_call_of(self, tool: str, args: object) -> bool:
        return self.call.tool == tool and _digest(self.call.given) == _digest(args)


class Conversation:
    def __init__(self) -> None:
        self.recording = Recording({})
        self.context: dict[str, Any] = {}
        self.last_user_message = ""
        self.attempts: list[Attempt] = []
        self.by_call_id: dict[str, Attempt] = {}
        """The latest under each id that the agent gave."""
        self._by_call: dict[RecordedCall, Attempt] = {}

    def apply(self, event: Event) -> None:
        [(kind, content)] = event.items()
        if kind == "user_message":
            self._add_user_message(content)
        elif kind == "context":
            self.context = content
        elif kind == "call":
            self._add_call(**content)
        else:
            self._add_return(**content)

    def find_pending(self, tool: str, args: object, call_id: str) -> Attempt | None:
        call = self.recording.find_pending(tool, read_arguments(args), args, call_id)
        return self._by_call[call] if call else None

    def steps(self) -> int:
        """The transcript's length, once the pending calls have returned."""
        return len(self.recording.messages) + len(self.recording.pending)

    def messages(self, *, abridge: bool = False) -> list[Message]:
        return [
            each | {"tool_calls": [call.as_tool_call() for call in each["tool_calls"]]}
            if "tool_calls" in each
            else each
            for each in (abridged(self.recording.messages) if abridge else self.recording.messages)
        ]

    def _add_user_message(self, text: str) -> None:
        recording = self.recording
        if is_summary(text) and not self.attempts and not recording.history.has_gap:
            gap = recording.add_call(MISSING_HISTORY, {}, {}, "live_call_0")
            recording.start(gap)
            recording.complete(gap, "The start of the conversation was replaced by a summary.", "ok")
        recording.add_message("user", text)
        self.last_user_message = text

    def _add_call(self, tool: str, args: object, call_id: str, answer: dict[str, Any] | None) -> None:
        # Left to itself, the recording would give a repeated id a random ending: another one in each process.
        place = len(self.attempts)
        own_id = call_id if call_id and call_id not in self.by_call_id else f"live_call_{place + 1}"
        call = self.recording.add_call(tool, read_arguments(args), args, own_id)
        call.given_id = call_id or None
        attempt = self._by_call[call] = Attempt(place, call, answer)
        self.attempts.append(attempt)
        if call_id:
            self.by_call_id[call_id] = attempt
        if answer and attempt.is_blocked:
            self.recording.block(call, answer["message"])
            self.recording.complete(call, answer["message"], "blocked")
        else:
            self.recording.start(call)

    def _add_return(self, place: int, call_id: str, result: str, status: str) -> None:
        attempt = self.attempts[place]
        attempt.returned = (result, status)
        if call_id:
            self.by_call_id[call_id] = attempt
        self.recording.complete(attempt.call, result, status)


def _digest(args: object) -> str:
    """A digest by which to compare arguments, since to Python 1 equals true, and NaN differs from itself."""
    arguments = read_arguments(args)
    return digest_of(args if arguments is UNPARSED else arguments)
