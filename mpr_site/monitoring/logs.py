"""Log lines that hold no transcript and no secret, and the line for each request."""

import json
import logging
import re
import time
import traceback
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse

logger = logging.getLogger("mpr_site.requests")

Handler = Callable[[HttpRequest], HttpResponse]

MESSAGE_CHARACTERS = 1000
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
SECRET_SETTINGS = ("SECRET_KEY", "OPENAI_API_KEY", "OIDC_RP_CLIENT_SECRET", "MPR_METRICS_TOKEN", "EMAIL_HOST_PASSWORD")
SHORTEST_SECRET = 8
TOKEN_OR_PASSWORD = re.compile(r"mpr_[\w-]{43}|(?<=://)[^/\s]+(?=@)")
# These describe a connection or a disk. Any other exception's message may quote the data that caused it.
QUOTABLE = (OperationalError, InterfaceError, ConnectionError, ImportError)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": _scrubbed(_first_line(_message(record)))[:MESSAGE_CHARACTERS],
            **_facts(record),
        }
        if record.exc_info and record.exc_info[1]:
            line["exceptions"] = [_described(error) for error in _chain(record.exc_info[1])]
        return json.dumps(line, default=str)


class TextFormatter(logging.Formatter):
    """For a person at a terminal. Unlike JSON, it shows what exceptions say."""

    def format(self, record: logging.LogRecord) -> str:
        facts = "".join(f" {name}={value}" for name, value in _facts(record).items())
        line = f"{self.formatTime(record)} {record.levelname} {record.name}: {_message(record)}{facts}"
        return _scrubbed(f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line)


def log_requests(get_response: Handler) -> Handler:
    """Log each request but those for static files, and the polls that found nothing new."""

    def middleware(request: HttpRequest) -> HttpResponse:
        started = time.monotonic()
        response = get_response(request)
        if response.status_code != 304 and not request.path.startswith(settings.STATIC_URL):
            outcome = {"status": response.status_code, "seconds": round(time.monotonic() - started, 3)}
            logger.info("A request ended.", extra={"facts": _request_facts(request) | outcome})
        return response

    return middleware


def _request_facts(request: HttpRequest) -> dict[str, Any]:
    """What is logged of a request. Its route replaces its URL, which may hold a key or an episode's words."""
    match = request.resolver_match
    return {
        "method": request.method if request.method in METHODS else "other",
        "route": f"/{match.route}" if match else None,
        "client": request.META.get("REMOTE_ADDR"),
    }


def _facts(record: logging.LogRecord) -> dict[str, Any]:
    request = getattr(record, "request", None)
    return _request_facts(request) if isinstance(request, HttpRequest) else getattr(record, "facts", {})


def _message(record: logging.LogRecord) -> str:
    """The record's message, replaced where Django's would quote a request's path or Celery's an exception."""
    if record.name == "django.security.DisallowedHost":
        return "A request's Host is not this site's. Set MPR_URL, or add the name to MPR_ALLOWED_HOSTS."
    if hasattr(record, "request"):
        return "A request failed."
    if record.name == "celery.app.trace" and isinstance(record.args, dict):
        return f"The task {record.args.get('name')} failed."
    return record.getMessage()


def _chain(error: BaseException) -> Iterator[BaseException]:
    seen: set[int] = set()
    link: BaseException | None = error
    while link and id(link) not in seen:
        seen.add(id(link))
        yield link
        link = link.__cause__ or link.__context__


def _described(error: BaseException) -> dict[str, Any]:
    frames = traceback.StackSummary.extract(traceback.walk_tb(error.__traceback__), lookup_lines=False)
    described: dict[str, Any] = {"type": f"{type(error).__module__}.{type(error).__qualname__}"}
    if isinstance(error, QUOTABLE):
        described["message"] = _scrubbed(_first_line(str(error)))[:MESSAGE_CHARACTERS]
    elif isinstance(error, OSError) and error.strerror:
        described["message"] = error.strerror
    return described | {"stack": [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]}


def _first_line(text: str) -> str:
    """Libraries put tracebacks, and PostgreSQL the row at fault, on the later ones."""
    return text.strip().partition("\n")[0]


def _scrubbed(text: str) -> str:
    for name in SECRET_SETTINGS:
        if len(secret := getattr(settings, name)) >= SHORTEST_SECRET:
            text = text.replace(secret, "[secret]")
    return TOKEN_OR_PASSWORD.sub("[secret]", text)
