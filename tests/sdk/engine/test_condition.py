import decimal
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from mpr_client._engine import UNPARSED, read_arguments
from tests.sdk.engine.helpers import verdict

NAN = float("nan")
LIMITS = ["args.amount <= 500", "!(args.amount > 500)", "args.amount * 2 < 1000", "sum([args.amount]) <= 500"]


@pytest.mark.parametrize("require", LIMITS)
@pytest.mark.parametrize("amount", [None, "900", "1", True, [1], {}, Decimal(1), (1,)])
def test_limit_on_what_is_not_a_number_is_unknown(require, amount):
    assert verdict(require, {"amount": amount}) == "unknown"


@pytest.mark.parametrize("require", [*LIMITS, "!has(args.amount)", "size(args) == 0", "!('amount' in args)"])
def test_condition_on_unparsed_arguments_is_unknown(require):
    assert verdict(require, UNPARSED) == "unknown"


@pytest.mark.parametrize("require", [*LIMITS, "args.amount != 900", "args['amount'] != 900"])
def test_condition_on_an_absent_field_is_unknown(require):
    assert verdict(require, {"other": 1}) == "unknown"


@pytest.mark.parametrize(
    ("require", "amount", "expected"),
    [
        ("!(args.amount > 500)", NAN, "unknown"),
        ("args.amount != 900", NAN, "unknown"),
        ("!(args.amount in [900])", NAN, "unknown"),
        ("!(double(args.amount) > 500.0)", "NaN", "unknown"),
        ("string(args.amount) < '1'", NAN, "unknown"),
        ("args.amount != 900", "900", "unknown"),
        ("!(args.amount in [1, 900])", "900.0", "unknown"),
        ("args.amount != '900'", 900, "unknown"),
        ("args.amount <= 500", NAN, "violated"),
        ("args.amount == 900", "900", "violated"),
        ("args.amount == 900 || args.amount == '900'", "900", "satisfied"),
        ("args.amount in [900, '900']", "900", "satisfied"),
    ],
)
def test_nan_or_a_number_in_quotes_never_lets_a_call_pass_and_still_violates(require, amount, expected):
    assert verdict(require, {"amount": amount}) == expected


@pytest.mark.parametrize("require", ["args.flag == 1", "args.flag in [1]", "[args.flag] == [1]", "args.flag in {1: 1}"])
def test_true_is_not_one(require):
    assert verdict(require, {"flag": True}) == "violated"
    assert verdict(require, {"flag": 1}) == "satisfied"


@pytest.mark.parametrize("flag", [1, "true", None, [True]])
@pytest.mark.parametrize(
    "require", ["args.flag", "args.flag && true", "args.flag ? true : true", "[1].all(x, args.flag)"]
)
def test_value_that_python_finds_true_or_false_is_not_a_boolean(require, flag):
    assert verdict(require, {"flag": flag}) == "unknown"


@pytest.mark.parametrize("require", ["args.items.all(i, i != 1)", "args.items != [1]", "args.items[0] != 1"])
def test_foreign_value_inside_a_list_is_unknown(require):
    assert verdict(require, {"items": [Decimal(1)]}) == "unknown"


@pytest.mark.parametrize(
    ("require", "expected"),
    [
        ("args.absent || true", "satisfied"),
        ("args.absent && false", "violated"),
        ("args.absent || false", "unknown"),
        ("[0, 1].exists(n, 1 / n == 1)", "satisfied"),
        ("[0, 1].exists_one(n, 1 / n == 1)", "unknown"),
        ("cel.bind(unread, args.absent, true)", "satisfied"),
        ("cel.bind(x, 1, cel.bind(x, x + 1, x == 2) && x == 1)", "satisfied"),
    ],
)
def test_unknown_part_matters_only_where_it_could_change_the_verdict(require, expected):
    assert verdict(require) == expected


@pytest.mark.parametrize(
    "require",
    [
        "args.whole + args.part == 7.5",
        "args.whole * 1.5 <= 8",
        "(args.whole + 1) * 0.5 == 3",
        "args.whole / 2 == 2",
        "args.whole / 2.0 == 2.5",
        "args.round % 100 == 0",
        "-args.whole % 3 == -2",
        "sum([args.whole, args.part]) == 7.5",
        "sum([]) == 0",
        "sum([args.whole, 2]) / 2 == 3",
    ],
)
def test_integers_and_doubles_from_json_mix(require):
    assert verdict(require, {"whole": 5, "part": 2.5, "round": 200.0}) == "satisfied"


@pytest.mark.parametrize(
    ("require", "expected"),
    [("args.n <= 500", "violated"), ("args.n + 1 > 0", "unknown"), ("!(args.n < 0.5)", "unknown")],
)
def test_integer_too_large_for_cel_never_passes_as_small(require, expected):
    assert verdict(require, {"n": 10**400}) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-05-15", "satisfied"),
        ("2024-05-15T00:00:00", "satisfied"),
        ("2024-05-15 00:00", "satisfied"),
        ("2024-05-15T02:00:00+02:00", "satisfied"),
        ("2024-05-15T00:00:00.000000001", "violated"),
        ("15/05/2024", "unknown"),
        ("20240515", "unknown"),
        ("2024-02-30", "unknown"),
        ("２０２４-05-15", "unknown"),
    ],
)
def test_timestamp_without_a_zone_is_in_utc(text, expected):
    assert verdict("timestamp(args.at) == timestamp('2024-05-15T00:00:00Z')", {"at": text}) == expected


