"""Applies a hold's answer to a decision, and builds the reviewer's transcript. The SDK and the server share it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from .history import HOLD_EXPIRED, HOLD_WAITS
from .json_values import to_json_text
from .results import result_text
from .ruleset import Decision, Hold

_FIRST_STEPS = 20
_LAST_STEPS = 180

Message = dict[str, Any]


def asking_rules(decision: Decision) -> frozenset[int]:
    return frozenset(result.rule for result in decision.results if result.asks)


def with_hold(decision: Decision, hold: Hold) -> Decision:
    """The decision on a call that rules asked a person about. The state "allowed" lets it pass those rules."""
    comment = f" The reviewer says: {hold.comment}" if hold.comment else ""
    if hold.state == "allowed":
        results = tuple(replace(each, blocks=False, asks=False) for each in decision.results)
        return Decision(True, decision.revision, f"A person has allowed this call.{comment}", results, hold)
    outcomes = {"waiting": HOLD_WAITS, "denied": f"A person has denied this call.{comment}", "expired": HOLD_EXPIRED}
    return Decision(False, decision.revision, _lines(decision.message, outcomes[hold.state]), decision.results, hold)


def without_hold(decision: Decision, cause: str) -> Decision:
    """A plain denial of a call that nobody could be asked about."""
    message = _lines(decision.message, f"This call needs a person's approval, and is denied without it. {cause}")
    return Decision(False, decision.revision, message, tuple(replace(each, asks=False) for each in decision.results))


def transcript_of(history: Iterable[Mapping[str, Any]], user_message: str | None) -> list[Message]:
    """Chat messages for a check's earlier calls, each `{tool, args?, result?, status?}`, and the user's last words."""
    messages: list[Message] = []
    for number, call in enumerate(history, 1):
        args, status = call.get("args", {}), call.get("status") or "ok"
        function = {"name": call["tool"], "arguments": args if isinstance(args, str) else to_json_text(args)}
        messages.append({"role": "assistant", "tool_calls": [{"id": f"call_{number}", "function": function}]})
        if status != "pending":
            content = "" if call.get("result") is None else result_text(call["result"])
            messages.append({"role": "tool", "tool_call_id": f"call_{number}", "content": content, "status": status})
    return [*messages, {"role": "user", "content": user_message}] if user_message else messages


def abridged(messages: Sequence[Message]) -> list[Message]:
    """The start and the end of a long transcript, with a note in place of the rest."""
    left_out = len(messages) - _FIRST_STEPS - _LAST_STEPS
    if left_out <= 1:
        return list(messages)
    note = {"role": "system", "content": f"({left_out:,} steps are left out here.)"}
    return [*messages[:_FIRST_STEPS], note, *messages[-_LAST_STEPS:]]


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
