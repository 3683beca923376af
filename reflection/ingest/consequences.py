"""Finds the proposals and rules that came from an episode, and the personal details to offer for redaction."""

import re

from django.db.models import Q, QuerySet

from governance.models import Proposal
from memory.models import Episode, RuleVersion
from reflection.llm.masks import EMAIL
from reflection.reflectors.cases import Case

LONG_NUMBER = re.compile(r"[+(]?\d(?:[ ()./-]{0,2}\d){6,18}")
"""A telephone number, a date or an account."""


def proposals_from(episode: Episode) -> QuerySet[Proposal]:
    """The proposals that it is evidence for, that its reflections opened, or that have an example from it."""
    led_to = Q(pk__in=episode.evidence.values("proposal")) | Q(pk__in=episode.reflections.values("proposal"))
    for digest in episode.examples.values_list("digest", flat=True)[:50]:
        led_to |= Q(constraint__contains=digest)
    return episode.project.proposals.filter(led_to).order_by("pk")


def versions_from(episode: Episode) -> QuerySet[RuleVersion]:
    """Every version of the rules that it led to, since a later one may have dropped what an earlier one holds."""
    rules = Q(rule__in=proposals_from(episode).values("rule")) | Q(rule__in=episode.evidence.values("rule"))
    return episode.project.rule_versions.filter(rules).order_by("rule", "-number")


def details_in(episode: Episode) -> list[str]:
    """Names, addresses and long numbers. They are only offered: the admin decides."""
    case = Case(episode, None)
    said = "\n".join([case.user_text, *(feedback.words for feedback in episode.feedback.all())])
    return sorted(case.personal_values | {match[0] for each in (EMAIL, LONG_NUMBER) for match in each.finditer(said)})
