"""The queue of rules that may be stale, and what an admin does with one or many."""

from django.http import HttpResponse

from governance import expiry
from governance.models import Role
from governance.staleness import REASONS, StaleRule, expiring_soon, stale_rules
from memory.errors import RefusedError
from memory.formats.times import parse_time
from memory.models import Mode
from mpr_site.web.access import Request, page
from mpr_site.web.fields import DATE_INPUT, Ids, Text
from mpr_site.web.forms import Form
from mpr_site.web.lists import PAGE_SIZE, Choices, Filter, Sorts
from mpr_site.web.responses import counted, done, show

SORTS: Sorts = {"confidence": ("Least confidence", []), "review": ("Review date", []), "title": ("By title", [])}


class SettleForm(Form):
    do = "settle"
    action = Text()
    rule = Ids()
    reason = Text(
        "Reason",
        "It goes into the audit log. Expiring takes one; renewing clears any expiry date.",
        rows=3,
        data_key="f",
    )
    expires_at = Text("Expires on", "At the start of that day, in UTC.", widget=DATE_INPUT)


def _settle(request: Request) -> HttpResponse:
    values = SettleForm.read(request)
    actor, action, reason = request.actor, values["action"], values["reason"]
    rules = list(request.project.rules.filter(pk__in=values["rule"]).order_by("pk"))
    if action == "renew":
        expiry.renew_rules(actor=actor, rules=rules, reason=reason)
        return done(request, f"{counted(len(rules), 'rule')} renewed.")
    if action == "expire":
        expiry.expire_rules(actor=actor, rules=rules, reason=reason)
        return done(
            request, f"{counted(len(rules), 'rule')} expired, as of bundle revision {request.project.revision}."
        )
    if not values["expires_at"]:
        raise RefusedError("Choose the date on which they expire.", field="expires_at")
    expires_at = parse_time(values["expires_at"])
    expiry.set_expiry(actor=actor, rules=rules, expires_at=expires_at, reason=reason)
    return done(request, f"{counted(len(rules), 'rule')} will expire on {expires_at:%Y-%m-%d}.")


@page(Role.QA, settle=_settle)
def stale(request: Request) -> HttpResponse:
    filters = [Filter("reason", "Any reason", REASONS.items()), Filter("mode", "Any mode", Mode.choices)]
    choices = Choices(request, filters, SORTS)
    rows = [each for each in stale_rules(request.project) if _is_chosen(each, choices)]
    if choices.sort == "review":
        rows.sort(key=lambda each: each.version.rule.review_at)
    elif choices.sort == "title":
        rows.sort(key=lambda each: each.version.title.casefold())
    return show(
        request,
        "rules/stale.html",
        listing=choices.page_of(rows),
        expiring=expiring_soon(request.project)[:PAGE_SIZE],
        form=SettleForm(request),
    )


def _is_chosen(each: StaleRule, choices: Choices) -> bool:
    version, reason = each.version, choices.values.get("reason")
    reasons = [f"{found.label} {found.detail}" for found in each.reasons]
    return (
        choices.matches(version.text, version.tool, version.mode, f"rule #{version.rule_id}", *reasons)
        and choices.values.get("mode", version.mode) == version.mode
        and (reason is None or any(found.kind == reason for found in each.reasons))
    )
