"""Gathering events into one message for each person and webhook, and deleting old ones."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.db.models import Max, Min, QuerySet
from django.utils import timezone

from governance.models import Proposal
from memory.database.locks import batches_of_ids, locked
from memory.jobs import runner
from memory.models import Project, User
from mpr_site.models import Delivery, Event, Notification
from mpr_site.notifications.events import REQUESTS, Kind
from reflection.models import PolicyDocument

QUIET = timedelta(seconds=10)
LONGEST_WAIT = timedelta(minutes=5)
KEPT_FOR = timedelta(days=90)
ROWS_AT_ONCE = 200


def queue_batches() -> None:
    """Queue each project's new events once they have stopped coming, or the first has waited long enough."""
    now, waiting = timezone.now(), Event.objects.filter(batched=False)
    for pk, first, last in waiting.values_list("project").annotate(Min("created_at"), Max("created_at")):
        events = waiting.filter(project=pk)
        if now - first >= LONGEST_WAIT or (now - last >= QUIET and not _is_importing(pk, events)):
            project = Project.objects.get(pk=pk)
            with locked(project):
                queue_deliveries(project, list(events.order_by("pk")))


def queue_deliveries(project: Project, events: Sequence[Event], *, awaited: bool = False) -> None:
    """Queue one message for each webhook and person. People are spared requests that were dealt with already."""
    Event.objects.filter(pk__in=[event.pk for event in events]).update(batched=True)
    # A proposal that was edited several times asks once.
    latest = {event.proposal_id: event for event in events if event.kind == Kind.REVIEW}
    events = [event for event in events if event.kind != Kind.REVIEW or latest[event.proposal_id] == event]
    for webhook in project.webhooks.all():
        kinds = webhook.kinds
        if wanted := [event.pk for event in events if event.kind in kinds]:
            runner.enqueue(Delivery(project=project, webhook=webhook, awaited=awaited)).events.add(*wanted)

    current = [event for event in events if event.ongoing or event.kind not in REQUESTS]
    notifications = Notification.objects.filter(event__in=current, user__in=email_readers())
    by_user = defaultdict(list)
    for user, event_id in notifications.values_list("user", "event"):
        by_user[user].append(event_id)
    for user, wanted in by_user.items():
        runner.enqueue(Delivery(project=project, user_id=user, awaited=awaited)).events.add(*wanted)


def email_readers() -> QuerySet[User]:
    """Those who have an address and have not turned e-mail off, if the site has a mail server."""
    return User.objects.filter(email_opt_out=None).exclude(email="") if settings.MPR_SMTP_URL else User.objects.none()


def delete_old() -> None:
    """Delete old deliveries, and the old events that have ended and that no delivery lists."""
    before = timezone.now() - KEPT_FOR
    deliveries = Delivery.objects.filter(finished_at__lt=before)
    events = Event.objects.filter(created_at__lt=before, ongoing=False, deliveries=None)
    for rows in (deliveries, events):
        for ids in batches_of_ids(rows, ROWS_AT_ONCE):
            rows.filter(pk__in=ids).delete()


def _is_importing(project_id: int, events: QuerySet[Event]) -> bool:
    imports = PolicyDocument.objects.filter(project=project_id, state__in=runner.UNFINISHED)
    return imports.exists() and events.filter(proposal__origin=Proposal.Origin.POLICY).exists()
