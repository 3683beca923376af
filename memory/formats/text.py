"""Decodes the bytes of users' files and requests. chardet names the encoding."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

CHUNK_BYTES = 256 * 1024

# Each further candidate is one more way to misread a short file.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1251", "cp932", "gb18030", "cp949", "big5"),
)
# chardet scores only this much, which a system prompt alone can fill, so long runs of ASCII are shortened for it.
_SAMPLE_BYTES = 16 * 1024
_LONG_ASCII_RUN = re.compile(rb"(?<![\t-~])([\t-~]{32})(?:[\t-~]{64})++")
_SAMPLED_CHUNKS = 4


def decode_chunks(chunks: Iterable[bytes]) -> Iterator[str]:
    """The text of a stream, in bounded memory. A byte that its encoding lacks becomes U+FFFD."""
    chunks = iter(chunks)
    for chunk in chunks:
        # ASCII reads the same in every candidate but UTF-16 and UTF-32, so the choice waits for the first other byte.
        if chunk.isascii() and b"\0" not in chunk[:4]:
            yield chunk.decode("ascii")
            continue
        import chardet  # Slow to import, and ASCII does not need it.

        start = b"".join([chunk, *islice(chunks, _SAMPLED_CHUNKS - 1)])
        sample = _LONG_ASCII_RUN.sub(rb"\1", start)
        found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS, prefer_superset=True)
        yield from codecs.iterdecode(chain([start], chunks), found["encoding"] or "utf-8", "replace")


def decode_text(data: bytes) -> str:
    """The text of a file, with every line ending as a line feed."""
    chunks = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
    return "".join(decode_chunks(chunks)).replace("\r\n", "\n").replace("\r", "\n")
