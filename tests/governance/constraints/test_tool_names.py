import json

import pytest
from django.urls import reverse

from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal, propose
from memory.errors import RefusedError
from reflection.rule_files.imports import import_rules
from tests import sample

RULE = {"title": "Keep it small", "spec": sample.SPEC, "mode": "enforced", "constraint": sample.CONSTRAINT}


@pytest.fixture
def catalogue(project):
    sample.episode(project, sample.refund(20), ("bash", {"amount": 1}, "Done."))


@pytest.mark.parametrize(
    ("tool", "complaint", "confirmable"),
    [
        ("refnud", "did you mean refund?", True),
        ("Bash", "did you mean bash?", True),
        ("*", "would match no call.", False),
        ("bash,deploy", "did you mean bash?", False),
    ],
)
def test_constraint_on_a_name_that_no_call_has_is_refused(catalogue, api, qa, tool, complaint, confirmable):
    body = {"kind": "add", "tool": tool, **RULE}
    refused = api(qa).post("/api/v1/proposals", body)
    confirmed = api(qa).post("/api/v1/proposals", {**body, "unseen_tool": True})

    assert refused.status_code == 400
    assert complaint in refused.json()["detail"]
    assert confirmed.status_code == (201 if confirmable else 400)


def test_program_that_names_a_new_tool_or_writes_advice_or_comes_before_any_call_is_not_asked(project, qa, reviewer):
    assert sample.rule(qa, reviewer, tool="refnud", mode="enforced")
    sample.episode(project, sample.refund(20))
    assert sample.rule(qa, reviewer, tool="wire_money", mode="enforced")
    assert sample.rule(qa, reviewer, tool="refnud")


def test_author_is_asked_when_the_tool_changes_or_the_mode_rises_and_not_otherwise(catalogue, qa, reviewer):
    proposal = sample.proposal(qa, tool="refunds", mode="shadow", constraint=sample.CONSTRAINT, unseen_tool=True)
    edit_proposal(actor=qa, proposal=proposal, draft=Draft(title="Other words"))
    with pytest.raises(RefusedError, match="did you mean bash"):
        edit_proposal(actor=qa, proposal=proposal, draft=Draft(tool="bahs"))
    proposal.refresh_from_db()
    rule = sample.approve(reviewer, proposal).rule

    with pytest.raises(RefusedError, match="did you mean refund"):
        propose(actor=qa, kind="promote", rule=rule, draft=Draft(mode="enforced"))


@pytest.mark.parametrize(("more", "proposals"), [({}, 0), ({"unseen_tool": False}, 0), ({"unseen_tool": True}, 1)])
def test_rule_file_confirms_a_tool_with_a_key(catalogue, qa, more, proposals):
    result = import_rules(actor=qa, name="rules.yaml", data=json.dumps([{"tool": "refunds", **RULE, **more}]).encode())

    assert result.proposals == proposals
    assert all("did you mean refund?" in each.reason for each in result.rejected)


def test_page_asks_about_any_tool_that_has_not_been_seen(catalogue, client, qa, project):
    client.force_login(qa.user)
    examples = list(sample.proposal(qa, mode="shadow", constraint=sample.CONSTRAINT).constraint["examples"])
    form = {
        "do": "save",
        "tool": "wire_money",
        "title": "Small",
        "mode": "shadow",
        **sample.SPEC,
        "example": examples,
    }
    form |= {"require": "args.amount <= 100", "message": "No.", "on_unknown": "deny"}
    address = reverse("new-rule", args=[project.slug])

    asked = client.post(address, form).content.decode()
    assert "No tool called wire_money has been seen." in asked
    assert 'name="unseen_tool"' in asked
    assert client.post(address, {**form, "unseen_tool": "on"}).status_code in (302, 303)
