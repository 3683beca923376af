"""Marks a rule's effects for recounting when episodes, their feedback or their verdicts change."""

from collections.abc import Iterable
from typing import Any

from django.apps import AppConfig, apps
from django.db.models.signals import post_save
from django.dispatch import receiver

from memory.signals import episodes_changed


class EvaluationConfig(AppConfig):
    name = "evaluation"

    def ready(self) -> None:
        post_save.connect(_follow_evidence, sender="governance.Evidence")
        post_save.connect(_follow_judgement, sender="reflection.Judgement")


@receiver(episodes_changed)
def _mark_stale(*, project_id: int, ids: Iterable[int], **details: Any) -> None:
    marks = apps.get_model("evaluation.StaleShard")
    for shard in {pk // marks.EPISODES for pk in ids}:
        marks.objects.create(project_id=project_id, shard=shard)


def _follow_evidence(*, instance: Any, **details: Any) -> None:
    if instance.feedback:
        _mark_stale(project_id=instance.feedback.project_id, ids=[instance.feedback.episode_id])


def _follow_judgement(*, instance: Any, **details: Any) -> None:
    if instance.outcome:
        _mark_stale(project_id=instance.project_id, ids=[instance.episode_id])
