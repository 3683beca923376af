import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from governance.access.projects import change_settings
from governance.models import Bundle, Proposal
from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal, propose, rerun_backtest
from memory.models import RuleVersion
from reflection.policies.imports import start_policy_import
from reflection.rule_files.exports import export_rules
from reflection.rule_files.imports import import_rules
from tests import sample

PAGE = "proposals/bulk"


def filed(author, *titles, name="rules.json", **content):
    rules = [{"tool": "refund", "title": title, "spec": sample.SPEC, **content} for title in titles]
    ids = import_rules(actor=author, name=name, data=json.dumps({"rules": rules}).encode()).proposal_ids
    return list(Proposal.objects.filter(pk__in=ids).order_by("pk"))


def send(visitor, page, action="approve", **fields):
    """Tick every box of the page as it was drawn, and decide."""
    shown = {name: [each["value"] for each in page.find("input", name=name)] for name in ("tick", "backtest")}
    return visitor.post(PAGE, "decide", action=action, **shown | fields)


def ticked(page):
    return [int(each["value"].partition(":")[0]) for each in page.find("input", name="tick") if "checked" in each]


def states(proposals):
    return [Proposal.objects.get(pk=each.pk).state for each in proposals]


def served(project):
    bundle = json.loads(bytes(Bundle.objects.get(project=project).body))
    return bundle["revision"], [(rule["title"], rule["mode"]) for rule in bundle["rules"]]


def test_a_staging_projects_rules_arrive_with_one_review_and_one_bundle(project, qa, reviewer, outsider, visit):
    author = sample.member(outsider.project, "stager", "qa")
    sample.rule(author, outsider, title="Words")
    sample.rule(author, outsider, title="Check", mode="enforced")
    sample.episode(project, sample.refund(900))
    import_rules(actor=qa, name="staging.yaml", data=export_rules(actor=outsider, format="yaml"))
    sample.finish_jobs()
    visitor = visit(reviewer)
    page = visitor.get(PAGE, file="staging.yaml")
    assert "It would have blocked calls in 1 failed episode" in page.text

    with CaptureQueriesContext(connection) as queries:
        page = send(visitor, page)

    assert "Approved 2 proposals. Agents get 2 changes with bundle revision 1." in page.text
    assert sorted(served(project)[1]) == [("Check", "enforced"), ("Words", "advice")]
    assert sum(each["sql"].startswith('UPDATE "governance_bundle"') for each in queries) == 1
    assert RuleVersion.objects.filter(project=project).in_revision(1).count() == 2


def test_the_stale_and_the_gated_are_reported_while_the_rest_go_through(project, qa, reviewer, visit):
    sample.episode(project, sample.refund(900), outcome="passed")
    fine, edited = filed(qa, "Fine", "Edited")
    harsh, retested = filed(qa, "Harsh", "Retested", mode="enforced", constraint=sample.CONSTRAINT)
    sample.finish_jobs()
    visitor = visit(reviewer)
    page = visitor.get(PAGE)
    edit_proposal(actor=qa, proposal=edited, draft=Draft(spec={"action": "Refund double."}))
    rerun_backtest(actor=qa, proposal=retested)
    sample.finish_jobs()

    page = send(visitor, page)

    assert states([fine, edited, harsh, retested]) == ["applied", "open", "open", "open"]
    assert "Edited The proposal has changed since that digest." in page.text
    assert "Harsh The backtest blocks calls in 1 passed and 0 unrated episodes. Give a reason" in page.text
    assert "Retested Its backtest has a result that you were not shown." in page.text
    assert ticked(page) == [harsh.pk, retested.pk]
    send(visitor, page, comment="That outcome is wrong.")
    assert (served(project)[0], len(served(project)[1])) == (2, 4)


def test_the_quorum_and_the_bar_on_ones_own_hold(project, qa, reviewer, admin, outsider, visit):
    change_settings(actor=admin, quorum=2)
    [theirs], [own], [foreign] = filed(qa, "Theirs"), filed(reviewer, "Own"), filed(outsider, "Foreign")
    assert len(visit(reviewer).get(PAGE).find("input", name="tick")) == 1
    everything = [f"{each.pk}:{each.digest}" for each in (theirs, own, foreign)]

    page = visit(reviewer).post(PAGE, "decide", action="approve", tick=everything)

    assert "Approved 1 proposal. 1 needs more approvals." in page.text
    assert "someone else must review it. An admin who works alone" in page.text
    assert (served(project), foreign.reviews.count()) == ((0, []), 0)
    send(visit(admin), visit(admin).get(PAGE))
    assert states([theirs, own]) == ["applied", "open"]


def test_an_expiry_shares_the_revision_and_outdates_its_rival(project, qa, reviewer, visit):
    rule = sample.rule(qa, reviewer)
    changes = [
        propose(actor=qa, kind="expire", rule=rule, origin="policy"),
        propose(actor=qa, kind="revise", rule=rule, origin="file", draft=Draft(title="Later")),
        *filed(qa, "New", tool="cancel", spec={"action": "Ask first."}),
    ]

    send(visit(reviewer), visit(reviewer).get(PAGE))

    assert (states(changes), served(project)) == (["applied", "outdated", "applied"], (2, [("New", "advice")]))
    assert project.audit_events.get(action="rule.expired").after["revision"] == 2


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [({"action": "reject"}, "Say why"), ({"action": "merge"}, "valid choice"), ({"tick": ["x", ":", ""]}, "Tick from")],
)
def test_a_refused_form_decides_nothing_and_keeps_its_ticks(qa, reviewer, visit, fields, refusal):
    [proposal], visitor = filed(qa, "One"), visit(reviewer)

    page = send(visitor, visitor.get(PAGE), **fields)

    assert refusal in page.text
    assert (states([proposal]), ticked(page)) == (["open"], [] if "tick" in fields else [proposal.pk])


def test_a_document_shows_only_its_own_and_mine_only_mine(qa, reviewer, visit):
    [first], [second] = filed(qa, "First", name="a.json"), filed(reviewer, "Second", name="b.json")
    sample.episode(qa.project, sample.refund(5))
    policy = start_policy_import(actor=qa, name="policy.md", data=b"# Refunds\n\nNever use refund for over 9 dollars.")
    sample.finish_jobs()
    visitor = visit(reviewer)

    assert visitor.get(PAGE, file="a.json").items == [f"/p/desk/proposals/{first.pk}"]
    assert visitor.get(PAGE, policy=policy.pk).items == [f"/p/desk/proposals/{policy.passages.get().proposal_id}"]
    assert {visitor.get(PAGE, policy=unknown).status for unknown in (policy.pk + 1, "x")} == {404}
    assert visitor.get("proposals", author="mine").items == [f"/p/desk/proposals/{second.pk}"]
