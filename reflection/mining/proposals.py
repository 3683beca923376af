"""Turns suggestions into proposals, which pass the same gate as anyone's."""

from django.db.models import Q

from governance.access.actors import Actor
from governance.constraints.compiler import compile_require
from governance.models import Backtest, Proposal
from governance.review.drafts import Draft
from governance.review.evidence import add_evidence
from governance.review.proposals import propose
from memory.database.locks import locked
from memory.errors import ConflictError, RefusedError
from memory.models import Episode, Mode, Outcome, Project, RuleVersion
from memory.models.rules import TITLE_CHARACTERS
from memory.text import excerpt
from reflection.mining.job import Suggestion
from reflection.models import Mining

MAX_EVIDENCE = 20


def propose_suggestion(*, actor: Actor, mining: Mining, index: int) -> Proposal:
    """Propose a new rule in shadow mode or, where the search was for a rule, that rule's promotion."""
    if mining.project_id != actor.project.pk or not 0 <= index < len(mining.suggestions):
        raise RefusedError("There is no such suggestion.", field="index")
    suggestion = mining.suggestions[index]
    constraint = {key: suggestion[key] for key in ("require", "message", "on_unknown", "examples")}
    with locked(actor.project):
        if known := describe_duplicate(actor.project, suggestion):
            raise ConflictError(f"This constraint is not new: {known}.")
        if mining.rule:
            enforced = mining.rule.latest_version().mode == Mode.ENFORCED
            kind = Proposal.Kind.REVISE if enforced else Proposal.Kind.PROMOTE
            draft = Draft(mode=None if enforced else Mode.SHADOW, constraint=constraint)
        else:
            kind = Proposal.Kind.ADD
            title, spec = excerpt(suggestion["message"].rstrip("."), TITLE_CHARACTERS), _spec(suggestion)
            draft = Draft(tool=suggestion["tool"], title=title, spec=spec, mode=Mode.SHADOW, constraint=constraint)
        origin = Proposal.Origin.MODEL if suggestion["source"] == "model" else Proposal.Origin.MINER
        reason = suggestion["support"]
        proposal = propose(actor=actor, kind=kind, draft=draft, rule=mining.rule, reason=reason, origin=origin)
        _add_blocked_failures(proposal, Backtest.objects.filter(pk=suggestion["backtest"]).first())
    return proposal


def describe_duplicate(project: Project, suggestion: Suggestion) -> str:
    """Says which active rule, or open or rejected proposal, has this condition on this tool. Empty if none has."""
    program = compile_require(suggestion["require"])
    same_tool = Q(project=project, tool=suggestion["tool"]) & ~Q(mode=Mode.ADVICE)
    checked = RuleVersion.objects.active().filter(project=project).exclude(mode=Mode.ADVICE)
    for version in checked.filter(checked.covering(suggestion["tool"])):
        if version.constraint["program"] == program:
            return f"rule {version.rule_id} has it"
    for proposal in Proposal.objects.filter(same_tool, state__in=[Proposal.State.OPEN, Proposal.State.REJECTED]):
        if proposal.constraint["program"] == program:
            return f"{proposal} {'is open' if proposal.state == Proposal.State.OPEN else 'was rejected'}"
    return ""


def _spec(suggestion: Suggestion) -> dict[str, str]:
    return {
        "trigger": f"You are about to call {suggestion['tool']}.",
        "eligibility": suggestion["message"],
        "action": "If that does not hold, do not make the call. Take the step that is missing, or tell the user.",
        "key_insight": "Most recorded episodes that broke this condition failed. That does not prove it the cause.",
    }


def _add_blocked_failures(proposal: Proposal, backtest: Backtest | None) -> None:
    blocks = [block for block in (backtest.blocked if backtest else []) if block["outcome"] == Outcome.FAILED]
    first_steps = {block["episode"]: block["step"] for block in reversed(blocks)}
    for episode in Episode.objects.filter(pk__in=list(first_steps)[:MAX_EVIDENCE], erased_at=None).order_by("pk"):
        add_evidence(proposal, episode=episode, step=first_steps[episode.pk])
