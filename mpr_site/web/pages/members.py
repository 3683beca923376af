"""A project's members, its invitations, and links that reset a password."""

from typing import Any

from django import forms
from django.conf import settings
from django.db.models import Q
from django.http import HttpResponse
from django.urls import reverse
from django.utils import timezone

from governance.access import accounts
from governance.access.members import (
    INVITATION_GONE,
    cancel_invitation,
    demotion_refusal,
    invite,
    remove_member,
    set_role,
)
from governance.models import Member, Role
from mpr_site.auth import identities
from mpr_site.web.access import Request, page
from mpr_site.web.fields import Text
from mpr_site.web.forms import Form, RowForm
from mpr_site.web.lists import BY_AGE, PAGE_SIZE, Filter, listed
from mpr_site.web.responses import address, done, show

SORTS = {"name": ("By name", ["user__username"]), **BY_AGE}


class InviteForm(Form):
    do = "invite"
    note = Text("Who is it for? (optional)", maxlength=100)
    role = forms.ChoiceField(choices=Role.choices[1:], initial=Role.QA)


class AgentForm(Form):
    do = "agent"
    username = Text(
        "Its name",
        "An account with no password, which holds the agent’s tokens.",
        required=True,
        maxlength=150,
        placeholder="support-bot",
        autocomplete="off",
    )


class RoleForm(Form):
    role = forms.ChoiceField(choices=Role.choices)


def site_address(request: Request, path: str = "") -> str:
    return (settings.SITE_URL or request.build_absolute_uri("/").rstrip("/")) + path


def _member(request: Request) -> Member:
    rows = request.project.members.select_related("user")
    return RowForm(request.POST, rows).get(gone="They are no longer a member.")


def _invite(request: Request) -> dict[str, Any]:
    secret = invite(actor=request.actor, **InviteForm.read(request))
    return {"invitation_link": site_address(request, reverse("invitation", args=[secret]))}


def _cancel(request: Request) -> HttpResponse:
    invitation = RowForm(request.POST, request.project.invitations.all()).get(gone=INVITATION_GONE)
    cancel_invitation(actor=request.actor, invitation=invitation)
    return done(request, "The invitation is cancelled.")


def _add_agent(request: Request) -> HttpResponse:
    added = accounts.add_agent(actor=request.actor, **AgentForm.read(request))
    message = f"{added.user.username} is a member. Issue its token here."
    return done(request, message, address(request, "tokens", holder=added.pk))


def _change_role(request: Request) -> HttpResponse:
    member = set_role(actor=request.actor, user=_member(request).user, **RoleForm.read(request))
    message = f"{member.user.username} has the {Role(member.role).label} role."
    return done(request, message, address(request, "overview") if member.user == request.user else "")


def _remove(request: Request) -> HttpResponse:
    user = _member(request).user
    remove_member(actor=request.actor, user=user)
    message = f"{user.username} is no longer a member, and their tokens and invitations are gone."
    return done(request, message, reverse("home") if user == request.user else "")


def _reset(request: Request) -> dict[str, Any]:
    user = _member(request).user
    key = accounts.issue_reset(actor=request.actor, user=user, single_sign_on=identities.is_linked(user.username))
    return {"reset_link": site_address(request, reverse("reset", args=[key])), "reset_for": user}


@page(Role.ADMIN, invite=_invite, cancel=_cancel, agent=_add_agent, role=_change_role, remove=_remove, reset=_reset)
def members(request: Request, **shown_once: Any) -> HttpResponse:
    rows = request.project.members.select_related("user").prefetch_related("user__memberships")
    rows = rows.annotate(is_linked=Q(user__in=identities.linked_users()))
    filters = [Filter("role", "Any role", Role.choices)]
    listing = listed(request, rows, search=["user__username", "role"], filters=filters, sorts=SORTS)
    for member in listing.rows:
        member.stays = demotion_refusal(member)
        member.may_be_reset = not accounts.reset_refusal(
            actor=request.actor, member=member, single_sign_on=member.is_linked
        )
    return show(
        request,
        "projects/members.html",
        listing=listing,
        invitations=request.project.invitations.filter(expires_at__gt=timezone.now()).order_by("-pk")[:PAGE_SIZE],
        roles=Role.choices,
        invite_form=InviteForm(request),
        agent_form=AgentForm(request),
        **shown_once,
    )
