"""The job that sends one message, and keeps its log."""

from django.utils import timezone

from governance.access.actors import Actor
from governance.models import Role
from memory.errors import RefusedError
from memory.jobs import runner
from mpr_site.models import Delivery
from mpr_site.notifications.email import send_email
from mpr_site.notifications.errors import UnreachableError
from mpr_site.notifications.webhooks import send_webhook

ATTEMPTS_LOGGED = 2 * Delivery.max_attempts


def run_delivery(delivery: Delivery) -> None:
    """Send one message. If the worker dies after sending, it is sent again with the same id."""
    events = list(delivery.events.select_related("proposal", "hold", "actor").order_by("pk"))
    if not events and not delivery.is_test:
        _log(delivery, "Not sent: what it reported has been pruned.")
        return
    try:
        _log(delivery, (send_webhook if delivery.webhook_id else send_email)(delivery, events))
    except (UnreachableError, RefusedError) as error:
        _log(delivery, str(error))
        raise


def retry_delivery(*, actor: Actor, delivery: Delivery) -> None:
    actor.require(Role.ADMIN)
    runner.retry(delivery)


def _log(delivery: Delivery, result: str) -> None:
    delivery.log = [*delivery.log, [f"{timezone.now():%Y-%m-%d %H:%M:%S} UTC", result]][-ATTEMPTS_LOGGED:]
    Delivery.objects.filter(pk=delivery.pk, lease=delivery.lease).update(log=delivery.log)
