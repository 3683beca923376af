"""An agent's connection to one project."""

import logging
import os
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from mpr_client import _lifecycle, _snapshots
from mpr_client._bundle import Bundle, in_utc
from mpr_client._cache import BundleCache
from mpr_client._checker import Checker
from mpr_client._engine import Decision, Facts, Lookup, joined, to_json_value
from mpr_client._episode import Episode
from mpr_client._holds import Holds, checked_wait
from mpr_client._lazy import lazy
from mpr_client._outbox import Outbox
from mpr_client._recorder import RecordedCall, Recording
from mpr_client._rules import Rule, as_advice
from mpr_client._spool import Spool
from mpr_client._storage import folder_for
from mpr_client._transport import Transport, TransportError, UnavailableError, base_of
from mpr_client._worker import Worker

UPLOAD_SECONDS = 1.0
FIRST_BUNDLE_SECONDS = 1.0
SEARCH_REST_SECONDS = 10.0
SEARCH_LIMIT = 200
NAME_CHARACTERS = 255

log = logging.getLogger("mpr_client")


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
        self._assemble(_over_http(url, token), folder_for(base_of(url), token, cache_dir), checked_wait(wait_seconds))
        self._cache.refresh()
        self._start_workers(refresh_seconds)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """A client with no server, for a saved bundle. It uploads nothing."""
        client = cls.__new__(cls)
        client._assemble(None, None)
        try:
            client._cache.bundle = Bundle(Path(path).read_bytes())
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        return client

    @classmethod
    def _in_process(cls, transport: Transport) -> Self:
        """For the server's own agent loop: no threads and no files, so the caller must `refresh` and `flush`."""
        client = cls.__new__(cls)
        client._assemble(transport, None)
        client._cache.refresh()
        return client

    @classmethod
    def _from_cache(cls, url: str, token: str) -> Self:
        """For a process that handles one event: the bundle on disk, with no thread and no request until one is due."""
        client = cls.__new__(cls)
        client._assemble(lazy(lambda: _over_http(url, token)), folder_for(base_of(url), token, None))
        return client

    def _assemble(self, transport: Transport | None, folder: Path | None, wait_seconds: float = 0.0) -> None:
        self._transport = transport
        self._folder = folder
        self._holds = Holds(transport)
        self._wait_seconds = wait_seconds
        self._cache = BundleCache(transport, folder / "bundle.json" if folder else None)
        self._outbox = Outbox(transport, Spool(folder) if folder else None) if transport else None
        self._episodes: WeakValueDictionary[int, Episode] = WeakValueDictionary()
        self._refresher: Worker | None = None
        self._uploader: Worker | None = None
        self._search_again_at = 0.0
        self._closed = False
        _lifecycle.clients.add(self)

    def _start_workers(self, refresh_seconds: float) -> None:
        def pause() -> float:
            seconds = refresh_seconds if self._cache.bundle else min(refresh_seconds, FIRST_BUNDLE_SECONDS)
            return max(seconds, self._cache.retry_after)

        assert self._outbox
        self._refresher = Worker("mpr-refresh", self.refresh, pause)
        self._uploader = Worker("mpr-upload", self._outbox.send, lambda: UPLOAD_SECONDS)
        self._outbox.wake = self._uploader.wake
        _lifecycle.close_with_multiprocessing_child()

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
            "bundle_revision": self._revision(),
            "retrieved": [],
        }
        recording = Recording(to_json_value({key: value for key, value in fields.items() if value is not None}))
        return self._open(Checker(self, recording, now, is_new=new_conversation))

    def restore(self, saved: str | bytes) -> Episode:
        """Go on with an episode from the text that `Episode.save` gave, in this process or another."""
        return self._open(_snapshots.restore(self, saved))

    def _open(self, checker: Checker) -> Episode:
        if self._closed:
            raise RuntimeError("This client is closed.")
        episode = Episode(self, checker)
        self._episodes[id(episode)] = episode
        return episode

    @property
    def rules(self) -> list[Rule]:
        """The bundle's rules that have not expired."""
        bundle = self._cache.bundle
        return bundle.active_rules() if bundle else []

    def search(self, query: str, *, tool: str | None = None, limit: int = 5) -> list[Rule]:
        """The rules that fit a situation, best first: from the server, or from the bundle when it cannot answer."""
        if not isinstance(query, str):
            raise TypeError(f"The query must be text, not {type(query).__name__}.")
        if not 1 <= limit <= SEARCH_LIMIT:
            raise ValueError(f"The limit must be from 1 to {SEARCH_LIMIT}.")
        if self._transport and time.monotonic() >= self._search_again_at:
            try:
                return [Rule._from_json(rule) for rule in self._transport.search(query, tool, limit)]
            except (TransportError, KeyError, TypeError) as error:
                log.warning("Searching the bundle in place of the server. %s", error)
                if isinstance(error, UnavailableError):  # Or each search in an outage would wait for its timeout.
                    self._search_again_at = time.monotonic() + max(SEARCH_REST_SECONDS, error.retry_after)
        bundle = self._cache.bundle
        rules = bundle.search(query, tool, limit) if bundle else []
        if self._outbox:
            self._outbox.add_retrieved([rule.id for rule in rules])
        return rules

    @property
    def status(self) -> Status:
        outbox = self._outbox
        return Status(
            revision=self._revision(),
            refreshed_at=self._cache.refreshed_at,
            error=self._cache.error or (outbox.error if outbox else None),
            waiting=outbox.waiting() if outbox else 0,
            spooled=outbox.spooled() if outbox else 0,
            dropped=outbox.dropped if outbox else 0,
        )

    def refresh(self) -> bool:
        """Ask for the bundle now. True if the one in use is then the server's."""
        return self._cache.refresh()

    def flush(self, timeout: float = 10.0) -> bool:
        """Upload now. True if nothing is left waiting or spooled, and nothing was dropped meanwhile."""
        if self._outbox is None:
            return True
        dropped = self._outbox.dropped
        self._outbox.end_backoff()
        if self._uploader:
            self._uploader.run_and_wait(timeout)
        else:
            self._outbox.send()
        return not (self._outbox.waiting() or self._outbox.spooled() or self._outbox.dropped > dropped)

    def close(self, timeout: float = 5.0) -> None:
        """Finish open episodes, upload for up to `timeout` seconds, and spool the rest. Runs at exit."""
        if self._closed:
            return
        self._closed = True
        for episode in self._open_episodes():
            episode._abandon()
        self.flush(timeout)
        for worker in (self._refresher, self._uploader):
            if worker:
                worker.stop()
        self._refresher = self._uploader = None
        if self._outbox:
            self._outbox.spool_the_rest()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        import asyncio  # Slow to import, and already loaded wherever this runs.

        await asyncio.to_thread(self.close)

    def _send_spool(self, timeout: float) -> None:
        """For a client without threads, which must not wait longer than this for the server."""
        if self._outbox and self._outbox.spooled():
            worker = Worker("mpr-upload", self._outbox.send, lambda: UPLOAD_SECONDS)
            worker.run_and_wait(timeout)
            worker.stop()

    def _check(self, call: RecordedCall, facts: Facts) -> Decision:
        bundle = self._cache.bundle
        if bundle is None:
            message = f"No rules are loaded, so this call cannot be checked and is denied. {self._cache.error}"
            return Decision(allowed=False, revision=0, message=message, results=())
        decision = bundle.ruleset.check(call.tool, facts)
        if call.alias is None:
            return decision
        return joined(decision, bundle.ruleset.check(call.alias, facts))

    def _log(self, decision: Decision, call: RecordedCall, external_id: str | None) -> None:
        if decision.results and self._outbox:
            self._outbox.add_decision((decision, call, external_id, time.time()))

    def _seen_keys(self) -> frozenset[Lookup]:
        bundle = self._cache.bundle
        return bundle.seen_keys if bundle else frozenset()

    def _submit(self, recording: Recording) -> None:
        if not recording.messages and recording.fields["outcome"] != "unrated":
            # An agent that crashed before its first word still counts in its run, and an episode needs a step.
            recording.add_message("system", "")
        if self._outbox and recording.messages:
            self._outbox.add_episode(recording)

    def _advice(self, rules: Sequence[Rule]) -> str:
        if rules or self._cache.bundle:
            return as_advice(rules)
        return f"No rules are loaded, so none can be looked up. {self._cache.error}"

    def _revision(self) -> int | None:
        bundle = self._cache.bundle
        return bundle.ruleset.revision if bundle else None

    def _open_episodes(self) -> list[Episode]:
        """By way of a copy, since other threads may be starting episodes."""
        return [episode for reference in self._episodes.valuerefs() if (episode := reference())]

    def _after_fork(self) -> None:
        """A lock that another thread held at the fork would never be released in the child."""
        self._cache.after_fork()
        for episode in self._open_episodes():
            episode._checker.lock = threading.RLock()
        if self._outbox:
            self._outbox.reset()
        for worker in (self._refresher, self._uploader):
            if worker:
                worker.start()


def _over_http(url: str, token: str) -> Transport:
    from mpr_client._http import HttpTransport  # urllib would double the time that importing this package takes.

    return HttpTransport(url, token)


def _name(value: object) -> str:
    return "" if value is None else str(value)
