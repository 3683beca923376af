"""Keeps an episode in step with a framework's own list of messages."""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace

from mpr_client._checks.checker import DENIED, Checker, MessageKey, ToolCall
from mpr_client._engine import Decision, read_arguments
from mpr_client._episode import current_checker
from mpr_client._recording.transcript import RecordedCall
from mpr_client.adapters._messages import Message

running_tool_of: ContextVar[Checker | None] = ContextVar("mpr_running_tool_of", default=None)
"""Set while a tool runs. An agent inside one has its calls checked, but its prompt is not recorded as the user's."""

_SPEAKERS = ("user", "assistant")


@dataclass(frozen=True, slots=True)
class Ticket:
    """A checked call with its decision, through which an adapter records its result."""

    checker: Checker
    call: RecordedCall
    decision: Decision

    @property
    def denial(self) -> str | None:
        return None if self.decision.allowed else DENIED + self.decision.message

    def settled(self) -> "Ticket":
        """The ticket with its final decision, after asking a person if a rule requires one."""
        return Ticket(self.checker, *self.checker.ask(self.call, self.decision)) if self.decision.asks else self

    async def asettled(self) -> "Ticket":
        return Ticket(self.checker, *await self.checker.aask(self.call, self.decision)) if self.decision.asks else self

    def complete(self, result: object, *, failed: bool = False, artifact: object = None) -> None:
        self.checker.complete(self.call, result, "failed" if failed else "ok", artifact=artifact)


