"""Uploads decisions and episodes in batches. Each is delivered, spooled, or counted as dropped."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from mpr_client._process import lifecycle
from mpr_client._recording.transcript import Recording
from mpr_client._server.transport import RefusedError, Transport, UnavailableError
from mpr_client._uploads.batches import (
    BATCH_DECISIONS,
    BATCH_EPISODES,
    Batch,
    DecisionPacker,
    LoggedCheck,
    pack_episodes,
)
from mpr_client._uploads.spool import Spool

WAITING_DECISIONS = 50_000
WAITING_EPISODES = 2000
EPISODE_BYTES = 20 * 1024 * 1024
LONGEST_BACKOFF = 60.0

log = logging.getLogger("mpr_client")


class Outbox:
    """Adding never waits. `send` does the work, on whichever thread calls it."""

    def __init__(self, transport: Transport, spool: Spool | None) -> None:
        self.wake: Callable[[], None] = lambda: None
        self._transport = transport
        self._spool = spool
        self._reset()
        lifecycle.after_fork.add(self._reset)

    def _reset(self) -> None:
        """Start empty. A forked child does so, because what it inherited is the parent's to send."""
        self.dropped = 0
        self.error: str | None = None
        self._decisions: deque[LoggedCheck] = deque()
        self._episodes: deque[Recording] = deque()
        self._retrieved: set[int] = set()
        self._packer = DecisionPacker()
        self._in_flight: Batch | None = None
        self._backoff = 0.0
        self._retry_at = 0.0
        self._drop_reason = ""
        self._sending = threading.Lock()
        self._packing = threading.RLock()
        self._counting = threading.RLock()

    def add_decision(self, check: LoggedCheck) -> None:
        waiting = len(self._decisions)
        if waiting >= WAITING_DECISIONS:
            self._drop(1, "Decisions are made faster than they can be sent.")
            return
        self._decisions.append(check)
        if waiting == BATCH_DECISIONS:
            self.wake()

    def add_episode(self, recording: Recording) -> None:
        if len(self._episodes) >= WAITING_EPISODES:
            self._drop(1, "Episodes finish faster than they can be sent.")
            return
        self._episodes.append(recording)
        if len(self._episodes) == BATCH_EPISODES:
            self.wake()

    def add_retrieved(self, rule_ids: list[int]) -> None:
        self._retrieved.update(rule_ids)

    def waiting(self) -> int:
        with self._packing:
            return len(self._decisions) + len(self._episodes) + (self._in_flight.size if self._in_flight else 0)

    def spooled(self) -> int:
        return self._spool.size() if self._spool else 0

    def end_backoff(self) -> None:
        self._retry_at = 0.0

    def send(self) -> None:
        """Send what waits in memory, then what waits on disk."""
        with self._sending:
            # What arrives meanwhile is left to gather, or steady traffic would go out an item at a time.
            episodes, decisions = len(self._episodes), len(self._decisions)
            while episodes > 0 or decisions > 0 or self._retrieved:
                # The fuller queue goes first, so that neither overflows behind the other.
                of_episodes = episodes > 0 and episodes / WAITING_EPISODES >= decisions / WAITING_DECISIONS
                batch = self._take(of_episodes)
                if batch is None:
                    break
                self._dispatch(batch)
                if of_episodes:
                    episodes = min(episodes - batch.size, len(self._episodes))
                else:
                    decisions -= batch.size
            if self._spool:
                self._resend(self._spool)
        if len(self._decisions) >= BATCH_DECISIONS or len(self._episodes) >= BATCH_EPISODES:
            self.wake()

    def spool_the_rest(self) -> None:
        """Move everything that waits in memory to the spool, without trying the server."""
        with self._packing:
            self._end_batch(delivered=False)
            while self._take(of_episodes=bool(self._episodes)):
                self._end_batch(delivered=False)

    def _take(self, of_episodes: bool) -> Batch | None:
        with self._packing:
            if of_episodes and self._episodes:
                self._in_flight = pack_episodes(self._episodes, self._drop)
            elif self._decisions or self._retrieved:
                retrieved = [self._retrieved.pop() for _ in range(min(len(self._retrieved), BATCH_DECISIONS))]
                self._in_flight = self._packer.pack(self._decisions, retrieved)
            return self._in_flight

    def _dispatch(self, batch: Batch) -> None:
        delivered = False
        try:
            delivered = not batch.is_empty and not self._falling_behind() and self._deliver(batch)
        finally:
            self._end_batch(delivered)

    def _end_batch(self, delivered: bool) -> None:
        with self._packing:
            batch, self._in_flight = self._in_flight, None
            if batch is None or delivered or batch.is_empty:
                return
            if self._spool is None:
                self._drop(batch.size, self.error or "They could not be stored.")
                return
            try:
                self._spool.add(batch)
            except OSError as error:
                self._drop(batch.size, f"They could be neither sent nor spooled. {error}")

    def _falling_behind(self) -> bool:
        """Whether the queues are so full that batches should go to the spool, which is quicker than the server."""
        crowded = len(self._decisions) > WAITING_DECISIONS // 4 or len(self._episodes) > WAITING_EPISODES // 4
        return crowded and self._spool is not None

    def _resend(self, spool: Spool) -> None:
        if time.monotonic() < self._retry_at:
            return
        for path in spool.files():
            if self._falling_behind():
                return
            if batch := spool.read(path):
                if not self._deliver(batch):
                    spool.postpone(path, batch)
                    return
                path.unlink(missing_ok=True)

    def _deliver(self, batch: Batch) -> bool:
        """Post a batch. False if it should be tried again later."""
        # A server may hang up on so large a body, which would look like an outage for ever.
        if len(batch.body) > EPISODE_BYTES:
            self._drop(batch.size, "An episode is larger than the limit of 20 MB.")
            return True
        if time.monotonic() < self._retry_at:
            return False
        post = self._transport.post_decisions if batch.kind == "decisions" else self._transport.post_episodes
        try:
            if reasons := post(batch.body):
                self._drop(len(reasons), f"The server rejected {'; '.join(reasons[:10])}")
        except RefusedError as error:
            self._drop(batch.size, str(error))
        except UnavailableError as error:
            self._back_off(error)
            return False
        self.error, self._backoff = None, 0.0
        return True

    def _back_off(self, error: UnavailableError) -> None:
        if str(error) != self.error:
            log.warning("Uploads are put off. %s", error)
        self.error = str(error)
        self._backoff = min(max(1.0, self._backoff * 2), LONGEST_BACKOFF)
        self._retry_at = time.monotonic() + max(self._backoff, error.retry_after)

    def _drop(self, count: int, reason: str) -> None:
        with self._counting:
            self.dropped += count
            repeated, self._drop_reason = reason == self._drop_reason, reason
        if not repeated:
            log.error("Dropping uploads (%d so far). %s", self.dropped, reason)
