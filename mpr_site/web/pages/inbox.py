"""A person's notifications in one project."""

from django.db.models import OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.http import HttpResponse
from django.shortcuts import redirect

from governance.models import Role
from memory.models import RuleVersion
from mpr_site.models import Event
from mpr_site.notifications.events import REQUESTS, inbox_of, mark_read
from mpr_site.notifications.messages import path_of, sentence
from mpr_site.web.access import Request, page
from mpr_site.web.fields import Id
from mpr_site.web.forms import Form, RowForm
from mpr_site.web.lists import Filter, listed
from mpr_site.web.responses import done, show
from mpr_site.web.search import Search, numbered

HOLD_CONTENT = ["event__hold__args", "event__hold__messages"]
SEARCH: Search = [
    *("title", "event__proposal__tool", "event__hold__tool", "event__actor__username"),
    *(numbered(noun, f"event__{noun}") for noun in ("proposal", "rule", "hold")),
]
FILTERS = [
    Filter("state", "Read or not", [("unread", "Unread"), ("read", "Read")], lambda state: Q(unread=state == "unread")),
    Filter("kind", "Any event", Event.Kind.choices, "event__kind"),
]


class ReadForm(Form):
    newest = Id()


def _read_all(request: Request) -> HttpResponse:
    """What came after the page was drawn stays unread."""
    mark_read(actor=request.actor, notifications=Q(pk__lte=ReadForm.read(request)["newest"] or 0))
    return done(request, "They are marked as read.")


@page(Role.QA, read=_read_all)
def inbox(request: Request) -> HttpResponse:
    mine = inbox_of(request.actor)
    if opened := RowForm(request.GET, mine, "open").find():
        mark_read(actor=request.actor, notifications=Q(pk=opened.pk))
        return redirect(path_of(request.project, opened.event))

    newest_unread = mine.filter(unread=True).order_by("-pk").values_list("pk", flat=True).first()
    rule_title = RuleVersion.objects.filter(rule=OuterRef("event__rule"), is_latest=True).values("title")
    rows = mine.annotate(title=Coalesce("event__proposal__title", Subquery(rule_title)))
    rows = rows.select_related("event__proposal", "event__hold", "event__actor").defer(*HOLD_CONTENT)
    listing = listed(request, rows, search=SEARCH, filters=FILTERS)
    listing.rows = [
        (each, sentence(each.event), each.event.kind in REQUESTS and not each.event.ongoing) for each in listing.rows
    ]
    return show(request, "notifications/inbox.html", listing=listing, newest_unread=newest_unread)
