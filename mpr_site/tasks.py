"""The site's own scheduled tasks."""

from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore

from mpr_site.monitoring import counters
from mpr_site.notifications import alerts, batches
from mpr_site.web import encrypted_store

settle_counters = shared_task(name="mpr_site.tasks.settle_counters")(counters.settle)
check_alerts = shared_task(name="mpr_site.tasks.check_alerts")(alerts.check_alerts)
queue_batches = shared_task(name="mpr_site.tasks.queue_batches")(batches.queue_batches)
delete_old_notifications = shared_task(name="mpr_site.tasks.delete_old_notifications")(batches.delete_old)


@shared_task
def clear_expired_sessions() -> None:
    SessionStore.clear_expired()
    encrypted_store.clear_expired()
