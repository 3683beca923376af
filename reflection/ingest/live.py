"""Turns a live episode into an ordinary one, when its agent finishes it or leaves it idle."""

import logging
from collections import defaultdict
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from governance.access.actors import Actor, on_behalf_of
from governance.enforcement.conversation import Conversation
from governance.enforcement.holds import expire_waiting_holds
from governance.enforcement.live_events import checked_identity, refuse_erased
from governance.models import Role
from memory.database.locks import locked
from memory.episodes.records import EpisodeRecord
from memory.errors import ConflictError
from memory.models import Episode, LiveEpisode, LiveEvent, Outcome
from memory.readers.native import an_outcome
from memory.text import digest_of
from mpr_client._engine.json_values import unreadable
from reflection.ingest.feedback import rate_episode, start_reflection
from reflection.ingest.intake import post_episodes

logger = logging.getLogger(__name__)

FORMAT = "live"
FINISHED_PER_ROUND = 500


def finish_live_episode(*, actor: Actor, external_id: str, outcome: object = None) -> tuple[Episode, bool]:
    """Returns the episode, and False with it where it was stored before."""
    actor.require(Role.AGENT)
    identity, stated = checked_identity(external_id), an_outcome(outcome, "outcome")
    with transaction.atomic():
        rows = LiveEpisode.objects.select_for_update()
        live, _ = rows.get_or_create(project=actor.project, identity=identity, defaults={"external_id": external_id})
        episode, created = _finish(actor, live, stated)
        refuse_erased(episode)
        if stated and stated != episode.outcome:
            _take_late_outcome(actor, episode, stated)
    return episode, created


def finish_idle_episodes() -> None:
    for pk in list(_idle().values_list("pk", flat=True)[:FINISHED_PER_ROUND]):
        try:
            with transaction.atomic():
                live = LiveEpisode.objects.select_for_update().filter(pk=pk).first()
                # A request may have held the lock until now.
                if live and _idle().filter(pk=pk).exists():
                    _finish(on_behalf_of(live.project, live.sender, live.sender_name), live, None)
        except Exception:
            logger.exception("Live episode %s could not be finished.", pk)


def _idle() -> QuerySet[LiveEpisode]:
    newest = LiveEvent.objects.filter(live_episode=OuterRef("pk")).order_by("-number").values("created_at")[:1]
    since = timezone.now() - timedelta(seconds=settings.MPR_LIVE_IDLE_SECONDS)
    return LiveEpisode.objects.alias(active_at=Subquery(newest)).filter(active_at__lt=since).order_by("pk")


def _finish(actor: Actor, live: LiveEpisode, outcome: Any) -> tuple[Episode, bool]:
    """Store the episode, unless one was posted under its id. The lock keeps a redaction from changing its events."""
    with locked(actor.project):
        episode = actor.project.episodes.filter(identity=live.identity).first()
        created = episode is None
        if episode is None:
            [stored] = post_episodes(actor=actor, records=[_record_of(live, outcome)])
            episode = stored.episode
            # A redaction may have changed the external id, and the agent still goes by the old one.
            episode.identity = live.identity
            episode.save(update_fields=["identity"])
        expire_waiting_holds(live.project_id, live.external_id)
        live.delete()
    return episode, created


def _record_of(live: LiveEpisode, outcome: Any) -> EpisodeRecord:
    conversation = Conversation()
    contexts: list[dict[str, Any]] = []
    for event in live.events.order_by("number").values_list("content", flat=True):
        conversation.apply(event)
        was_checked = "call" in event and event["call"]["answer"]
        if was_checked and not (contexts and contexts[-1] is conversation.context):
            contexts.append(conversation.context)
    return EpisodeRecord(
        messages=conversation.messages() or [{"role": "system", "content": ""}],
        format=FORMAT,
        external_id=live.external_id,
        outcome=outcome,
        now=live.started_at,
        context=_common_context(contexts),
        bundle_revision=next((each.answer["revision"] for each in conversation.attempts if each.answer), None),
    )


def _common_context(contexts: list[dict[str, Any]]) -> dict[str, Any]:
    """Merge the checks' contexts. A value that varied becomes unreadable, since leaving it out would fail `has`."""
    values = defaultdict(list)
    for context in contexts:
        for key, value in context.items():
            values[key].append(value)
    return {
        key: given[0]
        if len(given) == len(contexts) and len({digest_of(each) for each in given}) == 1
        else unreadable("It changed during the episode.")
        for key, given in values.items()
    }


def _take_late_outcome(actor: Actor, episode: Episode, outcome: str) -> None:
    """An agent may learn the outcome only after the episode was finished for being idle."""
    if episode.format != FORMAT or episode.outcome != Outcome.UNRATED or episode.has_feedback:
        raise ConflictError(f"This id is that of {episode}, which has finished as {episode.outcome}.", field="outcome")
    rate_episode(actor=on_behalf_of(actor.project, actor.user, actor.name), episode=episode, outcome=outcome)
    if outcome == Outcome.FAILED:
        start_reflection(actor=actor, episode=episode)
