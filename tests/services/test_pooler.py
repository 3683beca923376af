"""PostgreSQL behind PgBouncer in transaction mode, where each transaction may get another connection."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests import sample
from tests.conftest import unavailable
from tests.services.servers import PgBouncer
from tests.site_process import Site

pytestmark = [pytest.mark.services, pytest.mark.timeout(400)]


def test_commands_work_and_leave_no_lock(tmp_path, postgres):
    if not PgBouncer.program:
        unavailable("pgbouncer is not installed")
    url = postgres.new_database()
    with PgBouncer(postgres) as pooler:
        site = Site(tmp_path, DATABASE_URL=url.replace(f":{postgres.port}/", f":{pooler.port}/"))
        with ThreadPoolExecutor(2) as together:
            list(together.map(lambda _: site.run("audit", "verify"), range(2)))
        site.run("import", "-", "--project=desk", stdin=json.dumps([sample.body(outcome="passed") for _ in range(120)]))

        assert site.json("report", "--project=desk")["episodes"] == 120
        assert site.json("backup", tmp_path / "backup")["bytes"]
        with psycopg.connect(url) as direct:
            assert direct.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'").fetchone() == (0,)
