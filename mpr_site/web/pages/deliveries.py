"""A project's webhooks, and the log of the messages that it sends."""

from django import forms
from django.conf import settings
from django.db.models import Count, OuterRef, Q, QuerySet, Subquery
from django.http import HttpResponse

from governance.models import Role
from mpr_site.models import Delivery, Event, Webhook
from mpr_site.notifications import webhooks
from mpr_site.notifications.deliveries import retry_delivery
from mpr_site.web.access import Request, page
from mpr_site.web.filters import BY_JOB_STATE
from mpr_site.web.forms import Form, RowForm
from mpr_site.web.lists import Filter, listed
from mpr_site.web.responses import done, show
from mpr_site.web.search import Search, numbered

SEARCH: Search = ["user__username", "error", numbered("webhook", "webhook")]
CHANNELS = [("email", "E-mail"), ("webhook", "Webhook")]
FILTERS = [
    BY_JOB_STATE,
    Filter("channel", "Any channel", CHANNELS, lambda channel: Q(webhook__isnull=channel == "email")),
]


class WebhookForm(Form):
    do = "add"
    url = forms.CharField(
        label="Address",
        help_text="For Slack, that of an incoming webhook. Only its host is shown again.",
        widget=forms.URLInput({"placeholder": "https://", "autocomplete": "off"}),
    )
    kinds = forms.MultipleChoiceField(
        label="Events",
        choices=Event.Kind.choices,
        initial=Event.Kind.values,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one."},
    )


def _sent(request: Request) -> QuerySet[Delivery]:
    return Delivery.objects.filter(project=request.project)


def _webhook(request: Request) -> Webhook:
    return RowForm(request.POST, request.project.webhooks.all()).get(gone=webhooks.GONE)


def _add(request: Request) -> dict[str, str]:
    webhooks.require_owner(request.actor)
    return {"secret": webhooks.add_webhook(actor=request.actor, **WebhookForm.read(request)).secret}


def _remove(request: Request) -> HttpResponse:
    webhooks.remove_webhook(actor=request.actor, webhook=_webhook(request))
    return done(request, "The webhook is removed.")


def _test(request: Request) -> HttpResponse:
    webhooks.queue_test(actor=request.actor, webhook=_webhook(request))
    return done(request, "A test message is on its way.")


def _retry(request: Request) -> HttpResponse:
    retry_delivery(actor=request.actor, delivery=RowForm(request.POST, _sent(request)).get(gone=webhooks.GONE))
    return done(request, "It will be sent again.")


@page(Role.ADMIN, add=_add, remove=_remove, test=_test, retry=_retry)
def deliveries(request: Request, secret: str = "") -> HttpResponse:
    events = Event.objects.filter(deliveries=OuterRef("pk")).values("project").annotate(total=Count("*"))
    rows = _sent(request).select_related("user", "webhook").annotate(event_count=Subquery(events.values("total")))
    listing = listed(request, rows, search=SEARCH, filters=FILTERS)
    return show(
        request,
        "notifications/deliveries.html",
        listing=listing,
        live=any(not each.is_finished and not each.log for each in listing.rows),
        webhooks=request.project.webhooks.order_by("pk"),
        form=WebhookForm(request),
        secret=secret,
        has_mail_server=bool(settings.MPR_SMTP_URL),
        has_address=bool(settings.SITE_URL),
    )
