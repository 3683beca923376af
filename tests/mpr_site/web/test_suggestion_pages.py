"""The one review, the questions, and the editor's ways to a condition that take no CEL."""

import pytest

from governance.access.projects import change_settings
from governance.models import Proposal
from governance.review.drafts import Draft
from governance.review.proposals import propose
from reflection import synthesis
from reflection.ingest.feedback import report_wrong_block
from reflection.models import Translation
from reflection.suggestions.status import suggestions_for
from tests import sample
from tests.reflection.suggestions.refunds import among_limits, answer, blocked, proposal_from, record_refunds


@pytest.fixture(autouse=True)
def foreseeable_search(monkeypatch):
    monkeypatch.setattr(synthesis, "synthesise", among_limits)


@pytest.fixture
def proposal(project, qa):
    return proposal_from(qa, record_refunds(project))


def hidden(page, *names):
    return {name: page.find("input", name=name)[0]["value"] for name in names}


def recommended(page):
    return next(button["value"] for button in page.find("button", name="action") if button.get("class") == "primary")


def test_the_review_page_asks_until_it_is_settled_and_one_click_enforces(reviewer, visit, proposal):
    visitor, address = visit(reviewer), f"proposals/{proposal.pk}"
    page = visitor.get(address)
    assert "Not settled" in page.text
    assert "Should this rule let this through? amount101" in page.text
    assert recommended(page) == "shadow"

    visitor.post(address, "answer", expect="deny", **hidden(page, "question"))
    sample.finish_jobs()
    page = visitor.get(address)
    assert "Settled" in page.text
    assert "The call's amount is at most 100." in page.text
    assert "blocked calls in 1 failed episode, and in none that passed" in page.text
    visitor.post(address, "decide", action=recommended(page), **hidden(page, "digest", "candidate"))

    proposal.refresh_from_db()
    assert (proposal.version.mode, proposal.version.constraint["require"]) == ("enforced", "args.amount <= 100")


def test_another_candidate_can_be_reviewed_and_a_colleague_is_led_to_it(reviewer, admin, visit, proposal):
    change_settings(actor=admin, quorum=2)
    last = suggestions_for(proposal).candidates[-1].pk
    address = f"proposals/{proposal.pk}?candidate={last}"
    page = visit(reviewer).get(address)
    assert "goes through only if The call's amount is at most 500." in page.text

    page = visit(reviewer).post(address, "decide", action="shadow", **hidden(page, "digest", "candidate"))

    assert "Approved by reviewer: 1 of 2." in page.text
    assert "reviewer approved it with another candidate" in visit(admin).get(f"proposals/{proposal.pk}").text


def test_the_page_says_when_nothing_fits(monkeypatch, project, qa, reviewer, visit):
    monkeypatch.setattr("tests.reflection.suggestions.refunds.LIMITS", ())
    page = visit(reviewer).get(f"proposals/{proposal_from(qa, record_refunds(project)).pk}")

    assert "Nothing fits No limit fits." in page.text
    assert recommended(page) == "approve"


def test_an_episode_that_passed_but_breaks_the_rule_is_relabelled_with_a_click(project, qa, reviewer, visit):
    mislabelled = sample.episode(project, sample.refund(800), outcome="passed")
    address = f"proposals/{proposal_from(qa, record_refunds(project)).pk}"
    assert "Passed, but breaks this rule" in visit(reviewer).get(address).text

    visit(reviewer).post(address, "relabel", id=mislabelled.pk)
    sample.finish_jobs()

    assert "2 failed episodes, and in none that passed" in visit(reviewer).get(address).text


def test_a_candidate_with_no_call_to_take_examples_from_says_what_it_lacks(project, qa, reviewer, visit):
    address = f"proposals/{sample.proposal(qa).pk}"
    visit(qa).post(address, "search")
    sample.finish_jobs()

    page = visit(reviewer).get(address)

    assert "needs an example that it denies. No recorded call gives one. An answer on such a call does" in page.text
    assert [button["value"] for button in page.find("button", disabled=None)] == ["shadow", "enforced"]
    assert page.find("button", value="reject")


def test_the_question_stands_alone_for_another_page_to_load(qa, reviewer, visit, proposal):
    visitor, address = visit(qa), f"/p/desk/proposals/{proposal.pk}/question"
    panel = visitor.get(address, htmx=True)
    assert panel.find("form", **{"hx-target": f"#question-{proposal.pk}"})
    assert not panel.find("html")
    answer(reviewer, proposal, "deny")

    late = {"do": "answer", "expect": "allow", **hidden(panel, "question")}
    reply = visitor.client.post(address, late, headers={"HX-Request": "true"}).content.decode()

    assert "reviewer has answered “No”" in reply
    assert "Settled" in reply


def test_advice_that_a_person_wrote_gets_candidates_on_request(project, qa, visit):
    record_refunds(project)
    address = f"proposals/{sample.proposal(qa).pk}"
    assert "Suggest a constraint" in visit(qa).get(address).text

    assert "Searching" in visit(qa).post(address, "search").text
    sample.finish_jobs()
    assert "amount is at most 200" in visit(qa).get(address).text


def test_a_revision_recommends_the_check_that_follows_its_words(project, qa, reviewer, visit):
    record_refunds(project)
    rule = sample.rule(qa, reviewer, mode="enforced")
    revision = propose(actor=qa, kind="revise", rule=rule, draft=Draft(spec={"eligibility": "Refunds go up to 200."}))
    sample.finish_jobs()

    page = visit(reviewer).get(f"proposals/{revision.pk}")

    assert recommended(page) == "enforced"
    assert "at most 200. Until nowThe call's amount is at most 100." in page.text
    assert page.text.count("Words and check would differ. The words no longer say 100, but the check still does.") == 1


