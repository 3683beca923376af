"""Checking and recording the calls of a live episode, whose history the server keeps."""

from functools import lru_cache
from typing import Any

from django.utils import timezone

from governance.constraints.replay import facts_from
from governance.enforcement.checks import Caller, as_json, log_check, name_in, note_activity, ruleset_of, tool_in
from governance.enforcement.conversation import Attempt, Conversation
from governance.enforcement.holds import HeldCall, apply_hold
from governance.enforcement.live_events import EventLog, locked_log
from memory.errors import ConflictError, RefusedError
from mpr_client._engine import Facts, Ruleset, read_arguments
from mpr_client._recording.tool_results import as_text

_seen_keys = lru_cache(maxsize=32)(Ruleset.seen_keys)


def check_live_call(*, caller: Caller, external_id: str, call: Any) -> dict[str, Any]:
    """Check `{tool, args, call_id?, user_message?, context?}`. An allowed call is pending until it is recorded.

    As in the SDK, a held call is blocked in the transcript and left out of the history. Its repeat is a new attempt
    once that hold no longer waits.
    """
    tool, args, call_id = _read_call(call)
    ruleset = ruleset_of(caller)
    with locked_log(caller, external_id) as log:
        conversation, recording = log.conversation, log.conversation.recording
        earlier = conversation.by_call_id.get(call_id)
        before = _answer_to_repeat(earlier, tool, args) if earlier else None
        if before and not _waiting_hold(before):
            return before
        _append_message_and_context(log, call.get("user_message"), call.get("context"))
        recording.history.index(_seen_keys(ruleset))
        now = timezone.now()
        facts = Facts(read_arguments(args), recording.history, conversation.context, recording.user_message, now)
        decision = ruleset.check(tool, facts)
        if decision.asks:
            held = HeldCall(
                project_id=caller.project_id,
                user_id=caller.user_id,
                tool=tool,
                args=args,
                episode=log.external_id,
                messages=conversation.messages(abridge=True),
            )
            decision = apply_hold(decision, held)
        answer = as_json(decision)
        if before and _waiting_hold(before) == _waiting_hold(answer):
            return before
        log.append({"call": {"tool": tool, "args": args, "call_id": call_id, "answer": answer}})
        place = {"episode": log.external_id, "call_id": conversation.attempts[-1].call.id}
        log_check(caller, {"tool": tool, "args": args, "at": now} | place | answer, is_live=True)
    note_activity(caller, tool, decision)
    return answer


def record_live_call(*, caller: Caller, external_id: str, call: Any) -> None:
    """Take `{tool, args, result, status?, call_id?}`: complete the pending call that matches, or add a finished one."""
    tool, args, call_id = _read_call(call)
    status = "ok" if call.get("status") is None else call["status"]
    if status not in ("ok", "failed"):
        raise RefusedError("status must be ok or failed.", field="status")
    result = as_text(call.get("result"))
    with locked_log(caller, external_id) as log:
        conversation = log.conversation
        attempt = _attempt_to_complete(conversation, tool, args, call_id)
        if attempt and attempt.returned:
            if attempt.returned != (result, status):
                raise ConflictError("This call_id has been recorded, with another result.", field="call_id")
            return
        if attempt is None:
            log.append({"call": {"tool": tool, "args": args, "call_id": call_id, "answer": None}})
            attempt = conversation.attempts[-1]
        log.append({"return": {"place": attempt.place, "call_id": call_id, "result": result, "status": status}})
        conversation.recording.history.index(_seen_keys(ruleset_of(caller)))


def _read_call(call: Any) -> tuple[str, Any, str]:
    for name in ("history", "now"):
        if isinstance(call, dict) and call.get(name) is not None:
            raise RefusedError(f"A live episode takes no {name}: the server keeps its own.", field=name)
    facts_from(call)  # It refuses what any check would.
    return tool_in(call), call["args"], name_in(call, "call_id")


def _append_message_and_context(log: EventLog, user_message: str | None, context: dict[str, Any] | None) -> None:
    """Append those that have changed. Each applies until another is given."""
    if user_message and user_message != log.conversation.last_user_message:
        log.append({"user_message": user_message})
    if context is not None and repr(context) != repr(log.conversation.context):  # To Python, 1 equals true.
        log.append({"context": context})


def _answer_to_repeat(earlier: Attempt, tool: str, args: object) -> dict[str, Any]:
    if not earlier.is_call_of(tool, args):
        raise _reused_id()
    if earlier.answer is None:
        raise ConflictError("The call with this call_id has been recorded as having run.", field="call_id")
    return earlier.answer


def _waiting_hold(answer: dict[str, Any]) -> int | None:
    hold = answer.get("hold")
    return hold["id"] if hold and hold["state"] == "waiting" else None


def _attempt_to_complete(conversation: Conversation, tool: str, args: object, call_id: str) -> Attempt | None:
    """The attempt that a result belongs to. None for a blocked call that ran anyway, which is a new attempt."""
    named = conversation.by_call_id.get(call_id)
    if named is None:
        return conversation.find_pending(tool, args, call_id)
    if not named.is_call_of(tool, args):
        raise _reused_id()
    return None if named.is_blocked else named


def _reused_id() -> ConflictError:
    return ConflictError("This call_id is that of another call in the episode. Give each its own.", field="call_id")
