from types import SimpleNamespace

import pytest

from governance.constraints.compiler import compile_require
from governance.constraints.fields import FieldsRead, check_fields, fields_read
from governance.constraints.observed_fields import Observed, unseen_values
from memory.errors import RefusedError

CATALOGUE = {
    "refund": SimpleNamespace(
        argument_fields={
            "amount": "number",
            "order_id": "string",
            "ticket_id": "string",
            "notes": "object",
            "lines": "array",
            "lines[]": "object",
            "lines[].sku": "string",
        },
        result_fields={},
    ),
    "get_orders": SimpleNamespace(
        argument_fields={},
        result_fields={
            "[]": "object",
            "[].order_id": "string",
            "[].status": "string",
            "[].cards": "object",
            "[].cards.*": "object",
            "[].cards.*.card_id": "string",
            "[].cards.*.balance": "number",
        },
    ),
}
ORDER = "seen('order_id', args.order_id)"


def check(require, tool="refund", catalogue=CATALOGUE):
    return check_fields(compile_require(require), tool=tool, catalogue=catalogue)


def test_fields_read_follows_variables_to_their_sources():
    require = f"""cel.bind(o, {ORDER}, args.lines.all(l, o.cards[l.sku].balance > 0))
        && calls('refund').all(c, c.args.amount > 0 && c.result.ok) && now > timestamp(context.opened)"""
    assert fields_read(compile_require(require)) == FieldsRead(
        args={"order_id", "lines", "lines[]", "lines[].sku"},
        results={"cards", "cards.*", "cards.*.balance", "ok"},
        tools={"refund"},
        seen_keys={"order_id"},
        context=True,
        now=True,
    )


@pytest.mark.parametrize(
    "require",
    [
        "args.lines.all(line, line.sku != '') && args.lines[0].sku != '' && args['amount'] > 0",
        "args.notes.anything.at_all",
        "args.all(key, args[key] != null)",
        "args.lines[size(args.lines) - 1].sku != ''",
        "cel.bind(args, {'own': 1}, args.own == 1)",
        "args.lines.map(line, {'own': line.sku}).all(made, made.own != '')",
        f"{ORDER}.cards[args.order_id].balance > 0 && {ORDER}.cards.visa.balance > 0",
        "seen('card_id', 'c').balance > 0",
        "seen('ticket_id', args.ticket_id).not_recorded_yet",
        "calls('get_orders').all(c, c.args.undeclared && c.result[0].status != '')",
        "calls('refund').all(c, c.result.not_recorded_yet)",
        "size(calls('verify_identity')) > 0",
        "context.anything",
        "history.exists(c, c.tool in ['get_order', 'get_orders', 'escalate'] && c.args.not_recorded_yet)",
        "seen('order_id', args.order_id, 'not_recorded_yet').anything",
    ],
)
def test_field_that_the_catalogue_knows_or_cannot_know_is_accepted(require):
    assert check(require) is None


@pytest.mark.parametrize(
    ("require", "words"),
    [
        ("args.ammount < 5", "refund has no argument ammount; did you mean amount?"),
        ("!has(args.Amount)", "did you mean amount?"),
        ("args['ammount'] < 5", "did you mean amount?"),
        ("args.zzz", "The known fields are amount, lines, notes, order_id, ticket_id."),
        ("args.lines.sku == ''", "lines is a list"),
        ("args.amount.value < 5", "amount is a single value"),
        ("cel.bind(a, args, a.lines.exists(l, l.skuu == ''))", "lines[].skuu; did you mean sku?"),
        ("args.lines.filter(l, true).map(l, l)[0].skuu == ''", "did you mean sku?"),
        ("[args.lines[0]].all(l, (true ? l : l).skuu == '')", "did you mean sku?"),
        (f"cel.bind(o, {ORDER}, o.statsu == '')", "result with order_id has a field statsu; did you mean status?"),
        (f"{ORDER}.cards[args.order_id].balanse > 0", "cards.*.balanse; did you mean balance?"),
        ("seen('card_id', 'c').status == ''", "result with card_id has a field status"),
        ("seen('oder_id', 'o') != null", "did you mean order_id?"),
        ("size(calls('get_order')) > 0", "did you mean get_orders?"),
        ("calls('refund').all(c, c.args.ammount > 0)", "did you mean amount?"),
        ("calls('refund').all(c, c.amount > 0)", "The known fields are args, result."),
        ("calls('get_orders').all(c, c.result.all(o, o.statsu == ''))", "did you mean status?"),
        ("seen('order_id', 1, 'get_order') != null", "did you mean get_orders?"),
        ("seen('order_id', 1, 'get_orders').statsu == ''", "result of get_orders with order_id has a field statsu"),
        ("tool == 'refunds'", "did you mean refund?"),
        ("history.filter(c, true).exists(c, c.tool in ['refund', 'get_order'])", "did you mean get_orders?"),
        ("history.exists(c, c.name == 'refund')", "The known fields are args, result, status, tool."),
        ("history.exists(c, c.status == 'error')", "one of ok, failed, blocked, pending, never error"),
        ("history.exists(c, c.args.ammount > 5)", "did you mean amount?"),
    ],
)
def test_field_that_the_catalogue_has_never_met_is_refused_with_a_hint(require, words):
    with pytest.raises(RefusedError) as refusal:
        check(require)
    assert words in refusal.value.message
    assert refusal.value.field == "require"


def test_status_of_a_call_is_not_held_against_the_statuses_in_results():
    observed = Observed(calls=3, texts={"status": {"new", "sent"}})
    assert unseen_values(compile_require(f"{ORDER}.status != 'failed'"), observed)
    assert not unseen_values(compile_require("history.all(c, c.status != 'failed')"), observed)


def test_tool_or_results_that_the_catalogue_does_not_know_refuse_nothing():
    assert check("args.ammount < 5", tool="new_tool") is None
    assert check("seen('oder_id', 1).statsu", catalogue={"refund": CATALOGUE["refund"]}) is None
