import io
import json

import pytest
from django.core.cache import cache

from governance.access.tokens import issue_token, revoke_token
from governance.models import Decision, Token
from mpr_site.api.checks import with_quick_checks
from tests import sample

CALL = {"tool": "refund", "args": {"amount": 900}}


@pytest.fixture
def secret(agent, qa, reviewer):
    sample.rule(qa, reviewer, mode="enforced")
    return issue_token(actor=agent, member=agent.project.members.get(user=agent.user), role="agent")


@pytest.fixture
def one_minute(monkeypatch):
    monkeypatch.setattr("mpr_site.api.access.WINDOW_SECONDS", 10**9)
    cache.clear()
    yield
    cache.clear()


def shortcut(secret, body):
    """The shortcut's answer, or the body that it hands on to the ordinary view."""
    environ = {"PATH_INFO": "/api/v1/check", "REQUEST_METHOD": "POST", "HTTP_AUTHORIZATION": f"Bearer {secret}"}
    environ |= {"CONTENT_LENGTH": str(len(body)), "wsgi.input": io.BytesIO(body)}
    application = with_quick_checks(lambda environ, start: [environ["wsgi.input"].read()])
    return b"".join(application(environ, lambda status, headers: None))


def test_shortcut_answers_and_logs_as_the_view_does(api, agent, secret, django_assert_num_queries):
    ordinary = api(agent).post("/api/v1/check", CALL).json()
    shortcut(secret, json.dumps(CALL).encode())

    with django_assert_num_queries(2):
        assert json.loads(shortcut(secret, json.dumps(CALL).encode())) == ordinary

    assert list(Decision.objects.values_list("blocked", "args")) == [(True, {"amount": 900})] * 3
    assert not Token.objects.filter(last_used_at=None).exists()


def test_shortcut_hands_on_a_bad_body_and_a_revoked_token_unread(agent, secret):
    assert shortcut(secret, b'{"tool": 1}') == b'{"tool": 1}'

    revoke_token(actor=agent, token=Token.objects.get())

    assert shortcut(secret, json.dumps(CALL).encode()) == json.dumps(CALL).encode()
    assert not Decision.objects.exists()


def test_token_past_its_rate_gets_429_but_can_still_check_and_pull(api, qa, reviewer, settings, one_minute):
    settings.MPR_REQUESTS_PER_MINUTE = 2
    client = api(qa)

    replies = [client.get("/api/v1/rules") for _ in range(3)]

    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert int(replies[2]["Retry-After"]) > 0
    assert client.post("/api/v1/check", CALL).status_code == client.get("/api/v1/bundle").status_code == 200
    assert api(reviewer).get("/api/v1/rules").status_code == 200


def test_guessing_tokens_gets_429_and_locks_no_good_token_out(api, client, agent, one_minute):
    statuses = [client.get("/api/v1/bundle", HTTP_AUTHORIZATION=f"Bearer guess{n}").status_code for n in range(61)]

    assert statuses == [401] * 60 + [429]
    assert api(agent).get("/api/v1/bundle").status_code == 200
