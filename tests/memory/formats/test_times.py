from datetime import UTC, datetime

import pytest

from memory.errors import RefusedError
from memory.formats.times import parse_time

THREE = datetime(2024, 5, 15, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    "value",
    [
        "2024-05-15T15:00:00Z",
        " 2024-05-15 15:00 ",
        "2024-05-15T17:00:00+02:00",
        "2024/05/15 15:00",
        "15/05/2024 15:00",
        "5/15/2024 3:00 PM",
        "15.05.2024 15:00:00",
        "May 15, 2024 3pm",
        "Wed, 15 May 2024 15:00:00 GMT",
        "Wed May 15 2024 17:00:00 GMT+0200 (Central European Summer Time)",
        "2024-05-15 10:00 EST",
        1715785200,
        "1715785200000",
        1715785200 * 10**9,
        THREE.replace(tzinfo=None),
    ],
)
def test_time_in_any_clear_spelling_reads_the_same(value):
    assert parse_time(value) == THREE


def test_time_that_starts_with_its_year_or_names_its_month_is_not_ambiguous():
    assert parse_time("2024/02/01") == parse_time("1 Feb 2024") == datetime(2024, 2, 1, tzinfo=UTC)


@pytest.mark.parametrize("value", ["01/02/2024", "May 15", "15:00", "2024-05-15 15:00 IST"])
def test_ambiguous_time_is_refused_as_such(value):
    with pytest.raises(RefusedError, match="ambiguous"):
        parse_time(value)


@pytest.mark.parametrize(
    "value", ["soon", "", None, True, 5, 10**400, float("nan"), "2024-13-45", "0001-01-01T00:00+02:00"]
)
def test_unreadable_time_is_refused_with_an_example(value):
    with pytest.raises(RefusedError, match="Write it like"):
        parse_time(value)
