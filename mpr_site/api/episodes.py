"""Episodes, feedback and reflections."""

from typing import Any

from django.db.models import F
from drf_spectacular.utils import PolymorphicProxySerializer, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from governance.job_retries import retry_job
from governance.models import Role
from memory import limits
from memory.episodes.records import EpisodeRecord, Rejected
from memory.episodes.storage import find_run, identity_of
from memory.errors import RefusedError
from memory.models import Episode, Fault, Feedback, JobState, Outcome, ToolCall
from memory.readers import is_batch, read_batch, read_document
from mpr_site.api.base import Anything, ApiView, Count, ReasonSerializer, RejectedSerializer, Serializer, Text
from mpr_site.api.bodies import read_json
from reflection.ingest import intake
from reflection.ingest.erasure import erase_episode
from reflection.ingest.feedback import give_feedback
from reflection.models import Judgement, Reflection

BATCH_EPISODES = 1000


class NewEpisodeSerializer(Serializer):
    """Any other trace format that `mpr import` reads may stand in its place."""

    messages = serializers.ListField(child=serializers.DictField(), help_text="OpenAI chat messages.")
    external_id = Text(required=False, help_text="Your own id for it, which makes posting it again safe.")
    task = Text(required=False)
    trial = Count(required=False)
    run = Text(required=False)
    outcome = serializers.ChoiceField(Outcome.values, required=False)
    halted = serializers.BooleanField(required=False, help_text="It ran out of steps.")
    now = serializers.DateTimeField(required=False, help_text="The clock under which it ran.")
    context = serializers.DictField(required=False)  # type: ignore[assignment]
    tools = serializers.ListField(child=serializers.DictField(), required=False, help_text="Tool definitions.")
    expected_calls = serializers.ListField(child=serializers.DictField(), required=False, help_text="`{tool, args}`")
    bundle_revision = Count(required=False)
    retrieved = serializers.ListField(child=serializers.DictField(), required=False, help_text="`{rule, step}`")
    metadata = serializers.DictField(required=False)


class StoredEpisodeSerializer(Serializer):
    id = serializers.IntegerField()


class StoredEpisodesSerializer(Serializer):
    ids = serializers.ListField(child=serializers.IntegerField())
    created = serializers.IntegerField()
    rejected = RejectedSerializer(many=True)


class EpisodeFilter(Serializer):
    outcome = serializers.ChoiceField(Outcome.values, required=False)
    run = Text(required=False)
    task = Text(required=False)
    trial = Count(required=False)
    external_id = Text(required=False)


class BlankAsNull:
    """Shows the empty text of each field in `Meta.extra_kwargs` as null."""

    Meta: Any

    def to_representation(self, instance: Any) -> dict[str, Any]:
        shown: dict[str, Any] = super().to_representation(instance)  # type: ignore[misc]
        return shown | {name: shown[name] or None for name in self.Meta.extra_kwargs}


class FeedbackSerializer(BlankAsNull, serializers.ModelSerializer[Feedback]):
    author = Text(source="author_name")

    class Meta:
        model = Feedback
        fields = ["id", "episode", "author", "text", "step", "fault", "tool", "rule", "next_time", "created_at"]
        extra_kwargs = {name: {"allow_null": True} for name in ("fault", "tool", "next_time")}


class NewFeedbackSerializer(Serializer):
    text = Text(
        required=False, help_text="What went wrong. Needed unless `next_time`, `rule` or the fault `none` is given."
    )
    fault = serializers.ChoiceField(Fault.values, required=False, allow_null=True, allow_blank=True)
    tool = Text(required=False, allow_null=True, help_text="The tool that the lesson is about.")
    rule = Count(
        required=False,
        allow_null=True,
        help_text="With `wrong_rule`, the rule to revise. Else the one that was ignored.",
    )
    next_time = Text(required=False, allow_null=True, help_text="What the agent should do from now on.")
    step = Count(required=False, allow_null=True, help_text="The step to pin it to, counted from 1.")
    outcome = serializers.ChoiceField(Outcome.values, required=False, allow_null=True, help_text="A correction.")


