from collections import Counter
from random import Random

from governance.constraints.compiler import compile_require
from mpr_client._engine import MISSING_HISTORY, UNPARSED, Condition, Facts, History, joins
from tests.sdk.engine.helpers import verdict

CONDITIONS = [
    "!calls('pay').exists(c, c.args.id == args.id)",
    "calls('pay').exists(c, c.result.ok && args.id == c.args.id)",
    "calls('pay').all(c, c.args.id != args.id || c.args.amount < 2)",
    "calls('pay').all(c, c.args.id == args.id)",
    "calls('pay').exists(c, c.args.id == args.id || c.args.amount == 2)",
    "calls('pay').exists(c, c.args.id == c.args.amount)",
    "calls('pay').exists_one(c, c.args.id == args.id)",
    "sum(calls('pay').filter(c, c.args.id == args.id).map(c, c.args.amount)) < 3",
    "!calls('pay').exists(c, c.args.id == args.id && has(c.result.isError))",
    "[args.id, 'A3'].all(id, !calls('pay').exists(c, c.args.id == id))",
]
ODD_ARGUMENTS = [{}, UNPARSED, *({"id": odd} for odd in ("3", 3, 3.0, True, None, float("nan"), ["A3"]))]
RESULTS = [{"ok": True}, {"ok": False}, {}, {"content": [], "isError": True}]


def checks(seed):
    """The facts of each check in a long episode, whose calls finish in any order."""
    random, history, pending = Random(seed), History(), []
    for _ in range(70):
        number = random.randrange(25)
        args = {"id": number if seed % 2 else f"A{number}", "amount": random.randrange(3)}
        args = random.choice(ODD_ARGUMENTS) if random.random() < 0.04 else args
        yield Facts(args, history)
        pending.append(history.start(random.choice(["pay", "pay", "mcp__bank__pay", "look"]), args))
        if random.random() < 0.8:
            handle = pending.pop(random.randrange(len(pending)))
            history.finish(handle, random.choice(RESULTS), random.choice(["ok", "ok", "ok", "failed"]))
        if random.random() < 0.003:
            history.add(MISSING_HISTORY, {})


def test_index_changes_no_verdict_and_no_explanation(monkeypatch):
    conditions, found = [Condition(compile_require(each)) for each in CONDITIONS], Counter()
    for seed in range(4):
        for facts in checks(seed):
            answers = []
            for few in (6, 10**9):
                monkeypatch.setattr(joins, "FEW_CALLS", few)
                answers.append([(each.verdict(facts), each.explain(facts)) for each in conditions])
            assert answers[0] == answers[1]
            found.update(verdict for verdict, _ in answers[0])
    assert min(found[each] for each in ("satisfied", "violated", "unknown")) > 100


def test_only_once_rule_takes_few_steps_in_a_long_episode(monkeypatch):
    monkeypatch.setattr("mpr_client._engine.facts.BUDGET", 100)
    calls = [("pay", {"id": f"A{number}"}) for number in range(1000)]

    assert [verdict(CONDITIONS[0], {"id": each}, calls) for each in ("B", "A999")] == ["satisfied", "violated"]