def test_a_report_reads_settled_only_once_the_call_would_pass(project, qa, reviewer, admin, visit):
    record_refunds(project)
    rule = sample.rule(qa, reviewer, mode="enforced")
    decision = blocked(project, rule, 300)
    mending = report_wrong_block(actor=qa, decision=decision, text="That one was fine.").proposal
    visit(admin).post(f"rules/{rule.pk}", "renew")
    sample.finish_jobs()
    assert "This call would still be blocked." in visit(qa).get(f"decisions/{decision.pk}").text

    page = visit(reviewer).get(f"proposals/{mending.pk}")
    assert not page.find("button", value="approve")
    visit(reviewer).post(page.path, "decide", action="enforced", **hidden(page, "digest", "candidate"))

    assert "Settled. The rule no longer stops this call." in visit(qa).get(f"decisions/{decision.pk}").text


def test_the_queue_lists_apart_what_needs_wording_and_names_unsourced_figures(qa, reviewer, visit):
    quoted, drafted = sample.proposal(qa), sample.proposal(qa, title="Another")
    Proposal.objects.filter(pk=quoted.pk).update(needs_wording=True)
    Proposal.objects.filter(pk=drafted.pk).update(unsourced=["100"])
    paths = [f"/p/desk/proposals/{each.pk}" for each in (drafted, quoted)]

    page = visit(reviewer).get("proposals")

    assert page.items == paths
    assert page.text.index("Unsourced figure: 100") < page.text.index("Back with their authors")
    assert visit(reviewer).get("proposals", waiting="review").items == paths[:1]
    assert visit(qa).get("proposals", waiting="author").items == paths[1:]
    assert "Check this figure: 100." in visit(reviewer).get(paths[0]).text
    assert "It needs wording." in visit(reviewer).get(paths[1]).text


CABIN = 'seen("booking_id", args.booking_id).cabin'


@pytest.fixture
def bookings(project):
    for cabin in ("basic_economy", "business"):
        found = {"booking_id": "B1", "cabin": cabin, "paid": 90, "insured": True}
        sample.episode(
            project, ("look_up", {}, found), ("cancel", {"booking_id": "B1", "fee in": 5, "bags": [1]}, "Ok")
        )


@pytest.mark.parametrize(
    ("before", "picked", "after"),
    [
        ("", (CABIN, "unequal", 'say "no"', "", "&&"), CABIN + r' != "say \"no\""'),
        ("", ('args["fee in"]', "among", "5, 7.5", "", "&&"), 'args["fee in"] in [5, 7.5]'),
        ("", (CABIN.replace("cabin", "insured"), "equal", "True", "", "&&"), CABIN.replace("cabin", "insured == true")),
        (
            "true || false",
            ("size(args.bags)", "less", "", 'args["fee in"]', "&&"),
            '(true || false)\n&& size(args.bags) < args["fee in"]',
        ),
        (
            "true || false",
            ('size(calls("look_up"))', "more", "0", "", "||"),
            'true || false\n|| size(calls("look_up")) > 0',
        ),
    ],
)
def test_pickers_write_the_condition(before, picked, after, bookings, qa, visit):
    fields = {
        f"pick-{name}": value
        for name, value in zip(("field", "relation", "value", "other", "joiner"), picked, strict=True)
    }

    page = visit(qa).post("rules/new", "pickers", tool="cancel", require=before, **fields)

    assert page.find("span", **{"data-fill": "require"})[0]["data-text"] == after
    assert "Line 1" not in visit(qa).post("rules/new", "preview", tool="cancel", require=after).text


def test_pickers_offer_recorded_values_and_refuse_text_for_a_number(bookings, qa, visit):
    page = visit(qa).post("rules/new", "pickers", tool="cancel", **{"pick-field": CABIN})
    assert "Recorded values: business, basic_economy" in page.text

    picked = {"pick-field": 'args["fee in"]', "pick-relation": "less", "pick-value": "five", "pick-joiner": "&&"}
    assert "This field takes a number" in visit(qa).post("rules/new", "pickers", tool="cancel", **picked).text


@pytest.mark.parametrize(
    ("test", "warning"),
    [
        ('!= "basic economy"', 'cabin is never "basic economy"; did you mean basic_economy?'),
        ('in ["business", "first"]', 'cabin is never "first". Its values are basic_economy, business.'),
        ('!= "basic_economy"', None),
    ],
)
def test_a_value_that_never_occurs_is_warned_of(test, warning, bookings, qa, visit):
    text = visit(qa).post("rules/new", "preview", tool="cancel", require=f"{CABIN} {test}").text

    assert warning in text if warning else "is never" not in text


def test_plain_words_become_a_condition_where_there_is_a_model(monkeypatch, settings, qa, visit):
    visitor = visit(qa)
    assert "plain words" not in visitor.get("rules/new").text
    settings.MPR_MODEL = "a-model"
    monkeypatch.setattr(synthesis, "ask_model", lambda lesson: [{"limit": int(lesson.words.split()[-1])}])
    assert "plain words" in visitor.get("rules/new").text

    assert "is drafting" in visitor.post("rules/new", "translate", tool="refund", words="Refund up to 75").text
    sample.finish_jobs()
    page = visitor.post("rules/new", "translate", translation=Translation.objects.get().pk)

    assert page.find("span", **{"data-fill": "require", "data-text": "args.amount <= 75"})
    assert not Translation.objects.exists()
