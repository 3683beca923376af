import html
import json
import re
from datetime import UTC, datetime

import pytest

from governance.access.actors import shell
from governance.access.projects import change_settings
from governance.backtests import start_backtest
from governance.models import Backtest
from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal, propose
from memory.episodes.storage import ImportOptions
from memory.jobs import runner
from memory.readers import read_path
from reflection.ingest.feedback import give_feedback
from reflection.ingest.intake import import_episodes
from tests import sample
from tests.mpr_site.web.visitors import file


def decide(visitor, proposal, action, comment=""):
    page = visitor.post(f"proposals/{proposal.pk}", "decide", action=action, digest=proposal.digest, comment=comment)
    proposal.refresh_from_db()
    return page


def revision(author, rule, **spec):
    return propose(actor=author, kind="revise", rule=rule, draft=Draft(spec=spec))


def backtest_page(visitor, project, require, tool="refund"):
    return visitor.get(
        f"backtests/{runner.finish(start_backtest(actor=shell(project), tool=tool, require=require)).pk}"
    )


def test_a_proposal_shows_the_feedback_word_for_word_with_its_steps(project, qa, reviewer, visit):
    episode = sample.episode(project, sample.refund(900))
    give_feedback(actor=qa, episode=episode, text="Never refund more than 100!!", step=3)
    sample.finish_jobs()

    page = visit(reviewer).get(f"proposals/{project.proposals.get().pk}")

    assert "Never refund more than 100!!" in page.text
    assert '"amount": 900' in page.text
    assert "Built-in reflector, for qa" in page.text
    assert f"/p/desk/episodes/{episode.pk}#step-3" in page.links


def test_an_author_sees_why_approve_is_disabled_and_cannot_force_it(reviewer, visit):
    proposal = sample.proposal(reviewer)
    page = visit(reviewer).get(f"proposals/{proposal.pk}")

    assert page.find("button", value="approve", disabled=None)
    assert "someone else must review it" in page.text
    assert decide(visit(reviewer), proposal, "approve").status == 403
    assert proposal.state == "open"


def test_rejecting_takes_a_reason_and_requested_changes_go_back_to_the_author(qa, reviewer, visit):
    proposal = sample.proposal(qa)

    assert "Say why" in decide(visit(reviewer), proposal, "reject").text
    assert visit(reviewer).get("proposals", waiting="review").items
    decide(visit(reviewer), proposal, "request_changes", "Name the limit.")
    assert not visit(reviewer).get("proposals", waiting="review").items
    assert visit(qa).get("proposals", waiting="author").items == [f"/p/desk/proposals/{proposal.pk}"]
    decide(visit(reviewer), proposal, "reject", "Too vague.")
    assert proposal.state == "rejected"


def test_an_approval_of_what_was_edited_meanwhile_is_refused(qa, reviewer, visit):
    proposal = sample.proposal(qa)
    visit(qa).post(f"proposals/{proposal.pk}/edit", "save", digest=proposal.digest, title="Refund anything")

    assert "has changed" in decide(visit(reviewer), proposal, "approve").text
    assert (proposal.state, proposal.title, proposal.spec) == ("open", "Refund anything", sample.SPEC)


def test_a_revision_shows_changed_words_beside_the_kept_constraint(qa, reviewer, visit):
    rule = sample.rule(qa, reviewer, mode="enforced")
    assert "The constraint stays" in visit(qa).get(f"rules/{rule.pk}/revise").text

    page = visit(qa).post(f"rules/{rule.pk}/revise", "save", base=1, eligibility="Refunds go up to 500.")

    assert "Refunds go up to <del>100</del><ins>500</ins>." in page.source
    assert "The constraint stays" in page.text
    assert "args.amount <= 100" in page.text


def test_an_outdated_proposal_shows_three_sides_and_is_rebased(qa, reviewer, visit):
    rule = sample.rule(qa, reviewer)
    late = revision(qa, rule, action="Refund half.")
    sample.approve(reviewer, revision(qa, rule, action="Refund nothing.", trigger="Any request."))

    page = visit(qa).get(f"proposals/{late.pk}")
    assert "Action Conflict Refund the amount paid. Refund nothing. Refund half." in page.text
    marked = "<<<<<<< current\nRefund nothing.\n=======\nRefund half.\n>>>>>>> proposed"
    assert " ".join(marked.split()) in page.text
    assert "both changed action" in visit(qa).post(page.path, "rebase").text
    assert "still holds both sides" in visit(qa).post(page.path, "rebase", action=marked).text
    visit(qa).post(page.path, "rebase", action="Refund a quarter.")

    late.refresh_from_db()
    assert (late.state, late.spec["trigger"], late.spec["action"]) == ("open", "Any request.", "Refund a quarter.")


