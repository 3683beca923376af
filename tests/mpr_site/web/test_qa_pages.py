import json

from memory.models import Feedback
from mpr_site.web.lists import PAGE_SIZE
from reflection.models import Reflection
from tests import sample
from tests.mpr_site.web.visitors import file

TOO_MUCH = {"expected_calls": [{"tool": "refund", "args": {"order_id": "A1", "amount": 90}}]}
GROUP = "queue/group?symptom=wrong_arguments&tool=refund"


def test_a_list_searches_filters_sorts_and_pages_by_its_address(project, qa, visit):
    failed = [sample.episode(project) for _ in range(PAGE_SIZE + 1)]
    passed = sample.episode(project, outcome="passed", request="Where is my parcel?")
    visitor = visit(qa)

    assert visitor.get("episodes", q="PARCEL where").items == [f"/p/desk/episodes/{passed.pk}"]
    first = visitor.get("episodes", outcome="failed", sort="oldest")
    assert first.items == [f"/p/desk/episodes/{each.pk}" for each in failed[:PAGE_SIZE]]
    assert f"1–{PAGE_SIZE} of {PAGE_SIZE + 1}" in first.text
    second = visitor.get("episodes" + first.find("a", rel="next")[0]["href"])
    assert second.items == [f"/p/desk/episodes/{failed[-1].pk}"]
    assert "Nothing matches" in visitor.get("episodes", q="unicorn").text


def test_a_transcript_pairs_calls_marks_errors_and_sets_expected_against_actual(project, qa, reviewer, visit):
    rule = sample.rule(qa, reviewer)
    calls = [("get_order", "{not json", "Error: no such order"), sample.refund(900, {"lines": ["x" * 500]})]
    episode = sample.episode(project, *calls, retrieved=[{"rule": rule.pk, "step": 2}], **TOO_MUCH)

    page = visit(qa).get(f"episodes/{episode.pk}")

    assert [step["id"] for step in page.find("li") if "id" in step] == [f"step-{n}" for n in (1, 2, 3, 5, 7)]
    assert page.find("div", id="step-4")
    assert "get_order Error Arguments are not a JSON object" in page.text
    assert "Expectedamount: 90 Actualamount: 900" in page.text
    assert "Retrieved Keep refunds small" in page.text
    assert len(page.find("details", **{"class": "folded"})) == 1


def test_the_longest_transcript_is_shown_in_parts_and_a_long_step_in_full_on_request(project, qa, visit):
    steps = [{"role": "user", "content": f"Line {number}."} for number in range(1, 10_000)]
    episode = sample.episode(project, messages=[*steps, {"role": "assistant", "content": "x" * 50_000 + "THE END"}])
    visitor = visit(qa)

    page = visitor.get(f"episodes/{episode.pk}", step=10_000)

    assert page.find("li", id="step-10000")
    assert "Line 9801." in page.text
    assert "Line 9800." not in page.text
    assert "THE END" not in page.text
    assert "THE END" in visitor.get(next(link for link in page.links if "/steps/" in link)).source


def test_save_and_next_stays_in_the_group_then_moves_on_then_ends_at_the_queue(project, qa, visit):
    older = sample.episode(project, sample.refund(900), **TOO_MUCH)
    other = sample.episode(project, sample.refund(5, "Error: closed"))
    newer = sample.episode(project, sample.refund(800), **TOO_MUCH)
    visitor, path, route = visit(qa), f"episodes/{newer.pk}", []

    for _ in range(3):
        path = visitor.post(path, "feedback", text="Never refund more than 100.", step=3, then="next").path
        route.append(path.removeprefix("/p/desk/"))

    assert route == [f"episodes/{older.pk}", f"episodes/{other.pk}", "queue"]
    assert list(Feedback.objects.values_list("step", flat=True)) == [3, 3, 3]


