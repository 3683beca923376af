"""One proposal: its change and evidence on the left, the decision on the right."""

from typing import Any

from django import forms
from django.db.models import Q
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect

from governance.constraints.samples import try_examples
from governance.models import Candidate, Proposal, Review, Role
from governance.review import proposals, reviews
from governance.review.candidates import with_candidate
from governance.review.constraint_gate import missing_arguments
from governance.review.drafts import ON_UNKNOWN, ON_VIOLATION
from governance.review.evidence import evidence_for
from governance.review.merge import PARTS, merge_parts, parts_of
from governance.review.permissions import awaiting_review, is_reviewer
from memory.errors import RefusedError
from memory.models import Mode, RuleVersion
from mpr_site.web import diffs
from mpr_site.web.access import Request, page
from mpr_site.web.evidence import evidence_rows_of, similar_episodes
from mpr_site.web.fields import Id, Text
from mpr_site.web.forms import Form, RowForm, read_query
from mpr_site.web.lists import paged
from mpr_site.web.responses import address, counted, done, show
from mpr_site.web.results import backtest_result, live_result
from mpr_site.web.suggestions import WITH_CANDIDATE, approvals_for, suggestion_context
from reflection.lessons.duplicates import merge_duplicate
from reflection.lessons.neighbours import neighbours_of
from reflection.models import Question, Reflection
from reflection.suggestions.answers import answer_question, relabel_episode
from reflection.suggestions.lessons import wrong_blocks_behind
from reflection.suggestions.status import Suggestions, search_again

PROPOSALS = Proposal.objects.select_related("base", "version", "backtest")
EVIDENCE_PER_PAGE = 5
NEIGHBOURS_SHOWN = 8
COMMENTS_SHOWN = 2
OPTIONS = {
    "mode": Mode.choices,
    "on_unknown": [(each, each.capitalize()) for each in ON_UNKNOWN],
    "on_violation": [(each, each.capitalize()) for each in ON_VIOLATION],
}
Action = Review.Action
State = Proposal.State
CLOSINGS: dict[str, list[str]] = {
    State.WITHDRAWN: ["proposal.withdrawn", "proposal.merged"],
    State.REJECTED: ["proposal.reviewed"],
}


class DecisionForm(Form):
    """An `action` that is a mode approves the proposal in that mode, with the candidate."""

    do = "decide"
    action = forms.ChoiceField(choices=[(each, each) for each in (*Action.values, *WITH_CANDIDATE)])
    candidate = Id()
    digest = Text()
    comment = Text("Comment or reason", rows=2, class_="growing", data_key="f")

    def clean_comment(self) -> Any:
        if (
            self.cleaned_data.get("action") in (Action.REJECT, Action.REQUEST_CHANGES)
            and not self.cleaned_data["comment"]
        ):
            raise RefusedError("Say why, so that its author and later reflections can learn from it.", field="comment")
        return self.cleaned_data["comment"]


class AnswerForm(Form):
    question = Id(required=True)
    expect = forms.ChoiceField(choices=Question.Answer.choices)


class WithdrawalForm(Form):
    do = "withdraw"
    reason = Text("Why withdraw it? (optional)")


class RebaseForm(Form):
    """It has a field for each part of the rule in `conflicts`."""

    do = "rebase"
    base = Id()

    def __init__(
        self, request: Request, data: QueryDict | None = None, *, conflicts: list[str], **options: Any
    ) -> None:
        super().__init__(request, data, **options)
        for name in conflicts:
            if name in OPTIONS:
                self.fields[name] = Text(PARTS[name], widget=forms.Select(choices=OPTIONS[name]))
            else:
                self.fields[name] = Text(PARTS[name], strip=False, rows=5, class_="code growing")


def _decide(request: Request, subject: Proposal) -> HttpResponse:
    values = DecisionForm.read(request)
    action, comment, choice = values["action"], values["comment"], reviews.AS_PROPOSED
    if action == Action.COMMENT:
        reviews.add_comment(actor=request.actor, proposal=subject, comment=comment)
        return done(request, "Your comment is added.")
    if action in WITH_CANDIDATE:
        action, choice = Action.APPROVE, reviews.Choice(action, values["candidate"])
    said = {"action": action, "digest": values["digest"], "comment": comment}
    reviews.review(actor=request.actor, proposal=subject, **said, **choice._asdict())
    if subject.state == State.APPLIED:
        effect = (
            "The rule leaves the bundle with" if subject.kind == Proposal.Kind.EXPIRE else "Agents get it with bundle"
        )
        return done(request, f"Approved. {effect} revision {request.project.revision}.", request.path)
    if action == Action.APPROVE:
        missing = request.project.quorum - len(reviews.approvers(subject, choice))
        return done(request, f"Approved. It needs {counted(missing, 'more approval')}.")
    return done(request, "Rejected." if action == Action.REJECT else "You have asked for changes.")


