import json

import pytest

from governance import audit
from governance.models import Evidence
from memory.episodes.tallies import count_episodes
from memory.errors import ConflictError, ForbiddenError
from memory.jobs import runner
from reflection.ingest.erasure import erase_episode
from reflection.ingest.feedback import give_feedback
from reflection.ingest.upload_corrections import UndoCounts, move_upload, undo_upload
from tests import sample
from tests.memory.readers import shapes
from tests.mpr_site.web.visitors import Visitor
from tests.reflection.ingest.test_uploads import lines, start


def test_undo_deletes_what_the_upload_added_and_keeps_what_people_have_worked_on(project, qa, admin):
    earlier, *others = lines(5)
    runner.finish(start(qa, earlier))
    with_comment = json.dumps(shapes.langfuse(comments=[{"content": "From the file."}]))
    upload = runner.finish(start(qa, "\n".join([earlier, *others, with_comment])))
    first, commented, cited, erased, _, _ = project.episodes.order_by("pk")
    give_feedback(actor=qa, episode=commented, text="Too much.")
    Evidence.objects.create(proposal=sample.proposal(qa), episode=cited)
    erase_episode(actor=admin, episode=erased, reason="Asked.")

    assert [undo_upload(actor=admin, upload=upload) for _ in range(2)] == [UndoCounts(2, 3), UndoCounts(0, 3)]

    assert list(project.episodes.order_by("pk")) == [first, commented, cited, erased]
    assert count_episodes(project) == 4
    assert project.audit_events.get(action="upload.undone").after == {"deleted": 2, "kept": 3}
    assert list(audit.verify(project)) == []


def test_move_takes_the_episodes_and_their_counts_to_the_run_and_the_same_file_then_adds_nothing(project, qa, admin):
    data = "\n".join(lines(2))
    upload = runner.finish(start(qa, data, run="mnoday"))

    assert move_upload(actor=admin, upload=upload, run="monday") == 2

    assert count_episodes(project, run=project.runs.get()) == project.runs.get(name="monday").episodes.count() == 2
    assert project.audit_events.get(action="upload.moved").before == {"runs": ["mnoday"]}
    assert runner.finish(start(qa, data, run="monday")).summary["created"] == 0


def test_only_an_admin_corrects_an_upload_and_only_once_it_has_ended(qa, admin):
    upload = start(qa, lines(1)[0])
    for correct in (undo_upload, lambda **given: move_upload(**given, run="monday")):
        with pytest.raises(ForbiddenError):
            correct(actor=qa, upload=upload)
        with pytest.raises(ConflictError):
            correct(actor=admin, upload=upload)


def test_upload_page_shows_warnings_and_offers_an_admin_to_move_and_to_undo(project, qa, admin):
    odd = json.dumps({"messages": [shapes.said("assistant", "<tool_call>pay</tool_call>")]})
    path = f"uploads/{runner.finish(start(qa, odd)).pk}"
    visitor = Visitor(admin)

    assert "looks like a tool call" in Visitor(qa).get(path).text
    assert "Undo this upload" not in Visitor(qa).get(path).text
    assert "Run: This field is required." in visitor.post(path, "move", run=" ").text
    assert "1 episode moved to the run monday." in visitor.post(path, "move", run="monday").text
    assert "1 episode deleted, 0 kept" in visitor.post(path, "undo").text
    assert not project.runs.exists()
