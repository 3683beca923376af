"""Who may open a page, and what happens when one of its forms is posted.

A form posts to its own page and names an action in `do`. When the action is refused, the page is drawn again, with the
refusal beside that form and the input kept, as it is after signing in again. A form that is sent twice acts once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponseNotAllowed
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.utils.cache import add_never_cache_headers
from django_htmx.http import HttpResponseStopPolling, reswap, trigger_client_event
from django_htmx.middleware import HtmxDetails

from governance.access.actors import Actor, actor_for
from governance.models import Role
from memory.errors import ConflictError, ForbiddenError, RefusedError
from memory.models import Project, User
from memory.text import storable
from mpr_site.web import unsent_forms
from mpr_site.web.submissions import Submission

ANYONE = "anyone"
SIGNED_IN = "signed in"

RowSource = type[Any] | QuerySet[Any]
View = Callable[..., HttpResponseBase]
Action = Callable[..., HttpResponseBase | dict[str, Any]]


@dataclass
class Refusal:
    """A refused action. Unless its form has `shown` the error, the top of the page does."""

    action: str
    error: RefusedError
    shown: bool = False


class Request(HttpRequest):
    """A request as a page's view gets it. `actor` and `project` are set for the pages of a project."""

    user: User
    htmx: HtmxDetails
    actor: Actor
    project: Project
    refusal: Refusal | None


def page(audience: str, rows: RowSource | None = None, /, **actions: Action) -> Callable[[View], View]:
    """Make a view a page for `ANYONE`, for those `SIGNED_IN`, or for a project's members with at least a role.

    With `rows`, the view and the actions get the project's row that the address names, in place of its `pk`.
    An action returns a response, or keyword arguments with which the view draws the page, such as a new secret.
    """

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: Request, **arguments: Any) -> HttpResponseBase:
            request.refusal = None
            response = answer(request, arguments)
            add_never_cache_headers(response)
            return response

        def answer(request: Request, arguments: dict[str, Any]) -> HttpResponseBase:
            submission = Submission(request)
            # This comes first, since the action may have ended the session or the role that the page takes.
            if response := submission.earlier_response():
                return response
            if audience != ANYONE and not request.user.is_authenticated:
                return session_ended(request, redirect_to_login(request.get_full_path()))
            if audience in Role.values:
                _enter_project(request, arguments.pop("slug"), audience)

            def call(function: Callable[..., Any], **shown: Any) -> Any:
                given = arguments | shown
                if rows is None or "pk" not in given:
                    return function(request, **given)
                # Read anew for each call, since a refused action may have changed its copy.
                row = get_object_or_404(rows, project=request.project, pk=given.pop("pk"))
                row.project = request.project
                return function(request, row, **given)

            def act() -> HttpResponseBase:
                result: HttpResponseBase | dict[str, Any] = call(actions[name])
                return draw(**result) if isinstance(result, dict) else result

            draw: View = partial(call, view)
            if request.method in ("GET", "HEAD"):
                return _draw_with_unsent_form(request, draw)
            if request.method != "POST" or not actions:
                return HttpResponseNotAllowed(["GET", "HEAD", "POST"] if actions else ["GET", "HEAD"])
            name = request.POST.get("do", "")
            if name not in actions:
                raise BadRequest("This page has no such action.")
            try:
                return submission.act_once(act)
            except RefusedError as error:
                return _draw_with_refusal(request, draw, Refusal(name, error))

        return guarded

    return decorate


def session_ended(request: HttpRequest, redirect: HttpResponseBase) -> HttpResponseBase:
    """Answer a request whose session or CSRF token has ended, without losing what was typed."""
    if "HX-Request" in request.headers:
        return trigger_client_event(reswap(HttpResponseStopPolling(), "none"), "signed-out")
    unsent_forms.keep(request, redirect)
    return redirect


def _enter_project(request: Request, slug: str, role: str) -> None:
    project = Project.objects.filter(slug=storable(slug)).first()
    actor = actor_for(request.user, project) if project else None
    if actor is None:
        raise Http404
    request.actor, request.project = actor, actor.project
    if not actor.has(role):
        raise PermissionDenied(f"This page takes the {Role(role).label} role. Yours is {Role(actor.role).label}.")


def _draw_with_unsent_form(request: Request, draw: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    fields = None if request.htmx else unsent_forms.take(request)
    if fields is None:
        return draw()
    request.POST = fields  # type: ignore[assignment]
    error = ConflictError("Your session had ended, so nothing was saved. Check the form, and send it again.")
    response = _draw_with_refusal(request, draw, Refusal(fields.get("do", ""), error))
    unsent_forms.drop_key(request, response)
    return response


def _draw_with_refusal(request: Request, draw: Callable[[], HttpResponseBase], refusal: Refusal) -> HttpResponseBase:
    request.refusal = refusal
    response = draw()
    if isinstance(refusal.error, ForbiddenError):
        response.status_code = 403
    return response
