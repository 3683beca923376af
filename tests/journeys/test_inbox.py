import pytest
from playwright.sync_api import expect

from tests import sample

pytestmark = [pytest.mark.browser, pytest.mark.timeout(900)]


def test_a_reviewer_finds_a_proposal_in_the_inbox_and_its_author_hears_of_the_rejection(team):
    author, reviewer = team.admin, team.invite("reviewer")
    token = team.token("qa")
    for title in ("Keep refunds small", "Ask for a receipt"):
        team.post(token, "proposals", {"kind": "add", "tool": "refund", "title": title, "spec": sample.SPEC})
    count = reviewer.page.locator("#sidebar").get_by_role("link", name="Inbox").locator(".count")

    reviewer.key("g", "i")
    reviewer.sees("Ask for a receipt")
    expect(count).to_have_text("2")
    reviewer.check_accessibility()
    reviewer.follow("waits for review")
    expect(count).to_have_text("1")
    reviewer.page.locator("textarea[name=comment]").first.fill("The till keeps receipts.")
    reviewer.press("Reject")
    reviewer.open("Inbox")
    reviewer.sees("No longer waits")
    reviewer.press("Mark all as read")
    reviewer.sees("They are marked as read")
    expect(count).to_have_count(0)

    author.open("Inbox")
    author.follow(f"was rejected by {team.slug}-reviewer")
    author.sees("The till keeps receipts.")
    author.open("Deliveries")
    author.check_accessibility()