def _answer(request: Request, subject: Proposal) -> HttpResponse:
    answer_question(actor=request.actor, proposal=subject, **AnswerForm.read(request))
    return redirect(request.get_full_path())


def _search(request: Request, subject: Proposal) -> HttpResponse:
    search_again(actor=request.actor, proposal=subject)
    return redirect(request.get_full_path())


def _relabel(request: Request, subject: Proposal) -> HttpResponse:
    episode = RowForm(request.POST, request.project.episodes.all()).get()
    relabel_episode(actor=request.actor, proposal=subject, episode=episode)
    return done(request, f"Episode {episode.pk} now counts as failed, and a fresh backtest has started.")


def _withdraw(request: Request, subject: Proposal) -> HttpResponse:
    proposals.withdraw_proposal(actor=request.actor, proposal=subject, **WithdrawalForm.read(request))
    return done(request, "The proposal is withdrawn.")


def _rebase(request: Request, subject: Proposal) -> HttpResponse:
    values = RebaseForm.read(request, conflicts=[name for name in PARTS if name in request.POST])
    proposals.rebase_proposal(actor=request.actor, proposal=subject, base=values.pop("base"), resolved=values)
    return done(request, "The proposal is open again, on the rule’s current version.")


def _rerun(request: Request, subject: Proposal) -> HttpResponse:
    proposals.rerun_backtest(actor=request.actor, proposal=subject)
    return done(request, "A fresh backtest has started.")


def _merge(request: Request, subject: Proposal) -> HttpResponse:
    duplicate = RowForm(request.POST, request.project.proposals.all()).get()
    merge_duplicate(actor=request.actor, duplicate=duplicate, into=subject)
    return done(request, f"Proposal {duplicate.pk} is merged, and its evidence now stands here.")


@page(
    Role.QA,
    PROPOSALS,
    decide=_decide,
    answer=_answer,
    search=_search,
    relabel=_relabel,
    withdraw=_withdraw,
    rebase=_rebase,
    rerun=_rerun,
    merge=_merge,
)
def proposal(request: Request, subject: Proposal) -> HttpResponse:
    suggested = suggestion_context(subject, read_query(request, candidate=Id())["candidate"])
    candidate = suggested["candidate"]
    shown = with_candidate(subject, candidate, subject.mode if subject.constraint else Mode.SHADOW)
    others = request.project.proposals.exclude(pk=subject.pk).order_by("pk").only("project")
    waiting = others.filter(awaiting_review(request.actor))
    suggested["polling"] |= bool(subject.backtest and not subject.backtest.is_finished)
    return show(
        request,
        "proposals/detail.html",
        is_open=subject.state == State.OPEN,
        is_drafted=subject.origin in (Proposal.Origin.BUILT_IN, Proposal.Origin.MODEL) and subject.evidence.exists(),
        following=waiting.filter(pk__gt=subject.pk).first() or waiting.first(),
        **suggested,
        **_decision(request, subject, shown, suggested["suggestions"], candidate),
        **_change(request, subject),
        **_check(request, shown),
        **_evidence(request, subject),
        **_neighbours(request, subject),
    )


@page(Role.QA, PROPOSALS, answer=_answer)
def question(request: Request, subject: Proposal) -> HttpResponse:
    """A proposal's question on its own, for any page to load: see proposals/question_panel.html."""
    if not request.htmx:
        return redirect(address(request, "proposal", subject.pk))
    return show(request, "proposals/question_panel.html", loaded=True, **suggestion_context(subject))


def _decision(
    request: Request, subject: Proposal, shown: Proposal, found: Suggestions, candidate: Candidate | None
) -> dict[str, Any]:
    actor, undecided = request.actor, subject.state in (State.OPEN, State.OUTDATED)
    checklist, standing = reviews.checklist(actor, shown), reviews.last_words(subject) if undecided else []
    events = request.project.audit_events.filter(subject=str(subject), action__in=CLOSINGS.get(subject.state, []))
    has_say = proposals.has_say(actor, subject, Role.REVIEWER)
    return {
        "decision_form": DecisionForm(request),
        "withdrawal_form": WithdrawalForm(request),
        "checklist": checklist,
        "approvals": approvals_for(actor, subject, found, candidate) if undecided and is_reviewer(actor) else [],
        # The check and its backtest stand only in the way of approval.
        "may_decide": all(not each.refusal or each.refusal.field in ("backtest", "constraint") for each in checklist),
        "may_edit": has_say and subject.state == State.OPEN and subject.kind != Proposal.Kind.EXPIRE,
        "may_rebase": has_say,
        "may_withdraw": undecided and proposals.has_say(actor, subject, Role.ADMIN),
        "needs_reason": reviews.needs_reason(shown),
        "objections": [each for each in standing if each.action == Action.REQUEST_CHANGES],
        "approved_otherwise": [each for each in standing if each.candidate not in (None, candidate)],
        "closing": events.order_by("-sequence").first(),
        "reviews": subject.reviews.select_related("candidate").order_by("pk"),
    }


