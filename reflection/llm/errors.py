"""The ways in which asking a model fails, by what the caller should do next."""

from memory.errors import RefusedError
from memory.jobs.runner import RetryLaterError

# With a job's four attempts, the waits are 5, 30 and 180 seconds: enough to outlast a limit by the minute.
RETRY_SECONDS = 5
BACKOFF = 6


class UnusableReplyError(RefusedError):
    """The model refused, or its reply was still not what was asked for after it had been told why."""


class RequestError(UnusableReplyError):
    """The fault is not the model's: the endpoint rejected the request, or the reply ran into its token limit."""


class CannotAskError(RefusedError):
    """Trying again will not help until a person acts: no model, a wrong key or name, or a spent budget."""


class ModelUnavailableError(RetryLaterError):
    """The endpoint is down, busy or too slow. Unless it asked for a long wait, each attempt waits longer."""

    def __init__(self, reason: str, *, retry_after: float | None = None) -> None:
        seconds = max(retry_after or 0, RETRY_SECONDS)
        super().__init__(reason, seconds=seconds, backoff=BACKOFF if seconds == RETRY_SECONDS else 1)
        self.retry_after = retry_after


class BusyError(ModelUnavailableError):
    """The endpoint answered with a rate limit or a temporary failure."""


class InvalidReplyError(ValueError):
    """The reply does not fit its schema. The message says why, in words that a model can act on."""


class UnsupportedError(Exception):
    """The endpoint does not take the parts of the request that `args` name."""

    def __str__(self) -> str:
        return f"The endpoint does not take {self.args[0]} as it was sent."
