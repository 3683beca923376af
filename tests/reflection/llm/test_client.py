import json

import pytest
from django.db import transaction

from reflection import llm
from reflection.ingest.erasure import erase_episode
from reflection.llm.masks import mask
from tests import sample
from tests.scripted_model import Reply, cut_off, delayed, refusal, status, text

SCHEMA = {
    "type": "object",
    "properties": {"kind": {"type": "string", "enum": ["yes_please", "no"]}, "note": {"type": "string"}},
    "required": ["kind", "note"],
    "additionalProperties": False,
}
ANSWER = {"kind": "yes_please", "note": "a {b}"}
JSON = json.dumps(ANSWER)
DRAFT = '{"kind": "no", "note": "a draft"}'
AT_ONCE = {"Retry-After": "0"}


def ask(project, content="Well?", **options):
    messages = [{"role": "user", "content": content}]
    return llm.ask(project=project, messages=messages, schema=SCHEMA, prompt_version="test-1", **options)


def test_a_call_is_sent_with_its_schema_and_recorded(project, endpoint):
    model, episode = endpoint([JSON]), sample.episode(project)
    assert ask(project, episodes=[episode], seed=7) == ANSWER
    assert model.requests[0]["response_format"]["json_schema"]["schema"] == SCHEMA
    assert model.requests[0]["seed"] == 7
    call = project.model_calls.get()
    assert (call.model, call.prompt_version, call.reply, call.error) == ("scripted", "test-1", JSON, "")
    assert (call.prompt, call.prompt_tokens, call.reply_tokens) == (model.requests[0]["messages"], 100, 20)
    assert list(call.episodes.all()) == [episode]
    assert call.seconds > 0


