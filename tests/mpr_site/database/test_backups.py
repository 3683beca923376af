import json
import sqlite3
import stat
from contextlib import closing

import pytest

from memory.errors import RefusedError
from mpr_site.database.backups import APPS, restore_backup
from tests import sample
from tests.site_process import Site


def content(path):
    """Every row of a backup."""
    with closing(sqlite3.connect(path)) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name: database.execute(f"SELECT * FROM {name}").fetchall() for name in tables if name.startswith(APPS)}


@pytest.mark.services
def test_backup_restores_every_row_into_an_empty_site_and_no_other(site, tmp_path):
    odd = sample.body(("refund", "{broken", "odd \x00 \ud800"), outcome="failed", external_id="t1")
    site.run("import", "-", "--project=desk", stdin=json.dumps([odd, sample.body()]))
    site.run("feedback", "-", "--project=desk", "--user=ada", stdin="episode,feedback\nt1,Never refund over 100.\n")
    site.run("reflect", "--project=desk")
    site.run("prune", "--project=desk", "--keep-days=0")
    first, second = tmp_path / "first.mpr", tmp_path / "second.mpr"
    site.run("backup", first)
    elsewhere = Site(tmp_path / "elsewhere")

    assert elsewhere.json("restore", first) == {"projects": 1, "episodes": 1, "rules": 0, "audit_faults": []}

    elsewhere.run("backup", second)
    assert content(second) == content(first)
    with closing(sqlite3.connect(elsewhere.folder / "data/mpr.sqlite3")) as restored:
        last_id = restored.execute("SELECT seq FROM sqlite_sequence WHERE name = 'memory_episode'").fetchone()
        assert restored.execute("SELECT rowid FROM episode_trigrams('ref AND und')").fetchall() == [(1,)]
    assert last_id == (2,), "the pruned episode's id would be given out again"
    assert len(content(first)["governance_proposal_contributors"]) == 1
    assert stat.S_IMODE(first.stat().st_mode) == 0o600
    assert "overwrites nothing" in elsewhere.run("restore", first, check=False).stderr


@pytest.mark.parametrize(
    ("migration", "words"),
    [(None, "not a whole backup"), (("blog", "0001"), "not a backup of MPR"), (("memory", "9999"), "later release")],
)
def test_file_that_is_no_usable_backup_is_refused_with_the_cause(tmp_path, migration, words):
    path = tmp_path / "file"
    if migration:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE django_migrations (app, name)")
            database.execute("INSERT INTO django_migrations VALUES (?, ?)", migration)
    else:
        path.write_text("These are not the bytes of a database. " * 10)

    with pytest.raises(RefusedError, match=words):
        restore_backup(path)
