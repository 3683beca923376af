"""For the OpenAI Agents SDK."""

import asyncio
import functools
import json
import logging
from typing import Any, TypeVar

from agents import (
    Agent,
    AgentHooks,
    CustomTool,
    FunctionTool,
    Handoff,
    ModelResponse,
    RunContextWrapper,
    Tool,
    TResponseInputItem,
)
from agents.tool_context import ToolContext

from mpr_client._engine import names_of
from mpr_client._episode import BlockedError, current_checker, is_episode_active
from mpr_client._rules.advice import RETRIEVE_POLICY_TOOL, with_instructions
from mpr_client.adapters import _agents_tools as guards
from mpr_client.adapters._agents_history import catch_up, require_history
from mpr_client.adapters._conversation import Conversation
from mpr_client.adapters._messages import Message, read_openai

__all__ = ["govern"]

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])

log = logging.getLogger("mpr_client")


def govern(agent: AnyAgent) -> AnyAgent:
    """Add `retrieve_policy` and `POLICY_INSTRUCTIONS`, check each call, and record the active episode.

    The agent is changed in place, and so are its MCP servers and the agents that it hands off to or uses as tools.
    """
    if isinstance(agent.hooks, _Hooks):
        _guard_tools_and_handoffs(agent)
        return agent
    agent.hooks = _Hooks(agent.hooks or AgentHooks())
    kind: Any = type(agent)
    agent.__class__ = _governed_class(kind)
    _guard_tools_and_handoffs(agent)
    for tool in agent.tools:
        if not isinstance(tool, FunctionTool | CustomTool):
            log.warning("%s's tool %s is not a function tool, so its calls cannot be checked.", agent.name, tool.name)
    return agent


def _guard_tools_and_handoffs(agent: Agent[Any]) -> None:
    tools = [_guarded(tool) for tool in agent.tools]
    if all(tool.name != _RETRIEVE_POLICY.name for tool in tools):
        tools.append(_guarded(_RETRIEVE_POLICY))
    # Concurrent runs of one agent fail if its list is replaced under them.
    if list(map(id, tools)) != list(map(id, agent.tools)):
        agent.tools = tools
    handoffs = [guards.guarded_handoff(each) if isinstance(each, Handoff) else each for each in agent.handoffs]
    if list(map(id, handoffs)) != list(map(id, agent.handoffs)):
        agent.handoffs = handoffs
    for handoff in handoffs:
        # A run that resumes from saved state skips the hook which would govern its agent.
        _govern_once(handoff if isinstance(handoff, Agent) else (getattr(handoff, "_agent_ref", None) or type(None))())


def _guarded(tool: Tool) -> Tool:
    _govern_once(getattr(tool, "_agent_instance", None))
    return guards.guarded(tool)


def _govern_once(agent: object) -> None:
    if isinstance(agent, Agent) and not isinstance(agent.hooks, _Hooks):
        govern(agent)


@functools.cache
def _governed_class(kind: Any) -> Any:
    """The governed subclass of an agent's class. A sandbox runs a clone of the agent, which inherits only that."""
    if hasattr(kind, "mpr_governed"):
        return kind

    class Governed(kind):  # type: ignore[misc]
        mpr_governed = True

        async def get_system_prompt(self, run_context: RunContextWrapper[Any]) -> str:
            return with_instructions(await super().get_system_prompt(run_context))

        async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
            _govern_once(self)
            return await _prepare_turn(self, run_context, await super().get_all_tools(run_context))

    # A saved RunState knows its agents by the name of their class.
    Governed.__name__, Governed.__qualname__, Governed.__module__ = kind.__name__, kind.__qualname__, kind.__module__
    return Governed


