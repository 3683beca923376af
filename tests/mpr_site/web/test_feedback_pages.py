import pytest

from governance.review.drafts import Draft
from governance.review.evidence import merge_proposals
from governance.review.proposals import edit_proposal
from memory.models import Feedback
from reflection.ingest.feedback import rate_episode
from tests import sample
from tests.reflection.desk import figures, refunded, taught, told, window_rule


def page_of(reflection):
    return f"feedback/{reflection.feedback_id}"


def test_a_comment_leads_to_its_draft_which_its_author_words_beside_the_tools_rules(qa, reviewer, visit):
    window_rule(qa, reviewer)
    visitor = visit(qa)
    page = visitor.post(f"episodes/{refunded(qa.project).pk}", "feedback", text="paid cash for a presnet", step=5)
    assert "Drafting" in page.text
    sample.finish_jobs()

    page = visitor.get(page.path)
    assert all(part in page.text for part in ("It needs wording", "Refund within 30 days", "This rule is wrong"))
    assert "presnet" in visitor.get("feedback", result="wording").text
    page = visitor.post(page.path, **page.form("word", next_time="Refund a gift as store credit."))
    assert "It needs wording" not in page.text
    assert qa.project.proposals.get(state="open").title == "Refund a gift as store credit"
    assert "presnet" not in visitor.get("feedback", result="wording").text


@pytest.mark.parametrize(("action", "kinds", "moved"), [("cover", [], (3, 1)), ("dispute", ["revise"], (1, 0))])
def test_one_click_says_that_a_rule_covers_it_or_is_wrong(qa, reviewer, visit, action, kinds, moved):
    rule, visitor = window_rule(qa, reviewer), visit(qa)
    page = visitor.get(page_of(told(qa, "day 200, way over", step=5)))
    visitor.post(page.path, **page.form(action, rule=rule.pk))
    sample.finish_jobs()
    assert list(qa.project.proposals.filter(state="open").values_list("kind", flat=True)) == kinds
    assert figures(rule) == moved


def test_a_draft_that_a_colleague_changed_is_not_overwritten_and_the_input_is_kept(qa, reviewer, visit):
    reflection, visitor = taught(qa, "Never refund a gift."), visit(qa)
    page = visitor.get(page_of(reflection))
    edit_proposal(actor=reviewer, proposal=reflection.proposal, draft=Draft(title="Theirs"))
    for _ in range(2):
        page = visitor.post(page.path, **page.form("mend", title="Mine", tool="refund", action="My words."))
        assert "has changed since" in page.text
        assert "My words." in page.text
    assert qa.project.proposals.get().title == "Theirs"


def test_a_colleague_reads_feedback_and_is_offered_no_change(qa, reviewer, visit):
    window_rule(qa, reviewer)
    page = visit(reviewer).get(page_of(told(qa, "day 200, way over", step=5)))
    assert "day 200, way over" in page.text
    assert not page.find("input", name="do")


def test_its_author_edits_and_withdraws_feedback(qa, visit):
    reflection, visitor = told(qa, "Wrong tool."), visit(qa)
    refused = visitor.post(page_of(reflection), "edit", text="Kept words.", tool="refnd")
    assert all(part in refused.text for part in ("Did you mean refund?", "Kept words."))
    visitor.post(page_of(reflection), "edit", text="The grader is wrong.", fault="none", tool="")
    assert Feedback.objects.get().fault == "none"
    assert visitor.post(page_of(reflection), "withdraw").path == f"/p/desk/episodes/{reflection.episode_id}"
    assert not Feedback.objects.exists()


def test_saving_a_comment_does_not_undo_a_colleagues_correction_of_the_outcome(qa, reviewer, visit):
    episode, visitor = refunded(qa.project), visit(qa)
    page = visitor.get(f"episodes/{episode.pk}")
    rate_episode(actor=reviewer, episode=episode, outcome="passed")
    visitor.post(page.path, **page.form("feedback", text="Too curt.", outcome="failed"))
    episode.refresh_from_db()
    assert (episode.outcome, episode.feedback.get().fault) == ("passed", "")


@pytest.mark.parametrize(
    ("model", "preselected", "kept"), [("", True, True), ("any", True, False), ("any", False, True)]
)
def test_what_was_only_preselected_does_not_bind_a_model(qa, visit, settings, model, preselected, kept):
    settings.MPR_MODEL = model
    choices = {"fault": "wrong_call", "tool": "refund", "preselected": preselected}
    visit(qa).post(f"episodes/{refunded(qa.project).pk}", "feedback", text="No.", step=5, **choices)
    assert Feedback.objects.values_list("fault", "tool").get() == (("wrong_call", "refund") if kept else ("", ""))


def test_a_groups_form_starts_with_its_tool_and_fault(qa, visit):
    sample.episode(qa.project, expected_calls=[{"tool": "send_voucher", "args": {}}])
    page = visit(qa).get("queue/group", tool="send_voucher", symptom="missing_call")
    assert {"missing_call", "send_voucher"} <= {each["value"] for each in page.find("option") if "selected" in each}


def test_a_comment_becomes_the_rule_when_its_author_says_so(qa, visit):
    visitor = visit(qa)
    page = visitor.get(page_of(told(qa, "Never refund a gift.")))
    visitor.post(page.path, **page.form("word", use="comment"))
    proposal = qa.project.proposals.get()
    assert (proposal.spec["action"], proposal.needs_wording) == ("Never refund a gift.", False)


def test_feedback_follows_its_proposal_through_a_merge(qa, reviewer, visit):
    reflection, kept = taught(qa, "Greet people."), sample.proposal(qa)
    merge_proposals(actor=reviewer, duplicate=reflection.proposal, into=kept)
    sample.approve(reviewer, kept)
    for page in (visit(qa).get("feedback", result="applied"), visit(qa).get(page_of(reflection))):
        assert all(part in page.text for part in ("Applied Merged into", kept.title))
        assert "Withdrawn" not in page.text
