"""Which rules may be stale, and why. Nothing here expires a rule: it fills a queue for people."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, F, Max, Q, QuerySet
from django.utils import timezone

from governance.models import Decision, Flag, Hold, Verdict
from memory.models import Mode, Project, Rule, RuleVersion

EXPIRY_WARNING = timedelta(days=14)
LEAST_ALLOWED_HOLDS = 5

REASONS = {
    "review_due": "Past its review date",
    "unused": "Not retrieved or checked",
    "never_fires": "Enforced, and has not blocked",
    "always_allowed": "Perhaps too strict",
    "tool_gone": "Its tool is gone",
    "confidence_spent": "Its confidence is spent",
    **dict(Flag.Kind.choices),
}


@dataclass(frozen=True)
class Reason:
    kind: str
    detail: str
    flag: Flag | None = None

    @property
    def label(self) -> str:
        return str(REASONS[self.kind])


@dataclass(frozen=True)
class StaleRule:
    version: RuleVersion
    reasons: list[Reason]


def stale_rules(project: Project, rule: Rule | None = None) -> list[StaleRule]:
    """The active rules that have a reason to be looked at, least trusted first."""
    now = timezone.now()
    window = timedelta(days=project.unused_after_days)
    versions = RuleVersion.objects.active().filter(project=project).order_by("rule__confidence", "rule_id")
    if rule:
        versions = versions.filter(rule=rule)

    reasons = defaultdict(list)
    for flag in Flag.objects.filter(rule__project=project, settled_at=None).order_by("pk"):
        reasons[flag.rule_id].append(Reason(flag.kind, flag.detail, flag))
    for rule_id, count in _always_allowed(project):
        reasons[rule_id].append(
            Reason("always_allowed", f"People allowed all {count:,} of its holds that they answered.")
        )
    tools = dict(project.tools.values_list("name", "last_seen_at"))
    fired = _last_fired(versions.filter(mode=Mode.ENFORCED, rule__confirmed_at__lt=now - window))
    stale = []
    for version in versions:
        found = [*_own_reasons(version, now, window, fired), *_tool_reasons(version, tools, window)]
        if found := found + reasons[version.rule_id]:
            stale.append(StaleRule(version, found))
    return stale


def expiring_soon(project: Project) -> QuerySet[RuleVersion]:
    soon = RuleVersion.objects.active().filter(project=project, rule__expires_at__lte=timezone.now() + EXPIRY_WARNING)
    return soon.order_by("rule__expires_at")


def flag_rule(rule: Rule, kind: str, detail: str = "", *, other_rule: Rule | None = None) -> Flag:
    """Put a rule in the stale queue, unless the same flag is open already."""
    standing = rule.flags.filter(kind=kind, detail=detail, other_rule=other_rule, settled_at=None).first()
    return standing or rule.flags.create(kind=kind, detail=detail, other_rule=other_rule)


def _last_fired(versions: QuerySet[RuleVersion]) -> dict[int, datetime]:
    unsatisfied = Decision.objects.filter(
        rule__in=versions.values("rule"), verdict__in=[Verdict.VIOLATED, Verdict.UNKNOWN]
    )
    return dict(unsatisfied.values_list("rule").annotate(Max("checked_at")))


def _always_allowed(project: Project) -> Iterator[tuple[int, int]]:
    """The id and count of allowed holds for each rule with no denied hold since it was last changed or renewed."""
    holds = Hold.objects.filter(project=project, created_at__gte=F("rules__confirmed_at")).values_list("rules")
    counts = holds.annotate(
        allowed=Count("pk", filter=Q(answer=Hold.State.ALLOWED)), denied=Count("pk", filter=Q(answer=Hold.State.DENIED))
    )
    return ((rule, allowed) for rule, allowed, denied in counts if allowed >= LEAST_ALLOWED_HOLDS and not denied)


def _own_reasons(
    version: RuleVersion, now: datetime, window: timedelta, fired: dict[int, datetime]
) -> Iterator[Reason]:
    rule = version.rule
    if rule.review_at <= now:
        yield Reason("review_due", f"It was due for review on {rule.review_at:%Y-%m-%d}.")
    if max(rule.confirmed_at, rule.last_used_at or rule.confirmed_at) < now - window:
        yield Reason("unused", f"No agent has retrieved or checked it for {window.days} days.")
    elif version.mode == Mode.ENFORCED and max(rule.confirmed_at, fired.get(rule.pk, rule.confirmed_at)) < now - window:
        yield Reason("never_fires", f"It has blocked nothing for {window.days} days. It may be doing its job.")
    if rule.confidence <= 0:
        yield Reason("confidence_spent", "Reflections have voted it down to 0.")


def _tool_reasons(version: RuleVersion, tools: dict[str, datetime], window: timedelta) -> Iterator[Reason]:
    """Report a rule whose tools went unseen while others were in use. An idle project thus reports none."""
    if not version.tool or not tools:
        return
    lately = max(tools.values()) - window
    if version.rule.confirmed_at < lately and not any(version.covers(name) for name in tools if tools[name] >= lately):
        names = " or ".join(version.scope)
        yield Reason("tool_gone", f"No episode has called or declared {names} for {window.days} days.")