async def _prepare_turn(agent: Agent[Any], context: RunContextWrapper[Any], tools: list[Tool]) -> list[Tool]:
    """Guard and declare a turn's tools. Only now do they include those of MCP servers, a sandbox and a subclass."""
    for server in agent.mcp_servers:
        guards.watch_mcp_server(server)
    if is_episode_active():  # It need not be while a saved RunState is loaded.
        _declare([tool for tool in tools if isinstance(tool, FunctionTool)])
        await catch_up(Conversation.current(), agent, context.turn_input)
    return [_guarded(tool) for tool in tools]


def _declare(tools: list[FunctionTool]) -> None:
    """Declare the tools, with an alias for an MCP tool that `include_server_in_tool_names` shortened or respelt."""
    checker = current_checker()
    for tool in tools:
        if (name := guards.mcp_name_of(tool)) and name not in names_of(tool.name):
            checker.aliases[tool.name] = name
        definition = {"name": tool.name, "description": tool.description, "parameters": tool.params_json_schema}
        checker.declare([{**definition, "annotations": tool.mcp_annotations}])


def _handoff_names(agent: Agent[Any]) -> set[str]:
    return {each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each) for each in agent.handoffs}


async def _retrieve_policy(context: ToolContext[Any], arguments: str) -> str:
    try:
        return await asyncio.to_thread(current_checker().retrieve_policy, json.loads(arguments)["query"])
    except (ValueError, KeyError, TypeError):
        return 'Error: the arguments must be {"query": "some text"}.'


_RETRIEVE_POLICY = FunctionTool(
    name=RETRIEVE_POLICY_TOOL["function"]["name"],
    description=RETRIEVE_POLICY_TOOL["function"]["description"],
    params_json_schema=RETRIEVE_POLICY_TOOL["function"]["parameters"],
    on_invoke_tool=_retrieve_policy,
)


class _Hooks(AgentHooks[Any]):
    """Follows the conversation, and passes every event on to the hooks that the agent had."""

    def __init__(self, inner: AgentHooks[Any]) -> None:
        self._inner = inner

    async def on_start(self, context: Any, agent: Agent[Any]) -> None:
        await self._inner.on_start(context, agent)
        _guard_tools_and_handoffs(agent)

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        conversation = Conversation.current()
        require_history(conversation)
        record = conversation.extend if conversation.state.kept_by_provider else conversation.follow
        record([Message("system", system_prompt or ""), *read_openai(input_items)])
        await self._inner.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        conversation, messages = Conversation.current(), read_openai(response.output)
        conversation.extend(messages)
        await self._inner.on_llm_end(context, agent, response)
        # Any later, the run's own `on_handoff` hook would be told of a handoff that does not happen.
        asked = {call.id for message in messages for call in message.calls}
        if (ticket := conversation.waiting(_handoff_names(agent))) and ticket.denial and ticket.call.given_id in asked:
            try:
                conversation.keep(await guards.admit_handoff({ticket.call.tool}, ticket.call.tool))
            except BlockedError:
                conversation.withdraw(asked)
                raise

    async def on_handoff(self, context: RunContextWrapper[Any], agent: Agent[Any], source: Agent[Any]) -> None:
        govern(agent)
        ticket = await guards.admit_handoff(_handoff_names(source), Handoff.default_tool_name(agent))
        ticket.complete({"assistant": agent.name})
        await self._inner.on_handoff(context, agent, source)

    async def on_tool_start(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool) -> None:
        if _is_unguarded(tool) and isinstance(context, ToolContext) and (ticket := await guards.admit(context)).denial:
            raise BlockedError(ticket.decision)
        await self._inner.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool, result: object) -> None:
        if _is_unguarded(tool) and isinstance(context, ToolContext):
            guards.record(context, result)
        await self._inner.on_tool_end(context, agent, tool, result)

    async def on_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        await self._inner.on_end(context, agent, output)


def _is_unguarded(tool: Tool) -> bool:
    """Whether a tool reached the run unguarded, as it does where `get_all_tools` is replaced on the agent itself."""
    return isinstance(tool, FunctionTool | CustomTool) and not guards.is_guarded(tool)
