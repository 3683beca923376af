"""Bringing in trace files and feedback tables through the browser."""

from django import forms
from django.http import HttpResponse

from governance.job_retries import retry_job
from governance.models import Role
from memory.episodes.storage import ImportOptions
from memory.limits import MEGABYTE, NAME_CHARACTERS
from memory.models import Job, JobState
from mpr_site.web.access import Request, page
from mpr_site.web.fields import Document, Files, Text, Time
from mpr_site.web.filters import BY_JOB_STATE
from mpr_site.web.forms import Form
from mpr_site.web.lists import listed, paged
from mpr_site.web.responses import counted, done, show
from reflection.ingest.feedback_tables import FeedbackSummary, import_feedback
from reflection.ingest.upload_corrections import move_upload, preview_undo, undo_upload
from reflection.ingest.uploads import start_upload
from reflection.models import Trace, Upload

FAILED_TRACES_SHOWN = 5
WARNINGS_SHOWN = 50


class TracesForm(Form):
    do = "traces"
    file = Files(
        "Trace files",
        "JSON or JSON Lines, perhaps compressed or in a zip: model requests, an agent framework’s messages, "
        "a tracer’s export, a coding agent’s log or a benchmark’s results.",
    )
    run = Text("Run (optional)", "Episodes of one run are measured together.", maxlength=255, placeholder="baseline")
    now = Time(
        "Clock",
        "When the episodes ran, in UTC. Constraints that read the time need it.",
        placeholder="2024-05-15 15:00",
    )
    pass_threshold = forms.FloatField(
        required=False,
        initial=1,
        help_text="A reward of at least this is a pass.",
        error_messages={"invalid": "must be a number."},
    )


class TableForm(Form):
    do = "table"
    file = Document(
        "Feedback table",
        "CSV, TSV or xlsx, with a feedback column, and either episode, or task and perhaps trial. "
        "A step column pins each comment.",
    )

    def prepare(self) -> None:
        runs, hint = self.request.project.runs.order_by("-pk"), "Name it where the same task stands in several runs."
        self.fields["run"] = forms.ModelChoiceField(runs, empty_label="Any run", required=False, help_text=hint)


class MoveForm(Form):
    do = "move"
    run = forms.CharField(
        max_length=NAME_CHARACTERS,
        help_text="A new name makes a new run. "
        "Only the episodes that this upload added move, with their feedback and evidence.",
    )


def _upload_traces(request: Request) -> HttpResponse:
    values = TracesForm.read(request)
    files = values.pop("file")
    options = ImportOptions(**{name: value for name, value in values.items() if value is not None})
    for file in files:
        start_upload(actor=request.actor, name=file.name or "", chunks=file.chunks(MEGABYTE), options=options)
    return done(request, f"{counted(len(files), 'file')} received. The import goes on if you leave this page.")


def _upload_feedback(request: Request) -> dict[str, FeedbackSummary]:
    values = TableForm.read(request)
    name, data = values["file"]
    return {"table": import_feedback(actor=request.actor, data=data, name=name, run=values["run"])}


@page(Role.QA, traces=_upload_traces, table=_upload_feedback)
def uploads(request: Request, table: FeedbackSummary | None = None) -> HttpResponse:
    project = request.project
    rows = Upload.objects.filter(project=project)
    listing = listed(request, rows, search=["name", "run_name", "uploader_name"], filters=[BY_JOB_STATE])
    failed_traces = Trace.objects.filter(project=project, state=JobState.FAILED).order_by("-pk")
    return show(
        request,
        "uploads/list.html",
        listing=listing,
        live=any(not each.is_finished for each in listing.rows),
        traces_form=TracesForm(request),
        table_form=TableForm(request),
        table=table,
        failed_traces=failed_traces[:FAILED_TRACES_SHOWN],
    )


def retry_import(request: Request, job: Job) -> HttpResponse:
    retry_job(actor=request.actor, job=job)
    return done(request, "The import has started again.")


def _undo(request: Request, subject: Upload) -> HttpResponse:
    result = undo_upload(actor=request.actor, upload=subject)
    return done(request, f"The upload is undone: {counted(result.deleted, 'episode')} deleted, {result.kept:,} kept.")


def _move(request: Request, subject: Upload) -> HttpResponse:
    run = MoveForm.read(request)["run"]
    moved = move_upload(actor=request.actor, upload=subject, run=run)
    return done(request, f"{counted(moved, 'episode')} moved to the run {run}.")


@page(Role.QA, Upload, retry=retry_import, undo=_undo, move=_move)
def upload(request: Request, subject: Upload) -> HttpResponse:
    rejected = paged(request, subject.summary["rejected"] if subject.summary else [])
    return show(
        request,
        "uploads/detail.html",
        upload=subject,
        form=MoveForm(request),
        listing=rejected,
        warnings=(subject.summary or {}).get("warnings", [])[:WARNINGS_SHOWN],
        undoing=preview_undo(subject) if subject.is_finished and request.actor.has(Role.ADMIN) else None,
    )
