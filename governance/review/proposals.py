"""Opening, editing, rebasing and withdrawing proposals."""

from collections.abc import Mapping

from django.utils import timezone

from governance import audit
from governance.access.actors import Actor
from governance.backtests import new_backtest
from governance.constraints.tool_names import check_tool_name
from governance.models import Proposal, Role
from governance.review import constraint_gate
from governance.review.candidates import offered, retest_candidates, with_candidate, withdraw_candidates
from governance.review.drafts import NO_CHANGE, Draft, apply_draft, content_of, set_content
from governance.review.drift import moves_a_limit
from governance.review.merge import draft_of, merge_lists, merge_parts, parts_of
from governance.signals import limit_moved, proposal_changed, proposal_decided, proposal_submitted
from memory.database.locks import locked
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.jobs import runner
from memory.models import Mode, Rule, RuleVersion
from memory.text import check_choice, checked_text, digest_of

Kind = Proposal.Kind
State = Proposal.State


def propose(
    *,
    actor: Actor,
    kind: str,
    draft: Draft = NO_CHANGE,
    rule: Rule | None = None,
    base: int | None = None,
    version: int | None = None,
    reason: str = "",
    origin: str = Proposal.Origin.PERSON,
    file_name: str = "",
    awaits_candidate: bool = False,
) -> Proposal:
    """Open a proposal.

    `base` is the number of the version that the author read; if the rule has moved on, the proposal is refused.
    `version` is the number of the version that a restore brings back, by default the last.
    With `awaits_candidate` it may change nothing yet, and can then be approved only with a candidate.
    """
    actor.require(Role.QA)
    check_choice(kind, Kind.values, "kind")
    proposal = Proposal(
        project=actor.project,
        kind=str(kind),
        origin=origin,
        file_name=file_name,
        reason=checked_text(reason, "reason"),
        author=actor.user,
        author_name=actor.name,
    )
    with locked(actor.project):
        if kind != Kind.ADD:
            proposal.base = _latest_version(proposal, rule, base)
            proposal.rule = proposal.base.rule
            start = _version_to_restore(proposal.base, version) if kind == Kind.RESTORE else proposal.base
            set_content(proposal, content_of(start))
        elif rule:
            raise RefusedError("A proposal that adds a rule names no rule.", field="rule")
        before = proposal.scope, proposal.mode
        if kind == Kind.DEMOTE:
            proposal.mode = Mode.ADVICE.value
        apply_draft(proposal, draft, actor.project)
        check_tool_name(actor.project, proposal, before=before, confirmed=draft.unseen_tool)
        if not awaits_candidate:
            check_kind(proposal)
        _save(proposal, actor, "proposal.opened")
    return proposal


def edit_proposal(
    *, actor: Actor, proposal: Proposal, draft: Draft, reason: str | None = None, digest: str | None = None
) -> Proposal:
    """Change an open proposal. That voids its approvals, and bars the editor from reviewing it."""
    with locked(actor.project):
        refresh_open(proposal, digest)
        _require_say(actor, proposal, Role.REVIEWER)
        before, checked = (content_of(proposal), proposal.reason), (proposal.scope, proposal.mode)
        rivals = [with_candidate(proposal, each, Mode.SHADOW) for each in offered(proposal)]
        apply_draft(proposal, draft, actor.project)
        check_tool_name(actor.project, proposal, before=checked, confirmed=draft.unseen_tool)
        if proposal.spec != before[0]["spec"]:
            proposal.needs_wording = False
        proposal.unsourced = [figure for figure in proposal.unsourced if figure in proposal.text]
        if reason is not None:
            proposal.reason = checked_text(reason, "reason")
        if (content_of(proposal), proposal.reason) != before:
            proposal.edition += 1
            check_kind(proposal)
            if any(moves_a_limit(rival, proposal) for rival in rivals):
                limit_moved.send(Proposal, proposal=proposal)
            _save(proposal, actor, "proposal.edited")
    return proposal


