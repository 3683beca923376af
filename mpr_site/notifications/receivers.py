"""The events that follow from governance's signals."""

from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.signals import m2m_changed
from django.dispatch import receiver

from governance.access.actors import Actor
from governance.models import Hold, Proposal, Review
from governance.signals import hold_opened, proposal_decided, proposal_reviewed, proposal_submitted
from mpr_site.models import Event, Notification
from mpr_site.notifications.batches import queue_deliveries
from mpr_site.notifications.events import Kind, end_events, record_event


@receiver(proposal_submitted)
def _ask_for_review(*, proposal: Proposal, actor: Actor, **details: Any) -> None:
    """Notify the reviewers of a new or edited proposal. An edit voids approvals, so they are asked again."""
    end_events(_review_requests(proposal))
    barred = [] if actor.project.solo_mode else proposal.contributors.all()
    record_event(actor.project, Kind.REVIEW, to=~Q(pk__in=barred), proposal=proposal, actor=actor.user)


@receiver(m2m_changed, sender=Proposal.contributors.through)
def _drop_barred_reviewers(*, instance: Proposal, action: str, pk_set: set[int], **details: Any) -> None:
    """Take back the review request from someone who is added to the proposal's contributors later."""
    if action == "post_add" and pk_set and not instance.project.solo_mode:
        Notification.objects.filter(event__in=_review_requests(instance), user__in=pk_set).delete()


@receiver(proposal_reviewed)
def _note_review(*, review: Review, actor: Actor, **details: Any) -> None:
    Notification.objects.filter(event__in=_review_requests(review.proposal), user=actor.user).update(unread=False)
    if review.action == Review.Action.REQUEST_CHANGES:
        _tell_authors(review.proposal, actor, "changes_requested")


@receiver(proposal_decided)
def _note_decision(*, proposal: Proposal, actor: Actor, **details: Any) -> None:
    end_events(_review_requests(proposal))
    _tell_authors(proposal, actor, proposal.state)


@receiver(hold_opened)
def _ask_for_decision(*, hold: Hold, **details: Any) -> None:
    """Notify the reviewers of a held call. It is sent at once, since an agent is waiting."""
    facts = {"hold": hold, "rule": hold.rules.order_by("pk").first(), "expires_at": hold.expires_at}
    event = record_event(hold.project, Kind.HOLD, to=~Q(pk=hold.opener_id), **facts)
    queue_deliveries(hold.project, [event], awaited=True)


def _tell_authors(proposal: Proposal, actor: Actor, outcome: str) -> None:
    """Tell the outcome to those who wrote or edited the proposal, and those whose feedback led to it."""
    authors = Q(pk__in=proposal.contributors.all()) | Q(pk__in=proposal.evidence.values("feedback__author"))
    facts = {"proposal": proposal, "actor": actor.user, "outcome": outcome}
    record_event(actor.project, Kind.DECISION, to=authors & ~Q(pk=actor.user and actor.user.pk), **facts)


def _review_requests(proposal: Proposal) -> QuerySet[Event]:
    return Event.objects.filter(proposal=proposal, kind=Kind.REVIEW, ongoing=True)
