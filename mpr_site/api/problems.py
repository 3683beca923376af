"""Errors as RFC 9457 problem documents."""

import logging
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpResponse
from rest_framework import exceptions, serializers

from governance.constraints.compiler import CompileError
from memory.errors import ConflictError, ForbiddenError, RefusedError, TooLargeError
from mpr_site.api.bodies import to_json

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
STATUSES = {TooLargeError: 413, ForbiddenError: 403, ConflictError: 409}
ERRORS_SHOWN = 20


class FieldProblemSerializer(serializers.Serializer[Any]):
    field = serializers.CharField(help_text="Its path in the request, such as `spec.trigger`.")
    detail = serializers.CharField()


class ProblemSerializer(serializers.Serializer[Any]):
    type = serializers.CharField()
    title = serializers.CharField()
    status = serializers.IntegerField()
    detail = serializers.CharField()
    errors = FieldProblemSerializer(many=True, required=False)  # type: ignore[assignment]
    line = serializers.IntegerField(required=False, help_text="Where a condition does not compile.")
    column = serializers.IntegerField(required=False)


def problem(status: int, detail: str, errors: Sequence[tuple[str, str]] = (), **members: object) -> HttpResponse:
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        **members,
    }
    if errors:
        document["errors"] = [{"field": field, "detail": text} for field, text in errors]
    response = HttpResponse(to_json(document), status=status, content_type=MEDIA_TYPE)
    if status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


def refusal(error: RefusedError) -> HttpResponse:
    status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 400)
    place = {"line": error.line, "column": error.column} if isinstance(error, CompileError) else {}
    return problem(status, error.message, [(error.field, error.message)] if error.field else [], **place)


def handle_exception(error: Exception, context: object) -> HttpResponse | None:
    if isinstance(error, RefusedError):
        return refusal(error)
    if isinstance(error, Http404):
        return problem(404, "This project has nothing with that id.")
    if isinstance(error, exceptions.ValidationError):
        errors = list(_flattened(error.detail, ""))[:ERRORS_SHOWN]
        return problem(400, " ".join(f"{field}: {text}" for field, text in errors), errors)
    if isinstance(error, exceptions.APIException):
        response = problem(error.status_code, str(error.detail))
        if wait := getattr(error, "wait", None):
            response["Retry-After"] = wait
        return response
    if isinstance(error, OperationalError | InterfaceError):
        logger.error("The database is unavailable: %s", type(error).__name__)
        response = problem(503, "The database is unavailable. Try again shortly.")
        response["Retry-After"] = 2
        return response
    return None


def _flattened(detail: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(detail, str):
        yield path.lstrip(".") or "body", detail
        return
    for key, item in detail.items() if isinstance(detail, dict) else enumerate(detail):
        if isinstance(key, int):
            yield from _flattened(item, path if isinstance(item, str) else f"{path}[{key}]")
        else:
            yield from _flattened(item, path if key == "non_field_errors" else f"{path}.{key}")
