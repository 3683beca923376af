import gzip
import json
from datetime import timedelta

import pytest
from django.utils import timezone

from memory.episodes.storage import ImportOptions
from memory.errors import RefusedError
from memory.jobs import parts, runner
from reflection.ingest import intake, uploads
from reflection.models import Upload, UploadChunk, UploadPart
from tests import sample


def lines(count):
    return [json.dumps(sample.body(sample.refund(20), outcome="failed")) for _ in range(count)]


def start(actor, data, run=""):
    data = data.encode() if isinstance(data, str) else data
    chunks = [data[start : start + 300] for start in range(0, len(data), 300)]
    return uploads.start_upload(actor=actor, name="day.jsonl", chunks=chunks, options=ImportOptions(run=run))


@pytest.fixture
def parts_run(monkeypatch):
    """Spreads files of over a kilobyte, with no worker to help. Lists the parts that were started."""
    run_part, started = uploads.run_part, []
    monkeypatch.setattr(parts, "can_spread", lambda: True)
    monkeypatch.setattr(uploads, "PART_BYTES", 1000)
    monkeypatch.setattr(uploads, "run_part", lambda part: (started.append(part), run_part(part)))
    return started


@pytest.fixture
def failed(qa, monkeypatch):
    """An upload of five episodes that failed after storing two."""

    def fail(job, progress):
        if progress:
            raise RefusedError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(intake, "BATCH_EPISODES", 2)
        patch.setattr(runner, "report_progress", fail)
        upload = runner.finish(start(qa, "\n".join(lines(5))))
    assert (upload.state, qa.project.episodes.count()) == ("failed", 2)
    return upload


def test_upload_is_imported_in_the_background_and_its_file_is_dropped(project, qa):
    data = "\n".join([*lines(1), "{broken", *lines(1)])

    upload = runner.finish(start(qa, data, run="monday"))

    assert (upload.state, upload.summary["created"], upload.progress, upload.total) == ("done", 2, len(data), len(data))
    assert "line 2" in upload.summary["rejected"][0]["where"]
    assert project.runs.get(name="monday").episodes.count() == 2
    assert not UploadChunk.objects.exists()


def test_resumed_upload_counts_what_its_earlier_attempt_created(failed):
    uploads.drop_old_files()
    runner.retry(failed)

    summary = runner.finish(failed).summary

    assert (summary["episodes"], summary["created"]) == (5, 5)


def test_failed_upload_loses_its_file_after_a_week_and_a_retry_says_so(failed):
    Upload.objects.update(finished_at=timezone.now() - timedelta(days=8))

    uploads.drop_old_files()
    runner.retry(failed)

    assert not UploadChunk.objects.exists()
    assert "Upload it again" in runner.finish(failed).error


def test_upload_is_not_started_while_it_arrives_and_leaves_nothing_if_that_fails(qa):
    def chunks():
        yield lines(1)[0].encode()
        assert runner.run_next(Upload.objects.all()) is None
        raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        uploads.start_upload(actor=qa, name="day.jsonl", chunks=chunks(), options=ImportOptions())

    assert (Upload.objects.count(), UploadChunk.objects.count()) == (0, 0)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_file_in_parts_has_the_summary_and_places_of_the_whole(qa, outsider, request, line_end):
    rows = lines(20)
    rows[7], rows[12], rows[13], rows[19] = "{broken", "", '{"messages": 3}', rows[0]
    rows[15] = json.dumps(sample.body(), indent=0)
    whole = runner.finish(start(outsider, line_end.join(rows)))
    parts_run = request.getfixturevalue("parts_run")

    spread = runner.finish(start(qa, line_end.join(rows)))

    def places(actor):
        return {each.task: each.transcript.metadata["source"] for each in actor.project.episodes.all()}

    assert len(parts_run) > 3
    assert (spread.summary, spread.progress) == (whole.summary, whole.total)
    assert (spread.summary["episodes"], spread.summary["created"], spread.summary["rejected_count"]) == (17, 16, 2)
    assert places(qa) == places(outsider)
    assert (UploadPart.objects.count(), UploadChunk.objects.count()) == (0, 0)


def test_conversation_with_a_message_on_each_line_stays_one_episode(project, qa, parts_run):
    messages = sample.messages(*map(sample.refund, range(20)))

    upload = runner.finish(start(qa, "\n".join(map(json.dumps, messages))))

    assert parts_run
    assert (upload.summary["created"], project.episodes.get().step_count) == (1, len(messages))


def test_trace_whose_spans_lie_in_several_parts_stays_one_episode(project, qa, parts_run):
    def span(number):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": f"tool_{number}"}
        return json.dumps({"trace_id": "a" * 32, "span_id": f"{number:016x}", "name": "a", "attributes": attributes})

    rows = [*lines(5), *map(span, range(1, 21))]

    upload = runner.finish(start(qa, "\n".join(rows)))

    assert len(parts_run) > 3
    assert (upload.summary["episodes"], upload.summary["created"]) == (6, 6)
    assert project.episodes.latest("pk").call_count == 20


@pytest.mark.parametrize(
    "pack",
    [
        lambda rows: gzip.compress("\n".join(rows).encode(), compresslevel=0),
        lambda rows: "\n".join(rows).encode("utf-16"),
        lambda rows: "[" + ",\n".join(rows) + "]",
    ],
    ids=["gzip", "UTF-16", "array"],
)
def test_other_kinds_of_file_are_read_as_one(qa, parts_run, pack):
    upload = runner.finish(start(qa, pack(lines(10))))

    assert (upload.summary["created"], upload.summary["rejected"], parts_run) == (10, [], [])
