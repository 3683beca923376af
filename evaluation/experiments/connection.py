"""The SDK's transport for an agent that runs in the server's own process."""

from typing import Any

from django.db import transaction

from governance.access.actors import Actor
from governance.enforcement.decisions import record_decisions
from governance.models import Bundle
from governance.review.publication import bundle_entry
from memory.episodes.storage import store_episodes
from memory.errors import RefusedError
from memory.formats.json_values import parse_json
from memory.formats.times import parse_time
from memory.models import Episode
from memory.readers import read_document
from memory.search.retrieval import note_use, search_rules
from mpr_client._engine import Hold
from mpr_client._server.transport import TransportError


class Connection:
    """A transport whose uploads wait for `commit`, so that an interrupted attempt leaves nothing."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.project = actor.project
        self._episodes: list[bytes] = []
        self._checks: list[dict[str, Any]] = []

    def fetch_bundle(self, digest: str | None) -> bytes | None:
        bundle = Bundle.objects.get(project=self.project)
        return None if bundle.digest == digest else bytes(bundle.body)

    def search(self, query: str, tool: str | None, limit: int) -> list[dict[str, Any]]:
        return [bundle_entry(hit.version) for hit in search_rules(self.project, query, tool=tool or "", limit=limit)]

    def post_episodes(self, body: bytes) -> list[str]:
        self._episodes.append(body)
        return []

    def post_decisions(self, body: bytes) -> None:
        self._checks += [check | {"at": parse_time(check["at"])} for check in parse_json(body)["decisions"]]

    def post_hold(self, body: bytes) -> Hold:
        raise TransportError("An experiment has nobody to ask.")

    def fetch_hold(self, hold_id: int) -> Hold:
        raise TransportError("An experiment has no holds.")

    def commit(self, *, used_rules: bool = True) -> list[Episode]:
        """Store the episodes and their decisions. Nothing is reflected on until the caller asks."""
        records = [record for body in self._episodes for record in read_document(parse_json(body))]
        if not records:
            raise RefusedError("The episode is too large to be stored.")
        if not used_rules:
            for record in records:
                record.bundle_revision = 0  # The empty bundle, so that a comparison shows every rule as new to it.
        with transaction.atomic():
            batch = store_episodes(project=self.project, records=records, uploader=self.actor.user)
            if self._checks:
                record_decisions(project=self.project, checks=self._checks)
            note_use(self.project, {each["rule"] for record in records for each in record.retrieved})
        return [stored.episode for stored in batch]
