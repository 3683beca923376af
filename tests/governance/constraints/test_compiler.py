import json
from random import Random

import pytest

from governance.constraints.compiler import CompileError, compile_require
from memory.formats.json_values import parse_json
from mpr_client._engine import Condition, Facts, History


def test_program_is_compact_json():
    assert compile_require("args.legs.all(leg, leg.price <= 1.0) && !has(args.note)") == {
        "language": 1,
        "tree": [
            "and",
            ["all", "leg", ["field", "legs", ["args"]], ["<=", ["field", "price", ["var", "leg"]], ["double", "1.0"]]],
            ["not", ["has", "note", ["args"]]],
        ],
    }


def test_program_with_an_infinite_literal_is_still_strict_json():
    program = json.loads(json.dumps(compile_require("args.n < 1e999"), allow_nan=False))
    assert Condition(program).verdict(Facts({"n": 1e308}, History())) == "satisfied"


def test_deepest_program_fits_in_a_bundle_within_the_json_limit():
    program = None
    for extra in range(1, 40):
        try:
            program = compile_require("(args" + ".a" * 25 + ")" + ".a" * extra)
        except CompileError:
            break
    else:
        pytest.fail("no depth was refused")
    assert parse_json(json.dumps({"rules": [{"constraint": {"program": program}}]}))


@pytest.mark.parametrize(
    ("require", "line", "column", "words"),
    [
        ("", 1, 1, "empty"),
        (None, 1, 1, "must be text"),
        ("args.a == 1 &&\n  args.b ==", 2, 12, "Syntax error"),
        ("args.a = 1", 1, 8, "write == in place of ="),
        ("args.a and args.b", 1, 8, "write && in place of and"),
        ("'😀' == '' ||\n arg.a", 2, 2, "did you mean args?"),
        ("amount < 5", 1, 1, "args.amount"),
        ("args.a.startswith('x')", 1, 18, "did you mean startsWith?"),
        ("len(args.a) > 0", 1, 4, "did you mean size?"),
        ("args.a.lower() == 'x'", 1, 13, "did you mean lowerAscii?"),
        ("type(args.a) == string", 1, 5, "no function type"),
        ("args.a == 1u", 1, 11, "unsigned"),
        ("args.a == b'x'", 1, 11, "bytes"),
        ("args.a == google.protobuf.Empty{}", 1, 11, "protobuf"),
        ("args.?a.hasValue()", 1, 5, "unsupported"),
        ("{args.a: 1} == {}", 1, 6, "keys must be literal"),
        ("args.a.matches(args.b)", 1, 20, "literal string"),
        ("args.a.matches('(?=x)')", 1, 16, "not valid RE2"),
        ("now - timestamp(args.a) < duration('1d')", 1, 36, "24h"),
        ("now > timestamp('15 May')", 1, 17, "2024-05-15"),
        ("now.getHours('Mars/Olympus') > 9", 1, 14, "time zone"),
        ("size(args.a) == '3'", 1, 14, "== cannot take (int, string)"),
        ("args.l.all(item, item.a == 1 && now > 5)", 1, 37, "> cannot take"),
        ("1 + 1.5 == 2.5", 1, 3, "does not mix"),
        ("seen('id') == null", 1, 1, "wrong number of operands"),
        ("size(args.a)", 1, 1, "true or false"),
        ("args.a + 1", 1, 1, "true or false"),
        ("args.l.all(_, true)", 1, 11, "cannot be called _"),
        ("args.a == 'x\0' || true", 1, 13, "U+0000"),
        ("args.a == '\ud800'", 1, 12, "U+D800"),
        (r"args.a == '\x00'", 1, 11, "NUL"),
        ("true" + " " * 3997, 1, 4001, "4,000 characters"),
        ("args.all(a, args.all(b, args.all(c, args.all(d, true))))", 1, 45, "3 deep"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_text_outside_the_language_is_refused_with_its_place_and_cause(require, line, column, words):
    with pytest.raises(CompileError) as refusal:
        compile_require(require)
    assert words in refusal.value.message
    assert (refusal.value.line, refusal.value.column, refusal.value.field) == (line, column, "require")


@pytest.mark.parametrize(
    "require",
    [
        "true" + " " * 3996,
        " && ".join(["true"] * 500),
        "args.all(a, args.all(b, cel.bind(v, 1, args.all(c, true))))",
        "args" + ".filter(a, true)" * 5 + " == []",
        "// Why.\nmatches('a', 'a')",
    ],
    ids=lambda require: require[:30],
)
def test_text_at_the_limits_compiles(require):
    assert Condition(compile_require(require)).verdict(Facts({}, History())) == "satisfied"


@pytest.mark.parametrize(
    "require",
    [
        "(" * 1999 + "1" + ")" * 1999,
        "[" * 4000,
        "1+" * 1999 + "1",
        "args" + ".a" * 1990,
        "(" * 30 + "args" + (".a" * 30 + ")") * 30,
    ],
    ids=lambda require: require[:10],
)
def test_deeply_nested_text_is_refused(require):
    with pytest.raises(CompileError, match="nested"):
        compile_require(require)


def test_condition_whose_type_would_double_at_each_variable_compiles():
    require = " && ".join(f"m{n}[m{n - 1}] == m{n - 1}" for n in range(1, 26))
    for n in range(26):
        require = f"cel.bind(m{n}, {{}}, {require})"
    assert Condition(compile_require(require)).verdict(Facts({}, History())) == "unknown"


def test_condition_whose_type_would_be_a_thousand_lists_deep_compiles():
    require = "size(v) == 1"
    for _ in range(8):
        require = f"cel.bind(v, v{('.map(x,' + '[' * 16 + 'x' + ']' * 16 + ')') * 11}, {require})"
    assert Condition(compile_require(f"cel.bind(v, [1], {require})")).verdict(Facts({}, History())) == "satisfied"


def test_jumble_of_tokens_is_refused_at_a_place_in_the_text_or_compiles():
    random = Random(0)
    tokens = [*"()[]{}.,:?!-+\\`\n'\"😀x1", "==", "&&", " in ", "args", "1.5", "all(", "cel.bind(", "has(", "//", "0x"]
    for _ in range(3000):
        require = "".join(random.choices(tokens, k=random.choice([2, 4, 12, 200])))
        try:
            line = compile_require(require) and 1
        except CompileError as refusal:
            line = refusal.line
        assert 1 <= line <= require.count("\n") + 1


@pytest.mark.parametrize(
    "part",
    ["tool == ''", "history == []", "seen('a', 1, 'b') == null", "commands(args.a) == []", "args.a.trim() == ''"],
)
def test_program_with_an_addition_is_in_a_language_that_the_first_sdk_refuses_whole(part):
    assert compile_require(f"true || {part}")["language"] == 2


def test_variable_may_be_called_tool_or_history():
    require = "cel.bind(history, args.used, history.all(tool, tool > 1))"
    assert compile_require(require) == {
        "language": 1,
        "tree": [
            *("bind", "history", ["field", "used", ["args"]]),
            ["all", "tool", ["var", "history"], [">", ["var", "tool"], 1]],
        ],
    }
