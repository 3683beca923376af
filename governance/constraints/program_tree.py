"""Turns CEL's syntax tree into a program's tree, and refuses whatever the language does not cover."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from governance.constraints.declarations import UNTYPED
from governance.constraints.syntax import Expr
from mpr_client._engine import Facts, History, ProgramError, functions, times
from mpr_client._engine.facts import Evaluation
from mpr_client._engine.tree import (
    ARITHMETIC,
    FACTS,
    LOOPS,
    MAX_LOOP_DEPTH,
    ORDERINGS,
    STRING_FUNCTIONS,
    STRING_TESTS,
    TIME_PARTS,
)
from mpr_client._engine.values import UnknownError

_OPERATORS = {
    **{f"_{op}_": op for op in ARITHMETIC | ORDERINGS | {"==", "!="}},
    **{"_&&_": "and", "_||_": "or", "!_": "not", "-_": "negate", "_?_:_": "if", "_[_]": "index", "@in": "in"},
}
_FUNCTIONS = {
    **{name: name for name in ("size", "sum", "seen", "calls", "commands", "matches", "dyn", "timestamp", "duration")},
    **{"int": "toInt", "double": "toDouble", "string": "toString", "bool": "toBool"},
}
_METHODS = {name: name for name in STRING_TESTS | STRING_FUNCTIONS | TIME_PARTS | {"size"}}
_HINTS = {
    **dict.fromkeys(("len", "length", "count"), "; did you mean size?"),
    **dict.fromkeys(("any", "some"), "; did you mean exists?"),
    **dict.fromkeys(("lower", "toLowerCase"), "; did you mean lowerAscii?"),
    **dict.fromkeys(("upper", "toUpperCase"), "; did you mean upperAscii?"),
    "strip": "; did you mean trim?",
    "not": "; write ! in its place",
    "bind": "; a variable is bound with cel.bind(name, value, expression)",
}
_BIND_MARK = "#unused"


class UnsupportedError(Exception):
    """A part of the text, at `offset`, that is CEL but is not in the language."""

    def __init__(self, message: str, expr: Expr) -> None:
        super().__init__(message)
        self.offset = expr.offset


class Lowering:
    """One pass over a syntax tree, which also notes where variables are read."""

    def __init__(self) -> None:
        self.variable_reads: list[Expr] = []

    def lower(self, expr: Expr, variables: frozenset[str] = frozenset(), loops: int = 0) -> Any:
        if expr.kind == "constant":
            return _lower_constant(expr)
        if expr.kind == "name":
            if expr.name not in variables:
                return _lower_fact(expr, variables)
            self.variable_reads.append(expr)
            return ["var", expr.name]
        if expr.kind == "loop":
            return self._lower_macro(expr, variables, loops)
        if expr.kind in ("call", "method"):
            op = _op_of(expr)
            operands = [self.lower(part, variables, loops) for part in expr.parts]
            _check_literals(op, expr)
            if op in ARITHMETIC and {_literal_type(part) for part in expr.parts} == {int, float}:
                raise UnsupportedError("CEL does not mix literal integers and doubles; write 1 as 1.0", expr)
            return [op, *(_flattened(op, operands) if op in ("and", "or") else operands)]
        operands = [self.lower(part, variables, loops) for part in expr.parts]
        if expr.kind in ("select", "has"):
            return ["field" if expr.kind == "select" else "has", expr.name, *operands]
        if expr.kind == "list":
            return ["list", *operands]
        if expr.kind == "map":
            # A computed key could itself be a map, and the native type checker has no limit on the size of a type.
            for key in expr.parts[::2]:
                if type(key.value) not in (str, int, bool) or key.kind != "constant":
                    raise UnsupportedError("a map's keys must be literal strings, integers or booleans", key)
            return ["object", *operands]
        raise UnsupportedError(f"constraints have no {expr.kind}", expr)

    def _lower_macro(self, expr: Expr, variables: frozenset[str], loops: int) -> Any:
        """Recover the macro from the loop that the parser expanded it into."""
        items, start, step, result = expr.parts
        if UNTYPED in (expr.name, expr.value):
            raise UnsupportedError(f"a variable cannot be called {UNTYPED}", expr)
        if expr.name == _BIND_MARK:
            return [
                "bind",
                expr.value,
                self.lower(start, variables, loops),
                self.lower(result, variables | {expr.value}, loops),
            ]
        if loops == MAX_LOOP_DEPTH:
            raise UnsupportedError(f"loops may be nested at most {MAX_LOOP_DEPTH} deep", expr)

        def loop(op: str, source: Any, body: Expr) -> list[Any]:
            return [op, expr.name, source, self.lower(body, variables | {expr.name}, loops + 1)]

        source = self.lower(items, variables, loops)
        if step.name in ("_&&_", "_||_"):
            return loop("all" if step.name == "_&&_" else "exists", source, step.parts[1])
        if start.kind == "constant":
            return loop("exists_one", source, step.parts[0])
        if step.name == "_+_":
            return loop("map", source, step.parts[1].parts[0])
        kept = loop("filter", source, step.parts[0])
        appended = step.parts[1].parts[1].parts[0]
        return kept if (appended.kind, appended.name) == ("name", expr.name) else loop("map", kept, appended)


def suggestion(name: str, known: Iterable[str], *, likeness: float = 0.6) -> str:
    """The end of a sentence that offers the nearest known name, where one is near."""
    by_folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=likeness)
    return f"; did you mean {by_folded[nearest[0]]}?" if nearest else ""


def _lower_constant(expr: Expr) -> Any:
    if isinstance(expr.value, str) and "\0" in expr.value:
        raise UnsupportedError("a string cannot hold a NUL character", expr)
    return ["double", repr(expr.value)] if isinstance(expr.value, float) else expr.value


def _lower_fact(expr: Expr, variables: frozenset[str]) -> Any:
    if expr.name in FACTS:
        return [expr.name]
    hint = suggestion(expr.name, FACTS | variables | {"true", "false", "null"})
    raise UnsupportedError(f"{expr.name} is not known{hint or f'; an argument is written args.{expr.name}'}", expr)


def _op_of(expr: Expr) -> str:
    known = _METHODS if expr.kind == "method" else _OPERATORS | _FUNCTIONS
    if expr.name in known:
        return known[expr.name]
    if expr.name in LOOPS:
        raise UnsupportedError(f"{expr.name} is written list.{expr.name}(item, expression)", expr)
    if expr.name in _METHODS:
        raise UnsupportedError(f"{expr.name} is written value.{expr.name}(...)", expr)
    if expr.name in _FUNCTIONS:
        raise UnsupportedError(f"{expr.name} is written {expr.name}(value)", expr)
    hint = _HINTS.get(expr.name) or suggestion(expr.name, {*_FUNCTIONS, *_METHODS, *LOOPS})
    raise UnsupportedError(f"constraints have no function {expr.name}{hint}", expr)


def _check_literals(op: str, expr: Expr) -> None:
    """Refuse a pattern, time or zone that would make every check unknown."""
    if not expr.parts:
        return
    last = expr.parts[-1]
    text = last.value if last.kind == "constant" and isinstance(last.value, str) else None
    if op == "matches" and text is None:
        raise UnsupportedError("the pattern of matches must be a literal string", last)
    if text is None:
        return
    run = Evaluation(Facts({}, History()), 0, strict=False)
    try:
        if op == "matches":
            functions.matcher(text)
        elif op in ("timestamp", "duration"):
            functions.FUNCTIONS[op](run, text)
        elif op in TIME_PARTS and len(expr.parts) == 2:
            times.find_zone(run, text)
    except (ProgramError, UnknownError) as error:
        raise UnsupportedError(str(error), last) from None


def _literal_type(expr: Expr) -> type | None:
    if expr.kind == "call" and expr.name == "dyn" and expr.parts:
        return _literal_type(expr.parts[0])
    return type(expr.value) if expr.kind == "constant" else None


def _flattened(op: str, operands: list[Any]) -> list[Any]:
    flat = []
    for operand in operands:
        flat.extend(operand[1:] if isinstance(operand, list) and operand[0] == op else [operand])
    return flat
