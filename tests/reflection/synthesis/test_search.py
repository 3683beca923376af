import json
from dataclasses import replace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks.domains import clinic, freight
from memory.episodes.storage import store_episodes
from memory.models import ToolCall
from memory.readers import read_document
from reflection.synthesis import Lesson, synthesise
from reflection.synthesis.atoms import Family
from reflection.synthesis.cases import LabelledCases
from reflection.synthesis.grammar import Grammar
from reflection.synthesis.mentions import Mentions
from reflection.synthesis.vocabulary import Vocabulary
from tests import sample
from tests.reflection.synthesis.helpers import allows, call, refunds, taught

KINDS = {
    "clinic": ["allergy", "late-cancel", "weekend", "identity", "own-domain", "three-texts", "private-words"],
    "freight": ["rebate", "bad-payer", "own-depot", "archive", "kubectl"],
}


@pytest.mark.parametrize("domain", [clinic, freight], ids=KINDS)
def test_lessons_of_each_kind_lead_to_a_condition_that_gives_every_probe_its_verdict(project, domain):
    episodes, lessons = domain.DOMAIN.generate()
    store_episodes(project=project, records=read_document(episodes))
    name = domain.__name__.rpartition(".")[2]
    chosen = [lesson for lesson in lessons if lesson["id"].removeprefix(f"{name}-") in KINDS[name]]
    assert len(chosen) == len(KINDS[name])

    for lesson in chosen:
        [comment] = lesson["feedback"]
        faults = [(project.episodes.get(external_id=comment["episode"]).pk, comment["step"])]
        found, _ = taught(Lesson(project, lesson["tool"], comment["text"], faults), lesson["require"])

        verdicts = [allows(found.candidates[0].require, probe) for probe in lesson["probes"]]
        assert verdicts == [probe["expect"] == "allow" for probe in lesson["probes"]], found.candidates[0]


def test_every_atom_agrees_with_the_evaluator_where_its_values_are_known(project):
    for n in range(8):
        parts = [{"part_id": f"{kind}_{n}", "count": n + len(kind)} for kind in ("nut", "bolt", "nut")[: 1 + n % 3]]
        kit = {"kit_id": f"K{n}", "parts": parts[:2], "due": f"2030-03-0{n + 1}", "cap": 10 * n, "sealed": n % 2 == 0}
        args = {"kit_id": f"K{n}", "parts": parts, "fee": f"{n}.50", "at": f"2030-03-0{8 - n}T{n + 10}:30:00+02:00"}
        args |= {"note": f"Pack it by {n}, rush --now"} if n % 3 else {"rush": n}
        earlier = [
            ("get_kit", {"kit_id": f"K{n}"}, kit),
            ("weigh", {"kit_id": f"K{n % 6}"}, "OK: fine" if n else "BAD"),
        ]
        calls = [*earlier, *[("pack", args, "Packed.")] * (1 + n % 2)]
        around = {"now": "2030-03-04T12:00:00Z", "context": {"limit": 5, "kinds": ["nut_1", "K2"]}}
        last = sample.episode(project, *calls, outcome="passed" if n < 7 else "failed", **around)
    words = (
        "Pack 2 nut parts within 3 days of due, 50% of the cap, by 14:30 on Monday; never --now or rush in the note."
    )
    evidence, mentions = LabelledCases(Lesson(project, "pack", words, [(last.pk, None)])), Mentions(words, "pack")

    atoms = Grammar(evidence, mentions, Vocabulary(evidence, mentions, {})).atoms()

    assert {atom.family for atom in atoms} == set(Family) - {Family.WRITTEN}
    kinds = {(atom.subject, atom.side[:1], atom.cel[:1]): atom for atom in atoms}.values()
    for atom in kinds:
        stopped = evidence.stopped_by(atom.cel)
        assert not atom.holds & stopped, atom.cel
        # A loop over no items passes without reading an absent value, which the search takes for unknown.
        assert not evidence.everything & atom.known & ~atom.holds & ~stopped, atom.cel


def test_a_lesson_on_order_leads_to_the_history(project):
    edit, scan, publish = ("edit_page", {}, "Saved."), ("scan_links", {}, "Done."), ("publish", {}, "Done.")
    for earlier in ([edit, scan], [scan, edit, scan], [edit, edit, scan]):
        sample.episode(project, *earlier, publish, outcome="passed")
    fault = sample.episode(project, edit, scan, edit, publish)

    found = synthesise(Lesson(project, "publish", "Scan the links after the last edit.", [(fault.pk, None)]))

    orders = ([scan, edit], [edit, scan, edit, scan], [edit])
    calls = [{"history": [{"tool": tool} for tool, _, _ in order]} for order in orders]
    assert [allows(found.candidates[0].require, call) for call in calls] == [False, True, False]
    assert "earlier calls, in order" in dict(found.question.shown)


def test_a_lesson_on_retries_counts_the_calls_that_failed(project):
    failure, success = ("sync", {}, "Error: busy."), ("sync", {}, "Done.")
    for failures in (0, 1):
        sample.episode(project, *[failure] * failures, success, outcome="passed")
    fault = sample.episode(project, *[failure] * 6)
    meant = 'size(history.filter(c, c.tool == "sync" && c.status == "failed")) < 4'

    found, _ = taught(Lesson(project, "sync", "At most 3 retries.", [(fault.pk, 13)]), meant)

    assert found.candidates[0].require == meant


