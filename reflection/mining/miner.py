"""Finds the constraints that separate failed episodes from passed ones. It needs no model and no database."""

from collections.abc import Sequence

from memory.tools.effects import BY_NAME, Effects
from memory.tools.names import name_words
from reflection.conditions.episodes import RatedEpisode
from reflection.mining.constraints import Finding, finding_for
from reflection.mining.guidance import Guidance
from reflection.mining.labels import Labeller
from reflection.mining.search import Demands
from reflection.mining.spaces import scopes_of
from reflection.mining.table import Table
from reflection.mining.validation import Study, beyond_chance, confirmed_on_other_tasks

DEMANDS = Demands(tasks=3, right_tasks=5, exception_tasks=2, precision=0.8, score=0.0)
# A tool that hands the task to a person is the way out that a blocked agent must keep.
HANDOVER_WORDS = frozenset({"escalate", "handoff", "handover", "human"})


def mine(episodes: Sequence[RatedEpisode], effects: Effects = BY_NAME) -> list[Finding]:
    """The constraints that are worth a reviewer's time, the best supported first. The same input gives the same."""
    guidance = Guidance.from_instructions(episodes)
    table = Table(episodes, acting_tools(episodes, effects), guidance, min_tasks=DEMANDS.tasks, effects=effects)
    study = Study(table, list(scopes_of(table, guidance)), Labeller(table), DEMANDS)
    labels = study.labeller.label(study.outcomes)
    clauses = confirmed_on_other_tasks(study, beyond_chance(study, study.findings(labels)), labels)
    findings = [finding_for(tool, clause, table, labels) for clause in clauses for tool in clause.scope.tools]
    return [finding for finding in findings if finding and finding.caught > finding.harmed]


def acting_tools(episodes: Sequence[RatedEpisode], effects: Effects = BY_NAME) -> set[str]:
    """The called tools that are worth constraining. Blocking a read-only call protects nothing."""
    called = {call.tool for episode in episodes for call in episode.calls}
    return {tool for tool in called if not effects.is_read_only(tool) and HANDOVER_WORDS.isdisjoint(name_words(tool))}
