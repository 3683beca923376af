"""For a tool loop of your own on the `openai` library, over Chat Completions or Responses."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from mpr_client._engine import to_json_value
from mpr_client._recording.tool_results import as_text, for_the_model
from mpr_client._rules.advice import RETRIEVE_POLICY_TOOL
from mpr_client.adapters._conversation import Conversation, Ticket, running_tool_of
from mpr_client.adapters._messages import CALL_ITEMS, Message, OpenAICall, read_openai

__all__ = ["Toolbox"]

_RETRIEVE_POLICY = RETRIEVE_POLICY_TOOL["function"]
_NEEDS_ARUN = "Some of these functions are async, so use `await toolbox.arun(messages)`."


class Toolbox:
    """Your tools and `retrieve_policy`, run under the active episode's rules. Episodes may share one.

    Send `tools` to the model, with `POLICY_INSTRUCTIONS` in its system prompt. After each reply, call `run` with the
    conversation, and append what it returns.
    """

    def __init__(
        self,
        tools: Sequence[Mapping[str, Any]],
        functions: Mapping[str, Callable[..., Any]] | Iterable[Callable[..., Any]],
    ) -> None:
        self._functions = dict(functions) if isinstance(functions, Mapping) else {f.__name__: f for f in functions}
        self.tools: list[Any] = list(tools)
        if not any(tool.get("function", tool).get("name") == _RETRIEVE_POLICY["name"] for tool in tools):
            for_responses = any("function" not in tool and "custom" not in tool for tool in tools)
            self.tools.append({"type": "function", **_RETRIEVE_POLICY} if for_responses else RETRIEVE_POLICY_TOOL)

    def run(self, messages: Sequence[Any]) -> list[Any]:
        """Check and run the calls of the last reply, and give a result for each. No results means a final answer."""
        if any(map(inspect.iscoroutinefunction, self._functions.values())):
            raise TypeError(_NEEDS_ARUN)
        return [_reply(call, self._answer(call, ticket.settled())) for call, ticket in self._check(messages)]

    async def arun(self, messages: Sequence[Any]) -> list[Any]:
        """As `run`, but the calls of a turn run at the same time, and plain functions on threads."""
        checked = self._check(messages)
        texts = await asyncio.gather(*(self._answer_async(call, ticket) for call, ticket in checked))
        return [_reply(call, text) for (call, _), text in zip(checked, texts, strict=True)]

    def _check(self, items: Sequence[Any]) -> list[tuple[OpenAICall, Ticket]]:
        messages = read_openai(items)
        conversation = Conversation.current()
        conversation.checker.declare(tool.get("function", tool) for tool in self.tools if tool["type"] == "function")
        conversation.follow(messages)
        return [(call, conversation.admit(call)) for call in _unanswered(messages)]

    def _answer(self, call: OpenAICall, ticket: Ticket) -> str:
        if ticket.denial:
            return ticket.denial
        token = running_tool_of.set(ticket.checker)
        try:
            result = self._invoke(call, ticket)
        except Exception as error:
            result = error
        finally:
            running_tool_of.reset(token)
        if inspect.iscoroutine(result):  # A plain decorator hid that the function is async.
            result.close()
            ticket.complete(_NEEDS_ARUN, failed=True)
            raise TypeError(_NEEDS_ARUN)
        return _recorded(ticket, result)

    async def _answer_async(self, call: OpenAICall, ticket: Ticket) -> str:
        ticket = await ticket.asettled()
        if ticket.denial:
            return ticket.denial
        running_tool_of.set(ticket.checker)  # Each answer is a task, with a context of its own.
        try:
            result = await asyncio.to_thread(self._invoke, call, ticket)
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            result = error
        return _recorded(ticket, result)

    def _invoke(self, call: OpenAICall, ticket: Ticket) -> Any:
        args = ticket.call.args
        function = {_RETRIEVE_POLICY["name"]: ticket.checker.retrieve_policy, **self._functions}.get(call.tool)
        if function is None:
            return f"Error: there is no tool named {call.tool}."
        if call.kind.startswith("custom") and not _takes(function, args):
            return function(call.args)
        if not isinstance(args, dict):
            return "Error: the arguments are not a JSON object."
        return function(**to_json_value(args))


def _unanswered(messages: list[Message]) -> list[OpenAICall]:
    answered: set[str | None] = set()
    for message in reversed(messages):
        if message.role == "assistant":
            return [call for call in message.calls if isinstance(call, OpenAICall) and call.id not in answered]
        if message.role == "user":
            break
        answered.add(message.answers)
    return []


def _takes(function: Callable[..., Any], args: Any) -> bool:
    try:
        inspect.signature(function).bind(**args)
    except (TypeError, ValueError):
        return False
    return True


def _recorded(ticket: Ticket, result: object) -> str:
    text = as_text(result)
    ticket.complete(text)
    return for_the_model(text)


def _reply(call: OpenAICall, text: str) -> dict[str, Any]:
    if call.kind in CALL_ITEMS:
        return {"type": f"{call.kind}_output", "call_id": call.id, "output": text}
    return {"role": "tool", "tool_call_id": call.id, "content": text}
