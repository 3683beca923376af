"""Recording events in the transaction that causes them, and putting them in the right people's inboxes."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Q, QuerySet

from governance.access.actors import Actor
from governance.models import Role
from memory.models import Project, User
from mpr_site.models import Event, Notification

Kind = Event.Kind

LEAST_ROLE = {
    Kind.REVIEW: Role.REVIEWER,
    Kind.DECISION: Role.QA,
    Kind.HOLD: Role.REVIEWER,
    Kind.EXPIRY: Role.ADMIN,
    Kind.BLOCKS: Role.REVIEWER,
    Kind.MODEL: Role.ADMIN,
}
REQUESTS = (Kind.REVIEW, Kind.HOLD, Kind.EXPIRY)
"""These ask for an action, and are of no use once someone has taken it."""


def audience(project: Project, kind: str) -> QuerySet[User]:
    """The people who may hear of this kind of event, by the roles that they have now."""
    roles = Role.values[Role.values.index(LEAST_ROLE[Kind(kind)]) :]
    members = project.members.filter(role__in=roles).values("user")
    return User.objects.filter(Q(pk__in=members) | Q(is_superuser=True), is_active=True)


def record_event(project: Project, kind: Kind, *, to: Q | None = None, **facts: Any) -> Event:
    """Store an event, and notify its audience, or the part of it that meets `to`."""
    event = project.events.create(kind=kind, ongoing=kind != Kind.DECISION, **facts)
    people = audience(project, kind).filter(to or Q()).values_list("pk", flat=True)
    Notification.objects.bulk_create(Notification(event=event, project=project, user_id=pk) for pk in people)
    return event


def ongoing(project: Project, kind: Kind) -> QuerySet[Event]:
    return project.events.filter(kind=kind, ongoing=True)


def end_events(events: Iterable[Event]) -> None:
    """Mark events as over. Those that asked for an action become read in everyone's inbox."""
    if ids := [event.pk for event in events]:
        Notification.objects.filter(event__in=ids, event__kind__in=REQUESTS).update(unread=False)
        Event.objects.filter(pk__in=ids).update(ongoing=False)


def inbox_of(actor: Actor) -> QuerySet[Notification]:
    return actor.project.notifications.filter(user=actor.user)


def mark_read(*, actor: Actor, notifications: Q) -> None:
    actor.require(Role.QA)
    inbox_of(actor).filter(notifications, unread=True).update(unread=False)
