"""Written policies, and the passages that rules came from."""

import uuid

from django.db import models

from governance.models import Proposal
from memory.limits import NAME_CHARACTERS
from memory.models import Job, JobState, Rule, User
from memory.models.fields import JsonText


class PolicyDocument(Job):
    """One edition of a written policy, and the work of turning it into proposals."""

    handler = "reflection.policies.imports.run_policy_import"
    queue = "model"

    name = models.CharField(max_length=NAME_CHARACTERS)
    series = models.UUIDField(default=uuid.uuid4, help_text="Shared by the editions of one policy.")
    edition = models.PositiveIntegerField()
    text = models.TextField()
    uploader = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    uploader_name = models.CharField(max_length=150)
    summary = JsonText(null=True, help_text="A `PolicySummary` of its import, as a mapping.")
    basis = JsonText(null=True, help_text="{tools: a digest, model}: what it was read with. Null until all is placed.")

    is_repeat = False
    """Set where an upload found this edition imported already, and so did nothing."""

    def __str__(self) -> str:
        return f"{self.name}, edition {self.edition}"

    @property
    def editions(self) -> "models.QuerySet[PolicyDocument]":
        return PolicyDocument.objects.filter(project=self.project_id, series=self.series).order_by("pk")

    def is_overtaken(self) -> bool:
        """Whether there is a later edition. One that failed before it changed anything does not count."""
        return self.editions.filter(pk__gt=self.pk).exclude(state=JobState.FAILED, passages=None).exists()


class Passage(models.Model):
    """The sentences of an edition that make one rule, and what became of them."""

    document = models.ForeignKey(PolicyDocument, models.CASCADE, related_name="passages")
    tool = models.CharField(max_length=NAME_CHARACTERS, blank=True)
    heading = models.TextField(blank=True)
    sentences = JsonText(default=dict, help_text="By key. Empty where the passage has gone, and its rule has not.")
    pending = JsonText(default=list, help_text="The sentences that only its proposal has, and its rule not yet.")
    drafted = JsonText(default=dict, help_text="The tool, title and spec fields that were drafted from it.")
    approved = JsonText(default=dict, help_text="The last such draft that reached the rule.")
    by_model = models.BooleanField(default=False)
    by_person = models.BooleanField(default=False, help_text="Someone placed a sentence in it.")
    superseded = models.BooleanField(default=False, help_text="A later edition has taken it over.")
    proposal = models.ForeignKey(Proposal, models.SET_NULL, null=True, related_name="passages")
    rule = models.ForeignKey(Rule, models.SET_NULL, null=True, related_name="+", help_text="As of the import.")

    def catch_up(self) -> None:
        """Update this instance, without saving, for an approval or an expiry that came after it was stored."""
        if self.proposal and self.proposal.state == Proposal.State.APPLIED:
            self.rule, self.approved, self.pending = self.proposal.rule, self.drafted, []
        if self.rule and self.rule.state != Rule.State.ACTIVE:
            self.rule = None

    @property
    def undecided(self) -> Proposal | None:
        """Its proposal, while that is open or outdated."""
        states = Proposal.State.OPEN, Proposal.State.OUTDATED
        return self.proposal if self.proposal and self.proposal.state in states else None
