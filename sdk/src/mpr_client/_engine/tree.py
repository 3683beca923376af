"""A program as it travels in a bundle, and the validated tree that is read from it.

A program is `{"language": 1, "tree": node}`. A node is null, a boolean, an integer or a string, which stand for
themselves, or a list `[op, *operands]`. The ops in `NAMED` carry a name before their operands. A double is
`["double", "1.5"]`, since JSON stores do not keep 1.0 apart from 1.

A program is in the oldest language that has all its ops, so that every SDK which could run it does.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

LANGUAGES = (1, 2)

MAX_DEPTH = 48
MAX_NODES = 4000
MAX_LOOP_DEPTH = 3

FACTS = frozenset({"tool", "args", "history", "context", "user_message", "now"})
LOOKUPS = frozenset({"seen", "calls"})
LOOPS = frozenset({"all", "exists", "exists_one", "filter", "map"})
BINDERS = LOOPS | {"bind"}
NAMED = BINDERS | {"var", "field", "has"}
ORDERINGS = frozenset({"<", "<=", ">", ">="})
ARITHMETIC = frozenset({"+", "-", "*", "/", "%"})
STRING_TESTS = frozenset({"startsWith", "endsWith", "contains", "matches"})
STRING_FUNCTIONS = frozenset({"lowerAscii", "upperAscii", "trim", "split", "replace"})
CONVERSIONS = frozenset({"toInt", "toDouble", "toString", "toBool", "dyn", "timestamp", "duration"})
TIME_PARTS = frozenset(
    {"getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear"}
    | {"getHours", "getMinutes", "getSeconds", "getMilliseconds"}
)

_SINCE_LANGUAGE_2 = STRING_FUNCTIONS | {"tool", "history", "commands"}

_OPERAND_COUNTS: dict[str, range] = {
    **dict.fromkeys(FACTS | {"var"}, range(1)),
    **dict.fromkeys(CONVERSIONS | {"field", "has", "not", "negate", "size", "sum", "calls"}, range(1, 2)),
    **dict.fromkeys(("lowerAscii", "upperAscii", "trim", "commands"), range(1, 2)),
    **dict.fromkeys(BINDERS | ORDERINGS | ARITHMETIC | STRING_TESTS | {"==", "!=", "in", "index"}, range(2, 3)),
    **dict.fromkeys(("seen", "split"), range(2, 4)),
    "replace": range(3, 5),
    **dict.fromkeys(TIME_PARTS, range(1, 3)),
    **dict.fromkeys(("and", "or"), range(2, MAX_NODES)),
    "if": range(3, 4),
    "list": range(MAX_NODES),
    "object": range(0, MAX_NODES, 2),
}


class ProgramError(ValueError):
    """A program that this version cannot run."""


@dataclass(slots=True, eq=False)
class Node:
    """One operation. A "literal" has a `value`; a binder's operands are its source and its body."""

    op: str
    operands: tuple["Node", ...] = ()
    name: str = ""
    value: Any = None

    @property
    def text(self) -> str | None:
        """The string, where this is a string literal."""
        return self.value if type(self.value) is str else None

    def walk(self) -> Iterator["Node"]:
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting.extend(reversed(node.operands))


def read_program(program: object) -> Node:
    """Validate a program, which may come from anywhere, and return its tree."""
    if not isinstance(program, dict) or "tree" not in program:
        raise ProgramError("the program is missing or has no tree")
    language = program.get("language")
    if type(language) is not int or language not in LANGUAGES:
        raise ProgramError("the program is not in language 1 or 2; a newer mpr_client may read it")
    return _Reader().read(program["tree"], frozenset(), depth=1, loops=0)


def program_of(tree: object) -> dict[str, Any]:
    """The program for a tree as it is written in one."""
    nodes = read_program({"language": LANGUAGES[-1], "tree": tree}).walk()
    is_newer = any(node.op in _SINCE_LANGUAGE_2 or (node.op == "seen" and node.operands[2:]) for node in nodes)
    return {"language": 2 if is_newer else 1, "tree": tree}


class _Reader:
    def __init__(self) -> None:
        self.nodes = 0

    def read(self, raw: object, variables: frozenset[str], *, depth: int, loops: int) -> Node:
        self.nodes += 1
        if self.nodes > MAX_NODES:
            raise ProgramError(f"the program has more than {MAX_NODES:,} parts")
        if depth > MAX_DEPTH:
            raise ProgramError(f"the program is nested more than {MAX_DEPTH} deep")
        if loops > MAX_LOOP_DEPTH:
            raise ProgramError(f"loops are nested more than {MAX_LOOP_DEPTH} deep")
        if raw is None or type(raw) in (bool, int, str):
            return Node("literal", value=raw)
        if not isinstance(raw, list) or not raw or type(raw[0]) is not str:
            raise ProgramError("a part of the program is neither a literal nor an operation")
        op, *rest = raw
        if op == "double":
            return _read_double(rest)
        if op not in _OPERAND_COUNTS:
            raise ProgramError(f"the operation {op[:40]!r} is not known; a newer mpr_client may have it")

        name = ""
        if op in NAMED:
            if not rest or type(rest[0]) is not str:
                raise ProgramError(f"{op} has no name")
            name, *rest = rest
        if len(rest) not in _OPERAND_COUNTS[op]:
            raise ProgramError(f"{op} has the wrong number of operands")
        if op == "var" and name not in variables:
            raise ProgramError(f"the variable {name[:40]!r} is not bound")
        if op in BINDERS:
            source = self.read(rest[0], variables, depth=depth + 1, loops=loops)
            body = self.read(rest[1], variables | {name}, depth=depth + 1, loops=loops + (op in LOOPS))
            return Node(op, (source, body), name)
        return Node(op, tuple([self.read(part, variables, depth=depth + 1, loops=loops) for part in rest]), name)


def _read_double(rest: list[Any]) -> Node:
    try:
        (text,) = rest
        return Node("literal", value=float(text))
    except (TypeError, ValueError, OverflowError):
        raise ProgramError("a double in the program is not a number") from None
