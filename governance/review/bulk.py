"""Reviewing many proposals at once. Each passes `review` as it would alone, and agents get them in one revision."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from governance.access.actors import Actor
from governance.models import Proposal, Review, Role
from governance.review.publication import one_revision
from governance.review.reviews import review
from memory.errors import ConflictError, RefusedError
from memory.models import JobState
from memory.text import checked_text

MOST_AT_ONCE = 100


@dataclass
class BulkReview:
    reviewed: list[Proposal] = field(default_factory=list)
    refused: dict[Proposal, RefusedError] = field(default_factory=dict)


def review_in_bulk(
    *, actor: Actor, digests: Mapping[int, str], backtests: Collection[int], action: str, comment: str = ""
) -> BulkReview:
    """Approve or reject proposals as they stand. One that is refused does not stop the rest.

    `digests` has the digest that was shown for each proposal's id, and `backtests` the ids of the results shown.
    """
    actor.require(Role.REVIEWER)
    if action not in (Review.Action.APPROVE, Review.Action.REJECT):
        raise RefusedError("action must be approve or reject.", field="action")
    comment = checked_text(comment, "comment")
    result = BulkReview()
    with one_revision(actor.project):
        proposals = list(actor.project.proposals.filter(pk__in=digests).order_by("pk"))
        if not 1 <= len(proposals) <= MOST_AT_ONCE:
            raise RefusedError(f"Tick from 1 to {MOST_AT_ONCE} proposals.")
        for proposal in proposals:
            try:
                if action == Review.Action.APPROVE and proposal.digest == digests[proposal.pk]:
                    _refuse_unseen_backtest(proposal, backtests)
                review(actor=actor, proposal=proposal, action=action, digest=digests[proposal.pk], comment=comment)
                result.reviewed.append(proposal)
            except RefusedError as error:
                result.refused[proposal] = error
    return result


def _refuse_unseen_backtest(proposal: Proposal, shown: Collection[int]) -> None:
    backtest = proposal.backtest if proposal.state == Proposal.State.OPEN else None
    if backtest and backtest.state == JobState.DONE and backtest.pk not in shown:
        raise ConflictError("Its backtest has a result that you were not shown. Read that first.", field="backtest")
