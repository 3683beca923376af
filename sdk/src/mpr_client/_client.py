"""An agent's connection to one project."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from mpr_client._checks import snapshots
from mpr_client._checks.backend import NAME_CHARACTERS, Backend, http_transport
from mpr_client._checks.checker import Checker
from mpr_client._checks.hold_requests import checked_wait
from mpr_client._engine import to_json_value
from mpr_client._engine.times import in_utc
from mpr_client._episode import Episode
from mpr_client._process import lifecycle
from mpr_client._process.files import folder_for
from mpr_client._process.worker import Worker
from mpr_client._recording.transcript import Recording
from mpr_client._rules.advice import Rule
from mpr_client._rules.bundle import Bundle
from mpr_client._server.transport import Transport, base_of

UPLOAD_SECONDS = 1.0
FIRST_BUNDLE_SECONDS = 1.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """A client's health. The counts are of decisions and episodes together."""

    revision: int | None
    """None where there is no bundle, and so every call is denied."""
    refreshed_at: datetime | None
    """When the server last confirmed the bundle."""
    error: str | None
    """Why the last refresh or upload failed, if it did."""
    waiting: int
    spooled: int
    dropped: int


class Client:
    """Fetches a project's rules, keeps them fresh, and uploads what its episodes record. Make one for each process."""

    _refresher: Worker | None = None
    _uploader: Worker | None = None
    _closed = False

    def __init__(
        self,
        url: str,
        token: str,
        *,
        refresh_seconds: float = 10.0,
        cache_dir: str | os.PathLike[str] | None = None,
        wait_seconds: float = 0.0,
    ) -> None:
        """`wait_seconds` is how long a check waits for a person, where a rule asks for one."""
        if not (isinstance(url, str) and isinstance(token, str)):
            raise TypeError("The URL and the token must both be text.")
        if not 0 < refresh_seconds <= 86_400:
            raise ValueError("refresh_seconds must be above 0, and at most a day.")
        url, token = url.strip(), token.strip()
        transport = http_transport(url, token)
        self._backend = Backend(transport, folder_for(base_of(url), token, cache_dir), checked_wait(wait_seconds))
        self.refresh()
        self._start_workers(refresh_seconds)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """A client with no server, for a saved bundle. It uploads nothing."""
        backend = Backend()
        try:
            backend.cache.bundle = Bundle(Path(path).read_bytes())
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        return cls._without_threads(backend)

    @classmethod
    def _without_threads(cls, backend: Backend) -> Self:
        client = super().__new__(cls)
        client._backend = backend
        return client

    def _start_workers(self, refresh_seconds: float) -> None:
        cache, outbox = self._backend.cache, self._backend.outbox

        def pause() -> float:
            seconds = refresh_seconds if cache.bundle else min(refresh_seconds, FIRST_BUNDLE_SECONDS)
            return max(seconds, cache.retry_after)

        assert outbox
        # Through `self.refresh`, the thread keeps this client alive until it is closed.
        self._refresher = Worker("mpr-refresh", self.refresh, pause)
        self._uploader = Worker("mpr-upload", outbox.send, lambda: UPLOAD_SECONDS)
        outbox.wake = self._uploader.wake
        lifecycle.call_at_exit(self.close)

    def episode(
        self,
        task: str = "",
        *,
        run: str = "",
        trial: int | None = None,
        external_id: str | None = None,
        context: Mapping[str, Any] | None = None,
        now: datetime | None = None,
        tools: Sequence[Mapping[str, Any]] = (),
        metadata: Mapping[str, Any] | None = None,
        new_conversation: bool = False,
    ) -> Episode:
        """Start an episode. Constraints read `context`, and read `now` in place of the real clock if it is given.

        `new_conversation` says that nothing came before it, for an adapter that cannot find that out.
        """
        names = {"task": _name(task), "run": _name(run), "external_id": str(external_id or os.urandom(16).hex())}
        for field, name in names.items():
            if len(name) > NAME_CHARACTERS:
                raise ValueError(f"The {field} is longer than {NAME_CHARACTERS} characters.")
        if not (trial is None or (isinstance(trial, int) and 0 <= trial < 2**31)):
            raise ValueError(f"The trial must be a whole number from 0, not {trial!r}.")
        if not (now is None or isinstance(now, datetime)):
            raise TypeError(f"now must be a datetime, not {type(now).__name__}.")
        now = in_utc(now) if now else None
        fields = {
            **names,
            "trial": trial,
            "now": now or datetime.now(UTC),
            "context": dict(context or {}),
            "tools": list(tools),
            "metadata": dict(metadata or {}),
            "bundle_revision": self._backend.revision,
            "retrieved": [],
        }
        recording = Recording(to_json_value({key: value for key, value in fields.items() if value is not None}))
        return self._open(Checker(self._backend, recording, now, is_new=new_conversation))

    def restore(self, saved: str | bytes) -> Episode:
        """Go on with an episode from the text that `Episode.save` gave, in this process or another."""
        return self._open(snapshots.restore(self._backend, saved))

    def _open(self, checker: Checker) -> Episode:
        if self._closed:
            raise RuntimeError("This client is closed.")
        return Episode(checker)

    @property
    def rules(self) -> list[Rule]:
        """The bundle's rules that have not expired."""
        bundle = self._backend.cache.bundle
        return bundle.active_rules() if bundle else []

    def search(self, query: str, *, tool: str | None = None, limit: int = 5) -> list[Rule]:
        """The rules that fit a situation, best first: from the server, or from the bundle when it cannot answer."""
        return self._backend.search(query, tool, limit)

    @property
    def status(self) -> Status:
        cache, outbox = self._backend.cache, self._backend.outbox
        return Status(
            revision=self._backend.revision,
            refreshed_at=cache.refreshed_at,
            error=cache.error or (outbox.error if outbox else None),
            waiting=outbox.waiting() if outbox else 0,
            spooled=outbox.spooled() if outbox else 0,
            dropped=outbox.dropped if outbox else 0,
        )

    def refresh(self) -> bool:
        """Ask for the bundle now. True if the one in use is then the server's."""
        return self._backend.cache.refresh()

    def flush(self, timeout: float = 10.0) -> bool:
        """Upload now. True if nothing is left waiting or spooled, and nothing was dropped meanwhile."""
        outbox = self._backend.outbox
        if outbox is None:
            return True
        dropped = outbox.dropped
        outbox.end_backoff()
        if self._uploader:
            self._uploader.run_and_wait(timeout)
        else:
            outbox.send()
        return not (outbox.waiting() or outbox.spooled() or outbox.dropped > dropped)

    def close(self, timeout: float = 5.0) -> None:
        """Finish open episodes, upload for up to `timeout` seconds, and spool the rest. Runs at exit."""
        if self._closed:
            return
        self._closed = True
        self._backend.on_close.run()
        self.flush(timeout)
        for worker in (self._refresher, self._uploader):
            if worker:
                worker.stop()
        self._refresher = self._uploader = None
        if self._backend.outbox:
            self._backend.outbox.spool_the_rest()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        import asyncio  # Slow to import, and already loaded wherever this runs.

        await asyncio.to_thread(self.close)


class InternalClient(Client):
    """A client for MPR's own commands and agent loop, which need more of it than is public."""

    @classmethod
    def in_process(cls, transport: Transport) -> Self:
        """A client with no threads and no files, so the caller must `refresh` and `flush`."""
        client = cls._without_threads(Backend(transport))
        client.refresh()
        return client

    @property
    def backend(self) -> Backend:
        return self._backend


def _name(value: object) -> str:
    return "" if value is None else str(value)