def form_of(page):
    """What a browser would post from the editor, as it is drawn."""
    fields = {
        name: html.unescape(text)
        for name, text in re.findall(r'(?s)<textarea[^>]* name="(\w+)".*?>\n(.*?)</', page.source)
    }
    inputs = [each for each in page.find("input") if each.get("type") != "radio" or "checked" in each]
    return fields | {each["name"]: each.get("value", "") for each in inputs if each.get("name") not in (None, "do")}


@pytest.mark.parametrize("editing", [True, False])
def test_a_second_save_of_a_stale_form_keeps_the_colleagues_change(editing, project, qa, reviewer, admin, visit):
    colleagues = Draft(spec={"trigger": "Any request.", "action": "Refund nothing."})
    subject = sample.proposal(qa) if editing else sample.rule(qa, reviewer)
    visitor, address = visit(qa), f"proposals/{subject.pk}/edit" if editing else f"rules/{subject.pk}/revise"
    typed = form_of(visitor.get(address)) | {"key_insight": "Mine.", "action": "Refund half."}
    if editing:
        edit_proposal(actor=admin, proposal=subject, draft=colleagues)
    else:
        sample.approve(reviewer, propose(actor=admin, kind="revise", rule=subject, draft=colleagues))

    refused = visitor.post(address, "save", **typed)
    assert "You both changed Action" in refused.text
    assert "still holds both sides" in visitor.post(address, "save", **form_of(refused)).text
    visitor.post(address, "save", **form_of(refused) | {"action": "Refund a quarter."})

    spec = project.proposals.get(state="open").spec
    assert (spec["trigger"], spec["key_insight"], spec["action"]) == ("Any request.", "Mine.", "Refund a quarter.")


def test_a_request_for_changes_stands_beside_approve_until_that_reviewer_approves(qa, reviewer, admin, visit):
    change_settings(actor=admin, quorum=2)
    proposal = sample.proposal(qa)
    decide(visit(reviewer), proposal, "request_changes", "Name the limit.")
    assert "reviewer has asked for changesName the limit." in visit(admin).get(f"proposals/{proposal.pk}").text

    assert "has asked for changes" not in decide(visit(reviewer), proposal, "approve").text
    assert "Changes requested" not in visit(qa).get("proposals").text


def test_a_closed_proposal_says_who_closed_it_and_why(api, qa, reviewer, visit):
    withdrawn, rejected = sample.proposal(qa), sample.proposal(qa, title="Another")

    page = visit(qa).post(f"proposals/{withdrawn.pk}", "withdraw", reason="I misread the policy.")
    reply = api(reviewer).post(
        f"/api/v1/proposals/{rejected.pk}/reviews", {"action": "reject", "digest": rejected.digest}
    )

    assert "Withdrawn by qa just now. I misread the policy." in page.text
    assert reply.status_code == 201
    assert "Rejected by reviewer just now. No reason was given." in visit(qa).get(f"proposals/{rejected.pk}").text


def test_approving_an_expiry_says_that_the_rule_leaves(qa, reviewer, visit):
    expiry = propose(actor=qa, kind="expire", rule=sample.rule(qa, reviewer))

    text = decide(visit(reviewer), expiry, "approve").text

    assert "The rule leaves the bundle with revision 2." in text
    assert "Agents get it" not in text


def test_edit_and_withdraw_are_shown_only_to_those_who_may(project, qa, visit):
    address = f"proposals/{sample.proposal(qa).pk}"

    pages = [visit(each).get(address) for each in (qa, sample.member(project, "colleague", "qa"))]

    assert [f"{page.path}/edit" in page.links for page in pages] == [True, False]
    assert ["Withdraw" in page.text for page in pages] == [True, False]


def test_a_proposal_that_says_the_opposite_cannot_be_merged(qa, reviewer, visit):
    kept = sample.proposal(qa)
    rival = sample.proposal(qa, spec=sample.SPEC | {"eligibility": "Refunds go up to 500."})
    assert not visit(reviewer).get(f"proposals/{kept.pk}").find("button", name="id")

    assert "contradicts this one" in visit(reviewer).post(f"proposals/{kept.pk}", "merge", id=rival.pk).text


def test_the_backtest_form_refuses_a_misspelt_field(project, qa, visit):
    sample.episode(project, sample.refund(20), outcome="passed")

    assert "did you mean amount" in visit(qa).post("backtests", "start", tool="refund", require="args.ammount < 5").text
    assert not Backtest.objects.exists()


