"""Values that all web processes share, and that only the holder of a secret can find or read. No secret is stored."""

import base64
import json
from datetime import timedelta
from typing import Any

from cryptography.fernet import Fernet
from django.conf import settings
from django.utils import timezone
from django.utils.crypto import salted_hmac

from mpr_site.models import EncryptedValue


class Entry:
    """One JSON value, whose row id and encryption key are both derived from a secret."""

    def __init__(self, secret: str) -> None:
        derived = salted_hmac("encrypted store", secret, algorithm="sha512").digest()
        self._key = derived[:32].hex()
        self._cipher = Fernet(base64.urlsafe_b64encode(derived[32:]))

    def get(self) -> Any:
        row = EncryptedValue.objects.filter(pk=self._key).first()
        return row and json.loads(self._cipher.decrypt(row.value))

    def add(self, value: Any) -> bool:
        """Store the value unless there is one. Of concurrent callers, one gets True."""
        return EncryptedValue.objects.get_or_create(pk=self._key, defaults={"value": self._encrypt(value)})[1]

    def replace(self, value: Any) -> None:
        EncryptedValue.objects.filter(pk=self._key).update(value=self._encrypt(value))

    def delete(self) -> None:
        EncryptedValue.objects.filter(pk=self._key).delete()

    def _encrypt(self, value: Any) -> str:
        return self._cipher.encrypt(json.dumps(value).encode()).decode()


def clear_expired() -> None:
    """Delete the values that are older than a session can be."""
    oldest = timezone.now() - timedelta(seconds=settings.SESSION_COOKIE_AGE)
    EncryptedValue.objects.filter(created_at__lt=oldest).delete()
