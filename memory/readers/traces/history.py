"""Merges model turns, each of which repeats the conversation so far, into one conversation."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from memory.episodes.records import Call, Message
from memory.episodes.transcripts import stated_calls, text_of
from memory.readers import chat
from memory.readers.fields import without
from memory.readers.traces.operations import Operation

_ENCODER = json.JSONEncoder(sort_keys=True)


@dataclass(slots=True, eq=False)
class Step:
    """A step of the merged conversation. Steps are sorted by `time`, then by `order`."""

    time: int
    order: float
    message: Message
    span_id: str


@dataclass(slots=True, eq=False)
class ToolRequest:
    """A call that a model made."""

    call_id: str
    tool: str
    arguments: str
    entry: Step
    answer: Step | None = None


def comparable(arguments: Any) -> str:
    return _ENCODER.encode(arguments)


class History:
    def __init__(self) -> None:
        self.entries: list[Step] = []
        self.requests: list[ToolRequest] = []
        self._seen: Counter[tuple[str, str]] = Counter()
        self._known: defaultdict[tuple[str, ...], list[ToolRequest]] = defaultdict(list)
        self._user_text = ""

    def add_inputs(self, operation: Operation) -> None:
        """Add what a model was shown, less what is already here."""
        calls = stated_calls(operation.inputs)
        made = _by_step(calls)
        answered = {call.result_step: call.position for call in calls}
        requests: dict[int, ToolRequest] = {}
        repeats: Counter[tuple[str, ...]] = Counter()
        for step, message in enumerate(operation.inputs, 1):
            if message["role"] in ("tool", "function"):
                request = requests[answered[step]] if step in answered else self._request_for(message)
                self._add_answer(request, message, operation)
                continue
            words = _role_and_text(message)
            repeats[words] += 1
            # A model that keeps its own history is shown only the latest words, which may well be "yes" again.
            is_latest = step == len(operation.inputs) and words[0] == "user" and words[1] != self._user_text
            is_new = bool(words[1]) and (repeats[words] > self._seen[words] or is_latest)
            unknown = []
            for call in made[step]:
                if request := self._recognise(call, repeats):
                    requests[call.position] = request
                else:
                    unknown.append(call)
            if unknown or (is_new and not made[step]):
                added = self._add(message, unknown, operation.start, operation)
                requests.update(zip((call.position for call in unknown), added, strict=True))

    def add_outputs(self, operation: Operation, time: int) -> None:
        calls = stated_calls(operation.outputs)
        made = _by_step(calls)
        answered = {call.result_step: call.position for call in calls}
        requests: list[ToolRequest] = []
        for step, message in enumerate(operation.outputs, 1):
            if step in answered:
                self._add_answer(requests[answered[step]], message, operation, time)
            elif made[step] or text_of(message):
                requests.extend(self._add(message, made[step], time, operation))

    def _recognise(self, call: Call, repeats: Counter[tuple[str, ...]]) -> ToolRequest | None:
        """The request that a call in a model's input repeats. Tracers rewrite its id, or its arguments."""
        keys = _keys(call.call_id, call.tool, _arguments(call))
        repeats.update(keys)
        return next((self._known[key][repeats[key] - 1] for key in keys if repeats[key] <= len(self._known[key])), None)

    def _request_for(self, result: Message) -> ToolRequest | None:
        known = self._known["id", str(result.get("tool_call_id"))]
        return known[-1] if known else None

    def _add(self, message: Message, calls: list[Call], time: int, operation: Operation) -> list[ToolRequest]:
        message = without(message, "tool_calls", "function_call")
        entry = self._append(message, time, operation)
        requests = []
        for call in calls:
            request = ToolRequest(call.call_id or f"call-{len(self.requests) + 1}", call.tool, _arguments(call), entry)
            message.setdefault("tool_calls", []).append(chat.tool_call(request.call_id, call.tool, call.args_text))
            for key in (*_keys(call.call_id, call.tool, request.arguments), ("id", request.call_id)):
                self._known[key].append(request)
            self.requests.append(request)
            requests.append(request)
        return requests

    def _add_answer(self, request: ToolRequest | None, message: Message, operation: Operation, time: int = 0) -> None:
        if request and not request.answer:
            answer = {**message, "role": "tool", "tool_call_id": request.call_id}
            request.answer = self._append(answer, time or operation.start, operation)
        elif not request and not self._seen[_role_and_text(message)]:
            self._append(dict(message), operation.start, operation)

    def _append(self, message: Message, time: int, operation: Operation) -> Step:
        chat.check_steps(len(self.entries) + 1, "spans")
        role, text = _role_and_text(message)
        self._seen[role, text] += 1
        if role == "user":
            self._user_text = text
        self.entries.append(Step(time, len(self.entries), message, operation.id))
        return self.entries[-1]


def _role_and_text(message: Message) -> tuple[str, str]:
    role: str = message["role"]
    return {"developer": "system", "function": "tool"}.get(role, role), text_of(message).strip()


def _by_step(calls: list[Call]) -> defaultdict[int, list[Call]]:
    made = defaultdict(list)
    for call in calls:
        made[call.step].append(call)
    return made


def _arguments(call: Call) -> str:
    return comparable(call.args_text if call.args is None else call.args)


def _keys(call_id: str, tool: str, arguments: str) -> list[tuple[str, ...]]:
    """Ways to recognise a call, the surest first."""
    if not call_id:
        return [("same arguments", tool, arguments)]
    return [("same", call_id, tool, arguments), ("same arguments", tool, arguments), ("same id", call_id, tool)]
