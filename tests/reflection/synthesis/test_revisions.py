import pytest

from reflection.synthesis import Lesson, synthesise
from reflection.synthesis.edits import neighbours, renumbered
from reflection.synthesis.mentions import Mentions
from tests import sample
from tests.reflection.synthesis.helpers import allows, call, refunds, taught

OLD = [(call(40), True), (call(41), False), (call(900), False)]


def revision(project, words, *more, current="args.amount <= 40 // The desk's limit."):
    examples = [*OLD, *more]
    return refunds(project, words, passed=(10, 35, 38), wrong=None, current=current, examples=examples, inherited=3)


@pytest.mark.parametrize(
    ("words", "require"),
    [
        ("At most 50.", "args.amount <= 50"),
        ("At most 30.", "args.amount <= 30"),
        ("At most 40.\nThe limit went up from 40 to 60 today.", "args.amount <= 60"),
        ("Never refund more than 40.", "args.amount <= 40"),
    ],
)
def test_the_constraint_follows_the_number_in_the_words(project, words, require):
    assert synthesise(revision(project, words)).candidates[0].require == require


def test_a_new_number_overturns_old_examples_but_not_answers(project):
    found = synthesise(revision(project, "At most 50.", (call(45), False)))

    assert not any(allows(candidate.require, call(45)) for candidate in found.candidates)


def test_a_wrong_block_gets_an_exception_and_the_old_examples_still_hold(project):
    def refund(amount, tier):
        history = [{"tool": "get_order", "args": {"order_id": "A1"}, "result": {"order_id": "A1", "tier": tier}}]
        return {"args": {"order_id": "A1", "amount": amount}, "history": history}

    for amount, tier in [(10, "basic"), (30, "gold"), (25, "silver"), (40, "basic")]:
        look_up = ("get_order", {"order_id": "A1"}, {"order_id": "A1", "tier": tier})
        sample.episode(project, look_up, sample.refund(amount), outcome="passed")
    examples = [(refund(40, "basic"), True), (refund(90, "basic"), False), (refund(120, "gold"), True)]
    words = "At most 40.\nGold customers have no limit."
    lesson = Lesson(project, "refund", words, examples=examples, current="args.amount <= 40", inherited=2)
    meant = 'args.amount <= 40 || seen("order_id", args.order_id).tier == "gold"'

    assert synthesise(lesson).candidates[0].require == taught(lesson, meant)[0].candidates[0].require == meant


def test_a_wrongly_blocked_value_joins_the_list(project):
    def ship(state):
        return {"args": {"state": state}}

    for state in ("paid", "paid", "packed", "void"):
        sample.episode(project, ("ship", {"state": state}, "Done."), outcome="failed" if state == "void" else "passed")
    examples = [(ship("paid"), True), (ship("void"), False), (ship("packed"), True)]

    found = synthesise(Lesson(project, "ship", "Packed is fine.", (), examples, (), 'args.state == "paid"', 2))

    assert found.candidates[0].require == 'args.state in ["paid", "packed"]'


@pytest.mark.parametrize(
    ("require", "words", "edited"),
    [
        ("args.amount_cents <= 4000", "Up to $55.", "args.amount_cents <= 5500"),
        ("args.ttlMinutes <= 240", "Six hours.", "args.ttlMinutes <= 360"),
        ('now - timestamp(args.at) <= duration("336h")', "30 days.", 'now - timestamp(args.at) <= duration("720h")'),
        ('args.n >= 2 && args.n <= 40 && args.x != "40"', "2 to 45.", 'args.n >= 2 && args.n <= 45 && args.x != "40"'),
        ("now.getHours() >= 9 && now.getHours() < 16", "09:00 to 17:00", "now.getHours() >= 9 && now.getHours() < 17"),
    ],
)
def test_a_new_number_takes_the_unit_and_the_place_of_the_one_that_the_words_dropped(require, words, edited):
    edits, has_drifted = renumbered(require, Mentions(words, "tool"))

    assert has_drifted
    assert min(edits, key=lambda edit: edit.cost - sum(edit.credit.values())).require == edited


def test_neighbours_lie_one_step_to_either_side_and_leave_text_alone():
    found = set(neighbours('args.n <= 20 && args.s != "< 3"'))

    assert found == {'args.n < 20 && args.s != "< 3"', 'args.n <= 21 && args.s != "< 3"'}
