import os
import re
import runpy
import subprocess
import sys

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import CommandError
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from memory.errors import RefusedError
from mpr_site.database.upgrades import prepare_database
from mpr_site.runtime.lifecycle import running, warn_of_other_secret_keys
from tests.conftest import ROOT

SETTINGS = ROOT / "mpr_site/settings.py"


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("MPR_URL", "mpr.example.com", "Set it to https://"),
        ("MPR_URL", "https://", "Set it to https://"),
        ("MPR_URL", "https://example.com/mpr", "no path"),
        ("MPR_SECRET_KEY", "hunter2", "openssl rand"),
        ("DATABASE_URL", "mysql://mpr:hunter2@db/mpr", "Set it to postgresql://"),
        ("DATABASE_URL", "postgresql://mpr:hunter2@db", "names no database"),
        ("REDIS_URL", "redis://:hunter2@cache:port", "Set it to redis://"),
        ("MPR_EMBEDDINGS", "yes", "local or off"),
        ("MPR_SMTP_URL", "smtp://mpr:hunter2@mail", "Set MPR_EMAIL_FROM too"),
        ("MPR_WEBHOOK_NETWORKS", "yes", "addresses or networks"),
        ("MPR_PROXIES", "-1", "whole number"),
        ("MPR_LOG_FORMAT", "xml", "json or text"),
        ("MPR_OIDC_CLIENT_SECRET", "hunter2", "Set MPR_OIDC_ISSUER and MPR_OIDC_CLIENT_ID too"),
    ],
)
def test_wrong_setting_is_refused_with_its_fix_and_without_its_secret(monkeypatch, name, value, fix):
    monkeypatch.setenv(name, value)

    with pytest.raises(ImproperlyConfigured, match=fix) as refusal:
        runpy.run_path(SETTINGS)

    assert name in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("smtp://mail", [25, False, False, ""]),
        ("smtp://mpr:p%40ss@mail", [587, True, False, "p@ss"]),
        ("smtps://mpr:p%40ss@mail:2465", [2465, False, True, "p@ss"]),
    ],
)
def test_a_mail_servers_password_is_sent_only_over_tls(monkeypatch, url, expected):
    monkeypatch.setenv("MPR_SMTP_URL", url)
    monkeypatch.setenv("MPR_EMAIL_FROM", "MPR <mpr@desk.test>")

    found = runpy.run_path(SETTINGS)

    assert [found[f"EMAIL_{name}"] for name in ("PORT", "USE_TLS", "USE_SSL", "HOST_PASSWORD")] == expected


def test_deployment_check_is_clean_behind_tls():
    env = os.environ | {"MPR_URL": "https://mpr.example.com", "DJANGO_SETTINGS_MODULE": "mpr_site.settings"}
    command = [sys.executable, ROOT / "manage.py", "check", "--deploy", "--fail-level=WARNING"]

    done = subprocess.run(command, env=env, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "")


def test_behind_tls_pages_take_https_and_the_api_is_not_redirected(monkeypatch, settings, client, db):
    monkeypatch.setenv("MPR_URL", "https://mpr.example.com")
    for name, value in runpy.run_path(SETTINGS).items():
        if name.startswith(("SECURE_", "CSRF_", "ALLOWED_HOSTS")):
            setattr(settings, name, value)
    host = {"Host": "mpr.example.com"}

    page = client.get("/sign-in", headers=host | {"X-Forwarded-Proto": "https"})

    assert (page.status_code, page.cookies["csrftoken"]["secure"]) == (200, True)
    assert "max-age" in page["Strict-Transport-Security"]
    assert client.get("/sign-in", headers=host).url == "https://mpr.example.com/sign-in"
    assert client.post("/api/v1/episodes", headers=host).status_code == 401


def test_model_with_neither_key_nor_endpoint_stops_start_up(settings):
    settings.MPR_MODEL = "some-model"

    with pytest.raises(RefusedError, match="Set OPENAI_API_KEY"), running("serve"):
        pass


def test_database_of_a_later_release_stops_start_up(db):
    MigrationRecorder(connection).record_applied("memory", "9999_from_the_future")

    with pytest.raises(CommandError, match="later release"):
        prepare_database()


def test_server_that_generated_another_key_than_the_last_is_warned(db, settings, caplog):
    warn_of_other_secret_keys()
    warn_of_other_secret_keys()
    assert not caplog.text

    settings.SECRET_KEY = "generated in another data folder"
    warn_of_other_secret_keys()

    assert "same MPR_SECRET_KEY" in caplog.text


def test_every_variable_is_documented():
    read = set(re.findall(r'env\.\w+\(\s*"([A-Z_]+)"', SETTINGS.read_text()))
    documented = set(re.findall(r"^\| `([A-Z_]+)`", (ROOT / "docs/configuration.md").read_text(), re.MULTILINE))

    assert read - documented == set()
