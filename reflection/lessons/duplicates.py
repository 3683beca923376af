"""Merging a proposal into one that teaches the same lesson."""

from governance.access.actors import Actor
from governance.models import Proposal
from governance.review.evidence import merge_proposals
from memory.errors import RefusedError
from reflection.lessons.neighbours import neighbours_of


def merge_duplicate(*, actor: Actor, duplicate: Proposal, into: Proposal) -> None:
    """Merge two proposals unless their words conflict, which governance cannot tell."""
    if any(each.proposal == duplicate and each.comparison.is_conflict for each in neighbours_of(into)):
        raise RefusedError(f"Proposal {duplicate.pk} contradicts this one, so its evidence cannot speak for it.")
    merge_proposals(actor=actor, duplicate=duplicate, into=into)
