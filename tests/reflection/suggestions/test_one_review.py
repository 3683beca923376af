"""From feedback to an enforced constraint through the API, with the real search."""

import pytest

from governance.access.projects import change_settings
from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal
from governance.staleness import stale_rules
from reflection.ingest.erasure import erase_episode
from reflection.ingest.feedback import give_feedback
from reflection.models import ModelCall
from reflection.suggestions.status import start_suggestions, suggestions_for
from tests import sample
from tests.reflection.suggestions.refunds import answer, passes, proposal_from, record_refunds, requires
from tests.scripted_model import text


def test_a_comment_some_answers_and_one_review_block_the_call(api, agent, qa, reviewer, fault):
    author = api(qa)
    said = {"text": "Never refund an amount over 100.", "step": 3, "fault": "wrong_call"}
    author.post(f"/api/v1/episodes/{fault.pk}/feedback", said)
    sample.finish_jobs()
    proposal = author.get("/api/v1/proposals").json()["results"][0]
    path = f"/api/v1/proposals/{proposal['id']}"
    assert (proposal["mode"], proposal["constraint"], proposal["suggestions"]["state"]) == ("advice", None, "done")

    suggestions = proposal["suggestions"]
    for _ in range(6):
        if question := suggestions["question"]:
            expect = "allow" if passes("args.amount <= 100", question["call"]) else "deny"
            answered = author.post(f"{path}/answers", {"question": question["id"], "expect": expect})
            assert (answered.status_code, answered.json()["digest"]) == (200, proposal["digest"])
            sample.finish_jobs()
            suggestions = author.get(path).json()["suggestions"]
    best = suggestions["candidates"][0]
    approval = {"action": "approve", "digest": proposal["digest"], "mode": "enforced", "candidate": best["id"]}
    applied = api(reviewer).post(f"{path}/reviews", approval).json()["proposal"]

    assert (best["backtest"]["failed_episodes_blocked"], best["backtest"]["passed_episodes_blocked"]) == (1, 0)
    assert (applied["state"], applied["mode"], applied["constraint"]["require"]) == (
        "applied",
        "enforced",
        best["require"],
    )
    checks = [
        api(agent).post("/api/v1/check", {"tool": "refund", "args": {"order_id": "B2", "amount": n}})
        for n in (100, 101)
    ]
    assert [check.json()["allowed"] for check in checks] == [True, False]


def test_a_models_draft_is_offered_outlasts_an_answer_and_is_erased_with_its_evidence(endpoint, qa, admin, fault):
    drafted = "args.amount <= 100"
    endpoint([text({"require": drafted, "message": "Ask a person above 100.", "mislabelled": []})])
    proposal = proposal_from(qa, fault, "Mrs Okonjo got far too much.")
    found = suggestions_for(proposal)
    assert (found.candidates[0].source, found.candidates[0].constraint["require"]) == ("model", drafted)

    answer(qa, proposal, "allow" if passes(drafted, found.question.call) else "deny")
    assert (requires(proposal)[0], ModelCall.objects.count()) == (drafted, 1)

    assert "Okonjo" in str(ModelCall.objects.get().prompt)
    erase_episode(actor=admin, episode=fault, reason="She asked.")
    assert "Okonjo" not in str(ModelCall.objects.get().prompt)


def approve(client, proposal, **choice):
    """With the best candidate, enforced, unless `choice` says otherwise."""
    path = f"/api/v1/proposals/{proposal.pk}"
    read = client.get(path).json()
    best = {"mode": "enforced", "candidate": read["suggestions"]["candidates"][0]["id"]}
    return client.post(f"{path}/reviews", {"action": "approve", "digest": read["digest"], **best, **choice})


def opened(qa, episode, **said):
    give_feedback(actor=qa, episode=episode, step=3, **said)
    sample.finish_jobs()
    return qa.project.proposals.get(state="open")


def test_a_bare_comment_is_enforced_with_no_answers_once_a_quorum_of_others_agrees(api, reviewer, admin, fault):
    change_settings(actor=admin, quorum=2)
    author = sample.member(admin.project, "author", "reviewer")
    proposal = opened(author, fault, text="Never refund an amount over 100.")
    assert proposal.needs_wording

    assert approve(api(author), proposal).status_code == 403
    assert approve(api(reviewer), proposal, digest="0" * 64).status_code == 409
    assert approve(api(reviewer), proposal).json()["proposal"]["state"] == "open"
    assert approve(api(admin), proposal, mode="shadow").json()["proposal"]["state"] == "open"
    assert approve(api(admin), proposal).json()["proposal"]["constraint"]["require"] == "args.amount <= 100"


def test_a_candidate_or_question_of_another_project_or_tool_is_refused(api, qa, reviewer, outsider, fault):
    ours = proposal_from(qa, fault)
    theirs = suggestions_for(proposal_from(outsider, record_refunds(outsider.project)))
    path, asked = f"/api/v1/proposals/{ours.pk}/answers", suggestions_for(ours).question

    assert approve(api(reviewer), ours, candidate=theirs.candidates[0].pk).status_code == 409
    assert api(qa).post(path, {"question": theirs.question.pk, "expect": "deny"}).status_code == 409
    assert api(outsider).post(path, {"question": asked.pk, "expect": "deny"}).status_code == 404
    edit_proposal(actor=qa, proposal=ours, draft=Draft(tool="credit"))
    assert api(qa).post(path, {"question": asked.pk, "expect": "deny"}).status_code == 409


def test_a_limit_that_no_call_has_broken_is_enforced_in_one_review(api, project, qa, reviewer):
    for amount in (20, 35, 60, 90):
        sample.episode(project, sample.refund(amount), outcome="passed")
    proposal = sample.proposal(qa, spec={"action": "Never refund an amount over 100."})
    start_suggestions(proposal)
    sample.finish_jobs()

    examples = approve(api(reviewer), proposal).json()["proposal"]["constraint"]["examples"]

    assert [each["args"]["amount"] for each in examples if each["expect"] == "deny"] == [101]


@pytest.mark.parametrize(("limit", "kept"), [(200, False), (100, True)])
def test_answers_lapse_when_an_edit_moves_their_limit(qa, fault, limit, kept):
    proposal = opened(qa, fault, text="Too much.", next_time="Never refund an amount over 100.")
    while question := suggestions_for(proposal).question:
        answer(qa, proposal, "allow" if passes("args.amount <= 100", question.call) else "deny")

    words = Draft(title="Small refunds", spec={"action": f"Do not refund an amount over {limit}."})
    edit_proposal(actor=qa, proposal=proposal, draft=words)
    sample.finish_jobs()

    assert (requires(proposal)[0], suggestions_for(proposal).settled) == (f"args.amount <= {limit}", kept)


def test_each_correction_of_a_limit_moves_the_check_and_is_no_drift(api, project, qa, reviewer, fault):
    rule = sample.rule(qa, reviewer, mode="enforced")
    for limit, call in ((300, sample.refund(250, "Error: too much.")), (92, sample.refund(95))):
        said = {"text": "The limit has moved.", "next_time": f"Refunds go up to {limit}."}
        proposal = opened(qa, sample.episode(project, call), fault="wrong_rule", rule=rule.pk, **said)

        applied = approve(api(reviewer), proposal).json()["proposal"]

        assert (applied["constraint"]["require"], stale_rules(project)) == (f"args.amount <= {limit}", [])
