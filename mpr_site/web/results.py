"""What a constraint did: in a backtest on recorded episodes, and in agents' live checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from governance.backtests import explain_blocks
from governance.models import Backtest, Decision, Verdict
from memory.models import JobState, Outcome, RuleVersion
from mpr_site.web.lists import bounded_count

BLOCKS_SHOWN = 5
DECISIONS_SHOWN = 5
UNSATISFIED = (Verdict.VIOLATED, Verdict.UNKNOWN)
OUTCOME_ORDER = (Outcome.PASSED, Outcome.UNRATED, Outcome.FAILED)


@dataclass(frozen=True)
class BacktestResult:
    """`blocks` are the ones to show, each with its call and cause. `more` counts the rest."""

    backtest: Backtest
    blocks: Sequence[dict[str, Any]] = ()
    more: int = 0


@dataclass(frozen=True)
class LiveResult:
    counts: dict[str, str]
    recent: list[Decision]

    @property
    def is_empty(self) -> bool:
        return set(self.counts.values()) == {"0"}


def blocks_of(backtest: Backtest) -> list[dict[str, Any]]:
    """The blocked calls. Those in passed episodes come first, since they are the likely false positives."""
    return sorted(backtest.blocked, key=lambda block: OUTCOME_ORDER.index(block["outcome"]))


def backtest_result(backtest: Backtest, shown: Sequence[dict[str, Any]] | None = None) -> BacktestResult:
    if backtest.state != JobState.DONE:
        return BacktestResult(backtest)
    shown = blocks_of(backtest)[:BLOCKS_SHOWN] if shown is None else shown
    more = len(backtest.blocked) - len(shown)
    return BacktestResult(backtest, explain_blocks(backtest, shown), more)


def live_result(version: RuleVersion) -> LiveResult:
    """The checks made by the versions of this rule that have this one's condition."""
    versions = RuleVersion.objects.filter(rule=version.rule_id).values_list("number", "constraint")
    require = version.constraint["require"]
    numbers = [number for number, constraint in versions if constraint and constraint["require"] == require]
    decisions: QuerySet[Decision] = Decision.objects.filter(rule=version.rule_id, version__in=numbers)
    newest = (
        decision
        for verdict in UNSATISFIED
        for decision in decisions.filter(verdict=verdict).defer("args").order_by("-pk")[:DECISIONS_SHOWN]
    )
    return LiveResult(
        counts={verdict: bounded_count(decisions.filter(verdict=verdict)) for verdict in Verdict.values},
        recent=sorted(newest, key=lambda decision: -decision.pk)[:DECISIONS_SHOWN],
    )
