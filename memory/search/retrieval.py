"""Finding the approved rules that bear on a request: PolicyBank's `retrieve_policy`."""

import math
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np
from django.db.models import Q
from django.utils import timezone
from numpy.typing import NDArray

from memory.models import Project, Rule, RuleEmbedding, RuleVersion
from memory.search import embeddings
from memory.search.bm25 import Bm25
from memory.search.embeddings import stand_in_triggers
from mpr_client._engine import covers

MAX_CHARACTERS = 12_000
# A rule that shares no word with the query must be at least this near in meaning.
MIN_SIMILARITY = 0.2
WORD_WEIGHT = 0.3
# Until a rule has its vector, its words stand in: the best match in words counts as this similar.
GOOD_SIMILARITY = 0.5
# More rules than this without a vector are left to the background task.
EMBED_AT_ONCE = 32
LOOK_AGAIN_SECONDS = 10
CACHED_PROJECTS = 16


@dataclass(frozen=True)
class Hit:
    version: RuleVersion
    score: float


def search_rules(
    project: Project, query: str, *, tool: str = "", limit: int = 5, max_characters: int = MAX_CHARACTERS
) -> list[Hit]:
    """The best active rules, as many as fit in `max_characters`. The first is returned whatever its length.

    With `tool`, only the rules that cover it are returned, and each of them counts as relevant.
    """
    index = _index_of(project)
    scores, relevant = index.scores(query)
    eligible = index.expiries > time.time()
    if tool:
        covering = [number for scope, number in index.scope_numbers.items() if covers(scope, tool)]
        eligible &= np.isin(index.scopes, covering)
    elif query.strip():
        eligible &= relevant

    hits: list[Hit] = []
    for row in _best_rows(np.where(eligible, scores, -1), index.rule_ids, limit):
        version = index.versions[row]
        max_characters -= len(version.text)
        if hits and max_characters < 0:
            break
        hits.append(Hit(version, round(float(scores[row]), 4)))
    return hits


def note_use(project: Project, rule_ids: Iterable[int]) -> None:
    """Note that agents retrieved or checked these rules. Most calls find it noted already, and write nothing."""
    now = timezone.now()
    unnoted = Q(last_used_at=None) | Q(last_used_at__lt=now - timedelta(hours=1))
    if due := list(project.rules.filter(unnoted, pk__in=list(rule_ids)).values_list("pk", flat=True)):
        Rule.objects.filter(pk__in=due).update(last_used_at=now)


def _best_rows(scores: NDArray[np.float32], rule_ids: NDArray[np.int64], limit: int) -> list[int]:
    """The best rows with a score of 0 or more. The older rule wins a tie, so every process gives one answer."""
    lowest = np.partition(scores, -limit)[-limit] if 0 < limit < len(scores) else 0
    rows = np.flatnonzero(scores >= max(lowest, 0))
    return list(rows[np.lexsort((rule_ids[rows], -scores[rows]))[: max(limit, 0)]])


