import pytest

from reflection.synthesis.mentions import Mentions
from reflection.synthesis.units import factors, unit_named, unit_of_field


@pytest.mark.parametrize(
    ("words", "values"),
    [
        ("$7,500.50 or 2k", {7500.5, 2000}),
        ("7.500 Euro, 1,5 mal", {7.5, 7500, 1.5}),
        ("twenty-five of them", {25}),
        ("two hundred", {200}),
        ("half an hour, or a week", {0.5, 1}),
        ("order CC-635059, #12 on 2025-03-01 at 09:30", set()),
        ("from 10-20", {10, 20}),
    ],
)
def test_numbers_are_read_as_people_write_them(words, values):
    assert {number.value for number in Mentions(words, "tool").numbers} == values


def test_times_of_day_are_read_in_both_styles():
    assert sorted(Mentions("From 9am to 16:30, or 9.30pm, never 12am.", "tool").clock.values()) == [0, 540, 990, 1290]


@pytest.mark.parametrize(
    ("words", "name", "matches"),
    [
        ("needs 2 approvals", "approvalCount", True),
        ("after recieving them", "received", True),
        ("its maximum", "maxReplicas", True),
        ("an uninsured loan", "insured", True),
        ("needs 2 approvals", "mergeMethod", False),
    ],
)
def test_names_match_through_endings_slips_and_short_forms(words, name, matches):
    assert bool(Mentions(words, "tool").of_name(name)) is matches


@pytest.mark.parametrize(
    ("written", "field", "likeliest"),
    [("hours", "ttlMinutes", 60), ("", "amount_cents", 100), ("gb", "size_mb", 1024), ("", "min_order", 1)],
)
def test_a_number_is_converted_to_the_unit_of_its_field(written, field, likeliest):
    assert min(factors(unit_named(written), unit_of_field(field)), key=lambda pair: pair[1])[0] == likeliest


@pytest.mark.parametrize(("words", "value"), [("eighteen", 18), ("seventy-two", 72), ("eighty", 80), ("sixteen", 16)])
def test_numbers_in_words_are_read(words, value):
    assert [number.value for number in Mentions(f"Wait {words} hours.", "refund").numbers] == [value]