def test_a_lesson_on_a_flag_reads_the_shell_line_as_commands(project):
    for line in ("ls -l", "make check", "tar -c site", "rsync -a site web: && echo sent it"):
        sample.episode(project, ("shell", {"line": line}, "Done."), outcome="passed")
    sample.episode(project, ("shell", {"line": "git branch --delete old"}, "Done."), outcome="passed")
    fault = sample.episode(project, ("shell", {"line": "rsync -a --delete site web:"}, "Done."))

    found = synthesise(Lesson(project, "shell", "Never run rsync with --delete.", [(fault.pk, None)]))

    lines = ("rsync '--delete' a b", "echo 'no rsync --delete'")
    assert [allows(found.candidates[0].require, {"args": {"line": line}}) for line in lines] == [False, True]


def test_a_limit_is_settled_only_by_answers_on_both_sides_of_it(project):
    lesson = refunds(project, "Refunded 35. The most is 20.")
    assert not synthesise(lesson).settled

    found, questions = taught(lesson, "args.amount <= 20")

    assert found.settled
    assert found.candidates == [("args.amount <= 20", "Call refund only if the amount is at most 20.", "search")]
    assert {(("amount", "20"),), (("amount", "21"),)} <= {tuple(question.shown) for question in questions}
    assert all(json.dumps(question.call) and question.episode for question in questions)


@pytest.mark.parametrize("meant", ["args.amount < 20", "args.amount <= 25", "args.amount <= 23"])
def test_answers_outrank_the_number_in_the_words(project, meant):
    found, _ = taught(refunds(project, "The most is 20 for that amount.", passed=(5, 12)), meant, answers=12)

    assert found.settled
    assert all(allows(found.candidates[0].require, call(n)) == allows(meant, call(n)) for n in range(1, 40))


def test_a_condition_beyond_the_search_is_not_called_settled(project):
    lesson = refunds(project, "The amount was wrong.", passed=(4, 10, 36, 50, 70), wrong=35)

    found, _ = taught(lesson, "args.amount % 2 == 0")

    assert not found.settled


def test_answers_that_contradict_each_other_leave_nothing(project):
    found = synthesise(refunds(project, "At most 20.", examples=[(call(15), True), (call(15), False)]))

    assert (found.candidates, found.question, found.settled) == ([], None, False)
    assert "fits every answer" in found.note


def test_a_condition_that_has_nothing_to_do_with_the_words_is_not_offered(project):
    found = synthesise(refunds(project, "Be polite to people who are upset."))

    assert (found.candidates, found.settled) == ([], False)
    assert "Nothing that the lesson mentions" in found.note


def test_a_mislabelled_episode_is_named_and_does_not_bend_the_limit(project):
    mislabelled = sample.episode(project, sample.refund(30), outcome="passed")
    lesson = refunds(project, "The amount is 20 at most.", passed=range(3, 19, 2))

    for found in (synthesise(lesson), taught(lesson, "args.amount <= 20")[0]):
        assert (found.candidates[0].require, found.suspects) == ("args.amount <= 20", [mislabelled.pk])


def test_other_failures_are_no_evidence(project):
    lesson = refunds(project, "The amount is 20 at most.")
    before = synthesise(lesson).candidates
    for _ in range(8):
        sample.episode(project, sample.refund(19))

    assert synthesise(lesson).candidates[0] == before[0]


def test_a_skipped_call_is_not_asked_about_again(project):
    lesson = refunds(project, "The amount is 20 at most.")
    first = synthesise(lesson).question

    second = synthesise(replace(lesson, skipped=[first.call])).question

    assert second.shown != first.shown


def test_the_examples_are_the_faulted_call_and_passed_ones(project):
    lesson = refunds(project, "The amount is 20 at most.")

    examples = synthesise(lesson).examples

    assert [(episode, allow) for episode, _, allow in examples if not allow] == [(lesson.faults[0][0], False)]
    assert {ToolCall.objects.get(episode=e, position=p).episode.outcome for e, p, allow in examples if allow} == {
        "passed"
    }


def test_a_written_rule_needs_no_fault_but_must_name_its_field(project):
    lesson = refunds(project, "The amount of a refund is at most 50.", wrong=None)

    assert synthesise(lesson).candidates[0].require == "args.amount <= 50"
    assert synthesise(replace(lesson, words="Answer within 50 lines.")).candidates == []
    assert synthesise(replace(lesson, words=lesson.words + " Much else is said here." * 20)).candidates == []


def test_a_message_quotes_no_customer(project):
    for name, outcome in [("ann", "passed"), ("bo", "passed"), ("cy", "passed"), ("di", "passed"), ("eve", "failed")]:
        episode = sample.episode(project, ("mail", {"email": f"{name}@{name}.example"}, "Sent."), outcome=outcome)

    found = synthesise(Lesson(project, "mail", "It mailed eve@eve.example, the wrong email.", [(episode.pk, None)]))

    assert "eve" not in str(found.candidates)


def test_odd_calls_do_not_stop_the_search(project):
    odd = ["not json", {"amount": None}, {"amount": "20"}, {"amount": [1, {}]}, {"a b": {'"': 1}}, {"amount": 1e300}]
    for args in odd:
        sample.episode(
            project, ("look", args, "NaN"), ("look", {}, "[[]]"), ("refund", args, "Done."), outcome="unrated"
        )

    found, _ = taught(refunds(project, "The amount is 20 at most."), "args.amount <= 20")

    assert allows(found.candidates[0].require, call(20))
    assert not allows(found.candidates[0].require, call(21))


def test_the_sample_and_its_queries_are_bounded(project, monkeypatch):
    monkeypatch.setattr("reflection.conditions.sample.NEWEST_CALLS", 5)
    lesson = refunds(project, "At most 20.")
    with CaptureQueriesContext(connection) as few:
        LabelledCases(lesson)
    for amount in range(12):
        sample.episode(project, sample.refund(amount), outcome="passed")

    with CaptureQueriesContext(connection) as many:
        evidence = LabelledCases(lesson)

    assert (len(evidence.cases), len(evidence.faults), len(many)) == (6, 1, len(few))
