"""The agent loop: one attempt at one task, made through the SDK as any agent's is."""

import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import mpr_client
from evaluation.environments import Action, Attempt, Environment, Grade, Task, Turn
from evaluation.experiments.connection import Connection
from mpr_client._client import InternalClient

RULES_RETRIEVED = 3
SAMPLES = 3
"""How many denials in a row lead to the fallback."""
STUCK_AFTER = 3
"""How many times in a row the same call may get the same result."""
RETRIEVE_POLICY = mpr_client.RETRIEVE_POLICY_TOOL["function"]

Agent = Callable[[str, Sequence[Turn]], Action | None]
"""Chooses the next action from its system prompt and the episode so far, or None where it cannot."""


@dataclass(frozen=True, kw_only=True)
class Briefing:
    """What a strategy gives the agent for one episode."""

    true_policy: bool = False
    """The agent is given the true policy, which marks how far any learning could go."""
    ground_truth: bool = False
    """The system prompt gains the context that decides the task."""
    notes: Callable[["Slot", str], str] | None = None
    """Gives the text that the system prompt gains for a slot and its request."""
    rules_in_prompt: bool = False
    """The system prompt gains the rules that fit each message of the user."""
    rules_as_tool: bool = False
    """The agent has `retrieve_policy`, and the first call of it is made for it."""
    hard_check: bool = False
    """An action that is not admissible is sampled again, or gives way to the fallback."""

    @property
    def has_memory(self) -> bool:
        return bool(self.notes or self.rules_in_prompt or self.rules_as_tool or self.hard_check)

    def instructions(self, environment: Environment) -> str:
        policy = environment.true_policy if self.true_policy else environment.policy
        return f"{policy.strip()}\n\n{mpr_client.POLICY_INSTRUCTIONS}"

    def tools(self, environment: Environment) -> list[Mapping[str, Any]]:
        return [*environment.tools, RETRIEVE_POLICY] if self.rules_as_tool else [*environment.tools]


@dataclass(frozen=True, kw_only=True)
class Slot:
    """The place of one episode in a run."""

    run: str
    task: Task
    trial: int
    external_id: str

    def seed(self, base: int) -> int:
        """The same for this task and trial in every run, so that runs can be compared in pairs."""
        return zlib.crc32(json.dumps([base, self.task.name, self.trial]).encode())


def play(
    *,
    connection: Connection,
    environment: Environment,
    slot: Slot,
    briefing: Briefing,
    agent_for: Callable[[Attempt], Agent],
    expected_calls: Sequence[mpr_client.ToolCall] | None = None,
) -> Grade:
    """Run one episode, and leave it with the connection to commit. A halted episode fails, whatever its final state."""
    task = slot.task
    attempt = environment.start(task)
    with InternalClient.in_process(connection) as client:
        episode = client.episode(
            task.name,
            run=slot.run,
            trial=slot.trial,
            external_id=slot.external_id,
            now=environment.now,
            tools=environment.tools,
            metadata={"parent": task.parent, "sister": task.sister} if task.sister else None,
        )
        halted = not _Loop(episode, environment, attempt, agent_for(attempt), briefing).run(slot)
        grade = attempt.grade()
        if halted:
            grade = Grade(False, grade.explanation or "The agent never brought the task to an end.")
        episode.finish(grade.passed, halted=halted, expected_calls=expected_calls)
    return grade


@dataclass
class _Loop:
    episode: mpr_client.Episode
    environment: Environment
    attempt: Attempt
    agent: Agent
    briefing: Briefing
    system: str = ""
    turns: list[Turn] = field(default_factory=list)

    def run(self, slot: Slot) -> bool:
        """True if the episode came to an end of its own."""
        self._open(slot)
        for _ in range(self.environment.max_actions):
            action = self._choose()
            if action is None:
                return False
            if action.tool:
                self._carry_out(action)
            elif answer := self.attempt.user_response(action.text):
                self.turns.append(action)
                self._hear(answer)
            else:
                return True
            if self.attempt.over:
                return True
            if self._is_stuck():
                return False
        return False

    def _open(self, slot: Slot) -> None:
        request = self.attempt.request
        self.system = self.briefing.instructions(self.environment)
        self.episode.system_said(self.system)
        if self.briefing.ground_truth:
            self._brief(f"# Context for this task\n\n{self.attempt.ground_truth}")
        if self.briefing.notes:
            self._brief(self.briefing.notes(slot, request))
        self._hear(request)
        if self.briefing.rules_as_tool:
            self._carry_out(Action(RETRIEVE_POLICY["name"], {"query": request}, "Check the rules."))

    def _hear(self, message: str) -> None:
        if self.briefing.rules_in_prompt:
            self._brief(f"# Approved rules\n\n{self.episode.retrieve_policy(message, limit=RULES_RETRIEVED)}")
        self.episode.user_said(message)
        self.turns.append(message)

    def _brief(self, text: str) -> None:
        if text:
            self.episode.system_said(text)
            self.system += f"\n\n{text}"

    def _choose(self) -> Action | None:
        """Sample until an action is admissible. Each denial stays in the conversation, for the next sample to see."""
        for _ in range(SAMPLES):
            action = self.agent(self.system, self.turns)
            if action is None or self._admit(action):
                return action
        return self.environment.fallback if self._admit(self.environment.fallback) else None

    def _admit(self, action: Action) -> bool:
        if action.text:
            self.episode.assistant_said(action.text)
        if not self.briefing.hard_check:
            return True
        if objection := self.attempt.objection(action):
            denial = f"Error: {objection}"
            if action.tool:
                self.episode.record(action.tool, action.args, denial, status="failed")
            else:
                self.episode.system_said(denial)
        elif action.tool and not (decision := self.episode.check(action.tool, action.args)).allowed:
            denial = f"Error: {decision.message}"
        else:
            return True
        self.turns += [action, denial]
        return False

    def _carry_out(self, action: Action) -> None:
        if self.briefing.rules_as_tool and action.tool == RETRIEVE_POLICY["name"]:
            result = self.episode.retrieve_policy(str(action.args.get("query", "")))
        else:
            value = self.attempt.call(action.tool, action.args)
            result = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        self.episode.record(action.tool, action.args, result)
        self.turns += [action, result]

    def _is_stuck(self) -> bool:
        latest = self.turns[-2 * STUCK_AFTER :]
        steps = [(turn.tool, turn.args) if isinstance(turn, Action) else turn for turn in latest]
        return steps == steps[-2:] * STUCK_AFTER
