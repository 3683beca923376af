"""The bundle, the decisions that agents log, and trying a condition out."""

from django.http import HttpResponse, HttpResponseNotModified
from django.utils import timezone
from django.utils.http import parse_etags
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from governance.constraints.compiler import compile_require
from governance.constraints.english import describe
from governance.constraints.replay import facts_from
from governance.enforcement.decisions import record_decisions
from governance.models import Bundle, Role, Verdict
from memory.errors import RefusedError
from mpr_client._engine import Condition
from mpr_site.api.base import Anything, ApiView, Count, Quotation, RejectedSerializer, Serializer, Text
from mpr_site.api.content import (
    ContentSerializer,
    FactsSerializer,
    HoldIdSerializer,
    PublishedConstraintSerializer,
    ResultSerializer,
)

BATCH_DECISIONS = 1000


class PublishedRuleSerializer(ContentSerializer):
    id = serializers.IntegerField()
    version = serializers.IntegerField()
    constraint = PublishedConstraintSerializer(allow_null=True)
    expires_at = serializers.DateTimeField(allow_null=True)
    copy = serializers.BooleanField(required=False, help_text="Repeats a rule on another tool, for the first SDK.")


class BundleSerializer(Serializer):
    format = serializers.IntegerField()
    project = Text()
    revision = serializers.IntegerField()
    rules = PublishedRuleSerializer(many=True)


class TrialSerializer(FactsSerializer):
    tool = Text(required=False, help_text="The tool being called, for a condition that reads it.")
    require = Text()


class TriedSerializer(Serializer):
    verdict = serializers.ChoiceField(Verdict.values)
    cause = Text(help_text="The values that decided it, unless it is satisfied.")
    description = Text(help_text="The condition in plain English.")


class DecisionSerializer(Serializer):
    id = Text(allow_blank=False, max_length=64, help_text="Unique to the check, which makes sending it again safe.")
    tool = Quotation()
    args = Anything(required=False, allow_null=True)
    episode = Quotation(required=False, allow_null=True, help_text="The episode's external id.")
    call_id = Quotation(required=False, allow_null=True)
    revision = Count()
    at = serializers.DateTimeField()
    results = ResultSerializer(many=True)
    hold = HoldIdSerializer(required=False)


class DecisionsSerializer(Serializer):
    decisions = serializers.ListField(child=DecisionSerializer(), max_length=BATCH_DECISIONS)
    retrieved = serializers.ListField(
        child=Count(), required=False, max_length=10_000, help_text="Rules served from the agent's own bundle."
    )


class RecordedSerializer(Serializer):
    created = serializers.IntegerField()
    rejected = RejectedSerializer(many=True)


class TheBundle(ApiView):
    roles = {"GET": Role.AGENT}
    throttled_per_token = False

    @extend_schema("get_bundle", responses={200: BundleSerializer, 304: None})
    def get(self, request: Request) -> HttpResponse:
        """Fetch all active rules. Send the last ETag as If-None-Match to get 304 while nothing has changed."""
        bundle = Bundle.objects.filter(project=self.project)
        digest = bundle.values_list("digest", flat=True).get()
        if f'"{digest}"' in [tag.removeprefix("W/") for tag in parse_etags(request.headers.get("If-None-Match", ""))]:
            response: HttpResponse = HttpResponseNotModified()
        else:
            digest, body = bundle.values_list("digest", "body").get()
            response = HttpResponse(bytes(body), content_type="application/json")
        response["ETag"] = f'"{digest}"'
        response["Cache-Control"] = "private, no-cache"
        return response


class TryConstraint(ApiView):
    roles = {"POST": Role.QA}

    @extend_schema("try_constraint", request=TrialSerializer, responses=TriedSerializer)
    def post(self, request: Request) -> Response:
        """Evaluate a condition on facts of your own. Nothing is stored."""
        body = self.json()
        facts = facts_from(body)
        facts.now = facts.now or timezone.now()
        if "require" not in body:
            raise RefusedError("require is required.", field="require")
        program = compile_require(body["require"])
        condition = Condition(program)
        verdict = condition.verdict(facts)
        cause = "" if verdict == "satisfied" else condition.explain(facts)
        return Response({"verdict": verdict, "cause": cause, "description": describe(program)})


class Decisions(ApiView):
    roles = {"POST": Role.AGENT}

    @extend_schema("post_decisions", request=DecisionsSerializer, responses={201: RecordedSerializer})
    def post(self, request: Request) -> Response:
        """Log checks that were made in the agent's process."""
        body = self.body(DecisionsSerializer)
        created, rejected = record_decisions(
            project=self.project, checks=body["decisions"], retrieved=body.get("retrieved", ())
        )
        return Response(RecordedSerializer({"created": created, "rejected": rejected}).data, 201)
