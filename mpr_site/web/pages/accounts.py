"""Signing in and out, claiming a new site, accepting an invitation, and passwords."""

import time

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from governance.access import accounts, members
from governance.access.sign_in import is_setup_key, needs_owner, user_of_key
from memory.errors import ConflictError
from memory.models import Project, User
from mpr_site.auth import identities
from mpr_site.notifications.email import set_email
from mpr_site.web.access import ANYONE, SIGNED_IN, Request, page
from mpr_site.web.fields import Text
from mpr_site.web.forms import Form
from mpr_site.web.responses import done, show

PASSWORD_BACKEND = "django.contrib.auth.backends.ModelBackend"
LINK_USED_AT = "link_used_at"
# For this long after a sign-in link was opened, a new password can be set without the current one.
RECOVERY_SECONDS = 3600


class SignInForm(AuthenticationForm):
    def clean_username(self) -> str:
        """Names are unique in any case, so any case signs in."""
        typed: str = self.cleaned_data["username"]
        user = members.find_user(typed)
        return user.username if user else typed


def _new_password(label: str) -> Text:
    browser = {"widget": forms.PasswordInput, "minlength": 10, "autocomplete": "new-password"}
    return Text(label, "At least 10 characters.", required=True, strip=False, **browser)


class JoinForm(Form):
    do = "join"
    username = Text("User name", required=True, maxlength=150, autocomplete="username", autocapitalize="none")
    password = _new_password("Password")


class SetupForm(JoinForm):
    do = "create"
    name = Text(
        "First project",
        "A project holds one agent’s episodes, rules and members.",
        maxlength=100,
        placeholder="Support agent",
    )
    name.widget.attrs["required"] = True  # A site that has a project is not asked for one.


class ResetForm(Form):
    do = "reset"
    password = _new_password("New password")


class PasswordForm(ResetForm):
    do = "password"
    current = Text("Current password", strip=False, widget=forms.PasswordInput, autocomplete="current-password")
    current.widget.attrs["required"] = True  # Someone who has none, or came by a link, is not asked for it.


class EmailForm(Form):
    do = "email"
    address = forms.EmailField(label="E-mail address", required=False, max_length=254)
    address.widget.attrs["autocomplete"] = "email"
    wanted = forms.BooleanField(
        label="Send me what reaches my inbox",
        required=False,
        help_text="For all your projects. What happens together comes in one message.",
    )


class SignIn(LoginView):
    form_class = SignInForm
    template_name = "accounts/sign_in.html"

    def get_context_data(self, **context: object) -> dict[str, object]:
        single_sign_on = settings.OIDC_ENABLED
        return super().get_context_data(**context, needs_owner=needs_owner(), single_sign_on=single_sign_on)


@page(ANYONE)
def sign_in_link(request: Request, key: str) -> HttpResponse:
    user = user_of_key(key)
    if user is None:
        return _dead_link(request, "Sign in with your password, or run mpr link on the server for a new one.")
    _sign_in(request, user)
    request.session[LINK_USED_AT] = time.time()
    if user.has_usable_password():
        messages.success(request, "If you have forgotten your password, set a new one under Account within an hour.")
    return redirect("home")


def _create_owner(request: Request, key: str) -> HttpResponse:
    if not is_setup_key(key):
        raise ConflictError("This link no longer works.")
    values = SetupForm.read(request)
    owner = accounts.create_owner(project_name=values.pop("name"), **values)
    _sign_in(request, owner)
    return done(request, f"Welcome, {owner.username}. You own this site.", reverse("home"))


@page(ANYONE, create=_create_owner)
def setup(request: Request, key: str) -> HttpResponse:
    if not is_setup_key(key):
        return _dead_link(request, "While the site has no owner, the server prints a new one each time it starts.")
    first_project = not Project.objects.filter(synthetic=False).exists()
    return show(request, "accounts/setup.html", form=SetupForm(request), first_project=first_project)


def _join(request: Request, secret: str) -> HttpResponse:
    found = members.find_invitation(secret)
    if found is None:
        raise ConflictError("This invitation has been used or cancelled.")
    if request.user.is_authenticated:
        members.accept_invitation(invitation=found, user=request.user)
    else:
        _sign_in(request, accounts.join_as_new_user(invitation=found, **JoinForm.read(request)))
    return done(request, f"You have joined {found.project.name}.", reverse("overview", args=[found.project.slug]))


@page(ANYONE, join=_join)
def invitation(request: Request, secret: str) -> HttpResponse:
    found = members.find_invitation(secret)
    if found is None:
        return _dead_link(request, "An invitation works once, within 7 days, while its maker is an admin. Ask again.")
    return show(
        request,
        "accounts/invitation.html",
        form=JoinForm(request),
        invitation=found,
        single_sign_on=settings.OIDC_ENABLED,
    )


def _reset(request: Request, key: str) -> HttpResponse:
    found = accounts.find_reset(key)
    if found is None:
        raise ConflictError("This link no longer works.")
    accounts.reset_password(reset=found, **ResetForm.read(request))
    _sign_in(request, found.user)
    return done(request, "Your new password is set.", reverse("home"))


@page(ANYONE, reset=_reset)
def reset(request: Request, key: str) -> HttpResponse:
    found = accounts.find_reset(key)
    if found is None:
        return _dead_link(request, "Only the newest reset link works, once, within 24 hours. Ask an admin for another.")
    return show(request, "accounts/reset.html", form=ResetForm(request), reset=found)


def _change_password(request: Request) -> HttpResponse:
    values = PasswordForm.read(request)
    current = None if _came_by_link(request) else values["current"]
    accounts.change_password(user=request.user, current=current, password=values["password"])
    request.session.pop(LINK_USED_AT, None)
    update_session_auth_hash(request, request.user)
    return done(request, "Your password is changed, and your other sessions are signed out.")


def _set_email(request: Request) -> HttpResponse:
    set_email(user=request.user, **EmailForm.read(request))
    return done(request, "Your e-mail settings are saved.")


@page(SIGNED_IN, password=_change_password, email=_set_email)
def account(request: Request) -> HttpResponse:
    email = {"address": request.user.email, "wanted": not hasattr(request.user, "email_opt_out")}
    return show(
        request,
        "accounts/account.html",
        single_sign_on=settings.OIDC_ENABLED,
        linked=identities.is_linked(request.user.username),
        has_mail_server=bool(settings.MPR_SMTP_URL),
        password_form=PasswordForm(request),
        email_form=EmailForm(request, initial=email),
        asks_current=request.user.has_usable_password() and not _came_by_link(request),
    )


def _came_by_link(request: Request) -> bool:
    return bool(time.time() - request.session.get(LINK_USED_AT, 0) < RECOVERY_SECONDS)


def _sign_in(request: Request, user: User) -> None:
    login(request, user, backend=PASSWORD_BACKEND)


def _dead_link(request: Request, advice: str) -> HttpResponse:
    response = show(request, "errors/bare.html", title="This link no longer works", advice=advice)
    response.status_code = 404
    return response
