"""The pages for requests that cannot be answered."""

from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.urls import reverse

from mpr_site.web.access import session_ended
from mpr_site.web.nonces import form_author
from mpr_site.web.notices import notice
from mpr_site.web.responses import show
from mpr_site.web.submissions import Submission


def forbidden(request: HttpRequest, exception: Exception | None = None) -> HttpResponse:
    return _error_page(request, 403, "You may not open this page", str(exception or "") or "Ask one of the admins.")


def not_found(request: HttpRequest, exception: Exception | None = None) -> HttpResponse:
    advice = "The address may be mistyped, or belong to a project of which you are not a member."
    return _error_page(request, 404, "There is no such page", advice)


def expired_form(request: HttpRequest, reason: str = "") -> HttpResponseBase:
    """Answer a post that failed the CSRF check. Signing in changes the token, which expires every open form."""
    if request.user.is_authenticated:
        if request.path == reverse("sign-in"):
            return HttpResponseRedirect(LoginView(request=request).get_success_url())
        if response := Submission(request).earlier_response():
            return response
    if form_author(request) is not None:
        return session_ended(request, HttpResponseRedirect(request.get_full_path()))
    return notice(403, "That form has expired", "Go back, reload the page and send it again. Cookies must be on.")


def _error_page(request: HttpRequest, status: int, title: str, advice: str) -> HttpResponse:
    if not hasattr(request, "actor"):
        return notice(status, title, advice)
    response = show(request, "errors/in_project.html", title=title, advice=advice)
    response.status_code = status
    return response
