import json

import pytest

from memory.models import Episode
from reflection.models import Reflection
from tests import sample

URL = "/api/v1/episodes"


def post_text(client, text):
    return client.post(URL, text, content_type="application/json")


def test_episode_is_created_once_and_a_repeat_gets_its_id(api, agent):
    client, body = api(agent), sample.body(sample.refund(20), outcome="passed")

    first, second = client.post(URL, body), client.post(URL, body)

    assert (first.status_code, second.status_code) == (201, 200)
    assert first.json() == second.json() == {"id": Episode.objects.get().pk}


def test_other_content_under_one_external_id_is_a_conflict(api, agent):
    client = api(agent)
    client.post(URL, sample.body(sample.refund(20), external_id="ticket-1"))

    reply = client.post(URL, sample.body(sample.refund(30), external_id="ticket-1"))

    assert (reply.status_code, reply["Content-Type"]) == (409, "application/problem+json")
    assert reply.json()["errors"][0]["field"] == "external_id"
    assert Episode.objects.count() == 1


def test_only_a_new_failed_episode_starts_a_reflection(api, agent):
    client, failed = api(agent), sample.body(outcome="failed")
    for body in (failed, failed, sample.body(outcome="passed"), sample.body()):
        client.post(URL, body)

    assert [(each.episode.outcome, each.state) for each in Reflection.objects.all()] == [("failed", "waiting")]


def test_batch_keeps_the_good_episodes_and_names_the_bad(api, agent):
    batch = [
        sample.body(external_id="a"),
        sample.body(outcome="splendid"),
        sample.body(external_id="a"),
        sample.body(),
    ]

    reply = api(agent).post(URL, batch)

    assert (reply.status_code, reply.json()["created"]) == (201, 2)
    assert [each["where"] for each in reply.json()["rejected"]] == ["episode 2", "episode 3"]


def test_transcript_comes_back_whole_with_nul_surrogates_and_unparsed_arguments(api, qa):
    client = api(qa)
    body = sample.body(("refund", '{"amount": ', "odd \x00 and \ud800"), request="Refund \x00 \udfff please")
    pk = post_text(client, json.dumps(body)).json()["id"]

    shown = client.get(f"{URL}/{pk}").json()

    assert shown["messages"] == body["messages"]
    assert [(call["args"], call["args_text"]) for call in shown["calls"]] == [(None, '{"amount": ')]
    assert Episode.objects.get().calls.get().result_text == "odd \x00 and \ud800"


def test_nan_is_served_as_text_so_that_the_reply_is_json(api, qa):
    client = api(qa)
    pk = post_text(client, json.dumps(sample.body(context={"limit": float("nan")}))).json()["id"]

    assert client.get(f"{URL}/{pk}").json()["context"] == {"limit": "NaN"}


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("{", 400, "JSON"),
        ("{}", 400, "messages"),
        ("[]", 400, "no episodes"),
        ('{"messages": [{"role": "user", "content": "Hi"}], "trial": "x"}', 400, "trial"),
        ("[" * 65 + "]" * 65, 413, "64"),
        (json.dumps({"messages": [{"role": "user", "content": "Hi"}] * 10_001}), 413, "10,000"),
        (json.dumps(sample.body(request="x" * 21 * 1024 * 1024)), 413, "20 MB"),
    ],
    ids=["broken", "empty", "no episodes", "trial", "deep", "steps", "bytes"],
)
def test_bad_body_is_refused_with_its_cause_and_stores_nothing(api, agent, text, status, words):
    reply = post_text(api(agent), text)

    assert reply.status_code == status
    assert words in json.dumps(reply.json())
    assert not Episode.objects.exists()


def test_list_pages_by_limit_newest_first_and_filters(api, project, qa):
    episodes = [sample.episode(project, outcome=outcome) for outcome in ("failed", "passed", "failed", "failed")]
    client = api(qa)

    first = client.get(f"{URL}?outcome=failed&limit=2").json()
    second = client.get(first["next"]).json()

    assert [each["id"] for each in first["results"] + second["results"]] == [episodes[i].pk for i in (3, 2, 0)]
    assert (first["previous"], second["next"]) == (None, None)


@pytest.mark.parametrize("query", ["limit=0", "limit=many", "cursor=a", "cursor=cD14", "outcome=fine", "run=none"])
def test_bad_list_parameter_is_named(api, qa, query):
    reply = api(qa).get(f"{URL}?{query}")

    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (400, query.split("=")[0])


def test_feedback_corrects_the_outcome_and_starts_one_reflection(api, project, qa):
    episode, client = sample.episode(project, sample.refund(900), outcome="passed"), api(qa)
    body = {"text": "Too much.", "step": 3, "outcome": "failed"}

    statuses = [client.post(f"{URL}/{episode.pk}/feedback", body).status_code for _ in range(2)]

    assert statuses == [201, 200]
    assert client.get(f"{URL}/{episode.pk}").json()["outcome"] == "failed"
    [reflection] = client.get("/api/v1/reflections").json()["results"]
    assert (reflection["episode"], reflection["state"], reflection["operation"]) == (episode.pk, "waiting", None)


@pytest.mark.parametrize(
    ("body", "field"),
    [({}, "text"), ({"text": " "}, "text"), ({"text": "x" * 10_001}, "text"), ({"text": "No.", "step": 99}, "step")],
)
def test_bad_feedback_names_its_field(api, project, qa, body, field):
    reply = api(qa).post(f"{URL}/{sample.episode(project).pk}/feedback", body)

    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (400, field)
    assert not project.feedback.exists()


def test_failed_reflection_can_be_retried_and_a_waiting_one_cannot(api, project, qa):
    reflection = Reflection.objects.create(project=project, episode=sample.episode(project), state="failed", attempts=4)
    client, url = api(qa), f"/api/v1/reflections/{reflection.pk}/retry"

    assert client.post(url).json()["state"] == "waiting"
    assert client.post(url).status_code == 409


def test_feedback_takes_a_fault_a_tool_a_rule_and_next_time(qa, reviewer, outsider, api):
    rule, episode = sample.rule(qa, reviewer), sample.episode(qa.project, sample.refund(40))
    foreign = sample.rule(outsider, sample.member(outsider.project, "other", "reviewer"))
    client, path = api(qa), f"/api/v1/episodes/{episode.pk}/feedback"
    body = {"fault": "wrong_rule", "tool": "refund", "rule": rule.pk, "next_time": "Refund up to 200."}
    created = client.post(path, body)
    assert (created.status_code, client.post(path, body).status_code) == (201, 200)
    assert body.items() <= created.json().items()

    for field, value in [("fault", "oops"), ("tool", "launch"), ("rule", foreign.pk), ("text", " ")]:
        refused = client.post(path, {"text": "Hm.", field: value})
        assert (refused.status_code, field in refused.content.decode()) == (400, True)
