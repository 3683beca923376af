"""What the API's views and serializers share."""

from typing import Any, ClassVar, TypeVar

from django.db.models import Model, QuerySet
from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from governance.access.actors import Actor
from memory import limits
from memory.models import Project
from mpr_site.api.access import throttle_token
from mpr_site.api.bodies import read_json

M = TypeVar("M", bound=Model)
Serializer = serializers.Serializer[Any]

MAX_INTEGER = 2**31 - 1


class Text(serializers.CharField):
    """A string, and not a number that could pass for one. The domain trims it and holds it to its limit."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"allow_blank": True, "trim_whitespace": False, **options})

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        return data


class Quotation(Text):
    """Text from an episode. It is made storable later, so NUL and lone surrogates are let through."""

    def run_validators(self, value: Any) -> None:
        return


class Count(serializers.IntegerField):
    """A whole number that fits a column."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"min_value": 0, "max_value": MAX_INTEGER, **options})


class Anything(serializers.JSONField):
    """A JSON value, passed on as it was parsed."""

    def to_internal_value(self, data: Any) -> Any:
        return data


class ReasonSerializer(Serializer):
    reason = Text()


class RejectedSerializer(Serializer):
    where = Text()
    reason = Text()


class ApiView(GenericAPIView[Any]):
    roles: ClassVar[dict[str, str]]
    """The least role for each method."""
    body_limit = limits.CHECK_BYTES
    throttled_per_token = True
    """False for the cheap routes that an agent cannot go on without."""

    def check_throttles(self, request: Request) -> None:
        if self.throttled_per_token:
            throttle_token(request)

    @property
    def actor(self) -> Actor:
        assert isinstance(self.request.auth, Actor)
        return self.request.auth

    @property
    def project(self) -> Project:
        return self.actor.project

    def json(self) -> Any:
        return read_json(self.request, self.body_limit)

    def body(self, shape: type[Serializer]) -> dict[str, Any]:
        return _validated(shape, self.json())

    def query(self, shape: type[Serializer]) -> dict[str, Any]:
        return _validated(shape, {name: value for name, value in self.request.query_params.items() if value})

    def find(self, rows: QuerySet[M], pk: int) -> M:
        """The project's row with this id. Another project's row gives 404, as a missing one does."""
        return get_object_or_404(rows, project=self.project, pk=pk)

    def page(self, rows: QuerySet[Any], shape: type[Serializer]) -> Response:
        page = self.paginate_queryset(rows.filter(project=self.project))
        return self.get_paginated_response(shape(page, many=True).data)


def _validated(shape: type[Serializer], data: Any) -> dict[str, Any]:
    if isinstance(data, dict):
        # Typed clients send null for what they leave out.
        takes_null = {name for name, field in shape().fields.items() if field.allow_null}
        data = {name: value for name, value in data.items() if value is not None or name in takes_null}
    serializer = shape(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
