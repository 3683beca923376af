"""What each hook event does to a coding agent's session."""

import hashlib
import logging
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mpr_client._checks.backend import NAME_CHARACTERS, Backend, http_transport
from mpr_client._checks.hold_requests import Answer, HoldRequest
from mpr_client._engine import MISSING_HISTORY, Decision, Facts, read_arguments
from mpr_client._gateways.hook_journal import Journal
from mpr_client._gateways.lazy import lazy
from mpr_client._gateways.limits import fit_to_upload, wait_seconds
from mpr_client._process.files import folder_for
from mpr_client._process.worker import Worker
from mpr_client._recording.tool_results import as_text
from mpr_client._recording.transcript import RecordedCall
from mpr_client._rules.advice import as_advice
from mpr_client._server.transport import base_of

Event = dict[str, Any]
Reply = dict[str, Any] | None

REFRESH_SECONDS = 10.0
UPLOAD_SECONDS = 1.0
LAST_UPLOAD_SECONDS = 5.0
LAST_REQUEST_SECONDS = 10.0
IDLE_SECONDS = 3600
KEPT_SECONDS = 30 * 86_400
ADVICE_CHARACTERS = 9000
"""Claude Code shows the model only the start of a context that is longer than 10,000."""

ADVICE = (
    "The operator's reviewers have approved these rules. Where one applies to this request and differs from the "
    "written policy, the rule prevails."
)
NO_RESULT = "Error: the call gave no result. It was refused or interrupted."

log = logging.getLogger("mpr_client")


def handle(event: Event, url: str, token: str) -> Reply:
    """Act on one event, and give what the host is to be told. Events of other kinds are ignored."""
    action = ACTIONS.get(event["hook_event_name"])
    if action is None:
        return None
    session_id = _text_in(event, "session_id")
    if len(session_id) > NAME_CHARACTERS:
        raise ValueError(f"The session_id is longer than {NAME_CHARACTERS} characters.")
    # Most events make no request, and importing urllib would add a quarter to their time.
    backend = Backend(lazy(lambda: http_transport(url, token)), folder_for(base_of(url), token, None))
    path = _folder(backend) / f"{hashlib.sha256(session_id.encode()).hexdigest()[:32]}.sqlite3"
    try:
        with closing(Journal(path)) as journal:
            with journal.locked():
                if journal.begin(session_id) and event.get("source") in ("resume", "fork", "compact"):
                    lost = journal.add_call(RecordedCall("", MISSING_HISTORY, {}), agent="")
                    journal.complete(lost, "The session began before mpr-hook saw it.", "ok")
                    journal.set("uploaded", journal.last_step())
            return action(Session(backend, journal, event))
    except sqlite3.Error as error:
        raise OSError(f"The session's file {path} cannot be used: {error}") from None


