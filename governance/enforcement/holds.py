"""Holding a call for a person, recording their answer, and letting an allowed call pass once."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Least
from django.utils import timezone

from governance import audit
from governance.access.actors import Actor
from governance.enforcement.decisions import MESSAGE_CHARACTERS, erased_episodes
from governance.models import Hold, Role
from governance.signals import hold_opened
from memory.database.locks import locked
from memory.episodes.records import Message
from memory.episodes.transcripts import as_text
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.models import Episode, Rule
from memory.text import checked_text, digest_of, excerpt
from mpr_client import _engine as engine

MOST_WAITING = 1000
ANSWERS = {"allow": Hold.State.ALLOWED, "deny": Hold.State.DENIED}


@dataclass(frozen=True, kw_only=True)
class HeldCall:
    """A call that only rules which ask have denied. `args` is as the agent sent it: an object, or text."""

    project_id: int
    user_id: int | None
    """Whose token made the call."""
    tool: str
    args: Any
    episode: str = ""
    messages: Sequence[Message] = ()

    @property
    def arguments(self) -> Any:
        read = engine.read_arguments(self.args)
        return as_text(self.args) if read is engine.UNPARSED else read

    @property
    def fingerprint(self) -> str:
        """A call that names no episode shares its allowance with no other account."""
        return digest_of([self.episode or self.user_id, self.tool, self.arguments])


def apply_hold(decision: engine.Decision, call: HeldCall) -> engine.Decision:
    """Turn a decision that asks for a person into one that is held, allowed or denied."""
    try:
        return engine.with_hold(decision, hold_call(call=call, results=decision.results))
    except ConflictError as error:
        return engine.without_hold(decision, error.message)


def hold_call(*, call: HeldCall, results: Sequence[engine.Result]) -> engine.Hold:
    """Open a hold on the call, or find the one that stands. The state "allowed" means that this call has used it.

    Every role may do this. The unique fingerprint and the lock on its row keep parallel checks from opening two holds,
    or from sharing an allowance.
    """
    messages = {result.rule: excerpt(result.message, MESSAGE_CHARACTERS) for result in results if result.asks}
    now = timezone.now()
    details = {
        "opener_id": call.user_id,
        "tool": call.tool,
        "episode_key": call.episode,
        "args": call.arguments,
        "message": "\n".join(messages.values()),
        "messages": engine.abridged(call.messages),
        "expires_at": now + _lifetime(),
    }
    holds = Hold.objects.select_for_update(no_key=True).defer("args", "messages")
    with transaction.atomic():
        if call.episode and erased_episodes(call.project_id, [call.episode]):
            raise ConflictError("Its episode has been erased.")
        while True:
            hold, is_new = holds.get_or_create(details, project_id=call.project_id, fingerprint=call.fingerprint)
            if is_new or _still_applies(hold, set(messages), now):
                break
            hold.fingerprint, hold.expires_at = None, min(hold.expires_at, now)
            hold.save(update_fields=["fingerprint", "expires_at"])

        if is_new:
            _open(hold, set(messages))
        elif hold.answer == Hold.State.ALLOWED:
            hold.fingerprint, hold.used_at = None, now
            hold.save(update_fields=["fingerprint", "used_at"])
    return engine.Hold(hold.pk, hold.state_at(now), hold.comment)


def decide_hold(*, actor: Actor, hold: Hold, action: str, comment: str = "") -> None:
    """Allow or deny a call that waits. The comment may quote the episode, and so stays out of the audit log."""
    actor.require(Role.REVIEWER)
    if action not in ANSWERS:
        raise RefusedError("action must be allow or deny.", field="action")
    comment = checked_text(comment, "comment")
    with locked(actor.project):
        hold.refresh_from_db(from_queryset=Hold.objects.select_for_update(no_key=True))
        if refusal := refusal_to_decide(actor, hold):
            raise refusal
        hold.answer, hold.comment = ANSWERS[action], comment
        hold.reviewer, hold.reviewer_name = actor.user, actor.name
        hold.decided_at = timezone.now()
        hold.expires_at = hold.decided_at + _lifetime()
        hold.save()
        audit.record(actor, "hold.decided", hold, after={"action": action, "rules": hold.rule_ids})


def refusal_to_decide(actor: Actor, hold: Hold) -> RefusedError | None:
    """The error that keeps this reviewer from deciding the hold, or None."""
    if hold.answer:
        return ConflictError(f"{hold.reviewer_name} has already {hold.answer} this call.")
    if hold.state == Hold.State.EXPIRED:
        return ConflictError("This hold has expired. If the agent makes the call again, a new one opens.")
    if actor.user is not None and actor.user.pk == hold.opener_id:
        remedy = "To decide its calls yourself, give the agent an account of its own: mpr token --user NAME."
        return ForbiddenError(f"Your own token made this call, so another reviewer must decide it. {remedy}")
    return None


def holds_of(episode: Episode) -> QuerySet[Hold]:
    return Hold.objects.exclude(episode_key="").filter(project=episode.project_id, episode_key=episode.external_id)


def expire_waiting_holds(project_id: int, episode_key: str) -> None:
    Hold.objects.filter(project=project_id, episode_key=episode_key).waiting().update(expires_at=timezone.now())


def erase_holds(episode: Episode) -> None:
    """Remove the episode's text from its holds, and end those that stand. Who answered what is kept."""
    ended = Least("expires_at", timezone.now())
    holds_of(episode).update(fingerprint=None, args=None, message="", messages=[], comment="", expires_at=ended)


def _still_applies(hold: Hold, rules: set[int], now: datetime) -> bool:
    """Whether an earlier hold on the same call has not expired, and is a denial or covers these rules."""
    if now >= hold.expires_at:
        return False
    return hold.answer == Hold.State.DENIED or rules <= set(hold.rule_ids)


def _open(hold: Hold, rules: set[int]) -> None:
    known = set(Rule.objects.filter(project=hold.project_id, pk__in=rules).values_list("pk", flat=True))
    if rules - known:
        raise RefusedError(f"This project has no rule {min(rules - known)}.", field="results")
    if Hold.objects.filter(project=hold.project_id).waiting().count() > MOST_WAITING:
        raise ConflictError(f"{MOST_WAITING:,} calls are waiting already.")
    hold.rules.set(rules)
    hold_opened.send(Hold, hold=hold)


def _lifetime() -> timedelta:
    return timedelta(seconds=settings.MPR_HOLD_SECONDS)
