"""Keeping a form that arrived after its session or its CSRF token had ended, until its author opens its page again."""

import secrets

from django.conf import settings
from django.http import HttpRequest, QueryDict
from django.http.response import HttpResponseBase

from memory.text import digest_of
from mpr_site.web.encrypted_store import Entry
from mpr_site.web.nonces import form_author

KEPT_SECONDS = 24 * 3600
SECRET_FIELDS = ("csrfmiddlewaretoken", "nonce", "password", "current")


def keep(request: HttpRequest, response: HttpResponseBase) -> None:
    """Store what was posted, and give the browser the key to it."""
    author = form_author(request)
    if author is None:
        return
    fields = request.POST.copy()
    for name in SECRET_FIELDS:
        fields.pop(name, None)
    secret = secrets.token_urlsafe()
    Entry(secret).add(fields.urlencode())
    secure = settings.SESSION_COOKIE_SECURE
    response.set_cookie(_cookie(request, author), secret, KEPT_SECONDS, secure=secure, httponly=True, samesite="Lax")


def take(request: HttpRequest) -> QueryDict | None:
    """Return and delete the form that this user last failed to post to this page."""
    secret = request.COOKIES.get(_cookie(request, request.user.pk))
    if not secret or (fields := Entry(secret).get()) is None:
        return None
    Entry(secret).delete()
    return QueryDict(fields)


def drop_key(request: HttpRequest, response: HttpResponseBase) -> None:
    response.delete_cookie(_cookie(request, request.user.pk), samesite="Lax")


def written_texts(fields: QueryDict) -> list[str]:
    """The values of more than one word, which are worth showing when their form has left the page."""
    return [
        text for name, texts in fields.lists() if name not in SECRET_FIELDS for text in texts if " " in text.strip()
    ]


def _cookie(request: HttpRequest, user: int | None) -> str:
    """The cookie's name. Each page has its own, so that several tabs each get their own form back."""
    return f"unsent-{digest_of([user, request.path])[:16]}"
