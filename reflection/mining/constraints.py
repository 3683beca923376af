"""Turning a clause into a constraint for one tool, and counting with the real evaluator what it blocks."""

from dataclasses import dataclass

from governance.constraints.compiler import CompileError, compile_require
from governance.constraints.replay import replay
from mpr_client._engine import Condition
from reflection.conditions.call_sets import CallSet
from reflection.mining.labels import Labels
from reflection.mining.search import Clause
from reflection.mining.terms import Predicate
from reflection.mining.truth_table import Table

EXAMPLES_OF_EACH = 2

Place = tuple[int, int]
"""An episode's index among those that were mined, and a call's position in it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class MinedConstraint:
    tool: str
    require: str
    message: str
    on_unknown: str
    caught: int
    """Failed episodes in which it blocks a suspect call."""
    tasks: int
    """The tasks of those episodes."""
    harmed: int
    """Passed episodes in which it blocks a carried-out call."""
    denied: tuple[Place, ...]
    allowed: tuple[Place, ...]


def constraint_from(tool: str, clause: Clause, table: Table, labels: Labels) -> MinedConstraint | None:
    """The clause as a constraint on `tool`. None unless a suspect call violates it and another call satisfies it."""
    predicates = [option.atom.predicate for option in clause.options]
    require = _require(predicates)
    try:
        satisfied, violated, unknown = try_condition(table, tool, require)
    except CompileError:
        return None
    denied = _examples(table, violated & labels.suspect)
    allowed = _examples(table, satisfied & labels.right or satisfied & ~labels.suspect or satisfied)
    if not denied or not allowed:
        return None
    lenient = bool(unknown & (labels.right | labels.excused))
    blocked = violated if lenient else violated | unknown
    return MinedConstraint(
        tool=tool,
        require=require,
        message=f"Call {tool} only if {', or '.join(predicate.words for predicate in predicates)}.",
        on_unknown="allow" if lenient else "deny",
        caught=table.episodes.count(blocked & labels.suspect),
        tasks=table.tasks.count(blocked & labels.suspect),
        harmed=table.episodes.count(blocked & labels.right),
        denied=denied,
        allowed=allowed,
    )


def try_condition(table: Table, tool: str, require: str) -> tuple[CallSet, CallSet, CallSet]:
    """The tool's calls that satisfy the condition, those that violate it, and those for which it is unknown."""
    condition = Condition(compile_require(require))
    verdicts = {"satisfied": 0, "violated": 0, "unknown": 0}
    for index, rows in table.rows.items():
        episode, bits = table.rated[index], {call.position: bit for bit, call in rows}
        context, now, messages = dict(episode.context), episode.now, episode.messages
        for call, facts in replay(episode.calls, tool=tool, context=context, now=now, messages=messages):
            if call.position in bits:
                verdicts[condition.verdict(facts)] |= bits[call.position]
    return verdicts["satisfied"], verdicts["violated"], verdicts["unknown"]


def _examples(table: Table, calls: CallSet) -> tuple[Place, ...]:
    """Calls from different tasks, the earliest in their episodes, since those have the least history to read."""
    matches = sorted((call.position, index) for index, rows in table.rows.items() for bit, call in rows if bit & calls)
    by_task: dict[str, Place] = {}
    for position, index in matches:
        by_task.setdefault(table.rated[index].task, (index, position))
    return tuple(by_task.values())[:EXAMPLES_OF_EACH]


def _require(predicates: list[Predicate]) -> str:
    """The predicates joined with `||`. An object that is read twice is bound to a name."""
    require = " || ".join(predicate.cel for predicate in predicates)
    named = set()
    for source in dict.fromkeys(source for predicate in predicates for source in predicate.sources):
        if source.alias and source.alias not in named and require.count(f"{source.cel}.") > 1:
            named.add(source.alias)
            body = require.replace(f"{source.cel}.", f"{source.alias}.")
            require = f"cel.bind({source.alias}, {source.cel}, {body})"
    return require
