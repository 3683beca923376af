"""Backtests."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from governance.backtests import start_backtest
from governance.models import Backtest, Role, Verdict
from governance.review.drafts import ON_UNKNOWN
from memory.episodes.storage import find_run
from memory.models import Outcome
from mpr_site.api.base import Anything, ApiView, Serializer, Text


class BlockedCallSerializer(Serializer):
    episode = serializers.IntegerField()
    task = Text()
    trial = serializers.IntegerField(allow_null=True)
    step = serializers.IntegerField()
    outcome = serializers.ChoiceField(Outcome.values)
    verdict = serializers.ChoiceField(Verdict.values)


class BacktestCountsSerializer(serializers.ModelSerializer[Backtest]):
    """The counts are null until its state is `done`."""

    tools = serializers.ListField(child=Text())
    run = Text(source="run.name", allow_null=True)
    sample = Anything(allow_null=True, help_text="Of a candidate, until then: its counts on the newest `episodes`.")

    class Meta:
        model = Backtest
        fields = ["id", "state", "error", "progress", "total", "tool", "tools", "require", "on_unknown", "run"]
        fields += [*Backtest.COUNTS, "sample"]


class BacktestSerializer(BacktestCountsSerializer):
    blocked = BlockedCallSerializer(many=True)

    class Meta(BacktestCountsSerializer.Meta):
        fields = [*BacktestCountsSerializer.Meta.fields, "blocked"]


class NewBacktestSerializer(Serializer):
    tool = Text()
    tools = serializers.ListField(child=Text(), required=False, help_text="More tools: names, or patterns with *.")
    require = Text()
    on_unknown = serializers.ChoiceField(ON_UNKNOWN, required=False)
    run = Text(required=False, allow_null=True, help_text="Only this run's episodes.")


class Backtests(ApiView):
    roles = {"POST": Role.QA}

    @extend_schema("start_backtest", request=NewBacktestSerializer, responses={202: BacktestSerializer})
    def post(self, request: Request) -> Response:
        """Start to replay the recorded episodes against a condition."""
        body = self.body(NewBacktestSerializer)
        run = find_run(self.project, body.pop("run", None) or "")
        backtest = start_backtest(actor=self.actor, run=run, **body)
        return Response(BacktestSerializer(backtest).data, 202, headers={"Location": f"{request.path}/{backtest.pk}"})


class OneBacktest(ApiView):
    roles = {"GET": Role.QA}

    @extend_schema("get_backtest", responses=BacktestSerializer)
    def get(self, request: Request, id: int) -> Response:
        """Read a backtest's state and counts."""
        return Response(BacktestSerializer(self.find(Backtest.objects.all(), id)).data)
