"""Signal receivers that keep suggestions in step with proposals, and the judge with its settings."""

from typing import Any

from django.apps import AppConfig
from django.dispatch import receiver

from governance.signals import limit_moved, proposal_changed, settings_changed


class ReflectionConfig(AppConfig):
    name = "reflection"


@receiver(proposal_changed)
def _follow(*, proposal: Any, **details: Any) -> None:
    from reflection.suggestions.status import follow_proposal  # It brings the CEL compiler, which few commands need.

    follow_proposal(proposal)


@receiver(limit_moved)
def _drop_questions(*, proposal: Any, **details: Any) -> None:
    """Delete a proposal's questions when its limit changes, since their answers would enforce the old one."""
    proposal.questions.all().delete()


@receiver(settings_changed)
def _follow_settings(*, project: Any, names: set[str], **details: Any) -> None:
    from reflection.judge.selection import follow_settings

    if names & {"judged_percent", "daily_token_budget"}:
        follow_settings(project)
