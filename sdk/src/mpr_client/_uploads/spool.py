"""Batches that wait on disk for the server. Processes may share a spool, since sending one twice adds nothing."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from mpr_client._process.files import write_private
from mpr_client._uploads.batches import Batch

SPOOL_BYTES = 256 * 1024 * 1024
BLOCK_BYTES = 4096
RECOUNT_SECONDS = 10.0

_NAME = re.compile(r"\d+-\w+-(?P<size>\d+)\.(?P<kind>decisions|episodes)")


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bytes = 0
        self._recount_at = 0.0

    def add(self, batch: Batch) -> None:
        """Raises OSError where the batch cannot be kept."""
        # After a long outage there are too many files to measure for each batch.
        if time.monotonic() >= self._recount_at:
            self._bytes = sum(map(_bytes_in, self.files()))
            self._recount_at = time.monotonic() + RECOUNT_SECONDS
        needed = max(len(batch.body), BLOCK_BYTES)
        if self._bytes + needed > SPOOL_BYTES:
            raise OSError(f"The spool in {self._folder} is full.")
        write_private(self._new_path(batch), batch.body)
        self._bytes += needed

    def files(self) -> list[Path]:
        """Oldest first."""
        try:
            return sorted(path for path in self._folder.iterdir() if _NAME.fullmatch(path.name))
        except OSError:
            return []

    def size(self) -> int:
        return sum(_kind_and_size(path)[1] for path in self.files())

    def read(self, path: Path) -> Batch | None:
        """None if another process has taken it."""
        try:
            return Batch(*_kind_and_size(path), path.read_bytes())
        except FileNotFoundError:
            return None

    def postpone(self, path: Path, batch: Batch) -> None:
        """Move it to the back, so that a batch on which the server always fails holds up no other."""
        with suppress(OSError):
            path.rename(self._new_path(batch))

    def _new_path(self, batch: Batch) -> Path:
        return self._folder / f"{time.time_ns()}-{os.urandom(4).hex()}-{batch.size}.{batch.kind}"


def _kind_and_size(path: Path) -> tuple[str, int]:
    return path.suffix.removeprefix("."), int(path.stem.rpartition("-")[2])


def _bytes_in(path: Path) -> int:
    try:
        return max(path.stat().st_size, BLOCK_BYTES)
    except FileNotFoundError:
        return 0
