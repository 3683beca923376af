"""What the site keeps for its own running: single sign-on identities, posted forms, and its counters' totals."""

from django.db import models
from django.utils import timezone

from memory.models import User


class Identity(models.Model):
    """Who an account is at an OpenID provider. Names and e-mail addresses can change hands; this pair cannot."""

    user = models.ForeignKey(User, models.CASCADE, related_name="identities")
    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="one_account_per_identity"),
            models.UniqueConstraint(fields=["issuer", "user"], name="one_identity_per_account_and_issuer"),
        ]


class Ledger(models.Model):
    """The totals of one table's rows up to an id. They outlast the rows."""

    name = models.CharField(max_length=40, primary_key=True)
    totals = models.JSONField(default=dict)
    settled_to = models.BigIntegerField(default=0)
    noted_id = models.BigIntegerField(default=0, help_text="The table's newest id at `noted_at`.")
    noted_at = models.DateTimeField(default=timezone.now)


class EncryptedValue(models.Model):
    """A row of `mpr_site.web.encrypted_store`."""

    key = models.CharField(max_length=64, primary_key=True)
    value = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
