"""Proposals and their reviews."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Prefetch, QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from governance.constraints.examples import load_examples
from governance.models import Candidate, Evidence, Proposal, Review, Role
from governance.review import proposals
from governance.review.drafts import CONTENT_FIELDS, Draft
from governance.review.reviews import review
from memory.errors import RefusedError
from memory.models import SPEC_FIELDS, Mode
from mpr_site.api.backtests import BacktestCountsSerializer
from mpr_site.api.base import Anything, ApiView, Count, Serializer, Text
from mpr_site.api.content import (
    ConstraintSerializer,
    ContentSerializer,
    SpecSerializer,
    StoredConstraintSerializer,
    ToolName,
)
from reflection.models import CandidateSearch, Question
from reflection.suggestions.answers import answer_question
from reflection.suggestions.status import STATES, hurry, suggestions_for


class EvidenceSerializer(serializers.ModelSerializer[Evidence]):
    feedback = Text(source="feedback.words", allow_null=True)

    class Meta:
        model = Evidence
        fields = ["episode", "step", "feedback", "quote", "source"]


class ReviewSerializer(serializers.ModelSerializer[Review]):
    reviewer = Text(source="reviewer_name")
    mode = Text(help_text="The mode that an approval chose. Empty for one as proposed.")

    class Meta:
        model = Review
        fields = ["id", "reviewer", "action", "digest", "mode", "candidate", "comment", "created_at"]


class CandidateSerializer(Serializer):
    id = serializers.IntegerField()
    require = Text(source="constraint.require")
    message = Text(source="constraint.message")
    source = Text(help_text="search, model, or current for the rule's present condition.")  # type: ignore[assignment]
    backtest = BacktestCountsSerializer()


class QuestionSerializer(Serializer):
    """Should this rule let this call through?"""

    id = serializers.IntegerField()
    call = Anything(help_text="The facts of a check: {tool, args, history, context?, user_message?, now?}.")


class SuggestionsSerializer(Serializer):
    state = serializers.ChoiceField(STATES)
    settled = serializers.BooleanField(help_text="The first candidate fits, and no question can tell a rival from it.")
    candidates = CandidateSerializer(many=True, help_text="The best first.")
    question = QuestionSerializer(allow_null=True)
    note = Text(help_text="Why nothing fits, or what is still in doubt.")


class ProposalSerializer(ContentSerializer):
    id = serializers.IntegerField()
    kind = serializers.ChoiceField(Proposal.Kind.values)
    state = serializers.ChoiceField(Proposal.State.values)
    rule = serializers.IntegerField(source="rule_id", allow_null=True, help_text="Of an addition, once it is applied.")
    base = serializers.IntegerField(source="base.number", allow_null=True, help_text="The version that it changes.")
    constraint = serializers.SerializerMethodField()
    digest = Text(help_text="What a review must name.")
    origin = serializers.ChoiceField(Proposal.Origin.values)
    author = Text(source="author_name")
    reason = Text()
    needs_wording = serializers.BooleanField(help_text="It only quotes a comment.")
    unsourced = serializers.ListField(child=Text(), help_text="Figures in a model's draft that no source holds.")
    evidence = EvidenceSerializer(many=True)
    backtest = BacktestCountsSerializer(allow_null=True)
    suggestions = serializers.SerializerMethodField()
    reviews = ReviewSerializer(many=True)
    related = serializers.PrimaryKeyRelatedField(many=True, queryset=Proposal.objects.none())
    created_at = serializers.DateTimeField()

    @extend_schema_field(ConstraintSerializer(allow_null=True))
    def get_constraint(self, proposal: Proposal) -> dict[str, Any] | None:
        if not (constraint := proposal.constraint):
            return None
        stored = self.context["examples"]
        examples = [stored[digest].content for digest in constraint["examples"] if digest in stored]
        return {**StoredConstraintSerializer(constraint).data, "examples": examples}

    @extend_schema_field(SuggestionsSerializer)
    def get_suggestions(self, proposal: Proposal) -> Any:
        return SuggestionsSerializer(suggestions_for(proposal)).data


class ChangeSerializer(Serializer):
    tool = ToolName(required=False)
    title = Text(required=False)
    spec = SpecSerializer(required=False)
    mode = serializers.ChoiceField(Mode.values, required=False)
    constraint = ConstraintSerializer(required=False, allow_null=True)
    unseen_tool = serializers.BooleanField(required=False, help_text="Confirms a tool that has not been seen yet.")
    reason = Text(required=False)


class NewProposalSerializer(ChangeSerializer):
    kind = serializers.ChoiceField(Proposal.Kind.values)
    rule = Count(required=False, allow_null=True)
    base = Count(required=False, help_text="The version that you read. If the rule has moved on, the answer is 409.")
    version = Count(required=False, help_text="The version that a restore brings back. Default: the last.")


class EditSerializer(ChangeSerializer):
    digest = Text(required=False, help_text="The digest that you read. If it has changed, the answer is 409.")


class NewReviewSerializer(Serializer):
    action = serializers.ChoiceField(["approve", "reject", "request_changes"])
    digest = Text()
    comment = Text(required=False, help_text="Needed to approve over blocked episodes that passed or are unrated.")
    mode = serializers.ChoiceField(Mode.values, required=False, help_text="Approve it in this mode.")
    candidate = Count(required=False, help_text="Approve it with this suggested constraint.")


class AnswerSerializer(Serializer):
    question = Count()
    expect = serializers.ChoiceField(Question.Answer.values, help_text="skip: it is not this rule's business.")


class ReviewedSerializer(Serializer):
    proposal = ProposalSerializer()


class WithdrawalSerializer(Serializer):
    reason = Text(required=False)


class RebaseSerializer(Serializer):
    resolved = serializers.DictField(child=Text(), required=False, help_text="The text of each part that conflicts.")
    base = Count(required=False, help_text="The rule's version that you resolved them against.")


class ProposalFilter(Serializer):
    state = serializers.ChoiceField(Proposal.State.values, required=False)
    kind = serializers.ChoiceField(Proposal.Kind.values, required=False)
    tool = Text(required=False)
    rule = Count(required=False)


class ProposalView(ApiView):
    def rows(self) -> QuerySet[Proposal]:
        rows = self.project.proposals.select_related("base", "backtest__run").defer("backtest__blocked")
        candidates = Candidate.objects.select_related("backtest").defer("backtest__blocked")
        searches = CandidateSearch.objects.select_related("question")
        suggestions = (Prefetch("searches", searches), "model_drafts", Prefetch("candidates", candidates))
        return rows.prefetch_related("evidence__feedback", "reviews", "related", *suggestions)

    def shown(self, rows: Sequence[Proposal]) -> Any:
        digests = [digest for row in rows if row.constraint for digest in row.constraint["examples"]]
        return ProposalSerializer(rows, many=True, context={"examples": load_examples(self.project.pk, digests)}).data

    def one(self, pk: int) -> Any:
        return self.shown([self.find(self.rows(), pk)])[0]

    def proposal(self, pk: int) -> Proposal:
        return self.find(Proposal.objects.all(), pk)


class Proposals(ProposalView):
    roles = {"GET": Role.QA, "POST": Role.QA}

    @extend_schema("list_proposals", parameters=[ProposalFilter], responses=ProposalSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List proposals."""
        page = self.paginate_queryset(self.rows().filter(**self.query(ProposalFilter)))
        return self.get_paginated_response(self.shown(page or []))

    @extend_schema("open_proposal", request=NewProposalSerializer, responses={201: ProposalSerializer})
    def post(self, request: Request) -> Response:
        """Open a proposal. An addition gives a whole spec; any other kind names a rule, and gives what changes."""
        body = self.body(NewProposalSerializer)
        draft = _take_draft(body)
        if body["kind"] == Proposal.Kind.ADD and (
            missing := [name for name in SPEC_FIELDS if name not in (draft.spec or {})]
        ):
            raise RefusedError(f"spec.{missing[0]} is required, though it may be empty.", field=f"spec.{missing[0]}")
        rule = self.project.rules.filter(pk=body.pop("rule", None)).first()
        proposal = proposals.propose(actor=self.actor, draft=draft, rule=rule, **body)
        return Response(self.one(proposal.pk), 201)


