"""The constraints that are offered to a proposal's reviewers. They are no part of its digest."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from governance.backtests import new_backtest
from governance.models import Backtest, Candidate, Proposal
from governance.review.constraint_gate import check_known_fields
from governance.review.drafts import Draft, apply_draft
from memory.errors import ConflictError, RefusedError
from memory.jobs import runner
from memory.models import JobState, Mode
from memory.text import check_choice


def offered(proposal: Proposal) -> QuerySet[Candidate]:
    """The candidates that a reviewer can choose now, best first."""
    return proposal.candidates.exclude(rank=None).order_by("rank")


def as_chosen(proposal: Proposal, mode: str | None, candidate: int | None) -> Proposal:
    """A copy of the proposal as it would be applied, in this mode and with this candidate."""
    if mode:
        check_choice(mode, Mode.values, "mode")
    chosen = copy(proposal)
    chosen.mode = str(mode or proposal.mode)
    if chosen.mode == Mode.ADVICE:
        if candidate is not None:
            raise RefusedError("Advice has no constraint. Set mode to shadow or enforced.", field="mode")
        chosen.constraint, chosen.backtest = None, None
    elif candidate is not None:
        if (row := offered(proposal).filter(pk=candidate).first()) is None:
            raise ConflictError(f"Candidate {candidate} is not on offer now. Read it again.", field="candidate")
        return with_candidate(proposal, row, chosen.mode)
    elif chosen.mode != proposal.mode and proposal.backtest_id is None:
        raise RefusedError(f"An approval in {chosen.mode} mode needs a candidate.", field="candidate")
    return chosen


def with_candidate(proposal: Proposal, candidate: Candidate | None, mode: str) -> Proposal:
    """A copy of the proposal with the candidate's constraint and backtest, or the proposal if there is none."""
    if candidate is None:
        return proposal
    chosen = copy(proposal)
    chosen.mode, chosen.constraint, chosen.backtest = str(mode), candidate.constraint, candidate.backtest
    return chosen


def constraint_for(proposal: Proposal, require: str, message: str) -> dict[str, Any]:
    """Build the proposal's constraint with this condition and no examples. Refuses unknown fields."""
    trial = copy(proposal)
    draft = Draft(mode=Mode.SHADOW, constraint={"require": require, "message": message, "examples": []})
    apply_draft(trial, draft, proposal.project)
    check_known_fields(proposal.project, trial.scope, trial.constraint["program"])
    return dict(trial.constraint)


def offer_candidates(proposal: Proposal, candidates: Sequence[Candidate]) -> None:
    """Save these candidates and their backtests in place of those on offer. The caller holds the project's lock.

    One that was offered before keeps its id, so that approvals of it still count, and its backtest in full.
    """
    known = {_identity(row.constraint): row for row in proposal.candidates.all()}
    replaced = []
    for rank, candidate in enumerate(candidates):
        assert candidate.backtest
        before = known.get(_identity(candidate.constraint))
        if before and before.backtest and not candidate.backtest.is_finished:
            candidate.backtest = before.backtest
        else:
            candidate.backtest.save()
            replaced.append(before.backtest_id if before else None)
        candidate.pk, candidate.proposal, candidate.rank = before.pk if before else None, proposal, rank
        candidate.save()
    withdraw_candidates(offered(proposal).exclude(pk__in=[each.pk for each in candidates]))
    _discard(replaced)
    if any(each.backtest and each.backtest.state == JobState.WAITING for each in candidates):
        transaction.on_commit(lambda: runner.wake(Backtest))


def withdraw_candidates(candidates: QuerySet[Candidate]) -> None:
    """Take candidates off offer and delete them, except those that a review names."""
    if backtests := dict(candidates.values_list("pk", "backtest")):
        rows = Candidate.objects.filter(pk__in=backtests)
        rows.update(rank=None, backtest=None)
        rows.filter(reviews=None).delete()
        _discard(list(backtests.values()))


def retest_candidates(proposal: Proposal) -> None:
    """Give each candidate on offer a fresh backtest."""
    for candidate in offered(proposal):
        before = candidate.backtest_id
        candidate.backtest = runner.enqueue(new_backtest(proposal.project, proposal.tool, candidate.constraint))
        candidate.save(update_fields=["backtest"])
        _discard([before])


def _identity(constraint: Mapping[str, Any]) -> str:
    return repr(sorted((key, value) for key, value in constraint.items() if key != "examples"))


def _discard(backtests: Sequence[int | None]) -> None:
    Backtest.objects.filter(pk__in=[pk for pk in backtests if pk], proposals=None).delete()
