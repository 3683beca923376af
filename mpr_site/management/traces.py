"""What the commands that read trace files share."""

import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from memory.episodes.records import EpisodeRecord, Rejected
from memory.errors import RefusedError
from memory.formats.times import parse_time
from memory.readers import read_path, read_stream


def add_trace_flags(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder, or - for standard input")
    parser.add_argument("--now", type=_time, metavar="TIME", help="the clock under which they ran")


def read_traces(files: list[str]) -> Iterator[EpisodeRecord | Rejected]:
    for name in files:
        yield from read_stream(sys.stdin.buffer, "standard input") if name == "-" else read_path(Path(name))


def _time(text: str) -> datetime:
    try:
        return parse_time(text)
    except RefusedError as error:
        raise ArgumentTypeError(error.message) from None
