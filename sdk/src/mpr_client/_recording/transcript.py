"""An episode as it happens: the history that checks read, and the transcript from which a backtest rebuilds it."""

import json
import os
import reprlib
from dataclasses import dataclass
from typing import Any

from mpr_client._engine import UNPARSED, History, is_summary, to_json_text


@dataclass(slots=True, eq=False)
class RecordedCall:
    id: str
    tool: str
    args: Any
    """A JSON object, or UNPARSED."""
    given: object = None
    """The arguments as the caller passed them."""
    given_id: str | None = None
    handle: Any = None
    """Its entry in the history."""
    alias: str | None = None
    """The tool's own name, where a framework has rewritten it. Rules on either name apply."""

    def as_tool_call(self) -> dict[str, Any]:
        # Small models do ask for a tool with no name, and the server would refuse the whole episode for it.
        function = {"name": self.tool if self.tool.strip() else "(unnamed)", "arguments": self.arguments_text()}
        return {"id": self.id, "type": "function", "function": function}

    def arguments_text(self) -> str:
        if self.args is UNPARSED:
            # Marked, or the server would read as arguments a short form that happens to be JSON.
            return self.given if isinstance(self.given, str) else f"(unreadable) {reprlib.repr(self.given)}"
        try:
            return to_json_text(self.args)
        except ValueError as error:  # An integer of thousands of digits.
            return str(error)


class Recording:
    """Messages stand in the order in which things happened, so a result that a check did not see follows that call.

    The checker's lock guards every method.
    """

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        """The upload, except for its messages."""
        self.messages: list[dict[str, Any]] = []
        self.history = History()
        self.user_message: str | None = None
        self.pending: dict[str, RecordedCall] = {}
        self._ids: set[str] = set()

    def add_message(self, role: str, text: str | None) -> None:
        self.messages.append({"role": role, "content": text})
        if role == "user" and text and not is_summary(text):
            self.user_message = text

    def add_call(self, tool: str, args: Any, given: object, given_id: str | None) -> RecordedCall:
        """Calls with nothing between them are parallel, and share one assistant message."""
        call_id = given_id or f"call_{len(self._ids) + 1}"
        if call_id in self._ids:  # Some models reuse ids, which would leave results ambiguous.
            call_id = f"{call_id}_{os.urandom(4).hex()}"
        self._ids.add(call_id)
        call = RecordedCall(call_id, tool, args, given, given_id)
        if self.messages and self.messages[-1]["role"] == "assistant":
            self.messages[-1].setdefault("tool_calls", []).append(call)
        else:
            self.messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        return call

    def remove_last_call(self) -> None:
        """Undo `add_call`, for a call that takes its place only once a person has been asked."""
        message = self.messages[-1]
        self._ids.remove(message["tool_calls"].pop().id)
        if not message["tool_calls"]:
            del message["tool_calls"]
            if message["content"] is None:
                self.messages.pop()

    def start(self, call: RecordedCall) -> None:
        call.handle = self.history.start(call.tool, call.args, call.alias)
        self.pending[call.id] = call

    def block(self, call: RecordedCall, denial: str | None) -> None:
        """Add a denied call to the history now, for the later calls of its turn. `complete` records its message."""
        call.handle = self.history.block(call.tool, call.args, denial, call.alias)

    def complete(self, call: RecordedCall, text: str, status: str) -> None:
        """Record a call's result. The history gets the same text that the server will read."""
        if self.pending.pop(call.id, None):
            self.history.finish(call.handle, text, status)
        message = {"role": "tool", "tool_call_id": call.id, "name": call.tool, "content": text}
        if status != "ok":
            message["status"] = status
        self.messages.append(message)

    def history_for(self, call: RecordedCall) -> History:
        """The history as it now is, except that the call's own turn stands as it did when the call was checked."""
        turn = next(calls for message in reversed(self.messages) if call in (calls := message.get("tool_calls", ())))
        handles, place = [each.handle for each in turn], turn.index(call)
        return self.history.rewound(pending=set(handles[:place]), unmade=set(handles[place:]))

    def find_pending(self, tool: str, args: Any, given: object, given_id: str | None) -> RecordedCall | None:
        """The oldest call with that id, else with equal arguments, else with the same object, which a tool changed."""
        calls = [call for call in self.pending.values() if call.tool == tool]
        if given_id:
            if named := [call for call in calls if call.given_id == given_id]:
                return named[0]
            calls = [call for call in calls if call.given_id is None]
        matches = [call for call in calls if call.args == args] or [call for call in calls if call.given is given]
        return matches[0] if matches else None

    def to_json(self) -> bytes:
        """The upload in UTF-8, since escapes triple the size of most scripts. Only lone surrogates are escaped."""
        body = {**self.fields, "messages": self.messages}
        text = json.dumps(body, default=RecordedCall.as_tool_call, ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-8", "backslashreplace")
