"""Reads and writes YAML. Only what is spelled as in JSON is a number or a boolean, so `no` and `007` stay text."""

import math
import re
from dataclasses import dataclass
from itertools import chain
from typing import Any, cast

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.resolver import BaseResolver

from memory import limits
from memory.errors import RefusedError, TooLargeError

STANDARD_TAG = "tag:yaml.org,2002:"
ERROR_TAG = "!error"
"""Marks a node that stands in for a bad one. Its value is the message."""
IMPLICIT_TYPES = {
    "null": "|~|null|Null|NULL",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|\.nan|-?\.inf",
    "merge": "<<",
}
ALIAS_CHARACTERS = 20 * limits.MEGABYTE
NODE_CHARACTERS = 20
# A rule file wraps an example in a few levels of its own.
DEPTH = limits.JSON_DEPTH + 8
TOO_DEEP = f"it is nested more than {DEPTH} deep, which is the limit."
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# As in "order #W123", where the writer meant no comment.
NUMBER_SIGN = re.compile(r"\s+#\w?\d")
LIKELY_CAUSES = {
    r"^ *\t": "is indented with a tab; use spaces",
    r"^[ -]*(\w+:)?\xa0": "has a no-break space; use an ordinary one",
}
OTHER_LINE_BREAKS = re.compile("[\r\x85\u2028\u2029]")


@dataclass(frozen=True, slots=True)
class Node:
    """Reads a node as the type that the caller expects. A bad node is refused here, so it spoils one entry alone."""

    source: yaml.Node

    @property
    def line(self) -> int:
        return int(self.source.start_mark.line) + 1

    @property
    def is_null(self) -> bool:
        return self.source.tag == f"{STANDARD_TAG}null"

    @property
    def is_list(self) -> bool:
        return isinstance(self.source, yaml.SequenceNode)

    def text(self, name: str) -> str:
        """The scalar as it was typed: a title of 1.10 or 2024-05-01 is those characters."""
        problem = f"{name} must be text. Put quotes around text that starts with [ or {{ or holds ': '."
        return str(self._value(yaml.ScalarNode, problem))

    def mapping(self, name: str) -> dict[str, "Node"]:
        """PyYAML's own mapping drops a repeated key, and with << can prefer the wrong one of two values."""
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for pair in self._value(yaml.MappingNode, f"{name} must be a mapping of keys to values."):
            key, value = map(Node, pair)
            if (text := key.text("a key") or key.source.value) in own:
                raise RefusedError(f"Line {key.line}: the key {text} is given twice.")
            if key.source.tag == f"{STANDARD_TAG}merge":
                for each in value.items("<<") if value.is_list else [value]:
                    merged = each.mapping("What follows <<") | merged
            else:
                own[text] = value
        return merged | own

    def items(self, name: str) -> list["Node"]:
        return [Node(item) for item in self._value(yaml.SequenceNode, f"{name} must be a list.")]

    def json(self) -> Any:
        if isinstance(self.source, yaml.MappingNode):
            return {key: node.json() for key, node in self.mapping("").items()}
        if self.is_list:
            return [node.json() for node in self.items("")]
        text = self.text("")
        if not self.source.tag.endswith(("null", "bool", "int", "float")):
            return text
        try:
            return SafeConstructor().construct_object(self.source)
        except (ValueError, LookupError):
            raise RefusedError(f"Line {self.line}: This value has too many digits, or does not fit its tag.") from None

    def _value(self, expected: type[yaml.Node], problem: str) -> Any:
        if self.source.tag == ERROR_TAG:
            raise RefusedError(self.source.value)
        if not (self.is_null or isinstance(self.source, expected)):
            raise RefusedError(f"Line {self.line}: {problem}")
        return "" if self.is_null else self.source.value


def read_yaml(text: str, name: str) -> list[Node]:
    """The file's documents."""
    if text.lstrip().startswith(("[", "{")):
        text = re.sub(r"(?m)^\t+", " ", text)  # JSON may be indented with tabs.
    try:
        composer = _Composer(text, name)
        return [Node(cast(yaml.Node, composer.get_node())) for _ in iter(composer.check_node, False)]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise RefusedError(f"{name}{place}: this is not valid YAML: {error.problem}. {_hint(text)}") from None
    except (yaml.YAMLError, UnicodeError):
        raise RefusedError(f"{name} is not valid YAML: it holds a control character.") from None