class Session:
    """One event of a session. Sub-agents have their session's id, and so share its history."""

    def __init__(self, backend: Backend, journal: Journal, event: Event) -> None:
        self._backend = backend
        self._journal = journal
        self._event = event
        self._agent = str(event.get("agent_id") or "")

    def start(self) -> None:
        if self._event.get("source") == "resume":
            self._fail_pending(lambda call_id, agent: True)
        self._refresh()
        _upload_idle_sessions(self._backend)
        _send_spool(self._backend, UPLOAD_SECONDS)
        self._report_drops()

    def advise(self) -> Reply:
        prompt = _text_in(self._event, "prompt", may_be_empty=True)
        self._fail_pending(lambda call_id, agent: agent == self._agent)
        with self._journal.locked():
            step = self._journal.say("user", prompt)
        reply: dict[str, Any] = {}
        if not self._refresh():
            state = "uses the last rules that it had" if self._has_rules() else "has no rules, and blocks every call"
            reply["systemMessage"] = f"MPR {state}. {self._backend.cache.error}"
        rules = self._backend.search(prompt) if prompt.strip() else []
        while len(rules) > 1 and len(as_advice(rules)) > ADVICE_CHARACTERS:
            rules.pop()
        if rules:
            self._journal.note_advice(step, [rule.id for rule in rules])
            context = f"{ADVICE}\n\n{as_advice(rules)}"
            reply["hookSpecificOutput"] = {"hookEventName": "UserPromptSubmit", "additionalContext": context}
        _spool(self._backend, self._journal)
        return reply

    def check(self) -> Reply:
        """Deny the call, or say nothing, since "allow" would skip the host's own permission prompt."""
        if "tool_input" not in self._event:
            raise ValueError("The event has no tool_input.")
        call, wait = self._call(), wait_seconds()
        is_due = not self._has_rules() or abs(time.time() - (self._journal.get("refreshed") or 0)) >= REFRESH_SECONDS
        if is_due and self._refresh():
            self._upload(UPLOAD_SECONDS)
        decision = self._decide(call, None)
        if decision.asks:
            decision = self._ask(call, wait)
        if decision.allowed:
            return None
        denial = {"permissionDecision": "deny", "permissionDecisionReason": decision.message}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}}

    def record_result(self) -> None:
        self._record(as_text(self._event.get("tool_response")), "ok")

    def record_failure(self) -> None:
        if self._event.get("is_interrupt"):
            with self._journal.locked():
                self._journal.interrupt(self._step())
        else:
            self._record(as_text(self._event.get("error") or "Error: the call failed."), "failed")

    def record_refusal(self) -> None:
        self._record(f"Error: the host refused the call. {self._event.get('reason') or ''}".strip(), "failed")

    def end_batch(self) -> None:
        resolved = {call.get("tool_use_id") for call in self._event.get("tool_calls") or ()} - {None}
        self._fail_pending(lambda call_id, agent: call_id in resolved)

    def end_sub_agent(self) -> None:
        if self._agent:
            self._fail_pending(lambda call_id, agent: agent == self._agent)

    def end_turn(self) -> None:
        """Fail the agent's pending calls and upload. Sub-agents' calls stay, unless no background task is left."""
        all_ended = self._event.get("background_tasks") == []
        self._fail_pending(lambda call_id, agent: all_ended or agent == self._agent)
        if isinstance(words := self._event.get("last_assistant_message"), str) and words:
            self._journal.say("assistant", words)
        self._upload(UPLOAD_SECONDS)
        self._report_drops()

    def end(self) -> None:
        """Upload the episode. The journal stays: if the session is resumed, a longer episode replaces this one."""
        self._fail_pending(lambda call_id, agent: True)
        _spool(self._backend, self._journal, with_episode=True)
        _send_spool(self._backend, LAST_UPLOAD_SECONDS)
        self._report_drops()

    def _call(self) -> RecordedCall:
        given, call_id = self._event.get("tool_input"), self._event.get("tool_use_id")
        tool = _text_in(self._event, "tool_name")
        return RecordedCall("", tool, read_arguments(given), given, str(call_id) if call_id else None)

    def _ask(self, call: RecordedCall, wait: float) -> Decision:
        """Ask a person. If the hook is configured twice only one process asks, or the other would open a new hold."""
        deadline = time.monotonic() + wait
        with self._journal.claimed(call.given_id, wait + LAST_REQUEST_SECONDS) if call.given_id else nullcontext():
            decision = self._decide(call, None)
            if not decision.asks:
                return decision
            messages = self._journal.recording().messages
            request = HoldRequest(call.tool, call.arguments_text(), self._event["session_id"], decision, messages)
            return self._decide(call, self._backend.ask(request, max(deadline - time.monotonic(), 0)))

    def _decide(self, call: RecordedCall, answer: Answer | None) -> Decision:
        """Check and record a call atomically. One that needs a person is not recorded until there is an answer."""
        journal = self._journal
        with journal.locked():
            if journal.is_running(call):  # The hook is configured twice, and the call must not count against itself.
                return Decision(allowed=True, revision=0, message="", results=())
            if denial := journal.denial_of(call):
                return Decision(allowed=False, revision=0, message=denial, results=())
            # Most calls meet no rule that reads the history, which can run to many megabytes.
            facts = Facts(call.args, lazy(journal.history), {}, journal.get("user_message"), datetime.now(UTC))
            decision = self._backend.check(call, facts)
            if answer:
                decision = answer.applied_to(decision)
            elif decision.asks:
                return decision
            step = journal.add_call(call, self._agent, decision)
            if not decision.allowed:
                journal.complete(step, decision.message, "blocked")
        return decision

    def _step(self) -> int:
        """The call whose end the event reports."""
        call = self._call()
        return self._journal.find(call) or self._journal.add_call(call, self._agent)

    def _record(self, result: str, status: str) -> None:
        with self._journal.locked():
            self._journal.complete(self._step(), result, status)

    def _fail_pending(self, has_ended: Callable[[str | None, str], bool]) -> None:
        """Fail the calls that can get no result any more. The host sends no event when a person refuses one."""
        with self._journal.locked():
            for step, call_id, agent in self._journal.pending():
                if has_ended(call_id, agent):
                    self._journal.complete(step, NO_RESULT, "failed")

    def _report_drops(self) -> None:
        """Fail if an upload was dropped, since only then does a host show standard error, which has the cause."""
        if self._backend.outbox and self._backend.outbox.dropped:
            raise OSError(f"An upload was dropped. The sessions are still in {_folder(self._backend)}.")

    def _has_rules(self) -> bool:
        return self._backend.revision is not None

    def _refresh(self) -> bool:
        is_fresh = self._backend.cache.refresh()
        self._journal.set("refreshed", time.time())
        return is_fresh

    def _upload(self, seconds: float) -> None:
        _spool(self._backend, self._journal)
        _send_spool(self._backend, seconds)


