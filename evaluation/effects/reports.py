"""Reports on rules' effects: one rule's periods side by side, and the rules that need attention."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from evaluation.effects.periods import Period, pruned_until, timelines
from evaluation.effects.recounts import counted_revision
from evaluation.models import Effect, Recount, StaleShard
from evaluation.reports.metrics import wilson_interval
from governance.confidence import NOMINATE_AFTER
from governance.models import Flag, Proposal
from memory.models import JobState, Mode, Project, Rule, RuleVersion

FEWEST_EPISODES = 10
RECENT = timedelta(days=30)

NextStep = Literal["review", "reword", "constrain", "wait", "read_passed", "enforce", "connect", "explain"]


class Rate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, count: int, total: int) -> "Rate":
        return cls(count / total, *wilson_interval(count / total, total))

    def is_below(self, other: "Rate") -> bool:
        """Whether Newcombe's 95% interval of the difference lies under zero."""
        return other.value - self.value > math.hypot(other.value - other.low, self.high - self.value)


@dataclass(frozen=True)
class Row:
    period: Period
    counts: Effect

    @property
    def rate(self) -> Rate | None:
        """How often the mistake ran, with its 95% interval. None where the episodes are too few."""
        return Rate.of(self.counts.ran, self.counts.episodes) if self.counts.episodes >= FEWEST_EPISODES else None

    @property
    def blocks(self) -> int:
        """The episodes in which this version blocked a call, and that show what followed."""
        is_enforced = self.period.is_active and self.period.version and self.period.version.mode == Mode.ENFORCED
        return self.counts.corrected + self.counts.gave_up + self.counts.retried if is_enforced else 0


@dataclass(frozen=True)
class RuleReport:
    rows: list[Row]
    """Oldest first. Empty until the rule has been counted since it last changed."""
    is_behind: bool
    error: str
    pruned_until: datetime | None = None

    @property
    def current(self) -> Row:
        return next(row for row in reversed(self.rows) if row.period.is_active)

    @property
    def baseline(self) -> Row | None:
        """The last period before the current version's that has enough episodes."""
        return next((row for row in reversed(self.rows[: self.rows.index(self.current)]) if row.rate), None)

    @property
    def change(self) -> Literal["lower", "higher", "unclear", "unexamined"] | None:
        now, then = self.current, self.baseline
        if not (now.rate and then and then.rate):
            return None
        less, more = sorted((now.rate, then.rate))
        if not less.is_below(more):
            return "unclear"
        counts, latest = (now if less == now.rate else then).counts, self.rows[-1].period.version
        # Passes count unread and failures do not, so a rate from feedback falls when people merely stop looking.
        unread = 0 if latest and latest.constraint else counts.left_out
        if not Rate.of(counts.ran + unread, counts.episodes + unread).is_below(more):
            return "unexamined"
        return "lower" if less == now.rate else "higher"

    @property
    def last_blocks(self) -> Row | None:
        return next((row for row in reversed(self.rows) if row.blocks), None)

    @property
    def left_out(self) -> int:
        return sum(row.counts.left_out for row in self.rows)

    @property
    def undated(self) -> int:
        return sum(row.counts.undated for row in self.rows)


class Item(NamedTuple):
    """A rule that needs attention. `proposal` is an open one that would change it."""

    version: RuleVersion
    counts: Effect
    step: NextStep
    proposal: int | None


def report_on_rule(rule: Rule) -> RuleReport:
    project = rule.project
    periods = timelines(project, [rule.pk])[rule.pk].periods
    newest = Recount.objects.filter(project=project).order_by("pk").last()
    error = newest.error if newest and newest.state == JobState.FAILED else ""
    if periods[-1].revision > counted_revision(project):
        return RuleReport([], True, error)
    rows = _rows(periods, Effect.objects.filter(rule=rule))
    return RuleReport(rows, StaleShard.objects.filter(project=project).exists(), error, pruned_until(project))


def became_rarer(project: Project, *, limit: int) -> list[RuleReport]:
    """The active rules whose mistake has become rarer, the last changed first."""
    counted = _current(project).filter(episodes__gte=FEWEST_EPISODES)
    had_mistakes = project.effects.filter(rule__in=counted.values("rule"), episodes__gte=FEWEST_EPISODES, ran__gt=0)
    rules, effects = set(had_mistakes.values_list("rule", flat=True)), defaultdict(list)
    for each in project.effects.filter(rule__in=rules):
        effects[each.rule_id].append(each)
    found = sorted(timelines(project, rules).values(), key=lambda each: -each.latest.published_in)
    reports = (RuleReport(_rows(each.periods, effects[each.latest.rule_id]), False, "") for each in found)
    return [each for each in reports if each.change == "lower"][:limit]


def _rows(periods: list[Period], effects: Iterable[Effect]) -> list[Row]:
    by_period = {(each.version_id, each.expired): each for each in effects}
    return [Row(period, by_period.get(period.key) or Effect()) for period in periods]


def still_broken(project: Project, *, limit: int) -> list[Item]:
    """The active rules that agents lately broke or retried after a block, except those ready to enforce."""
    broken = _current(project).filter(last_at__gte=timezone.now() - RECENT).exclude(_has_earned())
    return _items(broken.order_by("-ran", "-retried", "rule")[:limit], earned=False)


def ready_to_enforce(project: Project, *, limit: int) -> list[Item]:
    return _items(_current(project).filter(_has_earned()).order_by("-ran", "rule")[:limit], earned=True)


def _current(project: Project) -> QuerySet[Effect]:
    proposals = Proposal.objects.filter(rule=OuterRef("rule"), state=Proposal.State.OPEN).order_by("-pk")
    effects = project.effects.filter(version__isnull=False, version__retired_in=None).select_related("version")
    return effects.annotate(proposal=Subquery(proposals.values("pk")[:1]))


def _has_earned() -> Q:
    """Whether a shadow rule saw enough episodes, caught several failed ones and no passed one, and is undisputed."""
    disputes = Flag.objects.filter(rule=OuterRef("rule"), kind=Flag.Kind.WRONG_BLOCK, settled_at=None)
    record = Q(episodes__gte=FEWEST_EPISODES, ran_in_failed__gte=NOMINATE_AFTER, ran_in_passed=0)
    return Q(version__mode=Mode.SHADOW) & record & Q(~Exists(disputes))


def _items(effects: QuerySet[Effect], *, earned: bool) -> list[Item]:
    items = []
    for counts in effects:
        assert counts.version
        proposal = vars(counts)["proposal"]
        step = "review" if proposal else "enforce" if earned else _next_step(counts.version, counts)
        items.append(Item(counts.version, counts, step, proposal))
    return items


def _next_step(version: RuleVersion, counts: Effect) -> NextStep:
    if version.mode == Mode.ENFORCED:
        return "connect" if counts.ran else "explain"
    if version.mode == Mode.SHADOW:
        return "read_passed" if counts.ran_in_passed else "wait"
    return "constrain" if counts.ran > counts.ran_without_call else "reword"
