"""Imports trace files that come through the browser, in the background."""

import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from typing import Any, BinaryIO

from django.db.models import F, Q, Sum
from django.db.models.functions import Length
from django.utils import timezone

from governance.access.actors import Actor, on_behalf_of
from governance.models import Role
from memory import limits
from memory.episodes.records import EpisodeRecord, Rejected
from memory.episodes.storage import ImportOptions, Stored
from memory.errors import RefusedError
from memory.jobs import parts, runner
from memory.models import Job, JobState
from memory.readers import read_section, read_stream, sections
from memory.text import checked_text, excerpt
from reflection.ingest.intake import import_episodes
from reflection.models import Upload, UploadChunk, UploadedEpisode, UploadPart

MAX_REJECTED_KEPT = 1000
PART_BYTES = 8 * limits.MEGABYTE
ARRIVES_WITHIN = timedelta(hours=1)
FAILED_FILE_KEPT_FOR = timedelta(days=7)

Summary = dict[str, Any]
Reader = Callable[[BinaryIO], Iterable[EpisodeRecord | Rejected]]


def start_upload(*, actor: Actor, name: str, chunks: Iterable[bytes], options: ImportOptions) -> Upload:
    """Keep the file, given in chunks of about a megabyte, and start its import."""
    actor.require(Role.QA)
    # One transaction for the whole file would lock other writers out of SQLite, so the job is held back instead.
    upload = Upload.objects.create(
        project=actor.project,
        name=excerpt(name, limits.NAME_CHARACTERS),
        uploader=actor.user,
        uploader_name=actor.name,
        run_name=checked_text(options.run, "run", longest=limits.NAME_CHARACTERS),
        now=options.now,
        pass_threshold=options.pass_threshold,
        due_at=timezone.now() + ARRIVES_WITHIN,
    )
    try:
        kept = (upload.chunks.create(data=data, first_line=line) for data, line in sections.cut(chunks, PART_BYTES))
        upload.total = sum(len(chunk.data) for chunk in kept)
    except Exception:
        upload.delete()
        raise
    upload.due_at = timezone.now()
    return runner.enqueue(upload)


def run_upload(upload: Upload) -> None:
    """Import the file. After a crash, it reads the unfinished parts again and stores only what is missing."""
    if upload.undone_at:
        raise RefusedError("This upload was undone. Upload the file again.")
    if upload.total is None or upload.total != upload.chunks.aggregate(size=Sum(Length("data")))["size"]:
        raise RefusedError("The file did not arrive whole, or is no longer kept. Upload it again.")
    summary = _import_in_parts(upload) if parts.can_spread() else None
    if summary is None:
        summary = _import(upload, _chunk_ids(upload), lambda file: read_stream(file, upload.name), job=upload)
    with runner.finishing(upload):
        upload.refresh_from_db(fields=["created"])
        upload.summary = summary | {"created": upload.created}
        upload.progress = upload.total
        upload.parts.all().delete()
    _drop_file(upload)


def run_part(part: UploadPart) -> None:
    upload = part.upload
    with suppress(sections.NeedsWholeFileError):
        part.summary = _import(
            upload, part.chunk_ids, lambda file: read_section(file, upload.name, part.first_line), job=part
        )


def drop_old_files() -> None:
    """Delete the files of finished uploads. A failed one keeps its file for a while, so that it can be retried."""
    given_up = Q(state=JobState.FAILED, finished_at__lt=timezone.now() - FAILED_FILE_KEPT_FOR)
    for upload in Upload.objects.filter(given_up | Q(state=JobState.DONE), pk__in=UploadChunk.objects.values("upload")):
        upload.parts.all().delete()
        _drop_file(upload)


def _import(upload: Upload, chunk_ids: Sequence[int], read: Reader, *, job: Job) -> Summary:
    def count(created: list[Stored]) -> None:
        UploadedEpisode.objects.bulk_create(
            UploadedEpisode(upload=upload, episode=item.episode, remarks=len(item.record.remarks)) for item in created
        )
        Upload.objects.filter(pk=upload.pk).update(created=F("created") + len(created))

    stream = _Chunks(chunk_ids)
    summary = import_episodes(
        actor=on_behalf_of(upload.project, upload.uploader, upload.uploader_name),
        items=read(io.BufferedReader(stream)),
        options=ImportOptions(run=upload.run_name, now=upload.now, pass_threshold=upload.pass_threshold),
        on_progress=lambda _: runner.report_progress(job, stream.bytes_read),
        on_created=count,
    )
    counts = {"rejected_count": len(summary.rejected), "warning_count": len(summary.warnings)}
    del summary.rejected[MAX_REJECTED_KEPT:], summary.warnings[MAX_REJECTED_KEPT:]
    return asdict(summary) | counts


def _import_in_parts(upload: Upload) -> Summary | None:
    """Import the file's sections as parallel jobs. Returns None where it has to be read in one pass."""
    plan = _parts_of(upload)
    if len(plan) == 1:
        return None
    parts.finish_parts(upload, upload.parts.all(), plan=plan)
    summaries = [part.summary for part in upload.parts.order_by("first_line") if part.summary]
    if len(summaries) < len(plan):
        return None
    counts = ("episodes", "failed", "tool_calls", "rejected_count", "warning_count")
    return {name: sum(summary.get(name, 0) for summary in summaries) for name in counts} | {
        name: [each for summary in summaries for each in summary.get(name, [])][:MAX_REJECTED_KEPT]
        for name in ("rejected", "warnings")
    }


def _parts_of(upload: Upload) -> list[UploadPart]:
    parts = []
    for pk, first_line, size in upload.chunks.order_by("pk").values_list("pk", "first_line", Length("data")):
        if first_line:
            parts.append(UploadPart(project=upload.project, upload=upload, first_line=first_line, chunk_ids=[]))
        parts[-1].chunk_ids.append(pk)
        parts[-1].total = (parts[-1].total or 0) + size
    return parts


def _chunk_ids(upload: Upload) -> list[int]:
    return list(upload.chunks.order_by("pk").values_list("pk", flat=True))


def _drop_file(upload: Upload) -> None:
    """A chunk at a time, so that other writers get their turn."""
    for pk in _chunk_ids(upload):
        UploadChunk.objects.filter(pk=pk).delete()


class _Chunks(io.RawIOBase):
    def __init__(self, ids: Sequence[int]) -> None:
        self.bytes_read = 0
        self._remaining = list(reversed(ids))
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._current.readinto(buffer)) and self._remaining:
            self._current = io.BytesIO(UploadChunk.objects.get(pk=self._remaining.pop()).data)
        self.bytes_read += size
        return size
