"""Reads the text that Python's `str` gives for data, which is how some frameworks write a tool's result.

This is not `ast`, which cannot read an enum's `<Status.PAID: 'paid'>`, and whose limits depend on the caller's stack.
"""

import re
from datetime import UTC, date, datetime
from typing import Any

from .json_values import MAX_NESTING, as_key, unreadable

_OPENING = re.compile(r"[\[({]|[\w.]+\(\w+=|\w+=|(?:True|False|None)\Z|<[\w.<>]+ object at 0x")
_ESCAPE = r"""\\[\\'"nrtxuU]"""
_TOKEN = re.compile(
    rf"""\s*+(?:
        b?(?P<text>'(?:[^'\\]++|{_ESCAPE})*+'|"(?:[^"\\]++|{_ESCAPE})*+")
      | (?P<number>-?(?:\d++(?:\.\d++)?(?:e[+-]?\d++)?|inf\b|nan\b))
      | (?P<keyword>\w++)=
      | (?P<call>[\w.]++)\(
      | (?P<name>[\w.]++)
      | (?P<enum><\w++\.\w++:)
      | (?P<opaque><(?:[^<>]++|<\w++>)++>)
      | (?P<mark>[\[\](){{}},:>])
      | (?P<end>\Z)
    )""",
    re.VERBOSE,
)
_NAMES = {"True": True, "False": False, "None": None}
_UTC = ("datetime.timezone.utc", "datetime.UTC", "UTC")


def parse_python(text: str) -> Any:
    """The JSON value that `to_json_value` gives for the object that was printed. Raises ValueError for other text."""
    if not _OPENING.match(text):
        raise ValueError("this is not Python's text for data")
    return _Parser(text).document()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._kind = self._token = ""
        self._advance()

    def document(self) -> Any:
        if self._kind == "keyword":  # A Pydantic model prints its fields bare.
            value = {}
            while self._kind == "keyword":
                name = self._advance()
                value[name] = self._value(MAX_NESTING - 1)
        else:
            value = self._value(MAX_NESTING)
        if self._kind != "end":
            raise ValueError("more text follows the value")
        return value

    def _advance(self) -> str:
        """Move to the next token, and give the one that was current."""
        match = _TOKEN.match(self._text, self._position)
        if match is None or match.lastgroup is None:
            raise ValueError("this is no token of Python's")
        passed, self._kind, self._token = self._token, match.lastgroup, match[match.lastgroup]
        self._position = match.end()
        return passed

    def _take(self, mark: str) -> bool:
        return self._kind == "mark" and self._token == mark and bool(self._advance())

    def _expect(self, mark: str) -> None:
        if not self._take(mark):
            raise ValueError(f"{mark} is due")

    def _value(self, depth_left: int) -> Any:
        kind, token = self._kind, self._advance()
        if kind == "text":
            return token[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
        if kind == "number":
            return int(token) if token.lstrip("-").isdecimal() else float(token)
        if kind == "name" and token in _NAMES:
            return _NAMES[token]
        if kind == "name" and token in _UTC:
            return "UTC"
        if kind == "opaque":
            return unreadable(token)
        if depth_left == 0:
            raise ValueError("the value is nested too deeply")
        if kind == "enum":
            value = self._value(depth_left - 1)
            self._expect(">")
            return value
        if kind == "call":
            return _constructed(token, *self._members(")", depth_left - 1))
        if kind == "mark" and token in "[({":
            items, fields = self._members("])}"["[({".index(token)], depth_left - 1)
            if token == "{" and not items:
                return fields
            if not fields:
                return items
        raise ValueError("a value is due")

    def _members(self, closer: str, depth_left: int) -> tuple[list[Any], dict[str, Any]]:
        items, fields = [], {}
        while not self._take(closer):
            if self._kind == "keyword":
                name = self._advance()
                fields[name] = self._value(depth_left)
            else:
                item = self._value(depth_left)
                if self._take(":"):
                    fields[as_key(item)] = self._value(depth_left)
                else:
                    items.append(item)
            if not self._take(","):
                self._expect(closer)
                break
        return items, fields


def _constructed(name: str, items: list[Any], fields: dict[str, Any]) -> Any:
    """The value of `Order(id=1)`, `Decimal('1.5')`, `UUID('…')` and their like."""
    try:
        if name == "Decimal":
            return float(*items)
        if name == "datetime.date":
            return date(*items).isoformat()
        if name == "datetime.datetime" and fields in ({}, {"tzinfo": "UTC"}, {"tzinfo": 0}):
            return datetime(*items).replace(tzinfo=UTC if fields else None).isoformat()  # noqa: DTZ001
    except (TypeError, OverflowError):
        raise ValueError(f"these are not the arguments of {name}") from None
    if not items:
        return fields
    if len(items) == 1 and not fields and type(items[0]) is not list:
        return items[0]
    return unreadable(name)
