"""A project at a glance: what waits, how the agent is doing, and whether the workers run."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect

from evaluation.effects.reports import became_rarer, ready_to_enforce, still_broken
from governance.access.accounts import recent_resets
from governance.models import Role
from governance.review.permissions import awaiting_author, awaiting_review
from governance.staleness import expiring_soon, stale_rules
from memory.episodes.tallies import count_episodes, count_queued
from memory.jobs import heartbeat
from memory.models import JobState, Project
from mpr_site.web import trends
from mpr_site.web.access import Request, page
from mpr_site.web.lists import count_in_state
from mpr_site.web.responses import address, show
from reflection import llm
from reflection.models import Reflection

NOTICE_ITEMS = 5
RULES_SHOWN = 10


@page(Role.AGENT)
def overview(request: Request) -> HttpResponse:
    actor, project = request.actor, request.project
    if not actor.has(Role.QA):
        return redirect(address(request, "rules"))
    modes = trends.rules_by_mode(project)
    return show(
        request,
        "projects/overview.html",
        episodes=count_episodes(project),
        queued=count_queued(project),
        to_review=project.proposals.filter(awaiting_review(actor)).count(),
        to_mend=project.proposals.filter(awaiting_author(actor)).count(),
        stale=len(stale_rules(project)),
        expiring=expiring_soon(project)[:NOTICE_ITEMS],
        new_tools=project.tools.filter(alert=True).only("name", "project")[:NOTICE_ITEMS],
        reset=recent_resets(project, request.user).first(),
        broken=still_broken(project, limit=RULES_SHOWN + 1),
        earned=ready_to_enforce(project, limit=RULES_SHOWN + 1),
        rarer=became_rarer(project, limit=RULES_SHOWN),
        shown=RULES_SHOWN,
        pass_rate=trends.pass_rate(project),
        failures=trends.failures_by_tool(project),
        blocks=trends.blocks_by_day(project),
        modes=modes,
        rules=sum(modes.values()),
        health=_health(project),
    )


def _health(project: Project) -> dict[str, Any]:
    reflections = Reflection.objects.filter(project=project)
    return {
        "worker": heartbeat.worker_is_alive(),
        "waiting": count_in_state(reflections, JobState.WAITING),
        "failed": count_in_state(reflections, JobState.FAILED),
        "model": settings.MPR_MODEL,
        "last_call": project.model_calls.only("project", "error", "created_at").order_by("-created_at").first(),
        "tokens": llm.tokens_spent_today(project) if settings.MPR_MODEL else 0,
        "embeddings": settings.MPR_EMBEDDINGS,
        "embeddings_problem": heartbeat.problem_of(heartbeat.EMBEDDINGS),
    }
