import json
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum, StrEnum
from uuid import UUID

import numpy
import pydantic
import pytest

from mpr_client._engine import to_json_value


@dataclass
class Seat:
    row: int
    tags: tuple


class Order(pydantic.BaseModel):
    total: Decimal


class Level(Enum):
    HIGH = 3


class Cabin(StrEnum):
    FIRST = "first"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ((1, {"b", "a"}), '[1, ["a", "b"]]'),
        (OrderedDict(a=Decimal("1.5")), '{"a": 1.5}'),
        ({1: "a", None: "b", False: "c", Cabin.FIRST: "d"}, '{"1": "a", "null": "b", "false": "c", "first": "d"}'),
        ([datetime(2024, 5, 15, tzinfo=UTC), date(2024, 5, 15)], '["2024-05-15T00:00:00+00:00", "2024-05-15"]'),
        (Seat(3, ("aisle",)), '{"row": 3, "tags": ["aisle"]}'),
        (Order(total=Decimal(2)), '{"total": 2.0}'),
        ([Level.HIGH, Cabin.FIRST, b"text", True], '[3, "first", "text", true]'),
        ([numpy.int32(1), numpy.bool_(True), numpy.array([0.5])], "[1, true, [0.5]]"),
        (UUID(int=0), '"00000000-0000-0000-0000-000000000000"'),
        (Decimal("sNaN"), "NaN"),
    ],
)
def test_python_value_becomes_json(value, expected):
    assert json.dumps(to_json_value(value)) == expected


def test_copy_is_out_of_reach_of_later_changes():
    value = {"items": [{"n": 1}]}
    copy = to_json_value(value)
    value["items"][0]["n"] = 2
    assert copy == {"items": [{"n": 1}]}


def test_value_that_holds_itself_is_refused():
    cycle = {}
    cycle["a"] = cycle["b"] = cycle
    with pytest.raises(ValueError, match="64 deep"):
        to_json_value(cycle)
