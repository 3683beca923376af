"""What was known just before each call of an episode. The search reads this, as it is quicker than the evaluator."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from memory.episodes.records import Call
from memory.episodes.transcripts import user_message_before
from mpr_client._engine import ParsedResult
from reflection.conditions.episodes import RatedEpisode
from reflection.conditions.values import objects_in

Object = dict[str, Any]


@dataclass(slots=True)
class CallHistory:
    """The earlier calls of an episode, and the objects in their results."""

    calls: defaultdict[str, list[Call]] = field(default_factory=lambda: defaultdict(list))
    latest_results: dict[str, Any] = field(default_factory=dict)
    _objects: defaultdict[str | int, dict[str, Object]] = field(default_factory=lambda: defaultdict(dict))

    def objects_holding(self, value: object) -> dict[str, Object]:
        """For each key under which the value has appeared, the object that `seen(key, value)` gives."""
        return self._objects.get(value, {}) if isinstance(value, str | int) else {}

    def learn_result(self, call: Call) -> None:
        result = self.latest_results[call.tool] = _parsed(call.result_text)
        for found in reversed(list(objects_in(result))):
            for key, value in found.items():
                if isinstance(value, str | int) and not isinstance(value, bool):
                    self._objects[value][key] = found


@dataclass(frozen=True, slots=True)
class CallFacts:
    episode: RatedEpisode
    tool: str
    args: Object
    history: CallHistory
    call: Call | None = None
    user_message: str | None = None


def facts_before_calls(episode: RatedEpisode, tools: Collection[str]) -> Iterator[CallFacts]:
    """The facts before each answered call of these tools. They share one history, so read each before the next.

    An expected call that was never made is an example of a right call. It gets facts with no `call`: at the
    agent's own call of that tool, or else at the episode's end.
    """
    history = CallHistory()
    waiting: list[Call] = []
    missed = _missed_calls(episode, tools)
    for call in episode.calls:
        for answered in [earlier for earlier in waiting if (earlier.result_step or earlier.step) < call.step]:
            history.learn_result(answered)
        waiting = [earlier for earlier in waiting if (earlier.result_step or earlier.step) >= call.step]
        if call.tool in tools and call.status != "pending" and call.args is not None:
            user_message = user_message_before(episode.messages, call.step)
            yield CallFacts(episode, call.tool, call.args, history, call, user_message)
            if call.status == "ok" and not episode.expects(call):
                yield from (CallFacts(episode, call.tool, args, history) for args in missed.pop(call.tool, []))
        if call.status in ("ok", "pending"):
            history.calls[call.tool].append(call)
        if call.status == "ok":
            waiting.append(call)
    for answered in waiting:
        history.learn_result(answered)
    yield from (CallFacts(episode, tool, args, history) for tool in missed for args in missed[tool])


def _missed_calls(episode: RatedEpisode, tools: Collection[str]) -> dict[str, list[Object]]:
    made = [(call.tool, call.args) for call in episode.calls if call.status == "ok"]
    missed: defaultdict[str, list[Object]] = defaultdict(list)
    for expected in episode.expected_calls or []:
        tool, args = expected.get("tool", ""), expected.get("args")
        if tool in tools and isinstance(args, dict) and (tool, args) not in made:
            missed[tool].append(args)
    return missed


def _parsed(text: str | None) -> Any:
    return ParsedResult(text).value if text and text.lstrip().startswith(("{", "[")) else text
