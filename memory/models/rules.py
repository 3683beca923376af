"""Rules and their immutable versions. Only `governance` writes them."""

from django.db import models
from django.utils import timezone

from memory.limits import NAME_CHARACTERS
from memory.models.fields import JsonText
from memory.models.projects import Project
from mpr_client._engine import covers, names_of

SPEC_FIELDS = {
    "trigger": "TRIGGER",
    "preconditions": "PRECONDITIONS",
    "eligibility": "ELIGIBILITY",
    "action": "ACTION",
    "key_insight": "KEY INSIGHT",
}
TITLE_CHARACTERS = 200
CORRECTION = "Correction, which prevails over the rest of this rule:"
"""Starts a line that is added to a rule's ACTION where nobody has said which of its words to replace."""


class Mode(models.TextChoices):
    ADVICE = "advice"
    SHADOW = "shadow"
    ENFORCED = "enforced"


class RuleContent(models.Model):
    """What a rule says. A version holds it as approved, and a proposal as it would become."""

    tool = models.CharField(max_length=NAME_CHARACTERS, blank=True, help_text="Empty for a rule on the conversation.")
    title = models.CharField(max_length=TITLE_CHARACTERS)
    spec = JsonText()
    mode = models.CharField(max_length=8, choices=Mode, default=Mode.ADVICE)
    constraint = JsonText(null=True, help_text="{require, message, on_unknown, language, program, examples: digests}")

    class Meta:
        abstract = True

    @property
    def scope(self) -> tuple[str, ...]:
        """Its tool, then the other names and patterns that its constraint covers."""
        return (self.tool, *(self.constraint or {}).get("tools", ())) if self.tool else ()

    @property
    def asks(self) -> bool:
        """Whether a call that breaks it waits for a person, once it is enforced."""
        return (self.constraint or {}).get("on_violation") == "ask"

    def covers(self, tool: str) -> bool:
        return covers(self.scope, tool)

    @property
    def text(self) -> str:
        """The words by which it is searched and compared."""
        parts = [" ".join(self.scope).replace("_", " "), self.title, *(self.spec[name] for name in SPEC_FIELDS)]
        return "\n".join(part for part in parts if part)


class Rule(models.Model):
    """A rule's identity, state, dates and counts. Its content is in its versions."""

    class State(models.TextChoices):
        ACTIVE = "active"
        EXPIRED = "expired"

    project = models.ForeignKey(Project, models.CASCADE, related_name="rules")
    state = models.CharField(max_length=7, choices=State, default=State.ACTIVE)
    created_at = models.DateTimeField(auto_now_add=True)
    review_at = models.DateTimeField()
    expires_at = models.DateTimeField(null=True, db_index=True)

    confidence = models.IntegerField(default=2, help_text="Orders people's queues. It never changes what agents get.")
    ignored_count = models.PositiveIntegerField(default=0, help_text="Execution errors against it.")
    confirmed_at = models.DateTimeField(default=timezone.now, help_text="When it was last approved or renewed.")
    last_used_at = models.DateTimeField(null=True, help_text="When it was last retrieved or checked, to the hour.")

    def __str__(self) -> str:
        return f"rule {self.pk}"

    def latest_version(self) -> "RuleVersion":
        return self.versions.get(is_latest=True)


class RuleVersionQuerySet(models.QuerySet["RuleVersion"]):
    def latest_of_each(self) -> "RuleVersionQuerySet":
        """The latest version of each rule, expired ones included."""
        return self.filter(is_latest=True).select_related("rule")

    def active(self) -> "RuleVersionQuerySet":
        """The versions that are in the bundle."""
        return self.filter(retired_in=None).select_related("rule")

    def covering(self, tool: str) -> models.Q:
        """A filter for the versions on this tool, and those whose constraint covers it too."""
        wider = [each.pk for each in self.on_several_tools() if each.covers(tool)]
        return models.Q(tool__in=names_of(tool)) | models.Q(pk__in=wider)

    def on_several_tools(self) -> list["RuleVersion"]:
        """The versions whose constraint has `tools`, with only the columns that give their scope."""
        likely = self.filter(constraint__contains='"tools"').select_related(None).only("tool", "constraint")
        return [each for each in likely if each.scope[1:]]

    def in_revision(self, revision: int) -> "RuleVersionQuerySet":
        """Those that the bundle held at that revision."""
        return self.filter(published_in__lte=revision).exclude(retired_in__lte=revision)


class RuleVersion(RuleContent):
    """A rule as it was approved. Its content never changes."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="rule_versions")
    rule = models.ForeignKey(Rule, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    created_at = models.DateTimeField(auto_now_add=True)
    is_latest = models.BooleanField(default=True)
    published_in = models.PositiveIntegerField(help_text="The first bundle revision that held it.")
    retired_in = models.PositiveIntegerField(null=True, help_text="The first revision that no longer did.")

    objects = RuleVersionQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["rule", "number"], name="one_version_per_number"),
            models.UniqueConstraint(fields=["rule"], condition=models.Q(is_latest=True), name="one_latest_version"),
        ]
        indexes = [models.Index(fields=["project", "retired_in", "tool"])]

    def __str__(self) -> str:
        return f"rule {self.rule_id}, version {self.number}"
