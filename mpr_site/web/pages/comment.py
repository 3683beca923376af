"""One piece of feedback: the drafts that it led to, beside their tools' rules, for its author to mend."""

from dataclasses import asdict, dataclass

from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from governance.models import Proposal, Role
from governance.review.drafts import Draft
from governance.review.evidence import successor_of
from governance.review.proposals import edit_proposal, has_say
from memory.models import SPEC_FIELDS, Feedback, RuleVersion
from mpr_site.web import diffs
from mpr_site.web.access import Request, page
from mpr_site.web.feedback_forms import CommentForm, DraftForm, WordingForm, refused_input
from mpr_site.web.inputs import cleaned, posted, posted_row
from mpr_site.web.pages.queue import next_in_queue
from mpr_site.web.responses import address, done, show
from reflection import feedback_corrections
from reflection.lessons.neighbours import neighbours_of
from reflection.models import Reflection

RULES_SHOWN = 12


@dataclass(frozen=True)
class Lesson:
    reflection: Reflection
    proposal: Proposal | None
    rules: list[RuleVersion]
    """Those of its tool, the nearest first."""
    diff: list[diffs.FieldDiff] | None
    wording: WordingForm | None = None
    draft: DraftForm | None = None


def _feedback(request: Request, pk: int) -> Feedback:
    return get_object_or_404(request.project.feedback.select_related("episode", "author"), pk=pk)


def _lesson(request: Request, pk: int) -> Reflection:
    return posted_row(request, _feedback(request, pk).reflections.all(), "lesson")


def _draft(request: Request, pk: int) -> Proposal:
    return posted_row(
        request, request.project.proposals.filter(reflections__feedback=_feedback(request, pk)), "proposal"
    )


def _rule_id(request: Request) -> int:
    return posted_row(request, request.project.rules.all(), "rule").pk


def _edit(request: Request, pk: int) -> HttpResponse:
    subject, comment = _feedback(request, pk), CommentForm(request.POST, project=request.project).comment()
    feedback_corrections.edit_feedback(actor=request.actor, feedback=subject, comment=comment)
    return done(request, "Your feedback is saved.")


def _withdraw(request: Request, pk: int) -> HttpResponse:
    subject = _feedback(request, pk)
    feedback_corrections.withdraw_feedback(actor=request.actor, feedback=subject)
    return done(request, "Your feedback is withdrawn.", address(request, "episode", subject.episode_id))


def _word(request: Request, pk: int) -> HttpResponse:
    subject, draft, values = _feedback(request, pk), _draft(request, pk), cleaned(WordingForm(request.POST))
    if posted(request, "use") == "comment":
        values["next_time"] = subject.text
    feedback_corrections.word_proposal(actor=request.actor, feedback=subject, proposal=draft, **values)
    return done(request, "The proposal has your words, and awaits review.")


def _mend(request: Request, pk: int) -> HttpResponse:
    proposal, values = _draft(request, pk), cleaned(DraftForm(request.POST, project=request.project))
    draft = Draft(tool=values["tool"], title=values["title"], spec={name: values[name] for name in SPEC_FIELDS})
    edit_proposal(actor=request.actor, proposal=proposal, draft=draft, digest=values["digest"])
    return done(request, "The draft is saved.")


def _cover(request: Request, pk: int) -> HttpResponse:
    rule_id = _rule_id(request)
    feedback_corrections.cover_lesson(actor=request.actor, reflection=_lesson(request, pk), rule_id=rule_id)
    return done(request, f"It now stands as evidence that the agent ignored rule {rule_id}.")


def _dispute(request: Request, pk: int) -> HttpResponse:
    rule_id = _rule_id(request)
    feedback_corrections.dispute_rule(actor=request.actor, feedback=_feedback(request, pk), rule_id=rule_id)
    return done(request, f"Your feedback now asks for a revision of rule {rule_id}.")


@page(Role.QA, edit=_edit, withdraw=_withdraw, word=_word, mend=_mend, cover=_cover, dispute=_dispute)
def comment(request: Request, pk: int) -> HttpResponse:
    subject = _feedback(request, pk)
    studies = Reflection.objects.select_related("proposal__base", "rule").order_by("pk")
    # Until a group's study has finished, only its first episode has a reflection.
    reflections = list(studies.filter(feedback=subject) or studies.filter(feedback__in=subject.with_group())[:1])
    is_own = feedback_corrections.is_own(request.actor, subject)
    initial = asdict(feedback_corrections.comment_of(subject)) | {"rule": subject.rule_id}
    return show(
        request,
        "feedback/detail.html",
        feedback=subject,
        episodes=subject.with_group().count(),
        is_own=is_own,
        live=any(not each.is_finished for each in reflections),
        lessons=[_shown(request, each, is_own=is_own) for each in reflections],
        comment_form=CommentForm(refused_input(request, "edit"), project=request.project, initial=initial),
        following=next_in_queue(request.project, subject.episode),
    )


def _shown(request: Request, reflection: Reflection, *, is_own: bool) -> Lesson:
    proposal = successor_of(reflection.proposal) if reflection.proposal else None
    is_open = proposal is not None and proposal.state == Proposal.State.OPEN
    near = [each.version for each in neighbours_of(proposal) if each.version] if proposal and is_open else []
    own = RuleVersion.objects.active().filter(
        project=request.project, tool=proposal.tool if proposal else reflection.tool
    )
    named = own.filter(rule=reflection.rule_id)
    rules = list(dict.fromkeys([*named, *near, *own.order_by("-rule_id")[:RULES_SHOWN]]))[:RULES_SHOWN]
    diff = diffs.compare(proposal.base, proposal) if proposal and proposal.base else None
    if not (proposal and is_open and is_own and proposal == reflection.proposal):
        return Lesson(reflection, proposal, rules, diff)

    is_posted = posted(request, "proposal") == str(proposal.pk)
    initial = {"title": proposal.title, "tool": proposal.tool, "digest": proposal.digest, **proposal.spec}
    wording = draft = None
    if proposal.needs_wording or (is_posted and refused_input(request, "word")):
        data = refused_input(request, "word") if is_posted else None
        wording = WordingForm(data, initial=initial, auto_id=f"word-{reflection.pk}-%s")
    if has_say(request.actor, proposal, Role.REVIEWER):
        data = refused_input(request, "mend") if is_posted else None
        draft = DraftForm(data, project=request.project, initial=initial, auto_id=f"mend-{reflection.pk}-%s")
    return Lesson(reflection, proposal, rules, diff, wording, draft)