class _Index:
    """The rules of one bundle revision, ready to be ranked.

    It is made from the index before it, and reads only the rules that are new. A rule that has gone keeps its row, as
    one that expired long ago, until such rows are half of all.
    """

    def __init__(self, project_id: int, revision: int, before: "_Index | None") -> None:
        self.revision = revision
        active = RuleVersion.objects.active().filter(project=project_id)
        wanted = set(active.values_list("pk", "rule__expires_at")) if before else set()
        # A lower revision means that a backup was restored, and that ids may have been given out again.
        if before and (revision < before.revision or len(before.rows.keys() & wanted) <= len(before.versions) / 2):
            before = None

        self.rows: dict[tuple[int, datetime | None], int] = dict(before.rows) if before else {}
        removed = [self.rows.pop(key) for key in self.rows.keys() - wanted]
        added = list(active.filter(pk__in=[pk for pk, _ in wanted - self.rows.keys()]) if before else active)
        self.versions: list[RuleVersion] = [*(before.versions if before else []), *added]
        new_rows = dict(enumerate(added, len(self.versions) - len(added)))
        self.rows |= {(version.pk, version.rule.expires_at): row for row, version in new_rows.items()}

        self.words: Bm25 = (before.words if before else Bm25([])).changed(
            added=[f"{version.text}\n{about}" for version, about in zip(added, stand_in_triggers(added), strict=True)],
            removed=removed,
        )
        self.rule_ids = np.array([version.rule_id for version in self.versions], dtype=np.int64)
        scopes = [version.scope for version in self.versions]
        self.scope_numbers = {scope: number for number, scope in enumerate(scopes)}
        self.scopes = np.array([self.scope_numbers[scope] for scope in scopes])
        self.expiries = np.zeros(len(self.versions))
        self.expiries[list(self.rows.values())] = [due.timestamp() if due else math.inf for _, due in self.rows]
        self.meanings: _Meanings = _Meanings(self.versions, removed, before.meanings if before else None)

    def scores(self, query: str) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Each rule's score from 0 to 1, and whether it has anything to do with the query."""
        words = self.words.scores(query)
        words /= words.max(initial=1e-9)
        vector = embeddings.embed([query], download=False) if self.rows and query.strip() else None
        if vector is None:
            return words, words > 0
        similarity, known = self.meanings.similarity_to(vector[0])
        similarity = np.where(known, similarity, GOOD_SIMILARITY * words)
        return WORD_WEIGHT * words + (1 - WORD_WEIGHT) * similarity, (words > 0) | (similarity >= MIN_SIMILARITY)


class _Meanings:
    """The rules' vectors, fetched or made when a search first needs them."""

    def __init__(self, versions: list[RuleVersion], removed: list[int], before: "_Meanings | None") -> None:
        self._versions = versions
        self._vectors = np.zeros((len(versions), embeddings.DIMENSIONS), dtype=np.float32)
        self._known = np.zeros(len(versions), dtype=np.bool_)
        if before:
            with before._lock:
                self._vectors[: len(before._known)], self._known[: len(before._known)] = before._vectors, before._known
        self._known[removed] = True
        self._look_again_at = 0.0
        self._lock: threading.Lock = threading.Lock()

    def similarity_to(self, vector: embeddings.Vectors) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """From 0 to 1 for each rule, and whether it has a vector yet."""
        with self._lock:
            if not self._known.all() and time.monotonic() >= self._look_again_at:
                self._fill()
                self._look_again_at = time.monotonic() + LOOK_AGAIN_SECONDS
            known = self._known.copy()
        # Unlike `@`, this starts no threads, which would spin beside the server's own.
        return np.einsum("ij,j->i", self._vectors, vector).clip(0, 1), known

    def _fill(self) -> None:
        missing = {self._versions[row].pk: int(row) for row in np.flatnonzero(~self._known)}
        stored = RuleEmbedding.objects.filter(version__project=self._versions[0].project_id, pk__gte=min(missing))
        found = {missing.pop(pk): vector for pk, vector in stored.values_list("pk", "vector") if pk in missing}
        self._keep(list(found), embeddings.from_bytes(found.values()))
        if len(missing) <= EMBED_AT_ONCE:
            rows = list(missing.values())
            self._keep(rows, embeddings.embed_rules([self._versions[row] for row in rows], download=False))

    def _keep(self, rows: list[int], vectors: embeddings.Vectors | None) -> None:
        if vectors is not None:
            self._vectors[rows], self._known[rows] = vectors, True


@dataclass
class _Slot:
    index: _Index | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@lru_cache(maxsize=CACHED_PROJECTS)
def _slot_of(project_id: int, created_at: datetime, redactions: int) -> _Slot:
    """The cache slot for a project's index. The last two arguments give a restored or redacted project a new one."""
    return _Slot()


def _index_of(project: Project) -> _Index:
    slot = _slot_of(project.pk, project.created_at, project.redactions)
    revisions = Project.objects.values_list("revision", flat=True)
    if (index := slot.index) and index.revision == revisions.get(pk=project.pk):
        return index
    with slot.lock:
        # Read again, since another thread may have moved the index on while this one waited.
        revision = revisions.get(pk=project.pk)
        if slot.index is None or slot.index.revision != revision:
            slot.index = _Index(project.pk, revision, slot.index)
        return slot.index
