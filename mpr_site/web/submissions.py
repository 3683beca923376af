"""Acting once on a form that a double click or a reload sends twice.

A submission is one copy of a form with one set of values. The first request claims it, acts, and stores its response;
a repeat waits for that response and gets it too. The claim is a row and not a transaction around the action, which on
SQLite would make agents wait for as long as the action takes.
"""

import hashlib
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from django.contrib import messages
from django.contrib.auth import BACKEND_SESSION_KEY, HASH_SESSION_KEY, login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase

from memory.models import User
from memory.text import digest_of
from mpr_site.web.encrypted_store import Entry
from mpr_site.web.notices import notice

WAIT_SECONDS = 60
POLL_SECONDS = 0.05
# A response may show a token or sign someone in, which a tab that was left open must not do again.
REPLAY_SECONDS = 300


class Submission:
    def __init__(self, request: HttpRequest) -> None:
        self.request = request
        # htmx posts one copy of a form many times on purpose, as a preview does.
        self.is_tracked = "nonce" in request.POST and "HX-Request" not in request.headers

    @cached_property
    def _entry(self) -> Entry:
        return Entry(_fingerprint(self.request))

    def act_once(self, act: Callable[[], HttpResponseBase]) -> HttpResponseBase:
        """Call `act`, unless this is a repeat. If it raises, the form can be sent again."""
        if not self.is_tracked:
            return act()
        while not self._entry.add({"at": time.time()}):
            if earlier := self.earlier_response():
                return earlier
        session_key = self.request.session.session_key
        try:
            response = act()
        except Exception:
            self._entry.delete()
            raise
        self._entry.replace(self._record(response, new_session=self.request.session.session_key != session_key))
        return response

    def earlier_response(self) -> HttpResponse | None:
        """The response for a repeat, once the first request has ended. None if this is no repeat."""
        while self.is_tracked and (record := self._entry.get()):
            if "status" in record:
                return self._replay(record)
            if time.time() - record["at"] > WAIT_SECONDS:
                return notice(
                    409, "That form was sent already", "It has not ended. See if it worked, before you retry."
                )
            time.sleep(POLL_SECONDS)
        return None

    def _record(self, response: HttpResponseBase, *, new_session: bool) -> dict[str, Any]:
        session = self.request.session
        return {
            "at": time.time(),
            "user": self.request.user.pk,
            "sign_in": [session[BACKEND_SESSION_KEY], session[HASH_SESSION_KEY]] if new_session else None,
            "status": response.status_code,
            "headers": dict(response.items()),
            "content": response.content.decode() if isinstance(response, HttpResponse) else None,
            "messages": _waiting_messages(self.request),
        }

    def _replay(self, record: dict[str, Any]) -> HttpResponse:
        request, is_recent = self.request, time.time() - record["at"] < REPLAY_SECONDS
        location = record["headers"].get("Location")
        if is_recent and record["sign_in"] and request.user.is_anonymous:
            self._sign_in(record["user"], *record["sign_in"])
        if not is_recent or request.user.pk != record["user"] or record["content"] is None:
            messages.success(request, "That form was sent already, so nothing was done again.")
            return HttpResponseRedirect(location or request.get_full_path())
        shown = _waiting_messages(request)
        for level, text in record["messages"]:
            if (level, text) not in shown:
                messages.add_message(request, level, text)
        if location:
            return HttpResponseRedirect(location)
        return HttpResponse(record["content"], status=record["status"], headers=record["headers"])

    def _sign_in(self, pk: int, backend: str, password_hash: str) -> None:
        """The browser dropped the first response, and its session cookie. The repeat holds the same password."""
        user = User.objects.filter(pk=pk, is_active=True).first()
        if user and user.get_session_auth_hash() == password_hash:
            login(self.request, user, backend)


def _fingerprint(request: HttpRequest) -> str:
    files = []
    for name, uploads in request.FILES.lists():
        for upload in uploads:
            files.append([name, upload.name, hashlib.file_digest(upload, "sha256").hexdigest()])
            upload.seek(0)
    return digest_of([request.get_full_path(), dict(request.POST.lists()), files])


def _waiting_messages(request: HttpRequest) -> list[tuple[int, str]]:
    storage: Any = messages.get_messages(request)
    if storage.used:
        return []
    waiting = [(message.level, str(message)) for message in storage]
    storage.used = False
    return waiting