class CallSerializer(serializers.ModelSerializer[ToolCall]):
    args = Anything(allow_null=True, help_text="Null where `args_text` is not a JSON object.")

    class Meta:
        model = ToolCall
        fields = ["id", "step", "tool", "args", "args_text", "status", "result_step"]


class EpisodeSerializer(serializers.ModelSerializer[Episode]):
    run = Text(source="run.name", allow_null=True)

    class Meta:
        model = Episode
        fields = [
            *("id", "external_id", "run", "task", "trial", "outcome", "reward", "halted", "now", "bundle_revision"),
            *("format", "request", "step_count", "call_count", "created_at", "erased_at"),
        ]


class JudgementSerializer(BlankAsNull, serializers.ModelSerializer[Judgement]):
    class Meta:
        model = Judgement
        fields = ["state", "error", "model", "outcome", "step", "rule", "reason"]
        extra_kwargs = {name: {"allow_null": True} for name in ("model", "outcome")}


class WholeEpisodeSerializer(EpisodeSerializer):
    messages = Anything(source="transcript.messages")
    context = Anything(source="transcript.context")  # type: ignore[assignment]
    expected_calls = Anything(source="transcript.expected_calls", allow_null=True)
    assertions = Anything(source="transcript.assertions")
    retrieved = Anything(source="transcript.retrieved")
    metadata = Anything(source="transcript.metadata")
    calls = CallSerializer(many=True)
    feedback = FeedbackSerializer(many=True)
    judgement = JudgementSerializer(allow_null=True, help_text="A model's verdict. It never sets `outcome`.")

    class Meta(EpisodeSerializer.Meta):
        fields = [
            *EpisodeSerializer.Meta.fields,
            *("messages", "context", "expected_calls", "assertions", "retrieved", "metadata", "calls", "feedback"),
            "judgement",
        ]


class ReflectionFilter(Serializer):
    state = serializers.ChoiceField(JobState.values, required=False)
    episode = Count(required=False)


class ReflectionSerializer(BlankAsNull, serializers.ModelSerializer[Reflection]):
    proposals = serializers.SerializerMethodField(help_text="One for each lesson. `proposal` is the first.")
    proposal = serializers.SerializerMethodField()

    class Meta:
        model = Reflection
        fields = [
            *("id", "episode", "feedback", "state", "error", "reflector", "operation", "diagnosis", "gap", "reason"),
            *("tool", "rule", "proposal", "proposals", "merged", "created_at"),
        ]
        extra_kwargs = {name: {"allow_null": True} for name in ("operation", "diagnosis", "gap", "tool")}

    def get_proposals(self, reflection: Reflection) -> list[int]:
        return [each.pk for each in reflection.proposals]

    def get_proposal(self, reflection: Reflection) -> int | None:
        return next(iter(self.get_proposals(reflection)), None)


STORED = PolymorphicProxySerializer("Stored", [StoredEpisodeSerializer, StoredEpisodesSerializer], None)