def _change(request: Request, subject: Proposal) -> dict[str, Any]:
    base = subject.base
    change: dict[str, Any] = {"diff": base and diffs.compare(base, subject), "comments": _comments(subject)}
    if base and subject.state == State.OUTDATED:
        current = RuleVersion.objects.select_related("rule").get(rule=base.rule_id, is_latest=True)
        change |= {"current": current, "three_way": diffs.three_way(base, current, subject)}
        if subject.kind != Proposal.Kind.RESTORE:
            merge = merge_parts(parts_of(base), parts_of(current), parts_of(subject))
            change["conflicts"] = merge.conflicts
            change["rebase_form"] = RebaseForm(request, conflicts=merge.conflicts, initial=merge.parts)
    return change


def _comments(subject: Proposal) -> list[dict[str, str]]:
    """The feedback and reports that led to the proposal, to compare with its text."""
    said = {flag.detail: "on a call that was blocked" for flag in wrong_blocks_behind(subject)}
    for each in subject.evidence.exclude(feedback=None).select_related("feedback").order_by("pk")[:EVIDENCE_PER_PAGE]:
        if each.feedback:
            for text in (each.feedback.text, each.feedback.next_time):
                said.setdefault(text, each.feedback.author_name)
    # Leave out what the proposal's text already quotes.
    return [{"text": text, "source": who} for text, who in said.items() if text not in subject.text][:COMMENTS_SHOWN]


def _check(request: Request, shown: Proposal) -> dict[str, Any]:
    """The check that is up for approval: the proposal's own, or the candidate in view."""
    base, constraint = shown.base, shown.constraint
    if shown.backtest is None or not constraint:
        return {}
    check = {
        "shown": shown,
        "warnings": missing_arguments(request.project, shown.scope, constraint["program"]),
        "result": backtest_result(shown.backtest),
        "examples": try_examples(request.project, shown.scope, constraint["examples"], constraint),
    }
    if base and base.constraint:
        old = try_examples(request.project, shown.scope, base.constraint["examples"], constraint)
        check |= {
            "live": live_result(base),
            "same_check": base.constraint["require"] == constraint["require"],
            "overturned": [each for each in old if not each.agrees],
        }
    return check


def _evidence(request: Request, subject: Proposal) -> dict[str, Any]:
    """A page of the proposal's evidence. A promotion has none of its own, so its rule's is shown."""
    evidence = subject.evidence.all()
    inherited = bool(subject.backtest and subject.rule) and not evidence.exists()
    if inherited and subject.rule:
        evidence = evidence_for(subject.rule)
    listing = paged(request, evidence.select_related("episode", "feedback").order_by("pk"), size=EVIDENCE_PER_PAGE)
    episodes = [each.episode_id for each in listing.rows if each.episode_id]
    own = Q(proposal=subject) | Q(rule=subject.rule_id) if inherited else Q(proposal=subject)
    reflections = list(Reflection.objects.filter(own, episode__in=episodes).order_by("pk"))
    opener = subject.reflections.filter(merged=False).order_by("pk").first()
    return {
        "listing": listing,
        "inherited": inherited,
        "evidence_rows": evidence_rows_of(listing.rows, reflections),
        "similar": opener and similar_episodes(opener),
    }


def _neighbours(request: Request, subject: Proposal) -> dict[str, Any]:
    """The rules and proposals that it may repeat or contradict."""
    if subject.state != Proposal.State.OPEN:
        later = subject.related.filter(pk__gt=subject.pk).exclude(state=State.WITHDRAWN)
        return {"successors": later[:NEIGHBOURS_SHOWN] if subject.origin == Proposal.Origin.POLICY else []}
    neighbours = neighbours_of(subject)[:NEIGHBOURS_SHOWN]
    others = request.project.proposals.filter(state=Proposal.State.OPEN).exclude(pk=subject.pk).order_by("pk")
    rivals = others.filter(rule=subject.rule_id)[:NEIGHBOURS_SHOWN] if subject.rule_id else []
    return {"neighbours": neighbours, "rivals": rivals}
