"""Rules, their search, and the audit log."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from governance import expiry
from governance.models import AuditEvent, Role
from memory.limits import TEXT_CHARACTERS
from memory.models import Mode, Rule, RuleVersion
from memory.search.retrieval import note_use, search_rules
from mpr_site.api.base import Anything, ApiView, Count, ReasonSerializer, Serializer, Text
from mpr_site.api.content import ContentSerializer, StoredConstraintSerializer
from mpr_site.api.pagination import MAX_LIMIT


class VersionSerializer(ContentSerializer):
    version = serializers.IntegerField(source="number")
    constraint = StoredConstraintSerializer(allow_null=True)
    proposal = serializers.IntegerField(source="proposal.pk", allow_null=True, help_text="Null for a suspension.")
    created_at = serializers.DateTimeField()


class RuleSerializer(VersionSerializer):
    id = serializers.IntegerField(source="rule_id")
    state = serializers.ChoiceField(Rule.State.values, source="rule.state")
    confidence = serializers.IntegerField(source="rule.confidence")
    review_at = serializers.DateTimeField(source="rule.review_at")
    expires_at = serializers.DateTimeField(source="rule.expires_at", allow_null=True)


class RuleHistorySerializer(RuleSerializer):
    versions = VersionSerializer(many=True, source="history", help_text="Oldest first.")


class RuleFilter(Serializer):
    state = serializers.ChoiceField(Rule.State.values, required=False, source="rule__state")
    mode = serializers.ChoiceField(Mode.values, required=False)
    tool = Text(required=False)


class SearchQuery(Serializer):
    q = Text(default="", help_text="What the agent is about to do, or what the user asked for.")
    tool = Text(default="", help_text="Only the rules that cover this tool.")
    limit = Count(default=5, min_value=1)


class FoundRuleSerializer(ContentSerializer):
    id = serializers.IntegerField()
    version = serializers.IntegerField()
    tools = serializers.ListField(child=Text(), help_text="The other tools that its constraint covers.")
    score = serializers.FloatField()


class FoundSerializer(Serializer):
    next = Text(allow_null=True)
    previous = Text(allow_null=True)
    results = FoundRuleSerializer(many=True)


class AuditFilter(Serializer):
    actor = Text(required=False)
    action = Text(required=False)
    subject = Text(required=False, help_text="Such as `rule 12`.")


class AuditEventSerializer(serializers.ModelSerializer[AuditEvent]):
    before = Anything(allow_null=True)
    after = Anything(allow_null=True)

    class Meta:
        model = AuditEvent
        fields = ["sequence", "at", "actor", "action", "subject", "before", "after", "previous_hash", "hash"]


class RuleView(ApiView):
    def rule(self, pk: int) -> Rule:
        return self.find(Rule.objects.all(), pk)

    def shown(self, pk: int) -> Response:
        latest: Any = get_object_or_404(RuleVersion.objects.latest_of_each(), project=self.project, rule=self.rule(pk))
        latest.history = latest.rule.versions.select_related("proposal").order_by("number")
        return Response(RuleHistorySerializer(latest).data)


class Rules(ApiView):
    roles = {"GET": Role.QA}

    @extend_schema("list_rules", parameters=[RuleFilter], responses=RuleSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List rules at their latest versions, expired ones too."""
        filters = self.query(RuleFilter)
        rows = RuleVersion.objects.latest_of_each().filter(project=self.project)
        if "tool" in filters:
            rows = rows.filter(rows.covering(filters.pop("tool")))
        return self.page(rows.filter(**filters).select_related("proposal"), RuleSerializer)


class OneRule(RuleView):
    roles = {"GET": Role.QA}

    @extend_schema("get_rule", responses=RuleHistorySerializer)
    def get(self, request: Request, id: int) -> Response:
        """Read a rule, with all its versions."""
        return self.shown(id)


class Search(ApiView):
    roles = {"GET": Role.AGENT}

    @extend_schema("search_rules", parameters=[SearchQuery], responses=FoundSerializer)
    def get(self, request: Request) -> Response:
        """Find the active rules that bear on a request, best first. The text returned is bounded."""
        query = self.query(SearchQuery)
        limit = min(query["limit"], MAX_LIMIT)
        hits = search_rules(self.project, query["q"][:TEXT_CHARACTERS], tool=query["tool"], limit=limit)
        note_use(self.project, [hit.version.rule_id for hit in hits])
        results = [
            {"id": hit.version.rule_id, "version": hit.version.number, "score": hit.score}
            | {"tools": hit.version.scope[1:]}
            | ContentSerializer(hit.version).data
            for hit in hits
        ]
        return Response({"next": None, "previous": None, "results": results})


class Expire(RuleView):
    roles = {"POST": Role.ADMIN}

    @extend_schema("expire_rule", request=ReasonSerializer, responses=RuleHistorySerializer)
    def post(self, request: Request, id: int) -> Response:
        """Take a rule out of the bundle, at once."""
        expiry.expire_rules(actor=self.actor, rules=[self.rule(id)], **self.body(ReasonSerializer))
        return self.shown(id)


class Suspend(RuleView):
    roles = {"POST": Role.ADMIN}

    @extend_schema("suspend_rule", request=ReasonSerializer, responses=RuleHistorySerializer)
    def post(self, request: Request, id: int) -> Response:
        """Put an enforced rule in shadow mode, at once."""
        expiry.suspend_rule(actor=self.actor, rule=self.rule(id), **self.body(ReasonSerializer))
        return self.shown(id)


class Audit(ApiView):
    roles = {"GET": Role.QA}

    @extend_schema("list_audit_events", parameters=[AuditFilter], responses=AuditEventSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List the audit log's events."""
        return self.page(AuditEvent.objects.filter(**self.query(AuditFilter)), AuditEventSerializer)
