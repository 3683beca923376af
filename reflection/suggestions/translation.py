"""Turning plain words that someone types in the editor into a condition, with a model."""

from datetime import timedelta

from django.utils import timezone

from governance.access.actors import Actor
from governance.models import Role
from memory import limits
from memory.errors import RefusedError
from memory.jobs import runner
from memory.text import checked_text
from reflection import llm, synthesis
from reflection.models import Translation

KEPT_FOR = timedelta(hours=1)


def start_translation(*, actor: Actor, tool: str, words: str) -> Translation:
    actor.require(Role.QA)
    if not llm.is_configured():
        raise RefusedError("No model is set, so plain words cannot be turned into a condition.")
    tool = checked_text(tool, "tool", required=True, longest=limits.NAME_CHARACTERS)
    words = checked_text(words, "words", required=True)
    abandoned = Translation.objects.filter(project=actor.project, finished_at__lt=timezone.now() - KEPT_FOR)
    abandoned.delete()
    return runner.enqueue(Translation(project=actor.project, tool=tool, words=words, awaited=True))


def collect_translation(*, actor: Actor, translation: Translation) -> None:
    """Delete a translation once it has finished, since its result is shown only once."""
    actor.require(Role.QA)
    if translation.is_finished:
        Translation.objects.filter(project=actor.project, pk=translation.pk).delete()


def run_translation(job: Translation) -> None:
    lesson = synthesis.Lesson(project=job.project, tool=job.tool, words=job.words)
    found = synthesis.synthesise(lesson, synthesis.ask_model(lesson))
    if not found.candidates:
        raise RefusedError(found.note or "The model found no condition for these words.")
    job.require, job.message, _ = found.candidates[0]
