"""A form's nonce: a signed hidden field that identifies one rendering of it, and the user who was shown it."""

import secrets

from django.core import signing
from django.http import HttpRequest


def new_nonce(request: HttpRequest) -> str:
    return signing.dumps([request.user.pk, secrets.token_urlsafe()], salt="form")


def form_author(request: HttpRequest) -> int | None:
    """The id of the user to whom the posted form was shown. Another site cannot forge it."""
    try:
        author: int | None = signing.loads(request.POST.get("nonce", ""), salt="form")[0]
    except signing.BadSignature:
        return None
    return author
