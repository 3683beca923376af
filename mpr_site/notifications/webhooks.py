"""Adding and removing webhooks, and posting to them as Standard Webhooks specifies."""

import base64
import html
import json
import re
import secrets
from collections.abc import Collection, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import standardwebhooks
from django.utils import timezone

from governance import audit
from governance.access.actors import Actor
from governance.models import Role
from memory.database.locks import locked
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.jobs import runner
from memory.models import Project
from mpr_site.models import Delivery, Event, Webhook
from mpr_site.models.notifications import URL_CHARACTERS
from mpr_site.notifications import transport
from mpr_site.notifications.errors import UnreachableError
from mpr_site.notifications.messages import compose, link, path_of, sentence

SECRET_BYTES = 32
GONE = "That webhook has been removed."


def require_owner(actor: Actor) -> None:
    """Refuse all but the site's owner, since the server will connect to the address that they give."""
    if not (actor.user and actor.user.is_superuser):
        raise ForbiddenError("Only the site's owner can add a webhook.")


def add_webhook(*, actor: Actor, url: str, kinds: Collection[str] = Event.Kind.values) -> Webhook:
    require_owner(actor)
    _check_url(url)
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(SECRET_BYTES)).decode()}"
    muted = " ".join(kind for kind in Event.Kind.values if kind not in kinds)
    with locked(actor.project):
        webhook = actor.project.webhooks.create(url=url, secret=secret, muted=muted)
        audit.record(actor, "webhook.added", webhook, after={"host": webhook.host})
    return webhook


def remove_webhook(*, actor: Actor, webhook: Webhook) -> None:
    """Delete a webhook with its deliveries, sent or not."""
    actor.require(Role.ADMIN)
    with locked(actor.project):
        if not actor.project.webhooks.filter(pk=webhook.pk).delete()[0]:
            raise ConflictError(GONE)
        audit.record(actor, "webhook.removed", webhook, before={"host": webhook.host})


def queue_test(*, actor: Actor, webhook: Webhook) -> Delivery:
    actor.require(Role.ADMIN)
    return runner.enqueue(Delivery(project=webhook.project, webhook=webhook, is_test=True, awaited=True))


def send_webhook(delivery: Delivery, events: Sequence[Event]) -> str:
    """Post the events, and return a line for the log."""
    webhook, now = delivery.webhook, timezone.now()
    assert webhook
    body, message_id = json.dumps(_payload(delivery, events)), str(delivery.message_id)
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "MPR",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(webhook.secret).sign(message_id, now, body),
    }
    status = transport.post(webhook.url, body.encode(), headers)
    if 200 <= status < 300:
        return f"It answered {status}."
    if 300 <= status < 400:
        raise RefusedError(f"It answered {status}, and redirects are not followed. Add its final address instead.")
    if status == HTTPStatus.GONE:
        raise RefusedError(f"It answered {status}: it takes no more messages. Remove the webhook.")
    raise UnreachableError(f"It answered {status}.")


def _check_url(url: str) -> None:
    """Refuse an invalid or private address. Messages do not quote it, since its path may be a secret."""
    if len(url) > URL_CHARACTERS or not re.fullmatch("[!-~]+", url):
        message = f"An address has up to {URL_CHARACTERS:,} ASCII characters, and no spaces. Percent-encode any others."
        raise RefusedError(message, field="url")
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        is_valid = parts.scheme in transport.PORTS and host and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise RefusedError("That is not a web address. Write it as https://HOST/PATH.", field="url")
    if "@" in parts.netloc:
        raise RefusedError("Leave the user name and password out: each message is signed instead.", field="url")
    with suppress(OSError):  # A name that is unknown now is looked up, and checked, for each message.
        transport.allowed_addresses(host)


def _payload(delivery: Delivery, events: Sequence[Event]) -> dict[str, Any]:
    project = delivery.project
    subject, body = compose(project, events)
    return {
        "type": "mpr.test" if delivery.is_test else "mpr.events",
        "timestamp": delivery.created_at.isoformat(),
        # Slack reads mentions and links between angle brackets, and other markup unless it is told not to.
        "text": html.escape(f"{subject}\n{body}", quote=False),
        "mrkdwn": False,
        "data": {"project": project.slug, "events": [_entry(project, event) for event in events]},
    }


def _entry(project: Project, event: Event) -> dict[str, Any]:
    facts = {"proposal": event.proposal_id, "rule": event.rule_id, "hold": event.hold_id, "outcome": event.outcome}
    return {
        "id": event.pk,
        "type": event.kind,
        "timestamp": event.created_at.isoformat(),
        "summary": sentence(event),
        "url": link(path_of(project, event)),
        **{name: value for name, value in facts.items() if value},
    }
