import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.sdk.engine.helpers import verdict

REFERENCE = Path(__file__).parents[3] / "docs/constraints.md"
BLOCKS = re.findall(r"```cel\n(.*?)```", REFERENCE.read_text("utf-8"), re.DOTALL)
RECIPES = [recipe for block in BLOCKS for recipe in block.split("\n\n")]
ORDER = {"order_id": "A", "customer_id": "ann", "insured": False, "created_at": "2024-05-01", "items": [{"item_id": 1}]}
WRONG = {"order_id": "B", "amount": 600, "discount": 50, "item_ids": [2], "command": "git -C . push -f"}
CAREFUL = {
    "tool": "refund",
    "args": {"order_id": "A", "amount": 50, "item_ids": [1], "command": "git push"},
    "calls": [
        ("get_order", {}, {**ORDER, "status": "pending"}),
        ("verify_identity", {}, '{"verified": true}'),
        ("edit", {}),
        ("run_tests", {}),
    ],
    "context": {"tier": "gold", "customer_id": "ann"},
    "user_message": "Yes, please.",
    "now": datetime(2024, 5, 15, 15, tzinfo=UTC),
}
CARELESS = {
    "tool": "refund",
    "args": WRONG,
    "calls": [
        ("verify_identity", {}, None, "pending"),
        ("refund", {"order_id": "B", "amount": 600}, None, "pending"),
        ("run_tests", {}),
        ("edit", {}),
        *[("refund", WRONG, "Error")] * 4,
    ],
    "context": {"tier": "gold", "customer_id": "bob"},
    "user_message": "Not yet; yes, later.",
    "now": datetime(2024, 7, 15, 16, tzinfo=UTC),
}


def test_reference_has_recipes():
    assert len(RECIPES) > 10


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe[3:30])
def test_recipe_in_the_reference_allows_a_careful_call_and_not_a_careless_one(recipe):
    assert verdict(recipe, **CAREFUL) == "satisfied"
    assert verdict(recipe, **CARELESS) != "satisfied"
