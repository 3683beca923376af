"""Replacing texts in a stored JSON value, keeping its structure."""

import json
import re
from collections.abc import Sequence
from typing import Any

from memory.redaction.patterns import pattern_of
from memory.text import is_storable

MARKER = re.compile(r"\[redacted \d+\]")
DIGEST = re.compile("[0-9a-f]{64}")
OWN_KEY = re.compile(rf"[a-z_]+|\d+|{DIGEST.pattern}")
AGENTS_DATA = frozenset(
    {"args", "arguments", "result", "context", "metadata", "expected_calls", "sentences"}
    | {"parameters", "argument_fields", "result_fields"}
)
"""Under a column or a key of these names, keys and numbers can be a customer's too. Elsewhere they are MPR's own."""


class Redactor:
    """Replaces each text with a marker of its own, so that values which differed still differ."""

    def __init__(self, texts: Sequence[str], *, first_number: int = 1) -> None:
        self.texts = sorted(texts, key=len, reverse=True)
        self._first_number = first_number
        self._pattern = re.compile("|".join(f"({pattern_of(text)})" for text in self.texts), re.IGNORECASE)

    def replace(self, value: Any, name: str = "", *, is_data: bool = False) -> Any:
        """A copy of a JSON value without the texts. `name` is that of its column or key."""
        if isinstance(value, str):
            return self._in_string(value)
        if name == "tree" and not is_data:
            return self._in_program(value)
        is_data = is_data or name in AGENTS_DATA
        if isinstance(value, list):
            return [self.replace(item, is_data=is_data) for item in value]
        if isinstance(value, dict):
            return self._in_mapping(value, is_data)
        if is_data and type(value) in (int, float) and self._pattern.search(str(value)):
            return self._in_text(str(value))
        return value

    def _in_mapping(self, mapping: dict[str, Any], is_data: bool) -> dict[str, Any]:
        replaced: dict[str, Any] = {}
        for key, item in mapping.items():
            new_key = key if not is_data and OWN_KEY.fullmatch(key) else self._in_text(key)
            while new_key in replaced:
                new_key += "'"
            replaced[new_key] = self.replace(item, key, is_data=is_data)
        return replaced

    def _in_program(self, node: Any) -> Any:
        """Redact a compiled condition's literals. A node is `[operation, *operands]`, or a literal."""
        if not isinstance(node, list):
            return self.replace(node, is_data=True)
        operands = [self._in_program(operand) for operand in node[1:]]
        return operands[0] if node[0] == "double" and operands != node[1:] else [node[0], *operands]

    def _in_string(self, text: str) -> str:
        """Redact a string. One that holds JSON, as arguments and results do, must still parse afterwards."""
        if not self._pattern.search(text) or DIGEST.fullmatch(text):
            return text
        try:
            parsed = json.loads(text) if text.lstrip()[0] in "[{" else None
            replaced = self.replace(parsed, is_data=True)
        except (ValueError, RecursionError):
            return self._in_text(text)
        if replaced == parsed:
            return self._in_text(text)
        written = json.dumps(replaced, ensure_ascii=False)
        return written if is_storable(written) else json.dumps(replaced)

    def _in_text(self, text: str) -> str:
        between = (self._pattern.sub(self._marker_for, part) for part in MARKER.split(text))
        return "".join(part + marker for part, marker in zip(between, [*MARKER.findall(text), ""], strict=True))

    def _marker_for(self, match: re.Match[str]) -> str:
        return f"[redacted {self._first_number + (match.lastindex or 1) - 1}]"