def test_a_proposal_that_says_the_same_is_shown_and_merged(qa, reviewer, visit):
    kept, twin = sample.proposal(qa), sample.proposal(qa, title="Small refunds")
    assert f"Says the same as proposal {twin.pk}" in visit(reviewer).get(f"proposals/{kept.pk}").text

    visit(reviewer).post(f"proposals/{kept.pk}", "merge", id=twin.pk)

    assert f"/p/desk/proposals/{kept.pk}" in visit(qa).get(f"proposals/{twin.pk}").links
    twin.refresh_from_db()
    assert twin.state == "withdrawn"


def test_blocking_a_passed_episode_is_named_a_policy_gap_and_takes_a_reason(project, qa, reviewer, visit):
    sample.episode(project, sample.refund(900))
    passed = sample.episode(project, sample.refund(150), outcome="passed")
    proposal = sample.proposal(qa, mode="enforced", constraint=sample.CONSTRAINT)
    visitor = visit(reviewer)
    assert visitor.get(f"proposals/{proposal.pk}").find("button", value="approve", disabled=None)
    sample.finish_jobs()

    page = decide(visitor, proposal, "approve")

    assert proposal.state == "open"
    assert "would have blocked 1 episode that passed" in page.text
    assert "policy gap" in page.text
    assert next(link for link in page.links if "#step" in link) == f"/p/desk/episodes/{passed.pk}#step-3"
    assert "amount is 150" in page.text
    decide(visitor, proposal, "approve", "That refund was graded wrongly.")
    assert proposal.state == "applied"


def test_the_airlines_written_delay_policy_shows_as_a_policy_gap(shared, project, qa, visit):
    case = json.loads((shared / "cases/backtests.json").read_text())[0]
    delay = next(each for each in case["constraints"] if each["name"] == "delay-compensation-as-written")
    clock = ImportOptions(now=datetime(2024, 5, 15, 15, tzinfo=UTC))
    import_episodes(actor=qa, items=read_path(shared / case["episodes"]), options=clock)

    page = backtest_page(visit(qa), project, delay["require"], delay["tool"])

    assert "It would have blocked 5 episodes that passed." in page.text
    assert "policy gap" in page.text


@pytest.mark.parametrize(
    ("tool", "require", "words"),
    [
        ("wire_money", "args.amount < 5", "No recorded call was in scope."),
        ("refund", 'now > timestamp("2020-01-01")', "Episodes without a clock were replayed."),
        ("refund", "args.amount < 5", "it says nothing of how the episode would have ended"),
    ],
)
def test_a_backtest_says_plainly_what_it_cannot_show(tool, require, words, project, qa, visit):
    sample.episode(project, sample.refund(900))

    assert words in backtest_page(visit(qa), project, require, tool).text


def test_the_editor_offers_fields_reads_back_and_backtests_only_what_is_sound(project, qa, reviewer, visit):
    sample.episode(project, ("get_order", {}, {"order_id": "A1", "status": "sent"}), sample.refund(900))
    visitor, address = visit(qa), f"rules/{sample.rule(qa, reviewer).pk}/promote"
    chips = [button.get("data-insert") for button in visitor.get(address).find("button")]
    assert {"args.amount", 'seen("order_id", args.order_id).status', 'calls("get_order")'} <= set(chips)

    assert "did you mean amount" in visitor.post(address, "preview", tool="refund", require="args.ammount < 1").text
    assert "Line 1, column" in visitor.post(address, "preview", tool="refund", require="args.amount <").text
    assert not Backtest.objects.exists()
    assert "amount is at most 100" in visitor.post(address, "preview", tool="refund", require="args.amount <= 100").text
    assert Backtest.objects.get().require == "args.amount <= 100"


def test_the_editor_keeps_only_its_latest_backtest_and_those_opened_in_full(qa, reviewer, visit):
    visitor = visit(qa)

    def typed(limit, by=visitor):
        by.post("rules/new", "preview", tool="refund", require=f"args.amount <= {limit}")
        sample.finish_jobs()
        return Backtest.objects.latest("pk").pk

    colleagues, replaced, opened = typed(1, by=visit(reviewer)), typed(2), typed(3)
    visitor.get(f"backtests/{opened}")
    typed(4)
    latest = typed(5)

    assert set(Backtest.objects.values_list("pk", flat=True)) == {colleagues, opened, latest}
    late_poll = visitor.client.get(f"/p/desk/backtests/{replaced}?in=editor", headers={"HX-Request": "true"})
    assert late_poll.status_code == 204
    visitor.post("rules/new", "save", tool="refund", title="Keep refunds small", **sample.SPEC)
    assert set(Backtest.objects.values_list("pk", flat=True)) == {colleagues, opened}


