"""Files that a release stored must open in every later one. Add files here, and change none.

A site's database and its backup have one format, so one file stands for both.
"""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from mpr_client import Client
from mpr_site.celery import app
from reflection.rule_files.imports import import_rules

HERE = Path(__file__).parent
REQUIRE = 'args.amount <= seen("order_id", args.order_id).total'
# The stored site has none, and their models have since moved to another app.
A_LIVE_SPAN = """
INSERT INTO memory_trace
    (id, state, attempts, due_at, error, progress, created_at, external_id, sender_name, size, project_id)
    SELECT 1, 'waiting', 0, '2030-01-01 00:00:00', '', 0, '2026-01-01 00:00:00', 'ab', 'bot', 2, id FROM memory_project;
INSERT INTO memory_span (trace_id, span_id, content) VALUES (1, 'cd', '{}');
"""


def stored(pattern):
    return pytest.mark.parametrize("path", sorted(HERE.glob(pattern)), ids=lambda path: path.name)


def test_each_format_has_a_stored_file():
    assert {path.name for path in HERE.glob("*-1.*")} == {"site-1.sqlite3.gz", "bundle-1.json", "rules-1.yaml"}


@stored("site-*.sqlite3.gz")
@pytest.mark.parametrize("opened_as", ["database", pytest.param("backup", marks=pytest.mark.services)])
def test_stored_site_opens_whole(site, path, opened_as):
    file = site.folder / ("data/mpr.sqlite3" if opened_as == "database" else "backup")
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(gzip.decompress(path.read_bytes()))
    with closing(sqlite3.connect(file)) as database:
        database.executescript(A_LIVE_SPAN)
    if opened_as == "backup":
        site.run("restore", file)

    assert site.json("audit", "verify")["intact"]
    backtest = site.json("backtest", "--project=desk", "--run=first", "--tool=refund", "--require", REQUIRE)
    assert (backtest["calls"], backtest["failed_episodes_blocked"]) == (2, 1)
    assert "A refund cannot exceed" in site.run("rules", "export", "--project=desk").stdout
    with closing(sqlite3.connect(site.folder / "data/mpr.sqlite3")) as database:
        rows = database.execute("SELECT external_id, span_id FROM memory_span JOIN memory_trace t ON trace_id = t.id")
        assert rows.fetchall() == [("ab", "cd")]


@stored("bundle-*.json")
def test_stored_bundle_still_blocks_the_same_calls(path):
    client = Client.from_file(path)
    episode = client.episode()
    episode.record("get_order", {"order_id": "A1"}, {"order_id": "A1", "total": 40})

    assert [episode.check("refund", {"order_id": "A1", "amount": amount}).allowed for amount in (41, 40)] == [
        False,
        True,
    ]
    assert len(client.rules) == len(json.loads(path.read_bytes())["rules"])


@stored("rules-*.yaml")
def test_stored_rule_file_still_proposes_its_rules(project, qa, path):
    result = import_rules(actor=qa, name=path.name, data=path.read_bytes())

    assert (result.proposals, result.rejected) == (2, [])
    assert project.proposals.get(mode="enforced").constraint["require"] == REQUIRE


def test_names_in_stored_messages_and_sessions_still_resolve(settings):
    app.loader.import_default_modules()
    tasks = {
        "governance.tasks.expire_due_rules",
        "memory.tasks.embed_new_text",
        "memory.tasks.sweep_jobs",
        "memory.tasks.work",
        "mpr_site.tasks.clear_expired_sessions",
        "mpr_site.tasks.settle_counters",
        "reflection.lessons.flagging.flag_overlapping_rules",
        "reflection.tasks.assemble_traces",
        "reflection.uploads.drop_old_files",
    }

    assert tasks <= set(app.tasks)
    assert "mpr_site.oidc.Backend" in settings.AUTHENTICATION_BACKENDS
