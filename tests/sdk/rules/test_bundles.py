import json
import stat
import threading
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest

from mpr_client import Client
from tests.sdk.fake_server import problem
from tests.sdk.shop import LIMIT, RULES, bundle, rule, wait_until

LARGE = {"order_id": "A1", "amount": 900}


def denial(client):
    return client.episode().check("refund", LARGE).message


def test_new_bundle_reaches_a_running_client_in_the_background(fake, connect):
    mpr = connect(refresh_seconds=0.01)
    wait_until(lambda: any(request["status"] == 304 for request in fake.sent_to("bundle")))

    fake.publish(bundle(revision=2))

    wait_until(lambda: mpr.status.revision == 2)
    assert not denial(mpr)


def test_bundle_that_repeats_a_revision_is_told_apart_by_digest(fake, mpr):
    fake.publish(bundle(rule(9, "refund", "No refunds.", "false"), revision=1))

    assert mpr.refresh()
    assert "No refunds." in denial(mpr)


@pytest.mark.parametrize(
    "body",
    [b"", b"<html>Sign in</html>", b"\xff\xfe\x00", b"[]", {**bundle(), "format": 2}, bundle({"id": 1})],
    ids=["empty", "html", "binary", "list", "later format", "partial rule"],
)
def test_bad_bundle_replaces_neither_the_good_one_nor_its_copy(fake, mpr, connect, body):
    fake.publish(body)

    assert not mpr.refresh()
    assert "cannot be read" in mpr.status.error
    assert LIMIT in denial(mpr)
    assert LIMIT in denial(connect())


def test_reply_that_is_cut_short_keeps_the_bundle(fake, mpr):
    fake.faults["bundle"] = (200, {"Content-Length": 9999}, json.dumps(bundle()).encode())

    assert not mpr.refresh()
    assert LIMIT in denial(mpr)


def test_restart_in_an_outage_enforces_the_copy_on_disk(fake, connect):
    connect().close()
    fake.stop()

    restarted = connect()

    assert LIMIT in denial(restarted)
    assert (restarted.status.revision, restarted.status.refreshed_at) == (1, None)
    assert "cannot be reached" in restarted.status.error


def test_server_that_hangs_does_not_hold_up_the_start(fake, connect, monkeypatch):
    connect().close()
    released = threading.Event()
    fake.faults["bundle"] = lambda body: released.wait(10) and None
    monkeypatch.setattr("mpr_client._server.http.READ_TIMEOUT", 0.05)

    restarted = connect()
    released.set()

    assert "timed out" in restarted.status.error
    assert LIMIT in denial(restarted)


def test_copy_on_disk_is_private_and_belongs_to_one_token(mpr, connect, tmp_path):
    [copy] = (tmp_path / "cache").glob("*/*")

    assert (stat.S_IMODE(copy.stat().st_mode), stat.S_IMODE(copy.parent.stat().st_mode)) == (0o600, 0o700)
    assert connect(token="another").status.revision is None


def test_damaged_copy_is_ignored(fake, connect, tmp_path):
    connect().close()
    [copy] = (tmp_path / "cache").glob("*/bundle.json")
    copy.write_bytes(copy.read_bytes()[:50])

    assert LIMIT in denial(connect())
    assert copy.read_bytes() == fake.bundle


def test_folder_that_cannot_be_written_still_gives_checks(connect, tmp_path, caplog):
    (tmp_path / "file").touch()

    assert LIMIT in denial(connect(cache_dir=tmp_path / "file"))
    assert "cannot be kept on disk" in caplog.text


def test_client_with_no_bundle_denies_and_says_why_until_one_comes(fake, connect, caplog):
    fake.faults["bundle"] = fake.faults["rules/search"] = problem(503, "Migrating.")
    mpr = connect(refresh_seconds=0.01)

    decision = mpr.episode().check("get_order", {})
    assert not decision.allowed
    assert "No rules are loaded" in decision.message
    assert "Migrating." in decision.message
    assert "No rules are loaded" in mpr.episode().retrieve_policy("refund")
    assert "every call is denied" in caplog.text

    fake.faults.clear()
    wait_until(lambda: mpr.episode().check("get_order", {}).allowed)


def test_constraint_in_a_later_language_denies_and_says_why(fake, connect):
    later = rule(1, "refund", LIMIT, "true")
    later["constraint"]["language"] = 99
    fake.publish(bundle(later))

    assert "cannot be read" in denial(connect())


def test_revoked_token_is_reported_once_and_the_rules_stay(fake, mpr, caplog):
    fake.faults["bundle"] = problem(401)

    mpr.refresh()
    mpr.refresh()

    assert "revoked" in mpr.status.error
    assert caplog.text.count("revoked") == 1
    assert LIMIT in denial(mpr)


def test_redirect_is_reported_and_not_followed(fake, mpr):
    fake.faults["bundle"] = (302, {"Location": f"{fake.url}/elsewhere"}, b"")

    assert not mpr.refresh()
    assert "redirects" in mpr.status.error
    assert not fake.sent_to("/elsewhere")


def test_rule_expires_with_no_server(tmp_path, monkeypatch):
    expiry = datetime.now(UTC) + timedelta(hours=1)
    path = tmp_path / "bundle.json"
    path.write_text(json.dumps(bundle({**RULES[0], "expires_at": expiry.isoformat()})))
    mpr = Client.from_file(path)
    assert denial(mpr)
    assert mpr.search("refund") == mpr.rules != []

    monkeypatch.setattr("time.time", lambda: expiry.timestamp() + 1)

    assert not denial(mpr)
    assert mpr.search("refund") == mpr.rules == []


def test_file_that_is_no_bundle_is_refused_by_name(tmp_path):
    (tmp_path / "rules.yaml").write_text("rules: []")

    with pytest.raises(ValueError, match=r"rules\.yaml: The bundle cannot be read"):
        Client.from_file(tmp_path / "rules.yaml")


def test_bad_settings_are_refused_at_once(fake, tmp_path):
    with pytest.raises(ValueError, match="URL must be"):
        Client(fake.url.removeprefix("http://"), "token", cache_dir=tmp_path)
    with pytest.raises(ValueError, match="token must be"):
        Client(fake.url, "two\nlines", cache_dir=tmp_path)
    with pytest.raises(TypeError, match="must both be text"):
        Client(fake.url, None, cache_dir=tmp_path)
    with pytest.raises(ValueError, match="refresh_seconds"):
        Client(fake.url, "token", refresh_seconds=0, cache_dir=tmp_path)


def test_bundle_that_could_not_be_written_leaves_no_older_one_and_is_written_at_the_next_refresh(fake, connect):
    mpr = connect()
    fake.publish(bundle(revision=2))
    with patch("os.fsync", side_effect=OSError("The disk is full.")):
        assert mpr.refresh()
    fake.faults["bundle"] = problem(503)
    assert connect().status.revision is None

    mpr.refresh()
    assert connect().status.revision == 2
