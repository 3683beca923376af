"""API tokens: an admin sees the project's, and everyone else their own."""

from django.db.models import Q, QuerySet
from django.http import HttpResponse

from governance.access.tokens import issue_token, revoke_token, visible_holders
from governance.models import Role, Token
from mpr_site.web.access import Request, page
from mpr_site.web.inputs import asked, posted, posted_row
from mpr_site.web.lists import Filter, listed
from mpr_site.web.pages.members import site_address
from mpr_site.web.responses import done, show

STATES = [("active", "Active"), ("revoked", "Revoked")]
SEARCH = ["name", "prefix", "role", "member__user__username"]
FILTERS = [
    Filter("state", "Any state", STATES, lambda state: Q(revoked_at__isnull=state == "active"), default="active"),
    Filter("role", "Any role", Role.choices),
]


def _held(request: Request) -> QuerySet[Token]:
    return Token.objects.filter(member__in=visible_holders(request.actor)).select_related("member__user")


def _issue(request: Request) -> HttpResponse:
    member = posted_row(request, visible_holders(request.actor), "holder")
    secret = issue_token(actor=request.actor, member=member, role=posted(request, "role"), name=posted(request, "name"))
    return _tokens(request, secret)


def _revoke(request: Request) -> HttpResponse:
    revoke_token(actor=request.actor, token=posted_row(request, _held(request)))
    return done(request, "The token is revoked.")


@page(Role.AGENT, issue=_issue, revoke=_revoke)
def tokens(request: Request) -> HttpResponse:
    return _tokens(request)


def _tokens(request: Request, secret: str = "") -> HttpResponse:
    holders = list(visible_holders(request.actor))
    own = next((member.pk for member in holders if member.user == request.user), None)
    return show(
        request,
        "projects/tokens.html",
        listing=listed(request, _held(request), search=SEARCH, filters=FILTERS),
        any_at_all=_held(request).exists(),
        holders=[(member.pk, member.user.username) for member in holders],
        holder=asked(request, "holder") or own,
        roles=[(role, label) for role, label in Role.choices if request.actor.has(role)],
        secret=secret,
        site=site_address(request),
    )
