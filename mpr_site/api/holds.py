"""Calls that wait for a person: opening a hold, asking after it, and deciding it."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from governance.enforcement.checks import name_in
from governance.enforcement.holds import ANSWERS, HeldCall, decide_hold, hold_call
from governance.models import Hold, Role
from memory.episodes.records import Message
from memory.readers import read_document
from mpr_client._engine import Result
from mpr_site.api.base import Anything, ApiView, Serializer, Text
from mpr_site.api.content import HoldStateSerializer, ResultSerializer


class HoldSerializer(HoldStateSerializer):
    rules = serializers.ListField(child=serializers.IntegerField(), source="rule_ids")
    reviewer = Text(source="reviewer_name")
    created_at = serializers.DateTimeField()
    decided_at = serializers.DateTimeField(allow_null=True)
    used_at = serializers.DateTimeField(allow_null=True, help_text="When the call passed on its allowance.")
    expires_at = serializers.DateTimeField()


class HoldWithCallSerializer(HoldSerializer):
    tool = Text()
    args = Anything(allow_null=True)
    episode = Text(source="episode_key", help_text="The episode's external id.")
    message = Text(help_text="What the rules said.")


class NewHoldSerializer(Serializer):
    tool = Text(allow_blank=False)
    args = Anything(help_text="The call's arguments: an object, or the model's JSON text.")
    episode = Text(required=False, help_text="The episode's external id.")
    results = serializers.ListField(child=ResultSerializer(), min_length=1, max_length=1000)
    messages = Anything(required=False, help_text="The transcript before the call, as chat messages.")


class HoldDecisionSerializer(Serializer):
    action = serializers.ChoiceField(list(ANSWERS))
    comment = Text(required=False, help_text="The agent is told this.")


class Holds(ApiView):
    roles = {"GET": Role.QA, "POST": Role.AGENT}

    @extend_schema("list_holds", responses=HoldWithCallSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List the calls that are waiting."""
        return self.page(Hold.objects.waiting().defer("messages").prefetch_related("rules"), HoldWithCallSerializer)

    @extend_schema("hold_call", request=NewHoldSerializer, responses=HoldStateSerializer)
    def post(self, request: Request) -> Response:
        """Hold a call that was checked in the agent's process, with the results of the rules that ask.

        The same call gets the same hold. Where the state is `allowed`, this request has used the allowance.
        """
        body = self.body(NewHoldSerializer)
        call = HeldCall(
            project_id=self.project.pk,
            user_id=self.actor.user.pk if self.actor.user else None,
            tool=name_in(body, "tool"),
            args=body["args"],
            episode=name_in(body, "episode"),
            messages=_transcript(body.get("messages")),
        )
        results = [Result(**{"message": "", **each, "asks": True}) for each in body["results"]]
        return Response(HoldStateSerializer(hold_call(call=call, results=results)).data)


class OneHold(ApiView):
    roles = {"GET": Role.AGENT}
    throttled_per_token = False

    @extend_schema("get_hold", responses=HoldSerializer)
    def get(self, request: Request, id: int) -> Response:
        """Ask after a hold. Once it is `allowed`, check the same call again: that check passes, once."""
        return Response(HoldSerializer(self.find(Hold.objects.defer("args", "messages"), id)).data)


class DecideHold(ApiView):
    roles = {"POST": Role.REVIEWER}

    @extend_schema("decide_hold", request=HoldDecisionSerializer, responses=HoldSerializer)
    def post(self, request: Request, id: int) -> Response:
        """Allow or deny a call that waits. Nobody decides a hold that their own token opened."""
        hold = self.find(Hold.objects.all(), id)
        decide_hold(actor=self.actor, hold=hold, **self.body(HoldDecisionSerializer))
        return Response(HoldSerializer(hold).data)


def _transcript(messages: object) -> list[Message]:
    return read_document({"messages": messages})[0].messages if messages else []
