"""The failure after which a delivery is tried again."""

from memory.jobs.runner import RetryLaterError

# With a delivery's eight attempts, the waits go from 5 seconds to nearly 6 hours.
RETRY_SECONDS = 5
BACKOFF = 4


class UnreachableError(RetryLaterError):
    """The receiver is down, busy or too slow."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, seconds=RETRY_SECONDS, backoff=BACKOFF)


def cause_of(error: Exception) -> str:
    """The OS error text or the exception's type. Its message may quote a reply, or the secret part of a URL."""
    return getattr(error, "strerror", None) or type(error).__name__
