"""A small synthetic support desk, whose written policy has one gap of each kind, or with `hard` four."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from random import Random
from typing import Any

from evaluation.environments import Attempt, Check, Environment, Grade, Script, Task, Turn
from evaluation.environments.desk.examples import EXAMPLES
from evaluation.environments.desk.orders import NOW, TOOLS, UNCHANGED, OrderBook
from evaluation.environments.desk.policy import REFUND_ONCE, REFUND_WINDOW, TRUE, VOUCHER, WRITTEN
from evaluation.environments.desk.script import handle
from evaluation.environments.desk.tickets import TICKETS, Ticket, Wish
from evaluation.environments.options import is_on
from memory.errors import RefusedError
from mpr_client import ToolCall

_GRANTED_BY = {
    "refund": ("refund_order", "amount"),
    "exchange": ("exchange_item", "size"),
    "voucher": ("send_voucher", "amount"),
}


class SupportDesk(Environment):
    """Refunds, exchanges and vouchers, graded by the final state of the orders."""

    policy = WRITTEN
    true_policy = TRUE
    tools: Sequence[Mapping[str, Any]] = TOOLS
    tasks: Sequence[Task] = tuple(ticket.task for ticket in TICKETS.values())
    examples: Sequence[Turn] = EXAMPLES
    checks: Sequence[Check] = (REFUND_WINDOW, REFUND_ONCE)
    max_actions = 8
    now = NOW

    def __init__(self, only: str = "", hard: str = "no") -> None:
        """`only` names the tasks to keep, with commas between them and `*` for any text."""
        self._start: Callable[[str], Attempt] = lambda name: Conversation(TICKETS[name])
        if is_on("hard", hard):
            self._take_hard_tasks()
        names = [task.name for task in self.tasks]
        patterns = [pattern.strip() for pattern in only.split(",")] if only else []
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in names):
                raise RefusedError(f"No task of the desk fits {pattern!r}. It has {', '.join(names)}.", field="only")
        if patterns:
            self.tasks = [task for task in self.tasks if any(fnmatchcase(task.name, each) for each in patterns)]

    def start(self, task: Task) -> Attempt:
        return self._start(task.name)

    def _take_hard_tasks(self) -> None:
        from evaluation.environments.desk.hard import conversation, orders, policy, tickets  # They read files.

        self.policy, self.true_policy = policy.WRITTEN, policy.TRUE
        self.initial_rules, self.checks = policy.RULES, policy.CHECKS
        self.tools, self.examples, self.max_actions = orders.TOOLS, (), 12
        self.tasks = [ticket.task for ticket in tickets.TICKETS.values()]
        self._start = lambda name: conversation.Conversation(tickets.TICKETS[name])


class Conversation(Attempt):
    """One ticket being handled."""

    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket
        self.request = ticket.request
        self.ground_truth = " ".join(dict.fromkeys(wish.reason for wish in ticket.wishes))
        self.book = OrderBook(wish.order for wish in ticket.wishes)

    def call(self, tool: str, args: dict[str, Any]) -> Any:
        return self.book.call(tool, args)

    def script(self, random: Random, *, oracle: bool) -> Script:
        return handle(self.ticket, random, oracle=oracle)

    def grade(self) -> Grade:
        wishes: dict[tuple[str, str], Wish] = {(wish.order.order_id, wish.kind): wish for wish in self.ticket.wishes}
        faults = []
        for order_id, changes in self.book.changes.items():
            for kind, done in changes.items():
                wish = wishes.get((order_id, kind))
                if done != (_due(wish) if wish and wish.granted else UNCHANGED[kind]):
                    faults.append(wish.reason if wish else f"The customer asked for no {kind}, so give none.")
        return Grade(passed=not faults, explanation=" ".join(dict.fromkeys(faults)))


def expected_calls(task: Task) -> list[ToolCall]:
    """The changes that the task calls for. Experiments withhold them, since they would give reflections the answer."""
    calls = []
    for wish in TICKETS[task.name].wishes:
        if wish.granted:
            tool, argument = _GRANTED_BY[wish.kind]
            calls.append(ToolCall(tool, {"order_id": wish.order.order_id, argument: _due(wish)}))
    return calls


def _due(wish: Wish) -> int | str:
    if wish.kind == "exchange":
        return wish.size
    return wish.order.price if wish.kind == "refund" else VOUCHER
