"""Settings that only a live server can show to be wrong."""

import pytest

from tests.site_process import Site, free_port

pytestmark = pytest.mark.services


def refusal(folder, **variables):
    done = Site(folder, **variables).run("worker", check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    return done.stderr


def test_database_that_is_down_stops_start_up_with_the_fix(tmp_path):
    said = refusal(tmp_path, DATABASE_URL=f"postgresql://mpr:hunter2@127.0.0.1:{free_port()}/mpr")

    assert "Check DATABASE_URL" in said
    assert "hunter2" not in said


def test_database_in_another_encoding_stops_start_up_with_the_fix(tmp_path, postgres):
    url = postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0")

    assert "createdb -E UTF8" in refusal(tmp_path, DATABASE_URL=url)


def test_wrong_redis_password_stops_start_up_with_the_fix(tmp_path, redis):
    assert "REDIS_URL" in refusal(tmp_path, REDIS_URL=redis.url.replace(redis.password, "wrong"))