class Episodes(ApiView):
    roles = {"GET": Role.QA, "POST": Role.AGENT}
    body_limit = limits.EPISODE_BYTES

    @extend_schema("list_episodes", parameters=[EpisodeFilter], responses=EpisodeSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List episodes, without their transcripts."""
        filters = self.query(EpisodeFilter)
        if "run" in filters:
            filters["run"] = find_run(self.project, filters["run"])
        if "external_id" in filters:
            filters["identity"] = identity_of(filters.pop("external_id"))
        return self.page(Episode.objects.filter(**filters).select_related("run"), EpisodeSerializer)

    @extend_schema("post_episode", request=NewEpisodeSerializer, responses={200: STORED, 201: STORED})
    def post(self, request: Request) -> Response:
        """Store an episode: 201 if it is new, 200 for a repeat, 409 for other content under the same external id.

        A failed episode is reflected on. A body with several episodes keeps the good ones and lists the others.
        """
        document = read_json(request, self.body_limit, any_depth=True)
        items = read_batch(document)
        if is_batch(document) or len(items) > 1:
            return self._store_several(items)
        # Reading a bad episode again gives the error with its field and its status.
        records = [item for item in items if isinstance(item, EpisodeRecord)] or read_document(document)
        [stored] = intake.post_episodes(actor=self.actor, records=records)
        if stored.status == "conflict":
            raise intake.conflict_of(stored)
        return Response({"id": stored.episode.pk}, 201 if stored.status == "created" else 200)

    def _store_several(self, items: list[EpisodeRecord | Rejected]) -> Response:
        rejected = [item for item in items if isinstance(item, Rejected)]
        places = [place for place, item in enumerate(items, 1) if isinstance(item, EpisodeRecord)]
        if not places:
            reasons = [f"{each.where}: {each.reason}" for each in rejected[:20]]
            raise RefusedError(" ".join(reasons) or "The body holds no episodes.", field="body")
        batch = intake.post_episodes(
            actor=self.actor, records=[item for item in items if isinstance(item, EpisodeRecord)]
        )
        for place, stored in zip(places, batch, strict=True):
            if stored.status == "conflict":
                rejected.append(Rejected(f"episode {place}", intake.conflict_of(stored).message))
        ids = [stored.episode.pk for stored in batch if stored.status != "conflict"]
        created = sum(stored.status == "created" for stored in batch)
        result = StoredEpisodesSerializer({"ids": ids, "created": created, "rejected": rejected})
        return Response(result.data, 201 if created else 200)


class OneEpisode(ApiView):
    roles = {"GET": Role.QA}

    @extend_schema("get_episode", responses=WholeEpisodeSerializer)
    def get(self, request: Request, id: int) -> Response:
        """Read an episode, with its transcript, its calls and its feedback."""
        return Response(WholeEpisodeSerializer(self.find(Episode.objects.all(), id)).data)


class EpisodeFeedback(ApiView):
    roles = {"POST": Role.QA}

    @extend_schema(
        "give_feedback", request=NewFeedbackSerializer, responses={200: FeedbackSerializer, 201: FeedbackSerializer}
    )
    def post(self, request: Request, id: int) -> Response:
        """Say what went wrong. A reflection follows, unless you have said the same before (200)."""
        episode = self.find(Episode.objects.all(), id)
        given = {name: value for name, value in self.body(NewFeedbackSerializer).items() if value is not None}
        feedback, created = give_feedback(actor=self.actor, episode=episode, **given)
        return Response(FeedbackSerializer(feedback).data, 201 if created else 200)


class ErasureSerializer(ReasonSerializer):
    redact = serializers.ListField(
        child=Text(), required=False, help_text="Texts to replace wherever the project holds them."
    )


class EraseEpisode(ApiView):
    roles = {"POST": Role.ADMIN}

    @extend_schema("erase_episode", request=ErasureSerializer, responses=EpisodeSerializer)
    def post(self, request: Request, id: int) -> Response:
        """Erase an episode's content and every quotation of it. That cannot be undone."""
        episode = self.find(Episode.objects.all(), id)
        erase_episode(actor=self.actor, episode=episode, **self.body(ErasureSerializer))
        return Response(EpisodeSerializer(episode).data)


class Reflections(ApiView):
    roles = {"GET": Role.QA}

    @extend_schema("list_reflections", parameters=[ReflectionFilter], responses=ReflectionSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List reflections."""
        studies = Reflection.objects.exclude(parent__episode=F("episode")).filter(**self.query(ReflectionFilter))
        return self.page(studies.prefetch_related("proposal", "children__proposal"), ReflectionSerializer)


class RetryReflection(ApiView):
    roles = {"POST": Role.QA}

    @extend_schema("retry_reflection", request=None, responses={202: ReflectionSerializer})
    def post(self, request: Request, id: int) -> Response:
        """Try a failed reflection again."""
        reflection = self.find(Reflection.objects.all(), id)
        retry_job(actor=self.actor, job=reflection)
        return Response(ReflectionSerializer(reflection).data, 202)