def _hint(text: str) -> str:
    for pattern, advice in LIKELY_CAUSES.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            return f"Line {line} {advice}."
    return "Check the indentation, and put quotes around text that holds ': ' or starts with punctuation."


def write_yaml(value: object) -> str:
    """Keys in the order given, no folding and no aliases, so that a change to one line is a diff of one line."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


class _Composer(Composer, BaseResolver):
    """PyYAML's composer, with limits on nesting and aliases. It marks what YAML would silently drop."""

    def __init__(self, text: str, name: str) -> None:
        Composer.__init__(self)
        BaseResolver.__init__(self)
        # libyaml is many times faster, but refuses the escapes that JSON writes for emoji.
        loader = yaml.SafeLoader if SURROGATE_ESCAPE.search(text) else getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        parser: Any = loader(text)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event
        self._name, self._lines = name, re.split("[\n\x85\u2028\u2029]", text)
        self._depth = self._aliased = 0

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            self.get_event()
            aliased: yaml.Node | None = self.anchors.get(event.anchor)
            if aliased is None or aliased.end_mark is None:  # A node that has not ended would hold itself.
                return _error(event, f"*{event.anchor} names no anchor above. If it is text, quote it.")
            self._check_limits(event, self._depth, aliased)
            return aliased
        self._check_limits(event, self._depth)
        self.anchors.pop(event.anchor, None)  # YAML lets a name be used again, and PyYAML does not.
        self._depth += 1
        node = self.anchors[event.anchor] = self._checked(super().compose_node(parent, index), event)
        self._depth -= 1
        return node

    def _checked(self, node: yaml.Node, event: Any) -> yaml.Node:
        if event.tag and event.tag.removeprefix(STANDARD_TAG) not in ("str", "map", "seq", "int", "float", "bool"):
            return _error(node, "YAML reads text that starts with ! as a tag. Put quotes around it.")
        if isinstance(node, yaml.ScalarNode):
            end = node.end_mark
            if node.value and not node.style and NUMBER_SIGN.match(self._lines[end.line], end.column):
                return _error(node, "YAML drops what follows ' #' as a comment. Put quotes around the text.")
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return node

    def _check_limits(self, event: Any, depth: int, aliased: yaml.Node | None = None) -> None:
        self._aliased += NODE_CHARACTERS + len(aliased.value) if aliased else 0
        if depth > DEPTH or self._aliased > ALIAS_CHARACTERS:
            problem = TOO_DEEP if depth > DEPTH else "its aliases expand to more than the limit of 20 MB."
            raise TooLargeError(f"{self._name}, line {event.start_mark.line + 1}: {problem}")
        if isinstance(aliased, yaml.CollectionNode):
            for child in chain(*aliased.value) if isinstance(aliased, yaml.MappingNode) else aliased.value:
                self._check_limits(event, depth + 1, child)


for _type, _pattern in IMPLICIT_TYPES.items():
    _Composer.add_implicit_resolver(STANDARD_TAG + _type, re.compile(rf"({_pattern})\Z"), None)


def _error(replaced: Any, problem: str) -> yaml.Node:
    message = f"Line {replaced.start_mark.line + 1}: {problem}"
    return yaml.ScalarNode(ERROR_TAG, message, replaced.start_mark, replaced.end_mark)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # Other readers follow YAML 1.2, where more is a number than PyYAML thinks.
    looks_typed = re.fullmatch(r"[-+]?[\d.][\d_.]*([eE][-+]?\d+)?|0o\d+|[yYnN]", text)
    style = '"' if OTHER_LINE_BREAKS.search(text) else "|" if "\n" in text else "'" if looks_typed else None
    return dumper.represent_scalar(f"{STANDARD_TAG}str", text, style)


_Dumper.add_representer(str, _represent_text)
