"""Rules on several tools in the editor and the review, and extending rules to a new tool."""

import pytest

from memory.tools.catalogue import like_named
from tests import sample


def learn(project, *tools):
    sample.episode(project, *((tool, {"order_id": "A1", "amount": 900}, "Done.") for tool in tools))


def test_editor_widens_a_rule_and_has_it_ask(project, qa, reviewer, visit):
    learn(project, "refund", "credit", "pay_out")
    rule, author = sample.rule(qa, reviewer, mode="enforced"), visit(qa)
    constraint = rule.versions.get().constraint
    fields = {"base": 1, "tool": "refund", "mode": "enforced", "example": constraint["examples"], "on_violation": "ask"}
    fields |= {name: constraint[name] for name in ("require", "message")}

    refused = author.post(f"rules/{rule.pk}/promote", "save", tools="credit, py_*", **fields)
    assert "No tool that matches py_* has been seen" in refused.text
    assert refused.find("input", name="tools", value="credit, py_*")
    assert refused.find("option", value="ask", selected=None)

    review = author.post(f"rules/{rule.pk}/promote", "save", tools="credit,pay_*,", **fields)
    assert "A call of refund or credit or pay_* waits for a person unless" in review.text
    sample.approve(reviewer, project.proposals.get(state="open"))
    assert author.get(f"rules/{rule.pk}/promote", require="true").find("input", name="tools", value="credit, pay_*")
    assert author.get("rules", tool="pay_out").items == [f"/p/desk/rules/{rule.pk}"]
    assert author.get("tools", show="unruled").items == []


def test_alert_offers_to_extend_the_rules_of_a_like_named_tool(project, qa, reviewer, visit):
    learn(project, "refund", "exchange")
    rules = [sample.rule(qa, reviewer, mode="enforced", title=title) for title in ("One", "Two")]
    sample.rule(qa, reviewer, mode="enforced", tool="exchange", constraint=sample.CONSTRAINT | {"tools": ["*"]})
    learn(project, "issueRefundV2", "weather")
    new, visitor = project.tools.get(alert=True), visit(qa)

    offer = visitor.get(f"tools/{new.pk}")
    assert "Extend 2 rules of refund to it" in offer.text
    assert "2 proposals await review" in visitor.post("tools", "extend", like="refund", id=new.pk).text
    assert "No rule of refund is left to extend" in visitor.post("tools", "extend", like="refund", id=new.pk).text

    for rule in rules:
        assert project.tools.get(pk=new.pk).alert
        assert sample.approve(reviewer, rule.proposals.get(state="open")).scope == ("refund", "issueRefundV2")
    assert not project.tools.get(pk=new.pk).alert


@pytest.mark.parametrize(
    ("name", "like"),
    [
        ("cancel_orders", "cancel_order"),
        ("CancelOrder", "cancel_order"),
        ("order_cancel", "cancel_order"),
        ("mcp_shop__cancel_order_now", "cancel_order"),
        ("get_order", None),
        ("create_order", None),
        ("", None),
    ],
)
def test_names_are_alike_in_their_words_or_their_spelling(name, like):
    assert like_named(name, ("cancel_order", "pay_*")) == like


@pytest.mark.parametrize(
    ("name", "scope", "like"),
    [
        ("s3_delete", ("ec2_delete",), None),
        ("123", ("456",), None),
        ("refund_v2_beta", ("refund_v1", "refund_v2"), "refund_v2"),
    ],
)
def test_digits_tell_tools_names_apart(name, scope, like):
    assert like_named(name, scope) == like