def test_refused_feedback_is_explained_and_kept(project, qa, visit):
    episode = sample.episode(project)

    page = visit(qa).post(f"episodes/{episode.pk}", "feedback", text="My careful words.", step=99, outcome="passed")

    assert "Step must be from 1 to 3" in page.text
    assert "My careful words." in page.text
    assert page.find("input", name="step", value="99", **{"aria-invalid": "true"})
    episode.refresh_from_db()
    assert episode.outcome == "failed"


def test_an_outcome_can_be_corrected_without_words(project, qa, visit):
    episode = sample.episode(project)

    visit(qa).post(f"episodes/{episode.pk}", "feedback", text="", outcome="passed")

    episode.refresh_from_db()
    assert (episode.outcome, episode.has_feedback) == ("passed", False)


def test_one_comment_covers_the_ticked_episodes_or_the_whole_group(project, qa, visit):
    like = [sample.episode(project, sample.refund(amount), **TOO_MUCH) for amount in (700, 800, 900)]
    unlike = sample.episode(project)
    visitor = visit(qa)
    assert "Wrong arguments refund 3 episodes" in visitor.get("queue").text

    visitor.post(GROUP, "feedback", text="Never refund more than 100.", episode=[like[0].pk, unlike.pk])
    assert list(Feedback.objects.values_list("episode", flat=True)) == [like[0].pk]
    assert (
        "Feedback on 2 episodes"
        in visitor.post(GROUP, "feedback", text="Never refund more than 100.", cover="all").text
    )

    sample.finish_jobs()
    proposal = project.proposals.get()
    assert proposal.evidence.count() == 3
    assert visitor.get("feedback").links.count(f"/p/desk/proposals/{proposal.pk}") == 3


def test_an_upload_reports_its_counts_and_refusals_and_waits_for_the_button(project, qa, visit):
    lines = [json.dumps(sample.body(sample.refund(900), outcome="failed")) for _ in range(2)]
    visitor = visit(qa)

    page = visitor.post("uploads", "traces", file=file("day.jsonl", "\n".join([*lines, "{oops"])), run="monday")
    assert page.find("progress")
    sample.finish_jobs()

    detail = visitor.get(visitor.get("uploads").items[0])
    assert "2 episodes (2 new, 2 failed) · 2 tool calls · 1 refused" in detail.text
    assert "line 3" in detail.text
    assert not Reflection.objects.exists()
    assert "Reflect on 2 failed episodes" in visitor.get("reflections/unstudied", htmx=True).text
    assert "2 reflections started" in visitor.post("reflections/unstudied", "start").text


def test_an_upload_with_a_bad_clock_or_threshold_stores_nothing(qa, visit):
    for fields, cause in [({"now": "soon"}, "soon"), ({"pass_threshold": "nan"}, "must be a number")]:
        page = visit(qa).post("uploads", "traces", file=file("a.json", "[]"), **fields)

        assert page.find("div", role="alert", tabindex="-1")
        assert cause in page.text
        assert not page.items


def test_a_feedback_table_reports_the_rows_that_it_refused(project, qa, visit):
    sample.episode(project, task="41")

    page = visit(qa).post("uploads", "table", file=file("notes.csv", "task,feedback\n41,Too much.\n42,Who?\n"))

    assert "1 row of feedback was added, and 1 refused" in page.text
    assert "No episode has task 42" in page.text


def test_an_omit_becomes_a_proposal_and_a_failed_reflection_is_retried(project, qa, visit):
    episode = sample.episode(project, sample.refund(900), **TOO_MUCH)
    visitor = visit(qa)
    visitor.post(f"episodes/{episode.pk}", "reflect")
    Reflection.objects.update(state="failed", error="The model is down.")
    address = f"reflections/{Reflection.objects.get().pk}"
    assert "The model is down." in visitor.get(address).text

    visitor.post(address, "retry")
    sample.finish_jobs()

    assert "Built-in, with no model" in visitor.get(address).text
    assert Reflection.objects.get().operation == "omit"
    assert visitor.post(address, "propose").path == f"/p/desk/proposals/{project.proposals.get().pk}"
