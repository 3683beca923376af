"""Gathers what is known of a proposal into the lesson that a search starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet

from governance.constraints.examples import facts_of, load_examples
from governance.models import Evidence, Flag, Proposal
from governance.review.constraint_gate import allows
from governance.review.drift import words_in_force
from governance.review.flag_resolution import reported_call
from memory.models import Fault, Feedback, ToolCall
from memory.tools.catalogue import called_names
from reflection.models import Question
from reflection.synthesis import Lesson

MOST_EVIDENCE = 100
MOST_COMMENTS = 10


class KnownCall(NamedTuple):
    """A call, whether the rule should let it through, and the episode that it quotes."""

    facts: Mapping[str, Any]
    allow: bool
    episode: int | None

    def fits(self, constraint: Mapping[str, Any]) -> bool:
        return allows(constraint, self.facts) == self.allow


@dataclass(frozen=True)
class LessonInputs:
    proposal: Proposal
    words: str
    faults: list[tuple[int, int | None]]
    old: list[KnownCall]
    """The examples of the rule's present constraint."""
    binding: list[KnownCall]
    """Blocks that were reported as wrong, and answers. No candidate may go against one."""
    skipped: list[Mapping[str, Any]]

    def lesson(self, old: Sequence[KnownCall]) -> Lesson:
        """The lesson, with these of the old examples."""
        proposal = self.proposal
        return Lesson(
            project=proposal.project,
            tool=proposal.tool,
            tools=proposal.scope[1:],
            words=self.words,
            faults=self.faults,
            examples=[(call.facts, call.allow) for call in (*old, *self.binding)],
            skipped=self.skipped,
            current=proposal.constraint["require"] if proposal.constraint else "",
            inherited=len(old),
        )


def lesson_inputs(proposal: Proposal) -> LessonInputs:
    evidence = list(proposal.evidence.select_related("feedback").order_by("pk")[:MOST_EVIDENCE])
    reports = list(wrong_blocks_behind(proposal))
    comments = [each.feedback.words for each in evidence if each.feedback] + [flag.detail for flag in reports]
    words = [*words_in_force(proposal), *list(dict.fromkeys(comments))[:MOST_COMMENTS]]

    answers = [each for each in answered(proposal) if proposal.covers(each.call.get("tool", proposal.tool))]
    skipped = [each.call for each in answers if each.answer == Question.Answer.SKIP]
    reported = {flag.feedback_id for flag in reports if flag.feedback_id}
    evidence = [each for each in evidence if each.feedback_id not in reported]
    binding = [call for flag in reports if (call := _reported(flag, proposal))]
    binding += [call for each in evidence if (call := _disputed(each, proposal))]
    binding += [
        KnownCall(each.call, each.answer == Question.Answer.ALLOW, each.episode_id)
        for each in answers
        if each.answer != Question.Answer.SKIP
    ]
    stored = load_examples(proposal.project_id, proposal.constraint["examples"] if proposal.constraint else [])
    old = [
        KnownCall(_facts(row.content, proposal), row.content["expect"] == "allow", row.episode_id)
        for row in stored.values()
    ]
    overruled = [_facts(call.facts, proposal) for call in binding]
    return LessonInputs(
        proposal=proposal,
        words="\n".join(filter(None, words)),
        faults=_faults(proposal, evidence),
        old=[call for call in old if call.facts not in overruled],
        binding=binding,
        skipped=skipped,
    )


def answered(proposal: Proposal) -> QuerySet[Question]:
    return proposal.questions.exclude(answer="").order_by("answered_at", "pk")


def wrong_blocks_behind(proposal: Proposal) -> QuerySet[Flag]:
    """The reports of a wrong block that the proposal is meant to mend."""
    said = Feedback.objects.filter(evidence__proposal=proposal)
    reports = Flag.objects.filter(rule=proposal.rule_id, kind=Flag.Kind.WRONG_BLOCK).exclude(decision=None)
    return reports.filter(Q(proposal=proposal) | Q(feedback__in=said)).select_related("decision").order_by("pk")


def _reported(flag: Flag, proposal: Proposal) -> KnownCall | None:
    """The reported call, as one to allow. None if only its arguments are known, and they did not cause the block."""
    assert flag.decision
    facts, episode = reported_call(flag.decision)
    if facts is None or not proposal.covers(flag.decision.tool):
        return None
    lenient = proposal.constraint and proposal.constraint | {"on_unknown": "allow"}
    if "history" not in facts and lenient and allows(lenient, facts) and flag.decision.verdict == "violated":
        return None
    return KnownCall(facts, True, episode)


def _disputed(evidence: Evidence, proposal: Proposal) -> KnownCall | None:
    """The call that the rule's check stopped, where feedback on it says that the rule is wrong."""
    feedback = evidence.feedback
    if feedback is None or feedback.fault != Fault.WRONG_RULE or not proposal.constraint:
        return None
    refused = (ToolCall.Status.BLOCKED, ToolCall.Status.FAILED)
    names = called_names(proposal.project_id, proposal.scope)
    calls = ToolCall.objects.filter(episode=feedback.episode_id, tool__in=names, status__in=refused)
    pinned = [call for call in calls if feedback.step in (call.step, call.result_step)]
    stopped = [facts for call in pinned or calls if not allows(proposal.constraint, facts := facts_of(call))]
    return KnownCall(stopped[0], True, feedback.episode_id) if len(stopped) == 1 else None


def _faults(proposal: Proposal, evidence: list[Evidence]) -> list[tuple[int, int | None]]:
    """The evidence that points at a wrong call. A call that was left out, or that a rule stopped, is not one."""
    places = [
        (each.episode_id, each.step or (each.feedback.step if each.feedback else None))
        for each in evidence
        if each.episode_id and (each.feedback is None or each.feedback.fault in ("", Fault.WRONG_CALL))
    ]
    names = called_names(proposal.project_id, proposal.scope)
    calls = ToolCall.objects.filter(episode__in=[pk for pk, _ in places], tool__in=names)
    stopped = set(calls.filter(status=ToolCall.Status.BLOCKED).values_list("episode", "step"))
    return [place for place in dict.fromkeys(places) if place not in stopped]


def _facts(example: Mapping[str, Any], proposal: Proposal) -> dict[str, Any]:
    return {"tool": proposal.tool} | {key: value for key, value in example.items() if key != "expect"}
