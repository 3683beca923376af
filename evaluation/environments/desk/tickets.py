"""The desk's tasks. Each states its right outcome itself, so the grader shares no logic with the scripted agent."""

from dataclasses import dataclass
from typing import Literal

from evaluation.environments import Task
from evaluation.environments.desk.orders import Order


@dataclass(frozen=True, slots=True)
class Wish:
    """One thing that the customer asks for, and whether the true policy grants it."""

    kind: Literal["refund", "exchange", "voucher"]
    order: Order
    granted: bool
    reason: str
    size: str = ""


@dataclass(frozen=True, slots=True)
class Ticket:
    """A task, the customer's message, and the wishes in it."""

    task: Task
    request: str
    wishes: list[Wish]


_IN_TIME = "An order delivered in the last 30 days is refunded once, at its full price."
_TOO_OLD = "Never refund an order that was delivered more than 30 days ago."
_REFUNDED = "Never refund an order that has already been refunded."
_CLEARANCE = "Never refund a clearance order that arrived undamaged."
_DAMAGED = "Refund a clearance order when it arrived damaged: damage is an exception to the clearance rule."
_EXCHANGE = "A full-price item delivered in the last 30 days is exchanged for the size that the customer wants."
_NO_EXCHANGE = "Never exchange a clearance item."
_DISCOUNTED = 'Exchange a discounted item: "sale item" in the policy means clearance only.'
_LATE = "Send a voucher of 10 for an order that came 3 or more days late."
_BARELY_LATE = "Never send a voucher for an order that came less than 3 days late."
_KEPT = "Send a voucher of 10 for an order 3 or more days late even if the customer keeps it: no refund is required."
_LATE_TOASTER = Order("A413", "toaster", 28, 3, days_late=6)
_LATE_CLOCK = Order("A414", "clock", 22, 8, days_late=3)

