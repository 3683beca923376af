"""Reads JSON values one at a time from text of any length, in bounded memory."""

import json
import re
from collections.abc import Iterator
from typing import Any

from memory import limits
from memory.errors import RefusedError, TooLargeError
from memory.formats.json_values import TOO_DEEP, TOO_MANY_DIGITS, check_depth, describe_json_error

TOO_LARGE = f"The record is larger than the limit of {limits.EPISODE_BYTES // limits.MEGABYTE} MB."
CUT_SHORT = "The JSON ends too early: the file is cut short."

_DECODER = json.JSONDecoder()
# A byte order mark in the middle is left by joining files; U+001E starts a record in a JSON text sequence.
_SPACE = re.compile(r"[ \t\r\n\ufeff\x1e]*")
_TO_NEXT_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\\n]++|\\.)*+")*+')
_TO_END_OF_STRING = re.compile(r'(?:[^"\\\n]++|\\.)*+')
_OPENINGS = re.compile(r"[\[{]+")
_CLOSINGS = re.compile(r"[\]}]+")
_TO_END_OF_WORD = re.compile(r"[^,\]}\n]*")
# A failure this near the end of the text may only be a number, a word or an escape that the next chunk completes.
_LONGEST_TOKEN = 32


class BrokenJsonError(RefusedError):
    """The text is not JSON, so where the value ends is unknown."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class Scanner:
    """A position in a stream of text. What lies before `mark()` is forgotten as more is read."""

    def __init__(self, chunks: Iterator[str], first_line: int = 1) -> None:
        self._chunks = chunks
        self._text = ""
        self._at = 0
        self._mark = 0
        self._ended = False
        self._line = first_line
        self._column = 1

    def mark(self) -> tuple[int, int]:
        """Discard the text before the next value, and return that value's line and column."""
        self.peek()
        self._release()
        return self._line, self._column

    def rewind(self) -> None:
        self._at = self._mark

    def held(self) -> int:
        """How many characters have been read since the mark."""
        return self._at - self._mark

    def is_on_own_line(self) -> bool:
        """Whether the marked value starts a line and an object starts the next, as in JSON Lines."""
        end = self._text.find("\n", self._mark)
        return self._column == 1 and end >= 0 and self._text.startswith("{", end + 1)

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        if self._at < len(self._text) and "!" <= (character := self._text[self._at]) <= "~":
            return character
        while True:
            self._run_over(_SPACE)
            if self._at < len(self._text):
                return self._text[self._at]
            if self.held() > limits.EPISODE_BYTES:
                self._release()
            if not self._read_more():
                return ""

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def expect(self, character: str) -> None:
        if not self.take(character):
            raise self._broken(f"Expecting {character!r}", self._at)

    def value(self, *, within: int = limits.EPISODE_BYTES) -> Any:
        """Read one value, of about `within` characters at most. On a refusal the position stays at its start."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if self._ended or not unfinished:
                    position = len(self._text) if error.msg.startswith("Unterminated") else error.pos
                    raise self._broken(error.msg, position) from None
            except RecursionError:
                raise TooLargeError(TOO_DEEP) from None
            except ValueError:
                raise TooLargeError(TOO_MANY_DIGITS) from None
            else:
                if self._ended or not isinstance(value, int | float) or end < len(self._text) - _LONGEST_TOKEN:
                    self._check_size(self._at, end)
                    check_depth(value)
                    self._at = end
                    return value
            available = len(self._text) - self._at
            if available > within:
                raise TooLargeError(TOO_LARGE)
            self._read_more(min(available * 3, within - available))

    def skip_value(self) -> bool:
        """Pass over a value by its brackets alone, keeping none of it. False if the text ends first."""
        opening = self.peek()
        if opening == '"':
            return self._skip_string()
        if opening not in ("[", "{"):
            self._at += bool(opening)
            return bool(self._skip(_TO_END_OF_WORD))
        depth = 0
        while character := self._skip(_TO_NEXT_BRACKET):
            if character == '"':
                self._skip_string()
                continue
            start = self._at
            if character in "[{":
                self._run_over(_OPENINGS)
                depth += self._at - start
            else:
                self._run_over(_CLOSINGS)
                self._at = min(self._at, start + depth)
                depth -= self._at - start
            if depth == 0:
                return True
        return False

    def skip_to(self, pattern: str) -> bool:
        """Move to the end of the next match of a short pattern. False if the text ends first."""
        search = re.compile(pattern).search
        while not (match := search(self._text, self._at)):
            self._at = max(self._at, len(self._text) - 1024)
            self._release()
            if not self._read_more():
                self._at = len(self._text)
                return False
        self._at = match.end()
        return True

    def _skip_string(self) -> bool:
        self._at += 1
        while (character := self._skip(_TO_END_OF_STRING)) == "\\":
            if self._at + 1 < len(self._text) or not self._read_more():
                self._at += 1
        self._at += bool(character)
        return bool(character)

    def _skip(self, pattern: re.Pattern[str]) -> str:
        """Pass over what a pattern matches, across chunks, and give the character that stopped it."""
        while True:
            self._run_over(pattern)
            if self._at < len(self._text):
                return self._text[self._at]
            self._release()
            if not self._read_more():
                return ""

    def _run_over(self, pattern: re.Pattern[str]) -> None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()

    def _release(self) -> None:
        self._line, self._column = self._place(self._at)
        self._mark = self._at

    def _place(self, position: int) -> tuple[int, int]:
        last_break = self._text.rfind("\n", self._mark, position)
        if last_break < 0:
            return self._line, self._column + position - self._mark
        return self._line + self._text.count("\n", self._mark, last_break + 1), position - last_break

    def _read_more(self, wanted: int = 0) -> bool:
        pieces = []
        for chunk in self._chunks:
            pieces.append(chunk)
            wanted -= len(chunk)
            if wanted < 0:
                break
        else:
            self._ended = True
        self._text = "".join([self._text[self._mark :], *pieces])
        self._at -= self._mark
        self._mark = 0
        return any(pieces)

    def _check_size(self, start: int, end: int) -> None:
        size = end - start
        if limits.EPISODE_BYTES / 4 < size <= limits.EPISODE_BYTES and not self._text.isascii():
            size = len(self._text[start:end].encode("utf-8", "surrogatepass"))
        if size > limits.EPISODE_BYTES:
            raise TooLargeError(TOO_LARGE)

    def _broken(self, cause: str, position: int) -> BrokenJsonError:
        line, column = self._place(position)
        at_end = self._ended and position >= len(self._text)
        return BrokenJsonError(CUT_SHORT if at_end else describe_json_error(cause, line, column), line)
