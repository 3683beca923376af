"""Symptoms: what an episode's own calls show to have gone wrong, such as a loop or a tool's error."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.db import models

from memory.episodes.records import Call, EpisodeRecord
from memory.models import Episode, ToolCall, Transcript
from memory.text import storable_name
from memory.tools.effects import Effects

AnyCall = Call | ToolCall

LOOP_LENGTH = 3
# Without a bound, very many calls that all differ from the expected ones would take quadratic time.
_CANDIDATES_COMPARED = 50


class Kind(models.TextChoices):
    EXTRA_CALL = "extra_call", "Unexpected call"
    WRONG_ARGUMENTS = "wrong_arguments", "Wrong arguments"
    MISSING_CALL = "missing_call", "Missing call"
    BLOCKED = "blocked", "Blocked call"
    LOOP = "loop", "Loop"
    TOOL_ERROR = "tool_error", "Tool error"
    UNMET_ASSERTION = "unmet_assertion", "Unmet assertion"
    HALTED = "halted", "Halted"


MOST_TELLING_FIRST = list(Kind)


@dataclass(frozen=True)
class Symptom:
    kind: Kind
    tool: str = ""
    step: int | None = None
    detail: str = ""
    """The arguments that differ, the tool's error, or the assertion."""


def find_symptoms(
    calls: Sequence[AnyCall], content: EpisodeRecord | Transcript, effects: Effects, *, halted: bool
) -> list[Symptom]:
    """An episode's symptoms, the most telling first. Those of read-only tools come last."""
    expected, assertions = content.expected_calls, content.assertions
    symptoms = [] if expected is None else _differences(calls, expected, effects)
    repeats: Counter[tuple[str, str]] = Counter()
    for call in calls:
        repeats[call.tool, call.args_text] += 1
        if repeats[call.tool, call.args_text] == LOOP_LENGTH:
            symptoms.append(Symptom(Kind.LOOP, call.tool, call.step))
        if call.status in ("failed", "blocked"):
            kind = Kind.TOOL_ERROR if call.status == "failed" else Kind.BLOCKED
            symptoms.append(Symptom(kind, call.tool, call.step, call.result_text or ""))
    symptoms += [Symptom(Kind.UNMET_ASSERTION, detail=each["text"]) for each in assertions if each["met"] is False]
    if halted:
        symptoms.append(Symptom(Kind.HALTED))
    return sorted(symptoms, key=lambda each: (effects.is_read_only(each.tool), MOST_TELLING_FIRST.index(each.kind)))


def stored_symptoms(
    episodes: Sequence[Episode], effects: Effects
) -> Iterator[tuple[Episode, list[ToolCall], list[Symptom]]]:
    """Each episode with its calls and its symptoms, in two queries."""
    calls_of = defaultdict(list)
    for call in ToolCall.objects.filter(episode__in=episodes).order_by("episode_id", "position"):
        calls_of[call.episode_id].append(call)
    transcripts = Transcript.objects.only("expected_calls", "assertions").in_bulk([each.pk for each in episodes])
    for episode in episodes:
        calls, content = calls_of[episode.pk], transcripts.get(episode.pk, Transcript())
        yield episode, calls, find_symptoms(calls, content, effects, halted=episode.halted)


def group_of(symptoms: Sequence[Symptom], calls: Sequence[AnyCall], effects: Effects) -> tuple[str, str]:
    """An episode's `symptom` and `symptom_tool`. With no symptom, the tool is the last that changed something."""
    if symptoms:
        return symptoms[0].kind.value, storable_name(symptoms[0].tool)
    return "", storable_name(next((call.tool for call in reversed(calls) if not effects.is_read_only(call.tool)), ""))


def match_calls(calls: Sequence[AnyCall], expected_calls: Sequence[dict[str, Any]]) -> list[AnyCall | None]:
    """For each expected call, the equal call that was made, or else the nearest unmatched call of that tool."""
    equals: defaultdict[Hashable, deque[AnyCall]] = defaultdict(deque)
    for call in _made(calls):
        equals[call.tool, _hashable(call.args)].append(call)
    queues = (equals[expected["tool"], _hashable(expected["args"])] for expected in expected_calls)
    matches = [queue.popleft() if queue else None for queue in queues]

    left: defaultdict[str, deque[AnyCall]] = defaultdict(deque)
    for call in _unmatched(calls, matches):
        left[call.tool].append(call)
    for index, expected in enumerate(expected_calls):
        if matches[index] is None and (candidates := left[expected["tool"]]):
            distances = [
                _distance(call.args or {}, expected["args"] or {}) for call in islice(candidates, _CANDIDATES_COMPARED)
            ]
            nearest = distances.index(min(distances))
            matches[index] = candidates[nearest]
            del candidates[nearest]
    return matches


def extra_calls(calls: Sequence[AnyCall], matches: Sequence[AnyCall | None], effects: Effects) -> list[AnyCall]:
    """The calls that were not expected, but for those of read-only tools, which do no harm."""
    return [call for call in _unmatched(calls, matches) if not effects.is_read_only(call.tool)]


def differing(actual: dict[str, Any] | None, expected: dict[str, Any] | None) -> list[str]:
    actual, expected = actual or {}, expected or {}
    return [name for name in expected | actual if actual.get(name, ...) != expected.get(name, ...)]


def _differences(calls: Sequence[AnyCall], expected_calls: list[dict[str, Any]], effects: Effects) -> list[Symptom]:
    matches = match_calls(calls, expected_calls)
    symptoms = []
    for expected, call in zip(expected_calls, matches, strict=True):
        if call is None:
            symptoms.append(Symptom(Kind.MISSING_CALL, expected["tool"]))
        elif call.args != expected["args"]:
            names = ", ".join(differing(call.args, expected["args"]))
            symptoms.append(Symptom(Kind.WRONG_ARGUMENTS, call.tool, call.step, names))
    return symptoms + [Symptom(Kind.EXTRA_CALL, call.tool, call.step) for call in extra_calls(calls, matches, effects)]


def _made(calls: Sequence[AnyCall]) -> list[AnyCall]:
    return [call for call in calls if call.status in ("ok", "pending")]


def _unmatched(calls: Sequence[AnyCall], matches: Sequence[AnyCall | None]) -> list[AnyCall]:
    taken = set(map(id, matches))
    return [call for call in _made(calls) if id(call) not in taken]


def _distance(actual: dict[str, Any], expected: dict[str, Any]) -> int:
    """How many arguments differ, at a cost that does not grow with those of the actual call."""
    return len(actual) + sum(-(actual[name] == value) if name in actual else 1 for name, value in expected.items())


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(inner)) for key, inner in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
