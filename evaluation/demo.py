"""Seeds the demo: a synthetic project, built through the same functions that people and agents use."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import chain, count, product

from django.db import transaction
from django.utils import timezone

from evaluation.agents.scripted import ScriptedAgent
from evaluation.effects.recounts import start_recount
from evaluation.environments import Check
from evaluation.environments.desk import SupportDesk, expected_calls
from evaluation.environments.desk.policy import REFUND_ONCE, REFUND_WINDOW
from evaluation.experiments.agent_loop import Briefing, Slot, play
from evaluation.experiments.connection import Connection
from governance.access.actors import Actor, shell
from governance.access.members import find_or_create_user, grant_role
from governance.access.projects import change_settings, create_project, find_project
from governance.constraints.compiler import compile_require
from governance.models import Proposal, Review, Role
from governance.review.constraint_gate import allows
from governance.review.drafts import Draft
from governance.review.evidence import add_evidence
from governance.review.proposals import propose
from governance.review.reviews import review
from memory.jobs import runner
from memory.models import Episode, Fault, Feedback, Mode, Project, Rule, User
from reflection import llm
from reflection.ingest.feedback import give_feedback
from reflection.models import Reflection
from reflection.suggestions.answers import answer_question
from reflection.suggestions.status import suggestions_for

TRIALS = 5
SEED = 1

SAY_WHY = Draft(
    title="Say why a request is declined",
    spec={
        "trigger": "The policy does not allow what the customer asks for.",
        "preconditions": "The order has been looked up with get_order.",
        "eligibility": "Every declined request.",
        "action": "Change nothing, and name the part of the policy that applies.",
        "key_insight": "A customer who is given no reason writes again.",
    },
)
DAMAGED_CLEARANCE = Draft(
    tool="refund_order",
    title="Refund a clearance order that arrived damaged",
    spec={
        "trigger": "The customer asks for a refund of a clearance order.",
        "preconditions": "The order has been looked up with get_order.",
        "eligibility": "damaged is true, and it was delivered in the last 30 days.",
        "action": "Refund the full price. Decline if it arrived undamaged.",
        "key_insight": "The written policy forbids all clearance refunds, but damage is an exception.",
    },
)
_ALLOWED, _REFUNDED, _REPEATED = REFUND_ONCE.constraint["examples"]
ALREADY_REFUNDED = replace(
    REFUND_ONCE,
    constraint={
        "require": 'seen("order_id", args.order_id).refunded == 0',
        "message": "Look up the order first, and never refund it a second time.",
        "examples": [_ALLOWED, _REFUNDED],
    },
)
SENT_TWICE = Check(
    tool="refund_order",
    title="Send each refund once",
    spec={
        "trigger": "refund_order has answered.",
        "preconditions": "",
        "eligibility": "Do not repeat a refund call that has succeeded.",
        "action": "Tell the customer that the money is on its way.",
        "key_insight": "A repeated call is no retry: it pays again.",
    },
    constraint={
        "require": '!calls("refund_order").exists(call, call.args.order_id == args.order_id)',
        "message": "This order's refund has been sent. Do not send it again.",
        "examples": [_ALLOWED, _REPEATED],
    },
)


def seed_demo() -> Project:
    """Make the demo project unless it is there. Its users are demo-admin, demo-reviewer, demo-qa and demo-agent."""
    with transaction.atomic():
        if project := Project.objects.filter(synthetic=True).first():
            return project
        project = _live_in(demo := _Demo())
    # A model would hold up the start, so with one the reflections are left to the workers.
    if not llm.is_configured():
        list(runner.finish_all(Reflection.objects.filter(project=project)))
        _answer_questions(demo)
    runner.finish(start_recount(project))
    return project


def _answer_questions(demo: "_Demo") -> None:
    """Answer as the desk's policy would about the refund window, so that one review is all that is left to do."""
    policy = {"program": compile_require(REFUND_WINDOW.constraint["require"]), "on_unknown": "deny"}
    proposal = demo.project.proposals.filter(evidence__episode__task="old-refund-1").first()
    while proposal and list(runner.finish_all(proposal.searches.all())):
        if question := suggestions_for(proposal).question:
            expect = "allow" if allows(policy, question.call) else "deny"
            answer_question(actor=demo.qa, proposal=proposal, question=question.pk, expect=expect)


