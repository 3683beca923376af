"""The root of all routes, and the errors that no view answers: problem documents for the API, pages for the rest."""

import sys

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.urls import include, path

from mpr_site.api.problems import problem
from mpr_site.api.traces import receive_traces
from mpr_site.auth import oidc
from mpr_site.monitoring import probes
from mpr_site.web import errors
from mpr_site.web.notices import notice

urlpatterns = [
    path("api/v1/", include("mpr_site.api.urls")),
    path("v1/traces", receive_traces),
    *probes.urlpatterns,
    path("oidc/", include(oidc.urlpatterns)),
    path("", include("mpr_site.web.urls")),
]


def _is_api(request: HttpRequest) -> bool:
    return request.path.startswith(("/api/v1/", "/v1/"))


def handler400(request: HttpRequest, exception: Exception) -> HttpResponse:
    if _is_api(request):
        return problem(400, "The request is malformed, or its Host is not in MPR_URL or MPR_ALLOWED_HOSTS.")
    advice = "It may be too large, or sent to a host name that is not ours."
    return notice(400, "That request could not be read", advice)


def handler404(request: HttpRequest, exception: Exception) -> HttpResponse:
    if _is_api(request):
        return problem(404, "There is no such route. Routes have no trailing slash; /api/v1/schema lists them.")
    return errors.not_found(request, exception)


def handler500(request: HttpRequest) -> HttpResponse:
    if isinstance(sys.exception(), OperationalError | InterfaceError):
        advice = "The database is unavailable. Try again shortly."
        response = problem(503, advice) if _is_api(request) else notice(503, "MPR cannot answer just now", advice)
        response["Retry-After"] = 2
        return response
    if _is_api(request):
        return problem(500, "The server failed. Its log has the details.")
    return notice(500, "Something went wrong on our side", "The server's log has the details. Try again in a moment.")


handler403 = errors.forbidden
