"""Erasure on a database as the first release left it."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

RELEASED = Path(__file__).parents[2] / "formats/site-1.sqlite3.gz"
PROGRAM = """
import json
from governance import audit
from governance.access import actors
from memory.models import Project
from memory.episodes.tallies import count_episodes
from mpr_site.database.upgrades import prepare_database
from reflection.ingest.erasure import erase_episode
from tests import sample

prepare_database()
project = Project.objects.get()
counts = [count_episodes(project, has_feedback=each) for each in (True, False, None)]
episode = project.episodes.get(pk=1)
erase_episode(actor=actors.shell(project), episode=episode, reason="Asked.", redact=["order's total"])
print(json.dumps({"counts": counts, "faults": list(audit.verify(project)), "next": sample.episode(project).pk}))
"""


@pytest.mark.services
def test_released_site_is_redacted_and_still_verifies(site):
    file = site.folder / "data/mpr.sqlite3"
    file.parent.mkdir()
    file.write_bytes(gzip.decompress(RELEASED.read_bytes()))
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE memory_episode SET erased_at = created_at WHERE id = 2")
        database.execute("UPDATE sqlite_sequence SET seq = 9 WHERE name = 'memory_episode'")  # Seven were pruned.
    assert b"order's total" in file.read_bytes()

    site.env["PYTHONPATH"] = str(RELEASED.parents[2])
    printed = site.run("shell", "--no-imports", "-c", PROGRAM).stdout

    assert json.loads(printed) == {"counts": [1, 0, 1], "faults": [], "next": 10}
    assert not any(b"order's total" in each.read_bytes() for each in file.parent.glob("mpr.sqlite3*"))
