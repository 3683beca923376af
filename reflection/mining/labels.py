"""Which calls were right, and which may be to blame for a failure."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from reflection.conditions.call_sets import CallSet, union
from reflection.mining.truth_table import Table


@dataclass(frozen=True, slots=True)
class Labels:
    suspect: CallSet
    """Calls of failed episodes that may be at fault: the pinned ones, or else those that are not excused."""
    right: CallSet
    """Carried-out calls of passed episodes."""
    excused: CallSet
    """Calls outside passed episodes that were expected, or that a passed episode of the task made too."""
    passed_count: int
    """Passed episodes, those without a call included."""


class Labeller:
    """Labels a table's calls for given outcomes, so that shuffled outcomes are labelled as the real ones are."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._of_episode = {index: union(bit for bit, _ in rows) for index, rows in table.rows.items()}
        self._expected = self._pinned = self._beside_pinned = 0
        equal_calls: defaultdict[tuple[str, str, str], CallSet] = defaultdict(int)
        for index, rows in table.rows.items():
            episode = table.rated[index]
            if pinned := union(bit for bit, call in rows if episode.pins(call)):
                self._pinned |= pinned
                self._beside_pinned |= self._of_episode[index] & ~pinned
            for bit, call in rows:
                if episode.expected_calls is None:
                    equal_calls[episode.task, call.tool, json.dumps(call.args, sort_keys=True)] |= bit
                elif episode.expects(call):
                    self._expected |= bit
        self._equal_calls = [calls for calls in equal_calls.values() if calls.bit_count() > 1]

    def label(self, outcomes: Sequence[bool | None]) -> Labels:
        """`outcomes` says for each episode whether it passed. None leaves it out."""
        table = self._table
        passed = union(calls for index, calls in self._of_episode.items() if outcomes[index])
        failed = union(calls for index, calls in self._of_episode.items() if outcomes[index] is False)
        missed = union(calls for index, calls in table.missed_in.items() if outcomes[index] is False)
        right = passed & ~table.refused
        known_right = self._expected | union(equal_calls for equal_calls in self._equal_calls if equal_calls & right)
        excused = failed & known_right & ~self._pinned & ~table.refused
        # A call that the tool refused did no harm, unless a person says that it did.
        suspect = failed & (self._pinned | ~(excused | self._beside_pinned | table.refused))
        return Labels(suspect, right, excused | missed, outcomes.count(True))
