"""One project's rules, holds and uploads, as a client, its episodes and the gateways use them."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from mpr_client._checks.hold_requests import Answer, HoldPoller, HoldRequest
from mpr_client._engine import Decision, Facts, Lookup, joined
from mpr_client._process.lifecycle import Callbacks
from mpr_client._recording.transcript import RecordedCall, Recording
from mpr_client._rules.advice import Rule, as_advice, read_rule
from mpr_client._rules.cache import BundleCache
from mpr_client._server.transport import Transport, TransportError, UnavailableError
from mpr_client._uploads.outbox import Outbox
from mpr_client._uploads.spool import Spool

SEARCH_RETRY_SECONDS = 10.0
SEARCH_LIMIT = 200
NAME_CHARACTERS = 255

log = logging.getLogger("mpr_client")


class Backend:
    """It starts no thread. Without a transport it uploads nothing, and without a folder it keeps nothing on disk."""

    def __init__(self, transport: Transport | None = None, folder: Path | None = None, wait_seconds: float = 0) -> None:
        self.folder = folder
        self.wait_seconds = wait_seconds
        self.cache = BundleCache(transport, folder / "bundle.json" if folder else None)
        self.outbox = Outbox(transport, Spool(folder) if folder else None) if transport else None
        self.on_close = Callbacks()
        self._transport = transport
        self._search_again_at = 0.0

    @property
    def revision(self) -> int | None:
        bundle = self.cache.bundle
        return bundle.ruleset.revision if bundle else None

    @property
    def seen_keys(self) -> frozenset[Lookup]:
        bundle = self.cache.bundle
        return bundle.seen_keys if bundle else frozenset()

    def check(self, call: RecordedCall, facts: Facts) -> Decision:
        bundle = self.cache.bundle
        if bundle is None:
            message = f"No rules are loaded, so this call cannot be checked and is denied. {self.cache.error}"
            return Decision(allowed=False, revision=0, message=message, results=())
        decision = bundle.ruleset.check(call.tool, facts)
        if call.alias is None:
            return decision
        return joined(decision, bundle.ruleset.check(call.alias, facts))

    def ask(self, request: HoldRequest, seconds: float) -> Answer:
        poller = HoldPoller(self._transport, request, seconds)
        while pause := poller.poll():
            time.sleep(pause)
        return poller.answer

    async def aask(self, request: HoldRequest, seconds: float) -> Answer:
        import asyncio  # Slow to import, and already loaded wherever this runs.

        poller = HoldPoller(self._transport, request, seconds)
        while pause := await asyncio.to_thread(poller.poll):
            await asyncio.sleep(pause)
        return poller.answer

    def log_decision(self, decision: Decision, call: RecordedCall, external_id: str | None) -> None:
        if decision.results and self.outbox:
            self.outbox.add_decision((decision, call, external_id, time.time()))

    def submit(self, recording: Recording) -> None:
        if not recording.messages and recording.fields["outcome"] != "unrated":
            # An agent that crashed before its first word still counts in its run, and an episode needs a step.
            recording.add_message("system", "")
        if self.outbox and recording.messages:
            self.outbox.add_episode(recording)

    def advice(self, rules: Sequence[Rule]) -> str:
        if rules or self.cache.bundle:
            return as_advice(rules)
        return f"No rules are loaded, so none can be looked up. {self.cache.error}"

    def search(self, query: str, tool: str | None = None, limit: int = 5) -> list[Rule]:
        if not isinstance(query, str):
            raise TypeError(f"The query must be text, not {type(query).__name__}.")
        if not 1 <= limit <= SEARCH_LIMIT:
            raise ValueError(f"The limit must be from 1 to {SEARCH_LIMIT}.")
        if self._transport and time.monotonic() >= self._search_again_at:
            try:
                return [read_rule(rule) for rule in self._transport.search(query, tool, limit)]
            except (TransportError, KeyError, TypeError) as error:
                log.warning("Searching the bundle in place of the server. %s", error)
                if isinstance(error, UnavailableError):  # Or each search in an outage would wait for its timeout.
                    self._search_again_at = time.monotonic() + max(SEARCH_RETRY_SECONDS, error.retry_after)
        bundle = self.cache.bundle
        rules = bundle.search(query, tool, limit) if bundle else []
        if self.outbox:
            self.outbox.add_retrieved([rule.id for rule in rules])
        return rules


def http_transport(url: str, token: str) -> Transport:
    from mpr_client._server.http import HttpTransport  # urllib would double the time that importing this package takes.

    return HttpTransport(url, token)
