import pytest

from governance.expiry import expire_rules
from governance.review.drafts import Draft
from governance.review.evidence import add_evidence
from governance.review.proposals import propose
from reflection.ingest.erasure import erase_episode
from tests import sample
from tests.reflection.ingest.remains import tables_holding

PHONE = "415-555-0134"


@pytest.fixture
def episode(project):
    return sample.episode(project, sample.refund(900), request=f"My name is Xanthe Quill, on {PHONE}.")


def test_admin_sees_what_an_episode_led_to_and_redacts_it(episode, qa, reviewer, admin, visit):
    proposal = sample.proposal(qa, title=f"Ring {PHONE}")
    add_evidence(proposal, episode=episode)
    rule = sample.approve(reviewer, proposal, "Born in Llanfair.").rule
    sample.approve(reviewer, propose(actor=qa, kind="revise", rule=rule, draft=Draft(title="Ring back")))
    visitor, address = visit(admin), f"episodes/{episode.pk}/erase"
    marked = {"detail": [PHONE], "redact": "Llanfair\r\n\r\n"}

    page = visitor.get(address)
    assert f"/p/desk/{address}" in visitor.get(f"episodes/{episode.pk}").links
    assert f"version 1: Ring {PHONE}" in page.text
    assert "Born in Llanfair." in page.text
    assert [box["value"] for box in page.find("input", name="detail")] == [PHONE, "Quill", "Xanthe"]
    assert "Rule versions1" in visitor.post(address, "find", **marked).text

    refused = visitor.post(address, "erase", **marked)
    assert "checked" in refused.find("input", value=PHONE)[0]
    assert "Reason must not be empty" in refused.text
    assert visit(reviewer).post(address, "erase", reason="Asked to.").status == 403

    assert "content was erased" in visitor.post(address, "erase", reason="Asked to.", **marked).text
    assert tables_holding(PHONE) | tables_holding("Llanfair") | tables_holding("Xanthe") == set()
    assert "version 1: Ring [redacted 1]" in visitor.get(address).text


def test_rule_whose_example_was_erased_is_restored_with_a_new_one(project, episode, qa, reviewer, admin, visit):
    examples = [sample.CONSTRAINT["examples"][0], {"call": episode.calls.get().pk, "expect": "deny"}]
    rule = sample.rule(qa, reviewer, mode="enforced", constraint=sample.CONSTRAINT | {"examples": examples})
    expire_rules(actor=admin, rules=[rule], reason="Not now.")
    erase_episode(actor=admin, episode=episode, reason="They asked.")
    visitor, address = visit(qa), f"/p/desk/rules/{rule.pk}/versions/1/restore"

    refused = visitor.post(f"rules/{rule.pk}", "restore")
    assert "needs an example that it denies" in refused.text
    assert address in refused.links

    form = {"tool": "refund", "mode": "enforced", "base": 1, "require": "args.amount <= 100", "message": "No."}
    form["example"] = [each["value"] for each in visitor.get(address).find("input", name="example")]
    added = visitor.post(address, "examples", written='{"args": {"amount": 500}}', expect="deny", **form)
    visitor.post(address, "save", **form | {"example": [each["value"] for each in added.find("input", name="example")]})
    sample.approve(reviewer, project.proposals.get(kind="restore"))

    assert project.rule_versions.active().get().mode == "enforced"
