"""The desk's orders and the tools that read and change them. Like most back ends, they do not enforce the policy."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from evaluation.environments.tools import call_error, tool_schema

NOW = datetime(2025, 3, 14, 10, tzinfo=UTC)
TOOLS = (
    tool_schema("get_order", "Look up an order.", order_id="string"),
    tool_schema("refund_order", "Refund money for an order.", order_id="string", amount="number"),
    tool_schema("exchange_item", "Exchange an order's item for another size.", order_id="string", size="string"),
    tool_schema("send_voucher", "Send a voucher for a late delivery.", order_id="string", amount="number"),
)
UNCHANGED: dict[str, Any] = {"refund": 0, "exchange": "", "voucher": 0}
"""What has been done to an order, by kind of wish: the sum refunded, the new size, and the sum of its vouchers."""


@dataclass(frozen=True, slots=True)
class Order:
    """An order as it stands when the customer writes."""

    order_id: str
    item: str
    price: int
    days_since_delivery: int
    pricing: Literal["full", "discounted", "clearance"] = "full"
    days_late: int = 0
    damaged: bool = False
    refunded: int = 0


class OrderBook:
    """The state of the desk during one episode."""

    def __init__(self, orders: Iterable[Order]) -> None:
        self.orders = {order.order_id: order for order in orders}
        self.changes = {order_id: dict(UNCHANGED) for order_id in self.orders}

    def call(self, tool: str, args: dict[str, Any]) -> Any:
        if error := call_error(TOOLS, tool, args):
            return error
        order = self.orders.get(args["order_id"])
        if order is None:
            return f"Error: there is no order {args['order_id']}"
        changes = self.changes[order.order_id]
        if tool == "get_order":
            return _describe(order, changes["refund"])
        if tool == "exchange_item":
            changes["exchange"] = args["size"].strip().upper()
            return {"status": "exchanged", "size": changes["exchange"]}
        if not args["amount"] > 0:
            return "Error: amount must be more than 0"
        if tool == "refund_order":
            changes["refund"] += args["amount"]
            return {"status": "refunded", "amount": args["amount"]}
        changes["voucher"] += args["amount"]
        return {"status": "sent", "amount": args["amount"]}


def _describe(order: Order, refunded: float) -> dict[str, Any]:
    return {
        "order_id": order.order_id,
        "item": order.item,
        "price": order.price,
        "pricing": order.pricing,
        "delivered_on": (NOW - timedelta(days=order.days_since_delivery)).date().isoformat(),
        "days_since_delivery": order.days_since_delivery,
        "days_late": order.days_late,
        "damaged": order.damaged,
        "refunded": order.refunded + refunded,
    }
