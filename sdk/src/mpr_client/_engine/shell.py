"""The simple commands in a line of Bash, each as its words. Nothing is run or expanded.

The grammar is tree-sitter's, which is made for editors and reads some lines otherwise than Bash without reporting an
error. Wherever its tree shows that, the line is unknown.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import count, dropwhile, pairwise
from typing import Any, NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from .facts import Evaluation
from .values import UnknownError, wrong_type

MAX_CHARACTERS = 100_000
MAX_SUBSTITUTION_DEPTH = 16
# On some malformed lines the parser's time is quadratic: in the number of `|` and `&`, or in text that it reads again.
_MAX_OPERATORS = 2_000
_MAX_READS = 40_000
_BYTES_PER_READ = 256
_MAX_PARSES = 8
_STEPS_TO_PARSE = 100

_BASH = Language(tree_sitter_bash.language())
# The grammar's scanner crashes on some high code points. To Bash, whatever is not ASCII is part of a word.
_AS_ASCII = bytes(range(128)) + b"_" * 128
_COMMANDS = ("command", "declaration_command", "unset_command")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_EXPANSIONS = (*_SUBSTITUTIONS, "expansion", "simple_expansion", "arithmetic_expansion", "array")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_CHAINS = ("redirected_statement", "pipeline", "list", "negated_command")
_NEVER_EXPANDED = ("raw_string", "ansi_c_string", "comment", "heredoc_start", "heredoc_end")
_RESERVED = frozenset(
    {"!", "{", "}", "[[", "]]", "if", "then", "elif", "else", "fi", "for", "select", "while", "until", "do", "done"}
    | {"case", "esac", "function", "coproc"}
)

_CONTINUATION = b"\\\n"
_ESCAPE = re.compile(rb"\\(?:\n|(.))", re.DOTALL)
_ESCAPE_IN_QUOTES = re.compile(rb'\\(?:\n|([$`"\\]))')
_ANSI_ESCAPE = re.compile(rb"\\(?:x([0-9A-Fa-f]{1,2})|([0-7]{1,3})|(.))", re.DOTALL)
_ANSI_LETTERS = dict(zip(b"abeEfnrtv\\'\"?", b"\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_SUBSTITUTION_MARK = re.compile(rb"`|\$\(")
_WORD_END = re.compile(rb"[ \t\n;&|<>()'\"]")
_LINE_END = re.compile(rb"(?:[ \t]+#.*|[ \t\r]*)\n")
_ESCAPED_BLANK = re.compile(rb"(?:[ \t]|\\\n)*+\\[ \t\r]")
# The grammar leaves out the dash of `python - <<EOF`.
_LOST_DASH = re.compile(rb"[ \t]+-[ \t]+")
# What may stand before a command's name: an assignment, or the reserved word `time` and its option.
_PREFIX = re.compile(rb"[A-Za-z_]\w*\+?=|(?:time|-p)\Z")


class _Word(NamedTuple):
    written: bytes
    value: bytes


class _MisreadError(Exception):
    """The tree is not what Bash would make of the line."""


def commands(run: Evaluation, text: Any) -> list[list[str]]:
    if type(text) is not str:
        raise wrong_type(text, "text")
    if len(text) > MAX_CHARACTERS:
        raise UnknownError(f"a shell line of more than {MAX_CHARACTERS:,} characters is not read")
    run.charge(_STEPS_TO_PARSE + len(text))
    if (found := parse_commands(text)) is None:
        raise UnknownError("it cannot be parsed as a shell line; write it more simply")
    return found


@lru_cache(maxsize=16)
def parse_commands(text: str) -> list[list[str]] | None:
    """The commands in the order in which they start, or None. Cached, since each of a tool's rules asks for them."""
    try:
        source = text.encode()
        _require(len(text) <= MAX_CHARACTERS and "\0" not in text)
        _require(source.count(b"|") + source.count(b"&") <= _MAX_OPERATORS)
        for _ in range(_MAX_PARSES):
            root = _tree_of(source)
            if not (ends := _lost_line_ends(root, source)):
                _require(not root.has_error)
                return _Line(source).commands(root)
            source = b";".join(source[start:end] for start, end in pairwise([0, *ends, len(source)]))
    except (_MisreadError, UnicodeError):
        pass
    return None


