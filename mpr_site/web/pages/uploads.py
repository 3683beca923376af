"""Bringing in trace files and feedback tables through the browser."""

import math

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from governance.models import Role
from governance.retries import retry_job
from memory.episodes.storage import ImportOptions
from memory.errors import RefusedError
from memory.formats.times import parse_time
from memory.limits import MEGABYTE, NAME_CHARACTERS
from memory.models import JobState
from mpr_site.web.access import Request, page
from mpr_site.web.filters import BY_JOB_STATE, run_options
from mpr_site.web.inputs import cleaned, posted, posted_document, posted_files, posted_row
from mpr_site.web.lists import listed, paged
from mpr_site.web.responses import counted, done, show
from reflection.ingest.feedback_tables import FeedbackSummary, import_feedback
from reflection.ingest.upload_corrections import move_upload, preview_undo, undo_upload
from reflection.ingest.uploads import start_upload
from reflection.models import Trace, Upload

FAILED_TRACES_SHOWN = 5
WARNINGS_SHOWN = 50


class MoveForm(forms.Form):
    run = forms.CharField(max_length=NAME_CHARACTERS)


def _upload_traces(request: Request) -> HttpResponse:
    now = posted(request, "now").strip()
    options = ImportOptions(
        run=posted(request, "run").strip(),
        now=parse_time(now) if now else None,
        pass_threshold=_threshold(posted(request, "pass_threshold") or "1"),
    )
    files = posted_files(request)
    for file in files:
        start_upload(actor=request.actor, name=file.name or "", chunks=file.chunks(MEGABYTE), options=options)
    return done(request, f"{counted(len(files), 'file')} received. The import goes on if you leave this page.")


def _upload_feedback(request: Request) -> HttpResponse:
    name, data = posted_document(request)
    run = posted_row(request, request.project.runs.all(), "run") if posted(request, "run") else None
    return _uploads(request, import_feedback(actor=request.actor, data=data, name=name, run=run))


@page(Role.QA, traces=_upload_traces, table=_upload_feedback)
def uploads(request: Request) -> HttpResponse:
    return _uploads(request)


def _retry(request: Request, pk: int) -> HttpResponse:
    retry_job(actor=request.actor, job=get_object_or_404(Upload, project=request.project, pk=pk))
    return done(request, "The import has started again.")


def _undo(request: Request, pk: int) -> HttpResponse:
    result = undo_upload(actor=request.actor, upload=get_object_or_404(Upload, project=request.project, pk=pk))
    return done(request, f"The upload is undone: {counted(result.deleted, 'episode')} deleted, {result.kept:,} kept.")


def _move(request: Request, pk: int) -> HttpResponse:
    subject = get_object_or_404(Upload, project=request.project, pk=pk)
    run = cleaned(MoveForm(request.POST))["run"]
    moved = move_upload(actor=request.actor, upload=subject, run=run)
    return done(request, f"{counted(moved, 'episode')} moved to the run {run}.")


@page(Role.QA, retry=_retry, undo=_undo, move=_move)
def upload(request: Request, pk: int) -> HttpResponse:
    subject = get_object_or_404(Upload, project=request.project, pk=pk)
    rejected = paged(request, subject.summary["rejected"] if subject.summary else [])
    return show(
        request,
        "uploads/detail.html",
        upload=subject,
        listing=rejected,
        warnings=(subject.summary or {}).get("warnings", [])[:WARNINGS_SHOWN],
        undoing=preview_undo(subject) if subject.is_finished and request.actor.has(Role.ADMIN) else None,
    )


def _uploads(request: Request, table: FeedbackSummary | None = None) -> HttpResponse:
    project = request.project
    rows = Upload.objects.filter(project=project)
    listing = listed(request, rows, search=["name", "run_name", "uploader_name"], filters=[BY_JOB_STATE])
    failed_traces = Trace.objects.filter(project=project, state=JobState.FAILED).order_by("-pk")
    return show(
        request,
        "uploads/list.html",
        listing=listing,
        live=any(not each.is_finished for each in listing.rows),
        runs=[("", "Any run"), *run_options(project)],
        table=table,
        failed_traces=failed_traces[:FAILED_TRACES_SHOWN],
    )


def _threshold(text: str) -> float:
    try:
        threshold = float(text)
    except ValueError:
        threshold = math.nan
    if not math.isfinite(threshold):
        raise RefusedError("pass_threshold must be a number.", field="pass_threshold")
    return threshold
