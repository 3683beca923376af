"""Checks and records one episode's calls. It is the interface of `Episode`, `guard`, the adapters and the proxy."""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from mpr_client._checks.backend import Backend
from mpr_client._checks.hold_requests import Answer, HoldRequest, checked_wait
from mpr_client._engine import (
    MISSING_HISTORY,
    UNPARSED,
    Decision,
    Facts,
    History,
    is_summary,
    read_arguments,
    to_json_value,
    without_hold,
)
from mpr_client._process import lifecycle
from mpr_client._recording.tool_results import as_text
from mpr_client._recording.transcript import RecordedCall, Recording

log = logging.getLogger("mpr_client")

DENIED = "Error: this call was not run. "
"""How a denial begins where it is a tool's result. A later episode of the conversation knows a blocked call by it."""

MessageKey = tuple[str, str, tuple[str | None, ...]]
"""A message's role, its text, and the ids of its calls."""
Checked = tuple[RecordedCall, Decision]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that a model asks for. `args` is a mapping, or JSON text as the model wrote it."""

    tool: str
    args: Mapping[str, Any] | str
    id: str | None = None


class ConversationState:
    """How far an adapter has followed a framework's list of messages."""

    def __init__(self) -> None:
        self.known: list[MessageKey] = []
        """The user's and the assistant's messages, as the framework last listed them."""
        self.recorded: set[MessageKey] = set()
        self.waiting: list[Checked] = []
        """The calls that have been checked, and whose decisions are yet to be acted on."""
        self.unstarted: set[str | None] = set()
        """The ids of calls that were checked with their turn, and that no framework has yet asked to run."""
        self.kept_by_provider: bool | None = None
        """Whether the provider holds the history, so that the framework sends only what is new. None is not known."""


