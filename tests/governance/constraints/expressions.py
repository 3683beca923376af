"""Random conditions and arguments, and what cel-expr-python makes of them."""

from functools import cache
from unittest.mock import patch

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_strings

from governance.constraints.compiler import CompileError, compile_require
from governance.constraints.english import describe
from governance.constraints.fields import fields_read
from mpr_client._engine import Condition, Facts, History, arithmetic, conversions
from mpr_client._engine.facts import Evaluation

INTEGERS = [0, 1, -1, 2, 3, -7, 100, 900, 86400, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
DOUBLES = [0.0, -0.0, 1.0, 2.0, 0.1, -2.5, 900.0, 1e6, 1234567.5, 1e-5, 2.0**53, 2.0**63, -(2.0**63), 1e308]
STRINGS = ["", "a", "b", "ab", "abc", "A", "é", "😀", "\uffff", "1", "900", "-2.5", " 3", "1e3", "true", "f", "1e+06"]
TIMES = [
    "2024-05-15T15:00:00Z",
    "2024-02-29T23:59:59.999999999-05:30",
    "2024-05-15t17:00:00.5+02:00",
    "1969-12-31T23:59:59.25Z",
    "2023-02-29T00:00:00Z",
    "yesterday",
]
SPANS = ["24h", "-90m", "1h30m", "1.5s", "-0.25s", "999ms", "1ns", "0", "1d", "h", ""]
ZONES = ["UTC", "Europe/London", "America/St_Johns", "+05:30", "-00:30"]
PATTERNS = ["a", "^a.*c$", "^.$", "(?i)A|b", r"\\d+", r"\\pL", ""]
TIME_PARTS = "FullYear Month Date DayOfMonth DayOfWeek DayOfYear Hours Minutes Seconds Milliseconds".split()  # noqa: SIM905

# A name in braces is filled with an expression of that kind; {v} is a new variable, in scope for what follows it.
TEMPLATES = {
    "bool": [
        *("!({bool})", "({bool} && {bool})", "({bool} || {bool})", "({bool} ? {bool} : {bool})", "bool({any})"),
        *("({any} {equality} {any})", "({any} {order} {any})", "({list} {equality} {list})"),
        *(f"({{{kind}}} {{relation}} {{{kind}}})" for kind in ("int", "double", "string", "time", "span", "bool")),
        *("({int} {relation} {double})", "({map} {equality} {map})", "({any} in {list})", "({any} in {map})"),
        *("has(args.{key})", "has({any}.{key})", "{string}.matches('{pattern}')"),
        *("{string}.startsWith({string})", "{string}.endsWith({string})", "{string}.contains({string})"),
        *("{list}.all({v}, {bool})", "{list}.exists({v}, {bool})", "{list}.exists_one({v}, {bool})"),
        *("{map}.all({v}, {bool})", "{map}.exists({v}, {bool})", "cel.bind({later}, {any}, {bound}{bool})"),
    ],
    "int": [
        *("({int} {arithmetic} {int})", "({int} % {int})", "(-({int}))", "int({any})", "int({double})", "int({time})"),
        *("size({any})", "{string}.size()", "size({list})", "({bool} ? {int} : {int})"),
        *("{time}.get{part}()", "{time}.get{part}('{zone}')", "{span}.get{unit}()"),
    ],
    "double": ["({double} {arithmetic} {double})", "(-({double}))", "double({any})", "double({string})"],
    "string": [
        *("({string} + {string})", "string({any})", "string({double})", "string({time})", "string({span})"),
        *("{string}.lowerAscii()", "{string}.upperAscii()", "{string}.trim()"),
        *("{string}.replace({string}, {string})", "{string}.replace({string}, {string}, {small})"),
    ],
    "time": ["({time} + {span})", "({span} + {time})", "({time} - {span})", "timestamp({small})"],
    "span": ["({time} - {time})", "({span} + {span})", "({span} - {span})"],
    "list": [
        *("[{any}]", "[{any}, {any}]", "({list} + {list})"),
        *("{string}.split({string})", "{string}.split({string}, {small})"),
        *("{list}.filter({v}, {bool})", "{list}.map({v}, {any})", "{list}.map({v}, {bool}, {any})"),
    ],
    "map": ["<'a': {any}>", "<'a': {any}, 'b': {any}>", "<1: {any}, true: {any}>"],
    "any": [
        *(f"dyn({{{kind}}})" for kind in ("bool", "int", "double", "string", "list", "map", "time", "span")),
        *("{list}[{any}]", "{list}[{small}]", "dyn({map})[{any}]", "{any}.{key}", "dyn({any} {arithmetic} {any})"),
    ],
}
WORDS = {
    "equality": ["==", "!="],
    "order": ["<", "<=", ">", ">="],
    "relation": ["==", "!=", "<", "<=", ">", ">="],
    "arithmetic": ["+", "-", "*", "/"],
    "key": ["a", "b", "int", "absent"],
    "small": ["0", "1", "2", "(-1)"],
    "part": TIME_PARTS,
    "unit": TIME_PARTS[-4:],
    "zone": ZONES,
    "pattern": PATTERNS,
}
LEAVES = {
    "bool": ["true", "false"],
    "int": [f"({number})" for number in INTEGERS],
    "double": [f"({number!r})" for number in DOUBLES],
    "string": [f"'{text}'" for text in STRINGS],
    "time": ["timestamp(args.time)", *(f"timestamp('{text}')" for text in TIMES[:4])],
    "span": ["duration(args.span)", *(f"duration('{text}')" for text in SPANS[:8])],
    "list": ["dyn([])", "dyn([1, 2.0, 'a'])", "dyn([0, 1, 2])"],
    "map": ["dyn({})", "dyn({'a': 1})"],
    "any": ["dyn(null)", "args.a", "args.b", "args.absent", "args.int", "args.string", "args.double", "args.list"],
}


def random_condition(random, kind="bool", depth=3, variables=()):
    if depth == 0 or random.random() < 0.1:
        if variables and kind not in ("time", "span") and random.random() < 0.4:
            return f"dyn({random.choice(variables)})"
        if kind not in ("time", "span", "any") and random.random() < 0.4:
            return f"args.{kind if random.random() < 0.9 else 'a'}"
        return random.choice(LEAVES[kind])
    template = random.choice(TEMPLATES[kind])
    text, *slots = template.split("{")
    variable = random.choice("xy")
    for slot in slots:
        name, rest = slot.split("}")
        if name in ("v", "bound"):
            variables = (*variables, variable)
        if name in TEMPLATES:
            text += random_condition(random, name, depth - 1, variables)
        elif name != "bound":
            text += random.choice(WORDS.get(name, [variable]))
        text += rest
    return "{" + text[1:-1] + "}" if template.startswith("<") else text


def random_value(random, depth=2):
    kind = random.randrange(7 if depth else 5)
    if kind == 5:
        return [random_value(random, depth - 1) for _ in range(random.randrange(4))]
    if kind == 6:
        return {key: random_value(random, depth - 1) for key in "ab"[: random.randrange(3)]}
    return random.choice([[None, True, False], INTEGERS, [*DOUBLES, float("nan"), float("inf")], STRINGS, [0, 1]][kind])


def random_args(random):
    return {
        "a": random_value(random),
        "b": random_value(random),
        "bool": random.random() < 0.5,
        "int": random.choice(INTEGERS),
        "double": random.choice(DOUBLES),
        "string": random.choice(STRINGS),
        "time": random.choice(TIMES),
        "span": random.choice(SPANS),
        "list": [random_value(random, 1) for _ in range(random.randrange(4))],
        "map": {"a": random_value(random, 1), "b": random_value(random, 1)},
    }


@cache
def _oracle():
    return cel.NewEnv(
        variables={"args": cel.Type.DYN}, extensions=[ext_bindings.ExtBindings(), ext_strings.ExtStrings()]
    )


def cel_value(expression, args):
    return _oracle().compile(expression, disable_check=True).eval(data={"args": args}).plain_value()


def cel_verdict(require, args):
    result = _oracle().compile(require, disable_check=True).eval(data={"args": args})
    if result.type() != cel.Type.BOOL:
        return "unknown"
    return "satisfied" if result.value() else "violated"


def compare_with_cel(require, many_args):
    """For each set of arguments, our verdict and the one that is due: CEL's, but for a documented departure."""
    try:
        program = compile_require(require)
    except CompileError:
        return
    assert describe(program).endswith(".")
    assert fields_read(program).context is False
    departures = set()
    doubles, note_ambiguity, wrong_type = arithmetic._doubles, Evaluation.note_ambiguity, conversions.wrong_type
    in_decimal = arithmetic._in_decimal

    def note_mixing(one, other, verb):
        if {type(one), type(other)} == {int, float}:
            departures.add("mixed")
        return doubles(one, other, verb)

    def note_decimals(operation, left, right):
        result = in_decimal(operation, left, right)
        if result == result and result != operation(left, right):
            departures.add("decimal")
        return result

    def record_ambiguity(run, reason):
        departures.add("ambiguous")
        note_ambiguity(run, reason)

    def note_conversion(value, due):
        if type(value) is bool:
            departures.add("boolean as a number")
        return wrong_type(value, due)

    for args in many_args:
        departures.clear()
        facts = Facts(args, History())
        with (
            patch.object(arithmetic, "_doubles", note_mixing),
            patch.object(arithmetic, "_in_decimal", note_decimals),
            patch.object(Evaluation, "note_ambiguity", record_ambiguity),
            patch.object(conversions, "wrong_type", note_conversion),
        ):
            condition = Condition(program)
            verdict = condition.verdict(facts)
        explanation = condition.explain(facts)
        assert len(explanation) <= 600
        assert explanation or verdict != "unknown"
        expected = cel_verdict(require, args)
        excused = (
            (expected == "unknown" and "mixed" in departures)
            or ("unknown" not in (verdict, expected) and "decimal" in departures)
            or (verdict == "unknown" and expected == "satisfied" and "ambiguous" in departures)
            or (verdict == "unknown" and "NaN has no agreed spelling" in explanation)
            or (verdict == "unknown" and "boolean as a number" in departures)
        )
        yield args, verdict, verdict if excused else expected
