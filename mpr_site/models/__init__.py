"""The rows that belong to the site itself, and those by which it tells people what happened."""

from mpr_site.models.notifications import Delivery, EmailOptOut, Event, Notification, Webhook
from mpr_site.models.site import EncryptedValue, Identity, Ledger
