"""Reviewing proposals, and applying the ones that have their quorum."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from governance import audit
from governance.access.actors import Actor
from governance.constraints.tool_names import check_tool_name
from governance.models import Flag, Proposal, Review, Role
from governance.review import constraint_gate, publication
from governance.review.candidates import as_chosen, offered
from governance.review.drift import drift
from governance.review.flag_resolution import flags_left_by
from governance.review.permissions import authorship_refusal, is_contributor, role_refusal
from governance.review.proposals import check_kind, close, refresh_open, rerun_backtest
from governance.signals import proposal_reviewed
from governance.staleness import flag_rule
from memory.database.locks import locked
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.models import JobState, Mode, Rule
from memory.text import checked_text

Action = Review.Action


class Choice(NamedTuple):
    """What an approval is for: a mode, and a candidate's id."""

    mode: str
    candidate: int | None


AS_PROPOSED = Choice("", None)


@dataclass(frozen=True)
class Requirement:
    """One line of the checklist before an approval. `refusal` is what approving would answer, or None if it is met."""

    label: str
    refusal: RefusedError | None


def review(
    *,
    actor: Actor,
    proposal: Proposal,
    action: str,
    digest: str,
    comment: str = "",
    mode: str | None = None,
    candidate: int | None = None,
) -> Review:
    """Record a review, and apply the proposal once its quorum has approved the same thing.

    An approval may choose the rule's `mode`, and one of the offered candidates as its constraint.
    """
    if action not in (Action.APPROVE, Action.REJECT, Action.REQUEST_CHANGES):
        raise RefusedError("action must be approve, reject or request_changes.", field="action")
    if action != Action.APPROVE and (mode or candidate is not None):
        raise RefusedError("Only an approval chooses a mode or a candidate.", field="action")
    comment = checked_text(comment, "comment")
    _refuse_if_barred(actor, proposal, digest)
    if action == Action.APPROVE and constraint_gate.has_outgrown_its_backtest(as_chosen(proposal, mode, candidate)):
        rerun_backtest(actor=actor, proposal=proposal)
        message = (
            f"Most calls of {', '.join(proposal.scope)} were recorded after its backtest, so a new one is running."
        )
        raise ConflictError(f"{message} Approve once you have seen the result.", field="backtest")

    with locked(actor.project):
        _refuse_if_barred(actor, proposal, digest)
        choice = AS_PROPOSED
        if action == Action.APPROVE:
            chosen = as_chosen(proposal, mode, candidate)
            if proposal.mode == Mode.ADVICE:  # Its author was not asked about the tool, since advice checks nothing.
                check_tool_name(actor.project, chosen, before=(proposal.scope, proposal.mode), confirmed=None)
            _check_approval(chosen, comment)
            if candidate is not None or chosen.mode != proposal.mode:
                choice = Choice(chosen.mode, candidate)

        recorded = _add_review(actor, proposal, action, comment, choice)
        details: dict[str, object] = {"action": str(action), "digest": digest, "comment": comment}
        if choice != AS_PROPOSED:
            details |= choice._asdict()
        if is_contributor(actor, proposal):
            details["solo_mode"] = "on"
        audit.record(actor, "proposal.reviewed", proposal, after=details)
        proposal_reviewed.send(Review, review=recorded, actor=actor)

        if action == Action.REJECT:
            close(proposal, Proposal.State.REJECTED, by=actor)
        elif action == Action.APPROVE and len(names := approvers(proposal, choice)) >= actor.project.quorum:
            _apply(actor, proposal, names, chosen)
    return recorded


def apply_approved(*, actor: Actor) -> None:
    """Apply the open proposals that have their quorum under the project's new settings, where the gate allows."""
    approved = Review.objects.filter(action=Action.APPROVE, proposal__state=Proposal.State.OPEN).values("proposal")
    with locked(actor.project):
        for proposal in actor.project.proposals.filter(pk__in=approved).order_by("pk"):
            for choice, reviews in approvals(proposal).items():
                if len(reviews) < actor.project.quorum:
                    continue
                with suppress(RefusedError):
                    refresh_open(proposal)
                    chosen = as_chosen(proposal, *choice)
                    _check_approval(chosen, reviews[-1].comment)
                    if not constraint_gate.has_outgrown_its_backtest(chosen):
                        _apply(actor, proposal, [each.reviewer_name for each in reviews], chosen)


def approve_in_sandbox(*, actor: Actor, proposal: Proposal) -> None:
    """Let an experiment apply its own proposal. The gate still holds; people are not asked."""
    with locked(actor.project):
        if not actor.project.sandbox:
            raise ForbiddenError(f"{actor.project.slug} is not a sandbox, so only people approve its proposals.")
        refresh_open(proposal)
        if refusal := _backtest_refusal(proposal):
            raise refusal
        _add_review(actor, proposal, Action.APPROVE, "Approved by an experiment, in a sandbox.")
        audit.record(actor, "proposal.self_approved_in_sandbox", proposal, after={"digest": proposal.digest})
        _apply(actor, proposal, [actor.name], proposal)


def add_comment(*, actor: Actor, proposal: Proposal, comment: str) -> Review:
    actor.require(Role.QA)
    return _add_review(actor, proposal, Action.COMMENT, checked_text(comment, "comment", required=True))


