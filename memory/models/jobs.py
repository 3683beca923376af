"""The base classes of all background work. `memory.jobs.runner` runs it."""

from typing import ClassVar

from django.db import models
from django.utils import timezone

from memory.models.projects import Project


class JobState(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class Job(models.Model):
    """A piece of work that is a row first and a Celery message second, so that a lost message loses nothing."""

    handler: ClassVar[str]
    """The dotted path of the function that takes the job and does it."""
    queue: ClassVar[str] = "default"
    """Work that may wait on a model goes to "model", where it cannot hold up the rest."""
    gives_way: ClassVar[bool] = False
    """Whether it starts only when no other work of its queue is due."""
    claim_order: ClassVar[tuple[str, ...]] = ("due_at", "pk")
    """The order in which jobs that are due are started."""
    deadline_seconds: ClassVar[int] = 600
    """How long an attempt may go without reporting progress before it counts as hung."""
    max_attempts: ClassVar[int] = 4

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    state = models.CharField(max_length=7, choices=JobState, default=JobState.WAITING)
    attempts = models.PositiveSmallIntegerField(default=0)
    lease = models.UUIDField(null=True, help_text="Names the attempt that holds it.")
    due_at = models.DateTimeField(default=timezone.now, help_text="Waiting: when it may start. Running: lease's end.")
    error = models.TextField(blank=True)
    progress = models.PositiveBigIntegerField(default=0)
    total = models.PositiveBigIntegerField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True
        indexes = [models.Index(fields=["state", "due_at"])]

    @property
    def is_finished(self) -> bool:
        return self.state in (JobState.DONE, JobState.FAILED)


class AwaitableJob(Job):
    """A job that goes ahead of its queue's backlog while a person is waiting for it."""

    awaited = models.BooleanField(default=False)

    class Meta(Job.Meta):
        abstract = True
