"""Writes CEL from a field, a relation and a value, for people who pick them from lists."""

import json
from collections.abc import Collection

from governance.constraints.compiler import CompileError, compile_require
from memory.errors import RefusedError
from mpr_client._engine.tree import read_program

RELATIONS = {
    "equal": ("is", "{} == {}"),
    "unequal": ("is not", "{} != {}"),
    "at_most": ("is at most", "{} <= {}"),
    "at_least": ("is at least", "{} >= {}"),
    "less": ("is less than", "{} < {}"),
    "more": ("is more than", "{} > {}"),
    "among": ("is one of", "{} in {}"),
    "not_among": ("is none of", "!({} in {})"),
    "contains": ("contains", "{}.contains({})"),
    "lacks": ("does not contain", "!{}.contains({})"),
    "starts": ("starts with", "{}.startsWith({})"),
}
LISTS = ("among", "not_among")


def relations_for(values: Collection[object]) -> list[str]:
    """The relations that make sense for a field that has had these values."""
    kinds = set(map(type, values))
    if kinds == {bool}:
        return ["equal"]
    if kinds <= {int, float}:
        return ["at_most", "at_least", "less", "more", "equal", "unequal", *LISTS]
    return ["equal", "unequal", *LISTS, "contains", "lacks", "starts", "less", "more"]


def literal(text: str, relation: str, values: Collection[object]) -> str:
    """The typed text as CEL, of the type that the field has had. Commas separate the items of a list."""
    if relation in LISTS:
        return f"[{', '.join(literal(each, 'equal', values) for each in text.split(','))}]"
    text, kinds = text.strip(), set(map(type, values))
    if str in kinds:
        return json.dumps(text, ensure_ascii=False)
    try:
        value = json.loads(text.lower())
    except ValueError:
        value = None
    if type(value) not in ((bool,) if kinds == {bool} else (int, float)):
        wanted = "true or false" if kinds == {bool} else "a number, such as 1500 or 2.5"
        raise RefusedError(f"This field takes {wanted}, and “{text}” is not that.", field="value")
    return json.dumps(value)


def with_clause(require: str, joiner: str, left: str, relation: str, right: str) -> str:
    """The condition with one more comparison, joined to all of it by `&&` or `||`."""
    clause = RELATIONS[relation][1].format(left, right)
    if not (require := require.strip()):
        return clause
    try:
        top = read_program(compile_require(require)).op
    except CompileError as error:
        raise RefusedError(f"Mend the condition first. {error.message}") from None
    if top == "if" or top == {"&&": "or", "||": "and"}[joiner]:
        # A comment on the last line would swallow the bracket.
        require = f"({require}\n)" if "//" in require.rpartition("\n")[2] else f"({require})"
    return f"{require}\n{joiner} {clause}"
