"""The text of notifications.

They name people, tools and ids, and never give a title, a reason, a comment or an error. Any of those may quote an
episode, and no erasure can reach a message that has been sent.
"""

from collections.abc import Sequence
from datetime import UTC

from django.conf import settings
from django.urls import reverse

from governance.models import Proposal
from memory.models import Project
from memory.text import excerpt
from mpr_site.models import Event
from mpr_site.notifications.alerts import BLOCK_WINDOW
from mpr_site.notifications.events import Kind

EVENTS_LISTED = 20
NAME_CHARACTERS = 100
OUTCOMES = {
    Proposal.State.APPLIED.value: "approved",
    Proposal.State.REJECTED.value: "rejected",
    Proposal.State.WITHDRAWN.value: "withdrawn",
    "changes_requested": "sent back for changes",
}


def sentence(event: Event) -> str:
    by = f" by {event.actor.username}" if event.actor else ""
    until = f"{event.expires_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if event.expires_at else ""
    if proposal := event.proposal:
        name = f"Proposal {proposal.pk} ({_gist(proposal)})"
        if event.kind == Kind.DECISION:
            return f"{name} was {OUTCOMES[event.outcome]}{by}."
        return f"{name} waits for {'wording and ' if proposal.needs_wording else ''}review."
    if hold := event.hold:
        return f"Hold {hold.pk}: a call of {excerpt(hold.tool, NAME_CHARACTERS)} waits for a decision until {until}."
    if event.kind == Kind.EXPIRY:
        return f"Rule {event.rule_id} expires on {until}."
    if event.kind == Kind.BLOCKS:
        calls = f"{event.count:,} calls were blocked in {BLOCK_WINDOW.seconds // 60} minutes"
        return f"{calls}, far more than usual. Rule {event.rule_id} blocked the most."
    return f"The model failed {event.count} requests in a row."


def path_of(project: Project, event: Event) -> str:
    """The page on which to act."""
    if event.proposal_id:
        return reverse("proposal", args=[project.slug, event.proposal_id])
    if event.hold_id:
        return reverse("hold", args=[project.slug, event.hold_id])
    if event.kind == Kind.EXPIRY:
        return reverse("rule", args=[project.slug, event.rule_id])
    if event.kind == Kind.BLOCKS:
        return reverse("decisions", args=[project.slug], query={"rule": event.rule_id})
    return reverse("overview", args=[project.slug])


def link(path: str) -> str:
    return f"{settings.SITE_URL}{path}"


def compose(project: Project, events: Sequence[Event]) -> tuple[str, str]:
    """A subject and a body in plain text. The rarer kinds come first, so that a long import cannot hide an alert."""
    prefix = f"[{excerpt(project.name, NAME_CHARACTERS)}]"
    if not events:
        return f"{prefix} A test from MPR", "Notifications reach this address."
    kinds = [event.kind for event in events]
    groups = sorted(dict.fromkeys(kinds), key=kinds.count)
    listed = sorted(events, key=lambda event: groups.index(event.kind))[:EVENTS_LISTED]
    lines = [f"{sentence(event)} {link(path_of(project, event))}" for event in listed]
    if more := len(events) - len(listed):
        lines.append(f"And {more:,} more. {link(reverse('inbox', args=[project.slug]))}")
    if len(events) == 1:
        summary = Kind(kinds[0]).label
    elif groups == [Kind.REVIEW]:
        summary = f"{len(events):,} proposals wait for review"
    else:
        summary = f"{len(events):,} notifications"
    return f"{prefix} {summary}", "\n".join(lines)


def _gist(proposal: Proposal) -> str:
    rule = "a rule" if proposal.kind == Proposal.Kind.ADD else f"rule {proposal.rule_id}"
    return f"{proposal.kind} {rule} on {excerpt(proposal.tool, NAME_CHARACTERS) or 'the conversation'}"
