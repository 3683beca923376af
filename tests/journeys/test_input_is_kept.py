"""Double clicks, ended sessions and searches, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests import sample
from tests.journeys.conftest import PASSWORD

pytestmark = [pytest.mark.browser, pytest.mark.timeout(900)]

COMMENT = "Lamps are replaced, not refunded."


def open_group(team, person, requests):
    token = team.token("qa")
    for request in requests:
        team.post(
            token, "episodes", sample.body(sample.refund(5), outcome="failed", expected_calls=[], request=request)
        )
    person.open("QA queue")
    person.follow("Unexpected call")
    person.page.locator("[name=text]").fill(COMMENT)


def test_a_double_click_and_a_reload_issue_one_token(team):
    admin = team.admin
    admin.open("Tokens")
    # The first click reaches the server, and its response never reaches the page.
    role = admin.page.locator("#issue-role")
    role.evaluate('({ form }) => void fetch("", { method: "POST", body: new FormData(form) })')
    admin.press("Issue the token")
    secret = admin.secret
    admin.page.reload()

    assert admin.secret == secret
    admin.open("Tokens")
    admin.sees("1–1 of 1")


def test_a_groups_ticks_and_comment_outlast_sorting_searching_and_paging(team):
    qa = team.admin
    open_group(team, qa, ["A late parcel.", *["A broken lamp."] * 31])
    page, ticked = qa.page, qa.page.locator("[name=episode]:checked")
    qa.sees("Save on all 32")
    page.get_by_label("All on this page").uncheck()
    chosen = page.locator("[name=episode]").nth(10)
    chosen.check()
    pk = chosen.get_attribute("value")

    page.get_by_label("Sort").select_option("oldest")
    qa.sees("A late parcel.")
    expect(ticked).to_have_value(pk)
    qa.follow("Next")
    qa.sees("Left out: 1 ticked, but not shown.")
    page.get_by_label("Search this group").fill("lamp")
    qa.sees("Save on all 31 that match")
    page.get_by_label("Search this group").fill("kettle")
    qa.follow("Show the whole group")
    qa.sees("Save on all 32")

    expect(ticked).to_have_value(pk)
    expect(page.locator("[name=text]")).to_have_value(COMMENT)
    qa.press("Save on the ticked episodes")
    qa.sees("Your feedback is on 1 episode.")


def test_a_comment_outlasts_the_end_of_its_session(team):
    qa = team.invite("qa")
    open_group(team, qa, ["A broken lamp.", "A late parcel."])
    qa.page.locator("[name=episode]").first.uncheck()
    qa.page.context.clear_cookies()
    qa.page.get_by_label("Sort").select_option("oldest")
    qa.sees("Your session has ended")

    qa.press("Save on the ticked episodes")
    qa.fill("User name", f"{team.slug}-QA")
    qa.fill("Password", PASSWORD)
    qa.press("Sign in")

    qa.sees("nothing was saved")
    expect(qa.page).to_have_url(re.compile("/queue/group"))
    expect(qa.page.locator("[name=text]")).to_have_value(COMMENT)
    qa.press("Save on the ticked episodes")
    qa.sees("Your feedback is on 1 episode.")
