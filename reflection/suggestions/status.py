"""Which proposals get suggestions, starting the search for them, and how far it has got."""

from dataclasses import dataclass, field

from django.conf import settings

from governance.access.actors import Actor
from governance.models import Backtest, Candidate, Proposal, Role
from governance.review.candidates import retest_candidates
from governance.review.proposals import refresh_open
from memory.database.locks import locked
from memory.errors import ConflictError
from memory.jobs import runner
from memory.models import JobState
from memory.text import digest_of
from reflection.models import CandidateSearch, ModelDraft, Question

STATES = ("waiting", "running", "done", "none")


@dataclass(frozen=True)
class Suggestions:
    """While a search is under way, the candidates are those of the last."""

    state: str = "none"
    settled: bool = False
    candidates: list[Candidate] = field(default_factory=list)
    question: Question | None = None
    note: str = ""
    model_is_drafting: bool = False

    @property
    def is_under_way(self) -> bool:
        return self.state in runner.UNFINISHED


def can_take_suggestions(proposal: Proposal) -> bool:
    """Whether it is an open proposal of words about a tool, and brings no check of its own."""
    words = proposal.kind in (Proposal.Kind.ADD, Proposal.Kind.REVISE) and proposal.backtest_id is None
    return words and bool(proposal.tool) and proposal.state == Proposal.State.OPEN


def follow_proposal(proposal: Proposal) -> None:
    """Start a search for a proposal that comes from feedback or a policy, or rewords a rule with a constraint."""
    if not can_take_suggestions(proposal) or proposal.project.sandbox:
        return
    if (
        proposal.constraint
        or proposal.origin == Proposal.Origin.POLICY
        or proposal.searches.exists()
        or proposal.evidence.exclude(feedback=None).exists()
    ):
        start_suggestions(proposal)


def start_suggestions(proposal: Proposal, *, awaited: bool = False) -> None:
    """Queue a search for the proposal's candidates, unless one is waiting already."""
    # The update locks that row, so no worker starts on it before the caller's changes are committed.
    changes = {"awaited": True} if awaited else {"progress": 0}
    if not proposal.searches.filter(state=JobState.WAITING).update(**changes):
        runner.enqueue(CandidateSearch(project=proposal.project, proposal=proposal, awaited=awaited))


def search_again(*, actor: Actor, proposal: Proposal) -> None:
    """Search at someone's request, with fresh backtests, and another try of a model that failed."""
    actor.require(Role.QA)
    with locked(actor.project):
        refresh_open(proposal)
        if not can_take_suggestions(proposal):
            raise ConflictError("Constraints are suggested for a tool's new or revised words, and this is neither.")
        proposal.model_drafts.filter(state=JobState.FAILED).delete()
        retest_candidates(proposal)
        start_suggestions(proposal, awaited=True)


def hurry(proposal: Proposal) -> None:
    """Move the proposal's waiting jobs ahead of any backlog, since someone is looking at it."""
    backtests = Backtest.objects.filter(candidates__proposal=proposal)
    for rows in (proposal.searches.all(), proposal.model_drafts.all(), backtests):
        if (waiting := rows.filter(state=JobState.WAITING, awaited=False)).exists():
            waiting.update(awaited=True)


def suggestions_for(proposal: Proposal) -> Suggestions:
    """A proposal's suggestions. It filters its three relations in Python, so that a list can prefetch them."""
    searches = sorted(proposal.searches.all(), key=lambda search: -search.pk) if can_take_suggestions(proposal) else []
    if not searches:
        return Suggestions()
    draft = max(drafts_for(proposal), key=lambda each: each.pk, default=None)
    drafting = draft is not None and not draft.is_finished
    last = next((search for search in searches if search.digest == proposal.digest), None)
    state = "done"
    if drafting or not searches[0].is_finished:
        state = "waiting" if last is None and searches[0].state == JobState.WAITING else "running"
    notes = [last.note if last else ""]
    if searches[0].state == JobState.FAILED:
        notes.append(f"The search failed. {searches[0].error}")
    if draft and draft.state == JobState.FAILED:
        notes.append(f"The model gave no draft. {draft.error}")
    candidates = [each for each in proposal.candidates.all() if each.rank is not None]
    return Suggestions(
        state=state,
        settled=state == "done" and last is searches[0] and last.settled and bool(candidates),
        candidates=sorted(candidates, key=lambda each: each.rank or 0),
        question=last.question if last and last.question and not last.question.answer else None,
        note=" ".join(filter(None, notes)),
        model_is_drafting=drafting,
    )


def drafts_for(proposal: Proposal) -> list[ModelDraft]:
    """What the configured model has been asked about the proposal's present words."""
    words = words_digest(proposal)
    return [each for each in proposal.model_drafts.all() if each.words == words]


def words_digest(proposal: Proposal) -> str:
    return digest_of([settings.MPR_MODEL, proposal.tool, proposal.title, proposal.spec])
