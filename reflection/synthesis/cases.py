"""The calls that a lesson's conditions are judged on: a sample of the recorded ones, and its examples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from governance.constraints.replay import example_from, facts_from
from memory.episodes.records import Call
from memory.models import Outcome
from mpr_client._engine import Facts, ParsedResult, covers
from mpr_client._engine.values import UnknownError
from reflection.conditions.call_sets import CallSet, Groups, union
from reflection.conditions.sample import SampledEpisode, load_tool_sample
from reflection.synthesis.lessons import CallJson, Lesson, RecordedExample
from reflection.synthesis.programs import compiled

CALLS_PER_EPISODE = 8
CALLS_PER_FAULT = 40
CALLS_PER_OUTCOME = 200
EXAMPLES_OF_EACH = 2

_FACTS = ("tool", "args", "history", "context", "user_message", "now")


@dataclass(slots=True, eq=False)
class CallCase:
    """One call with its facts. Results are parsed, so that a value in them can be read and changed."""

    call: dict[str, Any]
    facts: Facts
    episode: int | None = None
    position: int = 0

    def changed_to(self, call: dict[str, Any]) -> "CallCase":
        if call["history"] is not self.call["history"]:
            return CallCase(call, facts_from(call), self.episode)
        facts = facts_from(call | {"history": None})
        facts.history = self.facts.history
        return CallCase(call, facts, self.episode)

    def seen(self, key: str, value: object, tool: str | None = None) -> dict[str, Any] | None:
        try:
            return self.facts.history.seen(key, value, tool) if isinstance(value, str | int | float) else None
        except UnknownError:
            return None


class LabelledCases:
    """A lesson's cases, and the sets that label them. Each case has one bit, so a set of cases is an integer."""

    def __init__(self, lesson: Lesson) -> None:
        self.tool, self.scope = lesson.tool, lesson.scope
        self.cases: dict[CallSet, CallCase] = {}
        self.episodes = Groups()
        self.faults: list[CallSet] = []
        """For each episode in evidence, its calls of which at least one was wrong."""
        self.of_outcome: defaultdict[str, CallSet] = defaultdict(int)
        """The calls that were carried out in the other episodes."""
        self.answered_as: defaultdict[str, CallSet] = defaultdict(int)
        """The examples that are recorded calls, by their episode's outcome."""
        self.overruled: list[int] = []
        """Passed episodes with a call that a person has denied."""
        self._results: dict[str, Any] = {}
        self._next = 0

        self.examples = [self._add([self._case(call)]) for call, _ in lesson.examples]
        self.allowed = union(bit for bit, (_, allow) in zip(self.examples, lesson.examples, strict=True) if allow)
        self.denied = union(self.examples) & ~self.allowed
        self.inherited = union(self.examples[: lesson.inherited])
        self.answers = union(self.examples[lesson.inherited :])
        self.skipped = union(self._add([self._case(call)]) for call in lesson.skipped)
        self._add_episodes(lesson)
        self.faulted = union(self.faults)
        self.passed = self.of_outcome[Outcome.PASSED]
        self.wrong, self.right = self.faulted | self.denied, self.passed | self.allowed
        self.everything = union(self.cases)
        self.recorded = union(bit for bit, case in self.cases.items() if case.episode)

    def among(self, calls: CallSet) -> list[CallCase]:
        return [case for bit, case in self.cases.items() if bit & calls]

    def bits(self, calls: CallSet) -> list[CallSet]:
        return [bit for bit in self.cases if bit & calls]

    def stopped_by(self, require: str) -> CallSet:
        verdict = compiled(require).condition.verdict
        return union(bit for bit, case in self.cases.items() if verdict(case.facts) != "satisfied")

    def satisfying(self, require: str) -> CallSet:
        return self.everything & ~self.stopped_by(require)

    def recorded_examples(self, stopped: CallSet) -> list[RecordedExample]:
        """Examples for the gate, given the calls that a condition stops. Those with the least history come first."""
        unjudged = self.recorded & ~self.faulted & ~self.passed
        allowed = self.passed & ~stopped or (0 if self.allowed else unjudged & ~stopped)
        denied = self.faulted & stopped or (0 if self.denied & stopped else unjudged & stopped)
        return [
            RecordedExample(case.episode or 0, case.position, allow)
            for allow, calls in ((False, denied), (True, allowed))
            for case in sorted(self.among(calls), key=lambda case: case.position)[:EXAMPLES_OF_EACH]
        ]

    def outdated_by(self, places: Sequence[int]) -> CallSet:
        return union(self.examples[place] for place in places if place < len(self.examples)) & self.inherited

    def episode_ids(self, calls: CallSet) -> list[int]:
        return list(dict.fromkeys(case.episode for case in self.among(calls) if case.episode))

    def _add_episodes(self, lesson: Lesson) -> None:
        steps: defaultdict[int, set[int]] = defaultdict(set)
        for episode_id, step in lesson.faults:
            steps[episode_id] |= {step} if step else set()
        faulted, others = load_tool_sample(lesson.project, lesson.scope, evidence=steps)
        allowed = [case.call for case in self.among(self.allowed)]
        for episode in faulted:
            cases = self._recorded(episode, _blamed(episode, self._in_scope(episode))[-CALLS_PER_FAULT:])
            if fault := self._add([case for case in cases if case.call not in allowed]):
                self.faults.append(fault)
        for episode in others:
            if self.of_outcome[outcome := episode.outcome].bit_count() < CALLS_PER_OUTCOME:
                carried_out = [call for call in self._in_scope(episode) if call.status == "ok"]
                cases = self._recorded(episode, carried_out[-CALLS_PER_EPISODE:])
                self.of_outcome[outcome] |= self._add([case for case in cases if not self._is_answered(case, outcome)])

    def _in_scope(self, episode: SampledEpisode) -> list[Call]:
        return [call for call in episode.calls if covers(self.scope, call.tool) and call.args is not None]

    def _is_answered(self, case: CallCase, outcome: str) -> bool:
        """Whether a person has answered for this call, which outranks its episode's outcome. It notes the answer."""
        answers = union(bit for bit in self.examples if self.cases[bit].call == case.call)
        self.answered_as[outcome] |= answers
        if outcome == Outcome.PASSED and answers & self.denied and case.episode:
            self.overruled.append(case.episode)
        return bool(answers)

    def _add(self, cases: Sequence[CallCase]) -> CallSet:
        if not cases:
            return 0
        start, end = self._next, self._next + len(cases)
        self.cases |= {1 << place: case for place, case in enumerate(cases, start)}
        self.episodes.add(start, end)
        self._next = end + 1
        return (1 << end) - (1 << start)

    def _recorded(self, episode: SampledEpisode, calls: list[Call]) -> list[CallCase]:
        around: dict[str, Any] = {"context": dict(episode.context), "now": episode.now, "messages": episode.messages}
        return [self._case(example_from(episode.calls, call, **around), episode.pk, call.position) for call in calls]

    def _case(self, call: CallJson, episode: int | None = None, position: int = 0) -> CallCase:
        facts = {key: call[key] for key in _FACTS if call.get(key) is not None}
        parsed = {"tool": self.tool, **facts, "history": list(self._history(call.get("history") or []))}
        return CallCase(parsed, facts_from(parsed), episode, position)

    def _history(self, items: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for item in items:
            text = item.get("result")
            # A question is served as JSON, which has no such numbers. The evaluator still reads them from the text.
            if not isinstance(text, str) or "NaN" in text or "Infinity" in text:
                yield item
                continue
            if text not in self._results:
                self._results[text] = _read(text)
            yield item | {"result": self._results[text]}


def _read(text: str) -> Any:
    """The parsed result, or its text where parsing would lose something that a check reads."""
    reading = ParsedResult(text)
    return text if reading.failed or reading.beside or reading.value is None else reading.value


def _blamed(episode: SampledEpisode, calls: list[Call]) -> list[Call]:
    """The pinned calls; or else those that were not expected; or else all."""
    pinned = [call for call in calls if episode.pins(call)]
    return pinned or [call for call in calls if not episode.expects(call)] or calls
