"""Episodes, their transcripts and calls, and what people say about them."""

from functools import cached_property
from typing import Any

from django.db import models
from django.utils import timezone

from memory.episodes.transcripts import parse_arguments
from memory.limits import NAME_CHARACTERS
from memory.models.fields import ExactText, JsonText
from memory.models.projects import Project, User
from memory.models.rules import Rule
from memory.natural_sort import natural_order


class Outcome(models.TextChoices):
    PASSED = "passed"
    FAILED = "failed"
    UNRATED = "unrated"


class Fault(models.TextChoices):
    WRONG_CALL = "wrong_call", "Wrong call"
    MISSING_CALL = "missing_call", "Missing call"
    WRONG_REPLY = "wrong_reply", "Wrong reply"
    WRONG_RULE = "wrong_rule", "Wrong rule"
    NONE = "none", "No fault"


class Suspicion(models.TextChoices):
    """Why an unrated episode is in the QA queue."""

    JUDGED = "judged", "Judged failed by a model"
    VIOLATION = "violation", "Violated shadow rule"
    LOOP = "loop", "Loop"
    TOOL_ERRORS = "tool_errors", "Repeated tool errors"


UNSCREENED = models.Q(outcome=Outcome.UNRATED, screened=False)
SUSPECTED = models.Q(outcome=Outcome.UNRATED, has_feedback=False) & ~models.Q(suspicion="")


class Run(models.Model):
    """A named set of episodes that are measured together."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="runs")
    name = models.CharField(max_length=NAME_CHARACTERS)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_run_per_name")]

    def __str__(self) -> str:
        return self.name


class Episode(models.Model):
    """One attempt at a task. The row is narrow, so that lists stay quick; the bulk is in `Transcript`."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="episodes", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="episodes")
    identity = models.CharField(max_length=64)
    content_digest = models.CharField(max_length=64)
    external_id = models.CharField(max_length=NAME_CHARACTERS, blank=True)
    task = models.CharField(max_length=NAME_CHARACTERS, blank=True)
    trial = models.IntegerField(null=True)
    format = models.CharField(max_length=40)

    outcome = models.CharField(max_length=7, choices=Outcome)
    reward = models.FloatField(null=True)
    halted = models.BooleanField(default=False)
    now = models.DateTimeField(null=True, help_text="The clock under which it ran.")
    bundle_revision = models.IntegerField(null=True)

    request = models.CharField(max_length=300, blank=True, help_text="The start of the user's first message.")
    step_count = models.PositiveIntegerField()
    call_count = models.PositiveIntegerField()
    symptom = models.CharField(max_length=20, blank=True, help_text="Its most telling symptom, which groups failures.")
    symptom_tool = models.CharField(max_length=NAME_CHARACTERS, blank=True)
    has_feedback = models.BooleanField(default=False, null=True, help_text="Null once erased: it can take none.")
    screened = models.BooleanField(default=False, help_text="As it stands, it has been searched for signs of failure.")
    suspicion = models.CharField(max_length=11, choices=Suspicion, blank=True)

    uploader = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    created_at = models.DateTimeField(default=timezone.now)
    erased_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "identity"], name="one_episode_per_identity")]
        indexes = [
            models.Index(fields=["project", "id"]),
            models.Index(fields=["project", "content_digest"]),
            models.Index(fields=["project", "outcome", "id"]),
            models.Index(fields=["project", "task", "trial"]),
            models.Index("project", *natural_order("task"), "trial", name="episodes_in_task_order"),
            models.Index(fields=["project", "symptom_tool", "symptom", "id"]),
            # Without the outcome among their columns, SQLite would pass these two over for the index above that has it.
            models.Index(fields=["project", "outcome", "id"], condition=UNSCREENED, name="unscreened_episodes"),
            models.Index(fields=["project", "outcome", "id"], condition=SUSPECTED, name="suspected_episodes"),
        ]

    def __str__(self) -> str:
        return f"episode {self.pk}"


class Transcript(models.Model):
    """An episode's content, in the shapes that `EpisodeRecord` describes."""

    episode = models.OneToOneField(Episode, models.CASCADE, primary_key=True, related_name="transcript")
    context = JsonText(default=dict)
    expected_calls = JsonText(null=True)
    assertions = JsonText(default=list)
    retrieved = JsonText(default=list)
    metadata = JsonText(default=dict)
    messages = JsonText(default=list)


class ToolCall(models.Model):
    """The index of an episode's calls. A row has the attributes of a `Call`."""

    class Status(models.TextChoices):
        OK = "ok"
        FAILED = "failed"
        BLOCKED = "blocked"
        PENDING = "pending"

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    episode = models.ForeignKey(Episode, models.CASCADE, related_name="calls", db_index=False)
    position = models.PositiveIntegerField()
    step = models.PositiveIntegerField()
    tool = models.CharField(max_length=NAME_CHARACTERS)
    call_id = models.CharField(max_length=NAME_CHARACTERS, blank=True)
    status = models.CharField(max_length=7, choices=Status)
    result_step = models.PositiveIntegerField(null=True)
    args_text = ExactText()
    result_text = ExactText(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["episode", "position"], name="one_call_per_position")]
        indexes = [models.Index(fields=["project", "tool", "episode"])]

    @cached_property
    def args(self) -> dict[str, Any] | None:
        """None where the arguments are not a JSON object."""
        return parse_arguments(self.args_text)


class Feedback(models.Model):
    """A person's words on an episode, perhaps pinned to a step."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="feedback")
    episode = models.ForeignKey(Episode, models.CASCADE, related_name="feedback")
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="feedback")
    author_name = models.CharField(max_length=150)
    text = models.TextField()
    step = models.PositiveIntegerField(null=True)
    fault = models.CharField(max_length=12, choices=Fault, blank=True)
    tool = models.CharField(max_length=NAME_CHARACTERS, blank=True, help_text="The tool that the lesson is about.")
    rule = models.ForeignKey(
        Rule, models.SET_NULL, null=True, related_name="+", help_text="The rule that is wrong, or that was ignored."
    )
    next_time = models.TextField(blank=True, help_text="What the agent should do from now on.")
    group = models.UUIDField(null=True, db_index=True, help_text="Shared by one comment on several episodes.")
    created_at = models.DateTimeField(auto_now_add=True)

    @property
    def words(self) -> str:
        return "\n".join(filter(None, [self.text, self.next_time]))

    def with_group(self) -> models.QuerySet["Feedback"]:
        """This feedback, and the same comment on the other episodes of its group. Oldest first."""
        same = models.Q(group=self.group) if self.group else models.Q(pk=self.pk)
        return Feedback.objects.filter(same).order_by("pk")


class Tally(models.Model):
    """How many episodes share these traits. Pages count from here, at a cost that does not grow with the episodes."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="tallies", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="tallies")
    day = models.DateField()
    outcome = models.CharField(max_length=7, choices=Outcome)
    symptom = models.CharField(max_length=20, blank=True)
    symptom_tool = models.CharField(max_length=NAME_CHARACTERS, blank=True)
    has_feedback = models.BooleanField(null=True)
    suspicion = models.CharField(max_length=11, choices=Suspicion, blank=True)
    episodes = models.IntegerField()

    class Meta:
        indexes = [models.Index(fields=["project", "day"])]
