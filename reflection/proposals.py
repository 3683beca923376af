"""Storing what follows from a reflection: proposals, evidence and votes. The caller holds the project's lock."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from django.utils import timezone

from governance import audit
from governance.access.actors import Actor, on_behalf_of
from governance.confidence import move_figures
from governance.models import Evidence, Proposal
from governance.review.drafts import Draft
from governance.review.evidence import add_evidence, remove_evidence, successor_of
from governance.review.proposals import close, propose
from memory.models import Episode, Fault, Feedback, JobState, Rule
from memory.text import storable
from reflection.lessons.neighbours import neighbours_among
from reflection.models import Operation, Reflection, Vote
from reflection.reflectors import built_in
from reflection.reflectors.operations import Plan
from reflection.reflectors.prompts import rejected_proposals

CONFIDENCE = {"": 0, Vote.AGREE.value: 1, Vote.EDIT.value: 1, Vote.AGAINST.value: -1}
UNDECIDED = (Proposal.State.OPEN, Proposal.State.OUTDATED)
DRAFTED = (Proposal.Origin.BUILT_IN, Proposal.Origin.MODEL)


def carry_out(reflection: Reflection, plans: Sequence[Plan]) -> None:
    """Record the first lesson that has a proposal in the reflection, and any others in rows under it."""
    first, *further = sorted(plans, key=lambda plan: not (plan.opens or plan.joins))
    record(reflection, first)
    for plan in further:
        record(_child(reflection, reflection.feedback), plan)
    feedback = reflection.feedback
    if feedback and feedback.group:
        finding = replace(first.finding, reason="It was studied with its group.", step=None, spec={})
        plan = replace(first, finding=finding, opens=False, joins=reflection.proposal, note="", links=[])
        for member in feedback.with_group().filter(reflections=None).select_related("episode"):
            record(_child(reflection, member), plan)


def record(reflection: Reflection, plan: Plan) -> None:
    finding = plan.finding
    notes = [finding.reason, plan.note, *map(str, plan.links)]
    reflection.diagnosis, reflection.gap = str(finding.diagnosis), finding.gap
    reflection.reason = storable(" ".join(filter(None, notes)))
    reflection.tool, reflection.step, reflection.pattern = finding.tool, finding.step, finding.pattern
    reflection.draft = {"title": finding.title, "spec": finding.spec} if finding.spec else None
    reflection.rule = plan.rule.rule if plan.rule else None
    reflection.merged = plan.joins is not None

    proposal = _open(reflection, plan) if plan.opens else plan.joins
    reflection.proposal = proposal or reflection.proposal
    reflection.operation = proposal.kind if proposal else Operation.OMIT.value
    if subject := proposal or reflection.rule:
        _add_episode(subject, reflection, finding.passage if plan.opens else "")
    if plan.rule:
        _vote(reflection, plan.rule.rule, plan.vote)
    reflection.save()


def retract(*, actor: Actor, reflections: Sequence[Reflection]) -> None:
    """Take back their votes and evidence, and withdraw a draft that nothing else supports and nobody else has edited.

    What has been approved or rejected stays as it is. The reflections are left with no rule and no proposal.
    """
    rows = Reflection.objects.filter(pk__in=[each.pk for each in reflections])
    rows.update(proposal=None, rule=None, vote="", ignored=False)
    behind: dict[Proposal, list[Episode]] = defaultdict(list)
    for each in reflections:
        others = list(each.episode.reflections.order_by("pk"))
        if each.rule and each.vote:
            move_figures(rule=each.rule, confidence=-CONFIDENCE[each.vote], ignored=-each.ignored)
            _reassign_vote(each.rule, others)
        kept = {subject for other in others if other.feedback_id == each.feedback_id for subject in _supported(other)}
        for subject in _supported(each) - kept:
            evidence = each.episode.evidence.filter(feedback=each.feedback_id)
            if isinstance(subject, Proposal):
                remove_evidence(evidence.filter(proposal=subject))
                behind[subject].append(each.episode)
            else:
                remove_evidence(evidence.filter(rule=subject))
        each.proposal, each.rule, each.vote, each.ignored = None, None, "", False
    authors = {actor.user, *(each.feedback.author for each in reflections if each.feedback)}
    for draft, episodes in behind.items():
        is_edited = not {*draft.contributors.all()} <= {draft.author, *authors}
        if draft.origin in DRAFTED and not is_edited and not draft.evidence.exists():
            close(draft, Proposal.State.WITHDRAWN)
            audit.record(actor, "proposal.withdrawn", draft, after={"reason": "The feedback behind it has changed."})
            # It may quote these episodes, so their erasure must still find it.
            Evidence.objects.bulk_create(Evidence(proposal=draft, episode=episode) for episode in episodes)


def _supported(reflection: Reflection) -> set[Proposal | Rule]:
    """The rule that it counts against, and its proposal while that is undecided. A merge moves the evidence."""
    subjects: set[Proposal | Rule] = set()
    if reflection.rule and reflection.operation == Operation.OMIT:
        subjects.add(reflection.rule)
    if reflection.proposal and (proposal := successor_of(reflection.proposal)).state in UNDECIDED:
        subjects.add(proposal)
    return subjects


def _reassign_vote(rule: Rule, others: Sequence[Reflection]) -> None:
    """Give the episode's one vote on the rule to another of its reflections that concerns the rule, if any does."""
    successors = [each for each in others if each.rule_id == rule.pk]
    if successor := next((each for each in successors if each.feedback_id), successors[0] if successors else None):
        disputes = successor.feedback is not None and successor.feedback.fault == Fault.WRONG_RULE
        vote = Vote.AGREE if successor.operation == Operation.OMIT else Vote.AGAINST if disputes else Vote.EDIT
        _vote(successor, rule, vote)
        successor.save(update_fields=["vote", "ignored"])