def _tree_of(source: bytes) -> Node:
    plain, reads = source.translate(_AS_ASCII), count()

    def read(offset: int, _point: object) -> bytes:
        return plain[offset : offset + _BYTES_PER_READ] if next(reads) < _MAX_READS else b""

    root = Parser(_BASH).parse(read).root_node
    _require(next(reads) <= _MAX_READS)
    return root


def _lost_line_ends(root: Node, source: bytes) -> list[int]:
    """Where a command runs on into the next line, as after a pipeline of three, and so needs a `;`."""
    ends = []
    waiting = [root] if b"\n" in source else []
    while waiting:
        node = waiting.pop()
        waiting += node.children
        if node.type in _COMMANDS or node.type == "file_redirect":
            parts = [child for child in node.children if child.type != "comment"]
            ends += [part.end_byte for part in parts[:-1] if _LINE_END.match(source, part.end_byte)]
    return sorted(ends)


class _Line:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._redirects: dict[Node, list[Node]] = {}
        """For each simple command, the redirections that follow it."""

    def commands(self, root: Node) -> list[list[str]]:
        found = []
        for node in self._walk(root):
            if node.type == "redirected_statement":
                self._attach_redirects(node)
            elif _is_command(node):
                found.append(self._words([*_parts_of(node), *self._redirects.pop(node, ())]))
        return [words for words in found if words]

    def _walk(self, root: Node) -> Iterator[Node]:
        """Each node before its children, having checked that it hides no command."""
        waiting = [(root, 0)]
        while waiting:
            node, depth = waiting.pop()
            kind = node.type
            if kind == "expansion":
                # Within double quotes, single ones do not keep `${name:-'$(command)'}` from running it.
                quoted = (child for child in node.children if child.type in ("raw_string", "concatenation"))
                _require(not any(_SUBSTITUTION_MARK.search(self._text(child)) for child in quoted))
            if kind in _NEVER_EXPANDED or (kind == "heredoc_body" and self._is_quoted(node)):
                continue
            _require(kind != "``" and depth <= MAX_SUBSTITUTION_DEPTH)
            if kind == "command_substitution" and (text := self._text(node)).startswith(b"`"):
                _require(b"\\" not in text and text.count(b"`") == 2)
            children = node.children
            if kind == "heredoc_body" or (node.is_named and not children):
                _require(not any(_SUBSTITUTION_MARK.search(_ESCAPE.sub(b"_", gap)) for gap in self._gaps(node)))
            yield node
            waiting += [(child, depth + (kind in _SUBSTITUTIONS)) for child in reversed(children)]

    def _is_quoted(self, body: Node) -> bool:
        """Whether a here-document's delimiter is, so that nothing in it is expanded."""
        start = next(child for child in (body.parent or body).children if child.type == "heredoc_start")
        return any(mark in self._text(start) for mark in b"'\"\\")

    def _attach_redirects(self, statement: Node) -> None:
        """The grammar puts them on a whole pipeline or list, and takes the words that follow one for its targets."""
        redirects = [child for child in statement.children if child.type in _REDIRECTS]
        last = statement.child_by_field_name("body")
        while last and last.type in _CHAINS:
            last = last.child_by_field_name("body") if last.type == "redirected_statement" else last.children[-1]
        if last and _is_command(last):
            self._redirects[last] = redirects + self._redirects.get(last, [])
        else:
            _require(not any(is_word for _, is_word in _pieces(redirects)))

    def _words(self, parts: list[Node]) -> list[str]:
        """Pieces with no blank between them are one word, though the grammar may have parted them."""
        words: list[_Word] = []
        end, follows_word = parts[0].start_byte, False
        for piece, is_word in _pieces(parts):
            gap = self._source[end : piece.start_byte].replace(_CONTINUATION, b"")
            if _LOST_DASH.fullmatch(gap):
                words.append(_Word(b"-", b"-"))
            else:
                _require(not gap.strip(b" \t"))
            if is_word:
                written, value = words.pop() if follows_word and not gap else (b"", b"")
                _require(bool(gap) or follows_word or piece == parts[0])
                words.append(_Word(written + self._text(piece), value + self._unquoted(piece)))
            elif follows_word and not gap:
                _require(not words[-1].written.isdigit())
            end, follows_word = piece.end_byte, is_word
        _require(not _ESCAPED_BLANK.match(self._source, end))
        named = list(dropwhile(lambda word: _PREFIX.match(word.written), words))
        _require(not named or named[0].written.decode() not in _RESERVED)
        return [word.value.decode() for word in named]

    def _unquoted(self, piece: Node) -> bytes:
        """A word without its quotes and escapes. An expansion stays as it is written."""
        kept: list[bytes] = []
        waiting = [piece]
        while waiting:
            node = waiting.pop()
            kind, text = node.type, self._text(node)
            if kind in _EXPANSIONS:
                kept.append(text)
            elif kind == "raw_string":
                kept.append(text[1:-1])
            elif kind == "ansi_c_string":
                kept.append(_ANSI_ESCAPE.sub(_ansi_character, text[2:-1]))
            elif kind == "string":
                kept.append(self._in_double_quotes(node))
            elif node.children:
                _require(not any(self._gaps(node)))
                waiting += reversed(node.children)
            elif not (kind == "$" and self._source.startswith(b'"', node.end_byte)):
                _require(not _WORD_END.search(_ESCAPE.sub(b"_", text)))
                kept.append(_ESCAPE.sub(rb"\1", text))
        return b"".join(kept)

    def _in_double_quotes(self, string: Node) -> bytes:
        kept, start = [], string.start_byte + 1
        for child in string.children:
            if child.type in _EXPANSIONS:
                kept += [_ESCAPE_IN_QUOTES.sub(rb"\1", self._source[start : child.start_byte]), self._text(child)]
                start = child.end_byte
        return b"".join([*kept, _ESCAPE_IN_QUOTES.sub(rb"\1", self._source[start : string.end_byte - 1])])

    def _gaps(self, node: Node) -> list[bytes]:
        """The parts of a node's text that belong to none of its children."""
        inner = (end for child in node.children for end in (child.start_byte, child.end_byte))
        return [self._source[start:end] for start, end in pairwise([node.start_byte, *inner, node.end_byte])][::2]

    def _text(self, node: Node) -> bytes:
        return self._source[node.start_byte : node.end_byte]


