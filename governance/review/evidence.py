"""The evidence for a proposal or a rule, and merging duplicate proposals."""

from django.db.models import Min, Q, QuerySet
from django.db.models.functions import Coalesce

from governance import audit
from governance.access.actors import Actor
from governance.models import AuditEvent, Evidence, Proposal, Role
from governance.review.proposals import close, refresh_open
from governance.signals import proposal_changed
from memory.database.locks import locked
from memory.errors import RefusedError
from memory.models import Episode, Feedback, Rule
from memory.text import storable


def add_evidence(
    subject: Proposal | Rule,
    *,
    episode: Episode | None = None,
    feedback: Feedback | None = None,
    step: int | None = None,
    quote: str = "",
    source: str = "",
) -> Evidence:
    """Attach evidence, unless it is attached already. It is outside the proposal's digest, so approvals stand."""
    owner = {"proposal": subject} if isinstance(subject, Proposal) else {"rule": subject}
    values = {"episode": episode, "feedback": feedback, "step": step, "quote": storable(quote)}
    if known := Evidence.objects.filter(**owner, **values).first():
        return known
    evidence = Evidence.objects.create(**owner, **values, source=storable(source)[:500])
    if isinstance(subject, Proposal):
        proposal_changed.send(Proposal, proposal=subject)
    return evidence


def remove_evidence(evidence: QuerySet[Evidence]) -> None:
    proposals = list(Proposal.objects.filter(evidence__in=evidence).distinct())
    evidence.delete()
    for proposal in proposals:
        proposal_changed.send(Proposal, proposal=proposal)


def evidence_for(rule: Rule) -> QuerySet[Evidence]:
    """The evidence of the rule's applied proposals, and that attached to the rule itself. Oldest first."""
    applied = rule.proposals.filter(state=Proposal.State.APPLIED)
    return _without_repeats(Evidence.objects.filter(Q(rule=rule) | Q(proposal__in=applied))).order_by("pk")


def _without_repeats(evidence: QuerySet[Evidence]) -> QuerySet[Evidence]:
    alike = evidence.values("episode", "feedback", "quote", pinned=Coalesce("step", "feedback__step"))
    return Evidence.objects.filter(pk__in=alike.annotate(first=Min("pk")).values("first"))


def successor_of(proposal: Proposal) -> Proposal:
    """The proposal that this one was merged into, through any later merges, or else itself."""
    while proposal.state == Proposal.State.WITHDRAWN:
        merge = AuditEvent.objects.filter(
            project=proposal.project_id, subject=str(proposal), action="proposal.merged"
        ).first()
        if merge is None:
            break
        proposal = Proposal.objects.get(pk=merge.after["into"])
    return proposal


def merge_proposals(*, actor: Actor, duplicate: Proposal, into: Proposal) -> None:
    """Withdraw `duplicate`, and give its evidence to `into`, whose words stay as they are."""
    actor.require(Role.REVIEWER)
    if duplicate == into or {duplicate.project_id, into.project_id} != {actor.project.pk}:
        raise RefusedError("Choose another of this project's proposals to merge into.", field="into")
    with locked(actor.project):
        refresh_open(duplicate)
        refresh_open(into)
        if _contradict(duplicate, into):
            raise RefusedError(f"{duplicate} and {into} contradict each other, so they cannot be merged.".capitalize())
        duplicate.evidence.update(proposal=into)
        into.evidence.exclude(pk__in=_without_repeats(into.evidence.all())).delete()
        duplicate.related.add(into)
        close(duplicate, Proposal.State.WITHDRAWN, by=actor)
        audit.record(actor, "proposal.merged", duplicate, after={"into": into.pk})
        proposal_changed.send(Proposal, proposal=into)


def _contradict(one: Proposal, other: Proposal) -> bool:
    """Whether only one of them expires or demotes a rule, or they bring different conditions."""
    takes_back = {each.kind in (Proposal.Kind.EXPIRE, Proposal.Kind.DEMOTE) for each in (one, other)}
    checks = {each.constraint["require"] for each in (one, other) if each.backtest_id}
    return len(takes_back) > 1 or len(checks) > 1
