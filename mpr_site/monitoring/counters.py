"""Counts that are the same in every process, cost little at any size, and do not fall when old rows are pruned.

A count is a stored total plus the few rows that came after it. Rows join the total only after a delay, since a row
can be committed, or completed, later than one with a higher id.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Count, Max, Model, Q, QuerySet, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from governance.models import Decision, Verdict
from memory.models import Mode
from mpr_site.models import Ledger
from reflection.models import ModelCall

BLOCK_DAYS = 30


@dataclass(frozen=True)
class Source:
    name: str
    table: type[Model]
    tally: Callable[[QuerySet[Any]], Counter[str]]
    delay_seconds: int
    is_wanted: Callable[[str], bool] = lambda key: True

    def counts(self) -> Counter[str]:
        ledger = Ledger.objects.filter(name=self.name).first() or Ledger()
        return Counter(ledger.totals) + self.tally(self._rows.filter(pk__gt=ledger.settled_to))

    def settle(self, *, at_once: bool = False) -> None:
        ledger, _ = Ledger.objects.get_or_create(name=self.name)
        now = timezone.now()
        if at_once or now - ledger.noted_at >= timedelta(seconds=self.delay_seconds):
            newest = max(ledger.noted_id, self._rows.aggregate(id=Max("pk"))["id"] or 0)
            settled_to = newest if at_once else ledger.noted_id
            totals = Counter(ledger.totals) + self.tally(
                self._rows.filter(pk__gt=ledger.settled_to, pk__lte=settled_to)
            )
            wanted = {key: total for key, total in totals.items() if self.is_wanted(key)}
            unchanged = Ledger.objects.filter(name=self.name, settled_to=ledger.settled_to)
            unchanged.update(totals=wanted, settled_to=settled_to, noted_id=newest, noted_at=now)

    @property
    def _rows(self) -> QuerySet[Any]:
        return self.table._default_manager.all()


def _tally_decisions(rows: QuerySet[Decision]) -> Counter[str]:
    groups = rows.values_list("mode", "verdict").annotate(Count("pk"))
    return Counter({f"{mode} {verdict}": count for mode, verdict, count in groups})


def block_key(project_id: int, day: date, blocked: bool) -> str:
    return f"{day} {project_id} {'blocked' if blocked else 'shadow'}"


def _tally_blocks(rows: QuerySet[Decision]) -> Counter[str]:
    """Calls that were blocked, or that a shadow rule found fault with. An agent's clock can name any day."""
    now = timezone.now()
    recent = rows.filter(checked_at__range=(now - timedelta(days=BLOCK_DAYS), now + timedelta(days=1)))
    unsatisfied = recent.filter(Q(blocked=True) | Q(mode=Mode.SHADOW)).exclude(verdict=Verdict.SATISFIED)
    groups = unsatisfied.values_list("project", TruncDate("checked_at"), "blocked")
    return Counter({block_key(*key): count for *key, count in groups.annotate(Count("check_id", distinct=True))})


def _is_recent(key: str) -> bool:
    return key >= str(timezone.now().date() - timedelta(days=BLOCK_DAYS))


def _tally_model_calls(rows: QuerySet[ModelCall]) -> Counter[str]:
    """A call that has not ended holds an estimate, and is left out."""
    totals = rows.filter(seconds__gt=0).aggregate(
        calls=Count("pk"),
        errors=Count("pk", filter=~Q(error="")),
        tokens_in=Sum("prompt_tokens", default=0),
        tokens_out=Sum("reply_tokens", default=0),
    )
    return Counter(totals)


DECISIONS = Source("decisions", Decision, _tally_decisions, delay_seconds=25)
BLOCKS = Source("blocks", Decision, _tally_blocks, delay_seconds=25, is_wanted=_is_recent)
MODEL_CALLS = Source("model calls", ModelCall, _tally_model_calls, delay_seconds=2 * settings.MPR_MODEL_TIMEOUT)


def settle() -> None:
    for source in (DECISIONS, BLOCKS, MODEL_CALLS):
        source.settle()


def settle_now() -> None:
    """Add every decision to the stored totals at once. Call it before deleting decisions."""
    for source in (DECISIONS, BLOCKS):
        source.settle(at_once=True)
