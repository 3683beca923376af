import json
import os
from collections import Counter
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from governance.constraints.compiler import CompileError
from tests.governance.constraints.expressions import compare_with_cel, random_args, random_condition
from tests.sdk.engine.helpers import verdict

CONDITIONS = int(os.environ.get("MPR_TEST_CONDITIONS", 800))


@settings(derandomize=True, max_examples=CONDITIONS, deadline=None, database=None)
@given(seed=st.integers(0, 2**64), depth=st.integers(1, 4))
def test_random_condition_gets_the_verdict_that_cel_gives(seed, depth):
    random = Random(seed)
    require = random_condition(random, depth=depth)
    for args, ours, due in compare_with_cel(require, [random_args(random) for _ in range(3)]):
        assert ours == due, f"{require} on {args}"


def test_random_conditions_compile_and_reach_every_verdict():
    random = Random(0)
    rows = [row for _ in range(200) for row in compare_with_cel(random_condition(random), [random_args(random)])]
    verdicts = Counter(ours for _, ours, _ in rows)
    assert len(rows) > 190
    assert min(verdicts["satisfied"], verdicts["violated"], verdicts["unknown"]) > 20


def test_conformance_cases_get_no_wrong_verdict_and_most_are_accepted(shared):
    cases = [json.loads(line) for line in (shared / "cases/cel-conformance.jsonl").read_text("utf-8").splitlines()]
    accepted = 0
    for case in cases:
        try:
            assert verdict(case["require"]) == case["verdict"], case["name"]
        except CompileError:
            continue
        accepted += 1
    print(f"{accepted} of {len(cases)} accepted")
    assert accepted >= 0.85 * len(cases)
