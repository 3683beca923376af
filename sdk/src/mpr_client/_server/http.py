"""The transport over HTTP, on the standard library alone."""

import json
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from mpr_client._engine import Hold
from mpr_client._server.transport import RefusedError, TransportError, UnavailableError, base_of

READ_TIMEOUT = 3.0
UPLOAD_TIMEOUT = 30.0
HOLD_TIMEOUT = 10.0
LONGEST_RETRY_AFTER = 300.0
QUERY_CHARACTERS = 1000

_REFUSALS = {400, 409, 413, 422}
_HOLD_STATES = ("waiting", "allowed", "denied", "expired")
_JSON = {"Content-Type": "application/json"}
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}


class _NoRedirects(HTTPRedirectHandler):
    """urllib would carry the token to the new host, and turn a POST into a GET."""

    def redirect_request(self, *args: object) -> None:
        return None


class HttpTransport:
    def __init__(self, url: str, token: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.username:
            raise ValueError("The URL must be the server's address, such as http://127.0.0.1:8000.")
        if not (token and token.isascii() and token.isprintable()):
            raise ValueError("The token must be one line of ASCII text, as `mpr token` prints it.")
        self.url = base_of(url)
        self._headers = {"Authorization": f"Bearer {token}", "Accept": "application/json", "User-Agent": "mpr-client"}
        self._opener = build_opener(_NoRedirects, ProxyHandler({} if parts.hostname in _LOOPBACK else None))

    def fetch_bundle(self, digest: str | None) -> bytes | None:
        return self._send("bundle", headers={"If-None-Match": f'"{digest}"'} if digest else {})

    def search(self, query: str, tool: str | None, limit: int) -> list[dict[str, Any]]:
        parameters = {"q": query[:QUERY_CHARACTERS], "limit": limit, **({"tool": tool} if tool else {})}
        reply = self._send(f"rules/search?{urlencode(parameters, errors='replace')}", headers={})
        return self._list_in(reply, "results")

    def post_episodes(self, body: bytes) -> list[str]:
        return self._post("episodes", body)

    def post_decisions(self, body: bytes) -> list[str]:
        return self._post("decisions", body)

    def post_hold(self, body: bytes) -> Hold:
        return self._hold_in(self._send("holds", headers=_JSON, body=body, timeout=HOLD_TIMEOUT))

    def fetch_hold(self, hold_id: int) -> Hold:
        return self._hold_in(self._send(f"holds/{hold_id}", headers={}))

    def _post(self, route: str, body: bytes) -> list[str]:
        reply = self._send(route, headers=_JSON, body=body, timeout=UPLOAD_TIMEOUT)
        reasons = {item["where"]: item["reason"] for item in self._list_in(reply, "rejected")}
        return [f"{where}: {reason}" for where, reason in reasons.items()]

    def _send(
        self, route: str, *, headers: dict[str, str], body: bytes | None = None, timeout: float | None = None
    ) -> bytes | None:
        request = Request(f"{self.url}/api/v1/{route}", body, self._headers | headers)
        try:
            with self._opener.open(request, timeout=timeout or READ_TIMEOUT) as response:
                return bytes(response.read())
        except HTTPError as error:
            with error:
                if error.code == HTTPStatus.NOT_MODIFIED:
                    return None
                raise self._failure(error) from None
        except (OSError, HTTPException) as error:
            raise UnavailableError(f"{self.url} cannot be reached: {getattr(error, 'reason', error)}") from None

    def _list_in(self, reply: bytes | None, name: str) -> list[Any]:
        """The named list in a reply. A proxy's sign-in page also has status 200, and must not count as delivery."""
        try:
            value = json.loads(reply or b"")[name]
        except (ValueError, KeyError, TypeError):
            value = None
        if not isinstance(value, list):
            raise UnavailableError(f"{self.url} did not answer as an MPR server does.")
        return value

    def _hold_in(self, reply: bytes | None) -> Hold:
        with suppress(ValueError, KeyError, TypeError):
            found = json.loads(reply or b"")
            if found["state"] in _HOLD_STATES:
                return Hold(int(found["id"]), found["state"], str(found["comment"]))
        raise UnavailableError(f"{self.url} did not answer as an MPR server does.")

    def _failure(self, error: HTTPError) -> TransportError:
        if error.code == HTTPStatus.UNAUTHORIZED:
            return UnavailableError(f"{self.url} refused the token: it is wrong or has been revoked.")
        if location := error.headers.get("Location"):
            return UnavailableError(f"{self.url} redirects to {location}. Give the client the final address.")
        reason = f"{self.url} answered {error.code}: {_detail(error)}"
        return RefusedError(reason) if error.code in _REFUSALS else UnavailableError(reason, _retry_after(error))


def _detail(error: HTTPError) -> str:
    try:
        return str(json.loads(error.read())["detail"])
    except (OSError, HTTPException, ValueError, KeyError, TypeError):
        return error.reason


def _retry_after(error: HTTPError) -> float:
    seconds = error.headers.get("Retry-After", "")
    return min(float(seconds), LONGEST_RETRY_AFTER) if seconds.isdecimal() else 0.0
