"""Each role's work, in Chromium, against the real server and its worker."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from mpr_client import Client
from tests import sample
from tests.journeys.conftest import PASSWORD
from tests.site_process import wait_for

pytestmark = [pytest.mark.browser, pytest.mark.timeout(900)]

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
LESSON = "Never refund more than 100."
RULE = {"kind": "add", "tool": "refund", "title": "Keep refunds small", "spec": sample.SPEC}
VISUAL_RULES = ["color-contrast", "link-in-text-block", "scrollable-region-focusable", "button-name"]
PHONE, DESK = {"width": 375, "height": 740}, {"width": 1360, "height": 900}


def refund(amount, outcome, **fields):
    return sample.body(sample.refund(amount), outcome=outcome, **fields)


def approve(reviewer, title, button="Approve"):
    reviewer.open("Review queue")
    reviewer.follow(title)
    reviewer.press(button)
    reviewer.sees("Agents get it with bundle revision")


def test_a_new_site_is_claimed_through_its_printed_link(site, arrive):
    site.start()
    owner = arrive(site.url)
    owner.sees("This site has no owner yet")
    owner.check_accessibility()

    owner.page.goto(wait_for(lambda: re.search(r"http\S+/setup/\S+", site.log.read_text()))[0])
    owner.check_accessibility()
    owner.fill("User name", "ada")
    owner.fill("Password", PASSWORD)
    owner.fill("First project", "Shop")
    owner.press("Create the account")
    owner.sees("Get started")
    owner.check_accessibility()

    owner.press("Sign out")
    owner.fill("User name", "ada")
    owner.fill("Password", PASSWORD)
    owner.key("Enter")
    owner.sees("Get started")


def test_qa_uploads_reads_by_keyboard_and_follows_feedback_to_a_rule(team):
    qa = team.invite("qa")
    expected = [{"tool": "refund", "args": {"order_id": "A1", "amount": 90}}]
    episodes = [refund(900 + n, "failed", expected_calls=expected, request=MARKUP) for n in range(4)]
    qa.open("Uploads")
    qa.upload("Trace files", "monday.json", json.dumps([*episodes, refund(20, "passed")]))
    qa.press("Import the traces")
    qa.sees("5 episodes (5 new, 4 failed)")
    qa.sees("Reflect on 4 failed episodes")
    qa.check_accessibility()

    qa.key("g", "e")
    qa.sees("1–5 of 5")
    qa.page.get_by_label("Filter by outcome").select_option("passed")
    qa.sees("1–1 of 1")
    expect(qa.page).to_have_url(re.compile(r"/episodes\?outcome=passed$"))

    qa.key("g", "q")
    qa.sees("4 failed episodes have no feedback")
    qa.key("n")
    qa.sees(MARKUP)
    qa.sees("Expected and actual calls")
    qa.key("j", "j", "j", "p")
    expect(qa.page.get_by_label("Pinned step")).to_have_value("3")
    expect(qa.page.get_by_label("Fault")).to_have_value("wrong_call")
    expect(qa.page.get_by_label("Tool", exact=True)).to_have_value("refund")
    qa.page.keyboard.type("paid out 903, way too much")
    qa.check_accessibility()
    qa.key("Control+Enter")
    qa.sees("It needs wording")
    qa.check_accessibility()
    qa.fill("What should the agent do", LESSON)
    qa.key("Control+Enter")
    qa.sees("The proposal has your words")
    qa.key("n")
    qa.sees("Expected and actual calls")
    qa.page.get_by_label("Outcome").select_option("passed")
    qa.press("Save and next")
    qa.sees("now counts as passed")

    qa.open("QA queue")
    qa.follow("Wrong arguments")
    qa.fill("What should the agent do", LESSON)
    qa.check_accessibility()
    qa.press("Save on the ticked episodes")
    qa.sees("Joined")
    qa.follow("Back to the queue")
    qa.sees("The queue is clear")
    qa.open("My feedback")
    expect(qa.page.get_by_role("link", name=LESSON.rstrip("."))).to_have_count(3)

    approve(team.admin, LESSON.rstrip("."), "Approve as advice")
    qa.page.reload()
    qa.sees("Applied")


def test_a_reviewer_sends_back_rebases_and_approves_a_constraint_on_its_backtest(team):
    author, reviewer, token = team.admin, team.invite("reviewer"), team.token("qa")
    team.post(token, "episodes", [refund(900, "failed"), refund(150, "passed"), refund(20, "passed")])
    author.open("Review queue")
    author.follow("Propose a rule")
    author.fill("Title", "Keep refunds small")
    author.fill("Tool", "refund")
    author.fill("Action", "Refund up to 100.")
    author.press("Open the proposal")
    expect(author.page.get_by_role("button", name="Approve")).to_be_disabled()
    author.sees("someone else must review it")

    reviewer.page.goto(author.page.url)
    reviewer.fill("Comment or reason", "Say what happens above the limit.")
    reviewer.press("Request changes")
    reviewer.sees("requested changes")
    author.follow("Edit")
    author.fill("Key insight", "Larger refunds need a person.")
    author.press("Save the edit")
    author.sees("edition 2")
    approve(reviewer, "Keep refunds small")

    [rule] = team.site.request("GET", "bundle", token).json()["rules"]
    rival = team.post(token, "proposals", {"kind": "revise", "rule": rule["id"], "spec": {"action": "Refund it all."}})
    author.page.goto(f"{team.site.url}/p/{team.slug}/rules/{rule['id']}")
    author.follow("Promote")
    author.page.get_by_role("radio", name="Enforced").check()
    author.fill("Condition", "args.ammount <= 100")
    author.sees("did you mean amount")
    author.fill("Condition", "")
    author.unfold("Known fields")
    author.press("args.amount")
    author.page.keyboard.type(" <= 100")
    author.sees("amount is at most 100")
    author.sees("It would have blocked 1 episode that passed")
    for kept, expectation in enumerate(("Must deny", "Must allow"), 1):
        author.page.locator("#samples").get_by_role("button", name=expectation).first.click()
        expect(author.page.locator("#examples li")).to_have_count(kept)
    author.fill("Message", "Refunds go up to 100.")
    author.check_accessibility()
    author.press("Open the proposal")
    author.sees("Your proposal awaits review")

    reviewer.page.goto(author.page.url)
    reviewer.sees("policy gap")
    reviewer.press("Approve")
    reviewer.sees("Give a reason")
    reviewer.check_accessibility()
    reviewer.fill("Comment or reason", "The refund of 150 was graded wrongly.")
    reviewer.press("Approve")
    reviewer.sees("Agents get it with bundle revision")
    assert not team.post(token, "check", {"tool": "refund", "args": {"amount": 101}})["allowed"]

    reviewer.page.goto(f"{team.site.url}/p/{team.slug}/proposals/{rival['id']}")
    reviewer.sees("Base (version 1)")
    reviewer.check_accessibility()
    author.page.goto(reviewer.page.url)
    author.press("Rebase")
    author.sees("The constraint stays")
    reviewer.page.reload()
    reviewer.fill("Comment or reason", "It contradicts its own check.")
    reviewer.press("Reject")
    reviewer.sees("rejected it")


def test_an_admin_follows_a_block_settles_stale_rules_and_manages_access(team):
    admin, reviewer, token = team.admin, team.invite("reviewer"), team.token("qa")
    team.post(token, "proposals", RULE | {"mode": "enforced", "constraint": sample.CONSTRAINT})
    approve(reviewer, "Keep refunds small")
    team.post(token, "check", {"tool": "refund", "args": {"amount": 500}})

    admin.open("Decisions")
    admin.follow("Refunds go up to 100")
    admin.sees(f"Approved by {team.slug}-reviewer")
    admin.fill("Why should this call have been allowed?", "A manager had agreed.")
    admin.press("Report it as wrong")
    admin.open("Stale rules")
    admin.sees("A manager had agreed.")
    admin.page.get_by_label("All on this page").check()
    admin.unfold("Or expire them on a date")
    admin.fill("Expires on", f"{datetime.now(UTC) + timedelta(days=3):%Y-%m-%d}")
    admin.check_accessibility()
    admin.press("Set the date")
    admin.open("Overview")
    admin.sees("Expiring soon")

    admin.follow("Keep refunds small")
    admin.unfold("Suspend")
    admin.fill("Why suspend it?", "It blocks good refunds.")
    admin.press("Suspend to shadow")
    admin.sees("no longer blocks")
    assert team.post(token, "check", {"tool": "refund", "args": {"amount": 500}})["allowed"]
    admin.open("Stale rules")
    admin.page.get_by_label("Choose Keep refunds small").check()
    admin.fill("Reason", "The limit is gone.")
    admin.press("Expire now")
    admin.sees("No rule looks stale")
    assert team.site.request("GET", "bundle", token).json()["rules"] == []

    admin.open("Audit log")
    admin.press("Verify the chain")
    admin.sees("The chain is intact")
    admin.fill("Search the log", "limit is gone")
    with admin.page.expect_download() as download:
        admin.follow("Export these as CSV")
    assert len(download.value.path().read_text().splitlines()) == 2
    admin.follow("rule ")
    admin.press("Propose to restore it")
    approve(reviewer, "Keep refunds small")
    assert len(team.site.request("GET", "bundle", token).json()["rules"]) == 1

    admin.open("Settings")
    admin.fill("Approvals that a proposal needs", "2")
    admin.press("Save the settings")
    admin.sees("The settings are saved")
    admin.open("Members")
    admin.page.get_by_role("listitem").filter(has_text="-reviewer").get_by_role("button", name="Reset password").click()
    reviewer.page.goto(admin.secret)
    reviewer.fill("New password", "another long password")
    reviewer.press("Set the password")
    reviewer.sees("Your password was reset")
    admin.open("Tokens")
    admin.press("Revoke")
    admin.sees("The token is revoked")
    assert team.site.request("GET", "bundle", token).status == 401


def test_a_reviewer_releases_an_agent_that_waits_and_then_denies_it(team, tmp_path):
    reviewer, token = team.invite("reviewer"), team.token("qa")
    team.post(
        token, "proposals", RULE | {"mode": "enforced", "constraint": sample.CONSTRAINT | {"on_violation": "ask"}}
    )
    approve(reviewer, "Keep refunds small")
    reviewer.key("g", "h")
    reviewer.sees("No call is waiting")

    with Client(team.site.url, token, cache_dir=tmp_path, wait_seconds=120) as mpr, ThreadPoolExecutor(1) as pool:
        episode = mpr.episode()
        episode.user_said(MARKUP)
        episode.record("get_order", {"order_id": "A1"}, {"total": 900})
        for button, allowed in (("Allow once", True), ("Deny", False)):
            decision = pool.submit(episode.check, "refund", {"order_id": "A1", "amount": 900})
            reviewer.follow("Refunds go up to 100")
            reviewer.sees('"amount": 900')
            reviewer.sees(MARKUP)
            reviewer.fill("A word to the agent", "I spoke to Ada.")
            reviewer.check_accessibility()
            reviewer.press(button)
            assert (decision.result().allowed, "I spoke to Ada." in decision.result().message) == (allowed, True)

    reviewer.open("Decisions")
    reviewer.sees("Allowed by a person")
    reviewer.follow("Refunds go up to 100")
    reviewer.sees(f"{team.slug}-reviewer denied the call")


def test_a_link_to_a_step_in_a_later_part_of_a_transcript_finds_it(team):
    steps = [{"role": "user", "content": f"Line {number}."} for number in range(1, 451)]
    episode = team.post(team.token("agent"), "episodes", {"messages": steps})

    team.admin.page.goto(f"{team.site.url}/p/{team.slug}/episodes/{episode['id']}#step-420")

    expect(team.admin.page.get_by_text("Line 420.")).to_be_in_viewport()


def test_each_kind_of_page_in_the_demo_is_accessible_wide_and_light_and_narrow_and_dark(
    demo_site, printed_link, arrive
):
    person = arrive(printed_link("admin"))
    page, waiting, seen = person.page, ["/p/demo"], set()
    while waiting:
        address = waiting.pop(0)
        if (kind := re.sub(r"\d+", "N", re.split("[?#]", address)[0])) in seen:
            continue
        seen.add(kind)
        page.goto(demo_site.url + address)
        for size, scheme, options in ((DESK, "light", {}), (PHONE, "dark", {"runOnly": VISUAL_RULES})):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            person.check_accessibility(**options)
            if page.evaluate("document.documentElement.scrollWidth") > size["width"]:
                person.faults.append(f"{address} is wider than {size['width']} pixels")
        links = page.locator("a[href^='/']:not([download])").evaluate_all("all => all.map(a => a.getAttribute('href'))")
        waiting += [link for link in links if link.startswith(("/p/demo", "/projects", "/account", "/api/docs"))]

    assert len(seen) >= 30
    page.goto(f"{demo_site.url}/p/demo")
    person.press("Menu")
    person.open("Episodes")
    expect(page.get_by_text("This project’s episodes are made up.")).to_be_visible()
