"""Each person's choice of e-mail, and sending it through Django's backend."""

from collections.abc import Sequence
from email.utils import parseaddr
from smtplib import SMTPRecipientsRefused, SMTPResponseException

from django.conf import settings
from django.core.mail import EmailMessage
from django.db import transaction
from django.urls import reverse

from memory.errors import RefusedError
from memory.models import User
from mpr_site.models import Delivery, EmailOptOut, Event
from mpr_site.notifications.batches import email_readers
from mpr_site.notifications.errors import UnreachableError, cause_of
from mpr_site.notifications.events import audience
from mpr_site.notifications.messages import compose, link


def set_email(*, user: User, address: str, wanted: bool) -> None:
    with transaction.atomic():
        user.email = address
        user.save(update_fields=["email"])
        if wanted:
            EmailOptOut.objects.filter(user=user).delete()
        else:
            EmailOptOut.objects.get_or_create(user=user)


def send_email(delivery: Delivery, events: Sequence[Event]) -> str:
    """E-mail the events that the recipient's role still allows, and return a line for the delivery's log."""
    project, user = delivery.project, email_readers().filter(pk=delivery.user_id or 0).first()
    if user is None:
        return "Not sent: e-mail has been turned off."
    kinds = {kind for kind in {event.kind for event in events} if audience(project, kind).contains(user)}
    if not kinds:
        return "Not sent: they have left the project, or no longer have the role."

    subject, body = compose(project, [event for event in events if event.kind in kinds])
    body += f"\n\nTurn these e-mails off under Account: {link(reverse('account'))}\n"
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    headers = {"Message-ID": f"<{delivery.message_id}@{domain}>", "Auto-Submitted": "auto-generated"}
    try:
        EmailMessage(subject, body, to=[user.email], headers=headers).send()
    except SMTPRecipientsRefused as error:
        [(code, _)] = error.recipients.values()
        raise _refusal(code, "the address") from None
    except SMTPResponseException as error:
        raise _refusal(error.smtp_code, "the sign-in, the sender or the message") from None
    except OSError as error:
        raise UnreachableError(f"The mail server did not take it: {cause_of(error)}.") from None
    return "The mail server took it."


def _refusal(code: int, what: str) -> Exception:
    """In SMTP, a code from 500 on says that trying again will not help."""
    reason = f"The mail server refused {what}, with code {code}."
    return RefusedError(reason) if code >= 500 else UnreachableError(reason)
