"""An agent that reasons and acts through the model, one JSON object a turn."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evaluation.environments import Action, Environment, Turn
from evaluation.environments.tools import object_schema
from evaluation.experiments.agent_loop import RETRIEVE_POLICY, Briefing
from memory.models import Project
from reflection import llm
from reflection.models import ModelCall

logger = logging.getLogger(__name__)

PROMPT_VERSION = "react-2"
SYSTEM = """\
{instructions}

# Tools

{tools}

Take one action at a time, as JSON. Give a short thought and call a tool, or end with a reply to the user. \
The message that follows a call is that tool's result: the user does not write it.\
"""


@dataclass(frozen=True)
class ReactAgent:
    """Adds the record of each request to `calls`, since the episode that they belong to is stored only later."""

    project: Project
    environment: Environment
    briefing: Briefing
    temperature: float
    seed: int
    calls: list[ModelCall]

    def __call__(self, system: str, turns: Sequence[Turn]) -> Action | None:
        tools = self.briefing.tools(self.environment)
        system = SYSTEM.format(instructions=system, tools="\n".join(map(_signature, tools)))
        try:
            answer = llm.ask(
                project=self.project,
                messages=[{"role": "system", "content": system}, *_messages([*self.environment.examples, *turns])],
                schema=_schema(tools),
                prompt_version=PROMPT_VERSION,
                temperature=self.temperature,
                seed=self.seed,
                mask=False,  # An agent cannot look up a customer whose address has been masked.
                calls=self.calls,
            )
        except llm.RequestError:
            raise  # It says nothing of the agent, so it must not count as a failed task.
        except llm.UnusableReplyError as error:
            logger.warning("An episode is halted. %s", error.message)
            return None
        return _action(answer["next"])


def erase_orphaned_calls(*, project: Project) -> None:
    """Blank the calls of interrupted attempts. They have no episode through which an erasure could reach them."""
    calls = ModelCall.objects.filter(project=project, prompt_version=PROMPT_VERSION, episodes=None)
    calls.update(prompt=[], reply="")


def _signature(tool: Mapping[str, Any]) -> str:
    properties = tool["parameters"].get("properties", {})
    notes = [f" {name}: {part['description']}" for name, part in properties.items() if "description" in part]
    return f"- {tool['name']}({', '.join(properties)}): {tool['description']}{''.join(notes)}"


def _schema(tools: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Structured output takes no choice at the root, so the choice stands under `next`."""
    thought = {"type": "string", "maxLength": 300}
    arguments = {tool["name"]: {"type": "object", **tool["parameters"]} for tool in tools}
    calls = [object_schema({"thought": thought, name: schema}) for name, schema in arguments.items()]
    reply = object_schema({"reply": {"type": "string", "minLength": 1, "maxLength": 1000}})
    return object_schema({"next": {"anyOf": [*calls, reply]}})


def _messages(turns: Sequence[Turn]) -> Iterator[dict[str, str]]:
    """Results travel in the user's role, where a rule has no force, so retrieved rules are marked as a result."""
    heading = ""
    for turn in turns:
        if isinstance(turn, str):
            yield {"role": "user", "content": heading + turn}
        else:
            heading = f"Result of {turn.tool}:\n" if turn.tool == RETRIEVE_POLICY["name"] else ""
            step = {"thought": turn.text, turn.tool: turn.args} if turn.tool else {"reply": turn.text}
            content = json.dumps({"next": step}, separators=(",", ":"), ensure_ascii=False)
            yield {"role": "assistant", "content": content}


def _action(step: dict[str, Any]) -> Action:
    for tool, args in step.items():
        if isinstance(args, dict):
            return Action(tool, args, step["thought"])
    return Action(text=step["reply"])
