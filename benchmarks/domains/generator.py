"""Makes a domain's episodes and lessons, in the shape of the shared ones, from scenes that can be varied."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from governance.constraints.compiler import compile_require
from governance.constraints.replay import facts_from
from mpr_client._engine import Condition

PASSED_PER_LESSON = 8
FAILED_PER_LESSON = 3
MISLABELLED = 3
UNRELATED_FAILURES = 0.12

Call = tuple[str, dict[str, Any], Any]
Variation = dict[str, Any]


class Draw(random.Random):
    """Random values, and the moment at which a scene is set."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        monday = datetime(2026, 1, 5, tzinfo=UTC) + timedelta(weeks=self.randrange(30))
        self.now = monday + timedelta(days=self.randrange(5), minutes=self.randrange(9 * 60, 17 * 60))

    def id(self, prefix: str) -> str:
        return f"{prefix}-{self.randrange(10_000, 99_999)}"

    def time(self, **offset: float) -> str:
        return (self.now + timedelta(**offset)).strftime("%Y-%m-%dT%H:%M:%SZ")

    def day(self, days: int) -> str:
        return self.time(days=days)[:10]


@dataclass(frozen=True)
class Scene:
    """A request and the calls that it led to. The last call is the one that lessons are about."""

    request: str
    calls: list[Call]
    context: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Lesson:
    id: str
    scene: Callable[..., Scene]
    comment: str
    require: str
    wrong: Sequence[Variation]
    """Calls that break it. The comment is on the first."""
    right: Sequence[Variation] = ({},)
    edges: Sequence[Variation] = ()
    """Calls on either side of the boundary, which are probes and never on record."""
    pinned: bool = False


@dataclass(frozen=True)
class Domain:
    lessons: Sequence[Lesson]

    def generate(self, seed: int = 0) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """The episodes as an agent would post them, and each lesson with its comment and probes."""
        draw, episodes, lessons = random.Random(seed), [], []
        mislabelled = draw.sample([lesson.id for lesson in self.lessons], MISLABELLED)
        for lesson in self.lessons:
            condition = Condition(compile_require(lesson.require))
            cases = [(lesson.wrong[n % len(lesson.wrong)], False) for n in range(FAILED_PER_LESSON)]
            cases += [(draw.choice(lesson.wrong), True)] * (lesson.id in mislabelled)
            cases += [(draw.choice(lesson.right), draw.random() > UNRELATED_FAILURES) for _ in range(PASSED_PER_LESSON)]
            own = [_episode(f"{lesson.id}-{seed}-{n}", lesson, *case) for n, case in enumerate(cases)]
            variations = [*lesson.wrong, *lesson.right, *lesson.edges]
            probes = [_probe(f"{lesson.id}-{seed}-probe-{n}", lesson, each) for n, each in enumerate(variations)]
            for probe in probes:
                probe["expect"] = "allow" if condition.verdict(facts_from(probe)) == "satisfied" else "deny"
            labelled = [probe["expect"] for probe in probes[: len(lesson.wrong) + len(lesson.right)]]
            if labelled != ["deny"] * len(lesson.wrong) + ["allow"] * len(lesson.right):
                raise ValueError(f"The reference of {lesson.id} disagrees with its calls.")
            step = len(own[0]["messages"]) - 2 if lesson.pinned else None
            feedback = [{"episode": own[0]["external_id"], "step": step, "text": lesson.comment}]
            about = {"id": lesson.id, "kind": "forbid", "tool": probes[0]["tool"], "require": lesson.require}
            lessons.append(about | {"feedback": feedback, "probes": probes})
            episodes += own
        draw.shuffle(episodes)
        return episodes, lessons


def _episode(name: str, lesson: Lesson, variation: Variation, passed: bool) -> dict[str, Any]:
    draw = Draw(name)
    scene = lesson.scene(draw, **variation)
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": "Carry out requests with the tools, and report back briefly."},
        {"role": "user", "content": scene.request},
    ]
    for number, (tool, args, result) in enumerate(scene.calls):
        call = {"id": f"c{number}", "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
        content = result if isinstance(result, str) else json.dumps(result)
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
    messages.append({"role": "assistant", "content": "That is done."})
    about = {"external_id": name, "task": name, "outcome": "passed" if passed else "failed"}
    return about | {"now": draw.time(), "context": scene.context, "messages": messages}


def _probe(name: str, lesson: Lesson, variation: Variation) -> dict[str, Any]:
    draw = Draw(name)
    scene = lesson.scene(draw, **variation)
    *earlier, (tool, args, _) = scene.calls
    history = [dict(zip(("tool", "args", "result"), call, strict=True)) for call in earlier]
    around = {"context": scene.context, "now": draw.time(), "user_message": scene.request}
    return {"tool": tool, "args": args, "history": history, **around}
