"""Limits on wrong passwords. As with tokens, each web process counts for itself."""

import math
import threading
import time
import unicodedata

from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from memory.text import digest_of, storable
from mpr_site.web.middleware import Handler
from mpr_site.web.notices import notice
from mpr_site.web.responses import counted

WINDOW_SECONDS = 300
# A name's own limit is high, so that one stranger cannot lock its owner out.
TRIES_FOR_NAME_FROM_ADDRESS = 10
TRIES_FROM_ADDRESS = 30
TRIES_FOR_NAME = 100

_counting = threading.Lock()


def throttle_sign_ins(get_response: Handler) -> Handler:
    """A try is counted before its password is checked, so that parallel guesses cannot slip past the limit."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.method not in ("POST", "PUT") or request.path != reverse(settings.LOGIN_URL):
            return get_response(request)
        limits = _limits(request)
        with _counting:
            if wait := max(_wait(key, limit) for key, limit in limits.items()):
                return _refusal(wait)
            _count(limits, 1)
        response = get_response(request)
        # Only a wrong password brings the form back.
        if response.status_code != 200:
            with _counting:
                _count(limits, -1)
        return response

    return middleware


def _limits(request: HttpRequest) -> dict[str, int]:
    typed = unicodedata.normalize("NFKC", request.POST.get("username", "").strip()[:1000]).upper().casefold()
    name, address = digest_of(storable(typed)), request.META["REMOTE_ADDR"]
    return {
        f"sign-in:{name}:{address}": TRIES_FOR_NAME_FROM_ADDRESS,
        f"sign-in:{address}": TRIES_FROM_ADDRESS,
        f"sign-in:{name}": TRIES_FOR_NAME,
    }


def _wait(key: str, limit: int) -> int:
    tries, ends_at = cache.get(key, (0, 0))
    return max(1, math.ceil(ends_at - time.time())) if tries >= limit else 0


def _count(limits: dict[str, int], change: int) -> None:
    for key in limits:
        tries, ends_at = cache.get(key, (0, time.time() + WINDOW_SECONDS))
        cache.set(key, (max(0, tries + change), ends_at), timeout=ends_at - time.time())


def _refusal(seconds: int) -> HttpResponse:
    wait = counted(math.ceil(seconds / 60), "minute")
    response = notice(429, "Too many wrong passwords", f"Try again in {wait}.")
    response["Retry-After"] = seconds
    return response
