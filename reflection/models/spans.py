"""Live traces and their spans, kept for a while so that a late span can join its episode."""

from django.db import models

from memory.limits import NAME_CHARACTERS
from memory.models import Episode, Job, User
from memory.models.fields import JsonText


class Trace(Job):
    """The work of building one trace's episode. Each new span sets it waiting again."""

    handler = "reflection.ingest.traces.build_episode"

    external_id = models.CharField(max_length=NAME_CHARACTERS, help_text="The trace id, in hex.")
    episode = models.OneToOneField(Episode, models.CASCADE, null=True, related_name="trace")
    sender = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    sender_name = models.CharField(max_length=150)
    size = models.PositiveBigIntegerField(default=0, help_text="The bytes that its spans take.")

    class Meta(Job.Meta):
        db_table = "memory_trace"
        constraints = [models.UniqueConstraint(fields=["project", "external_id"], name="one_trace_per_id")]


class Span(models.Model):
    trace = models.ForeignKey(Trace, models.CASCADE, related_name="spans", db_index=False)
    span_id = models.CharField(max_length=NAME_CHARACTERS)
    content = JsonText(help_text="The span in OTLP's JSON.")

    class Meta:
        db_table = "memory_span"
        constraints = [models.UniqueConstraint(fields=["trace", "span_id"], name="one_span_per_id")]
