"""Which of a rule's flags a proposal resolves."""

from typing import Any

from governance.constraints.examples import facts_of
from governance.enforcement.decisions import call_of
from governance.models import Decision, Flag, Proposal
from governance.review.constraint_gate import allows
from memory.models import RuleContent


def reported_call(decision: Decision) -> tuple[dict[str, Any] | None, int | None]:
    """The facts of a checked call, and its episode's id. Until the episode is posted, only the arguments are known."""
    episode, call = call_of(decision)
    alone = None if decision.args is None else {"tool": decision.tool, "args": decision.args}
    facts = facts_of(call) if call else alone
    return facts, episode.pk if episode else None


def still_stops(content: RuleContent, decision: Decision) -> bool:
    """Whether a rule with this content would block the decision's call. False if the call was erased."""
    if not content.constraint or not content.covers(decision.tool):
        return False
    facts, _ = reported_call(decision)
    return facts is not None and not allows(content.constraint, facts)


def flags_left_by(proposal: Proposal) -> list[Flag]:
    """The flags on a proposal's rule that stay open when it is applied."""
    base = proposal.base
    if base is None:
        return []
    same_words = proposal.spec == base.spec

    def is_left(flag: Flag) -> bool:
        if flag.kind == Flag.Kind.WRONG_BLOCK:
            return flag.decision is not None and still_stops(proposal, flag.decision)
        if flag.kind == Flag.Kind.DRIFT:
            return same_words and bool(proposal.constraint) and proposal.constraint == base.constraint
        return flag.kind == Flag.Kind.PASSAGE_CHANGED and not _takes_in_edition(proposal)

    return list(filter(is_left, base.rule.flags.filter(settled_at=None)))


def _takes_in_edition(proposal: Proposal) -> bool:
    """Whether the proposal includes the change that the latest edition of the written policy made to its rule."""
    revisions = Proposal.objects.filter(rule=proposal.rule_id, origin=Proposal.Origin.POLICY)
    asked = revisions.order_by("pk").last()
    if asked is None or asked.base is None or asked.state in (Proposal.State.APPLIED, Proposal.State.WITHDRAWN):
        return False
    before, after, proposed = (
        {each.tool, *"\n".join(each.spec.values()).splitlines()} - {""} for each in (asked.base, asked, proposal)
    )
    return before != after and after - before <= proposed and proposed.isdisjoint(before - after)
