"""Reflections, and the model calls behind them."""

from django.conf import settings
from django.http import HttpResponse

from governance.job_retries import retry_job
from governance.models import Role
from memory.episodes.transcripts import text_of
from memory.jobs import runner
from mpr_site.web.access import Request, page
from mpr_site.web.evidence import similar_episodes
from mpr_site.web.filters import BY_JOB_STATE
from mpr_site.web.lists import Filter, count_in_state, listed
from mpr_site.web.responses import address, counted, done, show
from mpr_site.web.search import Search, by_id, episode_name, labelled
from reflection.ingest.intake import reflect_on_all_failed, unstudied_failures, unstudied_feedback
from reflection.models import Diagnosis, ModelCall, Operation, Reflection
from reflection.reflections import propose_from_omit

SEARCH: Search = [
    *("pk", "reason", "error", "tool", "proposal__title", by_id("proposal")),
    *(labelled("diagnosis", Diagnosis.choices), *episode_name("episode__")),
]
FILTERS = [
    BY_JOB_STATE,
    Filter("operation", "Any ending", Operation.choices),
    Filter("diagnosis", "Any diagnosis", Diagnosis.choices),
]


@page(Role.QA)
def reflections(request: Request) -> HttpResponse:
    every = Reflection.objects.filter(project=request.project)
    rows = every.prefetch_related("episode", "proposal").defer("draft")
    listing = listed(request, rows, search=SEARCH, filters=FILTERS)
    live = any(count_in_state(every, state) != "0" for state in runner.UNFINISHED)
    return show(request, "reflections/list.html", listing=listing, live=live)


def _reflect_on_all(request: Request) -> HttpResponse:
    started = counted(reflect_on_all_failed(actor=request.actor), "reflection")
    return done(request, f"{started} started.", address(request, "reflections"))


@page(Role.QA, start=_reflect_on_all)
def unstudied(request: Request) -> HttpResponse:
    """Count what awaits a reflection. That reads every failed episode, so other pages load it afterwards."""
    project = request.project
    return show(
        request,
        "reflections/unstudied.html" if request.htmx else "reflections/unstudied_page.html",
        failures=unstudied_failures(project).filter(has_feedback=False).count(),
        remarks=unstudied_feedback(project).count(),
        model=settings.MPR_MODEL,
    )


def _retry(request: Request, subject: Reflection) -> HttpResponse:
    retry_job(actor=request.actor, job=subject)
    return done(request, "The reflection has started again.")


def _propose(request: Request, subject: Reflection) -> HttpResponse:
    opened = propose_from_omit(actor=request.actor, reflection=subject)
    return done(
        request, "It is a proposal now. Edit it if it needs better words.", address(request, "proposal", opened.pk)
    )


@page(Role.QA, Reflection.objects.select_related("episode", "feedback", "proposal"), retry=_retry, propose=_propose)
def reflection(request: Request, subject: Reflection) -> HttpResponse:
    calls = subject.model_calls.defer("prompt", "reply").order_by("pk")
    return show(request, "reflections/detail.html", reflection=subject, similar=similar_episodes(subject), calls=calls)


@page(Role.QA, ModelCall)
def model_call(request: Request, call: ModelCall) -> HttpResponse:
    prompt = [(message.get("role"), text_of(message)) for message in call.prompt]
    return show(request, "reflections/model_call.html", call=call, prompt=prompt)
