"""The site's own scheduled tasks."""

from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore

from mpr_site.monitoring import counters
from mpr_site.notifications import alerts, batches
from mpr_site.web import encrypted_store


@shared_task
def settle_counters() -> None:
    counters.settle()


@shared_task
def clear_expired_sessions() -> None:
    SessionStore.clear_expired()
    encrypted_store.clear_expired()


@shared_task
def check_alerts() -> None:
    alerts.check_alerts()


@shared_task
def queue_batches() -> None:
    batches.queue_batches()


@shared_task
def delete_old_notifications() -> None:
    batches.delete_old()
