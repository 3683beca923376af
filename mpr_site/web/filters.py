"""Filters and options that several pages share."""

from typing import Any

from django.db.models import Q, QuerySet

from memory.episodes.symptoms import Kind
from memory.models import JobState, Project
from mpr_site.web.lists import Filter, as_options

NO_SYMPTOM = "none"

BY_JOB_STATE = Filter("state", "Any state", JobState.choices)
BY_SYMPTOM = Filter(
    "symptom",
    "Any symptom",
    [*Kind.choices, (NO_SYMPTOM, "No visible symptom")],
    lambda symptom: Q(symptom="" if symptom == NO_SYMPTOM else symptom),
)


def by_tool(rows: QuerySet[Any], field: str = "tool") -> Filter:
    """Offers the tools that `rows` name."""
    return Filter("tool", "Any tool", as_options(rows.order_by(field).values_list(field, flat=True).distinct()), field)


def run_options(project: Project) -> list[tuple[int, str]]:
    return list(project.runs.order_by("-pk").values_list("pk", "name"))


def tool_names(project: Project) -> QuerySet[Any, str]:
    return project.tools.order_by("name").values_list("name", flat=True)
