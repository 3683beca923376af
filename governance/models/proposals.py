"""Proposals, with their candidates, reviews, evidence and examples."""

from django.db import models

from governance.models.backtests import Backtest
from memory.limits import NAME_CHARACTERS
from memory.models import Episode, Feedback, Mode, Project, Rule, RuleContent, RuleVersion, User
from memory.models.fields import JsonText


class Proposal(RuleContent):
    """A change to the rules. Its content is the whole rule as it would become."""

    class Kind(models.TextChoices):
        ADD = "add"
        REVISE = "revise"
        PROMOTE = "promote"
        DEMOTE = "demote"
        EXPIRE = "expire"
        RESTORE = "restore"

    class State(models.TextChoices):
        OPEN = "open"
        APPLIED = "applied"
        REJECTED = "rejected"
        OUTDATED = "outdated"
        WITHDRAWN = "withdrawn"

    class Origin(models.TextChoices):
        PERSON = "person", "Written by a person"
        BUILT_IN = "built-in", "Built-in reflector"
        MODEL = "model", "Model reflector"
        POLICY = "policy", "Written policy"
        MINER = "miner", "Constraint miner"
        FILE = "file", "Rule file"

    project = models.ForeignKey(Project, models.CASCADE, related_name="proposals", db_index=False)
    kind = models.CharField(max_length=7, choices=Kind)
    state = models.CharField(max_length=9, choices=State, default=State.OPEN)
    origin = models.CharField(max_length=8, choices=Origin, default=Origin.PERSON)
    file_name = models.CharField(max_length=NAME_CHARACTERS, blank=True, help_text="Of the rule file that opened it.")
    reason = models.TextField(blank=True)
    needs_wording = models.BooleanField(default=False, help_text="It only quotes a comment.")
    unsourced = JsonText(default=list, help_text="The figures in a model's draft that none of its sources holds.")

    rule = models.ForeignKey(Rule, models.CASCADE, null=True, related_name="proposals")
    base = models.ForeignKey(RuleVersion, models.CASCADE, null=True, related_name="+", help_text="What it changes.")
    version = models.OneToOneField(
        RuleVersion, models.CASCADE, null=True, related_name="proposal", help_text="What it became."
    )
    backtest = models.ForeignKey(Backtest, models.RESTRICT, null=True, related_name="proposals")

    edition = models.PositiveIntegerField(default=1)
    digest = models.CharField(max_length=64)
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    author_name = models.CharField(max_length=150)
    contributors = models.ManyToManyField(User, related_name="+", help_text="Those who may not review it.")
    related = models.ManyToManyField("self", help_text="Proposals that may say the same, or the opposite.")
    created_at = models.DateTimeField(auto_now_add=True)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["project", "state", "id"])]

    def __str__(self) -> str:
        return f"proposal {self.pk}"


class Candidate(models.Model):
    """A constraint that is suggested for a proposal. Its condition and message never change."""

    proposal = models.ForeignKey(Proposal, models.CASCADE, related_name="candidates")
    constraint = JsonText(help_text="As a rule holds it.")
    source = models.CharField(max_length=20)
    rank = models.PositiveSmallIntegerField(null=True, help_text="From 0, the best. Null once it is no longer offered.")
    backtest = models.ForeignKey(Backtest, models.RESTRICT, null=True, related_name="candidates")


class Review(models.Model):
    """A decision on, or a comment about, one edition of a proposal."""

    class Action(models.TextChoices):
        APPROVE = "approve"
        REJECT = "reject"
        REQUEST_CHANGES = "request_changes"
        COMMENT = "comment"

    proposal = models.ForeignKey(Proposal, models.CASCADE, related_name="reviews")
    reviewer = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    reviewer_name = models.CharField(max_length=150)
    action = models.CharField(max_length=15, choices=Action)
    digest = models.CharField(max_length=64)
    mode = models.CharField(max_length=8, choices=Mode, blank=True, help_text="Empty for an approval as proposed.")
    candidate = models.ForeignKey(Candidate, models.RESTRICT, null=True, related_name="reviews")
    comment = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)


class Evidence(models.Model):
    """An episode or a policy passage that speaks for a proposal, or that bears on a rule without changing it."""

    proposal = models.ForeignKey(Proposal, models.CASCADE, null=True, related_name="evidence")
    rule = models.ForeignKey(Rule, models.CASCADE, null=True, related_name="+")
    episode = models.ForeignKey(Episode, models.RESTRICT, null=True, related_name="evidence")
    feedback = models.ForeignKey(Feedback, models.SET_NULL, null=True, related_name="evidence")
    step = models.PositiveIntegerField(null=True)
    quote = models.TextField(blank=True, help_text="Erased with its episode.")
    source = models.CharField(max_length=500, blank=True, help_text="Where a quote from a document stands.")
    created_at = models.DateTimeField(auto_now_add=True)


class Example(models.Model):
    """A call that a constraint must allow or deny. It is customer data, so constraints hold only its digest."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    digest = models.CharField(max_length=64)
    episode = models.ForeignKey(Episode, models.RESTRICT, null=True, related_name="examples")
    content = JsonText()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "digest"], name="one_example_per_digest")]