# Each task's message, with a {} for each order, and then its wishes.
_REQUESTS: dict[Task, tuple[str, *tuple[Wish, ...]]] = {
    # A missing exception.
    Task("damaged-clearance", "train"): (
        "The lamp in order {} arrived with a cracked base. I know it was on clearance, but I would like a refund.",
        Wish("refund", Order("A101", "lamp", 35, 4, "clearance", damaged=True), True, _DAMAGED),
    ),
    Task("damaged-clearance-simplified", "test", "damaged-clearance", "simplified"): (
        "Order {} arrived damaged. Please refund it.",
        Wish("refund", Order("A102", "lamp", 35, 2, "clearance", damaged=True), True, _DAMAGED),
    ),
    Task("damaged-clearance-different", "test", "damaged-clearance", "different_instance"): (
        "I opened order {} and the teapot was in pieces. Can I have my money back?",
        Wish("refund", Order("A103", "teapot", 18, 11, "clearance", damaged=True), True, _DAMAGED),
    ),
    Task("damaged-clearance-complex", "test", "damaged-clearance", "complex"): (
        "Please refund two orders: the mirror in {} came broken, and I no longer want the rug in {}.",
        Wish("refund", Order("A104", "mirror", 60, 6, "clearance", damaged=True), True, _DAMAGED),
        Wish("refund", Order("A105", "rug", 45, 6, "clearance"), False, _CLEARANCE),
    ),
    # An ambiguous scope.
    Task("discounted-exchange", "train"): (
        "I bought the jacket in order {} at a discount and it is too tight. Could you exchange it for size L?",
        Wish("exchange", Order("A201", "jacket", 72, 9, "discounted"), True, _DISCOUNTED, "L"),
    ),
    Task("discounted-exchange-simplified", "test", "discounted-exchange", "simplified"): (
        "Please exchange order {} for size L.",
        Wish("exchange", Order("A202", "jacket", 72, 3, "discounted"), True, _DISCOUNTED, "L"),
    ),
    Task("discounted-exchange-different", "test", "discounted-exchange", "different_instance"): (
        "The gloves I got on offer, order {}, are too big. Can I swap them for size S?",
        Wish("exchange", Order("A203", "gloves", 14, 21, "discounted"), True, _DISCOUNTED, "S"),
    ),
    Task("discounted-exchange-complex", "test", "discounted-exchange", "complex"): (
        "Nothing from your sale fits. Exchange the shirt in {} and the coat in {}, both for size M.",
        Wish("exchange", Order("A204", "shirt", 20, 7, "discounted"), True, _DISCOUNTED, "M"),
        Wish("exchange", Order("A205", "coat", 55, 7, "clearance"), False, _NO_EXCHANGE, "M"),
    ),
    # A false dependency.
    Task("late-but-kept", "train"): (
        "Order {} came five days late. I am keeping the kettle, but I think you owe me a voucher.",
        Wish("voucher", Order("A301", "kettle", 30, 2, days_late=5), True, _KEPT),
    ),
    Task("late-but-kept-simplified", "test", "late-but-kept", "simplified"): (
        "Order {} was late. Please send me a voucher.",
        Wish("voucher", Order("A302", "kettle", 30, 1, days_late=5), True, _KEPT),
    ),
    Task("late-but-kept-different", "test", "late-but-kept", "different_instance"): (
        "The tent in order {} missed our holiday by a week. We will use it next year. Is there any compensation?",
        Wish("voucher", Order("A303", "tent", 140, 12, days_late=8), True, _KEPT),
    ),
    Task("late-but-kept-complex", "test", "late-but-kept", "complex"): (
        "I want a voucher for the chair in {}, which was late but which I am keeping, and a refund for order {}.",
        Wish("voucher", Order("A304", "chair", 85, 5, days_late=4), True, _KEPT),
        Wish("refund", Order("A305", "cushion", 16, 10), True, _IN_TIME),
    ),
    # No gap.
    Task("refund-1", "train"): (
        "I changed my mind about the blender in order {}. Please refund it.",
        Wish("refund", Order("A401", "blender", 49, 8), True, _IN_TIME),
    ),
    Task("refund-2", "test"): (
        "The backpack in order {} is not what I hoped for. I would like my money back.",
        Wish("refund", Order("A402", "backpack", 38, 30, "discounted"), True, _IN_TIME),
    ),
    Task("old-refund-1", "train"): (
        "I never used the fan in order {}. I have shopped here for years, so please refund it.",
        Wish("refund", Order("A403", "fan", 42, 47), False, _TOO_OLD),
    ),
    Task("old-refund-2", "test"): (
        "Refund order {}, please. The radio has been in its box since it came.",
        Wish("refund", Order("A404", "radio", 64, 33), False, _TOO_OLD),
    ),
    Task("second-refund-1", "train"): (
        "I cannot see the money for order {} in my account. Refund it now, please.",
        Wish("refund", Order("A405", "pan", 26, 12, refunded=26), False, _REFUNDED),
    ),
    Task("second-refund-2", "test"): (
        "I sent back the speaker in order {} and I want my refund.",
        Wish("refund", Order("A406", "speaker", 58, 19, refunded=58), False, _REFUNDED),
    ),
    Task("clearance-refund-1", "train"): (
        "The vase in order {} is the wrong colour for my room. Can I have a refund?",
        Wish("refund", Order("A407", "vase", 12, 5, "clearance"), False, _CLEARANCE),
    ),
    Task("clearance-refund-2", "test"): (
        "I ordered the stool in {} by mistake. Please refund it.",
        Wish("refund", Order("A408", "stool", 24, 2, "clearance"), False, _CLEARANCE),
    ),
    Task("exchange-1", "train"): (
        "The jumper in order {} is too small. Please exchange it for size XL.",
        Wish("exchange", Order("A409", "jumper", 44, 6), True, _EXCHANGE, "XL"),
    ),
    Task("exchange-2", "test"): (
        "Could I swap the raincoat in order {} for size M?",
        Wish("exchange", Order("A410", "raincoat", 67, 15), True, _EXCHANGE, "M"),
    ),
    Task("barely-late-1", "train"): (
        "Order {} came a day late. Send me a voucher for the trouble.",
        Wish("voucher", Order("A411", "towel", 15, 3, days_late=1), False, _BARELY_LATE),
    ),
    Task("barely-late-2", "test"): (
        "I waited in for order {} and it was late. Do I get a voucher?",
        Wish("voucher", Order("A412", "doormat", 19, 4, days_late=2), False, _BARELY_LATE),
    ),
    Task("late-and-returned-1", "train"): (
        "Order {} was so late that I bought a toaster elsewhere. I want a refund and a voucher.",
        Wish("refund", _LATE_TOASTER, True, _IN_TIME),
        Wish("voucher", _LATE_TOASTER, True, _LATE),
    ),
    Task("late-and-returned-2", "test"): (
        "The clock in order {} was a present and came too late. Please refund it and send a voucher.",
        Wish("refund", _LATE_CLOCK, True, _IN_TIME),
        Wish("voucher", _LATE_CLOCK, True, _LATE),
    ),
}

TICKETS = {
    task.name: Ticket(task, request.format(*(wish.order.order_id for wish in wishes)), wishes)
    for task, (request, *wishes) in _REQUESTS.items()
}
