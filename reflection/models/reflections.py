"""Studies of episodes, and the model calls behind them."""

from django.conf import settings
from django.db import models

from governance.models import Proposal
from memory.limits import NAME_CHARACTERS
from memory.models import Episode, Feedback, Job, Project, Rule, RuleVersion, User
from memory.models.fields import JsonText


class Operation(models.TextChoices):
    ADD = "add"
    REVISE = "revise"
    OMIT = "omit"


class Diagnosis(models.TextChoices):
    EXECUTION_ERROR = "execution_error", "Execution error"
    POLICY_GAP = "policy_gap", "Policy gap"
    NOT_AGENTS_FAULT = "not_agents_fault", "Not the agent's fault"


class Gap(models.TextChoices):
    AMBIGUOUS_SCOPE = "ambiguous_scope", "Ambiguous scope"
    MISSING_EXCEPTION = "missing_exception", "Missing exception"
    FALSE_DEPENDENCY = "false_dependency", "False dependency"


class Vote(models.TextChoices):
    AGREE = "agree", "Agrees with the rule"
    EDIT = "edit", "Edits the rule"
    AGAINST = "against", "Votes against the rule"


class Priority(models.IntegerChoices):
    FEEDBACK = 0, "Feedback whose author waits for the draft"
    IMPORTED_FEEDBACK = 1, "Feedback from a file"
    FAILURE = 2, "A failure without feedback"


class Reflection(Job):
    """One study of an episode, and the lesson that it found.

    A further lesson of the same comment, and each other episode of a group, gets a finished row with a `parent`.
    """

    handler = "reflection.reflections.run_reflection"
    queue = "model"
    claim_order = ("priority", "due_at", "pk")
    deadline_seconds = max(Job.deadline_seconds, 3 * settings.MPR_MODEL_TIMEOUT)

    episode = models.ForeignKey(Episode, models.CASCADE, related_name="reflections")
    feedback = models.ForeignKey(Feedback, models.SET_NULL, null=True, related_name="reflections")
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", help_text="Who set it off.")
    author_name = models.CharField(max_length=150)
    priority = models.PositiveSmallIntegerField(choices=Priority, default=Priority.FAILURE)
    parent = models.ForeignKey("self", models.SET_NULL, null=True, related_name="children")
    contrast = models.BooleanField(default=True, help_text="Whether the reflector is given similar episodes.")

    reflector = models.CharField(max_length=NAME_CHARACTERS, blank=True, help_text="built-in, or the model's name.")
    operation = models.CharField(max_length=6, choices=Operation, blank=True)
    diagnosis = models.CharField(max_length=16, choices=Diagnosis, blank=True)
    gap = models.CharField(max_length=17, choices=Gap, blank=True)
    reason = models.TextField(blank=True, help_text="Erased with its episode.")
    tool = models.CharField(max_length=NAME_CHARACTERS, blank=True)
    rule = models.ForeignKey(Rule, models.SET_NULL, null=True, related_name="reflections")
    proposal = models.ForeignKey(Proposal, models.SET_NULL, null=True, related_name="reflections")
    merged = models.BooleanField(default=False, help_text="It joined a proposal that was already open.")
    similar_episodes = JsonText(default=list, help_text="The ids of the episodes that it was contrasted with.")
    step = models.PositiveIntegerField(null=True, help_text="Where it places the fault.")
    draft = JsonText(null=True, help_text="{title, spec}: the lesson as a rule, whether or not it was proposed.")
    pattern = models.CharField(max_length=64, blank=True, db_index=True, help_text="Shared by like symptoms.")
    vote = models.CharField(max_length=7, choices=Vote, blank=True, help_text="What it counts for in the confidence.")
    ignored = models.BooleanField(default=False, help_text="It is among the rule's execution errors.")

    class Meta(Job.Meta):
        indexes = [
            *Job.Meta.indexes,
            models.Index(fields=["project", "state"]),
            models.Index(fields=["proposal", "feedback"]),
            models.Index(fields=["state", "priority", "due_at"]),
        ]

    @property
    def lessons(self) -> list["Reflection"]:
        """This row, and those of the comment's further lessons."""
        further = (each for each in self.children.all() if each.episode_id == self.episode_id)
        return [self, *sorted(further, key=lambda each: each.pk)]

    @property
    def proposals(self) -> list[Proposal]:
        return list(dict.fromkeys(each.proposal for each in self.lessons if each.proposal))


class ModelCall(models.Model):
    """One request to a model, as sent, and its reply."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="model_calls", db_index=False)
    reflection = models.ForeignKey(Reflection, models.SET_NULL, null=True, related_name="model_calls")
    episodes = models.ManyToManyField(Episode, related_name="+", help_text="Those that the prompt quotes.")
    prompt_version = models.CharField(max_length=40)
    model = models.CharField(max_length=NAME_CHARACTERS)
    prompt_tokens = models.PositiveIntegerField(default=0)
    reply_tokens = models.PositiveIntegerField(default=0)
    seconds = models.FloatField(default=0)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    prompt = JsonText(default=list)
    reply = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["project", "created_at"])]


class ComparedVersion(models.Model):
    """Marks a version that has been compared with the other active rules, for duplicates and contradictions."""

    version = models.OneToOneField(RuleVersion, models.CASCADE, primary_key=True, related_name="compared")
