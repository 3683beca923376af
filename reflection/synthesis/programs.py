"""Conditions as text: compiling them, reading them back, and taking them apart."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from governance.constraints.compiler import compile_require
from governance.constraints.english import describe
from mpr_client._engine import Condition
from mpr_client._engine.tree import Node, read_program

TOKEN = re.compile(
    r"""duration\(["'](?P<span>(?:\d+[hms])+)["']\)"""
    r"""|(?P<skipped>//.*|[rR]"[^"]*"|[rR]'[^']*'|\[\d+\](?<=[\w)\]]\[\d\]))"""
    r"""|(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    r"""|(?P<name>[A-Za-z_]\w*)|(?P<number>\d+(?:\.\d+)?)|(?P<order>[<>]=?)|(?P<other>\|\||&&|[=!]=|\S)"""
)


class Compiled(NamedTuple):
    program: dict[str, Any]
    condition: Condition
    tree: Node


@lru_cache(maxsize=2048)
def compiled(require: str) -> Compiled:
    """Cached, since the same conditions come up again after every answer."""
    program = compile_require(require)
    return Compiled(program, Condition(program), read_program(program))


def in_words(require: str) -> str:
    """The condition as a clause, without the notes on what its look-ups are."""
    sentence = describe(compiled(require).program).split(". Here ")[0].rstrip(".")
    return sentence[0].lower() + sentence[1:]


def without_comments(require: str) -> str:
    """The condition without its comments, which would swallow anything appended to it."""
    return TOKEN.sub(lambda token: "" if token[0].startswith("//") else token[0], require).strip()


def parts_of(require: str, joint: str) -> list[str]:
    """The operands of `joint`, outside any brackets."""
    parts, depth, start = [], 0, 0
    for token in TOKEN.finditer(require):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0 and token[0] == joint:
            parts.append(require[start : token.start()].strip())
            start = token.end()
    return [*parts, require[start:].strip()]


def operand(cel: str) -> str:
    """The condition, in brackets if it needs them to stand beside another."""
    return f"({cel})" if any(joint in cel and parts_of(cel, joint)[1:] for joint in ("||", "&&", "?")) else cel
