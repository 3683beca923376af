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
class Link:
    name: str
    label: str
    icon: str
    key: str = ""
    role: str = Role.QA


SIDEBAR = {
    "": [
        Link("overview", "Overview", "overview", "o"),
        Link("inbox", "Inbox", "bell", "i"),
        Link("queue", "QA queue", "queue", "q"),
        Link("proposals", "Review queue", "proposal", "p"),
        Link("holds", "Holds", "pause", "h"),
        Link("stale", "Stale rules", "clock", "s"),
        Link("feedback", "My feedback", "comment", "f"),
    ],
    "Memory": [
        Link("episodes", "Episodes", "episode", "e"),
        Link("reflections", "Reflections", "reflection"),
        Link("rules", "Rules", "rule", "r", Role.AGENT),
        Link("policies", "Written policies", "document"),
        Link("tools", "Tools", "tool"),
    ],
    "Evidence": [
        Link("backtests", "Backtests", "backtest", "b"),
        Link("decisions", "Decisions", "block", "d"),
        Link("runs", "Runs", "run"),
    ],
    "Project": [
        Link("uploads", "Uploads", "upload", "u"),
        Link("members", "Members", "members", role=Role.ADMIN),
        Link("tokens", "Tokens", "key", role=Role.AGENT),
        Link("deliveries", "Deliveries", "send", role=Role.ADMIN),
        Link("audit", "Audit log", "audit"),
        Link("settings", "Settings", "settings", role=Role.ADMIN),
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
    """The links that the actor may open, by section."""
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
            {"link": link, "count": counts.get(link.name), "current": link.name == current}
            for link in links
            if request.actor.has(link.role)
        ]
        for section, links in SIDEBAR.items()
    }
