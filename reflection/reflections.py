"""Running a reflection."""

from dataclasses import replace

from governance.access.actors import Actor
from governance.models import Proposal, Role
from governance.review.drafts import Draft
from governance.review.evidence import add_evidence
from governance.review.proposals import propose
from memory.database.locks import locked
from memory.errors import ConflictError, RefusedError
from memory.jobs import runner
from memory.models import Episode, Fault, JobState
from reflection import llm
from reflection.lessons import vectors
from reflection.lessons.comparison import Comparison, Likeness
from reflection.lessons.neighbours import Neighbour, Subject, live_subjects, neighbours_of
from reflection.models import Diagnosis, Reflection, Vote
from reflection.proposals import bar_source_from_review, carry_out
from reflection.reflectors import built_in, model
from reflection.reflectors.cases import Case, Finding
from reflection.reflectors.drafts import quoted
from reflection.reflectors.operations import Plan, decide
from reflection.reflectors.prompts import build_prompt
from reflection.reflectors.similar_episodes import Similar, similar_episodes

MODEL_ROUNDS = 3


def run_reflection(reflection: Reflection) -> None:
    _refuse_if_erased(reflection.episode)
    vectors.load()
    case = Case(reflection.episode, reflection.feedback)
    finding = built_in.reflect(case)
    similar = similar_episodes(case.episode, tool=finding.tool) if reflection.contrast else Similar()
    reflection.similar_episodes = [episode.pk for episode in (*similar.failures, *similar.successes)]
    if llm.is_configured() and not _is_decided(case, finding) and _study_with_model(reflection, case, finding, similar):
        return

    reflection.reflector = built_in.NAME
    # Deciding once beforehand reads the rules' words and makes the vectors, so that the lock is held only briefly.
    decide(case, finding)
    with locked(case.project), runner.finishing(reflection):
        _refuse_if_erased(case.episode)
        if finding.rule and finding.rule not in live_subjects(case.project):
            finding = built_in.reflect(case)
        carry_out(reflection, [decide(case, finding)])


def _is_decided(case: Case, finding: Finding) -> bool:
    """Whether the feedback's author has cleared the agent, or named a rule that it ignored, so no model is needed."""
    return bool(case.feedback) and (finding.diagnosis == Diagnosis.NOT_AGENTS_FAULT or finding.vote == Vote.AGREE)


def _study_with_model(reflection: Reflection, case: Case, hint: Finding, similar: Similar) -> bool:
    """Carry out the model's answer. False where it would drop the person's lesson or overrule their choice.

    The model is asked again where rules or proposals that bear on its answer changed while it wrote. So workers that
    race on one lesson open one proposal.
    """
    reflection.reflector = llm.model_name()
    for round_ in range(1, MODEL_ROUNDS + 1):
        before = live_subjects(case.project)
        prompt = build_prompt(case, hint, similar, before)
        plans = model.reflect(case, hint=hint, prompt=prompt, reflection=reflection)
        if not plans or _contradicts_author(case, hint, plans):
            return False
        with locked(case.project):
            now = live_subjects(case.project)
            arrived = set(now) - set(before)
            plans = [_linked(plan, arrived) for plan in plans]
            has_targets = all(target in now for plan in plans for target in (plan.rule, plan.joins) if target)
            has_rivals = any(link.subject in arrived for plan in plans for link in plan.links)
            if has_targets and (not has_rivals or round_ == MODEL_ROUNDS):
                with runner.finishing(reflection):
                    _refuse_if_erased(case.episode)
                    carry_out(reflection, plans)
                return True
        runner.report_progress(reflection, round_)
    raise runner.RetryLaterError("The rule or proposal that it concerns kept changing.", seconds=1)


def _contradicts_author(case: Case, hint: Finding, plans: list[Plan]) -> bool:
    """Whether no lesson keeps to the tool or the rule that the author chose. A conversation rule covers every tool."""
    if case.feedback is None:
        return False
    if case.feedback.fault == Fault.WRONG_RULE:
        plans = [each for each in plans if each.vote != Vote.AGREE and hint.rule in (None, each.rule)]
    return not any(each.finding.tool in (case.feedback.tool or each.finding.tool, "") for each in plans)


def _linked(plan: Plan, arrived: set[Subject]) -> Plan:
    """The plan, linked to each rule or proposal on its tool that arrived after the model was asked."""
    unseen = Comparison(Likeness.UNSURE, 0, "They were drafted at the same time.")
    rivals = [Neighbour(each, unseen) for each in arrived if plan.opens and each.tool == plan.finding.tool]
    return replace(plan, links=[*plan.links, *rivals])


def propose_from_omit(*, actor: Actor, reflection: Reflection) -> Proposal:
    """Open a proposal from a reflection that opened none. Whoever asks is its author, and can edit the draft."""
    actor.require(Role.QA)
    if reflection.project_id != actor.project.pk:
        raise RefusedError("That is not one of this project's reflections.", field="reflection")
    vectors.load()
    with locked(actor.project):
        reflection.refresh_from_db()
        _refuse_if_erased(reflection.episode)
        if reflection.proposal:
            raise ConflictError(f"This reflection has led to {reflection.proposal} already.")
        if not reflection.is_finished:
            raise ConflictError("This reflection has not finished yet.")
        finding = _draft_of(reflection)
        proposal = propose(
            actor=actor,
            kind=Proposal.Kind.ADD,
            draft=Draft(tool=finding.tool, title=finding.title, spec=finding.spec),
            reason=f"{actor.name} proposed this from a reflection that had opened no proposal.",
            origin=Proposal.Origin.PERSON,
        )
        proposal.needs_wording = finding.needs_wording
        proposal.save(update_fields=["needs_wording"])
        bar_source_from_review(proposal, reflection)
        proposal.related.add(*(each.proposal for each in neighbours_of(proposal) if each.proposal))
        add_evidence(proposal, episode=reflection.episode, feedback=reflection.feedback, step=finding.step)
        reflection.proposal = proposal
        reflection.save(update_fields=["proposal"])
    return proposal


def _draft_of(reflection: Reflection) -> Finding:
    finding = built_in.reflect(Case(reflection.episode, reflection.feedback))
    if reflection.state == JobState.DONE and reflection.draft:
        quotes = finding.needs_wording and reflection.draft["spec"] == finding.spec
        return replace(finding, tool=reflection.tool, step=reflection.step, needs_wording=quotes, **reflection.draft)
    if finding.spec:
        return finding
    title, spec = quoted(f"Episode {reflection.episode_id} failed.")
    return replace(finding, title=title, spec=spec, needs_wording=True)


def _refuse_if_erased(episode: Episode) -> None:
    if not Episode.objects.filter(pk=episode.pk, erased_at=None).exists():
        raise ConflictError("This episode's content has been erased.")
