"""Undoes an upload, or moves its episodes to another run."""

from dataclasses import dataclass

from django.db.models import Count, F, ManyToOneRel, Q, QuerySet
from django.utils import timezone

from governance import audit
from governance.access.actors import Actor
from governance.models import Role
from memory import limits
from memory.database.locks import locked, locked_batch
from memory.episodes.storage import set_run
from memory.errors import ConflictError
from memory.models import Episode, Project, Run
from memory.text import checked_text
from reflection.ingest.retention import EPISODES_AT_ONCE, deletable, delete_episodes
from reflection.models import Upload


@dataclass(frozen=True)
class UndoCounts:
    deleted: int
    kept: int


def preview_undo(upload: Upload) -> UndoCounts:
    deleted = deletable(upload.project).filter(_untouched(upload)).count()
    return UndoCounts(deleted, upload.episodes.count() - deleted)


def undo_upload(*, actor: Actor, upload: Upload) -> UndoCounts:
    """Delete the episodes that an upload created, a batch at a time. If that is cut short, undoing again ends it.

    An episode stays if a person has given feedback on it here, a rule or a proposal depends on it, or it was erased.
    """
    _require_finished(actor, upload)
    project, runs = actor.project, _runs_of(upload)
    with locked(project):
        if Upload.objects.filter(pk=upload.pk, undone_at=None).update(undone_at=timezone.now()):
            audit.record(actor, "upload.undone", f"upload {upload.pk}", after=vars(preview_undo(upload)))
    deleted = sum(delete_episodes(project, _untouched(upload)))
    _delete_unused(project, runs)
    return UndoCounts(deleted, upload.episodes.count())


def move_upload(*, actor: Actor, upload: Upload, run: str) -> int:
    """Put the episodes that an upload created in a run, with their feedback and evidence, and say how many moved."""
    _require_finished(actor, upload)
    run = checked_text(run, "run", required=True, longest=limits.NAME_CHARACTERS)
    project, runs = actor.project, _runs_of(upload)
    waiting = _episodes_of(upload).exclude(run__name=run)
    with locked(project):
        if count := waiting.count():
            before = {"runs": sorted(Run.objects.filter(pk__in=runs).values_list("name", flat=True))}
            audit.record(
                actor, "upload.moved", f"upload {upload.pk}", before=before, after={"run": run, "episodes": count}
            )
            Upload.objects.filter(pk=upload.pk).update(run_name=run)
    while waiting.exists():
        with locked_batch(project):
            set_run(project, list(waiting[:EPISODES_AT_ONCE]), run)
    _delete_unused(project, runs)
    return count


def _require_finished(actor: Actor, upload: Upload) -> None:
    actor.require(Role.ADMIN)
    upload.refresh_from_db()
    if not upload.is_finished:
        raise ConflictError("The import is still going on. Wait until it ends.")


def _episodes_of(upload: Upload) -> QuerySet[Episode]:
    return upload.project.episodes.filter(origin__upload=upload)


def _runs_of(upload: Upload) -> list[int]:
    return list(_episodes_of(upload).exclude(run=None).values_list("run", flat=True).distinct())


def _untouched(upload: Upload) -> Q:
    """The upload's episodes with no feedback added here. An erased one stays, as its row blocks a new import."""
    commented = upload.episodes.filter(episode__has_feedback=True).annotate(given=Count("episode__feedback"))
    return Q(origin__upload=upload, erased_at=None) & ~Q(pk__in=commented.filter(given__gt=F("remarks")).values("pk"))


def _delete_unused(project: Project, runs: list[int]) -> None:
    """Of these runs, delete those that now have no episode, backtest, experiment or other row of their own."""
    with locked(project):
        unused = project.runs.filter(pk__in=runs)
        for relation in Run._meta.get_fields(include_hidden=True):
            if isinstance(relation, ManyToOneRel):
                rows = relation.field.model._default_manager.filter(**{f"{relation.field.name}__in": runs})
                unused = unused.exclude(pk__in=rows.values(relation.field.name))
        unused.delete()
