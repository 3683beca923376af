"""Searching and sorting the lists."""

import pytest
from django.db import connection

from memory.natural_sort import natural_order
from mpr_site.web.lists import PAGE_SIZE
from reflection.ingest.feedback import give_feedback
from tests import sample


@pytest.fixture
def episodes(project):
    return {
        "41/0": sample.episode(project, sample.refund(5), task="41", trial=0, expected_calls=[]),
        "41/1": sample.episode(project, task="41", trial=1, outcome="passed", run="Nightly"),
        "141": sample.episode(project, task="141", request="Über 41 Euro, bitte."),
        "named": sample.episode(project, task="task-7"),
    }


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("Task 41", ["41/1", "41/0"]),
        ("Task 41, trial 0", ["41/0"]),
        ("task 7", ["named"]),
        ("Unexpected call", ["41/0"]),
        ("nightly passed", ["41/1"]),
        ("über 41", ["141"]),
        ("trial 99999999999999999", []),
    ],
)
def test_episodes_are_found_by_what_their_rows_show(query, found, episodes, qa, visit):
    assert visit(qa).get("episodes", q=query).items == [f"/p/desk/episodes/{episodes[key].pk}" for key in found]


def test_other_lists_find_an_episodes_name_and_a_symptoms_label(episodes, qa, visit):
    visitor = visit(qa)
    assert visitor.get("queue", q="unexpected").items == ["/p/desk/queue/group?symptom=extra_call&tool=refund"]
    for key in ("41/0", "141"):
        give_feedback(actor=qa, episode=episodes[key], text="Wrong.")

    for address in ("feedback", "reflections", f"runs/{episodes['41/1'].run_id}"):
        assert len(visitor.get(address, q="Task 41").items) == 1, address


def test_a_rule_is_found_by_its_number_and_by_words_in_any_script(qa, reviewer, visit):
    sample.rule(qa, reviewer)
    rule = sample.rule(qa, reviewer, title="Sizes", spec=sample.SPEC | {"action": "Проверь размер."})

    for query in (f"#{rule.pk}", f"rule {rule.pk}", "проверь"):
        assert visit(qa).get("rules", q=query).items == [f"/p/desk/rules/{rule.pk}"], query


def test_the_audit_log_shows_and_finds_a_rules_title(qa, reviewer, visit):
    sample.rule(qa, reviewer)
    rule = sample.rule(qa, reviewer, title="Vouchers need a receipt")

    page = visit(qa).get("audit", q="need a receipt")

    assert set(page.items) == {f"/p/desk/rules/{rule.pk}", f"/p/desk/proposals/{rule.versions.get().proposal.pk}"}
    assert f"rule {rule.pk} Vouchers need a receipt" in page.text


def test_tasks_sort_by_their_numbers(project, qa, visit):
    ordered = ["0", "2", "10", "alpha", "b", "case-9", "case-10"]
    made = {task: sample.episode(project, task=task, run="all") for task in sorted(ordered)}
    visitor = visit(qa)

    assert visitor.get("episodes", sort="task").items == [f"/p/desk/episodes/{made[task].pk}" for task in ordered]
    assert [link.rpartition("=")[2] for link in visitor.get(f"runs/{made['0'].run_id}").items] == ordered
    if connection.vendor == "sqlite":
        plan = project.episodes.order_by(*natural_order("task"), "trial").explain()
        assert ("episodes_in_task_order" in plan, "B-TREE" in plan) == (True, False)


def test_save_on_all_reaches_only_what_the_search_found_when_the_page_was_drawn(project, qa, visit):
    def failure(request):
        return sample.episode(project, sample.refund(5), expected_calls=[], request=request)

    found = [failure("A broken lamp.") for _ in range(PAGE_SIZE + 1)]
    failure("A late parcel.")
    visitor, address = visit(qa), "queue/group?symptom=extra_call&tool=refund&q=lamp"
    page = visitor.get(address)
    failure("Another lamp.")

    visitor.post(address, **page.form("feedback", cover="all", text="Lamps are replaced."))

    assert f"Save on all {len(found)} that match, ticked or not" in page.text
    assert list(project.episodes.filter(has_feedback=True).order_by("pk")) == found
