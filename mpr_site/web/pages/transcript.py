"""One episode: its steps, what it shows to have gone wrong, and the feedback on it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from django.db.models import Prefetch
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404

from governance.models import Decision, Role, Verdict
from memory.episodes.symptoms import Kind, Symptom, find_symptoms
from memory.models import Episode, Feedback, RuleVersion, Transcript
from memory.text import storable
from memory.tools.effects import Effects
from mpr_site.web.access import Request, page
from mpr_site.web.expected_calls import pair_calls
from mpr_site.web.feedback_forms import EpisodeCommentForm
from mpr_site.web.fields import ID_PATTERN, Id
from mpr_site.web.forms import read_query
from mpr_site.web.pages.qa_queue import next_in_queue
from mpr_site.web.pages.suspected_failures import confirm, dismiss, suspicion_context
from mpr_site.web.responses import address, done, show
from mpr_site.web.steps import STEPS_PER_PAGE, Step, data_excerpt, steps_of
from reflection.ingest.feedback import give_feedback, rate_episode, start_reflection
from reflection.models import Reflection

MOST_LISTED = 50
CALL_DIFFERENCES = (Kind.EXTRA_CALL, Kind.WRONG_ARGUMENTS, Kind.MISSING_CALL)


def _give_feedback(request: Request, subject: Episode) -> HttpResponse:
    """A corrected outcome needs no words."""
    values = EpisodeCommentForm.read(request)
    comment, outcome = values["comment"], None if values["outcome"] == subject.outcome else values["outcome"]
    if outcome and not (comment.text or comment.next_time or comment.rule_id):
        rate_episode(actor=request.actor, episode=subject, outcome=outcome)
        message, draft = f"Episode {subject.pk} now counts as {outcome}.", ""
    else:
        said = {name: values[name] for name in ("text", "next_time", "fault", "tool", "rule", "step")}
        feedback, _ = give_feedback(actor=request.actor, episode=subject, outcome=outcome, **said)
        message, draft = f"Your feedback on episode {subject.pk} is saved.", address(request, "comment", feedback.pk)
    if values["then"] != "next":
        return done(request, message, draft)
    if following := next_in_queue(request.project, subject):
        return done(request, f"{message} This is the next in the queue.", address(request, "episode", following.pk))
    return done(request, message, address(request, "queue"))


def _reflect(request: Request, subject: Episode) -> HttpResponse:
    start_reflection(actor=request.actor, episode=subject)
    return done(request, "A reflection has started.")


@page(Role.QA, Episode, feedback=_give_feedback, reflect=_reflect, confirm=confirm, dismiss=dismiss)
def episode(request: Request, subject: Episode) -> HttpResponse:
    reflections = Reflection.objects.select_related("proposal").order_by("pk")
    feedback = list(subject.feedback.prefetch_related(Prefetch("reflections", reflections)).order_by("pk"))
    unprompted = list(reflections.filter(episode=subject, feedback=None))
    every_reflection = [*unprompted, *(each for said in feedback for each in said.reflections.all())]
    context = {
        "episode": subject,
        "feedback": feedback,
        "unprompted": unprompted,
        "live": any(not each.is_finished for each in every_reflection),
    }
    if request.htmx:
        return show(request, "episodes/feedback_so_far.html", **context)
    following = next_in_queue(request.project, subject)
    content = _content(request, subject, feedback) | suspicion_context(request, subject)
    initial = {"outcome": subject.outcome, "step": content["suspected_step"], "preselected": True}
    form = EpisodeCommentForm(request, initial=initial)
    return show(request, "episodes/detail.html", **context, **content, following=following, form=form)


@page(Role.QA, Episode)
def raw_step(request: Request, subject: Episode, number: int) -> HttpResponse:
    """A step as it was stored, however long."""
    messages = get_object_or_404(Transcript, episode=subject).messages
    if not 1 <= number <= len(messages):
        raise Http404
    text = json.dumps(messages[number - 1], indent=2, ensure_ascii=False)
    return HttpResponse(storable(text), content_type="text/plain; charset=utf-8")


def _content(request: Request, subject: Episode, feedback: Sequence[Feedback]) -> dict[str, Any]:
    transcript = Transcript.objects.filter(episode=subject).first() or Transcript()
    calls = list(subject.calls.order_by("position"))
    expected, effects = transcript.expected_calls, Effects.of(request.project)
    symptoms = find_symptoms(calls, transcript, effects, halted=subject.halted)

    length = len(transcript.messages)
    starts = range(1, length + 1, STEPS_PER_PAGE)
    parts = [range(start, min(start + STEPS_PER_PAGE, length + 1)) for start in starts]
    wanted = min(read_query(request, step=Id())["step"] or 1, length)
    shown = next((part for part in parts if wanted in part), range(0))
    steps = steps_of(transcript.messages, calls, shown)
    retrieved = _retrieved(request, transcript)
    _annotate_steps(steps, symptoms, feedback, retrieved, _decisions(subject))

    details = {"Context": transcript.context, "Metadata": transcript.metadata}
    pairings = None if expected is None else pair_calls(expected, calls, effects)
    return {
        "steps": steps,
        "parts": [(part[0], part[-1], part == shown) for part in parts],
        "pairings": pairings and pairings[:MOST_LISTED],
        "symptoms": [each for each in symptoms if each.kind not in CALL_DIFFERENCES][:MOST_LISTED],
        "assertions": transcript.assertions[:MOST_LISTED],
        "retrieved": list({version.pk: version for _, version in retrieved}.values()),
        "details": {
            name: data_excerpt(json.dumps(value, ensure_ascii=False)) for name, value in details.items() if value
        },
    }


def _retrieved(request: Request, transcript: Transcript) -> list[tuple[int | None, RuleVersion]]:
    """Each step at which the agent was given a rule. An id that is not this project's is left out."""
    ids = {each["rule"] for each in transcript.retrieved if re.fullmatch(ID_PATTERN, str(each["rule"]))}
    versions = RuleVersion.objects.filter(project=request.project, rule__in=ids, is_latest=True).only("rule", "title")
    by_rule = {version.rule_id: version for version in versions}
    return [(each.get("step"), by_rule[each["rule"]]) for each in transcript.retrieved if each["rule"] in by_rule]


def _decisions(subject: Episode) -> list[Decision]:
    # Repeating the index's own condition lets the database use it.
    decisions = Decision.objects.exclude(episode_key="").filter(project=subject.project_id)
    unsatisfied = decisions.filter(episode_key=subject.external_id).exclude(verdict=Verdict.SATISFIED)
    return sorted(unsatisfied.defer("args"), key=lambda each: each.pk) if subject.external_id else []


def _annotate_steps(
    steps: Sequence[Step],
    symptoms: Sequence[Symptom],
    feedback: Sequence[Feedback],
    retrieved: Sequence[tuple[int | None, RuleVersion]],
    decisions: Sequence[Decision],
) -> None:
    for step in steps:
        numbers = {step.number, *(shown.call.result_step for shown in step.calls)} - {None}
        step.feedback = [said for said in feedback if said.step in numbers]
        step.retrieved = [version for number, version in retrieved if number in numbers]
        for shown in step.calls:
            call = shown.call
            own = (each for each in symptoms if (each.step, each.tool) == (call.step, call.tool))
            shown.symptoms = list({each.kind: each for each in own if each.kind in (*CALL_DIFFERENCES, Kind.LOOP)})
            shown.decisions = [
                each
                for each in decisions
                if each.tool == call.tool
                and (each.call_id == call.call_id if each.call_id else each.blocked and call.status == "blocked")
            ]
