"""What an experiment may do to the rules of a sandbox project, and of no other."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from django.db import transaction

from evaluation.environments import Check
from governance.access.actors import Actor
from governance.expiry import expire_rules
from governance.models import Proposal
from governance.review.drafts import Draft
from governance.review.proposals import edit_proposal, propose, withdraw_proposal
from governance.review.reviews import approve_in_sandbox
from memory.database.locks import locked
from memory.errors import ForbiddenError, RefusedError
from memory.jobs import runner
from memory.models import JobState, Mode, Project, Rule, RuleVersion, Run
from memory.search.embeddings import store_rule_vectors
from memory.tools.catalogue import learn_tools
from reflection.mining.job import start_mining
from reflection.mining.proposals import describe_duplicate, propose_suggestion
from reflection.models import Mining, PolicyDocument
from reflection.policies.imports import start_policy_import


def require_sandbox(project: Project) -> None:
    if not project.sandbox:
        raise ForbiddenError(
            f"{project.slug} is not a sandbox, and this strategy changes rules without review. Name a new project, "
            "which will be made as a sandbox, or measure this one's rules as they stand with mpr or mpr-hard and "
            "--rounds 0."
        )


def clear_rules(*, actor: Actor) -> None:
    """Start from nothing, so that no strategy profits from what an earlier one learned."""
    project, reason = actor.project, "A new experiment starts with no rules."
    require_sandbox(project)
    for proposal in project.proposals.filter(state=Proposal.State.OPEN):
        withdraw_proposal(actor=actor, proposal=proposal, reason=reason)
    if rules := list(project.rules.filter(state=Rule.State.ACTIVE)):
        expire_rules(actor=actor, rules=rules, reason=reason)
    # Or the same policy, imported again, would count as unchanged and propose nothing.
    PolicyDocument.objects.filter(project=project).delete()


def approve(*, actor: Actor, proposal: Proposal | None) -> None:
    """Apply a proposal, unless that was done before an interruption."""
    if proposal and proposal.state == Proposal.State.OPEN:
        if proposal.backtest:
            runner.finish(proposal.backtest)
        approve_in_sandbox(actor=actor, proposal=proposal)


def set_aside(*, actor: Actor, proposal: Proposal | None) -> None:
    """Withdraw a proposal, so that it neither becomes a rule nor attracts later lessons."""
    require_sandbox(actor.project)
    if proposal and proposal.state == Proposal.State.OPEN:
        withdraw_proposal(actor=actor, proposal=proposal, reason="The experiment keeps it as a note on its task.")


def enforce_checks(*, actor: Actor, checks: Iterable[Check]) -> None:
    """Make each check an enforced rule, through the same gate as a person's."""
    require_sandbox(actor.project)
    for check in checks:
        draft = Draft(tool=check.tool, title=check.title, spec=check.spec, constraint=check.constraint)
        _add(actor, replace(draft, mode=Mode.ENFORCED, unseen_tool=True))


def adopt_rules(*, actor: Actor, rules: Iterable[Mapping[str, Any]], tools: Iterable[Mapping[str, Any]]) -> None:
    """Make an environment's advice the first rules."""
    require_sandbox(actor.project)
    with locked(actor.project):
        _declare(actor.project, tools)
        for rule in rules:
            _add(actor, Draft(tool=rule.get("tool", ""), title=rule["title"], spec=rule["spec"], mode=Mode.ADVICE))
    # Or what is retrieved would depend on whether a worker had got to them yet.
    store_rule_vectors(list(RuleVersion.objects.active().filter(project=actor.project, embedding=None)))


def enforce_mined(*, actor: Actor, run: Run) -> None:
    """Enforce whatever constraints the miner finds in the run."""
    project = actor.project
    require_sandbox(project)
    earlier = Mining.objects.filter(project=project, run=run, state=JobState.DONE).first()
    mining = earlier or runner.finish(start_mining(project=project, actor=actor, run=run))
    with transaction.atomic():
        for index, suggestion in enumerate(mining.suggestions):
            if not describe_duplicate(project, suggestion):
                proposal = propose_suggestion(actor=actor, mining=mining, index=index)
                edit_proposal(actor=actor, proposal=proposal, draft=Draft(mode=Mode.ENFORCED))
    for proposal in project.proposals.filter(author_name=actor.name, origin=Proposal.Origin.MINER).order_by("pk"):
        approve(actor=actor, proposal=proposal)


def adopt_policy(*, actor: Actor, policy: str, tools: Iterable[Mapping[str, Any]]) -> None:
    """Turn the written policy into the first rules."""
    project = actor.project
    require_sandbox(project)
    proposals = project.proposals.filter(author_name=actor.name, origin=Proposal.Origin.POLICY).order_by("pk")
    if not proposals.exists():
        with locked(project):
            _declare(project, tools)
        document = runner.finish(start_policy_import(actor=actor, name="policy.md", data=policy.encode()))
        if document.state == JobState.FAILED:
            raise RefusedError(f"The policy could not be turned into rules. {document.error}")
    for proposal in proposals:
        approve(actor=actor, proposal=proposal)


def _declare(project: Project, tools: Iterable[Mapping[str, Any]]) -> None:
    learn_tools(project=project, calls=[], declared=[dict(tool) for tool in tools])


def _add(actor: Actor, draft: Draft) -> None:
    """Add a rule, unless that was done before an interruption."""
    earlier = actor.project.proposals.filter(author_name=actor.name, title=draft.title, mode=draft.mode).first()
    approve(actor=actor, proposal=earlier or propose(actor=actor, kind=Proposal.Kind.ADD, draft=draft))
