"""The OTLP/HTTP receiver. Its replies follow OTLP, not the rest of the API: exporters act on them."""

import gzip
import io
import json
import logging
import zlib
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from rest_framework.exceptions import APIException

from memory import limits
from memory.errors import RefusedError, TooLargeError
from memory.formats.json_values import parse_json
from memory.readers.fields import an_object, either, objects
from memory.text import excerpt
from mpr_site.api.access import actor_of
from mpr_site.api.bodies import check_containers, read_body
from reflection.ingest.traces import receive_spans

logger = logging.getLogger(__name__)

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
# What OTLP advises. An exporter sizes its batches by count, and drops one that is refused.
BODY_BYTES = 64 * limits.MEGABYTE
SPANS_PER_REQUEST = 20_000


@csrf_exempt
def receive_traces(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _failure(request, 405, "Send spans with POST.", {"Allow": "POST"})
    try:
        actor = actor_of(request)
        if request.content_type not in (PROTOBUF, JSON):
            return _failure(request, 415, f"The content type must be {PROTOBUF} or {JSON}.")
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("gzip", "identity"):
            return _failure(request, 415, "The only compression that is read is gzip.", {"Accept-Encoding": "gzip"})
        body = read_body(request, BODY_BYTES)
        if encoding == "gzip":
            body = _inflate(body)
        spans = _json_spans(body) if request.content_type == JSON else _protobuf_spans(body)
        return _success(request, receive_spans(actor=actor, records=spans))
    except APIException as error:
        return _failure(request, error.status_code, str(error.detail), {"WWW-Authenticate": "Bearer"})
    except RefusedError as error:
        return _failure(request, 413 if isinstance(error, TooLargeError) else 400, error.message)
    except (OperationalError, InterfaceError):
        # An exporter sends a batch again after 503, and drops it after 500.
        logger.exception("Spans could not be stored.")
        return _failure(request, 503, "The database is unavailable.", {"Retry-After": "5"})


def _inflate(body: bytes) -> bytes:
    try:
        inflated = gzip.GzipFile(fileobj=io.BytesIO(body)).read(BODY_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise RefusedError("The gzip data is damaged or cut short.") from None
    if len(inflated) > BODY_BYTES:
        raise TooLargeError(f"The body inflates to more than the limit of {BODY_BYTES // limits.MEGABYTE} MB.")
    return inflated


def _json_spans(body: bytes) -> list[dict[str, Any]]:
    check_containers(body)
    parts = [an_object(parse_json(body), "The body")]
    for names in (("resourceSpans", "resource_spans"), ("scopeSpans", "scope_spans"), ("spans",)):
        parts = [inner for part in parts for inner in objects(either(part, *names), names[0])]
    _check_count(len(parts))
    return parts


def _protobuf_spans(body: bytes) -> list[dict[str, Any]]:
    try:
        export = otlp.ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise RefusedError("The body is not an OTLP ExportTraceServiceRequest.") from None
    scopes = [scope for resource in export.resource_spans for scope in resource.scope_spans]
    _check_count(sum(len(scope.spans) for scope in scopes))
    return [MessageToDict(span) for scope in scopes for span in scope.spans]


def _check_count(spans: int) -> None:
    if spans > SPANS_PER_REQUEST:
        raise TooLargeError(f"One request takes up to {SPANS_PER_REQUEST:,} spans.")


def _success(request: HttpRequest, refusals: list[str]) -> HttpResponse:
    reply = otlp.ExportTraceServiceResponse()
    if refusals:
        reply.partial_success.rejected_spans = len(refusals)
        reply.partial_success.error_message = excerpt(" ".join(dict.fromkeys(refusals)), 1000)
    if request.content_type == PROTOBUF:
        return HttpResponse(reply.SerializeToString(), content_type=PROTOBUF)
    return HttpResponse(json.dumps(MessageToDict(reply)), content_type=JSON)


def _failure(request: HttpRequest, status: int, message: str, headers: dict[str, str] | None = None) -> HttpResponse:
    """A google.rpc.Status, whose code OTLP lets a server leave out."""
    message = excerpt(message, 1000)
    if request.content_type != PROTOBUF:
        return HttpResponse(json.dumps({"message": message}), status=status, content_type=JSON, headers=headers)
    # This message has its text in the same field as Status, which saves a dependency on Google's definitions.
    body = otlp.ExportTracePartialSuccess(error_message=message).SerializeToString()
    return HttpResponse(body, status=status, content_type=PROTOBUF, headers=headers)
