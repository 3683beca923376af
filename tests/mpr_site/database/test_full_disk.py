import json
import resource
import shutil
import subprocess

import pytest
from django.db import connection

from tests import sample
from tests.site_process import MPR


@pytest.mark.services
def test_commands_name_the_disk_and_lose_nothing(site):
    episodes = site.folder / "episodes.json"
    episodes.write_text(json.dumps([sample.body(request="word " * 2000) for _ in range(30)]))
    site.run("import", episodes, "--project=desk")

    for command in (
        ["import", episodes, "--project=new"],
        ["prune", "--project=desk", "--keep-days=0"],
        ["backup", "b"],
    ):
        done = subprocess.run(
            [MPR, *command, "--json"],
            env=site.env,
            cwd=site.folder,
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000)),
        )

        assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
        assert "The disk is full" in json.loads(done.stdout)["error"]
    assert not (site.folder / "b").exists()
    assert site.json("prune", "--project=desk", "--keep-days=0")["episodes"] == 30


@pytest.mark.django_db
def test_server_with_no_free_space_is_not_ready(client, monkeypatch):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL's disk is its own")
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=4096))

    reply = client.get("/readyz")

    assert (reply.status_code, reply.json()["database"]) == (503, "full")


@pytest.mark.django_db(transaction=True)
def test_server_whose_database_refuses_writes_is_not_ready(client):
    setting = "PRAGMA query_only" if connection.vendor == "sqlite" else "SET default_transaction_read_only"
    connection.cursor().execute(f"{setting} = on")
    try:
        reply = client.get("/readyz")
    finally:
        connection.cursor().execute(f"{setting} = off")

    assert (reply.status_code, reply.json()["database"]) == (503, "read-only")
