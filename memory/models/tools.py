"""The catalogue of a project's tools."""

from django.db import models

from memory.limits import NAME_CHARACTERS
from memory.models.fields import JsonText
from memory.models.jobs import Job
from memory.models.projects import Project


class Tool(models.Model):
    """What is known of a tool, from declared schemas and from calls.

    The field maps go from a path, such as `payments[].amount`, to a JSON type. `*` stands for keys that are ids.
    """

    project = models.ForeignKey(Project, models.CASCADE, related_name="tools")
    name = models.CharField(max_length=NAME_CHARACTERS)
    description = models.TextField(blank=True)
    parameters = JsonText(null=True, help_text="The declared JSON schema.")
    argument_fields = JsonText(default=dict)
    result_fields = JsonText(default=dict)
    call_count = models.PositiveBigIntegerField(default=0)
    error_count = models.PositiveBigIntegerField(default=0)
    first_seen_at = models.DateTimeField()
    last_seen_at = models.DateTimeField()
    alert = models.BooleanField(
        default=False, help_text="It appeared beside enforced rules, and may be a renamed tool."
    )
    declared_read_only = models.BooleanField(null=True, help_text="What its MCP annotations say, if anything.")
    corrected_read_only = models.BooleanField(null=True, help_text="What a reviewer says, if anything.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_tool_per_name")]

    def __str__(self) -> str:
        return self.name


class Regrouping(Job):
    """Finds a project's symptoms again, since they depend on which tools are read-only."""

    handler = "memory.episodes.regrouping.run_regrouping"
