"""Each provider's ways of answering and failing, in the shapes that it documents, and `mpr model`."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from memory.jobs import runner
from reflection import llm
from reflection.ingest.feedback import start_reflection
from reflection.models import ModelCall, Reflection
from tests import sample
from tests.reflection.llm.test_client import ANSWER, AT_ONCE, JSON, SCHEMA, ask
from tests.scripted_model import Reply, cut_off, status


def raw(code, body, headers=None):
    return Reply(status=code, headers=headers or {}, body=json.dumps(body).encode())


def routed(code, error):
    """A provider's error as OpenRouter passes it on."""
    metadata = {"provider_name": "Some", "raw": json.dumps({"error": error})}
    return {"error": {"code": code, "message": "Provider returned error", "metadata": metadata}}


SPENT = {"message": "No credit is left.", "type": "insufficient_quota", "code": "credit_balance_exhausted"}
TOO_LONG = "This model's maximum context length is 8192 tokens."


@pytest.mark.parametrize(
    ("reply", "error", "said"),
    [
        (raw(429, {"error": SPENT}), llm.CannotAskError, "No credit is left. Add credit"),
        (status(429, error_code="insufficient_quota"), llm.CannotAskError, "Add credit"),
        (raw(200, routed(429, SPENT)), llm.CannotAskError, "No credit is left"),
        (raw(200, {"error": {"code": 402, "message": "Too few credits."}}), llm.CannotAskError, "402: Too few"),
        (raw(400, routed(400, {"message": "No such image."})), llm.RequestError, "error: No such image"),
        (raw(400, [{"error": {"code": 400, "message": "Bad API key."}}]), llm.RequestError, r"400: Bad API key\.$"),
        (raw(404, {"error": "model not found"}), llm.CannotAskError, "404: model not found Check MPR_MODEL"),
        (status(400, "Filtered.", error_code="content_filter"), llm.UnusableReplyError, "Filtered"),
    ],
)
def test_a_fault_that_will_not_pass_is_named_and_not_retried(project, endpoint, reply, error, said):
    model = endpoint([reply, JSON])
    with pytest.raises(error, match=said) as raised:
        ask(project)
    assert (raised.type, len(model.requests)) == (error, 1)


@pytest.mark.parametrize(
    "reply",
    [
        raw(200, {"error": {"code": 429, "message": "Slow down."}}, AT_ONCE),
        raw(200, {"choices": [{"message": {"content": "{"}, "error": {"code": 502, "message": "Lost."}}]}, AT_ONCE),
        raw(200, {"choices": [{"message": {"content": "{"}, "finish_reason": "error"}]}),
        status(402, "Calls in flight hold your credit.", headers=AT_ONCE),
    ],
)
def test_a_fault_that_may_pass_is_followed_by_the_same_request(project, endpoint, reply):
    model = endpoint([reply, JSON])
    assert ask(project) == ANSWER
    assert model.requests[0] == model.requests[1]


def test_without_retry_after_a_jobs_attempts_are_spread_over_minutes(qa, endpoint, monkeypatch):
    monkeypatch.setattr("reflection.llm.request_parameters.SHORT_WAITS", 0)
    endpoint(lambda body: status(429))
    reflection, waits = start_reflection(actor=qa, episode=sample.episode(qa.project), feedback=None), []
    for _ in range(Reflection.max_attempts - 1):
        Reflection.objects.update(due_at=timezone.now())
        runner.run_next(Reflection.objects.all())
        reflection.refresh_from_db()
        waits.append((reflection.due_at - ModelCall.objects.latest("pk").created_at).total_seconds())
    assert [wait >= least for wait, least in zip(waits, [5, 30, 180], strict=True)] == [True] * 3


@pytest.mark.parametrize(
    ("part", "rejection"),
    [
        ("max_tokens", raw(400, {"object": "error", "message": f"{TOO_LONG} You requested 16100.", "code": 400})),
        ("max_tokens", status(400, "max_tokens is too large: this model writes at most 4096.")),
        ("seed", raw(400, [{"error": {"code": 400, "message": 'Unknown name "seed": Cannot find field.'}}])),
        ("temperature", raw(200, routed(400, {"message": "Only the default is supported.", "param": "temperature"}))),
    ],
)
def test_a_rejected_part_is_found_in_any_shape_of_error(project, endpoint, part, rejection):
    model = endpoint(lambda body: rejection if part in body else JSON)
    assert ask(project, seed=1) == ANSWER
    assert len(model.requests) == 2


def test_a_prompt_that_is_too_long_by_itself_names_its_setting_and_costs_no_later_call_its_cap(project, endpoint):
    model = endpoint([status(400, TOO_LONG)] * 2 + [JSON])
    with pytest.raises(llm.RequestError, match="Lower MPR_PROMPT_TOKENS"):
        ask(project)
    ask(project)
    assert ["max_tokens" in request for request in model.requests] == [True, False, True]


def test_an_endpoint_that_ignores_response_format_finds_the_schema_in_the_prompt(project, endpoint, settings):
    model = endpoint(lambda body: JSON if json.dumps(SCHEMA) in body["messages"][0]["content"] else "Yes, please.")
    settings.MPR_PROMPT_TOKENS = 1000
    assert (ask(project), len(model.requests)) == (ANSWER, 1)
    assert (ask(project, "No room. " * 330), len(model.requests)) == (ANSWER, 3)


def test_reasoning_is_counted_where_only_the_total_holds_it(project, endpoint):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 3120}
    endpoint([raw(200, {"choices": [{"message": {"content": JSON}}], "usage": usage})])
    ask(project)
    assert llm.tokens_spent_today(project) == 3120


def test_a_reasoning_effort_is_sent_only_if_set_and_is_never_dropped_unseen(project, endpoint, settings):
    model = endpoint([JSON, JSON, status(400, '"small" does not support thinking')])
    ask(project)
    settings.MPR_REASONING_EFFORT = "low"
    ask(project)
    assert [request.get("reasoning_effort") for request in model.requests] == [None, "low"]
    with pytest.raises(llm.CannotAskError, match="unset MPR_REASONING_EFFORT"):
        ask(project)


def test_a_key_that_was_copied_badly_is_named_as_the_cause(db, endpoint, settings):
    endpoint([JSON])
    settings.OPENAI_API_KEY = "“key”"
    with pytest.raises(CommandError, match="OPENAI_API_KEY holds a character"):
        call_command("model")


def test_the_command_tries_the_model_and_says_what_its_endpoint_rejects(db, endpoint):
    endpoint(lambda body: status(400, "Unsupported: temperature") if "temperature" in body else {"allowed": False})
    text, document = StringIO(), StringIO()
    call_command("model", stdout=text)
    call_command("model", "--json", stdout=document)
    assert text.getvalue().startswith("scripted works.")
    assert "rejects temperature" in text.getvalue()
    assert json.loads(document.getvalue())["reply_tokens"] == 20


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (None, "No model is set"),
        (status(401, "Wrong key."), "Wrong key"),
        (status(503, "Down.", headers={"Retry-After": "60"}), "503: Down"),
        (cut_off("<think>"), "raise MPR_REPLY_TOKENS"),
    ],
)
def test_the_command_ends_with_status_1_and_the_cause(db, endpoint, reply, cause):
    if reply:
        endpoint(lambda body: reply)
    with pytest.raises(CommandError, match=cause) as raised:
        call_command("model")
    assert raised.value.returncode == 1
