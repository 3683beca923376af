"""Finds the earlier messages of an Agents SDK run, where they are not in the input that its hooks are shown.

The library tells no hook of a `conversation_id`, a `previous_response_id` or a resumed `RunState`. Only the model is
told of the first two, and a run may use another model than its agent's. So they are read from the frames of the run
loop, which awaits `Agent.get_all_tools` before each request and each resumed turn.
"""

import inspect
from typing import Any

import agents
import openai
from agents import Agent, OpenAIResponsesModel, RunConfig, Session, TResponseInputItem

from mpr_client.adapters._conversation import Conversation
from mpr_client.adapters._messages import read_openai

_TRACKER = "server_conversation_tracker"
_WANTED = (_TRACKER, "run_config", "session", "original_pre_step_items")
_MOST_SESSION_ITEMS = 100_000


async def catch_up(conversation: Conversation, agent: Agent[Any], shown: list[TResponseInputItem]) -> None:
    """Give an episode that joins a conversation its history, or else note that the history is missing."""
    run = _run_loop_variables()
    try:
        tracker, config = run[_TRACKER], run["run_config"]
        conversation_id = tracker and tracker.conversation_id
        response_id = tracker and tracker.previous_response_id
    except (KeyError, AttributeError):
        return  # Either no run is under way, or `require_history` will find that this one could not be read.
    if conversation.is_nested:
        if conversation_id or (response_id and not tracker.auto_previous_response_id):
            _note_unless_new(conversation, f"The agent {agent.name}, a tool here, has a conversation of its own.")
        return
    conversation.state.kept_by_provider = bool(conversation_id or response_id)
    if conversation.has_begun:
        return
    session, resumed = run.get("session"), run.get("original_pre_step_items")
    generated = [item.to_input_item() for item in resumed or () if item.type != "tool_approval_item"]
    if conversation_id:
        await _load(conversation, conversation_id, _model_of(agent, config))
    elif response_id:
        conversation.checker.note_missing_history("The run follows a response from before this episode began.")
    elif session is not None and await _omits_calls(session, config, [*shown, *generated]):
        conversation.checker.note_missing_history("The session has earlier calls than those that it gave the run.")
    if resumed is not None and not conversation.has_begun:
        conversation.follow(read_openai([*shown, *generated]))


def require_history(conversation: Conversation) -> None:
    """Note missing history for a run that `catch_up` could not read, whose conversation the provider may keep."""
    if conversation.state.kept_by_provider is None and not (conversation.has_begun or conversation.is_nested):
        _note_unless_new(
            conversation,
            f"It cannot be told whether the run continues a conversation: openai-agents {agents.__version__} has a run "
            "loop that this mpr_client does not know, or the agent's get_all_tools was replaced.",
        )


def _note_unless_new(conversation: Conversation, cause: str) -> None:
    if not conversation.checker.is_new:
        advice = "Restore the conversation's saved episode, or start one with new_conversation=True if it is new."
        conversation.checker.note_missing_history(f"{cause} {advice}")


def _run_loop_variables() -> dict[str, Any]:
    found: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame and _TRACKER not in found:
        if frame.f_globals.get("__name__", "").startswith("agents.run"):
            variables = frame.f_locals
            found = {name: variables[name] for name in _WANTED if name in variables} | found
        frame = frame.f_back
    return found


async def _omits_calls(session: Session, config: RunConfig, shown: list[TResponseInputItem]) -> bool:
    settings = (config.session_settings, getattr(session, "session_settings", None))
    if not config.session_input_callback and all(each is None or each.limit is None for each in settings):
        return False
    stored = await session.get_items(_MOST_SESSION_ITEMS)
    return bool(_call_ids(stored) - _call_ids(shown))


def _call_ids(items: list[TResponseInputItem]) -> set[str | None]:
    return {call.id for message in read_openai(items) for call in message.calls}


def _model_of(agent: Agent[Any], config: RunConfig) -> object:
    model = config.model or agent.model
    return config.model_provider.get_model(model) if model is None or isinstance(model, str) else model


async def _load(conversation: Conversation, conversation_id: str, model: object) -> None:
    """Fetch a conversation from the provider that keeps it, with the model's own client."""
    if not isinstance(model, OpenAIResponsesModel):
        _note_unless_new(conversation, f"A {type(model).__name__} cannot list conversation {conversation_id}.")
        return
    try:
        client = model._get_client()  # noqa: SLF001 (the library has no public way to a model's client)
        pages = client.conversations.items.list(conversation_id, order="asc", limit=100)
        items = [item.model_dump(warnings=False) async for item in pages]
    except openai.OpenAIError as error:
        _note_unless_new(conversation, f"Conversation {conversation_id} could not be listed ({error}).")
    else:
        conversation.follow(read_openai(items))
