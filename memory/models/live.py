"""Episodes that are under way, for agents that leave their history to the server. Finishing one deletes its rows."""

import uuid

from django.db import models
from django.utils import timezone

from memory.limits import NAME_CHARACTERS
from memory.models.fields import JsonText
from memory.models.projects import Project, User


class LiveEpisode(models.Model):
    """Whoever reads or adds to its events locks this row first, and before the project's."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="live_episodes", db_index=False)
    identity = models.CharField(max_length=64, help_text="That of the episode which it will become.")
    external_id = models.CharField(max_length=NAME_CHARACTERS)
    generation = models.UUIDField(default=uuid.uuid4, help_text="Renewed when its events are rewritten.")
    sender = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    sender_name = models.CharField(max_length=150)
    started_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "identity"], name="one_live_episode_per_identity")]


class LiveEvent(models.Model):
    live_episode = models.ForeignKey(LiveEpisode, models.CASCADE, related_name="events", db_index=False)
    number = models.PositiveIntegerField(help_text="Its place among the episode's events, from 0.")
    content = JsonText(help_text="`governance.enforcement.conversation` describes it.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["live_episode", "number"], name="one_live_event_per_number")]
