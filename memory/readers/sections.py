"""Cuts JSON Lines into sections that can be read apart from each other, without parsing it."""

import re
from collections.abc import Iterable, Iterator

from memory.readers.formats import is_standalone
from memory.readers.splitter import Item, Items

_STARTS_AS_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
# Inside a value there would be a comma between the two, and inside a string no line can end.
_BETWEEN_RECORDS = re.compile(rb"\}\r?\n(?=\{)")


class NeedsWholeFileError(Exception):
    """The lines are spans, single messages or logged requests, so an episode may go on in another section."""


def cut(chunks: Iterable[bytes], size: int) -> Iterator[tuple[bytes, int | None]]:
    """The same bytes, in chunks. One that starts a section, of `size` bytes or more, comes with its line's number.

    Anything but JSON objects in UTF-8, such as an array or gzip, is one section.
    """
    chunks = iter(chunks)
    first = next(chunks, b"")
    can_be_cut = _STARTS_AS_OBJECT.match(first)
    yield first, 1
    line, length = 1 + first.count(b"\n"), len(first)
    for chunk in chunks:
        if can_be_cut and length >= size and (boundary := _BETWEEN_RECORDS.search(chunk)):
            end, start = chunk[: boundary.end()], chunk[boundary.end() :]
            yield end, None
            yield start, line + end.count(b"\n")
            length = len(start)
        else:
            yield chunk, None
            length += len(chunk)
        line += chunk.count(b"\n")


def standalone_records(items: Items) -> Items:
    """The same items, up to one that needs the rest of the file, for which it raises NeedsWholeFileError."""
    for item in items:
        if isinstance(item, Item) and not is_standalone(item.value):
            raise NeedsWholeFileError
        yield item
