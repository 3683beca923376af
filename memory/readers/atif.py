"""ATIF, the Agent Trajectory Interchange Format."""

from memory.episodes.records import EpisodeRecord, Message
from memory.readers import chat
from memory.readers.fields import Json, a_log_time, a_reward, dig, objects, present, refuse, without

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}


def matches(record: Json) -> bool:
    return str(record.get("schema_version")).upper().startswith("ATIF") or ("steps" in record and "agent" in record)


def read(record: Json) -> EpisodeRecord:
    steps = objects(record.get("steps"), "steps") or refuse("steps", "must hold at least one step")
    messages = _messages(record, "")
    chat.check_messages(messages, "steps")
    reward = dig(record, "extra", "reward")
    if reward is None:
        reward = dig(record, "final_metrics", "extra", "reward")
    return EpisodeRecord(
        messages=messages,
        format="atif",
        reward=a_reward(reward, "reward") if isinstance(reward, int | float) else None,
        now=a_log_time(steps[0].get("timestamp")),
        tools=chat.readable_tools(dig(record, "agent", "tool_definitions")),
        # Neither id names one episode: a session is shared, and a trajectory id is unique only in its file.
        metadata=present(
            session_id=record.get("session_id"),
            trajectory_id=record.get("trajectory_id"),
            agent=dig(record, "agent", "name"),
            model=dig(record, "agent", "model_name"),
            notes=record.get("notes"),
        ),
    )


def _messages(trajectory: Json, prefix: str) -> list[Message]:
    """A trajectory's steps. An embedded sub-agent's steps stand before the result that refers to them."""
    embedded = objects(trajectory.get("subagent_trajectories"), f"{prefix}subagent_trajectories")
    unplaced = dict(enumerate(embedded))
    numbers = {str(child.get("trajectory_id")): number for number, child in unplaced.items()}
    messages = []
    for index, step in enumerate(objects(trajectory.get("steps"), f"{prefix}steps")):
        field = f"{prefix}steps[{index}]"
        message = _message(step, field)
        messages.append(message)
        for result in objects(dig(step, "observation", "results"), f"{field}.observation.results"):
            for reference in objects(result.get("subagent_trajectory_ref"), f"{field}.subagent_trajectory_ref"):
                number = numbers.get(str(reference.get("trajectory_id")), -1)
                if child := unplaced.pop(number, None):
                    messages.extend(_messages(child, f"{prefix}subagent_trajectories[{number}]."))
            messages.append(_result(result, message))
    for number, child in unplaced.items():
        messages.extend(_messages(child, f"{prefix}subagent_trajectories[{number}]."))
    return messages


def _message(step: Json, field: str) -> Message:
    role = _ROLES.get(str(step.get("source"))) or refuse(f"{field}.source", "must be system, user or agent")
    extras = without(step, "source", "message", "tool_calls", "observation")
    calls = [
        chat.tool_call(call.get("tool_call_id"), call.get("function_name"), call.get("arguments"))
        for call in objects(step.get("tool_calls"), f"{field}.tool_calls")
    ]
    # A copied step is context from another trajectory, which is where its calls were made and are counted.
    key = "copied" if step.get("is_copied_context") else "tool_calls"
    return {**extras, "role": role, "content": step.get("message"), **present(**{key: calls})}


def _result(result: Json, step: Message) -> Message:
    if "copied" in step or (not result.get("source_call_id") and "tool_calls" not in step):
        # What the environment showed without being called must not answer an earlier call.
        return {"role": "system", "content": result.get("content")}
    failed = dig(result, "extra", "is_error") is True
    return chat.tool_result(result.get("source_call_id"), result.get("content"), failed=failed)
