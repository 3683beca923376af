"""Flagging active rules that duplicate or contradict each other."""

from collections import defaultdict

from governance.models import Flag
from governance.staleness import flag_rule
from memory.database.locks import locked
from memory.models import Project, RuleVersion
from reflection.lessons.comparison import Likeness, compare
from reflection.lessons.neighbours import Neighbour, lesson_of, neighbours_among
from reflection.models import ComparedVersion

VERSIONS_AT_ONCE = 100


def flag_overlapping_rules() -> None:
    """Compare each new version with the rules published before it. That happens once, so a settled flag stays so."""
    waiting = RuleVersion.objects.active().filter(compared=None).order_by("pk")
    by_project = defaultdict(list)
    for version in waiting[:VERSIONS_AT_ONCE]:
        by_project[version.project_id].append(version)
    for project in Project.objects.filter(pk__in=by_project):
        active = list(RuleVersion.objects.active().filter(project=project))
        for version in by_project[project.pk]:
            earlier = [other for other in active if other.pk < version.pk]
            overlaps = [] if _keeps_compared_words(version) else _overlaps(version, earlier)
            with locked(project):
                if ComparedVersion.objects.get_or_create(version=version)[1]:
                    for overlap in overlaps:
                        _flag(version, overlap)


def _keeps_compared_words(version: RuleVersion) -> bool:
    """Whether the previous version had the same words and was compared, so that a promotion raises no old flag."""
    previous = version.rule.versions.filter(retired_in=version.published_in).exclude(compared=None).first()
    return previous is not None and previous.text == version.text


def _overlaps(version: RuleVersion, earlier: list[RuleVersion]) -> list[Neighbour]:
    """The earlier rules that it repeats or contradicts. Other tools' rules are skipped, as they may share a passage."""
    others = [other for other in earlier if other.tool == version.tool or not (other.tool and version.tool)]
    near = neighbours_among(others, lesson_of(version), tool=version.tool)
    return [each for each in near if each.comparison.is_conflict or _is_duplicate(version, each)]


def _is_duplicate(version: RuleVersion, other: Neighbour) -> bool:
    """Whether either rule says all that the other does. Between a tool's rule and a conversation rule, both must."""
    back = compare(lesson_of(other.subject), lesson_of(version), tool=version.tool)
    holds = [comparison.likeness == Likeness.SAME for comparison in (other.comparison, back)]
    return any(holds) if other.subject.tool == version.tool else all(holds)


def _flag(version: RuleVersion, overlap: Neighbour) -> None:
    other = overlap.version
    if other is None or RuleVersion.objects.active().filter(pk__in=[version.pk, other.pk]).count() < 2:
        return
    if overlap.comparison.is_conflict:
        kind, detail = Flag.Kind.CONTRADICTION, f"It contradicts {other.rule}. {overlap.comparison.why}"
    else:
        kind, detail = Flag.Kind.DUPLICATE, f"It says what {other.rule} says."
    flag_rule(version.rule, kind, detail, other_rule=other.rule)
