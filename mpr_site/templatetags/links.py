"""Addresses within the current project, the action that a form posts to, and the sidebar."""

from dataclasses import dataclass
from typing import Any

from django import template
from django.middleware.csrf import get_token

from governance.models import Proposal, Role
from memory.episodes.tallies import count_queued
from mpr_site.notifications.events import inbox_of
from mpr_site.web.access import Request
from mpr_site.web.nonces import new_nonce
from mpr_site.web.responses import address
from mpr_site.web.steps import STEPS_PER_PAGE

register = template.Library()


@dataclass(frozen=True)
class Place:
    name: str
    label: str
    icon: str
    key: str = ""
    role: str = Role.QA


SIDEBAR = {
    "": [
        Place("overview", "Overview", "overview", "o"),
        Place("inbox", "Inbox", "bell", "i"),
        Place("queue", "QA queue", "queue", "q"),
        Place("proposals", "Review queue", "proposal", "p"),
        Place("holds", "Holds", "pause", "h"),
        Place("stale", "Stale rules", "clock", "s"),
        Place("feedback", "My feedback", "comment", "f"),
    ],
    "Memory": [
        Place("episodes", "Episodes", "episode", "e"),
        Place("reflections", "Reflections", "reflection"),
        Place("rules", "Rules", "rule", "r", Role.AGENT),
        Place("policies", "Written policies", "document"),
        Place("tools", "Tools", "tool"),
    ],
    "Evidence": [
        Place("backtests", "Backtests", "backtest", "b"),
        Place("decisions", "Decisions", "block", "d"),
        Place("runs", "Runs", "run"),
    ],
    "Project": [
        Place("uploads", "Uploads", "upload", "u"),
        Place("members", "Members", "members", role=Role.ADMIN),
        Place("tokens", "Tokens", "key", role=Role.AGENT),
        Place("deliveries", "Deliveries", "send", role=Role.ADMIN),
        Place("audit", "Audit log", "audit"),
        Place("settings", "Settings", "settings", role=Role.ADMIN),
    ],
}


@register.simple_tag(takes_context=True)
def to(context: template.Context, name: str, /, *arguments: object, **query: Any) -> str:
    return address(context["request"], name, *arguments, **query)


@register.simple_tag(takes_context=True)
def to_step(context: template.Context, episode: int, step: int | None) -> str:
    if not step:
        return address(context["request"], "episode", episode)
    page = address(context["request"], "episode", episode, step=step if step > STEPS_PER_PAGE else None)
    return f"{page}#step-{step}"


@register.inclusion_tag("forms/action.html", takes_context=True)
def action(context: template.Context, name: str) -> dict[str, str]:
    """The hidden inputs with which a form posts to one of its page's actions."""
    return {"name": name, "nonce": new_nonce(context["request"]), "csrf_token": get_token(context["request"])}


@register.simple_tag(takes_context=True)
def sidebar(context: template.Context) -> dict[str, list[dict[str, Any]]]:
    """The places that the actor may open, by section."""
    request: Request = context["request"]
    counts = {}
    if request.actor.has(Role.QA):
        counts["queue"] = count_queued(request.project)
        counts["inbox"] = inbox_of(request.actor).filter(unread=True).count()
        counts["proposals"] = request.project.proposals.filter(state=Proposal.State.OPEN).count()
        counts["holds"] = request.project.holds.waiting().count()
    current = [*request.path.split("/"), ""][3] or "overview"
    return {
        section: [
            {"place": place, "count": counts.get(place.name), "current": place.name == current}
            for place in places
            if request.actor.has(place.role)
        ]
        for section, places in SIDEBAR.items()
    }
