"""What an author can do with their feedback: edit or withdraw it, word its draft, or name the rule concerned."""

from dataclasses import asdict, replace

from django.db.models import Q

from governance import audit
from governance.access.actors import Actor
from governance.models import Evidence, Proposal, Role
from governance.review.drafts import Draft
from governance.review.evidence import remove_evidence
from governance.review.proposals import edit_proposal, refresh_open
from memory.database.locks import locked
from memory.episodes.tallies import changing
from memory.errors import ConflictError, ForbiddenError
from memory.models import Fault, Feedback
from memory.signals import episodes_changed
from memory.text import checked_text
from reflection.ingest.feedback import Comment, active_rule, checked_comment, start_reflection
from reflection.models import Diagnosis, Reflection
from reflection.proposals import UNDECIDED, record, retract
from reflection.reflectors.cases import Case, Finding
from reflection.reflectors.drafts import worded
from reflection.reflectors.operations import ignored
from reflection.reflectors.privacy import without_customer_data, without_personal_data


def comment_of(feedback: Feedback) -> Comment:
    return Comment(**{name: getattr(feedback, name) for name in asdict(Comment())})


def edit_feedback(*, actor: Actor, feedback: Feedback, comment: Comment) -> None:
    """Take back what the feedback led to, and study it afresh. A group's comment changes on all of its episodes."""
    with locked(actor.project):
        _refresh_own(actor, feedback)
        comment = checked_comment(replace(comment, step=None) if feedback.group else comment, feedback.episode)
        if comment == comment_of(feedback):
            return
        _forget(actor, feedback)
        _update(feedback, **asdict(comment))
        audit.record(actor, "feedback.edited", feedback.episode)
        first = feedback.with_group()[0]
        start_reflection(actor=actor, episode=first.episode, feedback=first)


def withdraw_feedback(*, actor: Actor, feedback: Feedback) -> None:
    """Delete it, and take back what it led to. A failed episode with no other feedback returns to the QA queue."""
    with locked(actor.project):
        _refresh_own(actor, feedback)
        _forget(actor, feedback)
        for each in feedback.with_group().select_related("episode"):
            with changing(each.episode):
                each.delete()
                each.episode.has_feedback = each.episode.feedback.exists()
        audit.record(actor, "feedback.withdrawn", feedback.episode)


def dispute_rule(*, actor: Actor, feedback: Feedback, rule_id: int) -> None:
    """Say that the feedback is about a rule that is wrong, so that it leads to a revision."""
    comment = replace(comment_of(feedback), fault=Fault.WRONG_RULE.value, rule_id=rule_id)
    edit_feedback(actor=actor, feedback=feedback, comment=comment)


def cover_lesson(*, actor: Actor, reflection: Reflection, rule_id: int) -> None:
    """Say that a rule holds this lesson already. The comment's other lessons stay as they are."""
    with locked(actor.project):
        feedback = reflection.feedback
        if feedback is None:
            raise ConflictError("This reflection has no feedback.")
        _refresh_own(actor, feedback)
        rule = active_rule(actor.project, rule_id)
        others = Q(feedback__in=feedback.with_group().exclude(pk=feedback.pk))
        rows = list(Reflection.objects.filter(Q(pk=reflection.pk) | others).order_by("pk"))
        if not rows or not all(each.operation for each in rows):
            raise ConflictError("This feedback has not been studied yet.")
        retract(actor=actor, reflections=rows)
        reason = f"Its author says that the agent ignored {rule.rule}."
        for each in rows:
            record(each, ignored(Finding(diagnosis=Diagnosis.EXECUTION_ERROR, reason=reason, step=each.step), rule))
        if feedback.reflections.count() == 1:
            fault = "" if feedback.fault in (Fault.WRONG_RULE, Fault.NONE) else feedback.fault
            _update(feedback, rule=rule.rule, tool=rule.tool, fault=fault)


def word_proposal(*, actor: Actor, feedback: Feedback, proposal: Proposal, next_time: str, digest: str) -> None:
    """Put the author's instruction in place of the quotation. The proposal keeps its evidence and its answers."""
    next_time = checked_text(next_time, "next_time", required=True)
    # A comment that is reused as the rule still describes one episode, so it is masked as a comment.
    scrub = without_customer_data if next_time == feedback.text else without_personal_data
    title, spec = worded(scrub(next_time, Case(feedback.episode, feedback)), proposal.base)
    with locked(actor.project):
        _refresh_own(actor, feedback)
        refresh_open(proposal, digest)
        if not proposal.needs_wording:
            raise ConflictError("This proposal has been worded already.")
        # Someone whose comment joined the proposal may word it too, and then may not review it.
        if actor.user and proposal.reflections.filter(feedback=feedback).exists():
            proposal.contributors.add(actor.user)
        edit_proposal(actor=actor, proposal=proposal, draft=Draft(title=title, spec=spec), digest=digest)
        feedback.with_group().update(next_time=next_time)


def _update(feedback: Feedback, **values: object) -> None:
    members = feedback.with_group()
    members.update(**values)
    episodes_changed.send(Feedback, project_id=feedback.project_id, ids=members.values_list("episode", flat=True))


def _refresh_own(actor: Actor, feedback: Feedback) -> None:
    actor.require(Role.QA)
    if not actor.project.feedback.filter(pk=feedback.pk).exists():
        raise ConflictError("This feedback has been withdrawn or erased.")
    feedback.refresh_from_db()
    if not is_own(actor, feedback):
        raise ForbiddenError(f"Only {feedback.author_name}, who gave this feedback, may change it.")


def is_own(actor: Actor, feedback: Feedback) -> bool:
    """Whether the actor may change the feedback: its author, or anyone if it came from the shell or an agent."""
    author = feedback.author
    if author is None or author == actor.user:
        return True
    return not author.is_superuser and not actor.project.members.filter(user=author).exclude(role=Role.AGENT).exists()


def _forget(actor: Actor, feedback: Feedback) -> None:
    """Undo and delete the feedback's reflections. A decided proposal keeps the episode, but not the words."""
    members = feedback.with_group()
    reflections = Reflection.objects.filter(feedback__in=members)
    retract(actor=actor, reflections=list(reflections))
    # Some may stand behind a proposal that no reflection names, as when a policy's new edition takes it over.
    remove_evidence(Evidence.objects.filter(feedback__in=members, proposal__state__in=UNDECIDED))
    Evidence.objects.filter(feedback__in=members).update(feedback=None)
    reflections.delete()
