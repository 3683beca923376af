"""Opens trace sources: files, folders, archives, compressed files and pipes."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any

from memory.errors import RefusedError
from memory.formats.text import CHUNK_BYTES, decode_chunks

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

FILE_KINDS = ".json, .jsonl, .ndjson, .traj or .eval"

_NAME = re.compile(r".*\.(json|jsonl|ndjson|traj|eval)(\.gz|\.zst)?", re.IGNORECASE | re.DOTALL)
# What Claude Code keeps beside its logs.
_SIDE_FILE = re.compile(
    r"(^|/)(sessions-index\.json|agent-[^/]*\.meta\.json|tool-results/[^/]*"
    r"|workflows/wf_[^/]*(\.json|/journal\.jsonl))$"
)
_DAMAGE_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError, zipfile.BadZipFile)


def files_in(folder: Path) -> list[Path]:
    """The trace files under a folder, in a stable order."""
    return sorted(path for path in folder.rglob("*") if _is_trace_file(path.relative_to(folder)) and not path.is_dir())


def sources_in(stream: IO[bytes]) -> Iterator[tuple[str, "Source"]]:
    """A file itself, with no name, or each trace file in a zip archive. An Inspect .eval log is one of those."""
    try:
        buffered = io.BufferedReader(_FullReads(stream), CHUNK_BYTES)
        if not buffered.peek(4).startswith(b"PK\x03\x04"):
            yield "", Source(buffered)
            return
        # An archive's index is at its end, and a pipe cannot seek.
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(buffered, copy)
            with zipfile.ZipFile(copy) as archive:
                for name in _members(archive.namelist()):
                    with archive.open(name) as member:
                        yield name, Source(member)
    except (*_DAMAGE_ERRORS, RuntimeError, ValueError):
        raise RefusedError("The zip archive is damaged, cut short or encrypted.") from None
    except OSError as error:
        raise RefusedError(f"It cannot be read: {error.strerror or error}.") from None


def _is_trace_file(path: PurePath) -> bool:
    is_hidden = any(part.startswith(".") for part in path.parts)
    return bool(_NAME.fullmatch(path.name)) and not is_hidden and not _SIDE_FILE.search(path.as_posix())


def _members(names: list[str]) -> list[str]:
    if "_journal/start.json" in names:
        names = [name for name in names if name.startswith("samples/")]  # The rest of an Inspect log sums these up.
    if members := sorted({name for name in names if _is_trace_file(PurePath(name))}):
        return members
    raise RefusedError(f"The archive holds no samples, and no {FILE_KINDS} file.")


class Source:
    """A stream as chunks of text. If it fails part of the way, the chunks end and `error` says why."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.error = ""
        self.starts_as_json = False

    def chunks(self) -> Iterator[str]:
        chunks = decode_chunks(self._unpacked())
        start = next(chunks, "")
        self.starts_as_json = bool(re.match(r"\s*[{\[]", start))
        yield start
        yield from chunks

    def _unpacked(self) -> Iterator[bytes]:
        compression = "zip"
        try:
            buffered = io.BufferedReader(_FullReads(self._stream), CHUNK_BYTES)
            stream: io.BufferedIOBase = buffered
            if buffered.peek(4).startswith(b"\x1f\x8b"):
                stream, compression = gzip.GzipFile(fileobj=buffered), "gzip"
            elif buffered.peek(4).startswith(b"\x28\xb5\x2f\xfd"):
                stream, compression = zstd.ZstdFile(buffered), "zstd"
            while data := stream.read1(CHUNK_BYTES):
                yield data
        except _DAMAGE_ERRORS:
            self.error = f"The {compression} data is damaged or cut short."
        except OSError as error:
            self.error = f"It cannot be read: {error.strerror or error}."


class _FullReads(io.RawIOBase):
    """Gives any object with `read` the interface that buffering needs, and joins a pipe's short reads."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = 0
        while size < len(buffer) and (data := self._stream.read(len(buffer) - size)):
            buffer[size : size + len(data)] = data
            size += len(data)
        return size