def rebase_proposal(
    *, actor: Actor, proposal: Proposal, resolved: Mapping[str, str] | None = None, base: int | None = None
) -> Proposal:
    """Reopen an outdated proposal on the rule as it now stands, with both sets of changes.

    `resolved` has the text of each part in which they conflict, and `base` the version that it was written against.
    """
    with locked(actor.project):
        proposal.refresh_from_db()
        if proposal.state != State.OUTDATED or proposal.base is None:
            raise ConflictError(f"This proposal is {proposal.state}; only an outdated one can be rebased.")
        _require_say(actor, proposal, Role.REVIEWER)
        current, draft = _latest_version(proposal, proposal.rule, base), NO_CHANGE
        if proposal.kind != Kind.RESTORE:
            draft = _merged(proposal.base, current, proposal, resolved or {})
            proposal.constraint = current.constraint or proposal.constraint
        apply_draft(proposal, draft, actor.project)
        proposal.base, proposal.state = current, State.OPEN
        proposal.edition += 1
        if not current.rule.flags.filter(proposal=proposal, settled_at=None).exists():
            check_kind(proposal)
        _save(proposal, actor, "proposal.rebased")
    return proposal


def withdraw_proposal(*, actor: Actor, proposal: Proposal, reason: str = "") -> Proposal:
    with locked(actor.project):
        proposal.refresh_from_db()
        if proposal.state not in (State.OPEN, State.OUTDATED):
            raise ConflictError(f"This proposal is {proposal.state} already.")
        _require_say(actor, proposal, Role.ADMIN)
        close(proposal, State.WITHDRAWN, by=actor)
        audit.record(actor, "proposal.withdrawn", proposal, after={"reason": checked_text(reason, "reason")})
    return proposal


def rerun_backtest(*, actor: Actor, proposal: Proposal) -> Proposal:
    """Attach a fresh backtest, for when episodes have arrived or been rated since the last."""
    actor.require(Role.QA)
    with locked(actor.project):
        refresh_open(proposal)
        if not constraint_gate.is_gated(proposal) and not offered(proposal).exists():
            raise ConflictError("This proposal changes no check, so it has no backtest.")
        retest_candidates(proposal)
        if constraint_gate.is_gated(proposal):
            _attach_backtest(proposal)
            proposal.save()
    return proposal


def refresh_open(proposal: Proposal, digest: str | None = None) -> None:
    """Read the proposal again under the lock, and refuse if it is not the open one that the caller saw."""
    proposal.refresh_from_db()
    if proposal.state == State.OUTDATED:
        raise ConflictError("This proposal is outdated: its rule has changed since. Rebase it first.")
    if proposal.state != State.OPEN:
        raise ConflictError(f"This proposal is {proposal.state} already.")
    if digest is not None and digest != proposal.digest:
        raise ConflictError("The proposal has changed since that digest. Read it again.", field="digest")


def close(proposal: Proposal, state: str, *, by: Actor | None = None) -> None:
    """Close a proposal. `by` is who decided it, or None where a draft lost its feedback or its episodes."""
    proposal.state, proposal.closed_at = state, timezone.now()
    proposal.save()
    withdraw_candidates(offered(proposal))
    if by:
        proposal_decided.send(Proposal, proposal=proposal, actor=by)


def _latest_version(proposal: Proposal, rule: Rule | None, expected: int | None) -> RuleVersion:
    versions = RuleVersion.objects.latest_of_each().filter(project=proposal.project)
    latest = versions.filter(rule=rule).first() if rule else None
    if latest is None:
        raise RefusedError(f"A proposal to {proposal.kind} needs one of this project's rules.", field="rule")
    if latest.rule.state == Rule.State.EXPIRED and proposal.kind != Kind.RESTORE:
        raise ConflictError(f"Rule {latest.rule_id} has expired. Propose to restore it instead.", field="rule")
    if expected is not None and expected != latest.number:
        raise ConflictError(f"Rule {latest.rule_id} is now at version {latest.number}. Read it again.", field="base")
    return latest