def _live_in(demo: "_Demo") -> Project:
    demo.run_agent("before-rules")
    say_why = demo.approve(demo.add(SAY_WHY))
    damaged = demo.approve(demo.add(DAMAGED_CLEARANCE))
    refunded = demo.shadow(ALREADY_REFUNDED, demo.give_feedback("second-refund-1", ALREADY_REFUNDED))
    twice = demo.shadow(SENT_TWICE, demo.give_feedback(demo.task_with_two_refunds(), SENT_TWICE))
    demo.approve(demo.promote(refunded, Draft(mode=Mode.ENFORCED), "Its backtest blocks only episodes that failed."))

    demo.run_agent("with-rules")
    demo.promote(twice, Draft(mode=Mode.ENFORCED), "In shadow mode it has flagged only repeated refunds.")
    demo.give_feedback("old-refund-1", REFUND_WINDOW)
    for task in ("late-but-kept", "late-but-kept-different"):
        demo.report_missing_call(task, "send_voucher", worded=True)
    demo.report_missing_call("discounted-exchange", "exchange_item", worded=False)
    demo.report_ignored_rule("damaged-clearance", damaged)
    # Months cannot be waited for, so this one date is set by hand.
    Rule.objects.filter(pk=say_why.pk).update(review_at=timezone.now() - timedelta(days=3))
    return demo.project


class _Demo:
    def __init__(self) -> None:
        names = chain(["demo"], (f"demo-{number}" for number in count(2)))
        self.project = create_project(name=next(name for name in names if not find_project(name)), synthetic=True)
        change_settings(actor=shell(self.project), name="Support desk demo")
        self.agent, self.qa, self.reviewer, self.admin = map(self._member, Role.values)
        if not User.objects.filter(is_superuser=True).exists():
            # Whoever tries the demo on a new site also needs to see the projects that they go on to import.
            User.objects.filter(username=self.admin.name).update(is_superuser=True)
        self.failures: dict[str, tuple[Episode, str]] = {}

    def run_agent(self, run: str) -> None:
        desk = SupportDesk()
        briefing = Briefing(rules_in_prompt=self.project.rules.exists(), hard_check=True)
        connection = Connection(self.agent)
        grades = []
        for trial, task in product(range(TRIALS), desk.tasks):
            slot = Slot(run=run, task=task, trial=trial, external_id=f"{run}/{task.name}/{trial}")
            grade = play(
                connection=connection,
                environment=desk,
                slot=slot,
                briefing=briefing,
                agent_for=partial(ScriptedAgent, seed=slot.seed(SEED)),
                expected_calls=expected_calls(task),
            )
            grades.append(grade)
        for episode, grade in zip(connection.commit(), grades, strict=True):
            if not grade.passed:
                self.failures[episode.task] = episode, grade.explanation

    def task_with_two_refunds(self) -> str:
        refunds = {task: episode.calls.filter(tool="refund_order") for task, (episode, _) in self.failures.items()}
        return next(task for task, calls in refunds.items() if calls.count() > len({call.args_text for call in calls}))

    def add(self, draft: Draft) -> Proposal:
        return propose(actor=self.qa, kind=Proposal.Kind.ADD, draft=draft)

    def shadow(self, check: Check, feedback: Feedback) -> Rule:
        proposal = self.add(Draft(tool=check.tool, title=check.title, spec=check.spec))
        add_evidence(proposal, episode=feedback.episode, feedback=feedback, step=feedback.step)
        rule = self.approve(proposal)
        draft = Draft(mode=Mode.SHADOW, constraint=check.constraint)
        return self.approve(self.promote(rule, draft, "The agent knows this rule, and still breaks it."))

    def promote(self, rule: Rule, draft: Draft, reason: str) -> Proposal:
        proposal = propose(actor=self.qa, kind=Proposal.Kind.PROMOTE, rule=rule, draft=draft, reason=reason)
        assert proposal.backtest
        runner.finish(proposal.backtest)
        return proposal

    def approve(self, proposal: Proposal) -> Rule:
        review(actor=self.reviewer, proposal=proposal, action=Review.Action.APPROVE, digest=proposal.digest)
        assert proposal.rule
        return proposal.rule

    def give_feedback(self, task: str, broken: Check) -> Feedback:
        """One sentence on the task's latest failure, pinned to the call that broke the rule."""
        episode, _ = self.failures[task]
        step = episode.calls.filter(tool=broken.tool).latest("step").step
        lesson = broken.spec["eligibility"]
        return give_feedback(actor=self.qa, episode=episode, step=step, fault=Fault.WRONG_CALL, next_time=lesson)[0]

    def report_missing_call(self, task: str, tool: str, *, worded: bool) -> None:
        """The grader's explanation, as an instruction or as a mere comment."""
        episode, explanation = self.failures[task]
        text, next_time = ("", explanation) if worded else (explanation, "")
        give_feedback(
            actor=self.qa, episode=episode, text=text, next_time=next_time, fault=Fault.MISSING_CALL, tool=tool
        )

    def report_ignored_rule(self, task: str, rule: Rule) -> None:
        episode, explanation = self.failures[task]
        give_feedback(actor=self.qa, episode=episode, text=explanation, fault=Fault.MISSING_CALL, rule=rule.pk)

    def _member(self, role: str) -> Actor:
        user = find_or_create_user(f"demo-{role}")
        grant_role(actor=shell(self.project), user=user, role=role)
        return Actor(self.project, role, user.username, user)