def last_words(proposal: Proposal) -> list[Review]:
    """Each eligible reviewer's latest decision on this edition of the proposal."""
    reviewers = proposal.project.members.filter(role__in=[Role.REVIEWER, Role.ADMIN]).values("user")
    entitled = Q(reviewer__in=reviewers) | Q(reviewer__is_superuser=True)
    reviews = proposal.reviews.filter(entitled, digest=proposal.digest).exclude(action=Action.COMMENT)
    if not proposal.project.solo_mode:
        reviews = reviews.exclude(reviewer__in=proposal.contributors.all())
    return list({each.reviewer_name: each for each in reviews.order_by("pk")}.values())


def approvals(proposal: Proposal) -> dict[Choice, list[Review]]:
    """The current approvals, grouped by the choice that they approve. A quorum must agree on one choice."""
    found = defaultdict(list)
    for each in last_words(proposal):
        if each.action == Action.APPROVE:
            found[Choice(each.mode, each.candidate_id)].append(each)
    return dict(found)


def approvers(proposal: Proposal, choice: Choice = AS_PROPOSED) -> list[str]:
    return [each.reviewer_name for each in approvals(proposal).get(choice, [])]


def checklist(actor: Actor, proposal: Proposal) -> list[Requirement]:
    """What must hold before this actor can approve. `needs_reason` says whether a comment is due as well."""
    closed = None if proposal.state == Proposal.State.OPEN else ConflictError(f"This proposal is {proposal.state}.")
    requirements = [
        Requirement("It is open, on the rule's current version", closed),
        Requirement("You are a reviewer", role_refusal(actor)),
        Requirement("You may review its authors' work", authorship_refusal(actor, proposal)),
    ]
    if proposal.backtest:
        if refusal := _gate_refusal(proposal):
            requirements.append(Requirement("Its check passes the gate", refusal))
        requirements.append(Requirement("Its backtest has finished", _backtest_refusal(proposal)))
    return requirements


def needs_reason(proposal: Proposal) -> bool:
    """Whether its backtest blocks episodes that are not known to have failed."""
    backtest = proposal.backtest
    return bool(backtest and (backtest.passed_episodes_blocked or backtest.unrated_episodes_blocked))


def _refuse_if_barred(actor: Actor, proposal: Proposal, digest: str) -> None:
    if refusal := role_refusal(actor) or authorship_refusal(actor, proposal):
        raise refusal
    refresh_open(proposal, digest)


def _check_gate(chosen: Proposal) -> None:
    try:
        constraint_gate.check_constraint(chosen)
    except RefusedError as error:
        if error.field != "constraint.examples" or not offered(chosen).exists():
            raise
        remedy = "No recorded call gives one. An answer on such a call does, or you can adjust the check and add one."
        raise RefusedError(f"{error.message} {remedy}", field=error.field) from None


def _gate_refusal(proposal: Proposal) -> RefusedError | None:
    try:
        _check_gate(proposal)
    except RefusedError as error:
        return ConflictError(error.message, field="constraint")
    return None


def _backtest_refusal(proposal: Proposal) -> RefusedError | None:
    backtest = proposal.backtest
    if not constraint_gate.is_gated(proposal) or (backtest and backtest.state == JobState.DONE):
        return None
    if backtest and backtest.state == JobState.FAILED:
        return ConflictError(f"Its backtest failed, and must be run again. {backtest.error}", field="backtest")
    return ConflictError("Its backtest is still running. Approve once you have seen the result.", field="backtest")


def _reason_refusal(proposal: Proposal, comment: str) -> RefusedError | None:
    backtest = proposal.backtest
    if comment or backtest is None or not needs_reason(proposal):
        return None
    counts = f"{backtest.passed_episodes_blocked} passed and {backtest.unrated_episodes_blocked} unrated episodes"
    return RefusedError(f"The backtest blocks calls in {counts}. Give a reason in comment.", field="comment")


def _check_approval(chosen: Proposal, comment: str) -> None:
    check_kind(chosen)
    if constraint_gate.is_gated(chosen):
        # The catalogue may have learnt the tool since, and an example may have been erased.
        _check_gate(chosen)
        if refusal := _backtest_refusal(chosen) or _reason_refusal(chosen, comment):
            raise refusal


def _add_review(actor: Actor, proposal: Proposal, action: str, comment: str, choice: Choice = AS_PROPOSED) -> Review:
    return proposal.reviews.create(
        reviewer=actor.user,
        reviewer_name=actor.name,
        action=action,
        digest=proposal.digest,
        comment=comment,
        mode=choice.mode,
        candidate_id=choice.candidate,
    )


def _apply(actor: Actor, proposal: Proposal, approved_by: list[str], chosen: Proposal) -> None:
    """Publish the proposal with the chosen mode and constraint. Its digest stays, since its reviews refer to it."""
    proposal.mode, proposal.constraint, proposal.backtest = chosen.mode, chosen.constraint, chosen.backtest
    rule = proposal.rule or actor.project.rules.create(review_at=timezone.now())
    cause = {"proposal": proposal.pk, "approved_by": approved_by}
    if proposal.kind == Proposal.Kind.EXPIRE:
        publication.retire_rules(actor=actor, rules=[rule], cause=cause)
    else:
        if rule.state == Rule.State.EXPIRED:
            rule.state, rule.expires_at = Rule.State.ACTIVE, None
            rule.save(update_fields=["state", "expires_at"])
        publication.confirm(rule, leaving=flags_left_by(proposal))
        proposal.version = publication.publish_version(actor=actor, rule=rule, content=proposal, cause=cause)
        if difference := drift(proposal.base, proposal):
            flag_rule(rule, Flag.Kind.DRIFT, difference)
    proposal.rule = rule
    close(proposal, Proposal.State.APPLIED, by=actor)
