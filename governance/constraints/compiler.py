"""Compiles a constraint's `require` into the program that a bundle carries."""

import re
from typing import Any

from cel_expr_python import cel

from governance.constraints.declarations import UNTYPED, environment
from governance.constraints.program_tree import Lowering, UnsupportedError
from governance.constraints.syntax import Expr, TooDeepError, read_syntax
from memory.errors import RefusedError
from memory.text import UNSTORABLE
from mpr_client._engine import Condition, ProgramError
from mpr_client._engine.tree import ARITHMETIC, MAX_DEPTH, program_of

REQUIRE_CHARACTERS = 4000

_CEL_ERROR = re.compile(r"<input>:([1-9]\d*):([1-9]\d*): (.+)")
_NO_OVERLOAD = re.compile(r"found no matching overload for '(.+)' applied to '(.+)'")
_UNDECLARED = re.compile(r"undeclared reference to '(\w+)'")
_FIRST_TOKEN = re.compile(r"\w+|.")
_CORRECTIONS = {"=": "==", "and": "&&", "&": "&&", "or": "||", "|": "||", "“": '"', "‘": "'"}
_LONGEST_REASON = 300
_NEVER_BOOLEAN = ARITHMETIC | {"negate", "sum", "seen"}
_TOO_DEEP = "the condition is nested too deeply; name its parts with cel.bind, or split it into several rules"


class CompileError(RefusedError):
    """A `require` that is not in the language. `line` and `column` count from 1."""

    def __init__(self, reason: str, *, line: int = 1, column: int = 1) -> None:
        super().__init__(f"Line {line}, column {column}: {reason}{'' if reason[-1] in '.?' else '.'}", field="require")
        self.line = line
        self.column = column


def compile_require(require: str) -> dict[str, Any]:
    """Parse and type-check `require`, and return its program, which JSON can hold."""
    _check_text(require)
    lowering = Lowering()
    try:
        syntax = read_syntax(_run_cel(require, check=False).serialize(), max_depth=2 * MAX_DEPTH)
        tree = lowering.lower(syntax)
        program = program_of(tree)
        Condition(program)
    except UnsupportedError as error:
        raise _error_at(str(error), require, error.offset) from None
    except TooDeepError:
        raise CompileError(_TOO_DEEP) from None
    except ProgramError as error:
        raise CompileError(str(error).replace("the program", "the condition")) from None

    result = _run_cel(_with_untyped_variables(require, lowering.variable_reads), check=True).return_type()
    if result not in (cel.Type.BOOL, cel.Type.DYN) or (isinstance(tree, list) and tree[0] in _NEVER_BOOLEAN):
        raise CompileError("a condition must be true or false; compare this value with something")
    return program


def _with_untyped_variables(require: str, reads: list[Expr]) -> str:
    """The text for the type checker, with every position kept.

    Through variables a type can double in size, or gain twenty levels, at each step. The checker is native code with
    no limit on either: a short condition could exhaust its memory or its stack.
    """
    characters = list(require)
    for read in reads:
        characters[read.offset : read.offset + len(read.name)] = UNTYPED.ljust(len(read.name))
    return "".join(characters)


def _check_text(require: object) -> None:
    if not isinstance(require, str):
        raise CompileError("the condition must be text")
    if not require.strip():
        raise CompileError("the condition is empty")
    if len(require) > REQUIRE_CHARACTERS:
        raise _error_at(f"a condition may have at most {REQUIRE_CHARACTERS:,} characters", require, REQUIRE_CHARACTERS)
    if found := UNSTORABLE.search(require):
        raise _error_at(f"a condition cannot hold the character U+{ord(found[0]):04X}", require, found.start())


def _error_at(reason: str, require: str, offset: int) -> CompileError:
    before = require[:offset]
    return CompileError(reason, line=before.count("\n") + 1, column=len(before) - before.rfind("\n"))


def _run_cel(require: str, *, check: bool) -> Any:
    try:
        return environment().compile(require, disable_check=not check)
    except RuntimeError as error:
        raise _translated(str(error), require) from None
    except UnicodeDecodeError as error:
        # The library quotes the text by bytes, and can cut a character in two.
        raise _translated(error.object.decode(errors="replace"), require) from None


def _translated(report: str, require: str) -> CompileError:
    if report.startswith("CANCELLED"):
        return CompileError(_TOO_DEEP)
    found = _CEL_ERROR.search(report)
    if found is None:
        return CompileError("the condition is not valid CEL")
    line, column, reason = int(found[1]), int(found[2]), found[3].removesuffix(" [INVALID_ARGUMENT]")
    if mismatch := _NO_OVERLOAD.match(reason):
        reason = f"the types do not fit: {mismatch[1].replace('_', '').lstrip('@')} cannot take {mismatch[2]}"
    elif undeclared := _UNDECLARED.match(reason):
        reason = f"{undeclared[1]} has the wrong number of operands"
    elif reason.startswith("Syntax error"):
        rest = "".join(require.split("\n")[line - 1 : line])[column - 1 :]
        if (token := _FIRST_TOKEN.match(rest)) and token[0] in _CORRECTIONS:
            reason = f"write {_CORRECTIONS[token[0]]} in place of {token[0]}"
    return CompileError(reason[:_LONGEST_REASON], line=line, column=column)
