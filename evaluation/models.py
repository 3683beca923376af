"""The jobs that run an agent through an environment and that measure a large run, and the counts of rules' mistakes."""

from django.db import models

from memory.limits import NAME_CHARACTERS
from memory.models import Job, Project, Rule, RuleVersion, Run
from memory.models.fields import JsonText


class Experiment(Job):
    """One strategy in one environment. Its episodes are ordinary ones, and say how far it has come."""

    handler = "evaluation.experiments.jobs.run_experiment"
    queue = "model"
    deadline_seconds = 3600

    run_name = models.CharField(max_length=NAME_CHARACTERS)
    setup = JsonText(help_text="A `Setup`, as a mapping.")
    model = models.CharField(max_length=NAME_CHARACTERS, blank=True, help_text="MPR_MODEL, as it was at the start.")

    def __str__(self) -> str:
        return f"experiment {self.pk}"

    @property
    def training_run_name(self) -> str:
        return f"{self.run_name}-training"


class Measurement(Job):
    """The report on a large run or, without one, on the whole project. Only the newest is kept."""

    handler = "evaluation.reports.measurements.run_measurement"

    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    basis = JsonText(null=True, help_text="The counts that it was made from, which show when it is out of date.")
    report = JsonText(null=True)


class Counts(models.Model):
    """How many episodes of one period showed a rule's mistake. An episode counts under the worst that happened."""

    SUMS = (
        *("episodes", "ran", "ran_in_passed", "ran_in_failed", "ran_without_call", "blocked", "refused"),
        *("corrected", "gave_up", "retried", "left_out", "undated"),
    )

    rule = models.ForeignKey(Rule, models.CASCADE, related_name="+")
    version = models.ForeignKey(RuleVersion, models.CASCADE, null=True, related_name="+", help_text="Null: before it.")
    expired = models.BooleanField(help_text="The period is the one after that version expired.")

    episodes = models.PositiveIntegerField(default=0, help_text="Those in which it could have occurred.")
    ran = models.PositiveIntegerField(default=0, help_text="It occurred, and nothing stopped it.")
    ran_in_passed = models.PositiveIntegerField(default=0)
    ran_in_failed = models.PositiveIntegerField(default=0)
    ran_without_call = models.PositiveIntegerField(default=0, help_text="So no constraint could have stopped it.")
    blocked = models.PositiveIntegerField(default=0, help_text="It was attempted, and a rule blocked the call.")
    refused = models.PositiveIntegerField(default=0, help_text="It was attempted, and the tool failed.")

    corrected = models.PositiveIntegerField(default=0, help_text="After a block came only calls that keep the rule.")
    gave_up = models.PositiveIntegerField(default=0, help_text="After a block came no call that the rule covers.")
    retried = models.PositiveIntegerField(default=0, help_text="After a block came another call that breaks it.")

    left_out = models.PositiveIntegerField(default=0, help_text="Not among `episodes`, since nothing tells.")
    undated = models.PositiveIntegerField(default=0, help_text="Among `episodes`, placed only by when they arrived.")
    last_episode = models.BigIntegerField(null=True, help_text="The newest in which it ran or was retried.")
    last_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class ShardEffect(Counts):
    """The counts within one range of episode ids, so that a change to an episode has only its range counted again."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    shard = models.PositiveIntegerField()

    class Meta:
        indexes = [models.Index(fields=["project", "shard"])]


class Effect(Counts):
    """The sum over the shards, which pages read."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="effects")


class StaleShard(models.Model):
    """Says that some of a shard's episodes have changed. Each change adds a row, so none is lost to a recount."""

    EPISODES = 500

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    shard = models.PositiveIntegerField()


class Recount(Job):
    """Brings a project's effects up to date. Only the newest that is done, and any after it, are kept."""

    handler = "evaluation.effects.recounts.run_recount"

    revision = models.PositiveIntegerField(default=0, help_text="Rules that changed up to this revision are counted.")
