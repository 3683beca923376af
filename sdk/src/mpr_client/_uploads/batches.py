"""Packs waiting decisions and episodes into request bodies of bounded size."""

import json
import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from json.encoder import encode_basestring_ascii as quoted
from typing import Any

from mpr_client._engine import Decision, to_json_value
from mpr_client._recording.transcript import RecordedCall, Recording

BATCH_DECISIONS = 1000
BATCH_EPISODES = 100
BATCH_BYTES = 512 * 1024
LOGGED_ARGUMENT_BYTES = 256 * 1024
_SURELY_SHALLOW = 32

_to_strict_json = json.JSONEncoder(allow_nan=False, check_circular=False).encode

LoggedCheck = tuple[Decision, RecordedCall, str | None, float]
"""The decision, its call, the episode's external id, and the time."""


@dataclass(frozen=True, slots=True)
class Batch:
    kind: str
    """Either "decisions" or "episodes"."""
    size: int
    body: bytes

    @property
    def is_empty(self) -> bool:
        return self.body == b"[]"


def pack_episodes(waiting: deque[Recording], drop: Callable[[int, str], None]) -> Batch:
    """An episode larger than a batch travels alone, and one that is not JSON is dropped, so that it costs no other."""
    parts: list[bytes] = []
    length = 0
    while waiting and len(parts) < BATCH_EPISODES and length < BATCH_BYTES:
        try:
            part = waiting[0].to_json()
        except Exception as error:  # The short form of unreadable arguments runs their own code.
            drop(1, f"An episode cannot be written as JSON: {error}")
        else:
            length += len(part)
            if parts and length >= BATCH_BYTES:
                break
            parts.append(part)
        waiting.popleft()
    return Batch("episodes", len(parts), b"[%b]" % b",".join(parts))


class DecisionPacker:
    """Writes JSON by hand, since json.dumps on each decision makes an allowed check cost half as much again."""

    def __init__(self) -> None:
        self._prefix = os.urandom(12).hex()
        self._numbers = count(1)

    def pack(self, waiting: deque[LoggedCheck], retrieved: list[int]) -> Batch:
        parts: list[str] = []
        length = 0
        last_decision, outcome, satisfied = None, "", True
        last_second, clock = None, ""
        while waiting and len(parts) < BATCH_DECISIONS and length < BATCH_BYTES:
            decision, call, episode, at = waiting.popleft()
            if decision is not last_decision:
                last_decision = decision
                outcome, satisfied = _outcome(decision)
            second = int(at)
            if second != last_second:
                last_second, clock = second, f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%S}"
            place = f',"episode":{quoted(episode)},"call_id":{quoted(call.id)}' if episode else ""
            part = (
                f'{{"id":"{self._prefix}-{next(self._numbers)}","tool":{quoted(call.tool)}{place},'
                f'"at":"{clock}.{int((at - second) * 1e6):06}Z",{outcome}{"" if satisfied else _arguments(call.args)}}}'
            )
            parts.append(part)
            length += len(part)
        body = f'{{"decisions":[{",".join(parts)}],"retrieved":{json.dumps(retrieved)}}}'
        return Batch("decisions", len(parts), body.encode())


def _outcome(decision: Decision) -> tuple[str, bool]:
    results = []
    satisfied = True
    for result in decision.results:
        satisfied = satisfied and result.verdict == "satisfied"
        results.append(
            f'{{"rule":{result.rule},"version":{result.version},"mode":{quoted(result.mode)},'
            f'"verdict":"{result.verdict}","message":{quoted(result.message)},'
            f'"blocks":{"true" if result.blocks else "false"}}}'
        )
    hold = f',"hold":{{"id":{decision.hold.id}}}' if decision.hold else ""
    return f'"revision":{decision.revision},"results":[{",".join(results)}]{hold}', satisfied


def _arguments(args: Any) -> str:
    """A decision's `args` member. It is empty where they could get the batch refused: the episode still has them."""
    try:
        text = _to_strict_json(args)
        if text.count("{") + text.count("[") > _SURELY_SHALLOW:
            to_json_value([[[args]]])  # Raises if they are too deep at their place in the body.
    except (TypeError, ValueError):
        return ""
    return f',"args":{text}' if len(text) <= LOGGED_ARGUMENT_BYTES else ""
