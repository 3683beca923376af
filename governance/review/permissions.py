"""Who may review a proposal, and which proposals wait for whom."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from governance.access.actors import Actor
from governance.models import Proposal, Review, Role
from memory.errors import ForbiddenError, RefusedError

NEEDS_WORDING = Q(needs_wording=True, state=Proposal.State.OPEN)


def is_reviewer(actor: Actor) -> bool:
    """A review is a person's, so the shell cannot give one."""
    return actor.user is not None and actor.has(Role.REVIEWER)


def is_contributor(actor: Actor, proposal: Proposal) -> bool:
    return actor.user is not None and actor.user in proposal.contributors.all()


def role_refusal(actor: Actor) -> RefusedError | None:
    return None if is_reviewer(actor) else ForbiddenError("Only a reviewer or an admin may review a proposal.")


def authorship_refusal(actor: Actor, proposal: Proposal) -> RefusedError | None:
    if actor.project.solo_mode or not is_contributor(actor, proposal):
        return None
    return ForbiddenError(
        "You wrote or edited this proposal, or your feedback or upload opened it, so someone else must review it. "
        "An admin who works alone can turn on solo mode."
    )


def awaiting_review(actor: Actor) -> Q:
    """Open proposals that the actor may review, and has not reviewed in their present edition."""
    if not is_reviewer(actor):
        return Q(pk=None)
    waiting = Q(~Exists(_reviews_of_this_edition().filter(reviewer=actor.user)), state=Proposal.State.OPEN)
    waiting &= ~NEEDS_WORDING
    return waiting if actor.project.solo_mode else waiting & ~Q(contributors=actor.user)


def awaiting_author(actor: Actor) -> Q:
    """The actor's proposals that are outdated, need wording, or on which changes were requested."""
    stuck = Q(state=Proposal.State.OUTDATED) | Q(changes_requested(), state=Proposal.State.OPEN) | NEEDS_WORDING
    return Q(contributors=actor.user) & stuck


def changes_requested() -> Exists:
    """Whether some reviewer's latest decision on a proposal is a request for changes."""
    later = Review.objects.filter(proposal=OuterRef("proposal"), reviewer=OuterRef("reviewer"), pk__gt=OuterRef("pk"))
    requests = _reviews_of_this_edition().filter(action=Review.Action.REQUEST_CHANGES)
    return Exists(requests.exclude(Exists(later.exclude(action=Review.Action.COMMENT))))


def _reviews_of_this_edition() -> QuerySet[Review]:
    reviews = Review.objects.filter(proposal=OuterRef("pk"), digest=OuterRef("digest"))
    return reviews.exclude(action=Review.Action.COMMENT)
