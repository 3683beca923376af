import pytest

from governance.constraints.compiler import compile_require
from governance.review.drift import drift
from memory.models import RuleVersion
from memory.models.rules import CORRECTION


def rule(words, require):
    return RuleVersion(title="A rule", spec={"action": words}, constraint={"program": compile_require(require)})


@pytest.mark.parametrize(
    ("words", "require", "difference"),
    [
        ("Up to $1,500, within 2 days.", "args.cents <= 150000 && args.wait < duration('48h')", ""),
        ("Up to $2,000, within 2 days.", "args.cents <= 200000 && args.wait < duration('48h')", ""),
        ("Within 2 days, and up to $1500.00.", "args.cents <= 150000 && args.wait < duration('48h')", ""),
        ("Up to $1,500, within 3 days.", "args.cents <= 150000 && args.wait < duration('48h')", "no longer say 2,"),
        ("Up to $1,500, within 2 days.", "args.cents <= 900 && args.wait < duration('48h')", "still say 1,500,"),
        ("Up to $1,500, within 2 days. Now 40.", "args.cents <= 150000 && args.wait < duration('48h')", "now say 40,"),
    ],
)
def test_a_figure_that_moves_on_one_side_only_is_noticed(words, require, difference):
    before = rule("Up to $1,500, within 2 days.", "args.cents <= 150000 && args.wait < duration('48h')")

    found = drift(before, rule(words, require))

    assert difference in found if difference else not found


@pytest.mark.parametrize(
    ("correction", "require", "difference"),
    [
        ("Up to 200.", "args.amount <= 200 && args.days <= 30", ""),
        ("Up to 200, not 100.", "args.amount <= 200 && args.days <= 30", ""),
        ("Up to 200.", "args.amount <= 100 && args.days <= 30", "now say 200,"),
        ("Up to 200.", "args.amount <= 200", "still say 30 and 100,"),
        ("Never for gifts.", "args.amount <= 200 && args.days <= 30", "still say 100,"),
    ],
)
def test_a_corrections_figure_stands_for_one_of_the_old_ones(correction, require, difference):
    words = "Up to 100, within 30 days."
    before = rule(words, "args.amount <= 100 && args.days <= 30")

    found = drift(before, rule(f"{words}\n{CORRECTION} {correction}", require))

    assert difference in found if difference else not found