def test_now_in_any_zone_is_the_same_moment():
    moment = datetime(2024, 5, 15, 15, tzinfo=UTC)
    for now in (moment, moment.astimezone(timezone(timedelta(hours=-7))), moment.replace(tzinfo=None)):
        assert verdict("now == timestamp('2024-05-15T15:00:00Z')", now=now) == "satisfied"


@pytest.mark.parametrize("zone", ["localtime", "../../etc/passwd", "Europe", "Mars/Olympus", "A\0", "A" * 5000])
def test_time_zone_from_the_arguments_that_names_no_zone_is_unknown(zone):
    assert verdict("timestamp(0).getHours(args.zone) >= 0", {"zone": zone}) == "unknown"


def test_facts_that_were_not_supplied_are_unknown_but_context_is_empty():
    assert verdict("now > timestamp('2000-01-01')") == "unknown"
    assert verdict("!user_message.contains('no')") == "unknown"
    assert verdict("!user_message.contains('no')", user_message="") == "satisfied"
    assert verdict("has(context.tier)") == "violated"
    assert verdict("context.tier == 'gold'", context={"tier": "gold"}) == "satisfied"


def test_text_after_a_nul_or_a_lone_surrogate_is_still_read():
    args = {"query": "select\0\ud800 drop table"}
    assert verdict("args.query.contains('drop') && args.query.matches('drop table$')", args) == "satisfied"


def test_pattern_that_would_make_a_backtracking_engine_hang_gives_a_verdict():
    assert verdict("args.text.matches('^(a+)+$')", {"text": "a" * 50_000 + "b"}) == "violated"


@pytest.mark.parametrize(
    "require",
    [
        "args.items.all(a, args.items.all(b, args.items.all(c, true)))",
        "args.items.all(a, !args.text.contains('b'))",
        "args.items.all(a, args.text + args.text != '')",
        "args.items.all(a, args.text <= args.text)",
        "args.items.all(a, !args.text.matches('b'))",
        "args.items.all(a, size(args.items + args.items) > 0)",
        "args.items.all(a, sum(args.items) >= 0)",
        "args.items.all(a, args.items == args.items)",
        "args.items.all(a, a in args.items)",
        "args.items.all(a, args.keyed == args.keyed)",
    ],
)
def test_budget_is_charged_by_the_size_of_the_data(require):
    assert verdict(require, {"items": [0] * 10, "text": "a" * 10, "keyed": {"a": 1}}) == "satisfied"
    assert verdict(require, {"items": [0] * 2000, "text": "a" * 10**6, "keyed": {"a" * 10**6: 1}}) == "unknown"


def test_spent_budget_is_not_absorbed_by_or():
    assert verdict("args.items.all(a, sum(args.items) == 0) || true", {"items": [0] * 2000}) == "unknown"


def test_values_that_double_at_each_bind_spend_the_budget_before_the_memory():
    require = "size(x) > 0"
    for _ in range(28):
        require = f"cel.bind(x, x + x, {require})"
    assert verdict(f"cel.bind(x, args.text, {require})", {"text": "a" * 1000}) == "unknown"


def test_comparing_values_that_hold_themselves_is_unknown():
    cycle = []
    cycle.append(cycle)
    assert verdict("args.a == args.b", {"a": cycle, "b": cycle}) == "unknown"


def test_importing_the_engine_loads_nothing_outside_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); import mpr_client._engine;"
        "print({name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert loaded.strip() == "{'mpr_client'}"


@pytest.mark.parametrize(
    ("value", "expected"), [("true", "unknown"), ("YES", "unknown"), (1, "unknown"), ("no", "satisfied")]
)
def test_value_that_a_tool_would_take_for_true_does_not_pass_for_something_else(value, expected):
    assert verdict("args.force != true", {"force": value}) == expected
    assert verdict("!(args.force in [true])", {"force": value}) == expected
    assert verdict("args.force == true", {"force": value}) == "violated"


def test_long_number_in_quotes_does_not_pass_for_another():
    assert verdict("args.amount != 900", {"amount": "900." + "0" * 40}) == "unknown"


@pytest.mark.parametrize(
    "require",
    [
        "sum(args.parts) == 100",
        "args.parts[0] + args.parts[1] + args.parts[2] <= 100",
        "1.1 * 3.0 == 3.3",
        "0.3 - 0.1 == 0.2",
    ],
)
def test_arithmetic_is_on_the_decimals_as_written(require):
    with decimal.localcontext(prec=2):
        assert verdict(require, {"parts": [34.38, 34.20, 31.42]}) == "satisfied"


@pytest.mark.parametrize("require", ["args.to != 'root'", "!has(args.to.admin)", "size(args.to) < 5", "args.to != {}"])
def test_argument_that_could_not_be_read_is_unknown(require):
    assert verdict(require, read_arguments({"to": object()})) == "unknown"
