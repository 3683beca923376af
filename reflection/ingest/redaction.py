"""Replaces the texts that an admin marks, in every table of a project."""

import uuid
from collections.abc import Iterable, Sequence

from django.apps import apps
from django.db.models import F, Model
from django.utils import timezone

from governance.access.actors import Actor
from governance.redaction import SEALED_TABLES, find_sealed, redact_sealed, refuse_changed_checks
from memory.database.locks import locked_batch
from memory.episodes.symptoms import Kind
from memory.errors import ConflictError, RefusedError
from memory.jobs import runner
from memory.models import JobState, LiveEpisode, LiveEvent, Project
from memory.redaction.patterns import words_of
from memory.redaction.rows import changes_to, find_rows, locked_rows, project_tables, save_changes
from memory.redaction.values import Redactor
from memory.text import checked_text
from memory.tools.catalogue import JSON_TYPES
from reflection.models import Upload, UploadChunk

MAX_TEXTS = 50
TEXT_CHARACTERS = 500
SHORTEST = 2
LIVE_TABLES = (LiveEpisode, LiveEvent)
RESERVED_WORDS = ("system", "user", "assistant", "tool", "function", "text", "redacted", *JSON_TYPES.values(), *Kind)


def checked_texts(texts: Sequence[str]) -> list[str]:
    """Each text once. Refuses one whose replacement would damage far more than it removes."""
    checked = [checked_text(text, "redact", required=True, longest=TEXT_CHARACTERS) for text in texts]
    checked = list({text.lower(): text for text in checked}.values())
    if len(checked) > MAX_TEXTS:
        raise RefusedError(f"One erasure takes up to {MAX_TEXTS} texts. Erase again for the rest.", field="redact")
    fields = [field for model in apps.get_models() for field in model._meta.concrete_fields]
    reserved = {str(word) for word in (*RESERVED_WORDS, *(value for field in fields for value, _ in field.flatchoices))}
    for text in checked:
        letters = "".join(words_of(text))
        if sum(map(str.isalnum, letters)) < SHORTEST or (letters.isdecimal() and len(letters) <= SHORTEST):
            raise RefusedError(f"“{text}” is too short to replace everywhere.", field="redact")
        redactor = Redactor([text])
        if any(redactor.replace(word) != word for word in reserved):
            message = f"“{text}” is a word by which MPR marks its own records. Give it with the words beside it."
            raise RefusedError(message, field="redact")
    return checked


def count_copies(*, project: Project, texts: Sequence[str]) -> dict[type[Model], int]:
    """How many rows of each table hold any of the texts. It refuses what an erasure would."""
    redactor = Redactor(checked_texts(texts))
    refuse_changed_checks(find_sealed(project, redactor), redactor)
    counts = {model: sum(map(len, find_rows(project, model, redactor))) for model in project_tables()}
    return {model: count for model, count in counts.items() if count}


def refuse_during_upload(project: Project) -> None:
    if upload := Upload.objects.filter(project=project, state__in=runner.UNFINISHED).first():
        raise ConflictError(f"Upload {upload.pk} is being imported, and may hold these texts. Wait until it has ended.")


def redact_tables(*, actor: Actor, subject: object, redactor: Redactor) -> None:
    """Rewrite every row that holds a text, in short transactions. If it is cut short, doing it again completes it."""
    project = actor.project
    # These go first, since checks copy from them into decisions, and finishing into episodes.
    _redact(project, LIVE_TABLES, redactor)
    for pk in project.live_episodes.values_list("pk", flat=True):
        project.live_episodes.filter(pk=pk).update(generation=uuid.uuid4())

    tables = [model for model in project_tables() if model not in (*SEALED_TABLES, *LIVE_TABLES)]
    _redact(project, tables, redactor)
    _drop_uploaded_files(project)

    # A worker may have read a text before it went. It starts over, and what it wrote meanwhile is redacted in turn.
    _restart_running_jobs(project)
    written_by_jobs = [model for model in tables if model._meta.app_label != "memory"]
    _redact(project, written_by_jobs, redactor)
    redact_sealed(actor=actor, subject=subject, found=find_sealed(project, redactor), redactor=redactor)


def _redact(project: Project, tables: Iterable[type[Model]], redactor: Redactor) -> None:
    for model in tables:
        for ids in find_rows(project, model, redactor):
            with locked_batch(project):
                for row in locked_rows(model, ids):
                    save_changes(row, changes_to(row, redactor))


def _drop_uploaded_files(project: Project) -> None:
    """A failed import keeps its file, which may be compressed and cannot be searched."""
    chunks = UploadChunk.objects.filter(upload__project=project).exclude(upload__state__in=runner.UNFINISHED)
    for pk in chunks.values_list("pk", flat=True):
        with locked_batch(project):
            UploadChunk.objects.filter(pk=pk).delete()


def _restart_running_jobs(project: Project) -> None:
    for kind in runner.job_kinds():
        running = kind._default_manager.filter(project=project, state=JobState.RUNNING)
        running.update(state=JobState.WAITING, due_at=timezone.now(), attempts=F("attempts") - 1)
