"""A project that has some of everything, with markup in every text that people and agents supply."""

import json
from datetime import timedelta
from itertools import count

from django.urls import reverse
from django.utils import timezone

from governance.access.members import invite
from governance.access.projects import change_settings
from governance.access.tokens import issue_token
from governance.enforcement.decisions import record_decisions
from governance.expiry import renew_rules, set_expiry
from governance.models import Backtest
from governance.review.drafts import Draft
from governance.review.evidence import add_evidence
from governance.review.proposals import propose
from governance.review.reviews import add_comment
from memory.episodes.storage import ImportOptions
from memory.models import SPEC_FIELDS
from mpr_site.models import Delivery, Event
from mpr_site.web.urls import in_project
from reflection.ingest.feedback import give_feedback, report_wrong_block
from reflection.ingest.uploads import start_upload
from reflection.judge.selection import screen_new_episodes
from reflection.mining.job import start_mining
from reflection.models import Judgement, Reflection
from reflection.policies.imports import start_policy_import
from reflection.rule_files.imports import import_rules
from tests import sample

MARKUP = "\"'></textarea></title><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}"
TOOL = f"refund{MARKUP}"
AWKWARD = "NUL \x00, half a pair \ud83d"
SPEC = {name: f"{name} {MARKUP}" for name in SPEC_FIELDS}
CONSTRAINT = sample.CONSTRAINT | {
    "require": f"args.amount <= 100 || args.note == {json.dumps(MARKUP)}",
    "message": MARKUP,
}


