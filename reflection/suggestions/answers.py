"""Taking a person's answer to a question, and their correction of a mislabelled episode."""

from django.utils import timezone

from governance import audit
from governance.access.actors import Actor
from governance.constraints.examples import MAX_EXAMPLES, store_example
from governance.models import Proposal, Role
from governance.review.candidates import offered, withdraw_candidates
from governance.review.constraint_gate import allows
from governance.review.proposals import refresh_open, rerun_backtest
from memory.database.locks import locked
from memory.errors import ConflictError
from memory.models import Episode, Outcome
from memory.text import check_choice
from reflection.ingest.feedback import rate_episode
from reflection.models import Question
from reflection.suggestions.status import can_take_suggestions, search_again, start_suggestions

Answer = Question.Answer


def answer_question(*, actor: Actor, proposal: Proposal, question: int, expect: str) -> None:
    """Record an answer, or change one's own. That is no edit: it voids no approval, and bars nobody from reviewing."""
    actor.require(Role.QA)
    check_choice(expect, Answer.values, "expect")
    with locked(actor.project):
        refresh_open(proposal)
        asked = proposal.questions.filter(pk=question).first()
        if (
            asked is None
            or not proposal.covers(asked.call.get("tool", proposal.tool))
            or not can_take_suggestions(proposal)
        ):
            raise ConflictError(f"This proposal does not ask question {question}. Read it again.", field="question")
        if asked.answer == expect:
            return
        if asked.answer and asked.answered_by not in (None, actor.user):
            said = f"{asked.answered_by_name} has answered “{asked.get_answer_display()}”"
            raise ConflictError(f"{said}, and only they can change that.", field="question")
        asked.answer, asked.answered_at = str(expect), timezone.now()
        asked.answered_by, asked.answered_by_name = actor.user, actor.name
        asked.save()
        audit.record(actor, "proposal.answered", proposal, after={"question": asked.pk, "expect": asked.answer})

        if expect != Answer.SKIP:
            _apply_to_candidates(proposal, asked)
        start_suggestions(proposal, awaited=True)


def relabel_episode(*, actor: Actor, proposal: Proposal, episode: Episode) -> None:
    """Rate as failed an episode that passed but breaks the proposed rule, and backtest the proposal again."""
    with locked(actor.project):
        refresh_open(proposal)
        rate_episode(actor=actor, episode=episode, outcome=Outcome.FAILED)
        if can_take_suggestions(proposal):
            search_again(actor=actor, proposal=proposal)
        else:
            rerun_backtest(actor=actor, proposal=proposal)


def _apply_to_candidates(proposal: Proposal, asked: Question) -> None:
    """Apply an answer to the present candidates, since a reviewer may approve one before the next search ends."""
    example = store_example(
        proposal.project, {**asked.call, "expect": asked.answer}, asked.episode_id, tool=proposal.tool
    )
    for candidate in offered(proposal):
        constraint = candidate.constraint
        if allows(constraint, asked.call) != (asked.answer == Answer.ALLOW):
            withdraw_candidates(offered(proposal).filter(pk=candidate.pk))
        elif example not in constraint["examples"]:
            constraint["examples"] = [*constraint["examples"], example][-MAX_EXAMPLES:]
            candidate.save(update_fields=["constraint"])
