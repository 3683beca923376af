from collections import Counter
from random import Random

from governance.constraints.compiler import CompileError, compile_require
from governance.constraints.conjunction import conjunction
from governance.constraints.replay import facts_from
from mpr_client._engine import Condition
from tests.governance.constraints.expressions import random_args, random_condition

LOOKUPS = ['seen("id", 1)', 'calls("get")[0].result', 'calls("get").map(c, c.result)[0]']


def test_it_is_satisfied_exactly_where_each_of_its_conditions_is():
    random, outcomes = Random(0), Counter()
    for _ in range(150):
        lookup = random.choice(LOOKUPS)
        requires = [random_condition(random, depth=2).replace("args", lookup) for _ in range(2)]
        try:
            programs = [compile_require(each) for each in (*requires, f"{requires[0]} || {requires[1]}")]
        except CompileError:
            continue
        joined = conjunction(programs)
        for _ in range(6):
            facts = facts_from({"history": [{"tool": "get", "result": random_args(random) | {"id": 1}}]})
            each = all(Condition(program).verdict(facts) == "satisfied" for program in programs)
            assert (joined.verdict(facts) == "satisfied") == each, requires
            outcomes[each] += 1

    assert min(outcomes[True], outcomes[False]) > 30


def test_one_program_or_very_deep_ones_are_not_joined():
    deep = compile_require("args" + ".a" * 28 + " == 1")
    lookups = [compile_require(f'seen("id", {number}).a > 0 && seen("id", {number}).b > 0') for number in range(20)]

    assert conjunction([deep]) is None
    assert conjunction([deep, *lookups]) is None
