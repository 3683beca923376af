"""Everything that a client asks of a server, and the ways in which asking fails."""

from typing import Any, Protocol

from mpr_client._engine import Hold


class TransportError(Exception):
    """The server did not do what was asked."""


class UnavailableError(TransportError):
    """The same request may succeed later."""

    def __init__(self, reason: str, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class RefusedError(TransportError):
    """The server read the request and will never accept it."""


class Transport(Protocol):
    """Bodies are the JSON of the HTTP API."""

    def fetch_bundle(self, digest: str | None) -> bytes | None:
        """The bundle, or None if its SHA-256 is still `digest`."""

    def search(self, query: str, tool: str | None, limit: int) -> list[dict[str, Any]]:
        """The best rules first, each `{id, version, tool, title, spec, mode}`."""

    def post_episodes(self, body: bytes) -> list[str]:
        """Store an array of episodes, and give the reason for each that was rejected."""

    def post_decisions(self, body: bytes) -> list[str] | None:
        """Store `{decisions, retrieved}`, and give the reason for each decision that was rejected, if any."""

    def post_hold(self, body: bytes) -> Hold:
        """Open a hold on a call, or find the one that stands. If it has been allowed, this uses the allowance."""

    def fetch_hold(self, hold_id: int) -> Hold:
        """A hold as it now stands."""


def base_of(url: str) -> str:
    """A server's address, however much of the API's path was given with it."""
    return url.rstrip("/").removesuffix("/api/v1")
