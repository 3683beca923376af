"""Reads episodes from files and request bodies, in any known format."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from memory.episodes.records import EpisodeRecord, Rejected
from memory.errors import RefusedError, TooLargeError
from memory.formats.json_stream import Scanner
from memory.formats.json_values import check_depth
from memory.readers import dialects
from memory.readers.formats import KNOWN_FORMATS, is_episode_part, read_files
from memory.readers.sections import standalone_records
from memory.readers.sources import FILE_KINDS, Source, files_in, sources_in
from memory.readers.splitter import Items, join_messages, split_text, split_value

__all__ = ["is_batch", "read_batch", "read_document", "read_path", "read_section", "read_stream"]

BATCH_EPISODES = 1000


def read_path(path: Path) -> Iterator[EpisodeRecord | Rejected]:
    """The episodes of a file, or of the JSON files under a folder, over which a trace may be spread."""
    return _with_sources(_path_files(path))


def read_stream(stream: BinaryIO, name: str) -> Iterator[EpisodeRecord | Rejected]:
    """The episodes of one file, which is read once and need not be seekable."""
    return _with_sources(_stream_files(stream, name))


def read_section(stream: BinaryIO, name: str, first_line: int) -> Iterator[EpisodeRecord | Rejected]:
    """The episodes of one of the sections that `sections.cut` made. It may raise `sections.NeedsWholeFileError`."""
    return _with_sources([standalone_records(split_text(Scanner(Source(stream).chunks(), first_line), name))])


def read_document(value: object) -> list[EpisodeRecord]:
    """The episodes of one parsed body. The first error refuses them all."""
    records = []
    for _, result in read_files([split_value(value, "body")], strict=True):
        if isinstance(result, RefusedError):
            raise result
        records.append(result)
    if not records:
        raise RefusedError("The body holds no episodes.", field="messages")
    return records


def is_batch(value: object) -> bool:
    """Whether a body is an array of episodes, and not of one episode's messages or spans."""
    if not isinstance(value, list) or dialects.is_conversation(value):
        return False
    first = next(split_value(value[:1], "body"), None)
    return first is None or isinstance(first, Rejected) or not is_episode_part(first.value)


def read_batch(value: object) -> list[EpisodeRecord | Rejected]:
    """The episodes of one parsed body, with each bad one rejected by its place, such as "episode 3"."""
    results = list(islice(read_files([_within_depth(value)], strict=True), BATCH_EPISODES + 1))
    if len(results) > BATCH_EPISODES:
        raise TooLargeError(f"One request takes up to {BATCH_EPISODES:,} episodes.", field="body")
    return [
        Rejected(where.replace("body, record", "episode"), each.message) if isinstance(each, RefusedError) else each
        for where, each in results
    ]


def _within_depth(body: object) -> Items:
    """The records of a body. In a batch, an episode that is nested too deep is rejected alone."""
    if not (isinstance(body, list) and all(isinstance(record, dict) for record in body) and is_batch(body)):
        check_depth(body, field="body")
        yield from split_value(body, "body")
        return
    for place, record in enumerate(body, 1):
        try:
            check_depth(record)
            yield from split_value(record, f"body, record {place}")
        except TooLargeError as error:
            yield Rejected(f"body, record {place}", error.message)


def _with_sources(files: Iterable[Items]) -> Iterator[EpisodeRecord | Rejected]:
    for where, result in read_files(files):
        if isinstance(result, RefusedError):
            yield Rejected(where, result.message)
        else:
            result.metadata["source"] = where
            yield result


def _path_files(path: Path) -> Iterator[Items]:
    files = files_in(path) if path.is_dir() else [path]
    if not files:
        yield iter([Rejected(str(path), f"The folder holds no {FILE_KINDS} file.")])
    for file in files:
        try:
            stream = file.open("rb")
        except OSError as error:
            yield iter([Rejected(str(file), f"It cannot be read: {error.strerror}.")])
            continue
        with stream:
            yield from _stream_files(stream, file.name if file == path else str(file.relative_to(path.parent)))


def _stream_files(stream: BinaryIO, name: str) -> Iterator[Items]:
    """The records of a file, or of each file in an archive."""
    try:
        for member, source in sources_in(stream):
            yield _source_items(source, f"{name}/{member}" if member else name)
    except RefusedError as error:
        yield iter([Rejected(name, error.message)])


def _source_items(source: Source, name: str) -> Items:
    items = join_messages(split_text(Scanner(source.chunks()), name), name)
    first = next(items, None)
    if isinstance(first, Rejected) and not source.starts_as_json:
        first = Rejected(first.where, f"{first.reason} {KNOWN_FORMATS}")
    if first:
        yield first
        yield from items
    if source.error or not first:
        yield Rejected(name, source.error or f"The file holds no episodes. {KNOWN_FORMATS}")
