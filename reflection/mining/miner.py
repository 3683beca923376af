"""Finds the constraints that separate failed episodes from passed ones. It needs no model and no database."""

from collections.abc import Sequence

from memory.tools.effects import BY_NAME, Effects
from memory.tools.names import name_words
from reflection.conditions.episodes import RatedEpisode
from reflection.mining.constraints import MinedConstraint, constraint_from
from reflection.mining.guidance import Guidance
from reflection.mining.labels import Labeller
from reflection.mining.search import Thresholds
from reflection.mining.search_spaces import search_spaces
from reflection.mining.truth_table import Table
from reflection.mining.validation import SearchSetup, cross_validated, significant

THRESHOLDS = Thresholds(tasks=3, right_tasks=5, exception_tasks=2, precision=0.8, score=0.0)
# A tool that hands the task to a person is the way out that a blocked agent must keep.
HANDOVER_WORDS = frozenset({"escalate", "handoff", "handover", "human"})


def mine(episodes: Sequence[RatedEpisode], effects: Effects = BY_NAME) -> list[MinedConstraint]:
    """The constraints that pass both validations, the best supported first. The result is deterministic."""
    guidance = Guidance.from_instructions(episodes)
    table = Table(episodes, acting_tools(episodes, effects), guidance, min_tasks=THRESHOLDS.tasks, effects=effects)
    setup = SearchSetup(table, list(search_spaces(table, guidance)), Labeller(table), THRESHOLDS)
    labels = setup.labeller.label([episode.passed for episode in episodes])
    clauses = cross_validated(setup, significant(setup, setup.best_clauses(labels)), labels)
    mined = [constraint_from(tool, clause, table, labels) for clause in clauses for tool in clause.space.tools]
    return [each for each in mined if each and each.caught > each.harmed]


def acting_tools(episodes: Sequence[RatedEpisode], effects: Effects = BY_NAME) -> set[str]:
    """The called tools that are worth constraining. Blocking a read-only call protects nothing."""
    called = {call.tool for episode in episodes for call in episode.calls}
    return {tool for tool in called if not effects.is_read_only(tool) and HANDOVER_WORDS.isdisjoint(name_words(tool))}
