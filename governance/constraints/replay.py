"""Builds the facts for a check: from an episode's recorded calls, or from a request's body."""

import heapq
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from memory.episodes.records import Call, Message
from memory.episodes.transcripts import user_message_before
from memory.errors import RefusedError
from memory.formats.times import parse_time
from mpr_client._engine import (
    MISSING_HISTORY,
    STATUSES,
    UNPARSED,
    Entry,
    Facts,
    History,
    Scope,
    covers,
    is_held,
    read_arguments,
)


def replay(
    calls: Sequence[Call],
    *,
    tool: Scope | None = None,
    context: dict[str, Any] | None = None,
    now: datetime | None = None,
    messages: Sequence[Message] | None = None,
) -> Iterator[tuple[Call, Facts]]:
    """Each call (of `tool`), with the facts as they stood before it.

    The facts share one History, which moves on with the iterator: evaluate each before taking the next.
    """
    remaining = len(calls) if tool is None else sum(covers(tool, call.tool) for call in calls)
    history = History()
    user_message, read_until = None, 0
    awaited: list[tuple[int, int, Entry]] = []
    for place, call in enumerate(calls):
        if remaining == 0:
            return
        while awaited and awaited[0][0] < call.step:
            _, answered, handle = heapq.heappop(awaited)
            history.finish(handle, calls[answered].result_text, calls[answered].status)
        args = UNPARSED if call.args is None else call.args
        if tool is None or covers(tool, call.tool):
            remaining -= 1
            if messages:
                unread, read_until = messages[read_until : call.step - 1], call.step - 1
                user_message = user_message_before(unread, len(unread) + 1) or user_message
            yield call, Facts(args, history, context, user_message, now, call.tool)
        if call.status == "blocked":
            history.block(call.tool, args, call.result_text)
            continue
        handle = history.start(call.tool, args)
        if call.status != "pending":
            heapq.heappush(awaited, (_answered_at(call), place, handle))


def _answered_at(call: Call) -> int:
    """The step of a call's result. Some formats put it in the call's own step. Lost calls came before any step."""
    if call.tool == MISSING_HISTORY:
        return 0
    return call.step if call.result_step is None else call.result_step


def example_from(
    calls: Sequence[Call],
    call: Call,
    *,
    context: dict[str, Any] | None = None,
    now: datetime | None = None,
    messages: Sequence[Message] | None = None,
) -> dict[str, Any]:
    """A recorded call as a payload from which `facts_from` gives the facts that `replay` would."""
    history = []
    for earlier in calls:
        if earlier.position >= call.position:
            break
        if is_held(earlier.status, earlier.result_text):
            continue
        answered = earlier.status == "blocked" or _answered_at(earlier) < call.step
        item = {"tool": earlier.tool, "args": _args_of(earlier), "status": earlier.status if answered else "pending"}
        if item["status"] in ("ok", "failed"):
            item["result"] = earlier.result_text
        history.append(item)
    example: dict[str, Any] = {"tool": call.tool, "args": _args_of(call), "history": history}
    if context:
        example["context"] = context
    if messages and (user_message := user_message_before(messages, call.step)) is not None:
        example["user_message"] = user_message
    if now is not None:
        example["now"] = now.isoformat()
    return example


def _args_of(call: Call) -> Any:
    return call.args_text if call.args is None else call.args


def facts_from(payload: object) -> Facts:
    """The facts in a check's body or an example: `{tool?, args, history?, context?, user_message?, now?}`."""
    if not isinstance(payload, dict):
        raise RefusedError("Expected a JSON object.")
    tool = payload.get("tool")
    if tool is not None and not isinstance(tool, str):
        raise RefusedError("tool must be a tool's name.", field="tool")
    context = payload.get("context")
    if context is not None and not isinstance(context, dict):
        raise RefusedError("context must be an object.", field="context")
    user_message = payload.get("user_message")
    if user_message is not None and not isinstance(user_message, str):
        raise RefusedError("user_message must be text.", field="user_message")
    args = payload.get("args", {})
    if type(args) is not dict:
        args = _read_args(args, "args")
    history, now = _read_history(payload.get("history")), _read_now(payload.get("now"))
    return Facts(args, history, context, user_message, now, tool)


def _read_args(args: object, field: str) -> Any:
    """Arguments may come as the model wrote them, as JSON text that need not parse."""
    if args is None:
        return UNPARSED
    if not isinstance(args, str):
        raise RefusedError(f"{field} must be an object, or the model's JSON text.", field=field)
    return read_arguments(args)


def _read_history(items: object) -> History:
    history = History()
    if items is None:
        return history
    if not isinstance(items, list):
        raise RefusedError("history must be a list of calls.", field="history")
    for place, item in enumerate(items):
        if not isinstance(item, dict):
            raise _refusal(f"history[{place}]", "must be an object")
        tool, args, status = item.get("tool"), item.get("args", {}), item.get("status")
        if not isinstance(tool, str) or not tool:
            raise _refusal(f"history[{place}].tool", "must be a tool's name")
        if status is not None and status not in STATUSES:
            raise _refusal(f"history[{place}].status", f"must be one of {', '.join(STATUSES)}")
        if type(args) is not dict:
            args = _read_args(args, f"history[{place}].args")
        history.add(tool, args, item.get("result"), status or "ok")
    return history


def _read_now(value: object) -> datetime | None:
    if value is None:
        return None
    try:
        return parse_time(value)
    except RefusedError as error:
        raise RefusedError(error.message, field="now") from None


def _refusal(field: str, problem: str) -> RefusedError:
    return RefusedError(f"{field} {problem}.", field=field)