def bar_source_from_review(proposal: Proposal, reflection: Reflection) -> None:
    """Bar the feedback's author, or with no feedback the episode's uploader, from approving the proposal."""
    if source := reflection.feedback.author if reflection.feedback else reflection.episode.uploader:
        proposal.contributors.add(source)


def _child(parent: Reflection, feedback: Feedback | None) -> Reflection:
    return Reflection(
        project=parent.project,
        episode=feedback.episode if feedback else parent.episode,
        feedback=feedback,
        parent=parent,
        author=parent.author,
        author_name=parent.author_name,
        reflector=parent.reflector,
        state=JobState.DONE,
        finished_at=timezone.now(),
    )


def _open(reflection: Reflection, plan: Plan) -> Proposal:
    finding, project = plan.finding, reflection.project
    if reflection.feedback:
        source = "Opened from feedback." if finding.needs_wording else "Drafted from feedback."
    elif plan.earlier:
        source = "Drafted without feedback, from a symptom that recurs in failed episodes."
    else:
        source = "Drafted without feedback, from a failed episode."
    lesson = finding.lesson or finding.title
    rejected = neighbours_among(rejected_proposals(project, finding.tool), lesson, tool=finding.tool)[:1]
    rejections = [f"{each.label} {each.name}, which was rejected." for each in rejected]
    notes = [source, plan.note, *map(str, plan.links), *rejections]
    proposal = propose(
        actor=on_behalf_of(project, reflection.author, reflection.author_name),
        kind=Proposal.Kind.REVISE if plan.rule else Proposal.Kind.ADD,
        rule=plan.rule.rule if plan.rule else None,
        draft=Draft(tool=finding.tool, title=finding.title, spec=finding.spec),
        reason="\n".join(filter(None, notes))[:5000],
        origin=Proposal.Origin.BUILT_IN if reflection.reflector == built_in.NAME else Proposal.Origin.MODEL,
    )
    proposal.needs_wording, proposal.unsourced = finding.needs_wording, finding.unsourced
    proposal.save(update_fields=["needs_wording", "unsourced"])
    proposal.related.add(*(each.proposal for each in (*plan.links, *rejected) if each.proposal))
    bar_source_from_review(proposal, reflection)
    if plan.rewords:
        proposal.contributors.add(*plan.rewords.contributors.all())
    for earlier in plan.earlier:
        _add_episode(proposal, earlier)
    return proposal


def _add_episode(subject: Proposal | Rule, reflection: Reflection, passage: str = "") -> None:
    """Add the episode as evidence. `passage` is from its system message, so it is erased with the episode."""
    source = "The agent's written policy" if passage else ""
    episode, feedback = reflection.episode, reflection.feedback
    add_evidence(subject, episode=episode, feedback=feedback, step=reflection.step, quote=passage, source=source)


def _vote(reflection: Reflection, rule: Rule, vote: str) -> None:
    """Cast the episode's one vote on a rule. A reflection with feedback takes it over from one without."""
    episode = reflection.episode
    # Naming the rule in the query would send SQLite past all of that rule's reflections.
    votes = episode.reflections.exclude(vote="").exclude(pk=reflection.pk)
    before = next((each for each in votes if each.rule_id == rule.pk), None)
    if before and (before.feedback_id or not reflection.feedback_id):
        return
    ran_without_it = episode.bundle_revision is not None and not rule.versions.filter(
        published_in__lte=episode.bundle_revision
    )
    reflection.vote = str(vote)
    reflection.ignored = vote == Vote.AGREE and not ran_without_it
    confidence, ignored = CONFIDENCE[vote], int(reflection.ignored)
    if before:
        confidence, ignored = confidence - CONFIDENCE[before.vote], ignored - before.ignored
        Reflection.objects.filter(pk=before.pk).update(vote="", ignored=False)
    move_figures(rule=rule, confidence=confidence, ignored=ignored)
