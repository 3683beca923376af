"""tau-bench results: one record for each trial of a task."""

from memory.episodes.records import EpisodeRecord
from memory.readers import dialects
from memory.readers.fields import Json, a_count, a_name, a_reward, an_object, as_dict, dig, objects, present


def matches(record: Json) -> bool:
    return "traj" in record


def read(record: Json) -> EpisodeRecord:
    info = an_object(record.get("info"), "info")
    # A trial that crashed has no steps, and still counts against pass^k.
    messages, _ = dialects.convert(record["traj"], "traj", required=not info.get("error"))
    return EpisodeRecord(
        messages=messages,
        format="tau-bench",
        task=a_name(record.get("task_id"), "task_id"),
        trial=a_count(record.get("trial"), "trial"),
        reward=a_reward(record.get("reward"), "reward"),
        # The environment grades an episode when it ends, so an ungraded one ran out of steps.
        halted="reward_info" in info and info["reward_info"] is None,
        expected_calls=_expected_calls(dig(info, "task", "actions")),
        assertions=_required_outputs(dig(info, "reward_info", "info", "outputs")),
        metadata=present(instruction=dig(info, "task", "instruction"), error=info.get("error")),
    )


def _expected_calls(actions: object) -> list[Json] | None:
    if actions is None:
        return None
    field = "info.task.actions"
    return [
        {
            "tool": a_name(action.get("name"), f"{field}[{index}].name"),
            "args": an_object(action.get("kwargs", action.get("arguments")), f"{field}[{index}].kwargs"),
        }
        for index, action in enumerate(objects(actions, field))
        if action.get("name") != "respond"
    ]


def _required_outputs(outputs: object) -> list[Json]:
    return [
        {"text": f"The agent tells the user: {text}", "met": bool(met), "reason": ""}
        for text, met in as_dict(outputs).items()
    ]
