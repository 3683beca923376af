import io
import json
import logging

import pytest
from celery import shared_task
from django.db import OperationalError

from governance.access.sign_in import sign_in_key
from mpr_site.monitoring.logs import JsonFormatter

CARD = "4111 1111 1111 1111"


@pytest.fixture
def log():
    """What the server would have written so far."""
    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(JsonFormatter())
    logging.getLogger().addHandler(handler)
    yield handler.stream.getvalue
    logging.getLogger().removeHandler(handler)


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def crash(*arguments):
    try:
        {}[CARD]
    except KeyError as error:
        raise ValueError(f"Cannot charge {CARD}") from error


def test_request_is_logged_by_its_route_without_its_key_or_query(client, qa, log):
    key = sign_in_key(qa.user)

    client.get(f"/sign-in/{key}", {"q": CARD})
    client.get(f"/sign-in/{key}/")

    assert [(line["route"], line["status"]) for line in lines(log())] == [("/sign-in/<str:key>", 302), (None, 404)]
    assert key not in log()
    assert CARD not in log()


def test_crashed_request_is_logged_with_its_stack_and_without_what_the_exceptions_say(client, monkeypatch, log):
    monkeypatch.setattr("mpr_site.web.pages.accounts.user_of_key", crash)
    client.raise_request_exception = False

    assert client.get("/sign-in/a-secret-key").status_code == 500

    failure = lines(log())[0]
    assert [error["type"] for error in failure["exceptions"]] == ["builtins.ValueError", "builtins.KeyError"]
    assert failure["exceptions"][0]["stack"][-1].endswith(" in crash")
    assert CARD not in log()
    assert "a-secret-key" not in log()


def test_crashed_task_is_logged_by_name_without_what_the_exception_says(log):
    shared_task(name="charge")(crash).apply()

    assert [line["message"] for line in lines(log())] == ["The task charge failed."]
    assert CARD not in log()


def test_secrets_are_cut_out_of_messages_and_a_database_error_keeps_its_first_line(settings, log):
    settings.OPENAI_API_KEY = "sk-0123456789"
    error = OperationalError(f"database is locked\nDETAIL: {CARD}")

    logging.error("%s mpr_%s redis://:hunter2@cache/0", settings.OPENAI_API_KEY, "x" * 43, exc_info=error)

    [line] = lines(log())
    assert line["message"] == "[secret] [secret] redis://[secret]@cache/0"
    assert line["exceptions"][0]["message"] == "database is locked"
