"""The shapes that several routes share: a rule's content, the facts of a call, and a rule's verdict on it."""

from typing import Any, ClassVar

from rest_framework import serializers

from governance.models import Hold, Verdict
from governance.review.drafts import ON_UNKNOWN, ON_VIOLATION, OPTIONAL_PARTS
from memory.models import Mode
from mpr_site.api.base import Anything, Count, Quotation, Serializer, Text


class ToolName(Text):
    """Null for a rule about the conversation."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: str) -> Any:
        return value or None


class StrictSerializer(Serializer):
    ignored: ClassVar[set[str]] = set()

    def to_internal_value(self, data: Any) -> Any:
        """A misspelt key would otherwise be dropped in silence, with its value."""
        if isinstance(data, dict) and (unknown := data.keys() - self.fields.keys() - self.ignored):
            raise serializers.ValidationError({min(unknown): f"The keys here are {', '.join(self.fields)}."})
        return super().to_internal_value(data)


class SpecSerializer(StrictSerializer):
    trigger = Text(required=False)
    preconditions = Text(required=False)
    eligibility = Text(required=False)
    action = Text(required=False)
    key_insight = Text(required=False)


class EarlierCallSerializer(Serializer):
    tool = Text()
    args = Anything(required=False, allow_null=True)
    result = Anything(required=False, allow_null=True)
    status = serializers.ChoiceField(["ok", "failed", "blocked", "pending"], required=False)


class FactsSerializer(Serializer):
    args = Anything(required=False, help_text="The call's arguments: an object, or the model's JSON text.")
    history = EarlierCallSerializer(many=True, required=False, help_text="The episode's earlier calls, oldest first.")
    context = Anything(required=False, allow_null=True)  # type: ignore[assignment]
    user_message = Text(required=False, allow_null=True)
    now = Text(required=False, allow_null=True, help_text="An ISO 8601 time.")


class ExampleSerializer(FactsSerializer):
    tool = Text(required=False, help_text="The tool that is called. Default: the rule's own.")
    expect = serializers.ChoiceField(["allow", "deny"])
    call = Count(required=False, help_text="The id of a recorded call, in place of the facts.")

    def to_internal_value(self, data: Any) -> Any:
        """The facts are checked where a check's are, and may hold text that a serializer would refuse."""
        if not isinstance(data, dict):
            self.fail("invalid", datatype=type(data).__name__)
        return data


class ConstraintSerializer(StrictSerializer):
    ignored = {"language", "program"}

    require = Text(required=False, help_text="The condition that a call must satisfy, in CEL.")
    message = Text(required=False, help_text="What an agent is told when it is denied.")
    on_unknown = serializers.ChoiceField(ON_UNKNOWN, required=False)
    on_violation = serializers.ChoiceField(ON_VIOLATION, required=False, help_text="With ask, a person decides.")
    tools = serializers.ListField(child=Text(), required=False, help_text="More tools: names, or patterns with *.")
    examples = ExampleSerializer(many=True, required=False, help_text="At least one to allow, and one to deny.")


class StoredConstraintSerializer(ConstraintSerializer):
    """A published rule's constraint. Its examples are on the proposal that brought it."""

    examples = None  # type: ignore[assignment]

    def to_representation(self, instance: Any) -> Any:
        return super().to_representation(OPTIONAL_PARTS | instance)


class PublishedConstraintSerializer(Serializer):
    require = Text()
    message = Text()
    on_unknown = serializers.ChoiceField(ON_UNKNOWN)
    on_violation = serializers.ChoiceField(ON_VIOLATION, required=False, help_text="Absent where it is block.")
    tools = serializers.ListField(child=Text(), required=False, help_text="Absent where there are none.")
    language = serializers.IntegerField()
    program = Anything(help_text="The checked tree that the SDK runs.")


class ContentSerializer(Serializer):
    tool = ToolName()
    title = Text()
    spec = SpecSerializer()
    mode = serializers.ChoiceField(Mode.values)


class ResultSerializer(Serializer):
    rule = Count()
    version = Count()
    mode = serializers.ChoiceField([Mode.SHADOW.value, Mode.ENFORCED.value])
    verdict = serializers.ChoiceField(Verdict.values)
    message = Quotation(required=False)
    blocks = serializers.BooleanField()


class HoldIdSerializer(Serializer):
    id = Count()


class HoldStateSerializer(HoldIdSerializer):
    state = serializers.ChoiceField(Hold.State.values)
    comment = Text(help_text="The reviewer's words to the agent.")
