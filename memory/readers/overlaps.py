"""Finds records that overlap: a request whose client has trimmed its history, and episodes that share calls."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from memory.episodes.records import EpisodeRecord, Message
from memory.episodes.transcripts import calls_in

# A step that ends more conversations than this is a stock phrase, and identifies none of them.
_COMPARED = 20
_UNIQUE_ID_CHARACTERS = 16
_SHARES_CALLS = "Some of its calls are also in an earlier episode of this import, and count in both."


class StepDigest(NamedTuple):
    digest: int
    number: int
    is_unique: bool
    """It has a call with a unique id."""


class Overlap(NamedTuple):
    earlier: int
    """The record that is continued."""
    steps: int
    """The number of the later record's step with which the earlier one ends."""


class SharedCalls:
    """Warns of an episode that has a call of an earlier one."""

    def __init__(self) -> None:
        self._owners: dict[int, object] = {}

    def check(self, episode: EpisodeRecord, identity: object) -> None:
        ids = [hash(call_id) for message in episode.messages for call_id in unique_ids(message)]
        if {self._owners.setdefault(call_id, identity) for call_id in ids} - {identity}:
            episode.warnings.append(_SHARES_CALLS)


def unique_ids(message: Message) -> list[str]:
    """The ids of a message's calls that are too long for chance to repeat."""
    return [call_id for call_id, *_ in calls_in(message) if len(call_id) >= _UNIQUE_ID_CHARACTERS]


def find_overlaps(records: Mapping[int, Sequence[StepDigest]]) -> dict[int, Overlap]:
    """For each record that repeats the end of exactly one other, that one. The records are all different."""
    endings = defaultdict(list)
    for number, steps in records.items():
        if steps:
            endings[steps[-1].digest].append(number)
    overlaps: dict[int, Overlap] = {}
    for number, steps in records.items():
        for end in reversed(range(1, len(steps))):
            ended = endings.get(steps[end - 1].digest, [])
            fitting = (
                [each for each in ended if _ends_with(records[each], steps[:end])] if len(ended) <= _COMPARED else []
            )
            if len(fitting) == 1 and not _leads_to(number, fitting[0], overlaps):
                overlaps[number] = Overlap(fitting[0], steps[end - 1].number)
                break
    return overlaps


def _ends_with(earlier: Sequence[StepDigest], history: Sequence[StepDigest]) -> bool:
    """Whether a history, after any opening that it shares with an earlier record, is that record's end."""
    shared = sum(1 for _ in takewhile(bool, (a.digest == b.digest for a, b in zip(earlier, history, strict=False))))
    rest, kept = [step.digest for step in earlier[shared:]], [step.digest for step in history[shared:]]
    if not {step.digest for step in history[shared:] if step.is_unique}.isdisjoint(rest):
        return True
    return len(kept) > 1 and rest[-len(kept) :] == kept


def _leads_to(target: int, number: int, overlaps: dict[int, Overlap]) -> bool:
    while number != target and number in overlaps:
        number = overlaps[number].earlier
    return number == target