def _is_command(node: Node) -> bool:
    return node.type in _COMMANDS or (node.type == "test_command" and node.children[0].type == "[")


def _parts_of(command: Node) -> Iterator[Node]:
    """Its children, with the operands and operators of a `[ ... ]` laid flat."""
    waiting = command.children[::-1]
    while waiting:
        if (node := waiting.pop()).type in ("unary_expression", "binary_expression"):
            waiting += reversed(node.children)
        else:
            yield node


def _pieces(parts: list[Node]) -> Iterator[tuple[Node, bool]]:
    """What stands on the command's line, each with whether it is of a word, rather than of a redirection."""
    for part in parts:
        if part.type not in _REDIRECTS:
            yield part, True
            continue
        has_target = False
        for place, child in enumerate(part.children):
            if child.type in _REDIRECTS:
                yield from _pieces([child])
            elif not has_target:
                yield child, False
                has_target = child.type in ("<&-", ">&-") or (child.is_named and child.type != "file_descriptor")
            elif part.field_name_for_child(place) in ("destination", "argument"):
                yield child, True
            else:
                break


def _ansi_character(escape: re.Match[bytes]) -> bytes:
    hexadecimal, octal, letter = escape.groups()
    code = _ANSI_LETTERS.get(letter[0], 0) if letter else int(hexadecimal or octal, 16 if hexadecimal else 8)
    _require(0 < code < 256)
    return bytes([code])


def _require(holds: bool) -> None:
    if not holds:
        raise _MisreadError
