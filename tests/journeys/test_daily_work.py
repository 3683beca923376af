import json

import pytest
from playwright.sync_api import expect

from tests import sample
from tests.site_process import wait_for

pytestmark = [pytest.mark.browser, pytest.mark.timeout(900)]


def test_a_rule_file_is_reviewed_in_bulk_and_its_shadow_rule_finds_a_failure(team):
    token, admin, reviewer = team.token("agent"), team.admin, team.invite("reviewer")
    team.post(token, "episodes", sample.body(sample.refund(900), external_id="large-refund"))
    rules = [{"tool": "refund", "title": title, "spec": sample.SPEC} for title in ("Be brief", "Be rude", "Stay small")]
    rules[2] |= {"mode": "shadow", "constraint": sample.CONSTRAINT}
    admin.page.goto(f"{team.site.url}/p/{team.slug}/rules/files")
    admin.upload("Rule file", "staging.json", json.dumps({"rules": rules}))
    admin.press("Propose what differs")
    admin.follow("Review them on one page")
    admin.sees("someone else must review it")

    reviewer.open("Review queue")
    reviewer.follow("Review 3 in bulk")
    reviewer.page.get_by_label("Tick all").check()
    reviewer.page.get_by_label("Tick Be rude").uncheck()
    reviewer.sees("It would have blocked 1 unrated episode")
    reviewer.check_accessibility()
    reviewer.press("Approve the ticked")
    reviewer.sees("Approved 1 proposal.")
    reviewer.sees("Give a reason")
    expect(reviewer.page.get_by_label("Tick Stay small")).to_be_checked()
    reviewer.fill("Comment or reason", "That refund was too large.")
    reviewer.press("Approve the ticked")
    reviewer.sees("bundle revision 2")
    reviewer.page.get_by_label("Tick Be rude").check()
    reviewer.fill("Comment or reason", "No.")
    reviewer.press("Reject the ticked")
    reviewer.sees("Nothing here waits for review")
    served = team.site.request("GET", "bundle", token).json()["rules"]
    assert [(rule["title"], rule["mode"]) for rule in served] == [("Be brief", "advice"), ("Stay small", "shadow")]

    wait_for(lambda: reviewer.open("QA queue") or "Violated shadow rule" in reviewer.page.content())
    reviewer.check_accessibility()
    reviewer.follow("Start reading")
    reviewer.check_accessibility()
    reviewer.press("Confirm the failure")
    reviewer.sees("as evidence that the rule was ignored")
    reviewer.sees("The queue is clear")
