"""A rule's confidence and its count of being ignored. They order people's queues, and never change what agents get."""

from django.db.models import F, QuerySet
from django.db.models.functions import Greatest

from governance.models import Proposal
from memory.models import Mode, Project, Rule, RuleVersion

NOMINATE_AFTER = 3


def move_figures(*, rule: Rule, confidence: int = 0, ignored: int = 0) -> None:
    """Add to the rule's two counts. Neither goes below 0, and a confidence of 0 puts it in the stale queue."""
    Rule.objects.filter(pk=rule.pk).update(
        confidence=Greatest(F("confidence") + confidence, 0), ignored_count=Greatest(F("ignored_count") + ignored, 0)
    )


def nominees(project: Project) -> QuerySet[RuleVersion]:
    """The rules to suggest for promotion, since agents keep ignoring them. The most ignored come first."""
    promotions = project.proposals.filter(kind=Proposal.Kind.PROMOTE, state=Proposal.State.OPEN)
    ignored = RuleVersion.objects.active().filter(project=project, rule__ignored_count__gte=NOMINATE_AFTER)
    promotable = ignored.exclude(tool="").exclude(mode=Mode.ENFORCED).exclude(rule__in=promotions.values("rule"))
    return promotable.order_by("-rule__ignored_count", "-rule__confidence", "rule_id")
