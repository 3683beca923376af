"""What a transcript says: the text of its steps, and the agent's tool calls with their results."""

import json
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any

from memory.episodes.records import Call, CallStatus, Message
from mpr_client._engine import (
    MISSING_HISTORY,
    UNPARSED,
    block_text,
    has_failed,
    is_summary,
    read_arguments,
    result_text,
)

UNNAMED_TOOL = "(unnamed)"
UNRECORDED_ARGUMENTS = "(not recorded)"
"""Where a source has lost a call's arguments. Blank text would say that there were none."""

_RESULT_ROLES = ("tool", "function")
# Without a bound, a turn of very many calls would take quadratic time.
_SEARCHED_BY_NAME = 100


def as_text(value: object) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def text_of(message: Message) -> str:
    """A message's content as text. An attachment stands as its kind in brackets, and reasoning is left out."""
    content = message.get("content")
    if isinstance(content, str):
        return content
    if content is None:
        return as_text(message.get("refusal") or "")
    if not isinstance(content, list):
        return as_text(content)
    if message.get("role") in _RESULT_ROLES:
        return result_text(content)
    return "\n".join(filter(None, map(block_text, content)))


def first_request(messages: Sequence[Message]) -> str:
    """The first thing that the user said."""
    return next(filter(None, map(_user_text, messages)), "")


def user_message_before(messages: Sequence[Message], step: int) -> str | None:
    """The last thing that the user said before a step."""
    for index in reversed(range(min(step - 1, len(messages)))):
        if text := _user_text(messages[index]):
            return text
    return None


def _user_text(message: Message) -> str:
    """The text of a user's message, or "" for a summary or notice that a framework put in the user's role."""
    if message.get("role") != "user" or _langchain_source(message):
        return ""
    text = text_of(message)
    return "" if is_summary(text) else text


def _langchain_source(message: Message) -> str:
    extras = message.get("additional_kwargs")
    return str(extras.get("lc_source") or "") if isinstance(extras, dict) else ""


def calls_in(message: Message) -> list[tuple[str, str, Any]]:
    """The id, tool and arguments of each call that a message makes, whoever sent it."""
    requests = message.get("tool_calls") or ([legacy] if (legacy := message.get("function_call")) else [])
    calls = []
    for request in requests:
        function = request.get("function") or request.get("custom") or request
        arguments = function.get("arguments", function.get("args", function.get("input")))
        tool = name if isinstance(name := function.get("name"), str) and name.strip() else UNNAMED_TOOL
        calls.append((_identifier(request.get("id")), tool, arguments))
    return calls


def index_calls(messages: Sequence[Message]) -> list[Call]:
    """The agent's calls, led by a `MISSING_HISTORY` call where the transcript is known to lack earlier ones."""
    calls = stated_calls(messages)
    if step := _step_after_lost_history(messages):
        cause = "The transcript begins after the conversation did."
        gap = Call(position=0, step=step, tool=MISSING_HISTORY, args={}, args_text="{}", result_text=cause, status="ok")
        calls.insert(0, gap)
        for position, call in enumerate(calls):
            call.position = position
    return calls


def _step_after_lost_history(messages: Sequence[Message]) -> int | None:
    """The step that shows a lost start: a summary before the agent speaks, or a result before any call."""
    has_spoken = False
    for step, message in enumerate(messages, 1):
        role = message.get("role")
        if role in _RESULT_ROLES:
            if message.get("tool_call_id") and message.get("requestor") != "user":
                return step
        elif not has_spoken and _stands_for_earlier_messages(message):
            return step
        elif message.get("tool_calls") or message.get("function_call"):
            break
        has_spoken = has_spoken or role == "assistant"
    return None


def _stands_for_earlier_messages(message: Message) -> bool:
    items = message.get("items")
    if isinstance(items, list) and any(isinstance(item, dict) and item.get("type") == "compaction" for item in items):
        return True
    return "summarization" in _langchain_source(message) or is_summary(text_of(message))


def stated_calls(messages: Sequence[Message]) -> list[Call]:
    """The agent's calls in order, each paired with its result."""
    calls: list[Call] = []
    waiting = _Waiting()
    for step, message in enumerate(messages, 1):
        role = message.get("role")
        if role in _RESULT_ROLES:
            call = waiting.take(message)
            if call and (message.get("requestor") != "user" or messages[call.step - 1].get("role") == "user"):
                content = message.get("content")
                call.result_text = result_text("" if content is None else content, _artifact(message))
                call.result_step = step
                call.status = _status(message, call.result_text)
        elif message.get("tool_calls") or message.get("function_call"):
            turn = [_call(len(calls) + offset, step, *request) for offset, request in enumerate(calls_in(message))]
            # The user's calls wait too, so that their results do not answer the agent's.
            waiting.add(turn)
            if role == "assistant":
                calls.extend(turn)
    return calls


def parse_arguments(text: str) -> dict[str, Any] | None:
    """A call's arguments, or None where their text is not a JSON object."""
    arguments = read_arguments(text)
    return None if arguments is UNPARSED else arguments


def _call(position: int, step: int, call_id: str, tool: str, arguments: object) -> Call:
    text = "{}" if arguments is None else as_text(arguments)
    args = arguments if isinstance(arguments, dict) else parse_arguments(text)
    return Call(position=position, step=step, tool=tool, call_id=call_id, args=args, args_text=text)


def _artifact(result: Message) -> Any:
    """The data that came beside a result's content: LangChain's artifact, or MCP's structured content."""
    if (structure := result.get("structuredContent")) is not None:
        return {"structured_content": structure}
    artifact = result.get("artifact")
    return artifact if artifact and isinstance(artifact, dict | list) else None


def _status(result: Message, text: str) -> CallStatus:
    status = result.get("status")
    if status == "blocked":
        return "blocked"
    flagged = status in ("failed", "error") or any(
        result.get(flag) is True for flag in ("is_error", "isError", "error")
    )
    return "failed" if flagged or has_failed(text) else "ok"


def _identifier(value: object) -> str:
    return "" if value is None else str(value)


class _Waiting:
    """Unanswered calls. Ids get reused, so a result answers the newest turn that fits, and there the first call."""

    def __init__(self) -> None:
        self._by_id: dict[str, deque[Call]] = {}
        self._turn: deque[Call] = deque()

    def add(self, turn: list[Call]) -> None:
        self._turn = deque(turn)
        for call in reversed(turn):
            self._by_id.setdefault(call.call_id, deque()).appendleft(call)

    def take(self, result: Message) -> Call | None:
        call_id = _identifier(result.get("tool_call_id"))
        name = result.get("name")
        if call_id and call_id in self._by_id:
            return self._first(self._by_id[call_id], name)
        call = self._first(self._turn, name)
        # Order decides only where one side has no id: a result with a stranger's id answers nothing.
        return call if call and not (call_id and call.call_id) else None

    @staticmethod
    def _first(calls: deque[Call], name: object) -> Call | None:
        while calls and calls[0].result_step is not None:
            calls.popleft()
        if not calls:
            return None
        if name and calls[0].tool != name:
            for call in islice(calls, _SEARCHED_BY_NAME):
                if call.step != calls[0].step:
                    break
                if call.tool == name and call.result_step is None:
                    return call
        return calls[0]
