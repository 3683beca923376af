"""Sets of calls as integers, with one bit for each call, so that a search can combine very many of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import or_

CallSet = int


@dataclass(slots=True)
class Groups:
    """Counts the episodes or the tasks that a set of calls touches, in one addition.

    A group's calls are adjacent bits, with a spare bit above them. Adding ones across the group carries into its
    spare bit exactly when one of its calls is in the set.
    """

    ones: int = 0
    spares: int = 0

    def add(self, start: int, end: int) -> None:
        self.ones |= (1 << end) - (1 << start)
        self.spares |= 1 << end

    def count(self, calls: CallSet) -> int:
        return ((calls + self.ones) & self.spares).bit_count()


def union(sets: Iterable[CallSet]) -> CallSet:
    return reduce(or_, sets, 0)