def test_editing_a_promotion_offers_only_the_modes_that_it_can_take(qa, reviewer, visit):
    draft = Draft(mode="shadow", constraint=sample.CONSTRAINT)
    promotion = propose(actor=qa, kind="promote", rule=sample.rule(qa, reviewer), draft=draft)

    page = visit(qa).get(f"proposals/{promotion.pk}/edit")

    assert [choice["value"] for choice in page.find("input", name="mode")] == ["shadow", "enforced"]


def test_recorded_calls_become_examples_that_survive_a_refusal(project, qa, reviewer, visit):
    sample.episode(project, sample.refund(900))
    sample.episode(project, sample.refund(20), outcome="passed")
    visitor, address = visit(qa), f"rules/{sample.rule(qa, reviewer).pk}/promote"
    form = {"tool": "refund", "mode": "shadow", "require": "args.amount <= 100", "example": []}

    for button in visitor.post(address, "preview", **form).find("button", **{"hx-target": "#examples"}):
        page = visitor.post(address, **json.loads(button["hx-vals"]), **form)
        form["example"] = [field["value"] for field in page.find("input", name="example")]

    refused = visitor.post(address, "save", **form)
    assert "Message must not be empty" in refused.text
    assert len(refused.find("input", name="example")) == 2
    visitor.post(address, "save", message="Too much.", **form)
    assert project.proposals.get(state="open").constraint["examples"] == form["example"]


@pytest.mark.parametrize("written", ["", "[1]", "{", '{"args": {}, "now": "soon"}', '{"args": {}, "call": "x"}'])
def test_a_written_example_that_is_wrong_is_explained_and_kept(written, qa, visit):
    page = visit(qa).post("rules/new", "examples", expect="deny", written=written)

    assert page.find("div", role="alert")
    assert written in page.text
    assert not page.find("input", name="example")


def test_a_suggestion_is_proposed_or_opened_in_the_editor(project, qa, visit):
    for number in range(8):
        sample.episode(project, sample.refund(900 + number))
        sample.episode(project, sample.refund(20 + number), outcome="passed")
    visitor = visit(qa)
    address = visitor.post("backtests", "mine").path
    sample.finish_jobs()

    assert len(visitor.post(address, "edit", index=0).find("input", name="example")) >= 2
    visitor.post(address, "propose", index=0)

    assert "args.amount" in project.proposals.get(origin="miner").constraint["require"]
    assert "Not new" in visitor.get(address).text


def test_a_policy_upload_leads_to_proposals_that_quote_it(project, qa, visit):
    sample.episode(project, sample.refund(900))
    visitor = visit(qa)

    address = visitor.post("policies", "upload", file=file("desk.md", "# Refund\n\nNever refund more than 100.\n")).path
    sample.finish_jobs()

    assert "desk.md, edition 1" in visitor.get(visitor.get(address).items[0]).text


def test_a_policys_page_lists_an_unplaced_sentence_and_places_it(project, qa, visit):
    sample.episode(project, sample.refund(900))
    visitor = visit(qa)
    address = visitor.post("policies", "upload", file=file("desk.md", "Never shout.\n\nTwo people sign.\n")).path
    sample.finish_jobs()
    page = visitor.get(f"{address}?show=unplaced")
    key = re.search(r'name="sentence" value="(.+?)"', page.source)[1]
    assert "1 of 2 sentences is unplaced" in page.text

    assert "one of the rules on offer" in visitor.post(address, "place", sentence=key, target="new:unknown").text
    assert "Every sentence is in a rule" in visitor.post(address, "place", sentence=key, target="new:refund").text
    assert project.proposals.get(tool="refund").spec["action"] == "Two people sign."


def test_an_exported_rule_file_comes_back_as_a_proposal_only_where_it_differs(project, qa, reviewer, visit):
    sample.rule(qa, reviewer)
    visitor = visit(qa)
    text = visitor.get("rules/files/yaml").source

    assert "0 proposals opened, 1 unchanged" in visitor.post("rules/files", "upload", file=file("r.yaml", text)).text
    visitor.post("rules/files", "upload", file=file("r.yaml", text.replace("100", "200")))
    assert project.proposals.get(state="open").spec["eligibility"] == "Refunds go up to 200."

    starter = visitor.post("rules/files", "starter", kind="sql", tool="warehouse")
    assert "2 proposals opened" in starter.text
    assert "?file=the+starter+rules" in starter.source