class Conversation:
    """A turn's calls are checked together, in the model's order, however the framework then schedules them."""

    def __init__(self, checker: Checker) -> None:
        self.checker = checker
        self.state = checker.conversation

    @staticmethod
    def current() -> "Conversation":
        return Conversation(current_checker())

    @property
    def is_nested(self) -> bool:
        """Whether the caller is an agent that runs inside one of this episode's tools."""
        return running_tool_of.get() is self.checker

    @property
    def has_begun(self) -> bool:
        """Whether the episode has followed any of the conversation."""
        return any(role in _SPEAKERS for role, _, _ in self.state.recorded)

    def follow(self, messages: Sequence[Message]) -> None:
        """Record what is new in the whole conversation so far, and check the calls that wait at its end."""
        if self.is_nested:
            return
        with self.checker.lock:
            spoken = [index for index, message in enumerate(messages) if message.role in _SPEAKERS]
            keys = [_key(messages[index]) for index in spoken]
            known = self.state.known
            if known and known[-1] not in keys:  # The framework has discarded a reply, to ask again.
                self.withdraw(self.state.unstarted.intersection(known[-1][2]))
            seen = _overlap(known, keys)
            start = spoken[seen - 1] + 1 if seen else 0
            self.state.known = keys[:seen]
            self.extend([*(message for message in messages[:start] if message.role == "system"), *messages[start:]])
            # However a framework has rewritten its history, checks must read the user's true last words.
            latest = next((text for role, text, _ in reversed(keys) if role == "user" and text), None)
            if latest and latest != self.checker.recording.user_message:
                self.checker.say("user", latest)

    def extend(self, messages: Sequence[Message]) -> None:
        """Record messages that are all new, and check the calls that wait at their end."""
        if self.is_nested:
            return
        with self.checker.lock:
            self.checker.require_open()
            if not self.has_begun and (cause := _cause_of_lost_history(messages)):
                self.checker.note_missing_history(cause)
            last = max((index for index, message in enumerate(messages) if message.role in _SPEAKERS), default=-1)
            for index, message in enumerate(messages):
                if message.calls and index == last:
                    self._record_last_turn(message, answered={later.answers for later in messages[index + 1 :]})
                else:
                    self._record(message)
            keys = [_key(message) for message in messages if message.role in _SPEAKERS]
            self.state.known += keys
            self.state.recorded.update(keys)

    def admit(self, call: ToolCall) -> Ticket:
        """The decision on a call that is about to run. The caller settles it, since that may wait for a person.

        That is the one which it got with its turn, unless it is unknown or retried, has since been edited, or would
        now be decided the other way, as it may after a wait for a person's approval.
        """
        with self.checker.lock:
            self.state.unstarted.discard(call.id)
            if (ticket := self.take(call.tool, call.id)) and not ticket.decision.asks:
                if ticket.call.args != read_arguments(call.args):
                    ticket.complete("Error: the arguments were changed before the call ran.", failed=True)
                elif self.checker.would_allow(ticket.call) != ticket.decision.allowed:
                    ticket.complete("Error: the call was checked again before it ran.", failed=True)
                else:
                    return ticket
            return Ticket(self.checker, *self.checker.try_check(call.tool, call.args, call.id))

    def waiting(self, tools: Iterable[str]) -> Ticket | None:
        """The first call of these tools that was checked and has not run, for a framework that gives no call's id."""
        with self.checker.lock:
            found = next((checked for checked in self.state.waiting if checked[0].tool in tools), None)
            return Ticket(self.checker, *found) if found else None

    def take(self, tool: str, call_id: str | None) -> Ticket | None:
        """Remove and return the ticket of a call that was checked earlier, without checking it again."""
        with self.checker.lock:
            for call, decision in self.state.waiting:
                if call.given_id == call_id and call.tool == tool:
                    self.state.waiting.remove((call, decision))
                    return Ticket(self.checker, call, decision)
            return None

    def keep(self, ticket: Ticket) -> None:
        """Keep the decision for a call that will be taken or admitted again, as after an interruption."""
        with self.checker.lock:
            self.state.waiting.append((ticket.call, ticket.decision))

    def withdraw(self, call_ids: set[str | None], result: str = "Error: the call was never run.") -> None:
        """End calls that were checked and never admitted, so that they no longer count as pending."""
        with self.checker.lock:
            for call, decision in self.state.waiting.copy():
                if call.given_id in call_ids:
                    self.state.waiting.remove((call, decision))
                    self.checker.complete(call, result, "failed")

    def _record(self, message: Message) -> None:
        if message.role == "tool":
            self._record_result(message)
        elif message.calls:
            self._record_past_turn(message)
        elif message.role in _SPEAKERS:
            self.checker.say(message.role, message.text)
        elif message.role in ("system", "summary") and message.text and _key(message) not in self.state.recorded:
            self.state.recorded.add(_key(message))
            self.checker.say("system", message.text)

    def _record_last_turn(self, message: Message, answered: set[str | None]) -> None:
        waiting = [call for call in message.calls if call.id is None or call.id not in answered]
        if len(waiting) < len(message.calls):
            self._record_past_turn(replace(message, calls=[call for call in message.calls if call not in waiting]))
        if waiting:
            self.withdraw({call.id for call in waiting})
            self.state.waiting += self.checker.check_turn(waiting, message.text or None)
            self.state.unstarted.update(call.id for call in waiting)

    def _record_past_turn(self, message: Message) -> None:
        """Calls from before this episode have already run. They are history, and are not checked."""
        if _key(message) in self.state.recorded:
            return
        self.checker.say("assistant", message.text or None)
        for call in message.calls:
            self.checker.add_unchecked(call)

    def _record_result(self, message: Message) -> None:
        # The framework may answer a call itself: the tool is unknown, or a person has refused it.
        self.withdraw({message.answers}, message.text)
        for call in self.checker.recording.pending.values():
            if call.given_id == message.answers:
                status = "blocked" if message.text.startswith(DENIED) else "failed" if message.failed else "ok"
                self.checker.complete(call, message.text, status, artifact=message.artifact)
                return


def _cause_of_lost_history(messages: Sequence[Message]) -> str | None:
    """Why an episode's first messages cannot be the start of their conversation, or None if they can."""
    if any(message.role == "summary" for message in messages):
        return "The start of the conversation was replaced by a summary before this episode began."
    asked = {call.id for message in messages for call in message.calls}
    if any(message.role == "tool" and message.answers not in asked for message in messages):
        return "The conversation has the result of a call that was made before this episode began."
    return None


def _key(message: Message) -> MessageKey:
    return message.role, message.text, tuple(call.id for call in message.calls)


def _overlap(known: Sequence[MessageKey], keys: Sequence[MessageKey]) -> int:
    """How many of `keys` are recorded already, although older messages may since have been trimmed or summarised."""
    if keys[: len(known)] == known:
        return len(known)
    ends = [end for end in range(1, len(keys) + 1) if keys[end - 1] == known[-1]]
    if ends:
        return max(ends, key=lambda end: _common_length(reversed(known), reversed(keys[:end])))
    return _common_length(known, keys)


def _common_length(first: Iterable[MessageKey], second: Iterable[MessageKey]) -> int:
    length = 0
    for one, other in zip(first, second, strict=False):
        if one != other:
            break
        length += 1
    return length
