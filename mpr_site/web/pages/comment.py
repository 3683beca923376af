"""One piece of feedback: the drafts that it led to, beside their tools' rules, for its author to correct."""

from dataclasses import asdict, dataclass

from django.http import HttpResponse

from governance.models import Proposal, Role
from governance.review.drafts import Draft
from governance.review.evidence import successor_of
from governance.review.proposals import edit_proposal, has_say
from memory.models import SPEC_FIELDS, Feedback, RuleVersion
from mpr_site.web import diffs
from mpr_site.web.access import Request, page
from mpr_site.web.feedback_forms import DraftForm, EditCommentForm, WordingForm
from mpr_site.web.forms import RowForm
from mpr_site.web.pages.qa_queue import next_in_queue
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
    """The rules on its tool, the most similar first."""
    diff: list[diffs.FieldDiff] | None
    wording: WordingForm | None = None
    draft: DraftForm | None = None


def _draft(request: Request, subject: Feedback) -> Proposal:
    drafts = request.project.proposals.filter(pk__in=subject.reflections.values("proposal"))
    return RowForm(request.POST, drafts, "proposal").get()


def _rule_id(request: Request) -> int:
    return RowForm(request.POST, request.project.rules.all(), "rule").get().pk


def _edit(request: Request, subject: Feedback) -> HttpResponse:
    comment = EditCommentForm.read(request)["comment"]
    feedback_corrections.edit_feedback(actor=request.actor, feedback=subject, comment=comment)
    return done(request, "Your feedback is saved.")


def _withdraw(request: Request, subject: Feedback) -> HttpResponse:
    feedback_corrections.withdraw_feedback(actor=request.actor, feedback=subject)
    return done(request, "Your feedback is withdrawn.", address(request, "episode", subject.episode_id))


def _word(request: Request, subject: Feedback) -> HttpResponse:
    draft, values = _draft(request, subject), WordingForm.read(request)
    words = subject.text if values["use"] == "comment" else values["next_time"]
    feedback_corrections.word_proposal(
        actor=request.actor, feedback=subject, proposal=draft, digest=values["digest"], next_time=words
    )
    return done(request, "The proposal has your words, and awaits review.")


def _mend(request: Request, subject: Feedback) -> HttpResponse:
    proposal, values = _draft(request, subject), DraftForm.read(request)
    draft = Draft(tool=values["tool"], title=values["title"], spec={name: values[name] for name in SPEC_FIELDS})
    edit_proposal(actor=request.actor, proposal=proposal, draft=draft, digest=values["digest"])
    return done(request, "The draft is saved.")


def _cover(request: Request, subject: Feedback) -> HttpResponse:
    rule_id, lesson = _rule_id(request), RowForm(request.POST, subject.reflections.all(), "lesson").get()
    feedback_corrections.cover_lesson(actor=request.actor, reflection=lesson, rule_id=rule_id)
    return done(request, f"It now stands as evidence that the agent ignored rule {rule_id}.")


def _dispute(request: Request, subject: Feedback) -> HttpResponse:
    rule_id = _rule_id(request)
    feedback_corrections.dispute_rule(actor=request.actor, feedback=subject, rule_id=rule_id)
    return done(request, f"Your feedback now asks for a revision of rule {rule_id}.")


@page(Role.QA, Feedback, edit=_edit, withdraw=_withdraw, word=_word, mend=_mend, cover=_cover, dispute=_dispute)
def comment(request: Request, subject: Feedback) -> HttpResponse:
    rows = Reflection.objects.select_related("proposal__base", "rule").order_by("pk")
    # Until a group's reflection has finished, only its first episode has a reflection.
    reflections = list(rows.filter(feedback=subject) or rows.filter(feedback__in=subject.with_group())[:1])
    is_own = feedback_corrections.is_own(request.actor, subject)
    initial = asdict(feedback_corrections.comment_of(subject)) | {"rule": subject.rule_id}
    return show(
        request,
        "feedback/detail.html",
        feedback=subject,
        episodes=subject.with_group().count(),
        is_own=is_own,
        live=any(not each.is_finished for each in reflections),
        lessons=[_lesson(request, each, is_own=is_own) for each in reflections],
        form=EditCommentForm(request, initial=initial),
        following=next_in_queue(request.project, subject.episode),
    )


def _lesson(request: Request, reflection: Reflection, *, is_own: bool) -> Lesson:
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

    initial = {"proposal": proposal.pk, "title": proposal.title, "tool": proposal.tool, "digest": proposal.digest}
    wording = WordingForm(request, initial=initial)
    may_mend = has_say(request.actor, proposal, Role.REVIEWER)
    draft = DraftForm(request, initial=initial | proposal.spec) if may_mend else None
    return Lesson(
        reflection, proposal, rules, diff, wording if proposal.needs_wording or wording.is_bound else None, draft
    )