class OneProposal(ProposalView):
    roles = {"GET": Role.QA, "PATCH": Role.QA}

    @extend_schema("get_proposal", responses=ProposalSerializer)
    def get(self, request: Request, id: int) -> Response:
        """Read a proposal."""
        hurry(self.proposal(id))
        return Response(self.one(id))

    @extend_schema("edit_proposal", request=EditSerializer, responses=ProposalSerializer)
    def patch(self, request: Request, id: int) -> Response:
        """Edit a proposal. That changes its digest, voids its approvals, and bars you from reviewing it."""
        proposal, body = self.proposal(id), self.body(EditSerializer)
        if not body.keys() - {"digest"}:
            raise RefusedError(f"Give at least one of {', '.join(ChangeSerializer().fields)}.", field="body")
        draft = _take_draft(body)
        proposals.edit_proposal(actor=self.actor, proposal=proposal, draft=draft, **body)
        return Response(self.one(id))


class Reviews(ProposalView):
    roles = {"POST": Role.REVIEWER}

    @extend_schema("review_proposal", request=NewReviewSerializer, responses={201: ReviewedSerializer})
    def post(self, request: Request, id: int) -> Response:
        """Review a proposal: 403 for its authors; 409 for an old digest, an outdated proposal or a running backtest."""
        review(actor=self.actor, proposal=self.proposal(id), **self.body(NewReviewSerializer))
        return Response({"proposal": self.one(id)}, 201)


class Answers(ProposalView):
    roles = {"POST": Role.QA}

    @extend_schema("answer_question", request=AnswerSerializer, responses=ProposalSerializer)
    def post(self, request: Request, id: int) -> Response:
        """Say whether the rule should let a question's call through. The candidates are then searched for again."""
        answer_question(actor=self.actor, proposal=self.proposal(id), **self.body(AnswerSerializer))
        return Response(self.one(id))


class Withdraw(ProposalView):
    roles = {"POST": Role.QA}

    @extend_schema("withdraw_proposal", request=WithdrawalSerializer, responses=ProposalSerializer)
    def post(self, request: Request, id: int) -> Response:
        """Withdraw a proposal of your own. An admin may withdraw any."""
        proposals.withdraw_proposal(actor=self.actor, proposal=self.proposal(id), **self.body(WithdrawalSerializer))
        return Response(self.one(id))


class Rebase(ProposalView):
    roles = {"POST": Role.QA}

    @extend_schema("rebase_proposal", request=RebaseSerializer, responses=ProposalSerializer)
    def post(self, request: Request, id: int) -> Response:
        """Reopen an outdated proposal on the rule's current version: 409 where both changed the same line."""
        proposals.rebase_proposal(actor=self.actor, proposal=self.proposal(id), **self.body(RebaseSerializer))
        return Response(self.one(id))


def _take_draft(body: dict[str, Any]) -> Draft:
    if "tool" in body:
        body["tool"] = body["tool"] or ""
    return Draft(**{name: body.pop(name, None) for name in (*CONTENT_FIELDS, "unseen_tool")})
