"""`POST check`, and a direct path through the server for the requests that come with every tool call."""

import io
import re
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.core.handlers.wsgi import get_path_info
from django.db import InterfaceError, OperationalError, connection
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request
from rest_framework.response import Response

from governance.enforcement.checks import Caller, check_call, find_caller
from governance.enforcement.live import check_live_call, record_live_call
from governance.models import Role
from memory import limits
from memory.errors import RefusedError
from memory.formats.json_values import parse_json
from mpr_site.api.access import secret_in
from mpr_site.api.base import Anything, ApiView, Serializer, Text
from mpr_site.api.bodies import to_json
from mpr_site.api.content import FactsSerializer, HoldStateSerializer, ResultSerializer

QUICK_PATH = re.compile("/api/v1/(?:check|live/(?P<external_id>.+)/(?P<action>check|record))")


class CheckSerializer(FactsSerializer):
    tool = Text(allow_blank=False)
    args = Anything(help_text="The call's arguments: an object, or the model's JSON text.")
    episode = Text(required=False, help_text="The episode's external id, which links the decision to its transcript.")
    call_id = Text(required=False)


class CheckedSerializer(Serializer):
    allowed = serializers.BooleanField()
    revision = serializers.IntegerField()
    message = Text(help_text="What to tell the model, where the call is not allowed.")
    results = ResultSerializer(many=True)
    hold = HoldStateSerializer(required=False, help_text="Where a rule asks for a person.")


class Check(ApiView):
    roles = {"POST": Role.AGENT}
    throttled_per_token = False

    @extend_schema("check_call", request=CheckSerializer, responses=CheckedSerializer)
    def post(self, request: Request) -> Response:
        """Ask whether a call is allowed. The decision is logged. Without `now`, the server's clock is used."""
        return Response(check_call(caller=caller_of(request), call=self.json()))


def caller_of(request: Request) -> Caller:
    caller = find_caller(secret_in(request.META))
    if caller is None:
        raise AuthenticationFailed
    return caller


def with_quick_checks(application: WSGIApplication) -> WSGIApplication:
    """Answer an ordinary check or record ahead of Django's middleware and DRF, which make it cost four times as much.

    Anything else, a refusal included, goes on to its view, so that there is one place where errors are worded.
    """

    def shortcut(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        route = QUICK_PATH.fullmatch(get_path_info(environ))
        if not route or environ["REQUEST_METHOD"] != "POST" or not (answer := _answer(environ, route)):
            return application(environ, start_response)
        start_response("200 OK", [("Content-Type", "application/json"), ("Content-Length", str(len(answer)))])
        return [answer]

    return shortcut


def _answer(environ: dict[str, Any], route: re.Match[str]) -> bytes | None:
    length = environ.get("CONTENT_LENGTH", "")
    if not length.isdecimal() or int(length) > limits.CHECK_BYTES:
        return None
    try:
        caller = find_caller(secret_in(environ))
        if caller is None:
            return None
        body = environ["wsgi.input"].read(int(length))
        environ["wsgi.input"] = io.BytesIO(body)
        return to_json(_act(caller, route, parse_json(body)))
    except RefusedError:
        return None
    except (OperationalError, InterfaceError):
        connection.close()
        return None


def _act(caller: Caller, route: re.Match[str], call: Any) -> dict[str, Any]:
    if route["action"] == "record":
        record_live_call(caller=caller, external_id=route["external_id"], call=call)
        return {}
    if route["action"] == "check":
        return check_live_call(caller=caller, external_id=route["external_id"], call=call)
    return check_call(caller=caller, call=call)
