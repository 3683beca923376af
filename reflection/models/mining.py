"""Searches for constraints."""

from django.db import models

from memory.models import Job, Rule, Run
from memory.models.fields import JsonText


class Mining(Job):
    """A search in a project's episodes. With a rule, it looks for that rule's constraint."""

    handler = "reflection.mining.job.run_mining"
    queue = "model"

    rule = models.ForeignKey(Rule, models.CASCADE, null=True, related_name="+")
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    suggestions = JsonText(default=list)
    evidence_count = models.PositiveIntegerField(default=0, help_text="The rule's episodes that call its tool.")
    note = models.TextField(blank=True, help_text="Why nothing was found, or why the model gave no draft.")
