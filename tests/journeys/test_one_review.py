"""From one sentence to a blocked agent, with no model and no CEL, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests import sample

pytestmark = [pytest.mark.browser, pytest.mark.timeout(900)]

LIMIT = 250


def refund(amount, outcome):
    return sample.body(sample.refund(amount), outcome=outcome)


def is_allowed(team, token, amount):
    return team.post(token, "check", {"tool": "refund", "args": {"order_id": "B7", "amount": amount}})["allowed"]


def answer_as_the_limit_says(person):
    """Answer from the values on the page until it is settled. Returns how many questions that took."""
    page = person.page
    question, settled = page.locator("form.question"), page.get_by_text("Settled", exact=True)
    for answered in range(7):
        expect(question.or_(settled)).to_be_visible()
        if settled.is_visible():
            return answered
        person.check_accessibility()
        asked = question.locator("[name=question]").input_value()
        amount = float(question.locator(".values div", has_text="amount").first.locator("dd").inner_text())
        question.get_by_role("button", name="Yes" if amount <= LIMIT else "No", exact=True).click()
        expect(page.locator(f"form.question [name=question][value='{asked}']")).to_have_count(0)
    pytest.fail("It is not settled after six answers.")


def test_one_sentence_some_answers_and_one_click_leave_an_agent_blocked(team):
    qa, reviewer, agent = team.invite("qa"), team.invite("reviewer"), team.token("agent")
    team.post(agent, "episodes", [refund(amount, "passed") for amount in (15, 40, 75, 120, 180, 230)])
    failure = team.post(agent, "episodes", refund(900, "failed"))
    assert is_allowed(team, agent, 900)

    qa.page.goto(f"{team.site.url}/p/{team.slug}/episodes/{failure['id']}")
    qa.fill("What should the agent do from now on?", f"Never refund an amount over {LIMIT}.")
    qa.key("Control+Enter")
    assert answer_as_the_limit_says(qa) > 0
    qa.unfold("answer")
    # The second click of a double click, which finds the button that undoes the first.
    posts = []
    qa.page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    qa.page.get_by_role("button", name="Change to").first.dispatch_event("click", {"detail": 2})

    reviewer.open("Review queue")
    reviewer.follow("Never refund")
    reviewer.sees(f"amount is at most {LIMIT}.")
    reviewer.sees("1 failed episode, and in none that passed")
    reviewer.check_accessibility()
    reviewer.press("Approve and enforce")
    reviewer.sees("Agents get it with bundle revision")

    assert [is_allowed(team, agent, amount) for amount in (LIMIT, LIMIT + 1)] == [True, False]
    assert posts == []


def test_the_demo_is_one_click_from_blocking_a_late_refund(demo_site, printed_link, arrive):
    reviewer = arrive(printed_link("reviewer"))
    reviewer.open("Review queue")
    reviewer.follow("30 days")
    reviewer.press("Approve and enforce")
    reviewer.sees("Agents get it with bundle revision")

    token = demo_site.token("demo-agent", "agent", project="demo")
    for days in (30, 31):
        order = {"order_id": "Z1", "price": 40, "days_since_delivery": days, "refunded": 0}
        history = [{"tool": "get_order", "args": {"order_id": "Z1"}, "result": order}]
        call = {"tool": "refund_order", "args": {"order_id": "Z1", "amount": 40}, "history": history}
        assert demo_site.request("POST", "check", token, call).json()["allowed"] == (days == 30)


def test_a_condition_is_built_from_pickers_and_survives_going_back(team):
    author = team.admin
    team.post(team.token("agent"), "episodes", [refund(900, "failed"), refund(20, "passed")])
    author.page.goto(f"{team.site.url}/p/{team.slug}/rules/new?tool=refund")
    author.fill("Title", "Keep refunds small")
    author.fill("Action", "Refund up to 100.")
    author.page.get_by_role("radio", name="Shadow").check()
    author.page.get_by_label("Field", exact=True).select_option(label="amount")
    author.sees("Recorded values: 20, 900")
    author.fill("Value", "100")
    author.key("Enter")
    author.sees("amount is at most 100")
    for kept, expectation in enumerate(("Must deny", "Must allow"), 1):
        author.page.locator("#samples").get_by_role("button", name=expectation).first.click()
        expect(author.page.locator("#examples li")).to_have_count(kept)
    author.fill("Message", "Refunds go up to 100.")
    author.check_accessibility()

    author.open("Episodes")
    author.sees("1–2 of 2")
    author.page.go_back()
    expect(author.page.locator("#examples li")).to_have_count(2)
    author.press("Open the proposal")

    author.sees("Your proposal awaits review")
    author.sees("args.amount <= 100")
