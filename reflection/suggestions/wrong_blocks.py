"""Opening the proposal that mends a block which was reported as wrong."""

from governance.access.actors import Actor
from governance.models import Flag, Proposal
from governance.review.flag_resolution import still_stops
from governance.review.proposals import propose
from memory.database.locks import locked
from memory.models import RuleVersion
from reflection.suggestions.status import start_suggestions


def propose_for_wrong_block(*, actor: Actor, flag: Flag) -> Proposal | None:
    """Open a revision that keeps the rule's words and awaits a candidate. None if the call would pass by now.

    Reports on one rule share a proposal, since approving one of several would outdate the others.
    """
    with locked(actor.project):
        version = RuleVersion.objects.active().filter(rule=flag.rule_id).first()
        if version is None or flag.decision is None or not still_stops(version, flag.decision):
            return None
        earlier = version.rule.flags.filter(proposal__state=Proposal.State.OPEN).first()
        flag.proposal = (earlier and earlier.proposal) or propose(
            actor=actor,
            kind=Proposal.Kind.REVISE,
            rule=version.rule,
            reason="A block was reported as wrong.",
            awaits_candidate=True,
        )
        flag.save(update_fields=["proposal"])
        if actor.user:
            flag.proposal.contributors.add(actor.user)
        start_suggestions(flag.proposal)
    return flag.proposal
