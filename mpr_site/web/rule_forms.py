"""The forms on a rule's page, each with the reason that goes into its proposal or the audit log."""

from django import forms

from mpr_site.web.fields import DATE_INPUT, Id, Text, Time
from mpr_site.web.forms import Form


class RetireForm(Form):
    do = "retire"
    base = Id()
    reason = Text("Reason", required=True, rows=2)


class DemoteForm(RetireForm):
    do = "demote"
    field_order = ["mode"]
    mode = Text("New mode", widget=forms.Select)


class RestoreForm(RetireForm):
    do = "restore"
    reason = Text("Reason", rows=2)


class RestoreVersionForm(RestoreForm):
    reason = Text("Reason", "This content would become the rule’s next version, after a review.", rows=2)


class SuspendForm(Form):
    do = "suspend"
    reason = Text("Why suspend it?", "It stops blocking, and goes on checking in shadow mode.", required=True, rows=2)


class RenewForm(Form):
    do = "renew"
    reason = Text(
        "Note (optional)",
        "You stand by the rule. Its flags are settled, its review starts over, and any expiry date is cleared.",
        rows=2,
    )


class ExpiryDateForm(Form):
    do = "date"
    expires_at = Time("Expires on", "At the start of that day, in UTC. Leave it empty for no date.", widget=DATE_INPUT)
    reason = Text("Reason (optional)", rows=2)


class ExpireForm(Form):
    do = "expire"
    reason = Text("Why expire it?", "It leaves the bundle. Bringing it back takes a proposal.", required=True, rows=2)
