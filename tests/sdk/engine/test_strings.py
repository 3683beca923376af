from itertools import product

import pytest

from governance.constraints.compiler import compile_require
from mpr_client._engine import Condition, Facts, History
from tests.governance.constraints.expressions import cel_value
from tests.sdk.engine.helpers import explanation, verdict

TEXTS = ["", "a", "aAa", ",a,,b,", "ÀİıK\u212aß😀", "\u3000\x85\t a b \xa0\n", "\x1f\u200b a \ufeff\x1c"]
PARTS = ["", "a", ",", ",,", "😀"]


@pytest.mark.parametrize(
    "call",
    [
        *("lowerAscii()", "upperAscii()", "trim()", "split(args.part)", "split(args.part, args.limit)"),
        *("replace(args.part, 'a-')", "replace(args.part, '', args.limit)"),
    ],
)
def test_string_function_gives_what_cel_gives(call):
    condition = Condition(compile_require(f"args.text.{call} == args.due"))
    for text, part, limit in product(TEXTS, PARTS, (-2, 0, 1, 2, 9) if "limit" in call else (0,)):
        args = {"text": text, "part": part, "limit": limit}
        args["due"] = cel_value(f"args.text.{call}", args)
        assert condition.verdict(Facts(args, History())) == "satisfied", args


@pytest.mark.parametrize(
    "value", ["args.n.trim()", "args.text.split(args.n)", "args.text.split(',', args.text)", "args.n.replace('a', 'b')"]
)
def test_operand_of_the_wrong_type_is_unknown(value):
    assert verdict(f"size({value}) >= 0", {"text": "a", "n": 1}) == "unknown"


def test_replacing_cannot_outgrow_the_budget():
    require = "size(args.text.replace('', args.text).replace('', args.text)) > 0"
    assert "too large" in explanation(require, {"text": "a" * 3000})
