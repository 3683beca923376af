"""One attempt at a task, as an agent's own code sees it."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, Self, TypeVar

from mpr_client._checks import snapshots
from mpr_client._checks.checker import Checker, ToolCall
from mpr_client._engine import Decision, block_text, read_arguments, to_json_value

Action = TypeVar("Action")

_current: ContextVar[tuple[tuple["Episode", Checker], ...]] = ContextVar("mpr_episodes", default=())
"""The active episodes, innermost last. It holds each Episode too, since one that is collected ends."""


class BlockedError(Exception):
    """A call was denied where no reply could be returned. Its text is meant for the model."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return self.decision.message


class Episode:
    """Made by `Client.episode`. Threads and tasks may share one, and only retrieval and holds wait for the server."""

    def __init__(self, checker: Checker) -> None:
        self.external_id: str = checker.recording.fields["external_id"]
        self._checker = checker
        self._process = os.getpid()
        self._saved: str | None = None
        checker.backend.on_close.add(self._abandon)

    def system_said(self, text: str) -> None:
        self._say("system", text)

    def user_said(self, text: str) -> None:
        """Constraints read the latest of these as `user_message`."""
        self._say("user", text)

    def assistant_said(self, text: str) -> None:
        self._say("assistant", text)

    def retrieve_policy(self, query: str, *, tool: str | None = None, limit: int = 5) -> str:
        """The rules that fit a situation, as text for the model. The episode notes which they were."""
        return self._checker.retrieve_policy(query, tool=tool, limit=limit)

    async def aretrieve_policy(self, query: str, *, tool: str | None = None, limit: int = 5) -> str:
        import asyncio  # Slow to import, and already loaded wherever this runs.

        return await asyncio.to_thread(self.retrieve_policy, query, tool=tool, limit=limit)

    def check(
        self, tool: str, args: Mapping[str, Any] | str, *, call_id: str | None = None, wait_seconds: float | None = None
    ) -> Decision:
        """Decide whether a call may run. If so, it is pending from this same step until `record` completes it.

        Where a rule asks for a person, it waits for up to `wait_seconds`, which by default are the client's.
        """
        return self._checker.check(tool, args, call_id, wait_seconds)[1]

    async def acheck(
        self, tool: str, args: Mapping[str, Any] | str, *, call_id: str | None = None, wait_seconds: float | None = None
    ) -> Decision:
        return (await self._checker.acheck(tool, args, call_id, wait_seconds))[1]

    def check_turn(self, calls: Sequence[ToolCall], *, text: str | None = None) -> list[Decision]:
        """Record one assistant message and check its calls in order, each with the earlier ones pending.

        A call that needs a person is settled after the others.
        """
        checked = self._checker.check_turn(calls, _text_of(text))
        return [self._checker.ask(call, decision)[1] if decision.asks else decision for call, decision in checked]

    async def acheck_turn(self, calls: Sequence[ToolCall], *, text: str | None = None) -> list[Decision]:
        checker = self._checker
        checked = checker.check_turn(calls, _text_of(text))
        return [(await checker.aask(call, decision))[1] if decision.asks else decision for call, decision in checked]

    def record(
        self,
        tool: str,
        args: Mapping[str, Any] | str,
        result: object = None,
        *,
        status: Literal["ok", "failed"] = "ok",
        call_id: str | None = None,
    ) -> None:
        """Complete the pending call that matches, or else add a finished call."""
        if status not in ("ok", "failed"):
            raise ValueError(f'The status must be "ok" or "failed", not {status!r}.')
        checker = self._checker
        with checker.lock:
            checker.require_open()
            call = checker.recording.find_pending(tool, read_arguments(args), args, call_id)
            checker.complete(call or checker.add_unchecked(ToolCall(tool, args, call_id)), result, status)

    def resample(self, propose: Callable[[list[str]], Action], *, fallback: Action, attempts: int = 3) -> Action:
        """Call `propose` with the denials so far until it gives an allowed ToolCall, or anything that is no call.

        After `attempts` denials the fallback is taken. It is checked too, and raises BlockedError if it is denied.
        """
        denials: list[str] = []
        for _ in range(attempts):
            action = propose(denials.copy())
            if (denial := self._denial_of(action)) is None:
                return action
            denials.append(denial.message)
        return _unless_denied(fallback, self._denial_of(fallback))

    async def aresample(
        self, propose: Callable[[list[str]], Awaitable[Action]], *, fallback: Action, attempts: int = 3
    ) -> Action:
        denials: list[str] = []
        for _ in range(attempts):
            action = await propose(denials.copy())
            if (denial := await self._adenial_of(action)) is None:
                return action
            denials.append(denial.message)
        return _unless_denied(fallback, await self._adenial_of(fallback))

    def finish(
        self,
        passed: bool | None = None,
        *,
        halted: bool = False,
        expected_calls: Sequence[ToolCall] | None = None,
    ) -> None:
        """End the episode and queue it for upload. Without `passed` it is unrated; `halted` means out of steps."""
        outcome = "unrated" if passed is None else "passed" if passed else "failed"
        ending: dict[str, Any] = {"outcome": outcome, "halted": bool(halted)}
        if expected_calls is not None:
            ending["expected_calls"] = [{"tool": call.tool, "args": _object(call.args)} for call in expected_calls]
        checker = self._checker
        with checker.lock:
            checker.require_open()
            checker.finished = True
            checker.recording.fields.update(ending)
        checker.backend.submit(checker.recording)

    def save(self) -> str:
        """The episode so far as JSON text, from which `Client.restore` goes on with it.

        It is then the restored episode that is uploaded. This one is too only if you finish it, or record more in it.
        """
        with self._checker.lock:
            self._checker.require_open()
            self._saved = snapshots.save(self._checker)
            return self._saved

    @contextmanager
    def active(self) -> Iterator[Self]:
        """Make this the episode that `guard` and the adapters use, without finishing it afterwards."""
        token = _current.set((*_current.get(), (self, self._checker)))
        try:
            yield self
        finally:
            _current.reset(token)

    def __enter__(self) -> Self:
        _current.set((*_current.get(), (self, self._checker)))
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        _current.set(tuple(active for active in _current.get() if active[0] is not self))
        self._end(error_type.__name__ if error_type else None)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        self.__exit__(error_type)

    def __del__(self) -> None:
        self._abandon()

    def _abandon(self) -> None:
        """Keep what was recorded of an episode that nobody finished. A forked child leaves that to the parent."""
        if self._process == os.getpid():
            self._end("abandoned")

    def _end(self, interruption: str | None) -> None:
        checker = self._checker
        with checker.lock:
            if checker.finished:
                return
            if self._saved and self._saved == snapshots.save(checker):
                checker.finished = True
                return
            if interruption:
                checker.recording.fields["metadata"]["interrupted"] = interruption
            self.finish()

    def _say(self, role: str, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"A message must be text, not {type(text).__name__}.")
        self._checker.say(role, text)

    def _denial_of(self, action: object) -> Decision | None:
        if not isinstance(action, ToolCall):
            return None
        decision = self.check(action.tool, action.args, call_id=action.id)
        return None if decision.allowed else decision

    async def _adenial_of(self, action: object) -> Decision | None:
        if not isinstance(action, ToolCall):
            return None
        decision = await self.acheck(action.tool, action.args, call_id=action.id)
        return None if decision.allowed else decision


def is_episode_active() -> bool:
    return bool(_current.get())


def current_checker() -> Checker:
    """The active episode's checker. Raises without one, since a check with no history would allow a repeat."""
    if episodes := _current.get():
        return episodes[-1][1]
    raise RuntimeError(
        "No episode is active, so the call cannot be checked. "
        "Run it inside `with client.episode():`, or on another thread inside `with episode.active():`."
    )


def _unless_denied(action: Action, denial: Decision | None) -> Action:
    if denial is not None:
        raise BlockedError(denial)
    return action


def _text_of(content: object) -> str | None:
    """A reply's text, also where it is given as a provider's content blocks, among which its calls may stand."""
    if content is None or isinstance(content, str):
        return content
    value = to_json_value(content)
    blocks = value if isinstance(value, list) else [value]
    return "\n".join(block_text(block) for block in blocks if not isinstance(block, dict) or "text" in block) or None


def _object(args: Mapping[str, Any] | str) -> Any:
    arguments = read_arguments(args)
    return arguments if isinstance(arguments, dict) else to_json_value(args)
