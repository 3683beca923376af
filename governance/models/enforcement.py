"""Bundles, decisions, and flags on rules."""

from django.db import models

from governance.models.holds import Hold
from governance.models.proposals import Proposal
from memory.limits import NAME_CHARACTERS
from memory.models import Feedback, Mode, Project, Rule
from memory.models.fields import JsonText


class Bundle(models.Model):
    """A project's active rules, as the bytes that agents fetch."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="bundle")
    digest = models.CharField(max_length=64)
    body = models.BinaryField()


class Verdict(models.TextChoices):
    SATISFIED = "satisfied"
    VIOLATED = "violated"
    UNKNOWN = "unknown"


class Decision(models.Model):
    """One rule's verdict on one call. A check against several rules has a row for each."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="decisions", db_index=False)
    check_id = models.CharField(max_length=64)
    rule = models.ForeignKey(Rule, models.CASCADE, related_name="decisions", db_index=False)
    version = models.PositiveIntegerField()
    revision = models.PositiveIntegerField()
    mode = models.CharField(max_length=8, choices=Mode)
    verdict = models.CharField(max_length=9, choices=Verdict)
    blocked = models.BooleanField()
    hold = models.ForeignKey(Hold, models.SET_NULL, null=True, related_name="decisions", db_index=False)
    tool = models.CharField(max_length=NAME_CHARACTERS)
    episode_key = models.CharField(max_length=NAME_CHARACTERS, blank=True, help_text="Its episode's external id.")
    call_id = models.CharField(max_length=NAME_CHARACTERS, blank=True)
    message = models.TextField(blank=True, help_text="Erased with its episode.")
    args = JsonText(null=True, help_text="Kept unless the verdict is satisfied. Erased with its episode.")
    checked_at = models.DateTimeField(help_text="By the clock of whoever checked.")
    received_at = models.DateTimeField(null=True, help_text="By the server's clock. Null in the first release's rows.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["rule", "check_id"], name="one_decision_per_rule_and_check")]
        indexes = [
            models.Index(fields=["project", "checked_at"]),
            models.Index(fields=["rule", "verdict", "id"]),
            models.Index(fields=["project", "episode_key"], condition=~models.Q(episode_key=""), name="by_episode"),
            models.Index(fields=["hold"], condition=models.Q(hold__isnull=False), name="by_hold"),
        ]


class Flag(models.Model):
    """A reason for a person to look at a rule again. Renewing or changing the rule settles it."""

    class Kind(models.TextChoices):
        PASSAGE_CHANGED = "passage_changed", "Its policy passage changed"
        WRONG_BLOCK = "wrong_block", "A block was reported as wrong"
        DUPLICATE = "duplicate", "It duplicates another rule"
        CONTRADICTION = "contradiction", "It contradicts another rule"
        DRIFT = "drift", "Its words and its check differ"

    rule = models.ForeignKey(Rule, models.CASCADE, related_name="flags")
    kind = models.CharField(max_length=15, choices=Kind)
    detail = models.TextField(blank=True)
    other_rule = models.ForeignKey(Rule, models.CASCADE, null=True, related_name="+")
    decision = models.ForeignKey(Decision, models.RESTRICT, null=True, related_name="flags")
    feedback = models.ForeignKey(Feedback, models.SET_NULL, null=True, related_name="+")
    proposal = models.ForeignKey(Proposal, models.SET_NULL, null=True, related_name="+", help_text="Opened to mend it.")
    created_at = models.DateTimeField(auto_now_add=True)
    settled_at = models.DateTimeField(null=True)
