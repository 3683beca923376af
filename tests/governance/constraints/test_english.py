import pytest

from governance.constraints.compiler import compile_require
from governance.constraints.english import describe


@pytest.mark.parametrize(
    ("require", "expected"),
    [
        ("args.amount <= 500", "The call's amount is at most 500."),
        ("!(args.amount > 500 || has(args.note))", "The call's amount is at most 500, and the call's note is absent."),
        ("args.a && (args.b || !args.c)", "The call's a is true, and (the call's b is true or the call's c is false)."),
        ("!(args.tier in ['gold', 'silver'])", 'The call\'s tier is none of "gold", "silver".'),
        ("!args.card.startsWith('gift')", 'The call\'s card does not start with "gift".'),
        ("now.getHours() >= 9", "The hour of the current time is at least 9."),
        ("(now - timestamp(args.at)).getHours() < 2", "The time since the call's at in whole hours is less than 2."),
        (
            "args.flights.all(f, context.flights.exists(g, g.code == f.code))",
            "For every flight A in the call's flights, there is at least one flight B in the context's flights "
            "where flight B's code equals flight A's code.",
        ),
        ("args.amount % 50 == 0", "The call's amount is a multiple of 50."),
        (
            "(args.a + 1) * 2 > args.b - (args.c - 1)",
            "(the call's a plus 1) times 2 is more than the call's b minus (the call's c minus 1).",
        ),
        ("size(calls('refund')) == 0", "There has been no earlier call of refund."),
        ("size(calls('a')) + size(calls('b')) > 0", "There has been an earlier call of a or b."),
        ("size(calls('refund')) < 3", "The number of earlier calls of refund is less than 3."),
        (
            "size(args.seats) == size(args.names)",
            "The number of the call's seats equals the number of the call's names.",
        ),
        (
            "args.legs.all(l, l.day >= '2024-05-15')",
            "For every leg in the call's legs, that leg's day is no earlier than \"2024-05-15\".",
        ),
        ("!args.legs.all(l, l.open)", "For some leg in the call's legs, that leg's open is false."),
        ("now - timestamp(args.at) < duration('90m')", "The time since the call's at is less than 90 minutes."),
        ("user_message.matches('(?i)yes')", 'The user\'s latest message matches the pattern "(?i)yes".'),
        (
            "!calls('refund').exists(c, c.args.id == args.id)",
            "There is no earlier call of refund where that earlier call's id equals the call's id.",
        ),
        (
            "cel.bind(o, seen('order_id', args.id), o != null && o.status == 'open')",
            'The order has been looked up, and the order\'s status is "open". '
            "Here the order is the newest earlier result whose order_id is the call's id.",
        ),
        (
            "seen('order_id', args.id, 'get_order').paid",
            "The order's paid is true. "
            'Here the order is the newest earlier result of "get_order" whose order_id is the call\'s id.',
        ),
        (
            "!history.exists(c, c.tool == tool)",
            "There is no earlier call of any status where that earlier call's tool equals the tool being called.",
        ),
        (
            "history[size(history) - 1].status == 'ok'",
            'The status of the last of the earlier calls of any status is "ok".',
        ),
        (
            "!commands(args.line).exists(c, c[0] == 'rm' && '-r' in c)",
            "There is no shell command in the call's line where "
            '(word 1 of that command is "rm" and "-r" is among the words of that command).',
        ),
        (
            "args.path.lowerAscii().split('/').all(p, p != '..')",
            'For every part of the call\'s path in lower case (split at "/"), that part is not "..".',
        ),
    ],
)
def test_condition_reads_as_english(require, expected):
    assert describe(compile_require(require)) == expected


def test_two_lookups_of_one_kind_get_different_names():
    words = describe(compile_require("seen('order_id', args.a).owner == seen('order_id', args.b).owner"))
    assert words.startswith("The order's owner equals the order #2's owner.")
    assert words.endswith("Here the order #2 is the newest earlier result whose order_id is the call's b.")


def test_variables_that_double_at_each_bind_are_named_and_not_spelt_out():
    require = "x == x"
    for _ in range(25):
        require = f"cel.bind(x, [x, x], {require})"
    assert len(describe(compile_require(f"cel.bind(x, args.a, {require})"))) < 5000
