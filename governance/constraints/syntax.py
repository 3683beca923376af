"""Reads the syntax tree out of cel-expr-python.

The library gives its tree only as a serialised `cel.expr.ParsedExpr`, and ships no Python classes for that message,
so this reads its fields by number. The numbers are those of cel/expr/syntax.proto.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet


@dataclass(frozen=True, slots=True)
class Expr:
    """One node of CEL's tree, with macros expanded.

    `kind` is constant, name, select, has, call, method, list, map, loop, or what the language has no place for.
    A method's first part is its receiver. A loop's parts are its range, start, step and result.
    """

    kind: str
    offset: int
    name: str = ""
    parts: tuple["Expr", ...] = ()
    value: Any = None


class TooDeepError(Exception):
    """The tree is nested more deeply than the caller allows."""


class _Message:
    def __init__(self, data: bytes) -> None:
        self.fields: defaultdict[int, list[Any]] = defaultdict(list)
        for field in UnknownFieldSet(Empty.FromString(data)):  # type: ignore[attr-defined]
            self.fields[field.field_number].append(field.data)

    def has(self, field: int) -> bool:
        return bool(self.fields[field])

    def integer(self, field: int) -> int:
        unsigned: int = self.fields[field][0] if self.has(field) else 0
        return unsigned - 2**64 if unsigned >= 2**63 else unsigned

    def text(self, field: int) -> str:
        return b"".join(self.fields[field]).decode(errors="replace")

    def message(self, field: int) -> "_Message":
        return _Message(b"".join(self.fields[field]))

    def messages(self, field: int) -> list["_Message"]:
        return [_Message(data) for data in self.fields[field]]


def read_syntax(serialised: bytes, *, max_depth: int) -> Expr:
    parsed = _Message(serialised).message(2)
    offsets = {entry.integer(1): entry.integer(2) for entry in parsed.message(3).messages(4)}
    return _read_expr(parsed.message(2), offsets, max_depth)


def _read_expr(expr: _Message, offsets: dict[int, int], depth_left: int) -> Expr:
    if depth_left == 0:
        raise TooDeepError
    offset = offsets.get(expr.integer(2), 0)

    def parts(*messages: _Message) -> tuple[Expr, ...]:
        return tuple([_read_expr(message, offsets, depth_left - 1) for message in messages])

    if expr.has(3):
        return _read_constant(expr.message(3), offset)
    if expr.has(4):
        return Expr("name", offset, expr.message(4).text(1))
    if expr.has(5):
        select = expr.message(5)
        return Expr("has" if select.integer(3) else "select", offset, select.text(2), parts(select.message(1)))
    if expr.has(6):
        call = expr.message(6)
        operands = parts(*call.messages(1), *call.messages(3))
        return Expr("method" if call.has(1) else "call", offset, call.text(2), operands)
    if expr.has(7):
        return Expr("list", offset, parts=parts(*expr.message(7).messages(1)))
    if expr.has(8) and not expr.message(8).has(1):
        sides = [entry.message(side) for entry in expr.message(8).messages(2) for side in (3, 4)]
        return Expr("map", offset, parts=parts(*sides))
    if expr.has(9):
        loop = expr.message(9)
        return Expr("loop", offset, loop.text(1), parts(*map(loop.message, (2, 4, 6, 7))), value=loop.text(3))
    return Expr("protobuf messages", offset)


def _read_constant(constant: _Message, offset: int) -> Expr:
    if constant.has(1):
        return Expr("constant", offset, value=None)
    if constant.has(2):
        return Expr("constant", offset, value=bool(constant.integer(2)))
    if constant.has(3):
        return Expr("constant", offset, value=constant.integer(3))
    if constant.has(5):
        return Expr("constant", offset, value=struct.unpack("<d", constant.fields[5][0].to_bytes(8, "little"))[0])
    if constant.has(6):
        return Expr("constant", offset, value=constant.text(6))
    return Expr("unsigned integers" if constant.has(4) else "bytes", offset)
