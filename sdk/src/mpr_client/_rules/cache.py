"""Holds the bundle in use: fetches it, validates it, swaps it, and keeps a copy on disk."""

import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from mpr_client._process import lifecycle
from mpr_client._process.files import write_private
from mpr_client._rules.bundle import Bundle
from mpr_client._server.transport import Transport, TransportError, UnavailableError

log = logging.getLogger("mpr_client")


class BundleCache:
    def __init__(self, transport: Transport | None, copy: Path | None) -> None:
        self.bundle: Bundle | None = None
        self.error: str | None = None
        self.refreshed_at: datetime | None = None
        self.retry_after = 0.0
        self._transport = transport
        self._copy = copy
        self._unsaved: bytes | None = None
        self._save_error = ""
        self._lock = threading.Lock()
        lifecycle.after_fork.add(self._reset_lock)
        if copy:
            self._load(copy)

    def refresh(self) -> bool:
        """True if the bundle in use is now the server's. A failure leaves the last good bundle in place."""
        if self._transport is None:
            return False
        # One fetch at a time, or a slow reply could replace a newer one.
        with self._lock:
            try:
                self._fetch(self._transport)
            except (TransportError, ValueError) as error:
                self._report(error)
                return False
            finally:
                self._save()
            if self.error:
                log.info("The bundle is up to date again.")
            self.error, self.retry_after, self.refreshed_at = None, 0.0, datetime.now(UTC)
            return True

    def _reset_lock(self) -> None:
        self._lock = threading.Lock()

    def _fetch(self, transport: Transport) -> None:
        body = transport.fetch_bundle(self.bundle.digest if self.bundle else None)
        if body is None:
            if self.bundle is None:
                raise UnavailableError("The server sent no bundle.")
            return
        self.bundle = Bundle(body)
        self._unsaved = body

    def _save(self) -> None:
        """Write the bundle to disk. Each refresh tries again, since the server will not send this bundle twice."""
        if self._copy is None or self._unsaved is None:
            return
        try:
            write_private(self._copy, self._unsaved)
            self._unsaved, self._save_error = None, ""
        except OSError as error:
            with suppress(OSError):  # A restart must not take older rules for the last ones.
                self._copy.unlink()
            if self._save_error != (cause := error.strerror or str(error)):
                self._save_error = cause
                log.warning("The bundle cannot be kept on disk, so a restart in an outage has no rules: %s", error)

    def _load(self, copy: Path) -> None:
        try:
            self.bundle = Bundle(copy.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError) as error:
            log.warning("Ignoring %s. %s", copy, error)

    def _report(self, error: Exception) -> None:
        self.retry_after = error.retry_after if isinstance(error, UnavailableError) else 0.0
        if str(error) == self.error:
            return
        self.error = str(error)
        if self.bundle:
            log.warning("Checking with revision %s, which may be stale. %s", self.bundle.ruleset.revision, error)
        else:
            log.error("There is no bundle, so every call is denied. %s", error)
