"""A small shop's rules, and the backtest's view of an episode that the SDK uploaded."""

import time

from governance.constraints.compiler import compile_require
from governance.constraints.replay import replay
from memory.episodes.transcripts import index_calls
from memory.readers import read_document
from mpr_client._engine import Ruleset

LIMIT = "Refunds above 100 need a manager."
ONCE = "An order is refunded only once."
UNSHIPPED = "Only an order that has not shipped can be cancelled."


def rule(number, tool, title, require=None, *, mode="enforced", expires_at=None, **spec):
    constraint = require and {
        "require": require,
        "message": title,
        "on_unknown": "deny",
        "language": compile_require(require)["language"],
        "program": compile_require(require),
    }
    return {
        "id": number,
        "version": 1,
        "tool": tool,
        "title": title,
        "spec": {"trigger": "", "preconditions": "", "eligibility": "", "action": "", "key_insight": "", **spec},
        "mode": mode if require else "advice",
        "constraint": constraint,
        "expires_at": expires_at,
    }


def asking(rule):
    return rule | {"constraint": rule["constraint"] | {"on_violation": "ask"}}


def bundle(*rules, revision=1):
    return {"format": 1, "project": "shop", "revision": revision, "rules": list(rules)}


RULES = [
    rule(1, "refund", LIMIT, "args.amount <= 100", trigger="The customer wants money back."),
    rule(2, "refund", ONCE, "!calls('refund').exists(c, c.args.order_id == args.order_id)"),
    rule(3, "cancel_order", UNSHIPPED, "seen('order_id', args.order_id).status == 'pending'"),
    rule(4, None, "Greet people by name.", trigger="A conversation begins."),
]
ASKING_RULES = [asking(RULES[0]), *RULES[1:]]


def read_only_hints(episode):
    """What the server reads from the MCP annotations of an uploaded episode's tools."""
    [record] = read_document(episode)
    return {tool["name"]: tool["read_only"] for tool in record.tools if "read_only" in tool}


def calls_of(upload):
    """Each call's tool and status, as the server reads them."""
    [record] = read_document(upload)
    return [(call.tool, call.status) for call in index_calls(record.messages)]


def backtested(upload, rules=RULES):
    """The decision that the server's replay gives each call."""
    [record] = read_document(upload)
    ruleset = Ruleset(bundle(*rules))
    replayed = replay(index_calls(record.messages), context=record.context, now=record.now, messages=record.messages)
    return [ruleset.check(call.tool, facts) for call, facts in replayed]


def wait_until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.005)
