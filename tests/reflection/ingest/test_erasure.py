import re
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest
from django.db import connection
from django.utils import timezone

from governance import audit
from governance.models import Decision
from governance.review.evidence import add_evidence
from memory.episodes.tallies import count_episodes
from memory.errors import ForbiddenError
from memory.models import Episode
from memory.tasks import empty_write_ahead_log
from reflection.ingest.erasure import erase_episode
from reflection.ingest.feedback import give_feedback, report_wrong_block
from reflection.models import ModelCall
from tests import sample
from tests.mpr_site.web.visitors import Visitor
from tests.reflection.ingest.remains import database_bytes, tables_holding

SECRET = "QX7-4412-SECRET"


@pytest.mark.django_db(transaction=True)
def test_erasing_leaves_no_copy_and_keeps_the_rule_the_counts_and_the_chain(api, project, qa, reviewer, admin):
    call = ("refund", {"order_id": SECRET, "amount": 900}, {"refunded": SECRET})
    body = sample.body(
        call, request=f"Refund order {SECRET}.", external_id="t1", outcome="failed", context={"a": SECRET}
    )
    client = api(qa)
    episode = Episode.objects.get(pk=client.post("/api/v1/episodes", body).json()["id"])
    give_feedback(actor=qa, episode=episode, text="Never refund more than 100.", step=3)
    sample.finish_jobs()
    examples = [sample.CONSTRAINT["examples"][0], {"call": episode.calls.get().pk, "expect": "deny"}]
    rule = sample.rule(qa, reviewer, mode="enforced", constraint=sample.CONSTRAINT | {"examples": examples})
    add_evidence(rule, episode=episode, quote=SECRET)
    client.post("/api/v1/check", {"tool": "refund", "args": call[1], "episode": "t1"})
    report_wrong_block(actor=qa, decision=Decision.objects.get(), text=f"{SECRET} was agreed.")
    ModelCall.objects.create(project=project, prompt=[SECRET], reply=SECRET).episodes.add(episode)
    assert tables_holding(SECRET) >= {"Transcript", "ToolCall", "Example", "Evidence", "Decision", "Flag", "ModelCall"}

    reply = api(admin).post(f"/api/v1/episodes/{episode.pk}/erase", {"reason": "The customer asked."})
    sample.finish_jobs()

    assert (reply.status_code, tables_holding(SECRET)) == (200, set())
    if connection.vendor == "sqlite":
        assert SECRET.encode() not in database_bytes()
    assert (list(audit.verify(project)), count_episodes(project, outcome="failed")) == ([], 1)
    assert not client.post("/api/v1/check", {"tool": "refund", "args": {"amount": 900}}).json()["allowed"]
    assert client.post("/api/v1/episodes", body).status_code == 200
    assert client.get(f"/api/v1/episodes/{episode.pk}").json()["messages"] == []


def test_only_an_admin_erases(project, reviewer):
    with pytest.raises(ForbiddenError):
        erase_episode(actor=reviewer, episode=sample.episode(project), reason="Why not.")


@pytest.mark.parametrize("route", ["check", "decisions"])
def test_check_that_arrives_for_an_erased_episode_stores_no_arguments(api, project, qa, reviewer, admin, route):
    rule = sample.rule(qa, reviewer, mode="enforced")
    erase_episode(actor=admin, episode=sample.episode(project, external_id="gone"), reason="They asked.")
    sample.episode(project, external_id="kept")
    result = {"rule": rule.pk, "version": 1, "mode": "enforced", "verdict": "violated", "message": "No", "blocks": True}

    for key in ("gone", "kept"):
        check = {"tool": "refund", "args": {"amount": 900}, "episode": key}
        made = {"id": key, "revision": 1, "at": timezone.now(), "results": [result]}
        api(qa).post(f"/api/v1/{route}", check if route == "check" else {"decisions": [check | made]})

    stored = [(each.blocked, each.args, bool(each.message)) for each in Decision.objects.order_by("pk")]
    assert stored == [(True, None, False), (True, {"amount": 900}, True)]


def test_erased_episode_leaves_the_qa_queue(project, admin):
    erase_episode(actor=admin, episode=sample.episode(project, sample.refund(900)), reason="They asked.")

    assert (count_episodes(project, outcome="failed"), count_episodes(project, has_feedback=False)) == (1, 0)
    assert Visitor(admin).get("queue").items == []


@pytest.mark.django_db(transaction=True)
def test_erasure_during_a_long_read_bars_no_writer_and_empties_the_log_afterwards(project, admin):
    if connection.vendor != "sqlite":
        pytest.skip("only SQLite has this log")
    episode = sample.episode(project, request=SECRET)
    statements = []
    connection.connection.set_trace_callback(statements.append)
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM memory_episode").fetchall()

        erase_episode(actor=admin, episode=episode, reason="They asked.")

        assert SECRET.encode() in database_bytes()
    empty_write_ahead_log()

    assert SECRET.encode() not in database_bytes()
    waits = [each for each in statements if re.search("busy_timeout =|TRUNCATE", each)]
    assert {before for before, each in pairwise(waits) if "TRUNCATE" in each} == {"PRAGMA busy_timeout = 20"}


@pytest.mark.django_db(transaction=True)
def test_erasure_leaves_no_copy_in_the_unused_part_of_a_small_file(project, admin):
    if connection.vendor != "sqlite":
        pytest.skip("only SQLite is compacted")
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as other:
        other.executescript(
            f"PRAGMA secure_delete=OFF; CREATE TABLE t AS SELECT zeroblob(99999), '{SECRET}'; DROP TABLE t"
        )

    erase_episode(actor=admin, episode=sample.episode(project), reason="They asked.")

    assert SECRET.encode() not in database_bytes()


def test_unreviewed_draft_goes_with_its_only_episode_and_stays_while_another_backs_it(project, qa, admin):
    alone, first, second = (sample.episode(project, sample.refund(amount)) for amount in (900, 901, 902))
    give_feedback(actor=qa, episode=alone, text="Ask for a receipt before any refund.", step=3)
    for episode in (first, second):
        give_feedback(actor=qa, episode=episode, text="Never refund more than 100.", step=3)
    sample.finish_jobs()

    for episode in (alone, first):
        erase_episode(actor=admin, episode=episode, reason="They asked.")

    assert [each.state for each in project.proposals.order_by("pk")] == ["withdrawn", "open"]
    assert tables_holding("receipt") == set()
