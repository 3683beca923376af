"""A desk whose refunds go up to 100, and a stand-in for the search whose results a test can foretell."""

import uuid

from django.utils import timezone

from governance.constraints.compiler import compile_require
from governance.enforcement.decisions import record_decisions
from governance.review.constraint_gate import allows
from governance.review.evidence import add_evidence
from memory.models import Feedback
from reflection import synthesis
from reflection.suggestions.answers import answer_question
from reflection.suggestions.status import suggestions_for
from reflection.synthesis.lessons import RecordedExample
from tests import sample

LIMITS = (200, 100, 500)


def record_refunds(project):
    for amount in (20, 35, 60, 90):
        sample.episode(project, sample.refund(amount), outcome="passed")
    return sample.episode(project, sample.refund(900), external_id="the-fault")


def proposal_from(qa, episode, text="Refunds go up to 100."):
    """An advice proposal with feedback as its evidence, once its jobs are done."""
    proposal = sample.proposal(qa)
    feedback = Feedback.objects.create(
        project=qa.project, episode=episode, author=qa.user, author_name=qa.name, text=text, step=3
    )
    add_evidence(proposal, episode=episode, feedback=feedback, step=3)
    sample.finish_jobs()
    return proposal


def passes(require, call):
    return allows({"program": compile_require(require), "on_unknown": "deny"}, call)


def among_limits(lesson, drafts=()):
    """Offers each of `LIMITS` that fits the examples, and asks about an amount that parts the first two."""
    drafted = [(draft["limit"], "model") for draft in drafts]
    moved = lesson.current and "up to 200" in lesson.words
    known = lesson.examples[lesson.inherited if moved else 0 :]
    limits = [
        (limit, source)
        for limit, source in [*drafted, *((limit, "search") for limit in LIMITS)]
        if all(passes(f"args.amount <= {limit}", call) == allow for call, allow in known)
    ]
    candidates = [synthesis.FoundCondition(f"args.amount <= {n}", f"Up to {n}.", source) for n, source in limits]
    question = None
    if len(limits) > 1:
        amount = min(limits[0][0], limits[1][0]) + 1
        call = {"args": {"order_id": "A1", "amount": amount}, "history": []}
        if all(each["args"] != call["args"] for each in lesson.skipped):
            episode = lesson.faults[0][0] if lesson.faults else None
            question = synthesis.NextQuestion(call, [("amount", str(amount))], episode)
    note = "" if candidates else "No limit fits."
    examples = [RecordedExample(episode, 0, False) for episode, _ in lesson.faults]
    return synthesis.Synthesis(candidates, question, settled=len(limits) == 1, note=note, examples=examples)


def requires(proposal):
    return [each.constraint["require"] for each in suggestions_for(proposal).candidates]


def answer(actor, proposal, expect):
    answer_question(actor=actor, proposal=proposal, question=suggestions_for(proposal).question.pk, expect=expect)
    sample.finish_jobs()


def blocked(project, rule, amount, episode=None):
    result = {"rule": rule.pk, "version": 1, "mode": "enforced", "verdict": "violated", "blocks": True}
    check = {"id": uuid.uuid4().hex, "tool": "refund", "revision": 1, "at": timezone.now(), "results": [result]}
    record_decisions(project=project, checks=[check | {"args": sample.refund(amount)[1], "episode": episode}])
    return project.decisions.latest("pk")