@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{JSON}\n```",
        f"Here {{it}} is: {JSON} I hope that helps {{",
        f'<think>{{"kind": "no"}}</think>{JSON}',
        f"Perhaps {DRAFT}? No.</think>\n\n{JSON}",
        f"<thought>The agent wrote </think> and {DRAFT}.</thought>Here it is: {JSON}",
        f'{{"echo": "</think>", {JSON[1:]}',
        cut_off(JSON + "\n" * 50),
        f'{{"answer": {JSON}}}',
        f"[{JSON}]",
        '{"Kind": "Yes please", "note": ["a", "{b}"], "more": 1,}',
    ],
)
def test_an_untidy_reply_is_read_without_asking_again(project, endpoint, reply):
    endpoint([reply])
    assert ask(project) == ANSWER


def test_a_missing_text_is_empty(project, endpoint):
    endpoint(['{"kind": "no"}'])
    assert ask(project) == {"kind": "no", "note": ""}


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (text('{"note": "x"}'), "kind is missing"),
        (text('{"kind": "perhaps"}'), "must be one of"),
        (text("I think so."), "no JSON object"),
        (text(""), "no JSON object"),
        (cut_off('{"kind": "no", "note": "and so'), "cut off"),
        (cut_off(""), "cut off"),
        (cut_off(f"Perhaps {DRAFT}, or else"), "cut off"),
        (text(f"<think>Perhaps {DRAFT}, or else"), "ends before its answer"),
    ],
)
def test_a_faulty_reply_is_asked_for_once_more_and_then_given_up(project, endpoint, fault, said):
    model = endpoint([fault, JSON, fault, fault])
    assert ask(project) == ANSWER
    assert said in model.requests[1]["messages"][-1]["content"]
    with pytest.raises(llm.UnusableReplyError, match=said):
        ask(project)
    assert [bool(call.error) for call in project.model_calls.order_by("pk")] == [True, False, True, True]


def test_fallbacks_stand_in_inside_a_list_of_objects(project, endpoint):
    endpoint([{"items": [ANSWER, {"kind": "perhaps", "note": "b"}]}])
    schema = {"type": "object", "properties": {"items": {"type": "array", "items": SCHEMA}}, "required": ["items"]}
    messages = [{"role": "user", "content": "Well?"}]
    answer = llm.ask(project=project, messages=messages, schema=schema, prompt_version="1", fallbacks={"kind": "no"})
    assert answer == {"items": [ANSWER, {"kind": "no", "note": "b"}]}


def test_a_refusal_is_not_argued_with(project, endpoint):
    endpoint([refusal("I will not."), JSON])
    with pytest.raises(llm.UnusableReplyError, match="refused: I will not"):
        ask(project)


def test_a_short_wait_is_slept_through_and_costs_no_tokens(project, endpoint):
    endpoint([status(429, headers=AT_ONCE), status(503, headers=AT_ONCE), JSON])
    assert ask(project) == ANSWER
    assert llm.tokens_spent_today(project) == 120


@pytest.mark.parametrize(
    ("replies", "seconds", "said"),
    [
        ([status(429, headers={"Retry-After": "90"})], 90, "429"),
        ([status(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})], 3600, "429"),
        ([status(500, headers=AT_ONCE)] * 3, 5, "500"),
        ([delayed(30, JSON)], 5, "MPR_MODEL_TIMEOUT"),
        ([Reply(body=b"<html>")] * 3, 5, "not a chat completion"),
    ],
)
def test_an_endpoint_that_is_down_says_when_to_try_again(project, endpoint, settings, replies, seconds, said):
    endpoint(replies)
    settings.MPR_MODEL_TIMEOUT = 0.2 if replies[0].delay else 30
    with pytest.raises(llm.ModelUnavailableError, match=said) as raised:
        ask(project)
    assert raised.value.seconds == seconds
    assert said in project.model_calls.last().error


def test_a_wrong_key_is_named_as_the_cause_and_not_repeated(project, endpoint, settings):
    endpoint([status(401, "Incorrect key: hunter2hunter2")])
    settings.OPENAI_API_KEY = "hunter2hunter2"
    with pytest.raises(llm.CannotAskError, match="OPENAI_API_KEY") as raised:
        ask(project)
    assert "hunter2" not in raised.value.message + project.model_calls.get().error


def test_what_an_endpoint_rejects_is_left_out_from_then_on(project, endpoint):
    def fussy(body):
        rejected = next((name for name in ("response_format", "max_tokens", "temperature") if name in body), None)
        return status(400, f"Unsupported parameter: '{rejected}'.") if rejected else JSON

    model = endpoint(fussy)
    assert ask(project) == ANSWER
    sent = len(model.requests)
    assert ask(project) == ANSWER
    assert len(model.requests) == sent + 1
    assert model.requests[-1]["max_completion_tokens"] == 16_000
    assert json.dumps(SCHEMA) in model.requests[-1]["messages"][0]["content"]


def test_nothing_is_sent_past_the_days_budget(project, endpoint, outsider):
    model = endpoint(lambda body: JSON)
    project.daily_token_budget = 16_150
    project.save()
    ask(project)
    with pytest.raises(llm.CannotAskError, match="120 of 16,150"):
        ask(project)
    assert len(model.requests) == 1
    assert ask(outsider.project) == ANSWER
    project.model_calls.update(created_at="2020-01-01T00:00Z")
    assert ask(project) == ANSWER


def test_a_call_waits_while_another_holds_the_rest_of_the_budget(project, endpoint):
    endpoint([JSON])
    project.daily_token_budget = 20_000
    project.save()
    project.model_calls.create(reply_tokens=16_000)
    with pytest.raises(llm.ModelUnavailableError, match="under way"):
        ask(project)
    project.model_calls.update(reply_tokens=50, seconds=1)
    assert ask(project) == ANSWER


def test_nothing_is_sent_without_a_model_or_inside_a_transaction(project, endpoint, settings):
    model = endpoint([JSON])
    with pytest.raises(RuntimeError, match="transaction"), transaction.atomic():
        ask(project)
    settings.MPR_MODEL, settings.OPENAI_API_KEY = "", "set-anyway"
    with pytest.raises(llm.CannotAskError, match="MPR_MODEL"):
        ask(project)
    assert model.requests == []


def test_the_prompt_is_masked_unless_the_caller_says_not_to(project, endpoint):
    model = endpoint([JSON, JSON])
    ask(project, "Write to kim@example.com")
    ask(project, "Write to kim@example.com", mask=False)
    assert [each["messages"][0]["content"].split()[2] for each in model.requests] == ["[e-mail]", "kim@example.com"]


def test_a_call_that_quotes_an_episode_erased_meanwhile_keeps_no_text(admin, endpoint):
    endpoint([JSON])
    episode = sample.episode(admin.project)
    erase_episode(actor=admin, episode=episode, reason="On request.")
    ask(admin.project, episodes=[episode])
    assert list(admin.project.model_calls.values_list("prompt", "reply", "prompt_tokens")) == [([], "", 100)]


@pytest.mark.parametrize(
    ("given", "masked"),
    [
        ("to a.b+c@mail.example.org.", "to [e-mail]."),
        ("4111111111111111, 3782-822463-10005", "[card], [card]"),
        ("card 4111 1111 1111 1111 12 29", "card [card] 12 29"),
        ("1234 5678 9012 3456", "[card]"),
        ("use sk-" + "a1" * 12, "use [key]"),
        ("AKIA" + "AB12" * 4, "[key]"),
        ('{"api_key": "two words", "n": 1}', '{"api_key": "[key]", "n": 1}'),
        ('"{\\"password\\": \\"abc\\"}"', '"{\\"password\\": \\"[key]\\"}"'),
        ("Authorization: Bearer abcdefghijklmnop", "Authorization: Bearer [key]"),
        ("postgres://kim:pw@localhost/db", "postgres://kim:[key]@localhost/db"),
        ("-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----", "[key]"),
    ],
)
def test_addresses_cards_and_keys_are_masked(given, masked):
    assert mask(given) == masked


def test_ordinary_ids_dates_and_words_are_not_masked():
    plain = "Order #W3239882, item 3111466194 on 2024-05-13 2024-05-14 costs 1093.34; basic economy; a token of thanks"
    assert mask(plain) == plain
