"""The queue of calls that wait for a person, and the page on which one is allowed or denied."""

import json

from django import forms
from django.http import HttpResponse

from governance.enforcement.decisions import episode_with_key
from governance.enforcement.holds import decide_hold, refusal_to_decide
from governance.models import Hold, Role
from governance.models.holds import in_state
from memory.episodes.transcripts import stated_calls
from memory.models import RuleVersion
from mpr_site.web.access import Request, page
from mpr_site.web.fields import Text
from mpr_site.web.forms import Form
from mpr_site.web.lists import Filter, listed
from mpr_site.web.responses import address, done, show
from mpr_site.web.search import Search, numbered
from mpr_site.web.steps import steps_of

SEARCH: Search = ["tool", "message", "args", "episode_key", numbered("rule", "rules")]


class HoldForm(Form):
    do = "decide"
    action = Text(widget=forms.HiddenInput)
    comment = Text("A word to the agent (optional)", rows=3, data_key="f")


@page(Role.QA)
def holds(request: Request) -> HttpResponse:
    everything = request.project.holds.all()
    filters = [Filter("state", "Any state", Hold.State.choices, in_state, default=Hold.State.WAITING)]
    listing = listed(request, everything.defer("messages"), search=SEARCH, filters=filters)
    return show(request, "holds/list.html", listing=listing, any_at_all=everything.exists(), live=True, seconds=3)


def _decide(request: Request, subject: Hold) -> HttpResponse:
    decide_hold(actor=request.actor, hold=subject, **HoldForm.read(request))
    return done(request, f"The call of {subject.tool} is {subject.answer}.", address(request, "holds"))


@page(Role.QA, Hold, decide=_decide)
def hold(request: Request, subject: Hold) -> HttpResponse:
    messages = subject.messages
    versions = RuleVersion.objects.filter(rule__holds=subject, created_at__lte=subject.created_at).order_by("number")
    return show(
        request,
        "holds/detail.html",
        hold=subject,
        args=subject.args is not None and _in_full(subject.args),
        versions={version.rule_id: version for version in versions}.values(),
        steps=steps_of(messages, stated_calls(messages), range(1, len(messages) + 1)),
        posted=episode_with_key(request.project, subject.episode_key),
        form=HoldForm(request),
        barred=refusal_to_decide(request.actor, subject),
    )


def _in_full(args: object) -> str:
    """A reviewer allows exactly these arguments, so nothing is folded or cut, and invisible characters are escaped."""
    is_plain = json.dumps(args, ensure_ascii=False).isprintable()
    return json.dumps(args, indent=2, ensure_ascii=not is_plain)
