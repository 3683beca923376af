"""Small episodes and rules, made through the product's own functions."""

import json
from itertools import count

from governance.access.actors import Actor
from governance.access.members import find_or_create_user, grant_role
from governance.enforcement.holds import HeldCall, hold_call
from governance.review.drafts import Draft
from governance.review.proposals import propose
from governance.review.reviews import review
from memory.episodes.storage import store_episodes
from memory.jobs import runner
from memory.readers import read_document
from mpr_client._engine import Result

SPEC = {
    "trigger": "The customer asks for a refund.",
    "preconditions": "Look the order up first.",
    "eligibility": "Refunds go up to 100.",
    "action": "Refund the amount paid.",
    "key_insight": "Larger refunds need a person.",
}
CONSTRAINT = {
    "require": "args.amount <= 100",
    "message": "Refunds go up to 100.",
    "examples": [{"args": {"amount": 20}, "expect": "allow"}, {"args": {"amount": 900}, "expect": "deny"}],
}
ONLY_ONCE = {
    "require": "!calls('refund').exists(c, c.args.order_id == args.order_id)",
    "message": "An order is refunded once.",
    "examples": [
        {"args": {"order_id": "A1"}, "expect": "allow"},
        {"args": {"order_id": "A1"}, "history": [{"tool": "refund", "args": {"order_id": "A1"}}], "expect": "deny"},
    ],
}

_numbers = count(1)


def member(project, name, role):
    user = find_or_create_user(name)
    grant_role(actor=Actor(project, "admin", "the shell"), user=user, role=role)
    return Actor(project, role, name, user)


def messages(*calls, request="Please refund my order."):
    """A conversation with these calls, each `(tool, args, result)`. The first call is at step 3, the next at 5."""
    steps = [{"role": "system", "content": "You work at a support desk."}, {"role": "user", "content": request}]
    for number, (tool, args, result) in enumerate(calls):
        function = {"name": tool, "arguments": args if isinstance(args, str) else json.dumps(args)}
        steps.append(
            {"role": "assistant", "tool_calls": [{"id": f"c{number}", "type": "function", "function": function}]}
        )
        content = result if isinstance(result, str) else json.dumps(result)
        steps.append({"role": "tool", "tool_call_id": f"c{number}", "content": content})
    return [*steps, {"role": "assistant", "content": "That is done."}]


def body(*calls, request="Please refund my order.", **fields):
    """What an agent would post."""
    return {"task": f"task-{next(_numbers)}", "messages": messages(*calls, request=request), **fields}


def episode(project, *calls, outcome="failed", **fields):
    """A stored episode, on which no reflection is started."""
    records = read_document(body(*calls, outcome=outcome, **fields))
    return store_episodes(project=project, records=records)[0].episode


def refund(amount, result="Refunded."):
    return ("refund", {"order_id": "A1", "amount": amount}, result)


def proposal(author, *, tool="refund", title="Keep refunds small", spec=SPEC, **content):
    return propose(actor=author, kind="add", draft=Draft(tool=tool, title=title, spec=spec, **content))


def approve(reviewer, proposal, comment="Checked."):
    if proposal.backtest:
        runner.finish(proposal.backtest)
    review(actor=reviewer, proposal=proposal, action="approve", digest=proposal.digest, comment=comment)
    return proposal


def rule(author, reviewer, *, mode="advice", **content):
    """An approved rule. In shadow or enforced mode it has `CONSTRAINT`, unless given another."""
    if mode != "advice":
        content.setdefault("constraint", CONSTRAINT)
    return approve(reviewer, proposal(author, mode=mode, **content)).rule


def hold(agent, rule, args, *, tool="refund", message="A manager must approve this.", **call):
    """A call that waits for a person."""
    held = HeldCall(project_id=agent.project.pk, user_id=agent.user.pk, tool=tool, args=args, **call)
    result = Result(rule.pk, 1, "enforced", "violated", message, blocks=True, asks=True)
    return agent.project.holds.get(pk=hold_call(call=held, results=[result]).id)


def finish_jobs():
    """Do all waiting background work in this thread."""
    while any(list(runner.finish_all(kind.objects.all())) for kind in runner.job_kinds()):
        pass
