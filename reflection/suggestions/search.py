"""The jobs that turn a proposal's lesson into backtested candidates and a question."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from governance.backtests import sample_backtests
from governance.constraints.examples import episode_quoted, store_example
from governance.models import Candidate, Example, Proposal
from governance.review.candidates import constraint_for, offer_candidates
from governance.review.drafts import MESSAGE_CHARACTERS
from memory.database.locks import locked
from memory.errors import RefusedError
from memory.jobs import runner
from memory.models import Episode, JobState
from memory.text import digest_of, excerpt, storable
from reflection import llm, synthesis
from reflection.models import CandidateSearch, ModelDraft, Question
from reflection.suggestions.examples import Examples
from reflection.suggestions.lessons import KnownCall, LessonInputs, answered, lesson_inputs
from reflection.suggestions.status import can_take_suggestions, drafts_for, start_suggestions, words_digest

MOST_MODEL_DRAFTS = 3

Constraint = dict[str, Any]


def run_search(search: CandidateSearch) -> None:
    proposal = search.proposal
    if not can_take_suggestions(proposal):
        return
    read = _state_of(proposal)
    inputs = lesson_inputs(proposal)
    found, offers = _best_synthesis(inputs, _latest_drafts(proposal))
    examples = list(map(Examples(inputs, found).of, (constraint for _, constraint in offers)))
    backtests = sample_backtests(proposal.project, proposal.tool, [constraint for _, constraint in offers])

    with locked(proposal.project), runner.finishing(search):
        proposal.refresh_from_db()
        if _state_of(proposal) != read or proposal.searches.filter(pk__gt=search.pk).exclude(digest="").exists():
            return
        question_episode = {found.question.episode} if found.question else set()
        quoted = {call.episode for calls in examples for call in calls} | question_episode
        if Episode.objects.filter(pk__in=quoted - {None}, erased_at=None).count() < len(quoted - {None}):
            start_suggestions(proposal, awaited=search.awaited)
            return
        candidates = [
            Candidate(source=source, constraint=constraint | {"examples": _stored(proposal, calls)}, backtest=backtest)
            for (source, constraint), calls, backtest in zip(offers, examples, backtests, strict=True)
        ]
        offer_candidates(proposal, candidates)
        search.digest, search.note = proposal.digest, storable(found.note)
        search.settled = found.settled and bool(offers) and offers[0][1]["require"] == found.candidates[0].require
        search.question = found.question and _question(found.question, inputs)
        proposal.searches.filter(pk__lt=search.pk).exclude(state__in=runner.UNFINISHED).delete()
        _ask_model_if_needed(search, inputs, {source for source, _ in offers})


def run_model_draft(job: ModelDraft) -> None:
    proposal = job.proposal
    if not can_take_suggestions(proposal) or job.words != words_digest(proposal):
        job.words = ""
        return
    inputs = lesson_inputs(proposal)
    drafts = synthesis.ask_model(inputs.lesson(inputs.old), _latest_drafts(proposal))
    with locked(proposal.project), runner.finishing(job):
        job.drafts, job.basis = drafts, _basis(inputs)
        start_suggestions(proposal, awaited=job.awaited)


def _state_of(proposal: Proposal) -> tuple[object, ...]:
    """What must not have changed while a search ran. Whatever changes it starts another."""
    return proposal.state, proposal.digest, list(answered(proposal).values_list("pk", "answer"))


def _latest_drafts(proposal: Proposal) -> synthesis.Drafts:
    done = [each for each in drafts_for(proposal) if each.state == JobState.DONE]
    return max(done, key=lambda each: each.pk).drafts if done else []


def _best_synthesis(
    inputs: LessonInputs, drafts: synthesis.Drafts
) -> tuple[synthesis.Synthesis, list[tuple[str, Constraint]]]:
    """Synthesise with all the old examples. If nothing fits them and the new answers, retry without those that deny."""
    found = synthesis.synthesise(inputs.lesson(inputs.old), drafts)
    offers = list(_offers(found, inputs))
    allowed = [call for call in inputs.old if call.allow]
    if not offers and inputs.binding and allowed != inputs.old:
        found = synthesis.synthesise(inputs.lesson(allowed), drafts)
        offers = list(_offers(found, inputs))
    return found, offers


def _offers(found: synthesis.Synthesis, inputs: LessonInputs) -> Iterator[tuple[str, Constraint]]:
    """The candidates that the gate would take, each with its source."""
    proposal = inputs.proposal
    for require, message, source in {each.require: each for each in found.candidates}.values():
        if proposal.constraint and require == proposal.constraint["require"]:
            message = proposal.constraint["message"]
        with suppress(RefusedError):
            constraint = constraint_for(proposal, require, excerpt(message or proposal.title, MESSAGE_CHARACTERS))
            if all(call.fits(constraint) for call in inputs.binding):
                yield source, constraint


def _stored(proposal: Proposal, calls: list[KnownCall]) -> list[str]:
    examples = (({**call.facts, "expect": "allow" if call.allow else "deny"}, call.episode) for call in calls)
    digests = (store_example(proposal.project, each, episode, tool=proposal.tool) for each, episode in examples)
    return list(dict.fromkeys(digests))


def _question(asked: synthesis.NextQuestion, inputs: LessonInputs) -> Question:
    """Store the question. One that is asked again keeps its id, so that an answer on its way still counts."""
    proposal = inputs.proposal
    call: Mapping[str, Any] = {"tool": proposal.tool, "history": [], **asked.call}
    originals = (Example(content=each.facts, episode_id=each.episode) for each in (*inputs.old, *inputs.binding))
    episode = asked.episode or episode_quoted(call, originals)
    question = next((each for each in proposal.questions.filter(episode=episode) if each.call == call), None)
    question = question or Question(proposal=proposal, episode_id=episode, call=call)
    question.shown = asked.shown
    question.save()
    return question


def _ask_model_if_needed(search: CandidateSearch, inputs: LessonInputs, sources: set[str]) -> None:
    """Ask the model once for each wording, and again only when new evidence has ruled out all its drafts."""
    proposal, basis = search.proposal, _basis(inputs)
    asked = drafts_for(proposal)
    if not llm.is_configured() or len(asked) >= MOST_MODEL_DRAFTS or any(not each.is_finished for each in asked):
        return
    if asked and ("model" in sources or not _latest_drafts(proposal) or basis in {each.basis for each in asked}):
        return
    words = words_digest(proposal)
    proposal.model_drafts.exclude(words=words).exclude(state__in=runner.UNFINISHED).delete()
    awaited = search.awaited
    runner.enqueue(ModelDraft(project=proposal.project, proposal=proposal, words=words, basis=basis, awaited=awaited))


def _basis(inputs: LessonInputs) -> str:
    return digest_of([inputs.faults, [(call.facts, call.allow) for call in inputs.binding]])
