"""The periods of a rule's life, and the one in which an episode ran."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from memory.models import Project, RuleVersion


class Period(NamedTuple):
    """A stretch of a rule's life from a revision and a time: before it existed, under a version, or expired."""

    revision: int
    start: datetime
    version: RuleVersion | None = None
    expired: bool = False

    @property
    def key(self) -> tuple[int | None, bool]:
        return self.version.pk if self.version else None, self.expired

    @property
    def is_active(self) -> bool:
        return self.version is not None and not self.expired


BEFORE = Period(0, datetime.min.replace(tzinfo=UTC))


class Placement(NamedTuple):
    period: Period
    at: datetime
    undated: bool = False


@dataclass(frozen=True)
class Timeline:
    latest: RuleVersion
    periods: list[Period]
    """Oldest first."""

    def place(self, *, revision: int | None, clock: datetime | None, arrived: datetime) -> Placement:
        """The period in which an episode ran: by its bundle's revision, else by its clock, else by its arrival."""
        if revision is not None:
            period = next((each for each in reversed(self.periods) if each.revision <= revision), BEFORE)
            # A revision that was published after the episode arrived is another project's.
            if period.start <= arrived:
                return Placement(period, arrived)
        at = min(clock or arrived, arrived)
        period = self.at(at)
        return Placement(period, at, undated=clock is None and period is not BEFORE)

    def at(self, moment: datetime) -> Period:
        return next(each for each in reversed(self.periods) if each.start <= moment)


def pruned_until(project: Project) -> datetime | None:
    """The time up to which episodes were pruned. Mostly failures remain from then, which would skew rates."""
    events = project.audit_events.filter(subject=f"project {project.slug}", action="project.pruned")
    pruned = filter(None, events.values_list("after", flat=True))
    return max((datetime.fromisoformat(each["before"]) for each in pruned if each["episodes"]), default=None)


def timelines(project: Project, rules: Collection[int] | None = None) -> dict[int, Timeline]:
    """The timeline of each of these rules, or of all the project's, by the rule's id."""
    versions = project.rule_versions.all() if rules is None else project.rule_versions.filter(rule__in=rules)
    by_rule = defaultdict(list)
    for version in versions.order_by("number"):
        by_rule[version.rule_id].append(version)
    subjects = [f"rule {rule}" for rule, own in by_rule.items() if own[0].retired_in]
    expiries = project.audit_events.filter(subject__in=subjects, action="rule.expired")
    expired_at = {(event.subject, event.after["revision"]): event.at for event in expiries}

    found = {}
    for rule, own in by_rule.items():
        periods = [BEFORE]
        for version in own:
            periods.append(Period(version.published_in, version.created_at, version))
            if version.retired_in and (end := expired_at.get((f"rule {rule}", version.retired_in))):
                periods.append(Period(version.retired_in, end, version, expired=True))
        found[rule] = Timeline(own[-1], periods)
    return found
