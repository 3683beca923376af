"""Reading and writing JSON bodies."""

import json
import re
from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request
from rest_framework.utils.encoders import JSONEncoder

from memory import limits
from memory.errors import RefusedError, TooLargeError
from memory.formats.json_values import parse_json

READ_SIZE = 256 * 1024
DISCARDED_BYTES = 128 * limits.MEGABYTE
MAX_CONTAINERS = 1_000_000
NEITHER_QUOTE_NOR_CLOSER = bytes(set(range(256)) - set(b'"]}'))


def read_body(request: HttpRequest, limit: int) -> bytes:
    """The body, of which no more than `limit` bytes are ever held."""
    length = request.META.get("CONTENT_LENGTH") or ""
    if length.isdecimal():
        if int(length) <= limit:
            return request.read()
        # Some clients send all before they read, and would see a broken pipe in place of the refusal.
        while int(length) <= DISCARDED_BYTES and request.read(READ_SIZE):
            pass
    elif not request.META.get("wsgi.input_terminated"):
        return b""
    else:
        # Django reads nothing of a chunked request, though the server has decoded it.
        body = bytearray()
        while len(body) <= limit and (chunk := request.META["wsgi.input"].read(READ_SIZE)):
            body += chunk
        if len(body) <= limit:
            return bytes(body)
    raise TooLargeError(f"The body is larger than the limit of {limit // limits.MEGABYTE} MB.", field="body")


def read_json(request: HttpRequest, limit: int, *, any_depth: bool = False) -> Any:
    body = read_body(request, limit)
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise RefusedError("Send this body without a Content-Encoding.", field="body")
    try:
        check_containers(body)
        return parse_json(body, any_depth=any_depth) if body else {}
    except RefusedError as error:
        raise type(error)(error.message, field="body") from None


def check_containers(body: bytes) -> None:
    """Refuse a body with too many objects and arrays before parsing it: 20 MB of `{},` would take 500 MB."""
    count = body.count(b"}") + body.count(b"]")
    if count > MAX_CONTAINERS:
        skeleton = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, NEITHER_QUOTE_NOR_CLOSER)
        count -= sum(len(quoted[1]) for quoted in re.finditer(rb'"([^"]*)"', skeleton.replace(b'""', b"")))
    if count > MAX_CONTAINERS:
        raise TooLargeError(f"The body has more than the limit of {MAX_CONTAINERS:,} objects and arrays.")


def to_json(value: object) -> bytes:
    """ASCII JSON, which can carry a lone surrogate. NaN and the infinities, which JSON lacks, become text."""
    try:
        return json.dumps(value, cls=JSONEncoder, separators=(",", ":"), allow_nan=False).encode()
    except ValueError:
        return to_json(json.loads(json.dumps(value, cls=JSONEncoder), parse_constant=str))


class JsonRenderer(JSONRenderer):
    def render(
        self, data: Any, accepted_media_type: str | None = None, renderer_context: Mapping[str, Any] | None = None
    ) -> bytes:
        return b"" if data is None else to_json(data)


class AlwaysJson(BaseContentNegotiation):
    """There is one format, so a client that forgets its Accept header is not refused for that."""

    def select_renderer(
        self, request: Request, renderers: Any, format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        return renderers[0], JsonRenderer.media_type
