"""Who a request's token stands for, whether its role is enough, and how often it may ask."""

import math
import time
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.core.cache import caches
from django.http import HttpRequest
from rest_framework import authentication, exceptions, permissions
from rest_framework.request import Request

from governance.access.actors import Actor
from governance.access.tokens import authenticate, digest_of_secret

WRONG_TOKENS_PER_MINUTE = 60
WINDOW_SECONDS = 60


def secret_in(environ: Mapping[str, Any]) -> str:
    scheme, _, secret = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def actor_of(request: HttpRequest) -> Actor:
    if not (secret := secret_in(request.META)):
        raise exceptions.NotAuthenticated("Send a token, as `Authorization: Bearer TOKEN`.")
    if actor := authenticate(secret):
        return actor
    _throttle(f"address:{request.META['REMOTE_ADDR']}", per_minute=WRONG_TOKENS_PER_MINUTE)
    raise exceptions.AuthenticationFailed("This token is unknown, or has been revoked.")


def throttle_token(request: HttpRequest) -> None:
    _throttle(f"token:{digest_of_secret(secret_in(request.META))}", per_minute=settings.MPR_REQUESTS_PER_MINUTE)


def _throttle(key: str, *, per_minute: int) -> None:
    """Count a request, and refuse it once this minute has had its share.

    Each web process counts for itself, so that the API does not fail with a shared store. DRF's throttles keep the
    time of every request, which is slow at thousands a minute.
    """
    window, elapsed = divmod(time.time(), WINDOW_SECONDS)
    counts, name = caches["default"], f"throttle:{key}:{window:.0f}"
    counts.add(name, 0, timeout=2 * WINDOW_SECONDS)
    if counts.incr(name) > per_minute:
        wait = math.ceil(WINDOW_SECONDS - elapsed)
        raise exceptions.Throttled(wait, f"The limit is {per_minute:,} such requests a minute.")


class BearerAuthentication(authentication.BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, Actor]:
        actor = actor_of(request)
        return actor.user, actor

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class HasRole(permissions.BasePermission):
    """A view names the least role for each method. A method that it leaves out is not allowed."""

    def has_permission(self, request: Any, view: Any) -> bool:
        method = "GET" if request.method == "HEAD" else request.method
        if method not in view.roles:
            raise exceptions.MethodNotAllowed(method)
        request.auth.require(view.roles[method])
        return True