class Checker:
    """Each method that does not wait for a person is atomic, under `lock`. Hold the lock to make several atomic."""

    def __init__(self, backend: Backend, recording: Recording, now: datetime | None, *, is_new: bool) -> None:
        self.backend = backend
        self.recording = recording
        self.now = now
        self.is_new = is_new
        """Whether the caller says that the conversation begins with this episode."""
        self.lock = threading.RLock()
        self.finished = False
        self.aliases: dict[str, str] = {}
        """Tools' own names, by the name that the model is shown, where one cannot be derived from the other."""
        self.conversation = ConversationState()
        self._answers: dict[RecordedCall, Answer] = {}
        self._external_id = recording.fields["external_id"]
        self._context = recording.fields["context"]
        lifecycle.after_fork.add(self._reset_lock)

    def say(self, role: str, text: str | None) -> None:
        with self.lock:
            self.require_open()
            if text and is_summary(text) and all(each["role"] != "assistant" for each in self.recording.messages):
                self.note_missing_history("The start of the conversation was replaced by a summary.")
            self.recording.add_message(role, text)

    def lacks_tool(self, name: str) -> bool:
        return all(tool.get("function", tool).get("name") != name for tool in self.recording.fields["tools"])

    def declare(self, tools: Iterable[Mapping[str, Any]]) -> None:
        """Add tools, each `{name, description, parameters, annotations?}`, to the episode's definitions."""
        with self.lock:
            self.require_open()
            self.recording.fields["tools"] += [to_json_value(tool) for tool in tools if self.lacks_tool(tool["name"])]

    def retrieve_policy(self, query: str, *, tool: str | None = None, limit: int = 5) -> str:
        rules = self.backend.search(query, tool, limit)
        with self.lock:
            self.require_open()
            step = max(len(self.recording.messages), 1)
            self.recording.fields["retrieved"] += [{"rule": rule.id, "step": step} for rule in rules]
        return self.backend.advice(rules)

    def check(self, tool: str, args: object, call_id: str | None, wait_seconds: float | None = None) -> Checked:
        """Record a call: as pending if it is allowed, and otherwise as blocked. Do not hold the lock: it may wait."""
        call, decision = self.try_check(tool, args, call_id)
        return self.ask(call, decision, wait_seconds) if decision.asks else (call, decision)

    async def acheck(self, tool: str, args: object, call_id: str | None, wait_seconds: float | None = None) -> Checked:
        call, decision = self.try_check(tool, args, call_id)
        return await self.aask(call, decision, wait_seconds) if decision.asks else (call, decision)

    def try_check(self, tool: str, args: object, call_id: str | None, answer: Answer | None = None) -> Checked:
        """As `check`, but a call that needs a person is neither held nor recorded, unless `answer` gives theirs."""
        with self.lock:
            call, decision = self._decide(tool, args, call_id, answer)
            if not (decision.allowed or decision.asks):
                self.recording.complete(call, decision.message, "blocked")
        return call, decision

    def ask(self, call: RecordedCall, decision: Decision, wait_seconds: float | None = None) -> Checked:
        """Ask a person about a call, and then check it against the history as it is by then."""
        answer = self.backend.ask(self.hold_request(call, decision), self._wait(wait_seconds))
        return self.try_check(call.tool, call.given, call.given_id, answer)

    async def aask(self, call: RecordedCall, decision: Decision, wait_seconds: float | None = None) -> Checked:
        answer = await self.backend.aask(self.hold_request(call, decision), self._wait(wait_seconds))
        return self.try_check(call.tool, call.given, call.given_id, answer)

    def hold_request(self, call: RecordedCall, decision: Decision) -> HoldRequest:
        with self.lock:
            messages = [dict(message) for message in self.recording.messages]
        return HoldRequest(call.tool, call.arguments_text(), self._external_id, decision, messages)

    def check_turn(self, calls: Sequence[ToolCall], text: str | None) -> list[Checked]:
        """Record an assistant message and `try_check` its calls in order."""
        with self.lock:
            self.say("assistant", text)
            checked = [self._decide(call.tool, call.args, call.id) for call in calls]
            for call, decision in checked:
                if not (decision.allowed or decision.asks):
                    self.recording.complete(call, decision.message, "blocked")
        return checked

    def would_allow(self, call: RecordedCall) -> bool:
        """Whether a call that was checked and has not run would be allowed now. Nothing is recorded.

        The rules, the clock and the conversation may have moved on. The other calls of its turn count as they did then,
        so that the answer does not depend on how a framework schedules them.
        """
        with self.lock:
            decision = self.backend.check(call, self._facts(call, self.recording.history_for(call)))
            answer = self._answers.get(call)
            return (answer.applied_to(decision) if answer else decision).allowed

    def add_unchecked(self, call: ToolCall) -> RecordedCall:
        """Record as pending a call that has run, or is running, already."""
        with self.lock:
            recorded = self._add_call(call.tool, call.args, call.id)
            self.recording.start(recorded)
            return recorded

    def complete(self, call: RecordedCall, result: object, status: str = "ok", *, artifact: object = None) -> None:
        """Record a pending call's result. A call that outlives its episode stays pending in the upload."""
        text = as_text(result, artifact)
        with self.lock:
            if not self.finished and self.recording.pending.get(call.id) is call:
                self.recording.complete(call, text, status)
                # Done as each result comes in, so that a check costs the same however long the episode is.
                self.recording.history.index(self.backend.seen_keys)

    def note_missing_history(self, cause: str) -> None:
        """Record that earlier calls are lost. From here on, a condition that depends on them is unknown."""
        with self.lock:
            if not self.recording.history.has_gap:
                log.warning(
                    "Episode %s lacks earlier calls, so rules on them are unknown. %s", self._external_id, cause
                )
                self.complete(self.add_unchecked(ToolCall(MISSING_HISTORY, {})), cause)

    def require_open(self) -> None:
        if self.finished:
            raise RuntimeError("This episode has finished. Start another with client.episode().")

    def _decide(self, tool: str, args: object, call_id: str | None, answer: Answer | None = None) -> Checked:
        call = self._add_call(tool, args, call_id)
        decision = self.backend.check(call, self._facts(call, self.recording.history))
        if answer:
            if call.arguments_text() != answer.request.args:
                answer = Answer(answer.request, None, "Its arguments were changed while it waited.")
            self._answers[call], decision = answer, answer.applied_to(decision)
        elif call.args is UNPARSED and decision.asks and not isinstance(args, str):
            decision = without_hold(decision, "Its arguments cannot be read, and so cannot be shown to anyone.")
        if decision.allowed:
            self.recording.start(call)
        elif decision.asks:
            self.recording.remove_last_call()
            return call, decision
        else:
            self.recording.block(call, decision.message if answer else None)
        self.backend.log_decision(decision, call, self._external_id)
        return call, decision

    def _reset_lock(self) -> None:
        self.lock = threading.RLock()

    def _wait(self, seconds: float | None) -> float:
        return self.backend.wait_seconds if seconds is None else checked_wait(seconds)

    def _facts(self, call: RecordedCall, history: History) -> Facts:
        return Facts(call.args, history, self._context, self.recording.user_message, self.now or datetime.now(UTC))

    def _add_call(self, tool: str, args: object, call_id: str | None) -> RecordedCall:
        self.require_open()
        if not isinstance(tool, str) or not (call_id is None or isinstance(call_id, str)):
            raise TypeError(f"A tool's name and a call's id must be text, not {tool!r} and {call_id!r}.")
        call = self.recording.add_call(tool, read_arguments(args), args, call_id)
        call.alias = self.aliases.get(tool)
        return call