class SampleProject:
    """`grow()` adds to every list, and to everything that the detail pages in `addresses()` show."""

    def __init__(self, qa, reviewer, admin):
        self.qa, self.reviewer, self.admin, self.project = qa, reviewer, admin, qa.project
        self.numbers = count()
        change_settings(actor=admin, name=MARKUP)
        self.episode = self._episode("failed")
        content = {"tool": TOOL, "title": MARKUP, "spec": SPEC}
        self.rule = sample.rule(qa, reviewer, mode="enforced", constraint=CONSTRAINT, **content)
        self.outdated = self._revision()
        sample.approve(reviewer, self._revision())
        draft = Draft(constraint={"require": "args.amount <= 200"})
        self.proposal = propose(actor=qa, kind="promote", rule=self.rule, draft=draft, reason=MARKUP)
        self.grow()

    def grow(self):
        qa, project, number = self.qa, self.project, next(self.numbers)
        failed = self._episode("failed")
        for outcome in ("passed", "failed"):
            self._episode(outcome, run=f"{number} {MARKUP}")
        for episode in (self.episode, failed):
            said = give_feedback(actor=qa, episode=episode, text=f"Never refund {number}. {MARKUP}", step=3)[0]
            for subject in (self.proposal, self.rule):
                add_evidence(subject, episode=episode, feedback=said, step=3, quote=f"Quoted {MARKUP}")
        add_comment(actor=qa, proposal=self.proposal, comment=MARKUP)
        renew_rules(actor=self.admin, rules=[self.rule], reason=MARKUP)
        other = sample.rule(qa, self.reviewer, tool=TOOL, title=f"{number} {MARKUP}", spec=SPEC)
        set_expiry(actor=self.admin, rules=[other], expires_at=timezone.now() + timedelta(days=2))
        self._block(number)
        self._suspect()
        said = sample.messages((TOOL, {MARKUP: AWKWARD}, MARKUP + AWKWARD), request=MARKUP + AWKWARD)
        held = {"tool": TOOL, "message": MARKUP, "episode": failed.external_id, "messages": said}
        self.hold = sample.hold(qa, self.rule, {"note": MARKUP + AWKWARD, MARKUP: float("nan")}, **held)

        member = project.members.get(user=sample.member(project, f"bot-{number}", "agent").user)
        issue_token(actor=self.admin, member=member, role="agent", name=MARKUP)
        invite(actor=self.admin, role="qa", note=MARKUP)
        lines = f"{json.dumps(sample.body(sample.refund(5)))}\n{MARKUP}\n".encode()
        self.upload = start_upload(actor=qa, name=MARKUP, chunks=[lines], options=ImportOptions())
        policy = f"# Refunds\n\nNever use refund for more than {number} dollars. {MARKUP}\n".encode()
        self.policy = start_policy_import(actor=qa, name=MARKUP, data=policy)
        rule = {"tool": TOOL, "title": f"Filed {number} {MARKUP}", "spec": {"action": f"{number} {MARKUP}"}}
        rules = json.dumps({"rules": [rule | {"mode": "shadow", "constraint": CONSTRAINT}]})
        assert import_rules(actor=qa, name=f"{MARKUP}.json", data=rules.encode()).proposals
        self.mining = start_mining(project=project, actor=qa, rule=self.rule)
        self.backtest = self.proposal.backtest
        Backtest.objects.filter(pk=self.backtest.pk).update(state="waiting", attempts=0, due_at=timezone.now())
        sample.finish_jobs()
        webhook = project.webhooks.create(url=f"http://127.0.0.1:1/{MARKUP}", muted=" ".join(Event.Kind))
        Delivery.objects.create(project=project, webhook=webhook, state="failed", error=MARKUP, log=[["Now", MARKUP]])

        self.reflection = Reflection.objects.filter(episode=self.episode).first()
        call = {"model": MARKUP, "prompt": [{"role": "user", "content": MARKUP + AWKWARD}], "reply": MARKUP}
        self.model_call = project.model_calls.create(reflection=self.reflection, prompt_version="1", **call)

    def addresses(self):
        """An address for each of a project's routes, so that a new route cannot be forgotten."""
        project, episode, rule = self.project, self.episode.pk, self.rule.pk
        run = project.runs.order_by("pk").first().pk
        arguments = {
            "episode": [episode],
            "erasure": [episode],
            "raw-step": [episode, 2],
            "comment": [self.reflection.feedback_id],
            "upload": [self.upload.pk],
            "reflection": [self.reflection.pk],
            "model-call": [self.model_call.pk],
            "tool": [project.tools.get(name=TOOL).pk],
            "proposal": [self.proposal.pk],
            "question": [self.proposal.pk],
            "edit-proposal": [self.proposal.pk],
            "export-rules": ["csv"],
            "rule": [rule],
            "revise": [rule],
            "promote": [rule],
            "version": [rule, 2],
            "restore": [rule, 2],
            "policy": [self.policy.pk],
            "backtest": [self.backtest.pk],
            "suggestions": [self.mining.pk],
            "decision": [project.decisions.order_by("pk").first().pk],
            "hold": [self.hold.pk],
            "run": [run],
            "curve": [run],
        }
        names = ["overview", *(route.name for route in in_project if route.name)]
        found = {name: reverse(name, args=[project.slug, *arguments.get(name, [])]) for name in names}
        found["group"] = reverse("group", args=[project.slug], query={"symptom": "wrong_arguments", "tool": TOOL})
        return found | {"outdated": reverse("proposal", args=[project.slug, self.outdated.pk])}

    def _episode(self, outcome, run=MARKUP):
        call = (TOOL, {"amount": 900, "note": MARKUP + AWKWARD, MARKUP: float("nan")}, MARKUP + AWKWARD)
        return sample.episode(
            self.project,
            call,
            outcome=outcome,
            request=MARKUP + AWKWARD,
            task=MARKUP,
            run=run,
            external_id=f"{next(self.numbers)} {MARKUP}",
            context={MARKUP: AWKWARD},
            expected_calls=[{"tool": TOOL, "args": {"amount": 90}}],
        )

    def _revision(self):
        draft = Draft(spec={"action": f"Refund {next(self.numbers)}. {MARKUP}"})
        return propose(actor=self.qa, kind="revise", rule=self.rule, draft=draft)

    def _suspect(self):
        episode = self._episode("unrated")
        verdict = {"outcome": "failed", "rule": self.rule, "step": 3, "reason": MARKUP, "model": MARKUP}
        Judgement.objects.create(
            project=self.project, episode=episode, content_digest=episode.content_digest, state="done", **verdict
        )
        screen_new_episodes()

    def _block(self, number):
        result = {"rule": self.rule.pk, "version": 2, "mode": "enforced", "verdict": "violated", "blocks": True}
        check = {"id": f"check-{number}", "tool": TOOL, "args": {"note": MARKUP + AWKWARD}, "revision": 2}
        check |= {"episode": self.episode.external_id, "call_id": "c0", "at": timezone.now()}
        record_decisions(project=self.project, checks=[check | {"results": [result | {"message": MARKUP}]}])
        report_wrong_block(actor=self.qa, decision=self.project.decisions.order_by("pk").first(), text=MARKUP)
