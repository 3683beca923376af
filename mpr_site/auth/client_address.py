"""Finding the client's address behind reverse proxies."""

from contextlib import suppress
from ipaddress import ip_address

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from mpr_site.web.middleware import Handler


def find_client(get_response: Handler) -> Handler:
    """Each proxy appends its caller to X-Forwarded-For. Whatever stands before those entries, the client wrote."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if settings.MPR_PROXIES:
            with suppress(IndexError, ValueError):
                entry = request.META.get("HTTP_X_FORWARDED_FOR", "").split(",")[-settings.MPR_PROXIES]
                request.META["REMOTE_ADDR"] = str(ip_address(_without_port(entry.strip())))
        return get_response(request)

    return middleware


def _without_port(entry: str) -> str:
    if entry.startswith("["):
        return entry[1:].partition("]")[0]
    return entry.partition(":")[0] if entry.count(":") == 1 else entry
