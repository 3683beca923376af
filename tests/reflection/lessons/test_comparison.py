"""lesson_pairs.csv holds the model-labelled pairs on which the comparison was developed."""

import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflection.lessons.clauses import sentences_of
from reflection.lessons.comparison import Likeness, compare

with Path(__file__).with_name("lesson_pairs.csv").open(encoding="utf-8") as file:
    PAIRS = list(csv.DictReader(file))


@pytest.fixture(params=["words", "vectors"])
def judged(request):
    if request.param == "vectors":
        request.getfixturevalue("local_embeddings")

    def judge(label):
        pairs = [pair for pair in PAIRS if pair["label"] == label]
        return {pair["new"]: compare(pair["new"], pair["known"], tool=pair["tool"]).likeness for pair in pairs}

    return judge


def test_paraphrases_are_mostly_the_same_and_never_a_conflict(judged):
    ends = list(judged("same").values())
    assert ends.count(Likeness.SAME) >= 0.7 * len(ends)
    assert not {Likeness.NUMBER, Likeness.NEGATION} & set(ends)


@pytest.mark.parametrize("label", ["number", "negation"])
def test_a_changed_number_or_a_negation_is_named_as_such(judged, label):
    assert {new: end for new, end in judged(label).items() if end != label} == {}


def test_different_lessons_are_neither_the_same_nor_a_conflict(judged):
    assert set(judged("different").values()) <= {Likeness.UNSURE, Likeness.DIFFERENT}


def test_a_long_rule_holds_a_lesson_that_one_of_its_sentences_gives():
    rule = "Greet the guest. A room holds at most four guests. Pets cost 20 a night. Breakfast ends at ten."
    assert compare("The limit is 4 guests for a room.", rule).likeness == Likeness.SAME
    assert compare(rule, "The limit is 4 guests for a room.").likeness != Likeness.SAME


@pytest.mark.parametrize(("number", "likeness"), [("one", Likeness.SAME), ("three", Likeness.NUMBER)])
def test_a_number_is_held_against_the_one_that_counts_the_same_thing(number, likeness):
    rule = "Each visit may bring at most one guide dog, at most two prams, and at most three guests."
    assert compare(f"A visit can bring {number} dogs.", rule, tool="book_visit").likeness == likeness


def test_a_number_that_only_tells_what_happened_is_no_conflict():
    rule = "A table seats at most six."
    assert compare(f"It seated nine. {rule}", f"It seated twelve. {rule}").likeness == Likeness.SAME


def test_lessons_in_another_script_are_told_apart_by_their_words():
    assert compare("不要退还清仓商品。", "不要退还清仓商品。").likeness == Likeness.SAME
    assert compare("不要退还清仓商品。", "先核实身份。").likeness == Likeness.DIFFERENT


WORDS = ["never", "not", "only", "refund", "un", "non-", "24", "1,2.3:45", "²", "one", "hundred", "$", ".", ",", ";"]
WORDS += ["before", "If", "it", "should have", "was", "İ", "ſix", "\n", "-", "no", "needed", "twenty-"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(*[st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=10).map(" ".join)] * 2)
def test_any_text_can_be_compared_and_is_the_same_as_itself(first, second):
    assert 0 <= compare(first, second).score <= 1
    assert compare(first, first).likeness == (Likeness.SAME if sentences_of(first) else Likeness.DIFFERENT)


@pytest.mark.parametrize(
    ("known", "negation"),
    [("不要退还清仓商品。", "不"), ("Geschenke nicht erstatten.", "nicht "), ("Ne jamais payer un cadeau.", "jamais ")],
)
def test_a_lesson_that_drops_another_languages_negation_is_not_the_same(known, negation):
    assert compare(known.replace(negation, ""), known).likeness != Likeness.SAME