ACTIONS: dict[str, Callable[[Session], Reply]] = {
    "SessionStart": Session.start,
    "UserPromptSubmit": Session.advise,
    "PreToolUse": Session.check,
    "PostToolUse": Session.record_result,
    "PostToolUseFailure": Session.record_failure,
    "PermissionDenied": Session.record_refusal,
    "PostToolBatch": Session.end_batch,
    "SubagentStop": Session.end_sub_agent,
    "Stop": Session.end_turn,
    "SessionEnd": Session.end,
}


def _spool(backend: Backend, journal: Journal, *, with_episode: bool = False) -> None:
    """Move what the server lacks to the client's spool, where it is safe if the host ends this process."""
    assert backend.outbox
    with journal.locked():
        for check in journal.take_decisions():
            backend.outbox.add_decision(check)
        is_sent = with_episode and journal.last_step() > (journal.get("uploaded") or 0)
        if is_sent:
            recording = journal.recording()
            fit_to_upload(recording)
            backend.outbox.add_episode(recording)
        backend.outbox.spool_the_rest()
        if is_sent and not backend.outbox.dropped:
            journal.set("uploaded", journal.last_step())


def _send_spool(backend: Backend, seconds: float) -> None:
    """Upload the spool on a thread, so as to wait no longer than `seconds` for the server."""
    if backend.outbox and backend.outbox.spooled():
        worker = Worker("mpr-upload", backend.outbox.send, lambda: seconds)
        worker.run_and_wait(seconds)
        worker.stop()


def _upload_idle_sessions(backend: Backend) -> None:
    """Upload the sessions that ended without an event, as when a terminal is killed, and delete the old ones."""
    for path in _folder(backend).glob("*.sqlite3"):
        try:
            idle = time.time() - path.stat().st_mtime
            if idle > IDLE_SECONDS:
                with closing(Journal(path)) as journal:
                    _spool(backend, journal, with_episode=True)
            if idle > KEPT_SECONDS:
                path.unlink()
        except (OSError, sqlite3.Error) as error:
            log.warning("Passing over %s. %s", path, error)


def _folder(backend: Backend) -> Path:
    assert backend.folder
    return backend.folder / "sessions"


def _text_in(event: Event, field: str, *, may_be_empty: bool = False) -> str:
    text = event.get(field)
    if not isinstance(text, str) or not (text or may_be_empty):
        raise ValueError(f"The event has no {field}, or it is not text.")
    return text
