"""API tokens: an admin sees the project's, and everyone else their own."""

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpResponse

from governance.access.tokens import issue_token, revoke_token, visible_holders
from governance.models import Member, Role, Token
from mpr_site.web.access import Request, page
from mpr_site.web.fields import Text
from mpr_site.web.forms import Form, RowForm
from mpr_site.web.lists import Filter, listed
from mpr_site.web.pages.members import site_address
from mpr_site.web.responses import done, show

STATES = [("active", "Active"), ("revoked", "Revoked")]
SEARCH = ["name", "prefix", "role", "member__user__username"]
FILTERS = [
    Filter("state", "Any state", STATES, lambda state: Q(revoked_at__isnull=state == "active"), default="active"),
    Filter("role", "Any role", Role.choices),
]


class MemberField(forms.ModelChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, member: Member) -> str:
        return member.user.username


class TokenForm(Form):
    do = "issue"
    name = Text("What is it for? (optional)", maxlength=100, placeholder="Production agent")
    role = Text("Role", "For someone else, only the agent role.", widget=forms.Select)

    def prepare(self) -> None:
        self.fields["holder"] = MemberField(visible_holders(self.request.actor), label="Member", empty_label=None)
        self.fields["role"].widget.choices = [
            (role, label) for role, label in Role.choices if self.request.actor.has(role)
        ]
        self.order_fields(["name", "holder", "role"])


def _held(request: Request) -> QuerySet[Token]:
    return Token.objects.filter(member__in=visible_holders(request.actor)).select_related("member__user")


def _issue(request: Request) -> dict[str, str]:
    values = TokenForm.read(request)
    return {"secret": issue_token(actor=request.actor, member=values.pop("holder"), **values)}


def _revoke(request: Request) -> HttpResponse:
    revoke_token(actor=request.actor, token=RowForm(request.POST, _held(request)).get())
    return done(request, "The token is revoked.")


@page(Role.AGENT, issue=_issue, revoke=_revoke)
def tokens(request: Request, secret: str = "") -> HttpResponse:
    holders = visible_holders(request.actor)
    holder = RowForm(request.GET, holders, "holder").find() or holders.filter(user=request.user).first()
    return show(
        request,
        "projects/tokens.html",
        listing=listed(request, _held(request), search=SEARCH, filters=FILTERS),
        any_at_all=_held(request).exists(),
        form=TokenForm(request, initial={"holder": holder}) if holders.exists() else None,
        secret=secret,
        site=site_address(request),
    )
