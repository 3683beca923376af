"""An open episode as text, so that another request or process can go on with it."""

import json
from datetime import datetime
from typing import Any

from mpr_client._checks.backend import Backend
from mpr_client._checks.checker import Checker
from mpr_client._engine import Decision, read_arguments
from mpr_client._recording.transcript import RecordedCall, Recording

FORMAT = 1


def save(checker: Checker) -> str:
    recording, conversation = checker.recording, checker.conversation
    waiting = [(call.id, each.allowed, each.message) for call, each in conversation.waiting if not each.asks]
    state = {
        "format": FORMAT,
        "fields": recording.fields,
        "messages": recording.messages,
        "clock": checker.now and checker.now.isoformat(),
        "is_new": checker.is_new,
        "conversation": {"known": conversation.known, "recorded": list(conversation.recorded), "waiting": waiting},
    }
    return json.dumps(state, default=_call_as_json, separators=(",", ":"))


def restore(backend: Backend, saved: str | bytes) -> Checker:
    try:
        state = json.loads(saved)
        if state["format"] != FORMAT:
            raise ValueError(f"it is not in format {FORMAT}; a newer mpr_client may read it")
        recording = Recording(state["fields"])
        calls: dict[str, RecordedCall] = {}
        for message in state["messages"]:
            _replay(recording, message, calls)
        now = state["clock"] and datetime.fromisoformat(state["clock"])
        checker = Checker(backend, recording, now, is_new=state["is_new"])
        if state["conversation"]:  # Earlier versions saved null where no adapter was used.
            _restore_conversation(checker, state["conversation"], calls)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"This is not what Episode.save gave: {type(error).__name__}: {error}") from None
    return checker


def _restore_conversation(checker: Checker, saved: dict[str, Any], calls: dict[str, RecordedCall]) -> None:
    conversation, revision = checker.conversation, checker.recording.fields.get("bundle_revision", 0)
    conversation.known = [(role, text, tuple(ids)) for role, text, ids in saved["known"]]
    conversation.recorded = {(role, text, tuple(ids)) for role, text, ids in saved["recorded"]}
    conversation.waiting = [
        (calls[call_id], Decision(allowed, revision, message, ())) for call_id, allowed, message in saved["waiting"]
    ]


def _call_as_json(call: RecordedCall) -> list[Any]:
    return [call.id, call.tool, call.arguments_text(), call.given_id, call.alias]


def _replay(recording: Recording, message: dict[str, Any], calls: dict[str, RecordedCall]) -> None:
    if message["role"] == "tool":
        recording.complete(calls[message["tool_call_id"]], message["content"], message.get("status", "ok"))
        return
    recording.add_message(message["role"], message["content"])
    for call_id, tool, arguments, given_id, alias in message.get("tool_calls", ()):
        call = calls[call_id] = recording.add_call(tool, read_arguments(arguments), arguments, call_id)
        call.given_id, call.alias = given_id, alias
        recording.start(call)
