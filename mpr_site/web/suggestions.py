"""What pages show of a proposal's suggestions: the selected candidate, the question, and the ways to approve."""

from dataclasses import dataclass
from typing import Any

from governance.access.actors import Actor
from governance.models import Candidate, Proposal
from governance.review import reviews
from governance.review.candidates import with_candidate
from governance.review.drift import drift
from governance.review.proposals import changes_nothing
from memory.errors import RefusedError
from memory.models import Mode
from reflection.models import Question
from reflection.suggestions.lessons import answered
from reflection.suggestions.status import Suggestions, can_take_suggestions, hurry, suggestions_for

WITH_CANDIDATE = {
    Mode.ENFORCED.value: ("Approve and enforce", "A call that fails the check is blocked."),
    Mode.SHADOW.value: ("Approve in shadow", "The check is logged, and blocks nothing."),
}
WORDS_ONLY = ("Approve the words only", "The present check stays as it is.")
AS_ADVICE = ("Approve as advice", "Agents get the words, with no check.")


@dataclass(frozen=True)
class Approval:
    """One of the buttons that approve. `mode` is empty for the proposal as it stands."""

    label: str
    hint: str
    mode: str
    approvers: list[str]
    refusal: RefusedError | None
    drift: str


def suggestion_context(proposal: Proposal, chosen: int | None = None) -> dict[str, Any]:
    """`candidate` is the chosen one if that is still on offer, or else the best."""
    hurry(proposal)
    found = suggestions_for(proposal)
    candidate = next((each for each in found.candidates if each.pk == chosen), next(iter(found.candidates), None))
    return {
        "proposal": proposal,
        "suggestions": found,
        "suggestible": can_take_suggestions(proposal),
        "candidate": candidate,
        "answers": answered(proposal),
        "answer_choices": Question.Answer.choices,
        "polling": found.is_under_way or bool(candidate and candidate.backtest and not candidate.backtest.is_finished),
    }


def approvals_for(actor: Actor, proposal: Proposal, found: Suggestions, candidate: Candidate | None) -> list[Approval]:
    """The ways to approve, the one to recommend first."""

    def approval(label: str, hint: str, mode: str = "") -> Approval:
        choice = reviews.Choice(mode, candidate.pk) if mode and candidate else reviews.AS_PROPOSED
        chosen = with_candidate(proposal, candidate if mode else None, mode)
        refusal = next((each.refusal for each in reviews.checklist(actor, chosen) if each.refusal), None)
        return Approval(label, hint, mode, reviews.approvers(proposal, choice), refusal, drift(proposal.base, chosen))

    if candidate is None and found.state == "none":
        return [approval("Approve", "")]
    options = [approval(label, hint, mode) for mode, (label, hint) in WITH_CANDIDATE.items() if candidate]
    if not changes_nothing(proposal):
        options.append(approval(*(WORDS_ONLY if proposal.constraint else AS_ADVICE)))
    if candidate is None:
        return options
    if proposal.constraint:
        first = "" if candidate.constraint["require"] == proposal.constraint["require"] else proposal.mode
    else:
        harms = candidate.backtest and candidate.backtest.passed_episodes_blocked
        first = Mode.ENFORCED if found.settled and candidate.rank == 0 and not harms else Mode.SHADOW
    return sorted(options, key=lambda option: option.mode != first)
