"""Calls that wait for a person."""

from datetime import datetime
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from memory.limits import NAME_CHARACTERS
from memory.models import Project, Rule, User
from memory.models.fields import JsonText


def in_state(state: str) -> Q:
    """A filter for the holds that are now in this state."""
    is_open = Q(expires_at__gt=timezone.now())
    conditions: dict[str, Q] = {
        Hold.State.WAITING: Q(answer="") & is_open,
        Hold.State.ALLOWED: Q(answer=Hold.State.ALLOWED) & (is_open | Q(used_at__isnull=False)),
        Hold.State.DENIED: Q(answer=Hold.State.DENIED),
        Hold.State.EXPIRED: Q(answer__in=["", Hold.State.ALLOWED], used_at=None) & ~is_open,
    }
    return conditions[state]


class HoldQuerySet(models.QuerySet["Hold"]):
    def waiting(self) -> Self:
        return self.filter(in_state(Hold.State.WAITING))


class Hold(models.Model):
    """One call that rules ask a person about. Its state follows from the clock, so no job has to expire it."""

    class State(models.TextChoices):
        WAITING = "waiting"
        ALLOWED = "allowed"
        DENIED = "denied"
        EXPIRED = "expired"

    project = models.ForeignKey(Project, models.CASCADE, related_name="holds", db_index=False)
    rules = models.ManyToManyField(Rule, related_name="holds")
    opener = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", help_text="Whose token opened it.")
    fingerprint = models.CharField(  # noqa: DJ001  Nulls do not collide in a unique index.
        max_length=64, null=True, help_text="A digest of the call and its episode. Null once it answers no more checks."
    )
    tool = models.CharField(max_length=NAME_CHARACTERS)
    episode_key = models.CharField(max_length=NAME_CHARACTERS, blank=True, help_text="Its episode's external id.")
    args = JsonText(null=True, help_text="An object, or the text that was not one. Erased with its episode.")
    message = models.TextField(blank=True, help_text="What the rules said. Erased with its episode.")
    messages = JsonText(default=list, help_text="The transcript before the call. Erased with its episode.")

    answer = models.CharField(max_length=7, choices=State, blank=True)
    reviewer = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    reviewer_name = models.CharField(max_length=150, blank=True)
    comment = models.TextField(blank=True, help_text="For the agent. Erased with its episode.")

    created_at = models.DateTimeField(auto_now_add=True)
    decided_at = models.DateTimeField(null=True)
    used_at = models.DateTimeField(null=True, help_text="When the call passed on its allowance.")
    expires_at = models.DateTimeField(help_text="The end of the wait, and after that the end of the answer.")

    objects = HoldQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "fingerprint"], name="one_standing_hold_per_call")]
        indexes = [
            models.Index(fields=["project", "answer", "expires_at"]),
            models.Index(fields=["project", "episode_key"]),
        ]

    def __str__(self) -> str:
        return f"hold {self.pk}"

    @property
    def rule_ids(self) -> list[int]:
        return sorted(rule.pk for rule in self.rules.all())

    @property
    def state(self) -> str:
        return self.state_at(timezone.now())

    def state_at(self, now: datetime) -> str:
        """The hold's state at that time. A denial, and an allowance that was used, never expire."""
        is_final = self.answer == self.State.DENIED or self.used_at is not None
        return str(self.answer or self.State.WAITING) if is_final or now < self.expires_at else self.State.EXPIRED.value