def _version_to_restore(latest: RuleVersion, number: int | None) -> RuleVersion:
    version = latest if number is None else latest.rule.versions.filter(number=number).first()
    if version is None:
        raise RefusedError(f"Rule {latest.rule_id} has no version {number}.", field="version")
    return version


def has_say(actor: Actor, proposal: Proposal, role_for_others: str) -> bool:
    """Whether the actor may change the proposal: as one of its authors, or by having `role_for_others`."""
    contributors = list(proposal.contributors.all())
    return actor.has(role_for_others if contributors and actor.user not in contributors else Role.QA)


def _require_say(actor: Actor, proposal: Proposal, role_for_others: str) -> None:
    actor.require(Role.QA)
    if not has_say(actor, proposal, role_for_others):
        raise ForbiddenError(f"Only its authors, or someone with the {role_for_others} role, may do that.")


def _merged(base: RuleVersion, current: RuleVersion, proposal: Proposal, resolved: Mapping[str, str]) -> Draft:
    merge = merge_parts(parts_of(base), parts_of(current), parts_of(proposal))
    if open_conflicts := [name for name in merge.conflicts if name not in resolved]:
        names = " and ".join(open_conflicts)
        raise ConflictError(f"The rule and the proposal both changed {names}. Say what stands.", field="resolved")
    old = base.constraint or {}
    theirs, ours = current.constraint or old, proposal.constraint or old
    changed = {key: value for key, value in ours.items() if value != old.get(key) and key != "program"}
    changed["examples"] = merge_lists(*(each.get("examples", []) for each in (old, theirs, ours)))
    return draft_of(merge.parts | {name: resolved[name] for name in merge.conflicts}, **changed)


def _save(proposal: Proposal, actor: Actor, action: str) -> None:
    if constraint_gate.is_gated(proposal):
        constraint_gate.check_constraint(proposal)
        _attach_backtest(proposal)
    else:
        proposal.backtest = None
    # The edition keeps an edit that is undone from reviving the approvals before it.
    identity = [proposal.kind, proposal.rule_id, proposal.base and proposal.base.number, proposal.edition]
    proposal.digest = digest_of([identity, audit.content_digest(proposal)])
    proposal.save()
    if actor.user:
        proposal.contributors.add(actor.user)
    audit.record(actor, action, proposal, after={"kind": proposal.kind, "digest": proposal.digest})
    withdraw_candidates(offered(proposal))
    proposal_changed.send(Proposal, proposal=proposal)
    proposal_submitted.send(Proposal, proposal=proposal, actor=actor)


def changes_nothing(proposal: Proposal) -> bool:
    return proposal.base is not None and content_of(proposal) == content_of(proposal.base)


def check_kind(proposal: Proposal) -> None:
    """Refuse a proposal whose change does not match its kind, such as a promotion that lowers the mode."""
    base = proposal.base
    if base is None:
        return
    unchanged = changes_nothing(proposal)
    rise = Mode.values.index(proposal.mode) - Mode.values.index(base.mode)
    if proposal.kind == Kind.PROMOTE and (proposal.mode == Mode.ADVICE or rise < 0):
        raise RefusedError("A promotion's mode is shadow or enforced, and no lower than the rule's.", field="mode")
    if proposal.kind == Kind.DEMOTE and rise >= 0:
        raise RefusedError(f"The rule's mode is {base.mode}; a demotion needs a lower one.", field="mode")
    if proposal.kind == Kind.EXPIRE:
        if not unchanged:
            raise RefusedError("A proposal to expire a rule cannot also change it.", field="kind")
    elif unchanged and base.retired_in is None:
        raise RefusedError(f"This would change nothing in rule {base.rule_id}.")


def _attach_backtest(proposal: Proposal) -> None:
    proposal.backtest = runner.enqueue(new_backtest(proposal.project, proposal.tool, proposal.constraint))
