"""tau2-bench results: simulations, each joined to its task."""

from memory.episodes.records import EpisodeRecord, Message
from memory.episodes.transcripts import as_text
from memory.readers import chat
from memory.readers.fields import Json, a_count, a_name, a_reward, an_object, as_dict, dig, objects, present

_HALTS = ("max_steps", "too_many_errors", "timeout", "context_window_exceeded")


class Results:
    """The tasks and settings of a results file, which are kept to be joined to its simulations."""

    def __init__(self) -> None:
        self.info: object = None
        self._tasks: dict[str, Json] = {}

    def add_task(self, task: object) -> None:
        # Only these parts are read; a task's initial state can be a whole database.
        parts = {key: dig(task, key) for key in ("evaluation_criteria", "user_scenario", "ticket")}
        self._tasks[str(dig(task, "id"))] = parts

    def join(self, simulation: object) -> object:
        """A simulation that carries its task and the run's settings."""
        if not isinstance(simulation, dict):
            return simulation
        return {**simulation, "task": self._tasks.get(str(simulation.get("task_id"))), "run_info": self.info}


def matches(record: Json) -> bool:
    return "run_info" in record or ("task_id" in record and "termination_reason" in record and "reward_info" in record)


def read(record: Json) -> EpisodeRecord:
    messages = _messages(record)
    ending = record.get("termination_reason")
    chat.check_messages(messages, "messages", required=not ending)
    grading = an_object(record.get("reward_info"), "reward_info")
    environment = dig(record, "run_info", "environment_info")
    return EpisodeRecord(
        messages=messages,
        format="tau2-bench",
        external_id=a_name(record.get("id"), "id"),
        task=a_name(record.get("task_id"), "task_id"),
        trial=a_count(record.get("trial"), "trial"),
        reward=a_reward(grading.get("reward"), "reward_info.reward"),
        halted=ending in _HALTS,
        tools=_tools(dig(environment, "tool_defs")),
        expected_calls=_expected_calls(record.get("task"), grading),
        assertions=_assertions(grading),
        metadata=present(
            policy=record.get("policy") or dig(environment, "policy"),
            domain=dig(environment, "domain_name"),
            model=dig(record, "run_info", "agent_info", "llm"),
            instruction=_instruction(record.get("task")),
            termination_reason=ending,
        ),
    )


def _messages(record: Json) -> list[Message]:
    messages = []
    for index, message in enumerate(objects(record.get("messages"), "messages")):
        for part in objects(message.get("tool_messages"), f"messages[{index}].tool_messages") or [message]:
            messages.append(_message(part, f"messages[{index}]"))
    return messages


def _message(source: Json, field: str) -> Message:
    message = dict(source)
    if source.get("role") == "tool":
        message.setdefault("tool_call_id", source.get("id"))
        if source.get("error"):
            message["status"] = "failed"
    elif source.get("tool_calls"):
        message["tool_calls"] = [
            call if "function" in call else chat.tool_call(call.get("id"), call.get("name"), call.get("arguments"))
            for call in objects(source["tool_calls"], f"{field}.tool_calls")
        ]
    return message


def _tools(definitions: object) -> list[Json]:
    tools = [
        {"name": name, "description": dig(tool, "doc"), "parameters": dig(tool, "params")}
        for name, tool in as_dict(definitions).items()
    ]
    return chat.readable_tools(tools)


def _expected_calls(task: object, grading: Json) -> list[Json] | None:
    actions = dig(task, "evaluation_criteria", "actions")
    if actions is None and grading.get("action_checks") is not None:
        actions = [check.get("action") for check in objects(grading["action_checks"], "reward_info.action_checks")]
    if actions is None:
        return None
    return [
        {
            "tool": a_name(action.get("name"), f"actions[{index}].name"),
            "args": an_object(action.get("arguments"), f"actions[{index}].arguments"),
        }
        for index, action in enumerate(objects(actions, "actions"))
        if action.get("requestor") != "user"
    ]


def _assertions(grading: Json) -> list[Json]:
    judged = objects(grading.get("nl_assertions"), "reward_info.nl_assertions")
    return [
        {
            "text": as_text(check.get("nl_assertion") or ""),
            "met": bool(check.get("met")),
            "reason": as_text(check.get("justification") or ""),
        }
        for check in judged
    ]


def _instruction(task: object) -> str:
    instructions = dig(task, "user_scenario", "instructions") or dig(task, "ticket") or ""
    if isinstance(instructions, dict):
        return "\n\n".join(as_text(text) for key, text in instructions.items() if text and key != "domain")
    return as_text(instructions)
